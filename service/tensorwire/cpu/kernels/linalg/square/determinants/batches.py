"""`det` and `slogdet` of a batch: in floating point where that is enough, and exactly where not."""

import math
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import DType, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.linalg.square import costs
from tensorwire.cpu.kernels.linalg.square.determinants.estimates import (
    LARGEST_IN_LANES,
    Determinants,
    estimate,
    estimate_again,
)
from tensorwire.cpu.kernels.linalg.square.determinants.exact import exact_determinants
from tensorwire.cpu.kernels.linalg.square.factoring import lane_lu
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import ERROR_LIMIT
from tensorwire.cpu.kernels.linalg.square.faults import matrix_error, non_finite_error
from tensorwire.cpu.kernels.linalg.square.stacks import all_finite, members, sizes_of

_TASK_ELEMENTS = 1 << 17
# Up to this size, exact arithmetic is about as quick as a second estimate.
_LARGEST_ESTIMATED_ONCE = 12
# A whole determinant is known if its estimated error is under this: a sixteenth of a half.
_SURELY_NEAREST = 1 / 32
_LARGEST_EXACT = 2.0**53 * (1 + 10 * ERROR_LIMIT)
_EXACT_BITS = 54
_SMALLEST_NORMAL = 2.0**-1022
# Past the range of float64 either way, and within the int32 that `ldexp` is quick with.
_LARGEST_POWER = 1 << 20


def _matrices_per_task(n: int) -> int:
    return costs.in_whole_groups(_TASK_ELEMENTS // (n * n + 12))


def costs_of(count: int, n: int, dtype: DType) -> costs.Costs:
    """Exact arithmetic is left out of the work, and charged when it turns out to be needed."""
    step, parts = _matrices_per_task(n), wide_dtype(dtype).itemsize // 8
    at_once = min(count, step)
    in_lanes = 8 * lane_lu.room_length(min(n, LARGEST_IN_LANES), 0)
    fast = 32 * at_once * (n + 2) ** 2
    return costs.Costs(
        scratch_bytes=0,
        task_bytes=in_lanes + 128 * at_once + parts * max(fast, costs.redo_bytes(at_once, n)),
        tasks=-(-count // step),
        work=count * (2 * n**3 / 3 + 256 * n * n) * parts**2,
    )


def _values_of(fractions: Array, powers: Array) -> Array:
    return times_power_of_two(
        fractions, powers.clip(-_LARGEST_POWER, _LARGEST_POWER).astype(np.int32)
    )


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
    values = _values_of(found.fractions[whole], found.powers[whole])
    errors, usable = sizes_of(values) * found.errors[whole], ~found.unsure()[whole]
    known = usable & (errors < _SURELY_NEAREST)
    found.fractions[whole[known]], found.powers[whole[known]] = np.rint(values[known]), 0
    return np.asarray(whole[usable & ~known & (sizes_of(values) <= _LARGEST_EXACT)])


def _settle(job: Job, matrices: Array, found: Determinants, whole_exactly: bool) -> int | None:
    """Make every determinant accurate, up to the first matrix that is not finite, if any is.

    Returns the position of that one.
    """
    n, unsure, first_bad = matrices.shape[1], np.flatnonzero(found.unsure()), None
    if len(unsure) and (place := first_true(~all_finite(members(matrices, unsure)))) is not None:
        first_bad, unsure = int(unsure[place]), unsure[:place]

    def redo(positions: Array, method: Callable[[Array], Determinants]) -> None:
        step = costs.redone_at_once(n)
        for start in range(0, len(positions), step):
            job.check()
            chosen = positions[start : start + step]
            found.overwrite(chosen, method(members(matrices, chosen)))

    if n > _LARGEST_ESTIMATED_ONCE and len(unsure):
        redo(unsure, lambda stack: estimate_again(job, stack))
        unsure = unsure[found.unsure()[unsure]]
    if whole_exactly:
        redo(
            _round_whole(matrices, found), lambda stack: exact_determinants(job, stack, _EXACT_BITS)
        )
    redo(unsure, lambda stack: exact_determinants(job, stack))
    return first_bad


def _for_each_task(
    job: Job, x: Array, write: Callable[[slice, Array, Array], None], values: Array | None = None
) -> None:
    """Call `write(positions, fractions, powers)` for the whole batch.

    If `values` are wanted, whole ones are made exact, and plain ones go straight there instead.
    """
    count, n = math.prod(x.shape[:-2]), x.shape[-1]
    if not n:
        write(slice(0, count), np.ones(count), np.zeros(count))
        return
    matrices = x.reshape(count, n, n)

    def task(start: int, stop: int) -> None:
        found, final = estimate(job, matrices[start:stop])
        if final is not None and values is not None:
            values[start:stop] = final
            return
        first_bad = _settle(job, matrices[start:stop], found, whole_exactly=values is not None)
        good = stop - start if first_bad is None else first_bad
        write(slice(start, start + good), found.fractions[:good], found.powers[:good])
        if first_bad is not None:
            raise non_finite_error(start + first_bad, x.shape[:-2])

    job.split_range(count, _matrices_per_task(n), task)


def _first_misfit(values: Array, fractions: Array, powers: Array) -> int | None:
    """The first value that overflowed, or that lost a promised digit to underflow."""
    sizes = sizes_of(values)
    if ((sizes >= _SMALLEST_NORMAL) & (sizes < np.inf)).all():
        return None
    lost = np.abs(_values_of(values, -powers) - fractions)
    return first_true(~(lost <= ERROR_LIMIT * np.abs(fractions)))


def det(job: Job, out: Array, x: Array) -> None:
    def write(positions: slice, fractions: Array, powers: Array) -> None:
        # Adding 0 turns -0 into 0.
        out.reshape(-1)[positions] = values = _values_of(fractions, powers) + 0.0
        if (first := _first_misfit(values, fractions, powers)) is not None:
            size = (
                f"about 1e{(powers[first] + math.log2(abs(fractions[first]))) * math.log10(2):.0f}"
            )
            problem = (
                f"{{matrix}} has a determinant of {size}, which float64 cannot hold; "
                "use slogdet, or scale the matrix."
            )
            raise matrix_error("NUMERIC_OVERFLOW", problem, positions.start + first, x.shape[:-2])

    _for_each_task(job, x, write, values=out.reshape(-1))


def slogdet(job: Job, signs: Array, logarithms: Array, x: Array) -> None:
    def write(positions: slice, fractions: Array, powers: Array) -> None:
        # From [1, 2), so that a determinant of 1 gives exactly 0.
        sizes, exponents = np.frexp(np.abs(fractions))
        signs.reshape(-1)[positions] = np.sign(fractions) + 0.0
        logarithms.reshape(-1)[positions] = np.log(2 * sizes) + (powers + exponents - 1) * math.log(
            2
        )

    _for_each_task(job, x, write)
