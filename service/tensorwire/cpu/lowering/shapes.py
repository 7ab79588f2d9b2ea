"""Lowers the ops that join, repeat, shift or surround elements."""

import functools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.copy import borders
from tensorwire.cpu.kernels.copy.copying import join
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.scalars import exact_scalar
from tensorwire.ops.shapes.joining import Concat, Grid, Stack
from tensorwire.ops.shapes.padding import Pad, Tile
from tensorwire.ops.shapes.rolling import RollAxes


@lowers(Concat)
def _concat(op: Concat, *tensors: TensorSpec) -> Kernel:
    return Kernel(functools.partial(_join_views, op.axis % len(tensors[0].shape)))


def _join_views(axis: int, job: Job, out: Array, *arrays: Array) -> None:
    if all(each.flags.c_contiguous for each in arrays):
        join(job, out, arrays, axis)
        return
    start = 0
    for each in arrays:
        job.check()
        job.copy(out[*[slice(None)] * axis, start : start + each.shape[axis]], each)
        start += each.shape[axis]


@lowers(Grid)
def _grid(op: Grid, *tensors: TensorSpec) -> Kernel:
    return Kernel(_spread_lines)


def _spread_lines(job: Job, out: Array, *lines: Array) -> None:
    for axis, (part, line) in enumerate(zip(out, lines, strict=True)):
        strides = [line.itemsize if each == axis else 0 for each in range(part.ndim)]
        job.copy(part, np.ndarray(part.shape, line.dtype, line, strides=strides))


@lowers(Stack)
def _stack(op: Stack, *tensors: TensorSpec) -> Kernel:
    shape = tensors[0].shape
    axis = op.axis % (len(shape) + 1)
    one = (*shape[:axis], 1, *shape[axis:])
    return Kernel(lambda job, out, *each: join(job, out, [a.reshape(one) for a in each], axis))


@lowers(RollAxes)
def _roll_axes(op: RollAxes, x: TensorSpec) -> Kernel:
    return Kernel(functools.partial(borders.roll, op.moves))


@lowers(Tile)
def _tile(op: Tile, x: TensorSpec) -> Kernel:
    return Kernel(functools.partial(borders.tile, op.pairs(x)))


@lowers(Pad)
def _pad(op: Pad, x: TensorSpec) -> Kernel:
    if op.mode != "constant":
        return Kernel(functools.partial(borders.extend, op.before, op.mode))
    value = exact_scalar(op.value, x.dtype, "value")
    return Kernel(functools.partial(borders.pad, op.before, value))
