"""Norms of any order, in float64."""

import math

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import COMPLEX128, FLOAT64, is_complex
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box, Shape
from tensorwire.cpu.kernels.exponents import largest_parts, times_power_of_two
from tensorwire.cpu.kernels.reduce.groups import TileGroup, each_group

# Below this, no sum of a matrix's singular values overflows.
_ROOMY = 2.0**960
_SHRINK = 64


def _sizes(values: Array) -> Array:
    wide = COMPLEX128 if is_complex(values.dtype) else FLOAT64
    return np.asarray(abs(values.astype(wide, copy=False)))


def _power_norms(order: float, group: TileGroup) -> Array:
    """Each term is taken as a share of the greatest, which is that of the `leading` size."""
    unit: Array | float = 1.0
    if group.x.dtype == COMPLEX128 and order < 0:
        # The norm may fit where a size does not.
        unit = np.where(group.fold(np.maximum, largest_parts) < 2.0**1023, 1.0, 2.0)

    def sizes(values: Array) -> Array:
        return _sizes(values / unit if np.any(unit != 1) else values)

    leading = group.fold(np.maximum if order > 0 else np.minimum, sizes)

    def shares(values: Array) -> Array:
        less, more = (sizes(values), leading) if order > 0 else (leading, sizes(values))
        # A small power of a ratio may matter where the ratio itself would underflow.
        power = abs(order)
        return np.asarray((less / more) ** power if power >= 1 else less**power / more**power)

    totals = group.fold(np.add, shares)
    if abs(order) >= 1:
        norms = leading * totals ** (1 / order)
    else:
        # The whole root may be out of range where the norm is not.
        quarter = totals ** (0.25 / order)
        norms = leading * quarter * quarter * quarter * quarter
    return np.where((leading > 0) & (leading < np.inf), norms * unit, leading)


def _norms(order: float, group: TileGroup) -> Array:
    if order == 0:
        return group.fold(np.add, lambda values: values != 0, FLOAT64)
    if order == 1:
        return group.fold(np.add, _sizes)
    if math.isinf(order):
        return group.fold(np.maximum if order > 0 else np.minimum, _sizes)
    return _power_norms(order, group)


def fill_norms(order: float, axes: Shape, job: Job, out: Array, infinite: Array, x: Array) -> None:
    """`infinite` marks the norms that are so for another reason than an overflow."""
    if not x.size:
        job.copy(out, np.broadcast_to(np.inf if order < 0 else 0.0, out.shape))
        job.copy(infinite, np.broadcast_to(order < 0, infinite.shape))
        return
    kept = [1 if axis in axes else length for axis, length in enumerate(x.shape)] or [1]

    def task(group: TileGroup) -> None:
        out.reshape(kept)[group.box] = norms = _norms(order, group)
        marks = np.isinf(norms)
        if marks.any():
            marks &= group.fold(np.logical_or if order > 0 else np.logical_and, np.isinf)
        infinite.reshape(kept)[group.box] = marks

    each_group(job, np.atleast_1d(x), axes, task)


def round_norms(job: Job, out: Array, norms: Array, infinite: Array) -> None:
    def task(box: Box) -> None:
        part = window(out, box)
        assign(part, window(norms, box))
        overflows = np.isinf(part) & ~window(infinite, box)
        refuse_overflow(first_true(overflows), out, box)

    job.split_tiles(out.shape, task)


def shrink_matrices(job: Job, out: Array, units: Array, x: Array) -> None:
    """`x` is `out` times `units`, which are 1 for all but huge matrices."""

    def task(group: TileGroup) -> None:
        peaks = group.fold(np.maximum, lambda values: largest_parts(values.astype(out.dtype)))
        exponents = np.where(peaks > _ROOMY, _SHRINK, 0)
        units[..., None, None][group.box] = 2.0**exponents
        for tile in group.tiles:
            job.check()
            out[tile] = times_power_of_two(x[tile].astype(out.dtype), -exponents)

    each_group(job, x, (x.ndim - 2, x.ndim - 1), task)
