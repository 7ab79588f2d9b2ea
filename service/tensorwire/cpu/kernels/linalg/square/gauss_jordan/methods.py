"""Chooses the method for a matrix's size. A large one is inverted by its LU factors."""

import math
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.factoring import tiled
from tensorwire.cpu.kernels.linalg.square.factoring.blocked import BLOCK_WIDTH, factor_lu
from tensorwire.cpu.kernels.linalg.square.gauss_jordan import lanes, rows
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.acceptance import (
    FLOAT32_LIMITS,
    FLOAT64_LIMITS,
)
from tensorwire.cpu.kernels.linalg.square.probe import PROBE
from tensorwire.cpu.kernels.linalg.square.stacks import CACHE_LINE, aligned_scratch, spread_pitch

_LARGEST_BY_ROWS = 384
# So few matrices leave most lanes idle, and from this size on they are quicker by rows.
_FEW_MATRICES, _SMALLEST_BY_ROWS = 6, 17
# The two methods' estimates of one error differ by far less than this share of it.
_ESTIMATES_AGREE = 0.01
# Up to this size, the rows are too few to crowd a cache set.
_LARGEST_UNPADDED = 64
# The elements by which `_row_scratch` may lengthen a row: up to three cache lines of float32.
_MOST_PADDING = 3 * CACHE_LINE // FLOAT32.itemsize
_PROBES = {dtype: PROBE.astype(dtype) for dtype in (FLOAT32, FLOAT64)}


class Verdicts(NamedTuple):
    """How each inverse fared by the rules in `acceptance`."""

    # Its estimated error, relative to its largest entry. Infinite if the method broke down.
    errors: Array
    # Whether it is badly scaled, and has not been shown to be right in every entry.
    unchecked: Array
    all_accepted: bool

    @property
    def limit(self) -> float:
        """The largest error that is accepted."""
        return (FLOAT32_LIMITS if self.errors.dtype == FLOAT32 else FLOAT64_LIMITS).error


def scratch_bytes(n: int) -> int:
    if n < _SMALLEST_BY_ROWS:
        return 0
    height = n + rows.EXTRA_ROWS
    if n > _LARGEST_BY_ROWS:
        # The padded factors, and two copies of a block of the inverse for each of two threads.
        height += n + _MOST_PADDING + 4 * BLOCK_WIDTH
    return FLOAT64.itemsize * (n + _MOST_PADDING) * height


def _row_scratch(job: Job, n: int, dtype: DType) -> Array:
    per_line = CACHE_LINE // dtype.itemsize
    pitch = spread_pitch(n, dtype) if n > _LARGEST_UNPADDED else math.ceil(n / per_line) * per_line
    return aligned_scratch(job, (n + rows.EXTRA_ROWS) * pitch, dtype).reshape(-1, pitch)


def _invert_by_factors(job: Job, matrix: Array) -> tuple[Array, float]:
    """In place, as elimination would. Returns the order of the columns, and the factors' growth.

    Each row is solved for, with the transpose, since the verdict rests on Y·B and not on B·Y.
    """
    n, factors = len(matrix), factor_lu(job, matrix.T[None])

    def solve_rows(start: int, stop: int) -> None:
        assert factors.padded is not None
        units = np.eye(n, stop - start, -start, matrix.dtype)
        job.copy(matrix[start:stop], tiled.solve(job, factors.padded, units[None], start)[0].T)

    job.split_range(n, BLOCK_WIDTH, solve_rows)
    return factors.order[0], float(factors.largest_entries[0])


def invert(job: Job, matrices: Array, out: Array, leeway: float = 1.0) -> Verdicts:
    """Fill `out`, a float32 or float64 stack.

    `leeway` is how many times coarser than `out` the dtype is in which the answers will end.
    """
    count, n, _ = matrices.shape
    if n > lanes.LARGEST:
        return _invert_by_rows(job, matrices, out, leeway)
    if count <= _FEW_MATRICES and n >= _SMALLEST_BY_ROWS:
        verdicts = _invert_by_rows(job, matrices, out, leeway)
        if _lanes_would_agree(verdicts):
            return verdicts
    errors, unchecked = np.empty(count, out.dtype), np.zeros(count, bool)
    accepted = lanes.invert_in_lanes(job, matrices, out, errors, unchecked, leeway)
    return Verdicts(errors, unchecked, accepted)


def _lanes_would_agree(verdicts: Verdicts) -> bool:
    """Their inverses have the same bits, but a doubtful verdict must not depend on the batch."""
    distances = [abs(error / verdicts.limit - 1) for error in verdicts.errors.tolist()]
    is_clear = all(_ESTIMATES_AGREE < distance < math.inf for distance in distances)
    return is_clear and not any(verdicts.unchecked.tolist())


def _invert_by_rows(job: Job, matrices: Array, out: Array, leeway: float) -> Verdicts:
    count, n, _ = matrices.shape
    probe, errors, unchecked = _PROBES[out.dtype], np.empty(count, out.dtype), np.zeros(count, bool)
    scratch, order = _row_scratch(job, n, out.dtype), np.empty(n, np.int64)

    def by_rows(part: slice, order: Array, phases: int, growth: float = 0.0) -> bool:
        stacks = matrices[part], out[part], probe, errors[part], unchecked[part]
        return rows.invert_by_rows(*stacks, leeway, scratch, order, phases, growth)

    def by_factors(one: slice) -> bool:
        if not by_rows(one, order, rows.SCALE):
            return False
        pivot_order, growth = _invert_by_factors(job, scratch[:n, :n])
        return by_rows(one, pivot_order, rows.FINISH, growth)

    if n <= _LARGEST_BY_ROWS:
        return Verdicts(errors, unchecked, by_rows(slice(None), order, rows.EVERY_PHASE))
    each_accepted = [by_factors(slice(index, index + 1)) for index in range(count)]
    return Verdicts(errors, unchecked, all(each_accepted))


def invert_unjudged(job: Job, matrices: Array) -> Array:
    """float64 inverses, for a caller that checks them itself."""
    inverses = np.empty(matrices.shape)
    invert(job, matrices, inverses)
    return inverses
