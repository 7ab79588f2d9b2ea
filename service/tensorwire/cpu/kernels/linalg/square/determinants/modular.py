"""Determinants of whole numbers modulo primes.

A residue is a float64 between -p/2 and p/2, with p under 2²³. So hundreds of products add up
without rounding, and the inner loop is a plain multiply and add.
"""

import functools
import math

import numpy as np
from numba import float64, int64

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.numba.compiler import helper, inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import Pointer, lane_count, load, multiply_add, start_of, store

# Every prime is above 2 to this power.
PRIME_BITS = 22
_STEPS_BETWEEN_REDUCTIONS = 256
# Adding this to a smaller float64 rounds it to a whole number.
_ROUNDER = 1.5 * 2.0**52
# Zeros after each row, so that a vector may start at any of its entries.
_PADDING = 8
_STEPS_PER_CALL = 1 << 23


@functools.cache
def primes() -> Array:
    """Largest first. All are 1 modulo 4, so that -1 has a square root."""
    low = 1 << PRIME_BITS
    candidates = np.arange(low + 1, 2 * low, 4, dtype=np.int32)
    is_prime = np.ones(len(candidates), bool)
    for divisor in range(3, math.isqrt(2 * low) + 1, 2):
        is_prime[-(low + 1) * pow(4, -1, divisor) % divisor :: divisor] = False
    return np.asarray(candidates[is_prime][::-1])


def root_of_minus_one(prime: int) -> int:
    roots = (pow(base, prime // 4, prime) for base in range(2, prime))
    return next(root for root in roots if root * root % prime == prime - 1)


@inlined
def _reduced(value: float, prime: float) -> float:
    return value - prime * (value * (1 / prime) + _ROUNDER - _ROUNDER)


@helper
def _reduce_row(row: Pointer, start: int, stop: int, factor: float, prime: float) -> None:
    for j in range(start, stop):
        row[j] = _reduced(_reduced(row[j], prime) * factor, prime)


@inlined
def _reciprocal(value: float, prime: float) -> float:
    """By Euclid's algorithm, with the nearest quotients."""
    remainder, next_remainder, multiple, next_multiple = prime, value, 0.0, 1.0
    while next_remainder:
        quotient = remainder / next_remainder + _ROUNDER - _ROUNDER
        remainder, next_remainder = next_remainder, remainder - quotient * next_remainder
        multiple, next_multiple = next_multiple, multiple - quotient * next_multiple
    return multiple * remainder


@kernel((reads(int64, 4), reads(int64, 4), writes(float64, 3), writes(float64), int64, float64))
def _take_residues(
    integers: Array, shifts: Array, out: Array, powers: Array, prime: int, unit: float
) -> None:
    """An entry is `integers << shifts` of its first part, plus `unit` times that of any second."""
    count, n, _, parts = integers.shape
    modulus, powers[0] = float(prime), 1
    for shift in range(1, len(powers)):
        powers[shift] = _reduced(2 * powers[shift - 1], modulus)
    for member in range(count):
        for i in range(n):
            for j in range(n):
                value = 0.0
                for part in range(parts - 1, -1, -1):
                    term = integers[member, i, j, part] % prime * powers[shifts[member, i, j, part]]
                    value = _reduced(value * unit + term, modulus)
                out[member, i, j] = value


@inlined
def _eliminate_row(a: Pointer, n: int, pitch: int, i: int, prime: float) -> float:
    """Clear row `i` with those above it, and give it a pivot of 1.

    Returns what that divided the determinant by, which is 0 if no pivot is left.
    """
    row, lanes = a + i * pitch, lane_count(a)
    for k in range(i):
        factor, above, j = _reduced(row[k], prime), a + k * pitch, (k + 1) // lanes * lanes
        while factor and j < n:
            store(row + j, multiply_add(load(above + j), -factor, load(row + j)))
            j += lanes
        if (k + 1) % _STEPS_BETWEEN_REDUCTIONS == 0:
            _reduce_row(row, k, n, 1.0, prime)
    chosen = i
    while chosen < n and not _reduced(row[chosen], prime):
        chosen += 1
    if chosen == n:
        return 0.0
    pivot = _reduced(row[chosen], prime)
    if chosen != i:
        for other in range(n):
            line = a + other * pitch
            line[i], line[chosen] = line[chosen], line[i]
    if i + 1 < n:
        _reduce_row(row, max(0, i - lanes), n, _reciprocal(pivot, prime), prime)
    return pivot if chosen == i else -pivot


@kernel((writes(float64, 3), writes(float64), float64, int64, int64))
def _eliminate(residues: Array, determinants: Array, prime: float, start: int, stop: int) -> None:
    """Eliminate rows `start:stop`, and multiply `determinants` by their pivots."""
    count, n, pitch = residues.shape
    for member in range(count):
        for i in range(start, stop):
            if determinants[member]:
                pivot = _eliminate_row(start_of(residues) + member * n * pitch, n, pitch, i, prime)
                determinants[member] = _reduced(determinants[member] * pivot, prime)


def work_per_prime(n: int) -> float:
    """In the units of `Kernel.work`."""
    return 3 * n**3 + 300 * n * n + 3000 * n


def determinants_modulo(job: Job, integers: Array, shifts: Array, prime: int, unit: int) -> Array:
    """Of a stack `[count, n, n, parts]`, as `_take_residues` reads it."""
    count, n, _, _ = integers.shape
    residues, determinants = np.zeros((count, n, n + _PADDING)), np.ones(count)
    _take_residues(integers, shifts, residues, np.empty(shifts.max() + 1), prime, unit)
    step = max(1, _STEPS_PER_CALL // (count * n * n))
    for start in range(0, n, step):
        job.check()
        _eliminate(residues, determinants, prime, start, min(n, start + step))
    return determinants.astype(np.int64)
