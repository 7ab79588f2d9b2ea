"""NumPy's functions that work through one vector: running totals, positions and searches."""

import functools
from collections.abc import Callable
from typing import Any

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from tensorwire.frontend import python
from tensorwire.frontend.loops import elementwise, interpreted
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.joining import axis_of, is_plain
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import NONE, static
from tensorwire.frontend.loops.values import Number, Value, tuple_of
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.ir import memory
from tensorwire.ir.op import Primitive

_LEFT, _RIGHT = static("left"), static("right")


def _is_vector(value: Any, *dtypes: Any) -> bool:
    return is_plain(value) and value.type.rank == 1 and value.type.dtype in dtypes


def call_numpy(t: Translator, name: str, shortcut: Primitive, *operands: Value) -> Value:
    work = Work(lambda *given: python.call(MODULES["numpy"][name], given), operands)
    return interpreted.call(t, name, work, shortcut)


def _cumsum(t: Translator, work: Work, a: Value, axis: Value = NONE) -> Value | None:
    if _is_vector(a, BOOL, INT64, FLOAT32, FLOAT64) and (axis == NONE or axis_of(axis, 1) == 0):
        return call_numpy(t, "cumsum", memory.RunningSum(), a)
    return None


def _accumulate(name: str, t: Translator, work: Work, a: Value, /) -> Value:
    shortcut = memory.RunningExtreme(is_maximum=name == "maximum")
    is_taken = _is_vector(a, INT64, FLOAT64)
    return interpreted.call(t, "accumulate", work, shortcut if is_taken else None)


def _flatnonzero(t: Translator, work: Work, a: Any, /) -> Value | None:
    if not _is_vector(a, BOOL, INT64, FLOAT32, FLOAT64):
        return None
    mask = a if a.type.dtype == BOOL else elementwise.as_dtype(t, a, BOOL, RESTART)
    return call_numpy(t, "flatnonzero", memory.TruePositions(), mask)


def nonzero(t: Translator, work: Work, a: Value, /) -> Value | None:
    positions = _flatnonzero(t, work, a)
    return positions and tuple_of([positions])


def _searchsorted(t: Translator, work: Work, a: Any, v: Any, side: Any = _LEFT) -> Value | None:
    if not (_is_vector(a, INT64, FLOAT64) and side in (_LEFT, _RIGHT)):
        return None
    if not (v.type.dtype == a.type.dtype if isinstance(v, Number) else _is_vector(v, a.type.dtype)):
        return None
    if work.operands[0] is not a:
        return None
    return interpreted.call(t, "searchsorted", work, memory.Bisect(from_right=side == _RIGHT))


RULES: dict[str, Callable[..., Value | None]] = {
    "cumsum": _cumsum,
    "flatnonzero": _flatnonzero,
    "maximum.accumulate": functools.partial(_accumulate, "maximum"),
    "minimum.accumulate": functools.partial(_accumulate, "minimum"),
    "nonzero": nonzero,
    "searchsorted": _searchsorted,
}
