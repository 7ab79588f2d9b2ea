"""Lowers the ops that read or change the elements at given positions."""

import functools

import numpy as np

from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels.copy import gathering, repeating, scattering
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.indexing.picking import Gather, RepeatedPositions, RepeatEnds, TakeAlongAxis
from tensorwire.ops.indexing.subscripts import Assign, FlatIndex, Scatter, ScatterWith, look_through


@lowers(TakeAlongAxis)
def _take_along_axis(op: TakeAlongAxis, x: TensorSpec, indices: TensorSpec) -> Kernel:
    axis = op.axis % len(x.shape)
    fill = functools.partial(gathering.take_along_axis, axis)
    kernel = tiled_kernel(fill, op.infer(x, indices).size)
    return kernel._replace(check_if_empty=functools.partial(gathering.check_indices, axis))


@lowers(RepeatEnds)
def _repeat_ends(op: RepeatEnds, repeats: TensorSpec) -> Kernel:
    return tiled_kernel(repeating.add_up_counts, repeats.size)._replace(tasks=1)


@lowers(RepeatedPositions)
def _repeated_positions(op: RepeatedPositions, ends: TensorSpec) -> Kernel:
    return tiled_kernel(repeating.repeat_positions, op.total + ends.size)


@lowers(FlatIndex)
def _flat_index(op: FlatIndex, *indices: TensorSpec) -> Kernel:
    fill = functools.partial(scattering.flatten_indices, op.axes, op.lengths, op.from_end)
    return tiled_kernel(fill, op.infer(*indices).size)


@lowers(Assign)
def _assign(op: Assign, x: TensorSpec, values: TensorSpec) -> Kernel:
    part = functools.partial(look_through, op.lenses)
    return Kernel(lambda job, out, values: scattering.assign(job, part(out), values))


@lowers(Scatter)
def _scatter(op: Scatter, x: TensorSpec, values: TensorSpec, positions: TensorSpec) -> Kernel:
    part = functools.partial(look_through, op.lenses)
    scatter = functools.partial(scattering.scatter, op.axes, op.is_distinct)
    return tiled_kernel(lambda job, out, *inputs: scatter(job, part(out), *inputs), values.size)


@lowers(ScatterWith)
def _scatter_with(
    op: ScatterWith, x: TensorSpec, values: TensorSpec, positions: TensorSpec
) -> Kernel:
    part = functools.partial(look_through, op.lenses)
    combine = functools.partial(scattering.scatter_with, getattr(np, op.ufunc), op.axes)
    return tiled_kernel(lambda job, out, *inputs: combine(job, part(out), *inputs), values.size)


@lowers(Gather)
def _gather(op: Gather, x: TensorSpec, indices: TensorSpec) -> Kernel:
    axis = op.axis % len(x.shape)
    kernel = tiled_kernel(functools.partial(gathering.gather, axis), op.infer(x, indices).size)
    return kernel._replace(check_if_empty=functools.partial(gathering.check_indices, axis))
