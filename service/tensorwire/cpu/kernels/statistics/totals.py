"""The loop of running sums and products, for tiles whose totals stay well within their dtype."""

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
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.codegen.vectors import (
    any_lane,
    larger,
    round_down,
    shuffle,
    splat,
    transposed,
    with_lane,
)

# An integer total that wraps from below this size lands above it, so smaller ones are right.
SAFE_INTEGER = 1 << 62
_SAFE_FLOATS = {FLOAT32: float(float_info(FLOAT32).max), FLOAT64: math.inf}
_DTYPES = {BOOL, *INTEGERS, *_SAFE_FLOATS} - {UINT64}
# Lines that lie side by side are carried in one vector: as many as these, the widest first.
_STRIPS = (16, 4, 1)
_ROWS_AT_ONCE = (4, 1)


class _Watch:
    """Notes in two instructions whether totals leave the safe range. NaN does not."""

    def __init__(self, code: Assembler, dtype: DType, lanes: int) -> None:
        self.lanes = lanes
        self._safe_float = _SAFE_FLOATS.get(dtype)
        self._seen = Variable(code.literal(0, FLOAT64 if self._safe_float else INT64, lanes))

    def see(self, total: Elements) -> None:
        if self._safe_float:
            self._seen.value = larger(abs(total), self._seen.value)
        else:
            # The sign bit is set only for a total beyond the safe size, on either side.
            self._seen.value |= total + SAFE_INTEGER

    def saw_unsafe(self) -> Elements:
        seen = self._seen.value
        return any_lane(seen >= self._safe_float if self._safe_float else seen < 0)


class _Strip:
    """One vector of totals, on its way down matrices of shape `[length, lines]`."""

    def __init__(
        self, out: Buffer, x: Buffer, totals: Buffer, line: Elements | int, watch: _Watch
    ) -> None:
        self._out, self._x, self._watch = out.starting(0, line), x.starting(0, line), watch
        self._home = totals.starting(line)
        self._total = Variable(self._home.load(lanes=watch.lanes))
        if self._home.dtype.kind != "f":
            watch.see(self._total.value)

    def advance(self, position: Elements, operation: str) -> None:
        term = self._x.load(position, lanes=self._watch.lanes)
        self._total.value = self._total.value.apply(operation, term.convert(self._home.dtype))
        self._watch.see(result := self._total.value)
        if self._out.dtype == FLOAT32:
            result = result.convert(FLOAT32)
        self._out.store(result, position)

    def finish(self) -> None:
        self._home.store(self._total.value)


def _carry(code: Assembler, length: Elements, strips: list[_Strip], operation: str) -> None:
    for position in code.range(0, length):
        for strip in strips:
            strip.advance(position, operation)
    for strip in strips:
        strip.finish()


def _carry_rows(
    code: Assembler, out: Buffer, x: Buffer, totals: Buffer, watch: _Watch, operation: str
) -> None:
    """A row in each lane. Squares of terms are transposed, and their results transposed back."""
    lanes, length, rows = watch.lanes, x.shape[1], range(watch.lanes)
    total = Variable(totals.load(lanes=lanes))
    if totals.dtype.kind != "f":
        watch.see(total.value)

    def advance(terms: Elements) -> Elements:
        total.value = result = total.value.apply(operation, terms.convert(totals.dtype))
        watch.see(result)
        return result.convert(out.dtype)

    whole = round_down(length, lanes)
    for first in code.range(0, whole, lanes):
        columns = transposed([x.load(row, first, lanes=lanes) for row in rows])
        for row, results in enumerate(transposed([*map(advance, columns)])):
            out.store(results, row, first)
    for position in code.range(whole, length):
        terms = splat(x.load(0, position), lanes)
        for row in rows[1:]:
            terms = with_lane(terms, row, x.load(row, position))
        results = advance(terms)
        for row in rows:
            out.store(shuffle(results, [row]), row, position)
    totals.store(total.value)


@emitted
def _run_along_rows(
    code: Assembler, out: Buffer, x: Buffer, totals: Buffer, operation: str
) -> Elements:
    """Each step waits for the one before it, so several rows are interleaved."""
    watch, done = _Watch(code, x.dtype, 1), Variable(code.integer(0))
    out, x, wide = out.dense(1), x.dense(1), _Watch(code, x.dtype, VECTOR_BYTES // 8)
    for first in code.range(0, x.shape[0] - (wide.lanes - 1), wide.lanes):
        own = out.starting(first), x.starting(first), totals.starting(first)
        _carry_rows(code, *own, wide, operation)
        done.value = first + wide.lanes
    for count in _ROWS_AT_ONCE:
        for first in code.range(done.value, x.shape[0] - (count - 1), count):
            rows = [first + offset for offset in range(count)]
            strips = [_Strip(out.at(row), x.at(row), totals.at(row), 0, watch) for row in rows]
            _carry(code, x.shape[1], strips, operation)
            done.value = first + count
    return watch.saw_unsafe() | wide.saw_unsafe()


@emitted
def _run_along_columns(
    code: Assembler, out: Buffer, x: Buffer, totals: Buffer, operation: str
) -> Elements:
    watches = [_Watch(code, x.dtype, lanes) for lanes in _STRIPS]
    for outer in code.range(0, x.shape[0]):
        done = Variable(code.integer(0))
        for watch in watches:
            for line in code.range(done.value, x.shape[2] - (watch.lanes - 1), watch.lanes):
                strip = _Strip(out.at(outer), x.at(outer), totals.at(outer), line, watch)
                _carry(code, x.shape[1], [strip], operation)
                done.value = line + watch.lanes
    return functools.reduce(operator.or_, [watch.saw_unsafe() for watch in watches])


def run_quickly(operation: str, out: Array, x: Array, totals: Array) -> bool:
    """Carry `totals` along axis 1. Returns False, and leaves them, if the tile needs more care."""
    carried = totals.copy()
    is_rows = x.shape[2] == 1 and x.strides[1] == x.itemsize
    run = _run_along_rows if is_rows else _run_along_columns
    # An integer product can wrap to any size.
    dtypes = _DTYPES if operation == "add" else _SAFE_FLOATS
    if x.dtype not in dtypes or run(out, x, carried, operation=operation):
        return False
    totals[...] = carried
    return True
