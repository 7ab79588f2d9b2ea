"""The least and the greatest of a vector's elements, for other kernels."""

import functools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.job import Job
from tensorwire.cpu.chains.builder import Chain, ChainBuilder
from tensorwire.cpu.kernels.elementwise.casts import widen
from tensorwire.cpu.kernels.reduce.formulas import Request, extreme


@functools.cache
def _chain_for(dtype: DType) -> Chain:
    builder = ChainBuilder(reduced=(0,))
    x = widen(builder.read(dtype, (0,)), dtype)
    return builder.chain([(extreme(end)(x, Request(dtype)), ()) for end in ("least", "greatest")])


def extent_of(job: Job, x: Array) -> Array:
    """Of real numbers, of which there are some. NaN propagates."""
    ends = np.empty(2, x.dtype)
    _chain_for(x.dtype)(job, ends[0, ...], ends[1, ...], x)
    return ends
