"""Python's builtins and `math`, where an argument is NumPy's. The interpreter does the rest."""

import ast
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, COMPLEX128, INT64, INTEGERS, DType, is_complex, is_float
from tensorwire.frontend import python
from tensorwire.frontend.numpy import operators, scalars
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.boundary import inward
from tensorwire.frontend.numpy.conversions import as_integer, converted
from tensorwire.frontend.numpy.deferred import (
    in_python,
    is_plain,
    may_ask_type,
    plain_type,
    refused_where,
)
from tensorwire.frontend.numpy.library.elementwise import choose, round_to
from tensorwire.frontend.numpy.library.registry import MODULES, call_checked
from tensorwire.frontend.numpy.library.shapes import squeeze
from tensorwire.frontend.numpy.objects import Number, describe
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, python_number, shown_lengths
from tensorwire.ops.promotion.rules import PYTHON_DTYPES

# Both Python and NumPy have these.
TWO_MINDED = ("sum", "max", "min", "any", "all")
_NUMPY_KEYWORDS = {"axis", "keepdims", "dtype", "out", "where", "initial"}
# Of `math`, those that a plan can put off. None takes long, or gives an integer past 1,024 bits.
_DEFERRED_MATH = """
    acos asin atan atan2 ceil cos cosh degrees erf exp fabs floor gamma hypot isfinite isinf isnan
    lgamma log log10 log1p log2 pow radians sin sinh sqrt tan tanh trunc
""".split()  # noqa: SIM905
_GIVES: dict[str, type] = dict.fromkeys(("ceil", "floor", "trunc"), int)
_GIVES |= dict.fromkeys(("isfinite", "isinf", "isnan"), bool)


def is_as_python_does_it(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """A quick answer for real scalars and for containers."""
    if name == "len":
        return session().tracer.notes is None or not isinstance(args[0], Tensor)
    if name.startswith("math."):
        return bool(session().eager) or name.removeprefix("math.") not in _DEFERRED_MATH
    if name in ("max", "min") and len(args) > 1 and not kwargs:
        # The winner's dtype is then the promoted one, which NumPy's own comparison agrees on.
        return len(set(map(type, args))) == 1 and isinstance(args[0], np.floating | np.integer)
    if name == "round" and len(args) == 1 and not kwargs:
        return type(args[0]) in scalars.WIDE_TYPES
    if name in ("int", "float", "bool") and len(args) == 1:
        return isinstance(args[0], np.floating | np.integer | np.bool_)
    return False


def call(name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """`NotImplemented` leaves it to the interpreter."""
    if name in TWO_MINDED:
        return _two_minded(name, positional, named)
    if not all(isinstance(each, Tensor | Number | None) for each in (*positional, *named.values())):
        return NotImplemented
    if name.startswith("math."):
        return NotImplemented if named else _of_math(name.removeprefix("math."), positional)
    return call_checked(name, _BUILTINS[name], positional, named)


def _of_math(name: str, numbers: Sequence[Any]) -> Any:
    tensors = [each for each in numbers if isinstance(each, Tensor)]
    # An item of a short list is read at once, since it can decide a size only so.
    if any(x.ndim or (x.is_given and not session().is_known(x.value)) for x in tensors):
        return NotImplemented
    return in_python(f"math.{name}", getattr(math, name), *numbers, gives=_GIVES.get(name, float))


def one_number(x: Tensor, dtype: DType) -> Any:
    if x.size != 1 or (is_complex(x.dtype) and dtype not in (COMPLEX128, BOOL)):
        detail = f"Cannot make one real number of {describe(x)}; use .astype()."
        raise raises(TypeError, detail) if x.size != 1 else invalid_program(detail)
    x = squeeze(x) if x.ndim else x
    # Python's integers have no bounds, and its own errors are for NaN and infinity.
    if dtype == INT64 and (is_float(x.dtype) or x.dtype.kind == "u"):
        return in_python("int", int, x, gives=int)
    return python_number(converted(x, dtype).value)


def _converting(kind: type) -> Callable[..., Any]:
    def convert(x: Any, /) -> Any:
        if kind is bool and x.size != 1:
            return NotImplemented
        return (
            in_python(kind.__name__, kind, x) if is_plain(x) else one_number(x, PYTHON_DTYPES[kind])
        )

    return convert


def _length(x: Any, /) -> Any:
    return shown_lengths(x.shape[:1])[0] if x.ndim else NotImplemented


def _complex(real: Any = 0, imag: Any = 0) -> Any:
    if any(isinstance(part, Tensor) and part.ndim for part in (real, imag)):
        raise raises(TypeError, "complex takes single numbers; for tensors, write a + 1j * b.")
    return in_python("complex", complex, real, imag)


def _abs(x: Any, /) -> Any:
    return in_python("abs", abs, x) if is_plain(x) else elementwise("abs", x)


def _round_plain(number: Any, ndigits: int | None) -> Any:
    return round(number, ndigits and max(-999, min(ndigits, 999)))


def _round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is not None and not (is_plain(ndigits) and plain_type(ndigits) is int):
        ndigits = as_integer(ndigits, "round's ndigits")
    # Python rounds to decimals exactly, and NumPy does not.
    if not isinstance(number, Tensor) or number.python_number:
        return in_python("round", _round_plain, number, ndigits)
    result = round_to(number, 0 if ndigits is None else as_integer(ndigits, "round's ndigits"))
    return one_number(result, INT64) if number.scalar and ndigits is None else result


def _divmod(x: Any, y: Any, /) -> tuple[Any, Any]:
    return operators.binary(ast.FloorDiv, x, y), operators.binary(ast.Mod, x, y)


_BUILTINS: dict[str, Callable[..., Any]] = {
    **{kind.__name__: _converting(kind) for kind in (bool, int, float)},
    "abs": _abs,
    "complex": _complex,
    "divmod": _divmod,
    "len": _length,
    "round": _round,
}


def _either(first_wins: bool, first: Any, second: Any) -> Any:
    return first if first_wins else second


def _winner(beats: type[ast.cmpop], best: Any, item: Any) -> Any:
    """Of two Python numbers, it keeps its own type. Beside a NumPy scalar, it is promoted."""
    if not (isinstance(item, Tensor) or isinstance(best, Tensor)):
        return item if python.binary(beats, item, best) else best
    better = operators.binary(beats, item, best)
    if not isinstance(better, Tensor) or better.ndim:
        detail = "Python's max and min compare numbers; use np.maximum or np.minimum."
        if not isinstance(better, Tensor) or better.size == 1:
            return item if python.binary(beats, item, best) else best
        raise raises(ValueError, detail)
    if not (is_plain(item) and is_plain(best)):
        return choose(better, item, best)
    if plain_type(item) is not plain_type(best) and may_ask_type(better):
        return item if better else best
    # If the type cannot be asked, a constant is assumed not to win.
    likely = best if isinstance(best, Tensor) else item
    return in_python("max", _either, better, item, best, gives=plain_type(likely))


def _two_minded(name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """A bare name is NumPy's for a tensor, and is refused where Python's would differ."""
    numpys = MODULES["numpy"][name]
    if named.keys() & _NUMPY_KEYWORDS:
        return numpys.call(positional, named)
    first = positional[0] if positional else None
    if not isinstance(first, Tensor) or (len(positional) > 1 and not first.ndim):
        if name not in ("max", "min") or "key" in named or not positional:
            return NotImplemented
        if not (items := python.collect(first) if len(positional) == 1 else positional):
            return NotImplemented
        if (winner := scalars.extreme(name, items)) is not None:
            return winner
        beats = ast.Gt if name == "max" else ast.Lt
        return functools.reduce(functools.partial(_winner, beats), map(inward, items))
    if not first.ndim:
        return numpys.call(positional, named)
    # A text that imports NumPy is real Python, and means the builtin.
    if len(positional) == 1 and not named and first.ndim == 1:
        return _of_vector(name, first, numpys.call(positional, named))
    if session().imports_numpy or named.keys() & {"key", "default", "start"}:
        return NotImplemented
    pairwise = f", or np.{name}imum(x, y) for pairs" if name in ("max", "min") else ""
    raise invalid_program(
        f"Python's {name} and NumPy's would disagree here. Write np.{name}(x) for all "
        f"elements, {name}(x, axis=0) along an axis{pairwise}."
    )


def _of_vector(name: str, vector: Tensor, result: Tensor) -> Any:
    """NumPy's result for a vector, refused if the values make Python's another."""
    if name in ("any", "all"):
        return python_number(result.value)
    if name == "sum":
        # Python adds in the vector's own dtype.
        return converted(result, vector.dtype) if vector.dtype in INTEGERS else result
    if not is_float(vector.dtype):
        return result
    nans = [elementwise("isnan", each) for each in (result, vector.row(0))]
    detail = f"Python's {name} and NumPy's differ on NaN; write np.{name} or np.nan{name}."
    return refused_where(elementwise("not_equal", *nans), result, "INVALID_PROGRAM", detail)
