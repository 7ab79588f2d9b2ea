"""Surrounds a tensor with a constant, or with copies of itself."""

from collections.abc import Sequence

import numpy as np

from tensorwire.core.arrays import Array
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
