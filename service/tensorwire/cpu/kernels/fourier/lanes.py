"""The loop that takes lines through `butterflies`, as many at a time as a vector has lanes.

It sees an array as real numbers, in the shape `[outer, length, lines]` if the lines are its
columns, and `[1, lines, length]` if they are its rows. The numbers of a line are its parts.
"""

import enum
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import CACHE_LINE, Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.variants import PIECE, at_start
from tensorwire.cpu.codegen.vectors import (
    any_lane,
    ceil_divide,
    first_lanes,
    shuffle,
    smaller,
    splat,
    transposed,
)
from tensorwire.cpu.kernels.fourier.butterflies import Complex, Lines, root_at
from tensorwire.cpu.parallel.loop import ParallelLoop

# A turn's number is that of a coarse one, and then this many bits for a fine one.
FINE_BITS = 11
# In additions: a task, the least that is worth sharing, and what a point takes for each factor.
_TASK, _WORTH_SHARING, _FACTOR_WORK = 1 << 15, 1 << 17, 2


class Lay(enum.IntEnum):
    ROWS = 0
    # These are the number of parts that an element has.
    REAL_COLUMNS = 1
    COMPLEX_COLUMNS = 2


class Real(enum.IntEnum):
    """A real line is transformed as a complex one of half its length, with a step to tell apart
    its even and odd parts."""

    NEITHER = 0
    INPUT = 1
    OUTPUT = 2


class Tables(NamedTuple):
    """What follows from a transform's kind and length."""

    roots: Array
    factors: Array
    # The row of `Points.parts` for each part that is read, and for a few beyond the last.
    slots: Array
    # For a real output, where each of the input's points goes.
    places: Array
    real: Real
    # Whether some parts are not read, and so must be made 0 first.
    has_gaps: bool


class Turns(NamedTuple):
    """Point `k` of line `j` is multiplied by a root to the power of `j * k`, if these have any."""

    coarse: Array
    fine: Array
    # For the first lines. For each `k` there is a row of real parts, and one of imaginary ones.
    by_lane: Array


class _Setting(enum.IntEnum):
    """The places in the kernel's vector of settings. It sets the last."""

    SOURCE_LAY, TARGET_LAY, REAL, HAS_GAPS, LINES, GROUPS, GROUPS_PER_TASK, IS_DOUBTFUL = range(8)


class _Group:
    """Some lines that lie side by side. Lanes beyond the last line are 0, or repeat it."""

    def __init__(self, code: Assembler, lanes: int, count: Elements, number: Elements) -> None:
        self._code, self._lanes, self._count = code, lanes, count
        per_outer = ceil_divide(count, lanes)
        self._outer = quotient(number, per_outer)
        self.first = (number - self._outer * per_outer) * lanes

    def _load(self, place: Buffer, count: Elements) -> Elements:
        return self._code.load_some(place.start, place.dtype, first_lanes(count, self._lanes))

    def _store(self, places: list[Buffer], vectors: list[Elements], count: Elements) -> None:
        with self._code.if_(count >= self._lanes):
            for place, vector in zip(places, vectors, strict=True):
                place.store(vector)
        with self._code.else_():
            for place, vector in zip(places, vectors, strict=True):
                self._code.store_some(place.start, vector, first_lanes(count, self._lanes))

    def _rows(self, x: Buffer, part: Elements) -> list[Buffer]:
        rows = (smaller(self.first + lane, self._count - 1) for lane in range(self._lanes))
        return [x.dense().at(0, self._outer * self._count + row, part) for row in rows]

    def _vectors(self, x: Buffer, row: Elements, ways: int) -> list[tuple[Buffer, Elements]]:
        """Where the group's elements of one row lie, with the number of parts from there on."""
        starts = [self.first * ways + way * self._lanes for way in range(ways)]
        return [(x.dense().at(self._outer, row, at), x.shape[2] - at) for at in starts]

    def read(self, x: Buffer, lay: Lay) -> Iterator[tuple[Elements, Elements]]:
        """A loop in the code, over each part's number and its vector."""
        lanes = self._lanes
        if lay == Lay.ROWS:
            for part in self._code.range(0, x.shape[2], lanes):
                rows = [self._load(row, x.shape[2] - part) for row in self._rows(x, part)]
                yield from ((part + i, each) for i, each in enumerate(transposed(rows)))
            return
        for row in self._code.range(0, x.shape[1]):
            places = self._vectors(x, row, lay)
            # The next group's. The processor does not see such long steps coming.
            self._code.prefetch(places[0][0].start, lay * CACHE_LINE, lay * VECTOR_BYTES)
            first, *second = (self._load(*each) for each in places)
            for way in range(lay):
                yield row * int(lay) + way, shuffle(first, range(way, lay * lanes, lay), *second)

    def write(self, out: Buffer, lay: Lay, parts: Buffer, scale: Elements, sums: Variable) -> None:
        """`sums` becomes NaN if any part is not finite."""
        lanes = self._lanes

        def scaled(first: Elements, count: int, stop: Elements) -> list[Elements]:
            numbers = [smaller(first + i, stop - 1) for i in range(count)]
            vectors = [parts.load(number, lanes=lanes) * scale for number in numbers]
            total = sum(vectors[1:], vectors[0])
            sums.value += total - total
            return vectors

        if lay == Lay.ROWS:
            for part in self._code.range(0, out.shape[2], lanes):
                rows = transposed(scaled(part, lanes, out.shape[2]))
                # Backward, so that the last line overwrites the lanes beyond it.
                self._store(self._rows(out, part)[::-1], rows[::-1], out.shape[2] - part)
            return
        order = [lane + way * lanes for lane in range(lanes) for way in range(lay)]
        for row in self._code.range(0, out.shape[1]):
            first, *second = scaled(row * int(lay), lay, out.shape[1] * int(lay))
            for way, (place, count) in enumerate(self._vectors(out, row, lay)):
                vector = shuffle(first, order[way * lanes : (way + 1) * lanes], *second)
                self._store([place], [vector], count)


def _turn(
    code: Assembler, lines: Lines, first: Elements, coarse: Buffer, fine: Buffer, by_lane: Buffer
) -> None:
    for k in code.range(0, by_lane.shape[0]):
        power, lanes = first * k, lines.lanes
        shared = root_at(coarse, power >> FINE_BITS, lanes)
        shared = shared.times(root_at(fine, power & (1 << FINE_BITS) - 1, lanes))
        own = Complex(*(by_lane.load(k, part, lanes=lanes) for part in (0, 1)))
        lines.points[k] = lines.points[k].times(own.times(shared))


def _transform(
    code: Assembler, out: Buffer, x: Buffer, scale: Buffer, settings: Buffer, *tables: Buffer
) -> None:
    roots, factors, slots, places, *turns = tables
    lines, given = Lines(code, roots), {each: settings.load(int(each)) for each in _Setting}
    parts, sums = lines.points.parts, Variable(lines.zero)
    first = code.integer(PIECE) * given[_Setting.GROUPS_PER_TASK]
    stop = smaller(first + given[_Setting.GROUPS_PER_TASK], given[_Setting.GROUPS])
    for number in code.range(first, stop):
        group = _Group(code, lines.lanes, given[_Setting.LINES], number)
        for part in code.range(0, (lines.count + 1) * 2 * given[_Setting.HAS_GAPS]):
            parts.store(lines.zero, part)
        for lay in code.cases(given[_Setting.SOURCE_LAY], range(len(Lay))):
            for part, vector in group.read(x, Lay(lay)):
                parts.store(vector, slots.load(part))
        with code.if_(given[_Setting.REAL].equals(Real.OUTPUT)):
            lines.join_real(places)
        lines.transform(factors)
        with code.if_(given[_Setting.REAL].equals(Real.INPUT)):
            lines.split_real()
        _turn(code, lines, group.first, *turns)
        for lay in code.cases(given[_Setting.TARGET_LAY], range(len(Lay))):
            group.write(out, Lay(lay), parts, splat(scale.load(), lines.lanes), sums)
    with code.if_(any_lane(~(sums.value <= 0))):
        settings.store(code.integer(1), int(_Setting.IS_DOUBTFUL))


_KERNELS = {
    real: at_start(
        _transform,
        *[(real, 3), (real, 3), (real, 0), (INT64, 1)],
        *[(real, 2), (INT64, 1), (INT64, 1), (INT64, 1)],
        *[(real, 2), (real, 2), (real, 3)],
    )
    for real in (FLOAT32, FLOAT64)
}
_NO_TURNS = Turns(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros((0, 2, 0)))


def _as_parts(x: Array) -> tuple[Array, Lay]:
    """From a C-contiguous array of the shape `[outer, length, inner]`."""
    parts = x.view(x.real.dtype)
    if x.shape[2] == 1:
        return parts.reshape(1, len(x), -1), Lay.ROWS
    return parts, Lay(x.itemsize // parts.itemsize)


def transform(
    job: Job, out: Array, x: Array, tables: Tables, scale: float, turns: Turns = _NO_TURNS
) -> bool:
    """Along the middle axes of C-contiguous arrays of one precision, which may be the same array.

    Columns may be written as rows. False means that every result is finite.
    """
    (target, target_lay), (source, source_lay) = _as_parts(out), _as_parts(x)
    lanes = VECTOR_BYTES // target.itemsize
    outer, count = (1, len(x)) if source_lay == Lay.ROWS else (len(x), x.shape[2])
    groups = outer * -(-count // lanes)
    work = lanes * len(tables.roots) // 2 * _FACTOR_WORK * sum(tables.factors.tolist()) // 4
    step = groups if groups * work < _WORTH_SHARING else max(1, _TASK // work)
    given = source_lay, target_lay, tables.real, tables.has_gaps, count, groups, step, False
    settings = np.array(given, INT64)
    arrays = target, source, np.array(scale, target.dtype), settings, *tables[:4], *turns
    loop = ParallelLoop(_KERNELS[target.dtype].address, 0, -(-groups // step), groups * work)
    loop.run(job, np.array([*map(id, arrays)], INT64))
    return bool(settings[_Setting.IS_DOUBTFUL])
