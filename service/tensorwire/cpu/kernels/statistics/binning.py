"""The edges of a histogram's bins, and the bin that each element falls in."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, FLOAT64, INT64, DType, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.vectors import any_lane, smaller, splat
from tensorwire.cpu.kernels.ordering.bisecting import guide_for, look_up
from tensorwire.cpu.kernels.ordering.keys import native, native_dtype
from tensorwire.cpu.kernels.ordering.searching import TASK_NEEDLES, check_sorted
from tensorwire.cpu.kernels.reduce.extents import extent_of
from tensorwire.cpu.parallel.spans import ALONE, Span, shared
from tensorwire.errors import TensorwireError, for_ops, operand, quote

_LANES = 8
# In additions, for each element.
_LOOK_UP_COST, _RULER_COST = 16, 4
# Of a bin's width. With edges that are less even, too many elements would be in doubt.
_MOST_MARGIN = 0.005


def _extent(job: Job, x: Array, dtype: DType) -> Array:
    """The least and the greatest element, in the dtype of their edges."""
    extent = np.array(extent_of(job, x.reshape(-1)) if x.size else [0, 1], dtype)
    if not np.isfinite(extent).all():
        detail = (
            f"{operand('x')} holds NaN or infinity, so it has no range to divide; "
            f"give {for_ops('min and max', 'range')}."
        )
        raise TensorwireError("NON_FINITE_INPUT", detail, "/x")
    # Either zero gives the edge 0.0.
    return np.asarray(extent + 0)


def space_edges(span: tuple[float, float] | None, job: Job, edges: Array, x: Array) -> None:
    """Equal bins, with exactly NumPy's edges."""
    sample = np.empty(0, edges.dtype) if span else _extent(job, x, edges.dtype)
    try:
        edges[...] = np.histogram_bin_edges(sample, len(edges) - 1, span)
        distinct = bool(np.isfinite(edges).all())
    except ValueError:
        distinct = False
    if not distinct:
        low, high = span or sample.tolist()
        detail = (
            f"{DTYPE_NAMES[edges.dtype]} cannot hold the edges of {len(edges) - 1} equal bins from "
            f"{quote(low)} to {quote(high)}; use fewer bins, or another range."
        )
        raise TensorwireError("INVALID_REQUEST", detail, "/bins")


def check_edges(job: Job, _x: Array, edges: Array) -> None:
    check_sorted(job, edges, "bins")


def _look_up_bins(code: Assembler, ids: Buffer, x: Buffer, edges: Buffer, *guide: Buffer) -> None:
    outside = edges.shape[0] - 1
    highest = edges.load(outside)
    for position, value, count in look_up(code, edges, guide, x, "right"):
        is_inside = (count > 0) & (value <= highest)
        ids.store(where(is_inside, smaller(count, outside) - 1, outside), position)


def _part(vector: Buffer, first: Elements, count: Elements) -> Buffer:
    return vector.dense().starting(first)._replace(shape=(count,))


@shared
def _find_bins(code: Assembler, span: Span, ids: Buffer, x: Buffer, *searched: Buffer) -> None:
    count = span.stop - span.first
    _look_up_bins(code, _part(ids, span.first, count), _part(x, span.first, count), *searched)


@shared
def _find_equal_bins(
    code: Assembler,
    span: Span,
    ids: Buffer,
    x: Buffer,
    edges: Buffer,
    ruler: Buffer,
    *guide: Buffer,
) -> None:
    """Only a vector with an element that is near an edge, or not finite, is looked up."""
    origin, scale, margin = (splat(ruler.load(number), _LANES) for number in range(3))
    outside = splat((edges.shape[0] - 1).convert(FLOAT64), _LANES)
    for first in code.range(*span, _LANES):
        count, is_done = smaller(span.stop - first, _LANES), Variable(code.literal(False, BOOL))
        with code.if_(count.equals(_LANES)):
            values = x.dense().load(first, lanes=_LANES, dtype=edges.dtype)
            places = (values.convert(FLOAT64) - origin) * scale
            bins = places.apply("floor")
            is_inside = (bins >= 0) & (bins < outside)
            ids.dense().store(where(is_inside, bins, outside).convert(INT64), first)
            is_done.value = ~any_lane(~(abs(places - places.apply("rint")) > margin))
        with code.if_(~is_done.value):
            _look_up_bins(code, _part(ids, first, count), _part(x, first, count), edges, *guide)


def _ruler_for(edges: Array) -> Array | None:
    """The first edge, the bins to a unit, and how far that puts any edge from a whole number."""
    origin = float(edges[0])
    places = edges.astype(FLOAT64) - origin
    scale = (len(edges) - 1) / places[-1]
    # Rounded just as an element's place is, so one that is past the margin is past the edge too.
    places *= scale
    margin = abs(places - np.arange(len(edges))).max()
    return np.array([origin, scale, margin]) if margin < _MOST_MARGIN else None


def find_bins(job: Job, ids: Array, x: Array, edges: Array) -> None:
    """The last bin holds its upper edge too. What is in no bin gets the number after the last."""
    check_edges(job, x, edges)
    dtype = np.promote_types(native_dtype(x.dtype), native_dtype(edges.dtype))
    flat, edges = x.reshape(-1), edges.astype(dtype, copy=False)
    guide = guide_for(edges, flat.size)
    # Integers often lie on the edges.
    ruler = _ruler_for(edges) if len(guide.starts) > 1 and is_float(x.dtype) else None

    def fill(team: Job, part: slice) -> None:
        arrays = ids[part], (values := native(flat[part])), edges
        if ruler is None:
            _find_bins(team, len(values), _LOOK_UP_COST, *arrays, *guide)
        else:
            _find_equal_bins(team, len(values), _RULER_COST, *arrays, ruler, *guide)

    if x.dtype == native_dtype(x.dtype):
        fill(job, slice(None))
    else:
        job.split_range(flat.size, TASK_NEEDLES, lambda *ends: fill(ALONE, slice(*ends)))


def drop_outside(outside: int, job: Job, out: Array, weights: Array, ids: Array) -> None:
    """Weights that are in no bin become 0, so that their sum cannot overflow."""
    flat = weights.reshape(-1)

    def task(start: int, stop: int) -> None:
        out[start:stop] = flat[start:stop]
        out[start:stop][ids[start:stop] == outside] = 0

    job.split_range(flat.size, TILE_ELEMENTS, task)


def fill_density(_job: Job, out: Array, counts: Array, edges: Array) -> None:
    if is_float(edges.dtype):
        widths = np.diff(edges.astype(FLOAT64))
    else:
        # Unsigned, the distance between two edges is exact.
        widths = np.diff(edges.astype(np.uint64))
    out[...] = counts / widths / counts.sum()
