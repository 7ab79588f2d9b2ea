"""Solves large float32 systems with float32 factors, which take half the time of float64 ones.

The factors only propose steps. What is accepted rests on residuals in float64.
"""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import FLOAT32
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.products import vectors
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    ERROR_LIMIT,
    ESTIMATE_SLACK,
    clearly_regular,
)
from tensorwire.cpu.kernels.linalg.square.factoring.blocked import LuFactors, factor_lu
from tensorwire.cpu.kernels.linalg.square.factoring.scaling import Scaled, equilibrate, unit_scales
from tensorwire.cpu.kernels.linalg.square.probe import probe_of_length
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON, judging_epsilon

LEAST_SIDE = 896
# Each is refined alone, so more of them would cost what the factors save.
_MOST_COLUMNS = 2
_MOST_STEPS = 8
# The probe's solution is not used. It only has to show that the steps converge.
_PROBE_ERROR_LIMIT = 1e-2
_TASK_ROWS = 128


def suits(matrices: Array, out: Array) -> bool:
    _, n, columns = out.shape
    return matrices.dtype == out.dtype == FLOAT32 and n >= LEAST_SIDE and columns <= _MOST_COLUMNS


class _System(NamedTuple):
    """One matrix, as stacks of one."""

    matrix: Array
    scaled: Scaled
    factors: LuFactors
    inverse_norm: float


def _length(vector: Array) -> float:
    return float(np.sqrt(np.square(vector).sum()))


def _refined(job: Job, system: _System, side: Array, limit: float) -> Array | None:
    """The unscaled solution for one scaled right-hand side, if its error can be bounded."""
    matrix, scaled, factors, inverse_norm = system
    solution, residual = np.zeros(len(side)), side
    answer, product = np.empty((1, len(side))), np.empty((1, len(side)))

    def multiply(start: int, stop: int) -> None:
        vectors.multiply(product[:, start:stop], matrix[:, start:stop], answer)

    for _ in range(_MOST_STEPS):
        scale = unit_scales(np.abs(residual).max())
        step = factors.solve(job, (residual * scale).astype(FLOAT32)[None, :, None])
        solution += step[0, :, 0] / scale
        answer[0] = solution * scaled.column_scales[0, :, 0]
        job.split_range(len(side), _TASK_ROWS, multiply)
        residual = side - product[0] * scaled.row_scales[0, :, 0]
        rounding = len(side) ** 0.5 * EPSILON * scaled.norms[0] * _length(solution)
        error = inverse_norm * (ESTIMATE_SLACK * _length(residual) + rounding)
        if error * scaled.largest_column_scales()[0] <= limit * np.abs(answer).max() < np.inf:
            return np.asarray(answer[0])
    return None


def solve_in_single(job: Job, out: Array, matrix: Array, rhs: Array) -> bool:
    """For one system, as stacks of one. Returns whether it filled `out`."""
    scaled = equilibrate(job, matrix, FLOAT32)
    factors = factor_lu(job, scaled.matrices)
    system = _System(matrix, scaled, factors, factors.inverse_norms()[0])
    if not clearly_regular(system.inverse_norm, scaled.norms[0], 0, judging_epsilon(FLOAT32)):
        return False
    # If the probe's system converges too, the factors are near the matrix's, and so is their norm.
    if _refined(job, system, probe_of_length(matrix.shape[1]), _PROBE_ERROR_LIMIT) is None:
        return False
    for column, side in enumerate((rhs * scaled.row_scales)[0].T):
        if (answer := _refined(job, system, side, ERROR_LIMIT)) is None:
            return False
        assign(out[0, :, column], answer)
    return True
