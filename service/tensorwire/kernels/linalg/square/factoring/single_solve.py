"""Solves large float32 systems with float32 factors, which take half the time of float64 ones.

The factors only propose steps. What is accepted rests on residuals in float64.
"""

import functools

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import FLOAT32
from tensorwire.core.job import Job
from tensorwire.kernels.linalg.square.factoring.acceptance import (
    ERROR_LIMIT,
    ESTIMATE_SLACK,
    clearly_regular,
)
from tensorwire.kernels.linalg.square.factoring.blocked import LuFactors, factor_lu
from tensorwire.kernels.linalg.square.factoring.scaling import Scaled, equilibrate, unit_scales
from tensorwire.kernels.linalg.square.probe import probe_of_length
from tensorwire.kernels.linalg.square.stacks import EPSILON, judging_epsilon

LEAST_SIDE = 1280
# Each is refined alone, so more of them would cost what the factors save.
_MOST_COLUMNS = 2
_MOST_STEPS = 8
# The probe's solution is not used. It only has to show that the steps converge.
_PROBE_ERROR_LIMIT = 1e-2
_TASK_ROWS = 128


def suits(out: Array) -> bool:
    _, n, columns = out.shape
    return out.dtype == FLOAT32 and n >= LEAST_SIDE and columns <= _MOST_COLUMNS


def _length(vector: Array) -> float:
    return float(np.sqrt(np.square(vector).sum()))


def _refined(
    job: Job, scaled: Scaled, factors: LuFactors, inverse_norm: float, side: Array, limit: float
) -> Array | None:
    """The unscaled solution for one scaled right-hand side, if its error can be bounded."""
    matrix, solution, residual = scaled.matrices[0], np.zeros(len(side)), side
    product = np.empty(len(side))

    def multiply(start: int, stop: int) -> None:
        np.einsum("ij,j->i", matrix[start:stop], solution, out=product[start:stop])

    for _ in range(_MOST_STEPS):
        scale = unit_scales(np.abs(residual).max())
        step = factors.solve((residual * scale).astype(FLOAT32)[None, :, None])
        solution += step[0, :, 0] / scale
        job.split_range(len(side), _TASK_ROWS, multiply)
        residual = side - product
        rounding = len(side) ** 0.5 * EPSILON * scaled.norms[0] * _length(solution)
        error = inverse_norm * (ESTIMATE_SLACK * _length(residual) + rounding)
        answer = solution * scaled.column_scales[0, :, 0]
        if error * scaled.largest_column_scales()[0] <= limit * np.abs(answer).max() < np.inf:
            return np.asarray(answer)
    return None


def solve_in_single(job: Job, matrix: Array, targets: Array, out: Array) -> bool:
    """For one system, as stacks of one. Returns whether it filled `out`."""
    scaled = equilibrate(job, matrix)
    packed = job.empty(matrix.shape, FLOAT32)

    def narrow(start: int, stop: int) -> None:
        packed[:, start:stop] = scaled.matrices[:, start:stop]

    job.split_range(matrix.shape[1], _TASK_ROWS, narrow)
    factors = factor_lu(job, packed)
    inverse_norm = factors.inverse_norms()[0]
    if not clearly_regular(inverse_norm, scaled.norms[0], 0, judging_epsilon(FLOAT32)):
        return False
    # If the probe's system converges too, the factors are near the matrix's, and so is their norm.
    refine = functools.partial(_refined, job, scaled, factors, inverse_norm)
    if refine(probe_of_length(matrix.shape[1]), _PROBE_ERROR_LIMIT) is None:
        return False
    for column, side in enumerate((targets * scaled.row_scales)[0].T):
        if (answer := refine(side, ERROR_LIMIT)) is None:
            return False
        assign(out[0, :, column], answer)
    return True
