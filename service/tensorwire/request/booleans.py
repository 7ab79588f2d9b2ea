"""Bytes other than 0 and 1 in a `bool` array, which most kernels may not meet."""

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.dtypes import BOOL, UINT8
from tensorwire.core.job import Job

_READ_AT_ONCE = 1 << 23


def first_stray_byte(job: Job, mask: Array) -> int | None:
    """Its position in a C-contiguous array."""
    flat, found = mask.reshape(-1).view(UINT8), []

    def task(start: int, stop: int) -> None:
        if np.maximum.reduce(part := flat[start:stop]) > 1:
            found.append(start + int(np.argmax(part > 1)))

    job.split_range(flat.size, _READ_AT_ONCE, task)
    return min(found) if found else None


def without_stray_bytes(job: Job, mask: Array) -> Array:
    """The array itself, or else a copy in which each stray byte is 1."""
    if first_stray_byte(job, mask) is None:
        return mask
    job.reserve(mask.nbytes)
    out, given = job.empty(mask.shape, BOOL), mask.view(UINT8)
    job.split_tiles(mask.shape, lambda box: np.not_equal(given[box], 0, out=window(out, box)))
    return out
