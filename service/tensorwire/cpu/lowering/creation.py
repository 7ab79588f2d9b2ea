"""Lowers the ops that make a tensor from their parameters."""

import functools

from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels.copy.bands import fill_band
from tensorwire.cpu.kernels.ranges import fill_frequencies, fill_linspace, fill_range
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.creation.constants import Band
from tensorwire.ops.creation.ranges import Arange, Frequencies, Linspace


@lowers(Arange)
def _arange(op: Arange) -> Kernel:
    start, _, step = op.bounds()
    return tiled_kernel(functools.partial(fill_range, start, step), op.infer().size)


@lowers(Band)
def _band(op: Band) -> Kernel:
    spec = op.infer()
    return Kernel(
        functools.partial(fill_band, op.lowest, op.highest),
        scratch_bytes=sum(spec.shape) * spec.dtype.itemsize if spec.size else 0,
    )


@lowers(Linspace)
def _linspace(op: Linspace) -> Kernel:
    fill = functools.partial(fill_linspace, float(op.start), float(op.stop), op.endpoint)
    return tiled_kernel(fill, op.num)


@lowers(Frequencies)
def _frequencies(op: Frequencies) -> Kernel:
    count, first_negative = op.counts()
    fill = functools.partial(fill_frequencies, op.n, float(op.d), first_negative)
    return tiled_kernel(fill, count)
