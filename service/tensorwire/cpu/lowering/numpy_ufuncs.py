"""Lowers an elementwise function to NumPy's own loop, run on tiles that the threads share."""

from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.axes import aligned, own_axes
from tensorwire.core.job import Job
from tensorwire.core.shapes import Box, TensorSpec
from tensorwire.cpu.chains.builder import ChainBuilder
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels.elementwise.integers import greatest_common_divisor
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.elementwise.numpy_ufuncs import NumpyUfunc


def _common_divisors(result: TensorSpec, operands: Sequence[TensorSpec]) -> Kernel:
    """NumPy's loop divides, one pair at a time."""
    builder, axes = ChainBuilder(result.shape), own_axes(result.shape)
    pair = [builder.read(each.dtype, aligned(each.shape, axes)) for each in operands]
    builder.begin_step(result.dtype, axes)
    return builder.finish([(greatest_common_divisor(*pair), axes)])


@lowers(NumpyUfunc)
def _numpy_ufunc(op: NumpyUfunc, *operands: TensorSpec) -> Kernel:
    ufunc, (result, *_) = getattr(np, op.ufunc), op.infer(*operands)
    if ufunc is np.gcd and result.size:
        return _common_divisors(result, operands)

    def fill(job: Job, *arrays: Array) -> None:
        inputs = [np.broadcast_to(each, result.shape) for each in arrays[ufunc.nout :]]

        def task(box: Box) -> None:
            with np.errstate(all="ignore"):
                ufunc(*(window(each, box) for each in (*inputs, *arrays[: ufunc.nout])))

        job.split_tiles(result.shape, task)

    return tiled_kernel(fill, result.size)
