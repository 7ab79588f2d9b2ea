"""From a program's values to what a function or a statement needs of them."""

import inspect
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
    INTEGERS,
    UINT64,
    DType,
    is_complex,
    is_float,
    unsupported_dtype,
)
from tensorwire.core.shapes import MAX_RANK, check_rank
from tensorwire.errors import TensorwireError, quote
from tensorwire.frontend.numpy.deferred import refused_where
from tensorwire.frontend.numpy.objects import Function, Number, Operand, describe
from tensorwire.frontend.numpy.promotion import cast, compute, make, number_array, promote_types
from tensorwire.frontend.numpy.refusals import invalid_program, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result
from tensorwire.ir.op import View
from tensorwire.ops.indexing.subscripts import Subscript
from tensorwire.ops.untyped import apply_to_untyped

SEQUENCES = (list, tuple, range)
_END = object()
_BY_NAME = {name: dtype for dtype, name in DTYPE_NAMES.items()} | {
    name: np.dtype(name) for name in ("?", "int", "float", "double", "single", "half", "complex")
}
_TYPE_CODE = re.compile(r"[<=|]?(b1|[iu][1248]|f[248]|c8|c16)")
_NOT_KNOWN = (
    "must be known before the program runs: a constant, a shape, or an input that is one number"
)


def length_of(sequence: list[Any] | tuple[Any, ...] | range) -> int:
    """Python's `len` fails on a vast range."""
    if not isinstance(sequence, range):
        return len(sequence)
    return max(0, -((sequence.start - sequence.stop) // sequence.step))


def _literal(value: Any, dtype: DType | None, depth: int) -> Array | None:
    """Nested numbers as an array; None if there is a tensor among them."""
    if isinstance(value, Tensor):
        return None
    if isinstance(value, Number):
        return np.asarray(number_array(value))
    if not isinstance(value, SEQUENCES):
        raise invalid_program(f"Expected a tensor, a number or a list, not {describe(value)}.")
    check_rank(depth + 1)
    session().spend(1 + length_of(value) // 2)
    rows = []
    for item in value:
        if (row := _literal(item, dtype, depth + 1)) is None:
            return None
        rows.append(row)
    if len({row.shape for row in rows}) > 1:
        raise wrong_shape("The list is ragged; its rows must have one length.")
    dtypes = {row.dtype for row in rows}
    if dtype in INTEGERS and len(dtypes) > 1:
        # Together they would be float64, which rounds large integers.
        return None
    return np.array(rows, promote_types([*dtypes]) if rows else np.float64)


def as_tensor(value: Any, dtype: DType | None = None, depth: int = 0) -> Tensor:
    """As `np.asarray` does it, but an untyped input stays so unless `dtype` is given."""
    if isinstance(value, Tensor):
        tensor = value
    elif (literal := _literal(value, dtype, depth)) is not None:
        tensor = new_array(session().tracer.constant(literal))
    else:
        rows = [typed(as_tensor(item, dtype, depth + 1)) for item in value]
        tensor = new_array(compute("stack", *rows).value, all(row.ndim <= 1 for row in rows))
    if dtype is not None and (tensor.dtype != dtype or tensor.untyped):
        return new_array(converted(tensor, dtype).value, tensor.in_c_order)
    return typed(tensor) if tensor.python_number else tensor


def converted(x: Tensor, dtype: DType) -> Tensor:
    """A copy in another dtype, as `astype` gives."""
    session().count_step()
    (value,) = apply_to_untyped(session().tracer, make("cast", dtype=dtype.name), [x.value])
    return x.standing_for(value)


def typed(x: Tensor) -> Tensor:
    """An untyped tensor's elements, in the dtype that they suggest."""
    return x.standing_for(cast(x, x.dtype)) if x.untyped else x


def as_operand(value: Any) -> Operand:
    return value if isinstance(value, Tensor | Number) else as_tensor(value)


def _is_whole(value: Any) -> bool:
    session().spend()
    if isinstance(value, SEQUENCES):
        return all(map(_is_whole, value))
    return value.dtype.kind in "biu" if isinstance(value, Tensor) else isinstance(value, int)


def as_comparand(value: Any, other: Any) -> Any:
    """Beside integers, a list of whole numbers stays whole: as float64 it would be rounded."""
    if not isinstance(value, SEQUENCES):
        return value
    tensor = as_tensor(value)
    rounded = tensor.dtype == FLOAT64 and tensor.size and _is_whole(value) and _is_whole(other)
    return as_tensor(value, UINT64) if rounded else tensor


def comparands(left: Any, right: Any) -> tuple[Any, Any]:
    return as_comparand(left, right), as_comparand(right, left)


def is_given(x: Tensor) -> bool:
    """Whether it is a short input, or part of one, such as a shape that came with the request."""
    node = x.value.node
    while node.step and isinstance(node.step.op, View):
        session().spend()
        node = node.step.arguments[0]
    return node.input is not None and node.spec.size <= 2 * MAX_RANK


def is_readable(x: Tensor) -> bool:
    return x.size <= 2 * MAX_RANK and (is_given(x) or session().is_known(x.value))


def as_number(value: Any, what: str) -> Number:
    if isinstance(value, Tensor) and value.size == 1:
        if not is_readable(value):
            raise invalid_program(f"{what} {_NOT_KNOWN}.")
        item = session().read(value.value).item()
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
    is_integer = value.dtype in INTEGERS if isinstance(value, Tensor) else isinstance(value, int)
    if not is_integer or (isinstance(value, Tensor) and value.size != 1):
        fraction = isinstance(value, float | Tensor)
        advice = "; use int(), or // to divide" if fraction else ""
        raise invalid_program(f"{what} must be an integer, not {describe(value)}{advice}.")
    return int(as_number(value, what).real)


def as_integers(value: Any, what: str) -> tuple[int, ...]:
    """A shape, or some axes. One integer serves too."""
    if not (isinstance(value, SEQUENCES) or (isinstance(value, Tensor) and value.ndim)):
        return (as_integer(value, what),)
    return tuple(as_integer(item, f"Each item of {what}") for item in items_of(value))


def truth(value: Any) -> bool:
    """What `if` makes of a value."""
    if not isinstance(value, Tensor):
        session().note_choice(value)
        return bool(value)
    if value.size != 1 or not session().is_known(value.value):
        raise invalid_program(
            f"A condition {_NOT_KNOWN}. To choose by computed values, use np.where(condition, a, "
            "b); combine conditions with &, | and ~."
        )
    # The plan then depends on the outcome, and not on the number.
    return bool(session().read(cast(value, BOOL)).item())


def as_dtype(value: Any, what: str) -> DType:
    if isinstance(value, np.dtype):
        return value
    if isinstance(value, Function) and value.dtype is not None:
        return value.dtype
    if not isinstance(value, str):
        raise invalid_program(f"{what} must be a dtype, such as np.float32, not {describe(value)}.")
    if value not in _BY_NAME and not _TYPE_CODE.fullmatch(value):
        raise unsupported_dtype(value, None)
    return _BY_NAME[value] if value in _BY_NAME else np.dtype(value)


def row_of(x: Tensor, index: int) -> Tensor:
    row = x.view(Subscript(items=(index, *[slice(None)] * (x.ndim - 1))))
    return row if row.ndim else new_result(row.value)


def iterate(value: Any) -> Iterator[Any]:
    """Lazily, as Python does: a loop sees the changes that it makes to what it walks."""
    if isinstance(value, Tensor) and value.ndim:
        items: Iterator[Any] = (row_of(value, index) for index in range(value.shape[0]))
    elif isinstance(value, (*SEQUENCES, Iterator)):
        items = iter(value)
    else:
        raise invalid_program(f"Cannot go through the items of {describe(value)}.")
    return _charged(items)


def _charged(items: Iterator[Any]) -> Iterator[Any]:
    while True:
        if inspect.isgenerator(items) and items.gi_running:
            raise invalid_program("A generator cannot go through its own items; use a list.")
        if (item := next(items, _END)) is _END:
            return
        session().spend()
        yield item


def items_of(value: Any) -> list[Any]:
    if isinstance(value, range):
        session().spend(length_of(value) // 2)
    return list(iterate(value))


def extend(items: list[Any], more: Any) -> None:
    """An item at a time, so that a generator sees the list grow."""
    session().changes += 1
    items.extend(items_of(more) if isinstance(more, SEQUENCES) else iterate(more))


def refuse_lost_kind(given: DType, target: DType) -> None:
    """For floats into integers, and complex numbers into reals, whatever their values."""
    fraction = target in INTEGERS and is_float(given)
    if fraction or (is_complex(given) and not is_complex(target)):
        raise _cut_short(given, target, f"{DTYPE_NAMES[given]} values")


def _cut_short(given: DType, target: DType, what: str) -> TensorwireError:
    names = {"expected": DTYPE_NAMES[target], "got": DTYPE_NAMES[given]}
    detail = (
        f"{what} cannot be assigned into a tensor of {names['expected']}, which would cut them "
        "short. Convert one of the two with .astype()."
    )
    return TensorwireError("DTYPE_MISMATCH", detail, None, names)


def assignable(given: Any, dtype: DType) -> Tensor:
    """Values in the dtype of the tensor that takes them. Floats into integers must be whole."""
    values = as_tensor(given)
    if not (values.size and is_float(values.dtype) and dtype in INTEGERS):
        if values.size:
            refuse_lost_kind(values.dtype, dtype)
        return new_result(cast(given if isinstance(given, Tensor) else values, dtype))
    refusal, constant = _cut_short(values.dtype, dtype, "Fractions"), values.value.node.constant
    # A list's integers are converted by themselves, since float64 may have rounded them.
    exact = as_tensor(given, dtype) if isinstance(given, SEQUENCES) else None
    if constant is not None:
        if (np.trunc(constant) != constant).any():
            raise refusal
        return exact or converted(values, dtype)
    floats = typed(values)
    faulty = compute("any", compute("not_equal", compute("trunc", floats), floats))
    checked = refused_where(
        faulty, exact or floats, refusal.code, refusal.detail, **refusal.context
    )
    return converted(checked, dtype)


def list_index(items: Any, index: Any) -> Any:
    """An integer that is in range, or a slice of integers."""
    if isinstance(index, slice):
        parts = index.start, index.stop, index.step
        bounds = [part if part is None else as_integer(part, "A slice's bound") for part in parts]
        if bounds[2] == 0:
            raise invalid_program("A slice's step cannot be 0.")
        session().spend(0 if isinstance(items, range) else len(items) // 8)
        return slice(*bounds)
    position, length = as_integer(index, f"The index of {describe(items)}"), length_of(items)
    session().note_choice(position)
    if not -length <= position < length:
        detail = f"The index is out of range for {describe(items)} of {quote(length)} items."
        raise TensorwireError("INDEX_OUT_OF_RANGE", detail)
    return position
