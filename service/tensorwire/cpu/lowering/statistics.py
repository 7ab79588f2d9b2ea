"""Lowers covariances, differences, histograms and quantiles."""

import functools
import math

from tensorwire.core.dtypes import (
    FLOAT64,
    INTEGERS,
    is_float,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels.ordering.bisecting import guide_bytes
from tensorwire.cpu.kernels.statistics import binning, counting, covariance, interpolating, ranking
from tensorwire.cpu.kernels.statistics.differences import (
    MOST_CHAINED,
    chained_differences,
    fill_differences,
    tile_shape,
)
from tensorwire.cpu.lowering.table import lower, lowers
from tensorwire.ops.ordering.sorting import Sort
from tensorwire.ops.statistics.covariance import Correlations, Covariances, Offsets, Scales
from tensorwire.ops.statistics.differences import Differences
from tensorwire.ops.statistics.histograms import (
    BinCounts,
    BinIds,
    Density,
    EvenEdges,
    Largest,
    WeightedCounts,
    WeightsInside,
)
from tensorwire.ops.statistics.interpolation import Interp, SelectedQuantiles, SortedQuantiles

# The temporary arrays for each element that a difference reads: NumPy's, or Python's integers.
_FLOAT_DIFFERENCE_BYTES, _EXACT_DIFFERENCE_BYTES = 96, 192
# A second float64 sum, made if the first overflowed, and the masks that compare the two.
_WEIGHTED_BIN_BYTES = 12
# NumPy's float64 edges, and what it makes them from.
_EVEN_EDGE_BYTES = 3 * FLOAT64.itemsize
# The edges as float64, their differences, and two quotients.
_DENSITY_BIN_BYTES = 4 * FLOAT64.itemsize
# A point's position and value as float64, and the arrays that give the slope from it.
_POINT_BYTES = 7 * FLOAT64.itemsize


@lowers(Offsets)
def _offsets(op: Offsets, x: TensorSpec) -> Kernel:
    return tiled_kernel(functools.partial(covariance.fill_offsets, op.axis), x.size)


@lowers(Scales)
def _scales(op: Scales, ends: TensorSpec) -> Kernel:
    return tiled_kernel(functools.partial(covariance.fill_scales, op.axis, op.count), ends.size)


@lowers(Covariances)
def _covariances(op: Covariances, products: TensorSpec, scales: TensorSpec) -> Kernel:
    fill = functools.partial(covariance.fill_covariances, op.freedom)
    return tiled_kernel(fill, products.size)


@lowers(Correlations)
def _correlations(op: Correlations, products: TensorSpec) -> Kernel:
    return tiled_kernel(covariance.fill_correlations, products.size)


@lowers(Differences)
def _differences(op: Differences, x: TensorSpec) -> Kernel:
    fill, out = functools.partial(fill_differences, op.order, op.axis), op.infer(x)
    if not out.size:
        return Kernel(fill)
    if is_float(x.dtype) and op.order <= MOST_CHAINED:
        return chained_differences(op.order, op.axis, out)
    tile = tile_shape(op.order, op.axis, out.shape)
    read = math.prod(tile) // tile[op.axis] * (tile[op.axis] + op.order)
    # An exact integer may grow by a bit with each order.
    exact_bytes = _EXACT_DIFFERENCE_BYTES + op.order // 3
    element_bytes = exact_bytes if x.dtype in INTEGERS else _FLOAT_DIFFERENCE_BYTES
    return Kernel(
        fill,
        task_bytes=read * element_bytes,
        tasks=math.prod(-(-n // step) for n, step in zip(out.shape, tile, strict=True)),
        work=8 * op.order * x.size,
    )


@lowers(Largest)
def _largest(op: Largest, x: TensorSpec) -> Kernel:
    return tiled_kernel(counting.find_largest, x.size)


@lowers(BinCounts)
def _bin_counts(op: BinCounts, ids: TensorSpec) -> Kernel:
    kernel = tiled_kernel(counting.count, ids.size)
    tables = counting.table_count(ids.size, op.bins)
    table_bytes = op.infer(ids).nbytes if tables > 1 else 0
    return kernel._replace(task_bytes=kernel.task_bytes + table_bytes, tasks=tables)


@lowers(WeightedCounts)
def _weighted_counts(op: WeightedCounts, ids: TensorSpec, weights: TensorSpec) -> Kernel:
    kernel = tiled_kernel(counting.add_weights, ids.size)
    return kernel._replace(scratch_bytes=_WEIGHTED_BIN_BYTES * op.bins, tasks=1)


@lowers(EvenEdges)
def _even_edges(op: EvenEdges, x: TensorSpec) -> Kernel:
    kernel = tiled_kernel(functools.partial(binning.space_edges, op.span), x.size)
    return kernel._replace(scratch_bytes=_EVEN_EDGE_BYTES * op.bins)


@lowers(BinIds)
def _bin_ids(op: BinIds, x: TensorSpec, edges: TensorSpec) -> Kernel:
    kernel = tiled_kernel(binning.find_bins, x.size + edges.size)
    scratch_bytes = FLOAT64.itemsize * edges.size + guide_bytes(edges.size, x.size)
    return kernel._replace(check_if_empty=binning.check_edges, scratch_bytes=scratch_bytes)


@lowers(WeightsInside)
def _weights_inside(op: WeightsInside, weights: TensorSpec, ids: TensorSpec) -> Kernel:
    return tiled_kernel(functools.partial(binning.drop_outside, op.bins), ids.size)


@lowers(Density)
def _density(op: Density, counts: TensorSpec, edges: TensorSpec) -> Kernel:
    return Kernel(binning.fill_density, scratch_bytes=_DENSITY_BIN_BYTES * edges.size)


@lowers(SortedQuantiles)
def _sorted_quantiles(op: SortedQuantiles, rows: TensorSpec, q: TensorSpec) -> Kernel:
    fill = functools.partial(interpolating.pick_quantiles, op.method)
    kernel = tiled_kernel(fill, q.size * max(1, rows.shape[0]))
    return kernel._replace(
        check_if_empty=interpolating.check_fractions, task_bytes=3 * kernel.task_bytes
    )


@lowers(SelectedQuantiles)
def _selected_quantiles(op: SelectedQuantiles, rows: TensorSpec, q: TensorSpec) -> Kernel:
    picking, sorting = _sorted_quantiles(op, rows, q), lower(Sort(), [rows])
    copied = math.ceil((1 + ranking.MOST_SHARE) * rows.nbytes)
    return sorting._replace(
        fill=functools.partial(ranking.select_quantiles, op.method),
        check_if_empty=picking.check_if_empty,
        scratch_bytes=sorting.scratch_bytes + copied,
        task_bytes=max(sorting.task_bytes, picking.task_bytes),
    )


@lowers(Interp)
def _interp(op: Interp, x: TensorSpec, xp: TensorSpec, fp: TensorSpec) -> Kernel:
    fill = functools.partial(interpolating.interpolate, op.ends())
    kernel = tiled_kernel(fill, x.size + xp.size)
    scratch_bytes = _POINT_BYTES * xp.size + guide_bytes(xp.size, x.size)
    return kernel._replace(check_if_empty=interpolating.check_points, scratch_bytes=scratch_bytes)
