"""Exact determinants, rounded once.

Scaling its rows and columns by powers of two makes a matrix whole. Its determinant is then found
modulo enough primes to tell it from every other number within Hadamard's bound.
"""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, INT64, UINT64
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.determinants import modular
from tensorwire.cpu.kernels.linalg.square.determinants.estimates import Determinants
from tensorwire.cpu.kernels.linalg.square.whole_numbers import split_powers_of_two
from tensorwire.errors import TensorwireError

_PURPOSE = "The exact arithmetic that a singular or nearly singular matrix needs"
# Above the power of two of any float64.
_NO_SHIFT = 1 << 20
# Less work than this for each prime is not worth handing to another thread.
_LEAST_SHARED_WORK = 3e7
# Each prime that is under way holds a copy of the matrix.
_MOST_AT_ONCE = 6


def _as_whole_numbers(matrices: Array) -> tuple[Array, Array, Array]:
    """`integers` and `shifts` for `modular`, and the power of two taken out of each determinant."""
    if matrices.dtype == UINT64:
        parts = np.stack([matrices & 1, matrices >> 1], axis=3)
    elif matrices.dtype.kind == "c":
        parts = np.stack([matrices.real, matrices.imag], axis=3)
    else:
        parts = matrices[..., None]
    integers, shifts = split_powers_of_two(parts)
    integers, powers = integers.astype(INT64, copy=False), np.zeros(len(matrices), INT64)
    zeros = integers == 0
    if matrices.dtype.kind not in "iu":
        for axes in ((2, 3), (1, 3)):
            shifts[zeros] = _NO_SHIFT
            lowest = shifts.min(axis=axes, keepdims=True)
            shifts -= lowest
            powers += lowest.sum(axis=(1, 2, 3))
        shifts[zeros] = 0
    return integers, shifts, powers


def _hadamard_bits(integers: Array, shifts: Array) -> Array:
    """Log₂ of the product of the rows' lengths, or of the columns' if that is less."""
    sizes = np.log2(np.abs(integers.astype(FLOAT64)))
    # With two parts, the second may count double.
    sizes += shifts + (integers.shape[3] - 1) * 2
    bounds = []
    for axes in ((2, 3), (1, 3)):
        largest = sizes.max(axis=axes, keepdims=True).clip(0)
        squares = np.exp2(2 * (sizes - largest)).sum(axis=axes, keepdims=True)
        bounds.append((largest + np.log2(squares) / 2).sum(axis=(1, 2, 3)))
    return np.asarray(np.minimum(*bounds).clip(0))


def _residues(job: Job, integers: Array, shifts: Array, prime: int, is_complex: bool) -> Array:
    """Each determinant's real part modulo `prime`, and its imaginary part if it has one."""
    if not is_complex:
        return modular.determinants_modulo(job, integers, shifts, prime, 2)[:, None]
    # Either square root of -1 may stand for i. They give real ± root·imaginary.
    root, half = modular.root_of_minus_one(prime), (prime + 1) // 2
    plus, minus = (
        modular.determinants_modulo(job, integers, shifts, prime, i) for i in (root, -root)
    )
    return np.stack(
        [(plus + minus) * half % prime, (minus - plus) * half % prime * root % prime], 1
    )


def _combine(job: Job, residues: list[Array], primes: list[int]) -> Array:
    """The Python integers nearest 0 that have these residues (the Chinese remainder theorem)."""
    modulus, total = math.prod(primes), np.zeros(residues[0].shape, object)
    for residue, prime in zip(residues, primes, strict=True):
        job.check()
        others = modulus // prime
        total += (residue * pow(others, -1, prime) % prime).astype(object) * others
    return np.asarray((total + modulus // 2) % modulus - modulus // 2)


def _has_repeated_line(matrix: Array) -> bool:
    """The commonest reason for a large matrix to be singular, and quick to see."""
    return any(len({line.tobytes() for line in lines}) < len(lines) for lines in (matrix, matrix.T))


def exact_determinants(job: Job, matrices: Array, most_bits: float = math.inf) -> Determinants:
    """Of finite matrices. Those that are whole may be known to be under `2**most_bits`."""
    count, n, _ = matrices.shape
    if count == 1 and _has_repeated_line(matrices[0]):
        return Determinants(*np.zeros((3, 1)))
    is_complex = matrices.dtype.kind == "c"
    integers, shifts, powers = _as_whole_numbers(matrices)
    # One bit more for the sign, and one for rounding in the bound.
    bits = min(_hadamard_bits(integers, shifts).max(), most_bits) + 2
    needed, work = math.ceil(bits / modular.PRIME_BITS), count * modular.work_per_prime(n)
    job.charge(needed * work * (1 + is_complex), _PURPOSE)
    primes = modular.primes()[:needed].tolist()
    if len(primes) < needed:
        detail = f"{_PURPOSE} would take more digits than the service can keep."
        raise TensorwireError("LIMIT_EXCEEDED", detail, "/x", {"limit": len(primes), "got": needed})

    residues: list[Array] = [np.empty(0)] * needed
    tasks = min(needed, _MOST_AT_ONCE) if work >= _LEAST_SHARED_WORK else 1

    def task(first: int) -> None:
        for index in range(first, needed, tasks):
            residues[index] = _residues(job, integers, shifts, primes[index], is_complex)

    job.split(tasks, task)
    values = _combine(job, residues, primes)
    lengths = np.asarray(np.frompyfunc(int.bit_length, 1, 1)(values)).max(axis=1, keepdims=True)
    fractions = (values / (1 << lengths)).astype(FLOAT64)
    if is_complex:
        fractions = fractions.view(np.complex128)
    return Determinants(fractions[:, 0], powers + lengths[:, 0].astype(INT64), np.zeros(count))
