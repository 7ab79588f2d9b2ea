"""`top_k` among the elements that a mask picks."""

from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.ordering import selecting


def count_picked(most: int, job: Job, out: Array, mask: Array) -> None:
    count = 0
    for start in range(0, len(mask), TILE_ELEMENTS):
        job.check()
        count += int(np.count_nonzero(mask[start : start + TILE_ELEMENTS]))
        if count >= most:
            break
    out[...] = min(count, most)


def choose_kernel(largest: bool, axis: int, results: Sequence[TensorSpec], x: TensorSpec) -> Kernel:
    def fill(job: Job, values: Array, indices: Array, elements: Array, mask: Array) -> None:
        positions = np.flatnonzero(mask)
        picked = elements.take(positions, axis)
        spec = TensorSpec(picked.dtype, picked.shape)
        selecting.choose_kernel(largest, axis, results, spec).fill(job, values, indices, picked)
        indices[...] = positions[indices]

    copies = x.nbytes + INT64.itemsize * (x.shape[axis] + results[1].size)
    kernel = selecting.dearest_kernel(axis, results, x)
    return kernel._replace(fill=fill, scratch_bytes=kernel.scratch_bytes + copies)
