"""Determinants as a fraction and a power of two, so that nothing overflows on the way."""

import numpy as np

from tensorwire.kernels import blas
from tensorwire.tensor import Array

_LARGEST_BATCHED = 12
_ZERO_POWER = -(1 << 20)


def _scale(matrices: Array) -> Array:
    """Scale rows, then columns, to like size in place. Returns the power of two taken out."""
    powers = np.where(matrices == 0, _ZERO_POWER, np.frexp(matrices)[1])
    rows = powers.max(axis=2, keepdims=True, initial=_ZERO_POWER)
    columns = (powers - rows).max(axis=1, keepdims=True, initial=_ZERO_POWER)
    np.ldexp(matrices, -(rows + columns), out=matrices)
    return np.asarray(rows.sum(axis=(1, 2)) + columns.sum(axis=(1, 2)))


def _signed_pivots(matrices: Array) -> Array:
    count, n, _ = matrices.shape
    if n > _LARGEST_BATCHED:
        swaps = np.array([blas.factor(matrix.T) for matrix in matrices]).reshape(count, n)
    else:
        swaps, each = np.empty((count, n), int), np.arange(count)
        for k in range(n):
            swaps[:, k] = chosen = k + np.abs(matrices[:, k:, k]).argmax(axis=1)
            row = matrices[each, chosen]
            matrices[each, chosen], matrices[:, k] = matrices[:, k], row
            factors = matrices[:, k + 1 :, k] / np.where(row[:, k], row[:, k], 1)[:, None]
            matrices[:, k + 1 :, k + 1 :] -= factors[:, :, None] * row[:, None, k + 1 :]
    return np.asarray(matrices.diagonal(axis1=1, axis2=2) * np.where(swaps == np.arange(n), 1, -1))


def determinants(matrices: Array) -> tuple[Array, Array]:
    """Overwrites the float64 stack."""
    powers = _scale(matrices)
    pivots, exponents = np.frexp(_signed_pivots(matrices))
    powers += exponents.sum(axis=1)
    fractions = np.ones(len(matrices))
    for start in range(0, pivots.shape[1], 512):
        fractions, exponents = np.frexp(fractions * pivots[:, start : start + 512].prod(axis=1))
        powers += exponents
    return fractions, powers.clip(_ZERO_POWER, -_ZERO_POWER).astype(np.int32)
