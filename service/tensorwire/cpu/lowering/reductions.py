"""Lowers the ops that reduce along axes or by segments."""

import functools

import numpy as np

from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels.reduce import norms
from tensorwire.cpu.kernels.segments import folding, reducing
from tensorwire.cpu.kernels.segments.ids import count_segments
from tensorwire.cpu.kernels.statistics import running
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.reductions.cumulative import RunningExtremes, RunningTotals
from tensorwire.ops.reductions.norms import RoundedNorms, Shrunk, WideNorms
from tensorwire.ops.reductions.segments import FoldSegments, SegmentCount


@lowers(RunningTotals)
def _running_totals(op: RunningTotals, x: TensorSpec) -> Kernel:
    function = np.multiply if op.multiplies else np.add
    return tiled_kernel(functools.partial(running.run_along, function, op.axis), x.size)


@lowers(RunningExtremes)
def _running_extremes(op: RunningExtremes, x: TensorSpec) -> Kernel:
    function = np.maximum if op.largest else np.minimum
    return tiled_kernel(functools.partial(running.keep_extremes, function, op.axis), x.size)


@lowers(WideNorms)
def _wide_norms(op: WideNorms, x: TensorSpec) -> Kernel:
    return tiled_kernel(functools.partial(norms.fill_norms, op.order, op.axes), x.size)


@lowers(RoundedNorms)
def _rounded_norms(op: RoundedNorms, wide: TensorSpec, infinite: TensorSpec) -> Kernel:
    return tiled_kernel(norms.round_norms, wide.size)


@lowers(Shrunk)
def _shrunk(op: Shrunk, x: TensorSpec) -> Kernel:
    return tiled_kernel(norms.shrink_matrices, x.size)


@lowers(SegmentCount)
def _segment_count(op: SegmentCount, ids: TensorSpec) -> Kernel:
    fill = functools.partial(count_segments, op.strict)
    return Kernel(fill, scratch_bytes=folding.survey_bytes(ids.size, ids.dtype))


@lowers(FoldSegments)
def _fold_segments(op: FoldSegments, x: TensorSpec, ids: TensorSpec) -> Kernel:
    return reducing.choose_kernel(op.fold, op.count, op.strict, x, ids, streamed=False)
