"""Matrix products by tiles: chooses the tile, and shares the work.

Every tile gives the same bits. So two that are compiled at the start serve every product, until one
for its width is ready.
"""

import functools
import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.variants import Compiled, at_start, once_worthwhile
from tensorwire.cpu.kernels.linalg.products import few_rows, pieces, symmetry, unpacked
from tensorwire.cpu.kernels.linalg.products.blocks import sizes_of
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
_UNCUT, _UPPER_ONLY = pieces.as_array(Cuts()), pieces.as_array(Cuts(upper_only=True))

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


@functools.lru_cache(256)
def _strip_width(columns: int, dtype: DType) -> int:
    """The one that takes least time, given that the last strip repeats some columns."""
    lanes = VECTOR_BYTES // dtype.itemsize
    vectors = min(_STRIP_COSTS, key=lambda n: math.ceil(columns / (n * lanes)) * _STRIP_COSTS[n])
    return min(columns, vectors * lanes)


def _kernel_for(out: Array, left: Array, right: Array, distances: bool) -> Compiled:
    """The one that suits these sizes best, of those that have been compiled."""
    _, rows, depth, columns = sizes = sizes_of(out, left)
    arrays, work = (out, left, right, _UNCUT), pieces.work_of(sizes, out.itemsize)
    full = TILE_BYTES // out.itemsize
    general = _GENERAL[out.dtype, columns >= full, distances]
    if max(rows, columns) <= _TINY and depth <= RUN and not distances:
        fixed = rows, depth if depth <= _TINY else 0, columns
        dense = right.strides[2] == right.itemsize or columns == 1
        return once_worthwhile(multiply_tiny, arrays, work, sizes=fixed, dense=dense) or general
    if columns == 1 and 1 < depth <= _DEEPEST_NARROW and rows >= full and not distances:
        size = out.itemsize
        if left.strides[1:] == (depth * size, size) and out.strides[1] == size:
            return once_worthwhile(multiply_narrow, arrays, work, depth=depth) or general
    if unpacked.suits(rows, right) and not distances:
        return once_worthwhile(unpacked.multiply_unpacked, arrays, work, rows=rows) or general
    if columns < full or rows <= _TINY:
        width = min(columns, full)
        tile = min(padded(rows), _TILE_ROWS if 2 * width > full else _NARROW_TILE_ROWS), width
    elif (width := _strip_width(columns, out.dtype)) > full:
        tile = _TILE_ROWS, width
    else:
        return general
    return once_worthwhile(multiply_tiles, arrays, work, tile=tile, distances=distances) or general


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
    kernel = _kernel_for(out, left, right, distances)
    if not symmetry.is_worth_mirroring(left, right):
        return kernel(out, left, right, _UNCUT)
    doubtful = kernel(out, left, right, _UPPER_ONLY)
    symmetry.mirror(Job(), out)
    return doubtful


def multiply_shared(job: Job, out: Array, left: Array, right: Array) -> bool:
    """As `multiply`, on the job's threads, for real stacks.

    Returns whether it has done that, and every result is finite.
    """
    if _is_better_transposed(out, right):
        return False
    kernel, sizes = _kernel_for(out, left, right, distances=False), sizes_of(out, left)
    panel = PACKED_BYTES // out.itemsize // min(sizes.depth, RUN)
    mirrors = symmetry.is_worth_mirroring(left, right)
    # What is read where it lies comes fastest in the longest stretches.
    is_coarse = job.threads == 1 or unpacked.suits(sizes.rows, right)
    each = 1 if is_coarse else _PIECES_TO_A_THREAD
    cuts = pieces.choose_cuts(sizes, out.itemsize, panel, job.threads, each, mirrors)
    arrays = out, left, right, pieces.as_array(cuts)
    if cuts.pieces == 1 and not mirrors:
        return not kernel(*arrays)
    work = pieces.work_of(sizes, out.itemsize) // _SPEEDUP
    loop = ParallelLoop(kernel.address, 0, cuts.pieces, work // 2 if mirrors else work)
    if loop.run(job, np.array([*map(id, arrays)], INT64)):
        return False
    if mirrors:
        symmetry.mirror(job, out)
    return True
