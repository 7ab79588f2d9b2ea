"""Solves by iterative refinement, and bounds the error of every answer.

B is the balanced matrix and Y its approximate inverse. Each step adds Y times the residual, which
is found in twice float64's precision. An answer whose bound is still too wide goes on to exact
residuals.
"""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.refining.approximation import approximate
from tensorwire.cpu.kernels.linalg.square.refining.balancing import balance
from tensorwire.cpu.kernels.linalg.square.refining.exact_steps import solve_with_exact_residuals
from tensorwire.cpu.kernels.linalg.square.refining.residuals import (
    precise_residuals,
    residual_noise,
)
from tensorwire.cpu.kernels.linalg.square.stacks import (
    EPSILON,
    identities,
    multiply,
    rounding_remainders,
)

# Even at the slowest rate, 0.75 a step, this many reach the promised error.
_MOST_STEPS = 64
_MOST_WIDENINGS = 32
# An error this many binary places under the largest entry is at most half of the promised 1e-6.
_RIGHT_BITS = 22
# More than a term can lose by underflow, where the largest are about 1.
_UNDERFLOW = 2.0**-900
_BLOCK_ELEMENTS = 1 << 16
_LEAST_COLUMNS = 32
_NO_POWER = -(1 << 30)


def _largest_powers(values: Array, powers: Array) -> Array:
    """The binary exponent of the largest of `values * 2**powers` in each column."""
    exponents = np.where(values != 0, np.frexp(values)[1] + powers, _NO_POWER)
    return np.asarray(exponents.max(axis=1, keepdims=True))


class Refiner:
    """Prepares a stack of finite real matrices, of any dtype, for solving with them as given."""

    def __init__(self, job: Job, matrices: Array, epsilon: float) -> None:
        self._job, self._given = job, matrices
        self._balanced = balanced = balance(job, matrices.astype(FLOAT64, copy=False))
        remainders, possible = rounding_remainders(matrices), balanced.has_full_pattern()
        self._remainders = None if remainders is None else balanced.apply_to(remainders)
        self._found = approximate(job, balanced.matrices, self._remainders, possible, epsilon)
        # Which matrices are not singular to precision `epsilon`.
        self.regular = possible & self._found.is_regular(epsilon)
        self._matrix_sizes = np.abs(balanced.matrices)
        self._inverse_sizes = np.abs(self._found.inverses)
        self._error_growth = np.abs(self._found.residuals, out=self._found.residuals)

    def invert(self) -> tuple[Array, Array]:
        """As `solve`, but each error is measured against the largest entry of its whole inverse."""
        return self.solve(identities(*self._given.shape[:2]), as_one=True)

    def solve(self, targets: Array, as_one: bool = False) -> tuple[Array, Array]:
        """The float64 solutions for finite targets, and which matrices have one."""
        count, n, columns = targets.shape
        solutions, solved = np.zeros(targets.shape), self.regular.copy()
        if not solved.any():
            return solutions, solved
        sizes, errors = np.empty((2, count, 1, columns), np.int64)
        width = max(_LEAST_COLUMNS, _BLOCK_ELEMENTS // (count * n))
        for start in range(0, columns, width):
            self._job.check()
            block = np.s_[:, :, start : start + width]
            sizes[block], errors[block] = self._solve_block(targets[block], solutions[block])
        if as_one:
            # Only a column that is itself right can say how large the inverse is.
            sizes = np.where(errors < sizes - 1, sizes - 1, _NO_POWER).max(axis=2, keepdims=True)
        unsure = (errors > sizes - _RIGHT_BITS) & targets.any(axis=1, keepdims=True)
        for member, _, column in np.argwhere(unsure & solved[:, None, None]):
            matrix, target = self._given[member], targets[member, :, column]
            answer = solve_with_exact_residuals(
                self._job, matrix, target, self._balanced, self._found, member
            )
            solved[member] &= answer is not None
            solutions[member, :, column] = answer
        return solutions, solved

    def _solve_block(self, targets: Array, out: Array) -> tuple[Array, Array]:
        """Returns the binary exponents of each column's largest entry and largest error."""
        balanced, each = self._balanced, np.arange(len(targets))[:, None]
        row_powers, column_powers = (
            balanced.row_powers[..., None],
            balanced.column_powers[..., None],
        )
        ordered = targets[each, balanced.rows]
        rounded, remainders = ordered.astype(FLOAT64), rounding_remainders(ordered)
        shifts = _largest_powers(rounded, row_powers)
        if remainders is not None:
            remainders = np.ldexp(remainders, row_powers - shifts)
        solutions, errors = self._refine(np.ldexp(rounded, row_powers - shifts), remainders)
        powers = column_powers + shifts
        out[each, balanced.columns] = np.ldexp(solutions, powers)
        bounded = np.isfinite(errors + solutions).all(axis=1, keepdims=True)
        error_powers = np.where(bounded, _largest_powers(errors, powers), -_NO_POWER)
        return _largest_powers(solutions, powers), error_powers

    def _refine(self, targets: Array, remainders: Array | None) -> tuple[Array, Array]:
        """Solutions with B, and a bound on the error of each of their entries.

        A column stops on its own, so that its bits do not depend on the others.
        """
        job, inverses = self._job, self._found.inverses
        solutions = multiply(job, inverses, targets)
        last_steps, last_residuals = np.zeros((2, *targets.shape))
        active = np.repeat(self.regular[:, None, None], targets.shape[2], axis=2)
        for _ in range(_MOST_STEPS):
            job.check()
            residuals = precise_residuals(job, targets, self._balanced.matrices, solutions)
            if remainders is not None:
                residuals += remainders
            if self._remainders is not None:
                residuals -= multiply(job, self._remainders, solutions)
            steps = multiply(job, inverses, residuals)
            np.add(solutions, steps, out=solutions, where=active)
            np.abs(steps, out=last_steps, where=active)
            np.abs(residuals, out=last_residuals, where=active)
            noise, rounding = self._noise(np.abs(solutions) + last_steps), EPSILON * abs(solutions)
            floor = noise + rounding + 2 * multiply(job, self._error_growth, rounding)
            active &= (last_steps > floor).any(axis=1, keepdims=True)
            if not active.any():
                break
        # The product with Y rounds too, but that shrinks with the residual and so sets no floor.
        noise += (
            (targets.shape[1] + 2) * EPSILON * multiply(job, self._inverse_sizes, last_residuals)
        )
        return solutions, noise + self._error_left(last_steps + noise)

    def _noise(self, sizes: Array) -> Array:
        """What the errors in the residuals of solutions of these sizes may add to a step."""
        noise = residual_noise(sizes.shape[1]) * multiply(self._job, self._matrix_sizes, sizes)
        noise += _UNDERFLOW * (1 + sizes.max(axis=1, keepdims=True))
        return multiply(self._job, self._inverse_sizes, noise)

    def _error_left(self, steps: Array) -> Array:
        """Bound the error that steps of these sizes leave. Infinite where no bound is found.

        With G = |I - Y·B|, the error e before a step has e ≤ step + G·e. So any v that has
        step + G·v ≤ v is above e, and the error after the step is at most G·v.
        """
        bounds, candidates = np.full(steps.shape, np.inf), 2 * steps
        open_columns = np.repeat(self.regular[:, None, None], steps.shape[2], axis=2)
        for _ in range(_MOST_WIDENINGS):
            left = multiply(self._job, self._error_growth, candidates)
            holds = (steps + left <= candidates).all(axis=1, keepdims=True)
            np.copyto(bounds, left, where=holds & open_columns)
            open_columns &= ~holds
            if not open_columns.any():
                break
            candidates = 2 * steps + 1.25 * left
        return bounds
