"""`det` and `slogdet`: in floating point where that is enough, and exactly where not.

A determinant is held as a fraction and a power of two, so that nothing overflows on the way.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import FLOAT64, DType, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.exponents import largest_parts, times_power_of_two
from tensorwire.cpu.kernels.linalg.batches import (
    BatchCost,
    Cost,
    MatrixError,
    batch_cost,
    non_finite_error,
    run_batch,
)
from tensorwire.cpu.kernels.linalg.square import retries
from tensorwire.cpu.kernels.linalg.square.determinants.estimates import (
    Determinants,
    estimate,
    estimate_again,
    native_method,
)
from tensorwire.cpu.kernels.linalg.square.determinants.exact import exact_determinants
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import ERROR_LIMIT
from tensorwire.cpu.kernels.linalg.square.stacks import (
    ENTRY_WORK,
    all_finite,
    float64_bytes,
    members,
)

# The float64 copies of a matrix that its first estimate holds, and the numbers that it gives.
_MATRIX_COPIES = 4
_RESULT_BYTES = 16 * FLOAT64.itemsize
# Up to this size, exact arithmetic is about as quick as a second estimate.
_LARGEST_ESTIMATED_ONCE = 12
# A whole determinant is known if its estimated error is under this: a sixteenth of a half.
_SURELY_NEAREST = 1 / 32
_LARGEST_EXACT = 2.0**53 * (1 + 10 * ERROR_LIMIT)
_EXACT_BITS = 54
_SMALLEST_NORMAL = 2.0**-1022


@functools.lru_cache
def _cost(count: int, n: int, dtype: DType) -> Cost:
    """Exact arithmetic is left out of the work, and charged when it turns out to be needed."""
    parts, method = wide_dtype(dtype).itemsize // FLOAT64.itemsize, native_method(n, dtype)
    fast, slow = parts * _MATRIX_COPIES * float64_bytes(n, n), parts * retries.retry_bytes(count, n)
    cost = Cost(
        nbytes=fast + _RESULT_BYTES,
        work=(2 * n**3 / 3 + ENTRY_WORK * n * n) * parts**2,
        # The fast method has freed its memory when the slow ones start.
        fixed_bytes=max(0, slow - fast),
    )
    return method.costing(cost) if method else cost


def costs_of(count: int, n: int, dtype: DType) -> BatchCost:
    return batch_cost(count, _cost(count, n, dtype))


def _whole_members(matrices: Array) -> Array:
    """The positions of the matrices that hold only whole numbers."""
    if matrices.dtype.kind in "iu":
        return np.arange(len(matrices))
    # One entry rules out most matrices of fractions.
    corners = matrices[:, 0, 0]
    possible = np.flatnonzero(corners == np.rint(corners))
    if not len(possible):
        return possible
    chosen = members(matrices, possible)
    return np.asarray(possible[(chosen == np.rint(chosen)).all(axis=(1, 2))])


def _round_whole(matrices: Array, found: Determinants) -> Array:
    """Round the determinants of whole matrices. Returns the positions of those that floating point
    cannot tell from the next whole number, although float64 could hold them."""
    whole = _whole_members(matrices)
    if not len(whole):
        return whole
    values = times_power_of_two(found.fractions[whole], found.powers[whole])
    errors, usable = largest_parts(values) * found.errors[whole], ~found.rejected()[whole]
    known = usable & (errors < _SURELY_NEAREST)
    found.fractions[whole[known]], found.powers[whole[known]] = np.rint(values[known]), 0
    return np.asarray(whole[usable & ~known & (largest_parts(values) <= _LARGEST_EXACT)])


def _first_non_finite(matrices: Array, found: Determinants) -> int | None:
    rejected = np.flatnonzero(found.rejected())
    first = first_true(~all_finite(members(matrices, rejected)))
    return None if first is None else int(rejected[first])


def _make_accurate(job: Job, matrices: Array, found: Determinants, round_whole: bool) -> None:
    """For finite matrices."""
    n = matrices.shape[1]

    def retry(positions: Array, method: Callable[..., Determinants], *options: float) -> None:
        for group in retries.in_groups(job, positions, n):
            found.overwrite(group, method(job, members(matrices, group), *options))

    if n > _LARGEST_ESTIMATED_ONCE:
        retry(np.flatnonzero(found.rejected()), estimate_again)
    if round_whole:
        retry(_round_whole(matrices, found), exact_determinants, _EXACT_BITS)
    retry(np.flatnonzero(found.rejected()), exact_determinants)


def _first_misfit(values: Array, fractions: Array, powers: Array) -> int | None:
    """The first value that overflowed, or that lost a promised digit to underflow."""
    sizes = largest_parts(values)
    if ((sizes >= _SMALLEST_NORMAL) & (sizes < np.inf)).all():
        return None
    lost = np.abs(times_power_of_two(values, -powers) - fractions)
    return first_true(~(lost <= ERROR_LIMIT * np.abs(fractions)))


def _det_of_stack(job: Job, out: Array, matrices: Array) -> None:
    found, final = estimate(job, matrices)
    if final is not None:
        out[...] = final
        return
    if (bad := _first_non_finite(matrices, found)) is not None:
        if bad:
            # An earlier matrix's error comes first.
            _det_of_stack(job, out[:bad], matrices[:bad])
        raise non_finite_error(bad)
    _make_accurate(job, matrices, found, round_whole=True)
    fractions, powers, _ = found
    # Adding 0 turns -0 into 0.
    out[...] = times_power_of_two(fractions, powers) + 0.0
    if (first := _first_misfit(out, fractions, powers)) is not None:
        digits = (powers[first] + math.log2(abs(fractions[first]))) * math.log10(2)
        problem = (
            f"has a determinant of about 1e{digits:.0f}, which float64 cannot hold; "
            "use slogdet, or scale the matrix"
        )
        raise MatrixError(first, "NUMERIC_OVERFLOW", problem)


def _slogdet_of_stack(job: Job, signs: Array, logarithms: Array, matrices: Array) -> None:
    found, final = estimate(job, matrices)
    if final is None:
        if (bad := _first_non_finite(matrices, found)) is not None:
            raise non_finite_error(bad)
        _make_accurate(job, matrices, found, round_whole=False)
    # From [1, 2), so that a determinant of 1 gives exactly 0.
    sizes, exponents = np.frexp(np.abs(found.fractions))
    signs[...] = np.sign(found.fractions) + 0.0
    logarithms[...] = np.log(2 * sizes) + (found.powers + exponents - 1) * math.log(2)


def _run(job: Job, task: Callable[..., None], x: Array, *results: Array) -> None:
    batch = x.shape[:-2]
    run_batch(job, _cost(math.prod(batch), x.shape[-1], x.dtype), task, batch, "x", *results, x)


def det(job: Job, out: Array, x: Array) -> None:
    if x.size:
        _run(job, _det_of_stack, x, out)
    else:
        out[...] = 1


def slogdet(job: Job, signs: Array, logarithms: Array, x: Array) -> None:
    if x.size:
        _run(job, _slogdet_of_stack, x, signs, logarithms)
    else:
        signs[...], logarithms[...] = 1, 0
