"""Hard square matrices, and their inverses and determinants by exact arithmetic."""

import math
from fractions import Fraction

import numpy as np


def fractions_of(values):
    values = np.asarray(values)
    exact = values if values.dtype.kind in "iuO" else values.astype("f8")
    return np.frompyfunc(Fraction, 1, 1)(exact.astype(object))


def eliminate_exactly(matrix, targets):
    """The determinant, and the solutions if that is not 0. Bareiss's method keeps all whole."""
    n, rows = len(matrix), np.hstack([fractions_of(matrix), fractions_of(targets)])
    scales = [max(value.denominator for value in row) for row in rows]
    rows = np.frompyfunc(int, 1, 1)(rows * np.array(scales, object)[:, None])
    sign = previous = 1
    for k in range(n):
        chosen = next((i for i in range(k, n) if rows[i, k]), None)
        if chosen is None:
            return Fraction(0), None
        if chosen != k:
            rows[[k, chosen]], sign = rows[[chosen, k]], -sign
        pivot_row = rows[k].copy()
        rows = (rows * pivot_row[k] - rows[:, k, None] * pivot_row) // previous
        rows[k], previous = pivot_row, pivot_row[k]
    return Fraction(sign * previous, math.prod(scales)), rows[:, n:] / Fraction(previous)


def exact_determinant(matrix):
    return eliminate_exactly(matrix, np.zeros((len(matrix), 0)))[0]


def rotations(random, *shape):
    return np.linalg.qr(random.standard_normal(shape)).Q


def hilbert(n):
    return 1 / (np.add.outer(range(n), range(n)) + 1)


def steep(n, slope):
    return np.eye(n) + np.triu(np.full((n, n), slope), 1)


def kahan(n, angle):
    return np.sin(angle) ** np.arange(n)[:, None] * steep(n, -np.cos(angle))


def with_condition(random, n, condition, symmetric=False):
    left, right = rotations(random, 2, n, n)
    x = (left * np.geomspace(1, 1 / condition, n)) @ (left.T if symmetric else right)
    return (x + x.T) / 2 if symmetric else x


def badly_scaled(random, n, most_power):
    core = random.standard_normal((n, n)) * (random.random((n, n)) < random.uniform(0.2, 1.5))
    rows, columns = 2.0 ** random.integers(-most_power, most_power + 1, (2, n, 1))
    return (core + np.eye(n)[random.permutation(n)]) * rows * columns.T


def low_rank(random, n, largest):
    rank = random.integers(max(1, n - 2), n)
    left, right = random.integers(-largest, largest + 1, (2, n, rank))
    return left @ right.T


def gram(random, n, largest):
    factor = random.integers(-largest, largest + 1, (n, n - 1))
    return factor @ factor.T


def from_triangles(random, n, diagonal):
    """A dense whole matrix whose determinant is the product of `diagonal`, padded with ones."""
    lower, upper = random.integers(-1, 2, (2, n, n))
    pivots = np.concatenate([np.ones(n - len(diagonal), int), diagonal])
    return (np.tril(lower, -1) + np.eye(n, dtype=int)) @ (np.triu(upper, 1) + np.diag(pivots))


# Each takes a generator, a size, and the `finfo` of the dtype that the matrix will be rounded to.
FAMILIES = {
    "hilbert": lambda random, n, info: hilbert(n),
    "vandermonde": lambda random, n, info: np.vander(random.uniform(-0.3, 1.2, n)),
    "kahan": lambda random, n, info: kahan(n, random.uniform(0.2, 1.4)),
    "steep": lambda random, n, info: steep(n, 10 ** random.uniform(0, info.nmant / 8)),
    "conditioned": lambda random, n, info: with_condition(
        random, n, 2 ** (random.uniform(0.3, 1.1) * info.nmant)
    ),
    "scaled": lambda random, n, info: badly_scaled(random, n, random.integers(info.maxexp // 3)),
    "low rank": lambda random, n, info: low_rank(random, n, 2 ** (info.nmant // 2 - 2)),
    "gram": lambda random, n, info: gram(random, n, 2 ** (info.nmant // 2 - 2)),
}
