"""NumPy's functions that sort a vector, or find values between known ones."""

import functools
from collections.abc import Callable
from typing import Any

from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.frontend import python
from tensorwire.frontend.loops import interpreted, numbers
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import PYTHON_FLOAT
from tensorwire.frontend.loops.values import Array, Lazy, Number, Value, constant, literal
from tensorwire.frontend.loops.vectors import call_numpy
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.ir.op import Primitive
from tensorwire.ops.ordering.sorting import Argsort, Sort
from tensorwire.ops.statistics.interpolation import Interp, SelectedQuantiles


def _is_vector(value: Value, *dtypes: DType) -> bool:
    if not isinstance(value, Array | Lazy):
        return False
    return value.type.rank == 1 and value.type.dtype in dtypes and not value.type.widens


def _is_double(value: Value) -> bool:
    return isinstance(value, Number) and value.type.dtype == FLOAT64


def _sort(op: Primitive, t: Translator, work: Work, a: Value, /) -> Value | None:
    is_taken = _is_vector(a, INT64, FLOAT32, FLOAT64)
    return interpreted.call(t, op.name, work, op) if is_taken else None


def _quantile(whole: int, t: Translator, work: Work, a: Value, q: Any, /) -> Value | None:
    is_number = isinstance(q, Number) and q.type.dtype in (INT64, FLOAT64)
    if not (is_number and _is_vector(a, FLOAT64)):
        return None
    fraction = t.plain("divide", numbers.converted(t, q, FLOAT64), whole)
    from_zero = t.plain("less_equal", constant(0, FLOAT64), fraction)
    t.fail_if(t.negation(t.both(from_zero, t.plain("less_equal", fraction, 1))), work)
    shortcut = SelectedQuantiles(method="linear")
    return call_numpy(t, "quantile", shortcut, a, Number(PYTHON_FLOAT, fraction))


def _median(t: Translator, work: Work, a: Value, /) -> Value | None:
    if not _is_vector(a, FLOAT64):
        return None
    same = Work(lambda x, _: python.call(MODULES["numpy"]["median"], (x,)), (a, literal(0.5)))
    return interpreted.call(t, "median", same, SelectedQuantiles(method="linear"))


def _interp(t: Translator, work: Work, x: Value, xp: Value, fp: Value, /) -> Value | None:
    are_vectors = _is_vector(xp, FLOAT64) and _is_vector(fp, FLOAT64)
    is_taken = are_vectors and (_is_double(x) or _is_vector(x, FLOAT64))
    return interpreted.call(t, "interp", work, Interp()) if is_taken else None


RULES: dict[str, Callable[..., Value | None]] = {
    "argsort": functools.partial(_sort, Argsort()),
    "interp": _interp,
    "median": _median,
    "percentile": functools.partial(_quantile, 100),
    "quantile": functools.partial(_quantile, 1),
    "sort": functools.partial(_sort, Sort()),
}
