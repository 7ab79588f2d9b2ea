"""Matrix products, cut into fixed blocks that threads share.

`Product` is the op's kernel, which takes any dtypes and reports overflow. `matmul` and `multiply`
are plain floating-point products, for other kernels.
"""

import functools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.products import integers, overflow
from tensorwire.cpu.kernels.linalg.products.blocks import (
    Index,
    Sizes,
    small_block,
    split_blocks,
    stack_boxes,
)
from tensorwire.cpu.kernels.linalg.products.floats import float_product, matmul, multiply
from tensorwire.cpu.kernels.linalg.products.pieces import MEMBER_WORK

__all__ = ["Product", "Sizes", "matmul", "multiply", "stack_boxes"]

# For each element of a block: a float32 sum that is yet to be narrowed, and two masks.
_CHECKING_BYTES = 4 + 2


def _slowness(dtype: DType) -> int:
    """The cost of a multiply-add, against one in float32."""
    if dtype.kind == "c":
        return 4 * _slowness(np.finfo(dtype).dtype)
    return 2 if dtype.kind in "iu" or dtype == FLOAT64 else 1


class Product:
    """How products of some sizes are computed, for a result of `dtype`. It holds no data.

    The factors may have any strides, and any dtypes that NumPy would promote to `dtype`. If they
    are a part of a larger product, with the sizes `whole`, they get the bits that it would.
    """

    def __init__(self, sizes: Sizes, dtype: DType, whole: Sizes | None = None) -> None:
        sizes = Sizes(*(max(1, size) for size in sizes))
        if dtype.kind in "iu":
            self._block = small_block(sizes)
            self.task_bytes = integers.task_bytes(self._block)
        else:
            working = dtype if dtype.itemsize >= 4 else FLOAT32
            self._floats = float_product(whole or sizes, working, sizes if whole else None)
            self._block = self._floats.block
            self.task_bytes = (
                self._floats.task_bytes
                + _CHECKING_BYTES * self._block.result_elements
                + overflow.task_bytes(self._block._replace(depth=sizes.depth), dtype)
            )
        self.tasks = sizes.count(self._block)
        multiply_adds = sizes.rows * sizes.depth * sizes.columns
        self.work = _slowness(dtype) * sizes.members * (multiply_adds + MEMBER_WORK)

    def fill(self, job: Job, out: Array, left: Array, right: Array) -> Index | None:
        """`out = left @ right`. Returns the first index at which a result does not fit.

        The three have one batch shape, and `out` is C-contiguous.
        """
        if not (out.size and left.size):
            out[...] = 0
            return None
        if out.dtype.kind in "iu":
            task = functools.partial(integers.fill_block, job, self._block.depth)
        elif self._floats.fill_at_once(job, out, left, right):
            return None
        else:
            task = functools.partial(self._fill_floats, job)
        return split_blocks(job, self._block, task, out, left, right)

    def _fill_floats(self, job: Job, out: Array, left: Array, right: Array) -> Index | None:
        """Truth values too: a sum of zeros and ones is 0 only if each is."""
        if out.dtype == self._floats.dtype:
            if not self._floats.fill_block(job, out, left, right):
                return None
        else:
            sums = np.empty(out.shape, self._floats.dtype)
            self._floats.fill_block(job, sums, left, right)
            out[...] = sums
        return None if np.isfinite(out).all() else overflow.redo(job, out, left, right)
