"""Small and narrow products, a tile of the result at a time in registers.

BLAS would take a lock, clear the result and repack both factors for each of them, and on small
matrices its order of summation depends on their layout. Here each element is summed in one order
whatever the layout or the tile: runs of `RUN` terms from first to last, then the runs.
"""

import functools
import operator
from collections.abc import Iterator

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.kernels.jit.simd import VECTOR_BYTES
from tensorwire.kernels.linalg.emitting import Code, Operand, Value, Variable, View
from tensorwire.kernels.linalg.variants import emitted

RUN = 256
# A tile is two vectors wide. Its sums, one row of `right` and one factor fill 15 of 16 registers.
_TILE_BYTES = 2 * VECTOR_BYTES
_TILE_ROWS = 6
_NARROW_TILE_ROWS = 8
# The elements of `right` that are packed at a time, to stay in the second cache.
_PACKED_ELEMENTS = 2**15
_FEW_ROWS = 32
_TINY = 4


def _padded(width: int) -> int:
    return 1 << (width - 1).bit_length()


def _load_row(row: View, first: Operand, width: int, dense: bool) -> Value:
    """`width` elements, with the last repeated to fill a vector."""
    row = row.starting(first)
    values = row.load(lanes=width) if dense else row.load().lanes([0] * width)
    for lane in () if dense else range(1, width):
        values = values.with_lane(lane, row.load(lane))
    return values.lanes([min(lane, width - 1) for lane in range(_padded(width))])


def spread_rows(
    code: Code, rows: Value, height: int, apart: Value | None = None
) -> Iterator[list[Value]]:
    """A loop over the rows, `height` at a time. Past the end, a group repeats its first.

    A group's rows lie far apart, unless `apart` is false. The processor then fetches ahead on each
    as a stream of its own, which doubles the rate at which one core reads memory.
    """
    groups = (rows + (height - 1)) / height
    gap, step = groups, code.integer(1)
    if apart is not None:
        gap, step = gap.where(apart, 1), step.where(apart, height)
    for first in code.range(0, groups * step, step):
        numbers = [first + gap * i for i in range(height)]
        yield [number.where(number < rows, first) for number in numbers]


def _poison(so_far: Variable, values: list[Value]) -> None:
    """Turn `so_far` from 0 into NaN if a value is not finite, or their sum is not."""
    total = functools.reduce(operator.add, values)
    so_far.value += total - total


@emitted
def _multiply_tiny(
    code: Code, out: View, left: View, right: View, sizes: tuple[int, int, int], dense: bool
) -> Value:
    rows, depth, width = sizes
    zero = code.zeros(out.dtype, _padded(width))
    poison = Variable(zero)
    for member in code.range(0, out.shape[0]):
        factors = [_load_row(right.at(member, k), 0, width, dense) for k in range(depth)]
        sums = [zero] * rows
        for row in range(rows):
            for k, factor in enumerate(factors):
                scalar = left.load(member, row, k).lanes([0] * _padded(width))
                sums[row] = scalar.times_plus(factor, sums[row])
            out.store(sums[row].lanes(list(range(width))), member, row, 0)
        _poison(poison, sums)
    return (~(poison.value <= 0)).any()


@emitted
def _multiply_tiles(
    code: Code,
    out: View,
    left: View,
    right: View,
    packed: View,
    tile: tuple[int, int],
    dense: bool,
    distances: bool,
) -> Value:
    """The columns are a multiple of the tile's. `packed` is room for a run of some strips."""
    (count, rows, columns), depth, (height, width) = out.shape, left.shape[2], tile
    lanes, out = _padded(width), out.dense()
    zero = code.zeros(out.dtype, lanes)
    poison = Variable(zero)

    def sum_run(lines: list[View], factors: View, length: Value) -> list[Variable]:
        sums = [Variable(zero) for _ in lines]
        for k in code.range(0, length):
            factor = factors.load(k, lanes=lanes)
            for line, total in zip(lines, sums, strict=True):
                scalar = line.load(k).lanes([0] * lanes)
                pair = [scalar - factor] * 2 if distances else [scalar, factor]
                total.value = pair[0].times_plus(pair[1], total.value)
        return sums

    def add_panel(
        target: View, a: View, b: View, strips: Value, length: Value, adds: Value
    ) -> None:
        for strip in code.range(0, strips):
            for k in code.range(0, length):
                packed.store(_load_row(b.at(k), strip * width, width, dense), strip, k)
        for numbers in spread_rows(code, rows, height, apart=a.strides[1] < a.strides[0]):
            lines = [a.at(number) for number in numbers]
            for strip in code.range(0, strips):
                places = [target.at(number).starting(strip * width) for number in numbers]
                for place in places:
                    place.prefetch(width - 1)
                sums = sum_run(lines, packed.at(strip), length)
                with code.when(adds):
                    for total, place in zip(sums, places, strict=True):
                        total.value += _load_row(place, 0, width, dense=True)
                for total, place in zip(sums, places, strict=True):
                    place.store(total.value.lanes(list(range(width))))
                _poison(poison, [total.value for total in sums])

    panel = packed.shape[0] * width
    for member in code.range(0, count):
        for first in code.range(0, columns, panel):
            strips = (columns - first).at_most(panel) / width
            for start in code.range(0, depth, RUN):
                add_panel(
                    out.at(member).starting(0, first),
                    left.at(member).starting(0, start),
                    right.at(member).starting(start, first),
                    strips,
                    length=(depth - start).at_most(RUN),
                    adds=start > 0,
                )
    return (~(poison.value <= 0)).any()


def _as_real(out: Array, left: Array, right: Array) -> tuple[Array, Array, Array]:
    """Real parts of `left` meet the rows of `right`, and imaginary parts those rows times i."""
    count, depth, columns = right.shape
    both = np.empty((count, depth, 2, columns), right.dtype)
    both[:, :, 0], both.imag[:, :, 1] = right, right.real
    # NumPy 2.4's `negative` misreads some strides when `out` has gaps.
    np.multiply(right.imag, -1, out=both.real[:, :, 1])
    real = out.real.dtype
    right = both.reshape(count, 2 * depth, columns)
    return out.view(real), np.ascontiguousarray(left).view(real), right.view(real)


def multiply(out: Array, left: Array, right: Array, distances: bool = False) -> bool:
    """Fill a stack whose rows have no gaps. False means that every result is finite.

    With `distances`, the terms are squared differences in place of products.
    """
    if out.dtype.kind == "c":
        out, left, right = _as_real(out, left, right)
    (_, rows, columns), depth = out.shape, left.shape[2]
    if rows < _FEW_ROWS < columns and right.strides[1] == right.itemsize != right.strides[2]:
        # Packing the wide factor would cost more than the product, whose transpose has its bits.
        transposed = np.empty(out.mT.shape, out.dtype)
        doubtful = multiply(transposed, right.mT, left.mT, distances)
        out[...] = transposed.mT
        return doubtful
    dense = right.strides[2] == right.itemsize or columns == 1
    if max(rows, depth, columns) <= _TINY and not distances:
        return _multiply_tiny(out, left, right, sizes=(rows, depth, columns), dense=dense)
    full, doubtful = _TILE_BYTES // out.itemsize, False
    edge = columns - columns % full
    for part, width in (slice(0, edge), full), (slice(edge, columns), columns - edge):
        if part.start < part.stop:
            strips = min(part.stop - part.start, _PACKED_ELEMENTS // min(depth, RUN)) // width
            packed = _aligned((strips, min(depth, RUN), _padded(width)), out)
            tile = min(_padded(rows), _TILE_ROWS if 2 * width > full else _NARROW_TILE_ROWS), width
            arrays = out[..., part], left, right[..., part], packed
            doubtful |= _multiply_tiles(*arrays, tile=tile, dense=dense, distances=distances)
    return doubtful


def _aligned(shape: tuple[int, int, int], like: Array) -> Array:
    """A vector that straddles two cache lines takes twice as long to load."""
    room = np.empty(shape[0] * shape[1] * shape[2] * like.itemsize + 64, np.uint8)
    return np.ndarray(shape, like.dtype, room, -room.ctypes.data % 64)
