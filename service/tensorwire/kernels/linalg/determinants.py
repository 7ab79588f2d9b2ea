"""Determinants as a fraction and a power of two, so that nothing overflows on the way."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.kernels.linalg import blas, lapack
from tensorwire.kernels.linalg.balancing import balance

_LARGEST_BATCHED = 12
_LARGEST_POWER = 1 << 20


def _by_elimination(matrices: Array) -> tuple[Array, Array]:
    """Factors whose product is the determinant, and the largest entry that they led to."""
    count, n, _ = matrices.shape
    if n > _LARGEST_BATCHED:
        matrices = matrices.mT.copy().mT
        swaps = np.array([blas.factor(matrix) for matrix in matrices])
    else:
        matrices, swaps, each = matrices.copy(), np.empty((count, n), int), np.arange(count)
        for k in range(n):
            swaps[:, k] = chosen = k + np.abs(matrices[:, k:, k]).argmax(axis=1)
            row = matrices[each, chosen]
            matrices[each, chosen], matrices[:, k] = matrices[:, k], row
            factors = matrices[:, k + 1 :, k] / np.where(row[:, k], row[:, k], 1)[:, None]
            matrices[:, k + 1 :, k + 1 :] -= factors[:, :, None] * row[:, None, k + 1 :]
    pivots = matrices.diagonal(axis1=1, axis2=2) * np.where(swaps == np.arange(n), 1, -1)
    return pivots, np.abs(matrices).max(axis=(1, 2))


def _by_reflections(matrices: Array) -> Array:
    """Through QR, in which nothing grows."""
    packed, reflected = lapack.reflect(matrices)
    return np.asarray(packed.diagonal(axis1=1, axis2=2) * np.where(reflected, -1, 1))


def _inversions(orders: Array) -> Array:
    return np.asarray(np.triu(orders[:, :, None] > orders[:, None, :]).sum(axis=(1, 2)))


def determinants(job: Job, matrices: Array) -> tuple[Array, Array]:
    """Of a stack of finite float64 matrices."""
    count, n, _ = matrices.shape
    if not matrices.size:
        return np.ones(count), np.zeros(count, np.int32)
    scaled, rows, columns, row_powers, column_powers = balance(job, matrices)
    factors, growth = _by_elimination(scaled)
    if (grown := ~(growth <= 8 + n)).any():
        factors[grown] = _by_reflections(scaled[grown])
    factors, exponents = np.frexp(factors)
    powers = exponents.sum(axis=1) - row_powers.sum(axis=1) - column_powers.sum(axis=1)
    signs = (-1.0) ** (_inversions(rows) + _inversions(columns))
    fractions = signs * scaled.diagonal(axis1=1, axis2=2).all(axis=1)
    for start in range(0, n, 512):
        fractions, exponents = np.frexp(fractions * factors[:, start : start + 512].prod(axis=1))
        powers += exponents
    return fractions, powers.clip(-_LARGEST_POWER, _LARGEST_POWER).astype(np.int32)
