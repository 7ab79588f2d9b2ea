"""Chooses the fast method for a matrix's size."""

import functools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.core.job import Job
from tensorwire.kernels.linalg.inverse import blocked, lanes, rows
from tensorwire.kernels.linalg.inverse.trust import DOUBT_LIMIT, PROBE

_LARGEST_BY_ROWS = 320
_PROBES = {dtype: PROBE.astype(dtype) for dtype in (FLOAT32, FLOAT64)}


def scratch_bytes(n: int) -> int:
    if n <= lanes.LARGEST:
        return 0
    return 8 * (n + 48) * (n + rows.EXTRA_ROWS + 2 * blocked.WIDTH)


def unsettled(doubts: Array) -> Array:
    return np.asarray(~((doubts >= 0) & (doubts <= DOUBT_LIMIT)))


def invert(job: Job, matrices: Array, out: Array, leeway: float = 1.0) -> tuple[Array, bool]:
    """Fill `out`. Returns each answer's doubt, and whether any is unsettled.

    `leeway` is how many times coarser than `out` the dtype is in which the answers will end.
    """
    count, n, _ = matrices.shape
    probe, doubts = _PROBES[out.dtype], np.empty(count, out.dtype)
    if n <= lanes.LARGEST:
        return doubts, lanes.invert_in_lanes(matrices, out, probe, doubts, leeway)

    # An odd number of cache lines to a row keeps a column out of any one cache set.
    line = 64 // out.itemsize
    pitch = (-(-n // line) | (n > 64)) * line
    room = job.empty(((n + rows.EXTRA_ROWS) * pitch + line,), out.dtype)
    work = room[-room.ctypes.data % 64 // out.itemsize :][: room.size - line].reshape(-1, pitch)
    order = np.empty(n, np.int64)
    if n <= _LARGEST_BY_ROWS:
        every_stage = rows.SCALE | rows.ELIMINATE | rows.FINISH
        return doubts, rows.invert_by_rows(
            matrices, out, probe, doubts, work, leeway, order, every_stage, 0, n
        )
    for index in range(count):
        one = slice(index, index + 1)
        run = functools.partial(
            rows.invert_by_rows, matrices[one], out[one], probe, doubts[one], work, leeway
        )
        if not run(order, rows.SCALE, 0, n):
            pivots = blocked.eliminate(job, work[:n, :n], run)
            run(pivots, rows.FINISH, 0, n)
    return doubts, bool(unsettled(doubts).any())


def invert_unjudged(job: Job, matrices: Array) -> Array:
    """float64 inverses, for a caller that checks them itself or needs only their size."""
    inverses = np.empty_like(matrices)
    invert(job, matrices, inverses)
    return inverses
