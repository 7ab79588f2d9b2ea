"""The loop of running sums and products, for tiles whose totals stay well within their dtype."""

import functools
import math
import operator

import numpy as np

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
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.codegen.vectors import (
    any_lane,
    fold_lanes,
    larger,
    round_down,
    shuffle,
    smaller,
    splat,
    transposed,
    with_lane,
)
from tensorwire.cpu.parallel.spans import Span, in_vectors, shared

# An integer total that wraps from below this size lands above it, so smaller ones are right.
SAFE_INTEGER = 1 << 62
_SAFE_FLOATS = {FLOAT32: float(float_info(FLOAT32).max), FLOAT64: math.inf}
_DTYPES = {BOOL, *INTEGERS, *_SAFE_FLOATS} - {UINT64}
# Lines that lie side by side are carried in one vector: as many as these, the widest first.
_STRIPS = (16, 4, 1)
_ROWS_AT_ONCE = (4, 1)
_LANES = VECTOR_BYTES // INT64.itemsize
_BLOCK = 1 << 13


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
    out, x, wide = out.dense(1), x.dense(1), _Watch(code, x.dtype, _LANES)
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


def _block_of(x: Buffer, block: Elements) -> Span:
    return Span(block * _BLOCK, smaller((block + 1) * _BLOCK, x.shape[0]))


@shared
def _add_blocks(code: Assembler, span: Span, sums: Buffer, x: Buffer) -> None:
    for block in code.range(*span):
        totals = {lanes: Variable(code.literal(0, INT64, lanes)) for lanes in (_LANES, 1)}
        for first, lanes in in_vectors(code, _block_of(x, block), _LANES):
            totals[lanes].value += x.dense().load(first, lanes=lanes, dtype=INT64)
        sums.store(fold_lanes(totals[_LANES].value, operator.add) + totals[1].value, block)


def _running_sums(terms: Elements) -> Elements:
    """Of a vector's lanes. Each step adds the lanes that are twice as far back."""
    for back in (1 << step for step in range(terms.lanes.bit_length() - 1)):
        terms += shuffle(terms.like(0), range(terms.lanes - back, 2 * terms.lanes - back), terms)
    return terms


@shared
def _run_blocks(code: Assembler, span: Span, out: Buffer, x: Buffer, before: Buffer) -> None:
    """It ends at a total that is not safe."""
    watches = {lanes: _Watch(code, x.dtype, lanes) for lanes in (_LANES, 1)}
    for block in code.range(*span):
        total = Variable(splat(before.load(block), _LANES))
        for first, lanes in in_vectors(code, _block_of(x, block), _LANES):
            sums = _running_sums(x.dense().load(first, lanes=lanes, dtype=INT64))
            watches[lanes].see(results := sums + shuffle(total.value, range(lanes)))
            out.dense().store(results, first)
            total.value += shuffle(sums, [lanes - 1] * _LANES)
    with code.if_(watches[_LANES].saw_unsafe() | watches[1].saw_unsafe()):
        code.leave(1)


def add_up_integers(job: Job, out: Array, x: Array) -> bool:
    """The running sums of one long vector. Returns False if it is not one, or needs more care."""
    if x.dtype not in _DTYPES - _SAFE_FLOATS.keys() or len(x) < 2 * _BLOCK:
        return False
    sums = np.empty(-(-len(x) // _BLOCK), INT64)
    _add_blocks(job, len(sums), _BLOCK, sums, x)
    return not _run_blocks(job, len(sums), _BLOCK, out, x, sums.cumsum() - sums)
