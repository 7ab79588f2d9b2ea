"""Values between known ones: on a polyline, and among sorted elements."""

from typing import Any, Literal, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, float_info, is_complex, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import Box
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements, is_nan, where
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.codegen.vectors import larger, smaller
from tensorwire.cpu.kernels.ordering.bisecting import guide_for, look_up
from tensorwire.cpu.kernels.ordering.searching import TASK_NEEDLES, check_sorted
from tensorwire.errors import TensorwireError, operand, quote

Method: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]
# How each method that gives an element rounds its position.
PICKS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}


def _middle(low: Array, high: Array) -> Array:
    if low.dtype.kind in "iu":
        # Halved as integers, large ends of opposite signs cancel exactly.
        return np.asarray((low >> 1) + (high >> 1) + ((low & 1) + (high & 1)) / 2)
    return np.asarray(np.add(low, high, dtype=FLOAT64) / 2)


def _blend(low: Array, high: Array, share: Array) -> Array:
    """The float64 that is `share`, from 0 up to 1, of the way from `low` to `high`."""
    middle = _middle(low, high)
    low, high = low.astype(FLOAT64), high.astype(FLOAT64)
    gap = high - low
    between = np.where(share < 0.5, low + gap * share, high - gap * (1 - share))
    between = np.where(share == 0.5, middle, between)
    # Beside infinity, or where the gap overflows, only the weighted sum is right.
    between = np.where(np.isfinite(between), between, low * (1 - share) + high * share)
    return np.where(share == 0, low, between)


def check_fractions(job: Job, _rows: Array, q: Array) -> None:
    def task(start: int, stop: int) -> None:
        these = q[start:stop].astype(FLOAT64)
        if (first := first_true(~((these >= 0) & (these <= 1)))) is not None:
            detail = (
                f"{operand('q')} holds {quote(these[first])}; each must be from 0 to 1, not a "
                "percentage."
            )
            raise TensorwireError("INVALID_TENSOR", detail, "/q")

    job.split_range(len(q), TILE_ELEMENTS, task)


def pick_quantiles(method: Method, job: Job, out: Array, rows: Array, q: Array) -> None:
    """`out[i, j]` is quantile `q[i]` of the sorted row `j`."""
    check_fractions(job, rows, q)
    if not rows.size:
        out[...] = np.nan
        return

    def task(box: Box) -> None:
        columns = rows[box[1]].T
        position = q[box[0]].astype(FLOAT64) * (len(columns) - 1)
        if method in PICKS:
            out[box] = columns[PICKS[method](position).astype(INT64)]
        else:
            below, above = np.floor(position), np.ceil(position)
            share = position - below if method == "linear" else (above - below) / 2
            ends = columns[below.astype(INT64)], columns[above.astype(INT64)]
            assign(out[box], _blend(*ends, share[:, None]))
        if is_float(rows.dtype):
            np.copyto(out[box], columns[-1], where=np.isnan(columns[-1]))

    job.split_tiles(out.shape, task)


def check_points(job: Job, _x: Array, xp: Array, _fp: Array) -> None:
    check_sorted(job, xp, "xp")


def _lost_slopes(xp: Array, fp: Array) -> Array:
    """Which stretches between finite points have a slope that float64 cannot hold."""
    finite = np.isfinite(xp) & np.isfinite(fp)
    run, rise = np.diff(xp), np.diff(fp)
    slope = np.abs(rise / run)
    held = np.isfinite(slope) & (slope >= float_info(FLOAT64).smallest_normal)
    return np.asarray(finite[:-1] & finite[1:] & (run != 0) & (rise != 0) & ~held)


def _mend(out: Array, x: Array, xp: Array, fp: Array, lost: Array) -> None:
    """Work those stretches out again, without their slopes."""
    stretch = xp[1:-1].searchsorted(x, "right")
    chosen = lost[stretch] & (x >= xp[0]) & (x < xp[-1])
    stretch, x = stretch[chosen], x[chosen]
    start, stop = xp[stretch], xp[stretch + 1]
    scale = np.where(np.isinf(stop - start), 0.5, 1)
    share = (x * scale - start * scale) / (stop * scale - start * scale)
    out[chosen] = _blend(fp[stretch], fp[stretch + 1], share)


def on_line(
    xp: Any, fp: Any, point: Elements, count: Elements
) -> tuple[Elements, Elements, Elements]:
    """NumPy's value at a point, with its stretch's slope and rise. `count` of `xp` are no later."""
    low, high = larger(count - 1, 0), smaller(count, xp.shape[0] - 1)
    start, height = xp.load(low), fp.load(low)
    rise = fp.load(high) - height
    slope, is_level = rise / (xp.load(high) - start), low.equals(high) | point.equals(start)
    return where(is_level, height, slope * (point - start) + height), slope, rise


@emitted
def _follow_slopes(
    code: Assembler, out: Buffer, x: Buffer, xp: Buffer, fp: Buffer, *guide: Buffer
) -> Elements:
    """NumPy's values, level beyond the ends. Returns whether any is NaN, which needs more care."""
    saw_nan = Variable(code.literal(False, BOOL))
    for position, value, count in look_up(code, xp, guide, x, "right"):
        result, _, _ = on_line(xp, fp, value, count)
        out.store(result, position)
        saw_nan.value |= is_nan(result) | is_nan(value)
    return saw_nan.value


def _trace_line(
    job: Job, out: Array, x: Array, xp: Array, fp: Array, ends: tuple[float | None, ...]
) -> None:
    fp = np.ascontiguousarray(fp, FLOAT64)
    lost, guide = _lost_slopes(xp, fp), guide_for(xp, len(x))
    any_lost, (left, right) = lost.any(), ends

    def task(start: int, stop: int) -> None:
        these, target = x[start:stop].astype(FLOAT64, copy=False), out[start:stop]
        if _follow_slopes(target, these, xp, fp, *guide):
            unsure = np.isnan(target) | np.isnan(these)
            target[unsure] = np.interp(these[unsure], xp, fp)
        if left is not None:
            target[these < xp[0]] = left
        if right is not None:
            target[these > xp[-1]] = right
        if any_lost:
            _mend(target, these, xp, fp, lost)

    job.split_range(len(x), TASK_NEEDLES, task)


def interpolate(
    ends: tuple[float | None, ...], job: Job, out: Array, x: Array, xp: Array, fp: Array
) -> None:
    """`ends` are the values left and right of all the points; None repeats the nearest."""
    check_points(job, x, xp, fp)
    out, x, xp = out.reshape(-1), x.reshape(-1), xp.astype(FLOAT64, copy=False)
    if not is_complex(fp.dtype):
        _trace_line(job, out, x, xp, fp, ends)
        return
    _trace_line(job, out.real, x, xp, fp.real, ends)
    _trace_line(job, out.imag, x, xp, fp.imag, tuple(None if e is None else 0 for e in ends))
