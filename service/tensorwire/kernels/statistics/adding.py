"""The loop of running sums, for tiles whose totals stay well within their dtype."""

import functools
import math
import operator

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    UINT64,
    DType,
    float_info,
)
from tensorwire.kernels.linalg.emitting import Code, Operand, Value, Variable, View
from tensorwire.kernels.linalg.variants import emitted

# An integer total that wraps from below this size lands above it, so smaller ones are right.
SAFE_INTEGER = 1 << 62
_SAFE_FLOATS = {FLOAT32: float(float_info(FLOAT32).max), FLOAT64: math.inf}
_DTYPES = {BOOL, *INTEGERS, *_SAFE_FLOATS} - {UINT64}
# Lines that lie side by side are carried in one vector: as many as these, the widest first.
_STRIPS = (16, 4, 1)


def _widened(term: Value, dtype: DType, like: Value) -> Value:
    builder = term.builder
    widen = {"f": builder.fpext, "i": builder.sext}.get(dtype.kind, builder.zext)
    return term.new(widen(term.raw, like.raw.type))


class _Watch:
    """Notes in two instructions whether totals leave the safe range. NaN does not."""

    def __init__(self, code: Code, dtype: DType, lanes: int) -> None:
        self.lanes = lanes
        self._safe_float = _SAFE_FLOATS.get(dtype)
        self._seen = Variable(code.zeros(FLOAT64 if self._safe_float else INT64, lanes))

    def see(self, total: Value) -> None:
        if self._safe_float:
            self._seen.value = abs(total).at_least(self._seen.value)
        else:
            # The sign bit is set only for a total beyond the safe size, on either side.
            self._seen.value |= total + SAFE_INTEGER

    def saw_unsafe(self) -> Value:
        seen = self._seen.value
        return (seen >= self._safe_float if self._safe_float else seen < 0).any()


def _carry_strip(
    code: Code, out: View, x: View, totals: View, line: Operand, watch: _Watch
) -> None:
    """For matrices of shape `[length, lines]`."""
    total = Variable(totals.load(line, lanes=watch.lanes))
    if not total.value.is_float:
        watch.see(total.value)
    for position in code.range(0, x.shape[0]):
        total.value += _widened(x.load(position, line, lanes=watch.lanes), x.dtype, total.value)
        watch.see(result := total.value)
        if out.dtype == FLOAT32:
            narrow = code.zeros(FLOAT32, watch.lanes).raw.type
            result = result.new(code.builder.fptrunc(result.raw, narrow))
        out.store(result, position, line)
    totals.store(total.value, line)


@emitted
def _add_along_rows(code: Code, out: View, x: View, totals: View) -> Value:
    watch = _Watch(code, x.dtype, 1)
    for row in code.range(0, x.shape[0]):
        _carry_strip(code, out.at(row).dense(0), x.at(row).dense(0), totals.at(row), 0, watch)
    return watch.saw_unsafe()


@emitted
def _add_along_columns(code: Code, out: View, x: View, totals: View) -> Value:
    watches = [_Watch(code, x.dtype, lanes) for lanes in _STRIPS]
    for outer in code.range(0, x.shape[0]):
        done = Variable(code.integer(0))
        for watch in watches:
            for line in code.range(done.value, x.shape[2] - (watch.lanes - 1), watch.lanes):
                _carry_strip(code, out.at(outer), x.at(outer), totals.at(outer), line, watch)
                done.value = line + watch.lanes
    return functools.reduce(operator.or_, [watch.saw_unsafe() for watch in watches])


def add_quickly(out: Array, x: Array, totals: Array) -> bool:
    """Carry `totals` along axis 1. Returns False, and leaves them, if the tile needs more care."""
    carried = totals.copy()
    is_rows = x.shape[2] == 1 and x.strides[1] == x.itemsize
    add_up = _add_along_rows if is_rows else _add_along_columns
    if x.dtype not in _DTYPES or add_up(out, x, carried):
        return False
    totals[...] = carried
    return True
