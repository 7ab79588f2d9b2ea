"""Determinants in floating point, each with an estimate of its error."""

import functools
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, DType, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.exponents import largest_parts, times_power_of_two
from tensorwire.cpu.kernels.linalg.square.factoring import lane_lu, padded_lu
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import ERROR_LIMIT, rounding_error
from tensorwire.cpu.kernels.linalg.square.factoring.blocked import (
    LuFactors,
    factor_lu,
    invert_lower,
)
from tensorwire.cpu.kernels.linalg.square.factoring.scaling import Scaled, equilibrate
from tensorwire.cpu.kernels.linalg.square.native_stacks import (
    Method,
    Options,
    method_for,
    run_natively,
)
from tensorwire.cpu.kernels.linalg.square.refining.balancing import balance
from tensorwire.cpu.kernels.linalg.square.refining.residuals import (
    precise_residuals,
    residual_noise,
)
from tensorwire.cpu.kernels.linalg.square.stacks import (
    EPSILON,
    assign_complex,
    members,
    real_columns,
    real_matrices,
    rounding_remainders,
)

# So many fractions can be multiplied without leaving float64's range.
_FACTORS_AT_ONCE = 512


class Determinants(NamedTuple):
    """Each is `fraction * 2**power`."""

    fractions: Array
    # Whole numbers, of any dtype.
    powers: Array
    # Relative to the value. NaN, or over `ERROR_LIMIT`, if the value cannot be used.
    errors: Array

    def rejected(self) -> Array:
        return np.asarray(~(self.errors <= ERROR_LIMIT))

    def overwrite(self, chosen: Array, other: "Determinants") -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[chosen] = theirs


def _split(values: Array) -> tuple[Array, Array]:
    """`np.frexp`, for complex numbers too."""
    powers = np.frexp(largest_parts(values))[1]
    return times_power_of_two(values, -powers), powers


def _scaling_powers(scaled: Scaled) -> Array:
    exponents = np.frexp(scaled.row_scales)[1] + np.frexp(scaled.column_scales)[1] - 2
    return np.asarray(exponents.sum(axis=(1, 2), dtype=INT64))


def _from_factors(scaled: Scaled, factors: LuFactors) -> Determinants:
    n = factors.packed.shape[1]
    pivots, exponents = _split(factors.packed.diagonal(axis1=1, axis2=2))
    fractions, powers = factors.signs, exponents.sum(axis=1, dtype=INT64) - _scaling_powers(scaled)
    for start in range(0, n, _FACTORS_AT_ONCE):
        product = pivots[:, start : start + _FACTORS_AT_ONCE].prod(axis=1)
        fractions, exponents = _split(fractions * product)
        powers += exponents
    errors = rounding_error(factors.inverse_norms(), factors.largest_entries, n)
    errors[np.isinf(scaled.largest_column_scales())] = np.inf
    return Determinants(fractions, powers, errors)


@functools.lru_cache
def native_method(n: int, dtype: DType) -> Method | None:
    functions = padded_lu.determinant, lane_lu.determinants
    return method_for(n, dtype, *functions, lane_lu.scratch_length(n, 0))


def estimate(job: Job, matrices: Array) -> tuple[Determinants, Array | None]:
    """From LU factors, for a stack of any dtype. Also the values, if they are plainly final."""
    count, n, _ = matrices.shape
    if not (method := native_method(n, matrices.dtype)):
        scaled = equilibrate(job, matrices)
        return _from_factors(scaled, factor_lu(job, scaled.matrices)), None
    results = np.empty((4, count))
    rejected = run_natively(job, method, Options(), results, matrices)
    fractions, powers, errors, values = results
    return Determinants(fractions, powers, errors), None if np.count_nonzero(rejected) else values


def _precise_products(job: Job, left: Array, right: Array) -> Array:
    if left.dtype.kind != "c":
        return precise_residuals(job, np.broadcast_to(0.0, right.shape), -left, right)
    products = np.empty(right.shape, right.dtype)
    factors = real_matrices(job, -left), real_columns(job, -right)
    assign_complex(job, products, _precise_products(job, *factors))
    return products


def _estimate_eliminated(job: Job, matrices: Array) -> Determinants:
    """For balanced matrices that are ill conditioned (Ogita's method).

    Multiplying by the computed L⁻¹ changes no determinant, as it is triangular with a unit
    diagonal. In twice the precision, that gives nearly U, which scaling makes well conditioned.
    """
    count, n, _ = matrices.shape
    factors = factor_lu(job, matrices)
    eliminators, signs = invert_lower(job, factors.packed, unit_diagonal=True), factors.signs
    ordered = matrices.mT[np.arange(count)[:, None], factors.order]
    del factors
    scaled = equilibrate(job, _precise_products(job, eliminators, ordered))
    terms = np.abs(eliminators).sum(axis=2, keepdims=True) * scaled.row_scales
    noise = residual_noise(n) * terms.max(axis=(1, 2)) * scaled.largest_column_scales()
    fractions, powers, errors = _from_factors(scaled, factor_lu(job, scaled.matrices))
    return Determinants(fractions * signs, powers, errors * (1 + noise / EPSILON))


def _signs_of(orders: Array) -> Array:
    inversions = np.triu(orders[:, :, None] > orders[:, None, :]).sum(axis=(1, 2))
    return np.asarray(1 - 2 * (inversions % 2))


def estimate_again(job: Job, matrices: Array) -> Determinants:
    """For finite matrices that are badly scaled, triangular in blocks, or ill conditioned."""
    balanced = balance(job, matrices.astype(wide_dtype(matrices.dtype), copy=False))
    # Only the blocks on the diagonal count, and the others could only harm the estimate.
    blocks = balanced.matrices
    blocks[balanced.blocks[:, :, None] != balanced.blocks[:, None, :]] = 0
    found, _ = estimate(job, blocks)
    found.overwrite(~balanced.has_full_pattern(), Determinants(*np.zeros(3)))
    hard = found.rejected()
    if (remainders := rounding_remainders(matrices)) is not None:
        hard &= ~remainders.any(axis=(1, 2))
    if hard.any():
        found.overwrite(hard, _estimate_eliminated(job, members(blocks, hard)))
    signs = _signs_of(balanced.rows) * _signs_of(balanced.columns)
    scaling = (balanced.row_powers + balanced.column_powers).sum(axis=1, dtype=INT64)
    return Determinants(found.fractions * signs, found.powers - scaling, found.errors)
