"""Lowers Fourier transforms, and the ops on images."""

import functools
import math

from tensorwire.core.dtypes import INT64
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.fourier import Pass, Transform
from tensorwire.cpu.kernels.images import resampling, resizing, suppressing
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.signal.fourier import FourierAlongAxes, FourierAlongAxis
from tensorwire.ops.signal.images import LinearResize, NearestPositions, Resample, Survivors

# The int64 arrays that NumPy holds at once while it computes the positions.
_POSITION_BYTES = 3 * INT64.itemsize


@lowers(FourierAlongAxis)
@lowers(FourierAlongAxes)
def _fourier(op: FourierAlongAxis | FourierAlongAxes, x: TensorSpec) -> Kernel:
    transform = Transform(tuple(Pass(*each) for each in op.transforms(x.shape)), op.norm)
    counts = transform.line_counts(x.shape)
    works = [step.line_work for step in transform.passes]
    return Kernel(
        transform.fill,
        scratch_bytes=transform.scratch_bytes(x.shape, x.dtype),
        task_bytes=transform.task_bytes(x.shape, op.infer(x).dtype),
        tasks=max(counts),
        work=sum(count * work for count, work in zip(counts, works, strict=True)),
    )


@lowers(NearestPositions)
def _nearest_positions(op: NearestPositions) -> Kernel:
    fill = functools.partial(resizing.nearest_positions, op.old)
    return Kernel(fill, scratch_bytes=_POSITION_BYTES * op.new)


@lowers(LinearResize)
def _linear_resize(op: LinearResize, x: TensorSpec) -> Kernel:
    rows, line = math.prod(x.shape[:-3]) * op.height, (x.shape[-2] + op.width) * x.shape[-1]
    return Kernel(
        resizing.resize_linear,
        scratch_bytes=resizing.scratch_bytes(op.height, op.width),
        task_bytes=resizing.task_bytes(line, rows),
        tasks=rows,
        work=8 * rows * line,
    )


@lowers(Resample)
def _resample(op: Resample, x: TensorSpec) -> Kernel:
    chosen, old = resampling.Filter(op.cubic, op.antialias), x.shape[op.axis]
    taps, inner = chosen.tap_count(old, op.length), math.prod(x.shape[op.axis + 1 :])
    return Kernel(
        functools.partial(resampling.resample, chosen, op.axis),
        scratch_bytes=resampling.scratch_bytes(chosen, old, op.length),
        task_bytes=resampling.task_bytes(inner * (max(old, op.length) if op.axis == -2 else taps)),
        tasks=math.prod(x.shape[: op.axis]) * op.length,
        work=8 * taps * op.infer(x).size,
    )


@lowers(Survivors)
def _survivors(op: Survivors, boxes: TensorSpec) -> Kernel:
    fill = functools.partial(suppressing.suppress, op.threshold)
    return Kernel(fill, scratch_bytes=suppressing.BYTES_PER_BOX * boxes.shape[0])
