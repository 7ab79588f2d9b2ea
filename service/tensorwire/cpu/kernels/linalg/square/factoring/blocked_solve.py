"""Solves by LU factors: for large matrices, or for very many right-hand sides."""

import numpy as np
from numba import float64

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.products.blocks import even_step
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    ALWAYS_REFINED,
    ERROR_LIMIT,
    SMALLEST_SOLUTION,
    clearly_regular,
    rounding_error,
)
from tensorwire.cpu.kernels.linalg.square.factoring.blocked import factor_lu
from tensorwire.cpu.kernels.linalg.square.factoring.scaling import equilibrate
from tensorwire.cpu.kernels.linalg.square.refining.residuals import precise_residuals
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON
from tensorwire.cpu.numba.compiler import kernel, reads, writes

# Each gains two digits or more, or the matrix would not be clearly regular.
_MOST_REFINEMENTS = 3
_BLOCK_ELEMENTS = 1 << 15
_LEAST_COLUMNS = 128
_WHOLE_TILES = 16


def columns_per_task(n: int) -> int:
    return max(_LEAST_COLUMNS, _BLOCK_ELEMENTS // n)


@kernel((writes(float64, 3), writes(float64, 3), reads(float64, 3), reads(float64, 3)))
def _unscale(answers: Array, sizes: Array, solutions: Array, scales: Array) -> None:
    """Raises two rows of `sizes` to each column's largest entry, before and after. NaN stays."""
    count, rows, columns = solutions.shape
    for member in range(count):
        for i in range(rows):
            scale = scales[member, i, 0]
            for j in range(columns):
                value = solutions[member, i, j]
                answers[member, i, j] = value * scale
                sizes[member, 0, j] = np.maximum(sizes[member, 0, j], abs(value))
                sizes[member, 1, j] = np.maximum(sizes[member, 1, j], abs(value * scale))


def _unscaled(job: Job, solutions: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The answers, and the size of each column of the solutions and of the answers."""
    count, _, columns = solutions.shape
    answers, sizes = job.empty(solutions.shape, FLOAT64), np.zeros((count, 2, columns))
    _unscale(answers, sizes, solutions, scales)
    return answers, sizes[:, :1], sizes[:, 1:]


def solve_by_blocks(job: Job, out: Array, matrices: Array, rhs: Array, epsilon: float) -> Array:
    """Fill `out`. Returns which matrices have an answer that may not be accurate."""
    _, n, columns = out.shape
    scaled = equilibrate(job, matrices)
    factors = factor_lu(job, scaled.matrices)
    inverse_norms = factors.inverse_norms()
    errors = rounding_error(inverse_norms, factors.largest_entries, n)
    unscaled_errors = (errors * scaled.largest_column_scales())[:, None, None]
    regular = clearly_regular(inverse_norms, scaled.norms, errors, epsilon)
    rejected = ~regular

    def solve_columns(start: int, stop: int) -> None:
        given = rhs[..., start:stop]
        scaled_rhs = np.multiply(given, scaled.row_scales, out=job.empty(given.shape, FLOAT64))
        solutions = factors.solve(job, scaled_rhs)
        answers, sizes, largest = _unscaled(job, solutions, scaled.column_scales)
        last_steps = sizes
        wanted = epsilon == EPSILON and columns <= ALWAYS_REFINED
        for refinements in range(_MOST_REFINEMENTS + 1):
            accurate = last_steps * unscaled_errors <= largest * ERROR_LIMIT
            chosen = (~accurate | (wanted and not refinements)) & regular[:, None, None]
            if refinements == _MOST_REFINEMENTS or not chosen.any():
                break
            steps = factors.solve(
                job, precise_residuals(job, scaled_rhs, scaled.matrices, solutions)
            )
            np.add(solutions, steps, out=solutions, where=chosen)
            answers, _, largest = _unscaled(job, solutions, scaled.column_scales)
            step_sizes = np.abs(steps).max(axis=1, keepdims=True)
            last_steps = np.where(chosen, step_sizes + sizes * EPSILON, last_steps)
        if (tiny := sizes < SMALLEST_SOLUTION).any():
            accurate &= ~(tiny & given.any(axis=1, keepdims=True))
        rejected[~(accurate & np.isfinite(largest)).all(axis=(1, 2))] = True
        assign(out[..., start:stop], answers)

    if regular.any():
        width = min(columns_per_task(n), even_step(columns, columns_per_task(n), _WHOLE_TILES))
        job.split_range(columns, width, solve_columns)
    return np.asarray(rejected)
