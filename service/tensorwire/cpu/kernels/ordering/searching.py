"""Looks elements up in a sorted list."""

from typing import Literal

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INTEGERS
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.cpu.kernels.ordering.keys import native
from tensorwire.errors import TensorwireError, operand, quote

# Up to this many, a pass over the needles for each beats a search, whose branches go at random.
_MOST_COUNTED = 48
_FEWEST_NEEDLES_EACH = 256
_COUNTED_DTYPES = (FLOAT32, FLOAT64, *INTEGERS)


def check_sorted(job: Job, values: Array, name: str, nan_last: bool = False) -> None:
    """Refuse a list that falls anywhere, or that holds NaN where it may not."""

    shown = operand(name)

    def task(start: int, stop: int) -> None:
        these = native(values[start : stop + 1])
        if not nan_last and (nan := first_true(these != these)) is not None:
            detail = f"{shown}[{start + nan}] is NaN, but {shown} must be numbers in rising order."
            raise TensorwireError("INVALID_TENSOR", detail, f"/{name}", {"index": [start + nan]})
        in_order = (these[:-1] <= these[1:]) | (these[1:] != these[1:])
        if (fall := first_true(~in_order)) is not None:
            at = start + fall + 1
            detail = (
                f"{shown} must be in rising order, but {shown}[{at}] is {quote(these[fall + 1])}, "
                f"after {quote(these[fall])}; sort it first."
            )
            raise TensorwireError("INVALID_TENSOR", detail, f"/{name}", {"index": [at]})

    job.split_range(len(values), TILE_ELEMENTS, task)


def check_haystack(job: Job, haystack: Array, _needles: Array) -> None:
    check_sorted(job, haystack, "a", nan_last=True)


def _count_before(side: str, haystack: Array, needles: Array) -> Array:
    """The haystack has no NaN. A needle that is NaN comes before none, and so after all."""
    comes_before = np.less_equal if side == "left" else np.less
    counts, found = np.full(len(needles), len(haystack), np.uint8), np.empty(len(needles), bool)
    for element in haystack:
        counts -= comes_before(needles, element, out=found).view(np.uint8)
    return counts


def search(
    side: Literal["left", "right"], job: Job, out: Array, haystack: Array, needles: Array
) -> None:
    check_haystack(job, haystack, needles)
    haystack, needles, out = native(haystack), needles.reshape(-1), out.reshape(-1)

    is_short = 0 < len(haystack) <= min(_MOST_COUNTED, out.size // _FEWEST_NEEDLES_EACH)
    has_quick_passes = needles.dtype in _COUNTED_DTYPES and needles.flags.c_contiguous
    counts = is_short and has_quick_passes and haystack.dtype == needles.dtype
    counts = counts and not np.isnan(haystack[-1])

    def task(start: int, stop: int) -> None:
        these = native(needles[start:stop])
        out[start:stop] = (
            _count_before(side, haystack, these) if counts else haystack.searchsorted(these, side)
        )

    job.split_range(out.size, TILE_ELEMENTS // 4, task)


def mark_members(invert: bool, job: Job, out: Array, needles: Array, haystack: Array) -> None:
    haystack, needles, out = native(haystack), needles.reshape(-1), out.reshape(-1)

    def task(start: int, stop: int) -> None:
        these = native(needles[start:stop])
        nearest = haystack.take(haystack.searchsorted(these), mode="clip")
        (np.not_equal if invert else np.equal)(nearest, these, out=out[start:stop])

    if haystack.size:
        job.split_range(out.size, TILE_ELEMENTS // 4, task)
    else:
        out[...] = invert
