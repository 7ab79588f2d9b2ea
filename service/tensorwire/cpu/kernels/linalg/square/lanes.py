"""Steps on a group of small matrices, one to a SIMD lane, which every lane kernel shares.

A group is held as vectors in row-major order: `a[i * n + j]` has that entry of every matrix.
No lane's result depends on another's. A function named `*_group` takes pointers, and returns a bit
for each lane that it rejects. Native code can call it for one matrix, with `remaining` at 1, and
get the bits of the op.
"""

from tensorwire.core.dtypes import FLOAT64
from tensorwire.cpu.numba.compiler import inlined
from tensorwire.cpu.numba.shuffles import transpose_vectors
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    Vector,
    element_bytes,
    lane_count,
    larger,
    mask_bits,
    move_bytes,
    prefetch,
    select,
    splat,
    swap_lanes,
    unit_scale,
)

# The float64 lanes of a vector, and `mask_bits` of them all.
LANES = VECTOR_BYTES // FLOAT64.itemsize
EVERY_LANE = (1 << LANES) - 1
# In vectors: how far past a group prefetching starts. A larger group takes long enough to hide its
# loads.
_AHEAD, _MOST_PREFETCHED = 64, 128


@inlined
def _needs_spare(remaining: int, size: int, lanes: int) -> bool:
    """Whether whole vectors would reach past the last matrix."""
    return (remaining - lanes) * size < lanes


@inlined
def prefetch_group(matrices: Pointer, size: int) -> None:
    """A later group. They are read and written in bursts, which the processor does not foresee."""
    lanes = lane_count(matrices)
    for vector in range(min(size, _MOST_PREFETCHED)):
        prefetch(matrices + (size + _AHEAD + vector) * lanes)


@inlined
def load_group(group: Pointer, source: Pointer, remaining: int, size: int, spare: Pointer) -> None:
    """Take the next matrices of `size` elements; lanes past the last `remaining` repeat others.

    `group` and `spare` point at elements, with space for `size` vectors and a square of them more.
    """
    lanes = lane_count(source)
    if _needs_spare(remaining, size, lanes):
        for lane in range(lanes):
            member = source + lane % remaining * size
            move_bytes(spare + lane * size, member, size * element_bytes(source))
        source = spare
    block = 0
    while block < size:
        entry = max(0, min(block, size - lanes))
        transpose_vectors(group + entry * lanes, lanes, source + entry, size)
        block += lanes


@inlined
def store_group(target: Pointer, group: Pointer, remaining: int, size: int, spare: Pointer) -> None:
    """The reverse of `load_group`."""
    lanes = lane_count(target)
    through_spare = _needs_spare(remaining, size, lanes)
    place = spare if through_spare else target
    block = 0
    while block < size:
        entry = max(0, min(block, size - lanes))
        transpose_vectors(place + entry, size, group + entry * lanes, lanes)
        block += lanes
    if through_spare:
        move_bytes(target, spare, min(lanes, remaining) * size * element_bytes(target))


@inlined
def other_lanes(mask: Vector) -> int:
    """The bits of the float64 lanes in which `mask` is not set."""
    lane_bits: int = mask_bits(mask)
    return EVERY_LANE ^ lane_bits


@inlined
def find_scales(a: Pointer, n: int, row_scales: Pointer, column_scales: Pointer) -> None:
    """The powers of two that bring the largest entry of each row, then column, into [1, 2)."""
    zero = splat(0, a[0])
    for i in range(n):
        largest = zero
        for j in range(n):
            largest = larger(abs(a[i * n + j]), largest)
        row_scales[i] = unit_scale(largest)
    for j in range(n):
        largest = zero
        for i in range(n):
            largest = larger(abs(a[i * n + j] * row_scales[i]), largest)
        column_scales[j] = unit_scale(largest)


@inlined
def swap_in_pivot(a: Pointer, n: int, k: int) -> Vector:
    """Swap row `k` with the row from `k` on that is largest in column `k`. Returns that row."""
    pivot_row = a + k * n
    best, chosen = abs(pivot_row[k]), splat(k, a[0])
    for i in range(k + 1, n):
        better = abs(a[i * n + k]) > best
        best, chosen = larger(abs(a[i * n + k]), best), select(better, i, chosen)
    if mask_bits(chosen != k):
        for i in range(k + 1, n):
            row, swap = a + i * n, chosen == i
            # Among few rows most are chosen by some lane, and a test would cost more than it saves.
            if n <= lane_count(best) or mask_bits(swap):
                for j in range(n):
                    swap_lanes(swap, row + j, pivot_row + j)
    return chosen
