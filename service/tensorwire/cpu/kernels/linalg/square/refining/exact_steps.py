"""Refinement with exact residuals, for an answer that is the small difference of huge terms.

The solution and its residual are fractions, so neither precision nor range runs out.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.refining.approximation import Approximation
from tensorwire.cpu.kernels.linalg.square.refining.balancing import Balanced
from tensorwire.cpu.kernels.linalg.square.stacks import multiply
from tensorwire.cpu.kernels.linalg.square.whole_numbers import split_powers_of_two

# A step gains up to 50 bits, so this is many times the range of float64.
_MOST_STEPS = 1000
_TOLERANCE = Fraction(1, 2**56)
# More than a residual can lose by underflow, once its largest entry is about 1.
_UNDERFLOW = 2.0**-900
_TWO = Fraction(2)


def _exact_product(job: Job, matrix: Array, vector: Sequence[Fraction]) -> list[Fraction]:
    """The denominators are all powers of two."""
    denominator = max(value.denominator for value in vector)
    numerators = np.array([int(value * denominator) for value in vector], object)
    products = []
    for row in matrix:
        job.check()
        odd, powers = split_powers_of_two(row)
        used = odd != 0
        lowest = int(powers[used].min())
        terms = odd[used].astype(object) * numerators[used] << (powers[used] - lowest).astype(
            object
        )
        products.append(terms.sum() * _TWO**lowest / denominator)
    return products


def _to_float(value: Fraction) -> float:
    try:
        return float(value)
    except OverflowError:
        return np.inf


def solve_with_exact_residuals(
    job: Job, matrix: Array, target: Array, balanced: Balanced, found: Approximation, member: int
) -> Array | None:
    """Solve for one vector, with the matrix that is `member` of `balanced` and `found`.

    Returns None if the steps ran out.
    """
    rows, columns = balanced.rows[member], balanced.columns[member]
    row_scales = [_TWO**power for power in balanced.row_powers[member].tolist()]
    column_scales = [_TWO**power for power in balanced.column_powers[member].tolist()]
    inverse, weights = found.inverses[member, None], found.weights[member, :, 0]
    # From the weighted norm of a step to the largest unscaled error that was left before it.
    reach = max(Fraction(w) * c for w, c in zip(weights.tolist(), column_scales, strict=True))
    reach /= 1 - Fraction(found.contractions[member])

    ordered = matrix[np.ix_(rows, columns)]
    residual = np.array([Fraction(value) for value in target[rows].tolist()], object)
    solution = np.full(len(rows), Fraction(0), object)
    for _ in range(_MOST_STEPS):
        scaled = residual * row_scales
        largest = np.abs(scaled).max()
        if not largest:
            break
        unit = _TWO ** (largest.numerator.bit_length() - largest.denominator.bit_length())
        rounded = (scaled / unit).astype(float)[None, :, None]
        step_bound = multiply(job, np.abs(inverse), np.abs(rounded) + _UNDERFLOW).ravel()
        norm = max(Fraction(s) / Fraction(w) for s, w in zip(step_bound, weights, strict=True))
        if norm * unit * reach <= _TOLERANCE * np.abs(solution).max():
            break
        steps = zip(multiply(job, inverse, rounded).ravel().tolist(), column_scales, strict=True)
        step = [Fraction(value) * scale * unit for value, scale in steps]
        solution += step
        residual -= _exact_product(job, ordered, step)
    else:
        return None
    answer = np.empty(len(rows))
    answer[columns] = [_to_float(value) for value in solution]
    return answer
