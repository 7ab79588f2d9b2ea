"""Surrounds a tensor with a constant or with copies of itself, or rolls it round."""

from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.job import Job


def tile(pairs: Sequence[tuple[int, int]], job: Job, out: Array, x: Array) -> None:
    """`pairs` has each axis's number of copies, and its length in `x`."""
    target = out.reshape([size for pair in pairs for size in pair])
    source = x.reshape([size for _, length in pairs for size in (1, length)])
    job.copy(target, np.broadcast_to(source, target.shape))


def pad(before: Sequence[int], value: Array, job: Job, out: Array, x: Array) -> None:
    for axis, (start, length) in enumerate(zip(before, x.shape, strict=True)):
        parts = slice(start), slice(start + length, None), slice(start, start + length)
        *borders, out = (out[*[slice(None)] * axis, part] for part in parts)
        for border in borders:
            job.copy(border, np.broadcast_to(value, border.shape))
    job.copy(out, x)


def _flipped(x: Array, axis: int) -> Array:
    """`np.flip` takes ten times as long."""
    return x[*[slice(None)] * axis, ::-1]


def extend(before: Sequence[int], mode: str, job: Job, out: Array, x: Array) -> None:
    """Pad with the tensor's own elements, an axis at a time."""
    inner = [slice(start, start + length) for start, length in zip(before, x.shape, strict=True)]
    job.copy(window(out, inner), x)
    for axis in reversed(range(x.ndim)):
        lines, start, length = window(out, inner[:axis]), before[axis], x.shape[axis]
        _extend_end(job, mode, lines, axis, start, length)
        after = out.shape[axis] - start - length
        _extend_end(job, mode, _flipped(lines, axis), axis, after, length)


def _extend_end(job: Job, mode: str, out: Array, axis: int, start: int, length: int) -> None:
    """Fill what follows the `length` positions from `start`."""
    filled, end = start + length, out.shape[axis]

    def part(first: int, count: int) -> Array:
        return out[*[slice(None)] * axis, first : first + count]

    if mode == "edge" or length == 1:
        border = part(filled, end - filled)
        job.copy(border, np.broadcast_to(part(filled - 1, 1), border.shape))
        return
    period = length
    if mode != "wrap":
        skipped = int(mode == "reflect")
        period = 2 * (length - skipped)
        count = min(period - length, end - filled)
        job.copy(part(filled, count), _flipped(part(filled - skipped - count, count), axis))
        filled += count
    # One period is in place. Each copy doubles what there is.
    while filled < end:
        count = min(filled - start, end - filled)
        job.copy(part(filled, count), part(start, count))
        filled += count


def roll(moves: Sequence[tuple[int, int]], job: Job, out: Array, x: Array) -> None:
    """Each axis's shift is more than 0, and less than its length."""
    if not moves:
        job.copy(out, x)
        return
    (axis, shift), *others = moves
    leading = [slice(None)] * axis
    roll(others, job, out[*leading, shift:], x[*leading, :-shift])
    roll(others, job, out[*leading, :shift], x[*leading, -shift:])
