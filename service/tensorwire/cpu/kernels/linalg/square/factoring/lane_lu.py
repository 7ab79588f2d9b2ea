"""Solutions and determinants of small matrices by LU factors, one matrix to a SIMD lane."""

import math
from typing import Any, NamedTuple

from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    ERROR_LIMIT,
    LARGEST_COLUMN_SCALE,
    SMALLEST_SOLUTION,
)
from tensorwire.cpu.kernels.linalg.square.factoring.lane_triangles import (
    clearly_regular,
    estimate_inverse_norm,
    rounding_error,
    substitute,
)
from tensorwire.cpu.kernels.linalg.square.lanes import (
    EVERY_LANE,
    LANES,
    find_scales,
    load_group,
    other_lanes,
    prefetch_group,
    store_group,
    swap_in_pivot,
)
from tensorwire.cpu.kernels.linalg.square.native_stacks import doubles_at, frame_at
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON
from tensorwire.cpu.kernels.linalg.square.vector_math import (
    LARGEST_POWER,
    power_of_two,
    square_root,
    subtract_product,
    times_pivot,
)
from tensorwire.cpu.numba.compiler import c_function, helper, inlined
from tensorwire.cpu.numba.simd import (
    Pointer,
    Vector,
    as_vectors,
    larger,
    mask_bits,
    multiply_add,
    select,
    splat,
    store_first,
    swap_lanes,
)

# With more vector operations than this, a lone system would be quicker on LAPACK than in one lane.
_MOST_OPERATIONS = 800_000
# A larger bound on ‖B⁻¹‖ might keep a float32 matrix from being clearly regular.
_LARGEST_USEFUL_BOUND = 2.0**14
# Every float64 from here on is whole, so adding it rounds a smaller one.
_ALL_WHOLE = 2.0**52
# A matrix of more rows is factored so many columns at a time, which spares most of its stores.
_LARGEST_WITHOUT_PANELS, _PANEL = 12, 4
# Of a `_Workspace`.
_COLUMNS = 7


class _Workspace(NamedTuple):
    """The parts of the scratch: two matrices, then columns. All point at vectors."""

    n: int
    factors: Pointer
    scaled: Pointer
    row_scales: Pointer
    column_scales: Pointer
    pivot_rows: Pointer
    # The reciprocals of the diagonals of L and U.
    ones: Pointer
    reciprocals: Pointer
    solution: Pointer
    step: Pointer


def suits(n: Any, columns: Any) -> Any:
    """This and `scratch_length` take integers, or an assembler's."""
    thrice_the_operations = n * n * n + (n + 3) * (n + 3) * columns * 6
    return thrice_the_operations <= 3 * _MOST_OPERATIONS


def scratch_length(n: Any, columns: Any) -> Any:
    """The float64 elements of a `_Workspace`, a group of right-hand sides, and the spare."""
    # `load_group` may write a square of vectors past a group, or past the spare.
    factors, rhs, spare = n * n + LANES, n * columns + LANES, n * (n + columns) + LANES
    return (factors + n * n + n * _COLUMNS + rhs + spare) * LANES


@inlined
def _lay_out(scratch: Pointer, n: int) -> tuple[_Workspace, Pointer]:
    """Also returns where the rest of the scratch starts."""
    first_column = 2 * n * n + LANES
    columns = as_vectors(scratch) + first_column
    work = _Workspace(
        n,
        factors=as_vectors(scratch),
        scaled=as_vectors(scratch) + (n * n + LANES),
        row_scales=columns,
        column_scales=columns + n,
        pivot_rows=columns + 2 * n,
        ones=columns + 3 * n,
        reciprocals=columns + 4 * n,
        solution=columns + 5 * n,
        step=columns + 6 * n,
    )
    for i in range(n):
        work.ones[i] = splat(1, scratch)
    return work, scratch + (first_column + _COLUMNS * n) * LANES


@inlined
def _scale(work: _Workspace) -> tuple[Vector, Vector]:
    """Turn the matrix into B, and keep a copy. Returns ‖B‖ and the largest scale of a column."""
    n, a = work.n, work.factors
    find_scales(a, n, work.row_scales, work.column_scales)
    squares = largest_scale = zero = splat(0, a[0])
    for i in range(n):
        row_squares = zero
        for j in range(n):
            value = a[i * n + j] * work.row_scales[i] * work.column_scales[j]
            a[i * n + j] = work.scaled[i * n + j] = value
            row_squares = multiply_add(value, value, row_squares)
        squares, largest_scale = squares + row_squares, larger(work.column_scales[i], largest_scale)
    return square_root(squares), largest_scale


@helper
def _apply_panel(a: Pointer, n: int, first: int) -> None:
    """Eliminate with `_PANEL` pivots from `first` on, in the columns after theirs."""
    stop, pivots, zero = first + _PANEL, a + first * n, splat(0, a[0])
    for k in range(first, stop):
        for i in range(k + 1, stop):
            factor = zero - a[i * n + k]
            for j in range(stop, n):
                a[i * n + j] = multiply_add(a[k * n + j], factor, a[i * n + j])
    for i in range(stop, n):
        row = a + i * n
        own = row + first
        factors = zero - own[0], zero - own[1], zero - own[2], zero - own[3]
        for j in range(stop, n):
            entry = row[j]
            for c in range(_PANEL):
                entry = multiply_add(pivots[c * n + j], factors[c], entry)
            row[j] = entry


@inlined
def _factor(work: _Workspace) -> Vector:
    """Turn B into L and U. Returns the largest entry of U."""
    n, a = work.n, work.factors
    zero, one = splat(0, a[0]), splat(1, a[0])
    largest, first = one, 0
    while first < n:
        stop = first + _PANEL if n - first > _LARGEST_WITHOUT_PANELS else n
        for k in range(first, stop):
            work.pivot_rows[k] = swap_in_pivot(a, n, k)
            pivot_row = a + k * n
            work.reciprocals[k] = reciprocal = one / pivot_row[k]
            for i in range(k + 1, n):
                row = a + i * n
                row[k] = row[k] * reciprocal
                factor = zero - row[k]
                for j in range(k + 1, stop):
                    row[j] = multiply_add(pivot_row[j], factor, row[j])
        if stop < n:
            _apply_panel(a, n, first)
        for k in range(first, stop):
            for j in range(k, n):
                largest = larger(abs(a[k * n + j]), largest)
        first = stop
    return largest


@inlined
def _inverse_norm(work: _Workspace, norm: Vector) -> Vector:
    """‖B⁻¹‖: a bound from the determinant where that is small, or else an estimate.

    All singular values but the smallest have a product under that of their root mean square.
    """
    n = work.n
    typical = norm * (1 / math.sqrt(max(1, n - 1)))
    bound = abs(work.reciprocals[0]) * math.sqrt(n)
    for k in range(1, n):
        bound = bound * (typical * abs(work.reciprocals[k]))
    small = bound <= _LARGEST_USEFUL_BOUND
    if mask_bits(small) == EVERY_LANE:
        return bound
    estimate = estimate_inverse_norm(work.factors, n, work.ones, work.reciprocals, work.step)
    return select(small, bound, estimate)


@inlined
def _determinant(work: _Workspace) -> tuple[Vector, Vector]:
    """Of the matrix as given: a fraction, and a power of two."""
    n, fraction, power = work.n, work.ones[0], splat(0, work.ones[0])
    for k in range(n):
        pivot = work.factors[k * n + k]
        pivot = select(work.pivot_rows[k] == k, pivot, pivot * -1.0)
        scales = work.row_scales[k], work.column_scales[k]
        fraction, power = times_pivot(fraction, power, pivot, *scales)
    return fraction, power


@inlined
def _whole_lanes(a: Pointer, size: int) -> int:
    """The bits of the matrices that hold only whole numbers."""
    whole = EVERY_LANE
    for entry in range(size):
        value = abs(a[entry])
        whole &= mask_bits((value + _ALL_WHOLE - _ALL_WHOLE == value) | (value >= _ALL_WHOLE))
        if not whole:
            break
    return whole


@c_function
def determinants(
    address: int, out: int, matrices: int, _rhs: int, remaining: int, room: int
) -> int:
    """A `Method`. The four rows of `out` get fractions, powers of two, relative errors and values.

    Rejects a value that is not accurate or in range, or that must be rounded to a whole number.
    """
    frame, scratch = frame_at(address, 0), doubles_at(room)
    n = frame.n
    work, spare = _lay_out(scratch, n)
    prefetch_group(doubles_at(matrices), n * n)
    load_group(scratch, doubles_at(matrices), remaining, n * n, spare)
    whole = _whole_lanes(work.factors, n * n)
    norm, largest_scale = _scale(work)
    largest_entry = _factor(work)
    error = rounding_error(_inverse_norm(work, norm), largest_entry, n)
    error = select(largest_scale <= LARGEST_COLUMN_SCALE, error, splat(math.inf, scratch))
    fraction, power = _determinant(work)
    results = fraction, power, error, fraction * power_of_two(power)
    for row in range(len(results)):
        store_first(doubles_at(out) + row * frame.count, remaining, results[row])
    return whole | other_lanes((error <= ERROR_LIMIT) & (abs(power) <= LARGEST_POWER))


@inlined
def _solve_scaled(work: _Workspace, x: Pointer) -> Vector:
    """Solve with B, in place. Returns the size of the largest entry, or NaN if any is."""
    n = work.n
    for k in range(n - 1):
        if mask_bits(work.pivot_rows[k] != k):
            for i in range(k + 1, n):
                swap_lanes(work.pivot_rows[k] == i, x + i, x + k)
    substitute(work.factors, n, n, 1, work.ones, work.reciprocals, x)
    # The first entry is found last, from all the others, so it is NaN if any is.
    largest = abs(x[0])
    for i in range(1, n):
        largest = larger(abs(x[i]), largest)
    return largest


@inlined
def _refine(work: _Workspace, target: Pointer, stride: int) -> Vector:
    """Correct the solution by its precise residual. Returns the size of the correction."""
    n, zero = work.n, splat(0, target[0])
    for i in range(n):
        total, lost = target[i * stride] * work.row_scales[i], zero
        for j in range(n):
            total, lost = subtract_product(total, lost, work.scaled[i * n + j], work.solution[j])
        work.step[i] = total + lost
    size = _solve_scaled(work, work.step)
    for i in range(n):
        work.solution[i] = work.solution[i] + work.step[i]
    return size


@inlined
def _solve_column(
    work: _Workspace, column: Pointer, stride: int, error: Vector, refine: bool
) -> Vector:
    """Replace a right-hand side by its solution. Returns the lanes in which that is accurate.

    `error` is what a solution with B may be off once it is unscaled, relative to its size before.
    """
    given = largest = splat(0, error)
    for i in range(work.n):
        given = given + abs(column[i * stride])
        work.solution[i] = column[i * stride] * work.row_scales[i]
    size = last_step = _solve_scaled(work, work.solution)
    if refine:
        last_step = _refine(work, column, stride) + size * EPSILON
    for i in range(work.n):
        column[i * stride] = work.solution[i] * work.column_scales[i]
        largest = larger(abs(column[i * stride]), largest)
    in_range = ((size >= SMALLEST_SOLUTION) | (given == 0)) & (largest < math.inf)
    return in_range & (last_step * error <= largest * ERROR_LIMIT)


@inlined
def solve_group(
    out: Pointer,
    matrices: Pointer,
    rhs: Pointer,
    remaining: int,
    n: int,
    columns: int,
    scratch: Pointer,
    epsilon: float,
) -> int:
    """Rejects each system whose solution may not be accurate.

    `epsilon` is that of the result's dtype. Only float64's is worth refining for.
    """
    work, group = _lay_out(scratch, n)
    size, refine = n * columns, epsilon == EPSILON
    spare = group + (size + LANES) * LANES
    load_group(scratch, matrices, remaining, n * n, spare)
    norm, largest_scale = _scale(work)
    largest_entry = _factor(work)
    inverse_norm = _inverse_norm(work, norm)
    error = rounding_error(inverse_norm, largest_entry, n)
    accepted = clearly_regular(inverse_norm, norm, error, epsilon)
    accepted = accepted & (largest_scale <= LARGEST_COLUMN_SCALE)

    load_group(group, rhs, remaining, size, spare)
    for j in range(columns):
        column = as_vectors(group) + j
        accepted = accepted & _solve_column(work, column, columns, error * largest_scale, refine)
    store_group(out, group, remaining, size, spare)
    return other_lanes(accepted)


@c_function
def solve(address: int, out: int, matrices: int, rhs: int, remaining: int, scratch: int) -> int:
    """A `Method`."""
    frame = frame_at(address, 0)
    n, columns = frame.n, frame.columns
    x, a, b = doubles_at(out), doubles_at(matrices), doubles_at(rhs)
    for stack, size in (a, n * n), (b, n * columns), (x, n * columns):
        prefetch_group(stack, size)
    return solve_group(x, a, b, remaining, n, columns, doubles_at(scratch), frame.epsilon)
