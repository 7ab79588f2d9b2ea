"""Products in floating point, as IEEE 754 has them: an overflow is an infinity.

The shape alone chooses the method and the order of summation, so neither the thread count nor the
factors' layout or dtype changes a bit. No sum is over about 1,000 terms long, which bounds the
error by 6e-5 (float32) or 2e-13 (float64) of the sum of the terms' sizes.
"""

import enum
import functools
import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, DType
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.products import symmetry, tiles, vectors
from tensorwire.cpu.kernels.linalg.products.blocks import (
    Sizes,
    add_spans,
    as_stacks,
    even_step,
    pending_sums,
    sizes_of,
    split_blocks,
    with_members,
)
from tensorwire.cpu.kernels.linalg.products.conversion import converted, is_read_as
from tensorwire.cpu.kernels.linalg.products.pieces import LEAST_SHARED_ROWS

# A task takes some tenths of a millisecond, and what it converts stays in the cache.
_TASK_WORK = 2**24
_TASK_ELEMENTS = 2**20
LEAST_VECTOR_DEPTH = 16
# Threads share a product of one span without calls to Python.
_DEEPEST_UNCUT = 16 * tiles.RUN
_PYTHON_OBJECT_BYTES = 16 << 10
# Blocks are cut at multiples of these, so that they hold whole tiles.
_WHOLE_TILES_DOWN, _WHOLE_TILES_ACROSS = 24, 32


class Method(enum.Enum):
    TILES = enum.auto()
    VECTORS = enum.auto()


def tile_block(whole: Sizes) -> Sizes:
    _, rows, depth, columns = whole
    # A small product is still shared, down to tasks that take as long as waking a thread.
    work = min(_TASK_WORK, max(math.prod(whole) // 2, _TASK_WORK // 4))
    # A large one has enough longer tasks.
    work = min(4 * _TASK_WORK, max(math.prod(whole) // 16, work))
    # Each block packs its part of `right`, which this many rows repay.
    least_span = depth if depth <= _DEEPEST_UNCUT else 4 * tiles.RUN
    least_height = min(rows, 256, _TASK_ELEMENTS // (2 * least_span))
    widest = min(work // (least_height * least_span), _TASK_ELEMENTS // (least_height + least_span))
    width = even_step(columns, max(widest, 128), _WHOLE_TILES_ACROSS)
    longest = min(work // (least_height * width), _TASK_ELEMENTS // (least_height + width))
    span = even_step(depth, min(max(longest, least_span), 256 * tiles.RUN), tiles.RUN)
    tallest = min(work // (span * width), _TASK_ELEMENTS // (span + width))
    height = even_step(rows, max(tallest, least_height), _WHOLE_TILES_DOWN)
    return with_members(whole, Sizes(1, height, span, width), _TASK_ELEMENTS, work)


def _vector_block(whole: Sizes) -> Sizes:
    outputs = max(whole.rows, whole.columns)
    longest = max(vectors.RUN, _TASK_ELEMENTS // (outputs + 1))
    span = even_step(whole.depth, longest, vectors.RUN)
    step = even_step(outputs, 2 * _TASK_ELEMENTS // span, 16)
    block = Sizes(1, min(step, whole.rows), span, min(step, whole.columns))
    return with_members(whole, block, 2 * _TASK_ELEMENTS, _TASK_WORK)


class FloatProduct:
    """The plan for products of some sizes, none 0, in float32, float64 or a complex dtype.

    If only a `part` is computed at a time, the blocks suit that. The order of summation does not.
    """

    def __init__(self, whole: Sizes, dtype: DType, part: Sizes | None = None) -> None:
        self.dtype = dtype
        self._whole = whole
        has_vector = 1 in (whole.rows, whole.columns)
        if has_vector and whole.depth >= LEAST_VECTOR_DEPTH and dtype.kind == "f":
            self.method, self.block = Method.VECTORS, _vector_block(whole)
        else:
            self.method, self.block = Method.TILES, tile_block(whole)
            if part:
                self.block = tile_block(part)._replace(depth=self.block.depth)
        is_shared = whole.depth <= self.block.depth if self.method is Method.TILES else not part
        self._needs_no_blocks = is_shared and dtype.kind == "f"
        # Whole partial results must fit where those of blocks would.
        partial_bytes = pending_sums(whole, self.block) * whole.result_elements * dtype.itemsize
        self._may_share_spans = (
            dtype.kind == "f" and self.method is Method.TILES and partial_bytes <= self.task_bytes
        )

    @property
    def task_bytes(self) -> int:
        gathered_converted_and_packed = 3 * self.block.factor_elements
        partial_results = (1 + pending_sums(self._whole, self.block)) * self.block.result_elements
        elements = gathered_converted_and_packed + partial_results
        return elements * self.dtype.itemsize + _PYTHON_OBJECT_BYTES

    def fill_at_once(self, job: Job, out: Array, left: Array, right: Array) -> bool:
        """Whether it could do without blocks, and every result is finite."""
        if not (out.dtype == left.dtype == right.dtype == self.dtype):
            return False
        if self.method is Method.VECTORS and self._needs_no_blocks and out.ndim == 2:
            # A vector is a stack of one already.
            is_row = self._whole.columns > 1
            lone = (out, right.T[None], left) if is_row else (out.T, left[None], right.T)
            return vectors.multiply_shared(job, self.block.depth, *lone)
        if not (stacks := as_stacks(out, left, right)):
            return False
        if not self._needs_no_blocks:
            return self._is_better_by_spans(*stacks) and self._fill_span_by_span(job, *stacks)
        if self.method is Method.TILES:
            return tiles.multiply_shared(job, *stacks)
        return vectors.multiply_shared(job, self.block.depth, *self._as_matrix_and_vector(*stacks))

    def _is_better_by_spans(self, out: Array, left: Array, right: Array) -> bool:
        """Blocks would hide a product's symmetry, or take longer to hand out than to compute."""
        if not self._may_share_spans:
            return False
        if self.block.result_elements < out.size:
            return symmetry.is_worth_mirroring(left, right)
        is_brief = out.nbytes * self._whole.depth <= FLOAT32.itemsize * _TASK_WORK
        return is_brief and self._whole.rows >= 2 * LEAST_SHARED_ROWS

    def _fill_span_by_span(self, job: Job, out: Array, left: Array, right: Array) -> bool:
        """The threads share each span. Returns whether every result is finite."""
        completed = []

        def fill(*stacks: Array) -> bool:
            job.check()
            completed.append(tiles.multiply_shared(job, *stacks))
            return True

        add_spans(Job(), self.block.depth, fill, out, left, right)
        return all(completed) and bool(np.isfinite(out).all())

    def _as_matrix_and_vector(self, out: Array, left: Array, right: Array) -> list[Array]:
        if self._whole.columns > 1:
            return [out[:, 0], right.mT, left[:, 0]]
        return [out[..., 0], left, right[..., 0]]

    def fill_block(self, job: Job, out: Array, left: Array, right: Array) -> bool:
        """False means that every result is finite."""
        return add_spans(job, self.block.depth, self._fill_span, out, left, right)

    def _fill_span(self, out: Array, left: Array, right: Array) -> bool:
        if self.method is Method.VECTORS:
            out, left, right = self._as_matrix_and_vector(out, left, right)
            matrices = left if is_read_as(left.dtype, self.dtype) else converted(left, self.dtype)
            return vectors.multiply(out, matrices, converted(right[:, None], self.dtype)[:, 0])
        return tiles.multiply(out, converted(left, self.dtype), converted(right, self.dtype))


float_product = functools.lru_cache(256)(FloatProduct)


def multiply(job: Job, left: Array, right: Array) -> Array:
    """`left @ right` on the job's threads, for matrices or stacks of one batch shape.

    The result has `left`'s dtype, which is float32, float64 or complex.
    """
    out = np.empty((*left.shape[:-1], right.shape[-1]), left.dtype)
    if not (out.size and left.size):
        return np.zeros_like(out)
    product = float_product(sizes_of(out, left), out.dtype)

    def task(*stacks: Array) -> None:
        product.fill_block(job, *stacks)

    split_blocks(job, product.block, task, out, left, right)
    return out


def matmul(left: Array, right: Array) -> Array:
    """`multiply`, on the calling thread."""
    return multiply(Job(), left, right)
