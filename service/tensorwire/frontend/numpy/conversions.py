"""From a program's values to what a function or a statement needs of them."""

import collections
import itertools
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import (
    BOOL,
    DTYPE_NAMES,
    FLOAT64,
    INT64,
    INTEGERS,
    STRING,
    UINT64,
    DType,
    is_complex,
    is_float,
    is_text,
    text_mismatch,
    unsupported_dtype,
)
from tensorwire.core.shapes import MAX_RANK, check_rank
from tensorwire.core.text import dtype_for, encode_strings
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.numpy.boundary import inward
from tensorwire.frontend.numpy.deferred import is_plain, refused_where
from tensorwire.frontend.numpy.objects import Namespace, Number, Operand, describe
from tensorwire.frontend.numpy.promotion import cast, compute, make
from tensorwire.frontend.numpy.quoted import QuotedNumber
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.scalars import number_array
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.stacking import stacked
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result
from tensorwire.frontend.numpy.text import beside_text, holds_text, names_text, spelled
from tensorwire.frontend.python.values.iteration import PIECE
from tensorwire.ir.eager import LARGE
from tensorwire.ops.elementwise.wrapping import Wrapping
from tensorwire.ops.promotion.rules import PYTHON_DTYPES, kind_rank, promote_types
from tensorwire.ops.promotion.untyped import apply_to_untyped
from tensorwire.ops.text import FormatNumbers, ParseNumbers, WidenText

SEQUENCES = (list, tuple, range)
# What a list's item takes as an array's element.
_ITEM_BYTES = 8
# Flattening so many takes some milliseconds.
_MOST_TABLE_ROWS, _WIDEST_TABLE = 1 << 17, 16
# NumPy's other names for its classes of scalars.
DTYPE_ALIASES = """
    bool_ int_ intp uint uintp byte ubyte short ushort intc uintc long ulong longlong ulonglong
    half single double csingle cdouble
""".split()  # noqa: SIM905
_OTHER_NAMES = "int float complex ? b B h H i I l L q Q n N p P e f d F D"
_BY_NAME = {name: dtype for dtype, name in DTYPE_NAMES.items()} | {
    # By its name, since `longlong` is a class of its own that equals `int64`.
    name: np.dtype(np.dtype(name).name)
    for name in (*_OTHER_NAMES.split(), *DTYPE_ALIASES)
}
_TYPE_CODE = re.compile(r"[<=|]?(b1|[iu][1248]|f[248]|c8|c16)")


def length_of(sequence: list[Any] | tuple[Any, ...] | range) -> int:
    """Python's `len` fails on a vast range."""
    if not isinstance(sequence, range):
        return len(sequence)
    return max(0, -((sequence.start - sequence.stop) // sequence.step))


def _as_sequence(value: Any) -> Any:
    """NumPy reads a deque, a named tuple or a class with a length and items as it does a list."""
    value = python.unwrap(value)
    is_sequence = _defines(value, "__len__") and _defines(value, "__getitem__")
    return python.collect(value) if is_sequence or isinstance(value, collections.deque) else value


def _defines(value: Any, method: str) -> bool:
    return isinstance(value, python.Instance) and value.has(method)


class ArrayLike(Namespace):
    """What NumPy reads as an array, though it is none."""

    def as_array(self) -> Tensor:
        raise NotImplementedError


def own_array(value: Any) -> Any:
    """What a program's class gives by `__array__`. Any other value stays as it is."""
    if isinstance(value, ArrayLike):
        return value.as_array()
    if not _defines(value, "__array__"):
        return value
    if not isinstance(array := value.special("__array__"), Tensor) or array.scalar:
        raise raises(ValueError, "__array__ must return an array.")
    return array


class PackedNumbers:
    """The one item of a list that a native loop made for `np.array` alone. It stands for all."""

    def __init__(self, array: Array) -> None:
        self.array = array


def _text_literal(strings: Any) -> Array:
    session().run.charge(2 * sum(map(len, strings)))
    encoded = encode_strings(strings)
    dtype = dtype_for(encoded)
    session().tracer.reserve(len(encoded) * dtype.itemsize)
    return np.array(encoded, dtype)


def _pieces(items: Any) -> Iterator[Any]:
    """Of a list or a tuple, with a look at the clock between two."""
    for start in range(0, len(items), PIECE):
        if start:
            session().run.refuel()
        yield items[start : start + PIECE]


def _flat_literal(items: Any, dtype: DType | None) -> Array | None:
    """The short way, for numbers of one dtype, or for integers among floats."""
    if isinstance(items, range):
        fits = max(abs(items.start), abs(items.stop), abs(items.step)) < 2**53
        return np.arange(items.start, items.stop, items.step) if fits and items else None
    kinds = {kind for piece in _pieces(items) for kind in set(map(type, piece))}
    if kinds == {str}:
        return _text_literal(items)
    if kinds == {PackedNumbers}:
        packed: Array = items[0].array
        return packed
    if not all(kind in PYTHON_DTYPES or issubclass(kind, np.generic) for kind in kinds):
        return None
    dtypes = {PYTHON_DTYPES.get(kind) or np.dtype(kind) for kind in kinds}
    if dtypes == {INT64, FLOAT64} and dtype not in INTEGERS:
        dtypes.remove(INT64)
    if len(dtypes) != 1:
        return None
    try:
        (dtype,) = dtypes
        first, *rest = (np.array(piece, dtype) for piece in _pieces(items))
    except OverflowError:
        return None
    return np.concatenate([first, *rest]) if rest else first


def _table_literal(rows: Any, dtype: DType | None) -> Array | None:
    """The short way, for many short rows of numbers, as a list of points has."""
    if not (1 < length_of(rows) <= _MOST_TABLE_ROWS and {*map(type, rows)} <= {list, tuple}):
        return None
    width, *others = {*map(len, rows)}
    if others or not 0 < width <= _WIDEST_TABLE:
        return None
    session().run.charge(2 * _ITEM_BYTES * width * len(rows))
    flat = _flat_literal([*itertools.chain.from_iterable(rows)], dtype)
    return None if flat is None else flat.reshape(len(rows), width)


def _literal(value: Any, dtype: DType | None, depth: int) -> Array | None:
    """Nested numbers as an array; None if there is a tensor among them."""
    if isinstance(value, Tensor | ArrayLike) or _defines(value, "__array__"):
        return None
    if type(value) is QuotedNumber:
        value = value.number
    if isinstance(value, str):
        return _text_literal([value]).reshape(())
    if isinstance(value, np.generic):
        return np.array(value)
    if isinstance(value, Number):
        return np.asarray(number_array(value))
    if value is None and dtype is not None and is_float(dtype):
        return np.array(np.nan)
    if not isinstance(value := _as_sequence(value), SEQUENCES):
        raise invalid_program(f"Expected a tensor, a number or a list, not {describe(value)}.")
    check_rank(depth + 1)
    session().run.charge(_ITEM_BYTES * length_of(value))
    if (flat := _flat_literal(value, dtype)) is not None:
        return flat
    if depth + 2 <= MAX_RANK and (table := _table_literal(value, dtype)) is not None:
        return table
    rows = []
    for item in python.iterate(value):
        if (row := _literal(item, dtype, depth + 1)) is None:
            return None
        rows.append(row)
    if len({row.shape for row in rows}) > 1:
        raise wrong_shape("The list is ragged; its rows must have one length.")
    dtypes = {row.dtype for row in rows}
    if dtype in INTEGERS and len(dtypes) > 1:
        # Together they would be float64, which rounds large integers.
        return None
    common = promote_types([*dtypes]) if rows else FLOAT64
    if is_text(common):
        session().tracer.reserve(len(rows) * rows[0].size * common.itemsize)
    return np.array(rows, common)


def as_tensor(value: Any, dtype: DType | None = None, depth: int = 0) -> Tensor:
    """As `np.asarray` does it, but an untyped input stays so unless `dtype` is given."""
    if type(value) in (list, tuple) and holds_text(value):
        value = beside_text(value)
    if isinstance(value := inward(own_array(value)), Tensor):
        tensor = value
    elif (literal := _literal(value, dtype, depth)) is not None:
        tensor = new_array(session().tracer.constant(literal))
    elif (stack := stacked(value, dtype)) is not None:
        tensor = Tensor.of(stack)
    else:
        rows = [typed(as_tensor(item, dtype, depth + 1)) for item in items_of(value)]
        tensor = new_array(compute("stack", *rows).value, all(row.in_c_order for row in rows))
    if dtype is not None and is_text(dtype) and is_text(tensor.dtype):
        return tensor
    if dtype is not None and (tensor.dtype != dtype or tensor.untyped):
        return new_array(converted(tensor, dtype).value, tensor.in_c_order)
    return typed(tensor) if tensor.python_number else tensor


def converted(x: Tensor, dtype: DType) -> Tensor:
    """A copy in another dtype, as `astype` gives."""
    session().count_step()
    if is_text(dtype):
        value = typed(spelled(x)).value
        text = value if is_text(value.dtype) else session().apply(FormatNumbers(), value)
        return x.standing_for(session().apply(WidenText(width=dtype.itemsize), text))
    if is_text(x.dtype):
        raise text_mismatch(dtype)
    op: Any = make("cast", dtype=DTYPE_NAMES[dtype])
    if session().wraps_unsigned and dtype.kind == "u" and x.dtype in INTEGERS and not x.untyped:
        op = Wrapping(op=op)
    (value,) = apply_to_untyped(session().tracer, op, [x.value])
    return x.standing_for(value)


def parsed(x: Any, dtype: DType | None) -> Any:
    """Text as the numbers that it spells, where a program asks for their dtype."""
    if dtype is None or is_text(dtype) or not holds_text(x):
        return x
    text = as_tensor(x)
    session().count_step()
    return text.standing_for(session().apply(ParseNumbers(dtype=dtype.name), text.value))


def typed(x: Tensor) -> Tensor:
    """An untyped tensor's elements, in the dtype that they suggest."""
    return x.standing_for(cast(x, x.dtype)) if x.untyped else x


def as_operand(value: Any) -> Operand:
    return value if isinstance(value := inward(value), Tensor | Number) else as_tensor(value)


def _is_whole(value: Any) -> bool:
    session().spend()
    if isinstance(value, SEQUENCES):
        return all(map(_is_whole, value))
    has_dtype = isinstance(value, Tensor | np.generic)
    return value.dtype.kind in "biu" if has_dtype else isinstance(value, int)


def as_comparand(value: Any, other: Any) -> Any:
    """Beside integers, a list of whole numbers stays whole: as float64 it would be rounded."""
    if not isinstance(value, SEQUENCES):
        return value
    tensor = as_tensor(value)
    rounded = tensor.dtype == FLOAT64 and tensor.size and _is_whole(value) and _is_whole(other)
    return as_tensor(value, UINT64) if rounded else tensor


def comparands(left: Any, right: Any) -> tuple[Any, Any]:
    return as_comparand(left, right), as_comparand(right, left)


def _elements(x: Tensor) -> Array:
    """A length that `/v1/plan` assumed may serve as a size, though no branch may look at it."""
    notes = session().tracer.notes
    if notes and notes.assumed and not x.is_readable and session().is_known(x.value, assuming=True):
        return session().read(x.value)
    return x.array()


def as_number(value: Any, what: str) -> Number:
    if isinstance(value := inward(value), Tensor) and value.size == 1 and not is_text(value.dtype):
        item = _elements(value).item()
        return item if isinstance(item, Number) else float(item)
    if not isinstance(value, Number):
        raise invalid_program(f"{what} must be a number, not {describe(value)}.")
    return value


def as_real(value: Any, what: str) -> int | float:
    if isinstance(number := as_number(value, what), complex):
        raise invalid_program(f"{what} must be a real number.")
    if abs(number) > sys.float_info.max and isinstance(number, int):
        raise TensorwireError("NUMERIC_OVERFLOW", f"{what} is too large even for float64.")
    return int(number) if isinstance(number, bool) else number


def as_integer(value: Any, what: str) -> int:
    value = inward(value)
    if isinstance(value, Tensor):
        # While a plan is traced, a tensor may stand for Python's own bool, which is an int.
        is_integer = value.dtype in INTEGERS or (value.python_number and value.dtype == BOOL)
    else:
        is_integer = isinstance(value, int)
    if not is_integer or (isinstance(value, Tensor) and value.size != 1):
        fraction = isinstance(value, float | Tensor)
        advice = "; use int(), or // to divide" if fraction else ""
        detail = f"{what} must be an integer, not {describe(value)}{advice}."
        raise raises(TypeError, detail) if fraction else invalid_program(detail)
    return int(as_number(value, what).real)


def as_integers(value: Any, what: str) -> tuple[int, ...]:
    """A shape, or some axes. One integer serves too."""
    if not (isinstance(value, SEQUENCES) or (isinstance(value, Tensor) and value.ndim)):
        return (as_integer(value, what),)
    return tuple(as_integer(item, f"Each item of {what}") for item in items_of(value))


def names_a_dtype(value: Any) -> bool:
    if isinstance(value, str):
        return value in _BY_NAME or bool(_TYPE_CODE.fullmatch(value)) or names_text(value)
    return isinstance(value, np.dtype) or any(value is kind for kind in (*PYTHON_DTYPES, str))


def as_dtype(value: Any, what: str) -> DType:
    if names_text(value):
        return STRING
    if isinstance(value, np.dtype):
        # This drops the mark of a class of scalars.
        return np.dtype(value.type)
    if isinstance(value, type) and value in PYTHON_DTYPES:
        return PYTHON_DTYPES[value]
    if value is object or isinstance(value, list | tuple | dict):
        raise invalid_program(f"{what} must be a plain dtype: objects and records are left out.")
    if not isinstance(value, str):
        raise invalid_program(f"{what} must be a dtype, such as np.float32, not {describe(value)}.")
    if value not in _BY_NAME and not _TYPE_CODE.fullmatch(value):
        raise unsupported_dtype(value, None)
    return _BY_NAME[value] if value in _BY_NAME else np.dtype(value)


def items_of(value: Any) -> list[Any]:
    return [*map(inward, python.collect(value))]


def refuse_lost_kind(given: DType, target: DType, numpy_raises: bool = True) -> None:
    """For floats into integers, and complex numbers into reals, whatever their values."""
    fraction = target in INTEGERS and is_float(given)
    if fraction or (is_complex(given) and not is_complex(target)):
        refusal = _cut_short(given, target, f"{DTYPE_NAMES[given]} values")
        raise python.stands_for(refusal, TypeError) if numpy_raises else refusal


def check_casting(given: DType, target: DType, casting: str) -> None:
    """Under 'same_kind', signed integers may go into unsigned ones if they fit."""
    if casting not in ("no", "equiv", "safe", "same_kind", "unsafe"):
        raise raises(ValueError, "casting must be 'no', 'equiv', 'safe', 'same_kind' or 'unsafe'.")
    if casting == "same_kind":
        refuse_lost_kind(given, target)
        allowed = kind_rank(given) <= kind_rank(target)
    else:
        allowed = np.can_cast(given, target, casting)  # type: ignore[arg-type]
    if not allowed:
        names = {"expected": DTYPE_NAMES[target], "got": DTYPE_NAMES[given]}
        detail = f"casting='{casting}' does not let {names['got']} become {names['expected']}."
        raise python.stands_for(TensorwireError("DTYPE_MISMATCH", detail, None, names), TypeError)


def _cut_short(given: DType, target: DType, what: str) -> TensorwireError:
    names = {"expected": DTYPE_NAMES[target], "got": DTYPE_NAMES[given]}
    detail = (
        f"{what} cannot be assigned into a tensor of {names['expected']}, which would cut them "
        "short. Convert one of the two with .astype()."
    )
    return TensorwireError("DTYPE_MISMATCH", detail, None, names)


def assignable(given: Any, dtype: DType) -> Tensor:
    """Values in the dtype of the tensor that takes them. Floats into integers must be whole."""
    values = as_tensor(beside_text(given) if is_text(dtype) else given)
    if is_text(dtype):
        return new_result(cast(values if values.size else converted(values, dtype), dtype))
    if not (values.size and is_float(values.dtype) and dtype in INTEGERS):
        if values.size:
            # NumPy only warns of a complex array, but refuses Python's own complex numbers.
            refuse_lost_kind(values.dtype, dtype, numpy_raises=is_plain(given))
        return new_result(cast(given if isinstance(given, Tensor) else values, dtype))
    refusal, constant = _cut_short(values.dtype, dtype, "Fractions"), values.value.node.constant
    # A list's integers are converted by themselves, since float64 may have rounded them.
    exact = as_tensor(given, dtype) if isinstance(given, SEQUENCES) else None
    if constant is not None and constant.size < LARGE:
        if (np.trunc(constant) != constant).any():
            raise refusal
        return converted(values, dtype) if exact is None else exact
    floats = typed(values)
    faulty = compute("any", compute("not_equal", compute("trunc", floats), floats))
    checked = refused_where(
        faulty, floats if exact is None else exact, refusal.code, refusal.detail, **refusal.context
    )
    return converted(checked, dtype)
