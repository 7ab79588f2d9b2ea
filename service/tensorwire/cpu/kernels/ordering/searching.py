"""Looks elements up in a sorted list."""

from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import BOOL, INT64, INTEGERS, UINT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import NATIVE_NUMBERS
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.codegen.vectors import smaller
from tensorwire.cpu.kernels.ordering.bisecting import Side, guide_for, look_up
from tensorwire.cpu.kernels.ordering.keys import native, native_dtype
from tensorwire.cpu.parallel.spans import Span, shared
from tensorwire.errors import TensorwireError, operand, quote

# How many needles one task looks up.
TASK_NEEDLES = TILE_ELEMENTS // 4
_LARGEST_TABLE = 1 << 22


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


@emitted
def _search(
    code: Assembler, out: Buffer, haystack: Buffer, needles: Buffer, *guide: Buffer, side: Side
) -> None:
    for position, _, count in look_up(code, haystack, guide, needles, side):
        out.store(count, position)


def _finder(haystack: Array, needles: Array, side: Side) -> Callable[[Array, Array], object]:
    """Gives `find(places, some of the needles)`."""
    is_plain = haystack.size and haystack.dtype == native_dtype(needles.dtype) in NATIVE_NUMBERS
    if not is_plain or np.isnan(haystack[-1]):
        return lambda out, these: np.copyto(out, haystack.searchsorted(these, side))
    guide = guide_for(haystack, needles.size)
    return lambda out, these: _search(out, haystack, these, *guide, side=side)


def search(side: Side, job: Job, out: Array, haystack: Array, needles: Array) -> None:
    check_haystack(job, haystack, needles)
    find, needles, out = _finder(native(haystack), needles, side), needles.ravel(), out.ravel()

    def task(start: int, stop: int) -> None:
        find(out[start:stop], native(needles[start:stop]))

    job.split_range(out.size, TASK_NEEDLES, task)


def table_bytes(needles: int) -> int:
    """The longest table of members that so many needles repay."""
    return min(4 * needles, _LARGEST_TABLE)


@shared
def _read_table(
    code: Assembler, span: Span, out: Buffer, table: Buffer, members: Buffer, needles: Buffer
) -> None:
    """The table starts at the least member, and its last entry is for all that it lacks."""
    least, last = members.load(0, dtype=INT64), (table.shape[0] - 1).view(UINT64)
    out, table, needles = out.dense(), table.dense(), needles.dense()
    for position in code.range(*span):
        distance = (needles.load(position, dtype=INT64) - least).view(UINT64)
        out.store(table.load(smaller(distance, last)), position)


def mark_members(invert: bool, job: Job, out: Array, needles: Array, haystack: Array) -> None:
    haystack, needles, out = native(haystack), needles.reshape(-1), out.reshape(-1)

    def task(start: int, stop: int) -> None:
        these, places = native(needles[start:stop]), np.empty(stop - start, INT64)
        find(places, these)
        nearest = haystack.take(places, mode="clip")
        (np.not_equal if invert else np.equal)(nearest, these, out=out[start:stop])

    def enter(start: int, stop: int) -> None:
        distances = np.subtract(haystack[start:stop], haystack[0], dtype=INT64, casting="unsafe")
        table[distances] = not invert

    if not haystack.size:
        out[...] = invert
        return
    are_whole = haystack.dtype == needles.dtype in INTEGERS
    if are_whole and (length := int(haystack[-1]) - int(haystack[0]) + 2) <= table_bytes(out.size):
        table = np.full(length, invert, BOOL)
        job.split_range(len(haystack), TILE_ELEMENTS, enter)
        _read_table(job, out.size, 2, out, table, haystack, needles)
    else:
        find = _finder(haystack, needles, "left")
        job.split_range(out.size, TASK_NEEDLES, task)
