"""Matrix products by tiles: chooses the tile, and shares the work.

Every tile gives the same bits. So two that are compiled at the start serve every product, until one
for its width is ready.
"""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.variants import Compiled, Writer, at_start, once_worthwhile
from tensorwire.cpu.kernels.linalg.products import few_rows, pieces, symmetry, unpacked
from tensorwire.cpu.kernels.linalg.products.blocks import Sizes
from tensorwire.cpu.kernels.linalg.products.conversion import is_column_major
from tensorwire.cpu.kernels.linalg.products.pieces import Cuts
from tensorwire.cpu.kernels.linalg.products.tile_loops import (
    PACKED_BYTES,
    TILE_BYTES,
    multiply_narrow,
    multiply_tiles,
    multiply_tiny,
    padded,
)
from tensorwire.cpu.kernels.linalg.products.tile_loops import RUN as RUN
from tensorwire.cpu.parallel.loop import ParallelLoop

# The usual tile's sums, one row of `right` and one factor fill 15 of 16 registers.
_TILE_ROWS = 6
_NARROW_TILE_ROWS = 8
# The time for a strip of so many vectors. AVX-512 has twice the registers, and so room for tiles
# that load less for each multiply-add.
_STRIP_COSTS = {2: 2.2, 3: 3.1, 4: 4.0} if VECTOR_BYTES == 64 else {2: 2.0}
_FEW_ROWS = 32
_PIECES_TO_A_THREAD = 4
_TINY = 4
_DEEPEST_NARROW = 15
# A tile does this many multiply-adds in the time that `ParallelLoop` counts as one addition.
_SPEEDUP = 32
_UNCUT, _UPPER_ONLY = np.array(Cuts(), INT64), np.array(Cuts(upper_only=True), INT64)

_GENERAL = {
    (dtype, wide, distances): at_start(
        multiply_tiles,
        *[(dtype, 3)] * 3,
        (INT64, 1),
        tile=(_TILE_ROWS, TILE_BYTES // dtype.itemsize) if wide else (_NARROW_TILE_ROWS, 1),
        distances=distances,
    )
    for dtype in (FLOAT32, FLOAT64)
    for wide in (False, True)
    for distances in (False, True)
}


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


def _strip_width(columns: int, dtype: DType) -> int:
    """The one that takes least time, given that the last strip repeats some columns."""
    lanes = VECTOR_BYTES // dtype.itemsize
    vectors = min(_STRIP_COSTS, key=lambda n: math.ceil(columns / (n * lanes)) * _STRIP_COSTS[n])
    return min(columns, vectors * lanes)


class _Form(NamedTuple):
    """All that the choice of a kernel and of its pieces depends on."""

    sizes: Sizes
    dtype: DType
    # Of the result and the two factors.
    strides: tuple[Shape, Shape, Shape]

    @property
    def is_unpacked(self) -> bool:
        return unpacked.suits(self.sizes, self.dtype.itemsize, self.strides[2][2])


def _form_of(out: Array, left: Array, right: Array) -> _Form:
    (count, rows, depth), strides = left.shape, (out.strides, left.strides, right.strides)
    return _Form(Sizes(count, rows, depth, out.shape[2]), out.dtype, strides)


def _usual_strides(strides: Shape, rows: int, columns: int, itemsize: int) -> tuple[int, int]:
    """Those that a tiny matrix has if it lies in either order with no gaps, and 0 for others."""
    _, down, across = strides

    def usual(stride: int, other_length: int) -> int:
        lengths = 1, other_length if other_length <= _TINY else 1
        return stride if stride in [itemsize * length for length in lengths] else 0

    return usual(down, columns), usual(across, rows)


@functools.lru_cache(256)
def _best_variant(form: _Form, distances: bool) -> tuple[Writer, dict[str, Hashable]] | None:
    """Its writer and constants. None if a general kernel is as good."""
    (_, rows, depth, columns), dtype, (out_strides, left_strides, _) = form
    size, full = dtype.itemsize, TILE_BYTES // dtype.itemsize
    if max(rows, columns) <= _TINY and depth <= RUN and not distances:
        shapes = (rows, columns), (rows, depth), (depth, columns)
        each = zip(form.strides, shapes, strict=True)
        strides = tuple(_usual_strides(own, *shape, size) for own, shape in each)
        fixed = rows, depth if depth <= _TINY else 0, columns
        return multiply_tiny, {"sizes": fixed, "strides": strides}
    is_narrow = columns == 1 and 1 < depth <= _DEEPEST_NARROW and rows >= full and not distances
    if is_narrow and left_strides[1:] == (depth * size, size) and out_strides[1] == size:
        return multiply_narrow, {"depth": depth}
    if form.is_unpacked and not distances:
        return unpacked.multiply_unpacked, {"rows": rows}
    if columns < full or rows <= _TINY:
        width = min(columns, full)
        tile = min(padded(rows), _TILE_ROWS if 2 * width > full else _NARROW_TILE_ROWS), width
    elif (width := _strip_width(columns, dtype)) > full:
        tile = _TILE_ROWS, width
    else:
        return None
    return multiply_tiles, {"tile": tile, "distances": distances}


def _kernel_for(form: _Form, arrays: Sequence[Array], distances: bool) -> Compiled:
    """The one that suits it best, of those that have been compiled."""
    sizes, dtype, _ = form
    if best := _best_variant(form, distances):
        write, constants = best
        work = pieces.work_of(sizes, dtype.itemsize)
        if own := once_worthwhile(write, arrays, work, **constants):
            return own
    return _GENERAL[dtype, sizes.columns * dtype.itemsize >= TILE_BYTES, distances]


@functools.lru_cache(256)
def _cut(form: _Form, threads: int, mirrors: bool) -> tuple[Array, int, int]:
    """The cuts, how many pieces they make, and the work of all as `ParallelLoop` counts it."""
    sizes, size = form.sizes, form.dtype.itemsize
    panel = PACKED_BYTES // size // min(sizes.depth, RUN)
    # What is read where it lies comes fastest in the longest stretches.
    each = 1 if threads == 1 or form.is_unpacked else _PIECES_TO_A_THREAD
    cuts = pieces.choose_cuts(sizes, size, panel, threads, each, mirrors)
    work = pieces.work_of(sizes, size) // (2 if mirrors else 1)
    return np.array(cuts, INT64), cuts.pieces, work // _SPEEDUP


def _is_better_transposed(out: Array, right: Array) -> bool:
    """Packing a wide factor may cost more than the product, whose transpose has its bits."""
    return out.shape[1] < _FEW_ROWS < out.shape[2] and is_column_major(right)


def multiply(out: Array, left: Array, right: Array, distances: bool = False) -> bool:
    """Fill a stack whose rows have no gaps. False means that every result is finite.

    With `distances`, the terms are squared differences in place of products.
    """
    if out.dtype.kind == "c":
        if few_rows.suits(left, right):
            return few_rows.multiply(out, left, right)
        out, left, right = _as_real(out, left, right)
    if _is_better_transposed(out, right):
        transpose = np.empty(out.mT.shape, out.dtype)
        doubtful = multiply(transpose, right.mT, left.mT, distances)
        out[...] = transpose.mT
        return doubtful
    mirrors = symmetry.is_worth_mirroring(left, right)
    arrays = out, left, right, _UPPER_ONLY if mirrors else _UNCUT
    doubtful = _kernel_for(_form_of(out, left, right), arrays, distances)(*arrays)
    if mirrors:
        symmetry.mirror(Job(), out)
    return doubtful


def multiply_shared(job: Job, out: Array, left: Array, right: Array) -> bool:
    """As `multiply`, on the job's threads, for real stacks.

    Returns whether it has done that, and every result is finite.
    """
    if _is_better_transposed(out, right):
        return False
    form, mirrors = _form_of(out, left, right), symmetry.is_worth_mirroring(left, right)
    cuts, count, work = _cut(form, job.threads, mirrors)
    arrays = out, left, right, cuts
    kernel = _kernel_for(form, arrays, distances=False)
    if count == 1 and not mirrors:
        return not kernel(*arrays)
    loop = ParallelLoop(kernel.address, 0, count, work)
    if loop.run(job, np.array([*map(id, arrays)], INT64)):
        return False
    if mirrors:
        symmetry.mirror(job, out)
    return True
