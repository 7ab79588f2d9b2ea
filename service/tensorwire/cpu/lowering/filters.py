"""Lowers correlation and recursive filters."""

import functools
import math

from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels import filters
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.signal.filters import Correlate, RecursiveFilter

# What a product costs, in float32 multiply-adds at full speed.
_IN_VECTORS, _ONE_BY_ONE = 8, 64


@lowers(Correlate)
def _correlate(op: Correlate, x: TensorSpec, weights: TensorSpec) -> Kernel:
    top, left = op.before
    border = filters.BORDERS.index(op.border)
    window = filters.Window(top, left, border, op.value, op.skips_zeros, op.is_symmetric)
    return Kernel(
        functools.partial(filters.correlate, window),
        task_bytes=math.prod(filters.scratch_shape(op.shape[0], weights.shape)) * FLOAT64.itemsize,
        tasks=filters.tile_count(op.shape),
        work=_IN_VECTORS * math.prod(op.shape) * weights.size,
    )


@lowers(RecursiveFilter)
def _recursive_filter(op: RecursiveFilter, x: TensorSpec, b: TensorSpec, a: TensorSpec) -> Kernel:
    return Kernel(
        filters.filter_recursively,
        scratch_bytes=b.nbytes + a.nbytes,
        task_bytes=b.nbytes,
        tasks=math.prod(x.shape[:-1]),
        work=_ONE_BY_ONE * x.size * b.size,
    )
