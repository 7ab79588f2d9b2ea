"""Lowers an elementwise function to NumPy's own loop, run on tiles that the threads share."""

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.job import Job
from tensorwire.core.shapes import Box, TensorSpec
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.elementwise.numpy_ufuncs import NumpyUfunc


@lowers(NumpyUfunc)
def _numpy_ufunc(op: NumpyUfunc, *operands: TensorSpec) -> Kernel:
    ufunc, (result, *_) = getattr(np, op.ufunc), op.infer(*operands)

    def fill(job: Job, *arrays: Array) -> None:
        inputs = [np.broadcast_to(each, result.shape) for each in arrays[ufunc.nout :]]

        def task(box: Box) -> None:
            with np.errstate(all="ignore"):
                ufunc(*(window(each, box) for each in (*inputs, *arrays[: ufunc.nout])))

        job.split_tiles(result.shape, task)

    return tiled_kernel(fill, result.size)
