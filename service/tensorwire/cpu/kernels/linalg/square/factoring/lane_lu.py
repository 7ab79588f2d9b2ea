"""Solutions and determinants of small matrices by LU factors, one matrix to a SIMD lane."""

import math
from typing import NamedTuple

from numba import boolean, float64

from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.linalg.square.factoring.acceptance import (
    ERROR_LIMIT,
    LARGEST_COLUMN_SCALE,
    SMALLEST_SOLUTION,
)
from tensorwire.cpu.kernels.linalg.square.factoring.lane_triangles import (
    EVERY_LANE,
    LANES,
    clearly_regular,
    estimate_inverse_norm,
    rounding_error,
    substitute,
)
from tensorwire.cpu.kernels.linalg.square.lanes import (
    find_scales,
    load_group,
    mark_lanes,
    store_group,
    swap_in_pivot,
)
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON
from tensorwire.cpu.kernels.linalg.square.vector_math import (
    binary_exponent,
    power_of_two,
    square_root,
    subtract_product,
)
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    Vector,
    as_vectors,
    larger,
    mask_bits,
    multiply_add,
    select,
    splat,
    start_of,
    store_first,
    swap_lanes,
    unit_scale,
)

# A larger bound on ‖B⁻¹‖ might keep a float32 matrix from being clearly regular.
_LARGEST_USEFUL_BOUND = 2.0**14
# Every float64 from here on is whole, so adding it rounds a smaller one.
_ALL_WHOLE = 2.0**52
# Of a normal float64, in either direction.
_LARGEST_POWER = 1022


class _Room(NamedTuple):
    """The parts of the work space: two matrices, then columns. All point at vectors."""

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


def room_length(n: int, columns: int) -> int:
    """The float64 elements of work space: a `_Room`, the right-hand sides, and spare room."""
    return LANES * (2 * n * n + 7 * n + n * columns + n * max(n, columns) + 3 * LANES)


@inlined
def _lay_out(work: Pointer, n: int) -> tuple[_Room, Pointer]:
    """Also returns where the rest of the work space starts."""
    first_column = 2 * n * n + LANES
    columns = as_vectors(work) + first_column
    room = _Room(
        n,
        factors=as_vectors(work),
        scaled=as_vectors(work) + (n * n + LANES),
        row_scales=columns,
        column_scales=columns + n,
        pivot_rows=columns + 2 * n,
        ones=columns + 3 * n,
        reciprocals=columns + 4 * n,
        solution=columns + 5 * n,
        step=columns + 6 * n,
    )
    for i in range(n):
        room.ones[i] = splat(1, work)
    return room, work + (first_column + 7 * n) * LANES


@inlined
def _scale(room: _Room) -> tuple[Vector, Vector]:
    """Turn the matrix into B, and keep a copy. Returns ‖B‖ and the largest scale of a column."""
    n, a = room.n, room.factors
    find_scales(a, n, room.row_scales, room.column_scales)
    squares = largest_scale = zero = splat(0, a[0])
    for i in range(n):
        row_squares = zero
        for j in range(n):
            value = a[i * n + j] * room.row_scales[i] * room.column_scales[j]
            a[i * n + j] = room.scaled[i * n + j] = value
            row_squares = multiply_add(value, value, row_squares)
        squares, largest_scale = squares + row_squares, larger(room.column_scales[i], largest_scale)
    return square_root(squares), largest_scale


@inlined
def _factor(room: _Room) -> Vector:
    """Turn B into L and U. Returns the largest entry of U."""
    n, a = room.n, room.factors
    zero, one = splat(0, a[0]), splat(1, a[0])
    largest = one
    for k in range(n):
        room.pivot_rows[k] = swap_in_pivot(a, n, k)
        pivot_row = a + k * n
        room.reciprocals[k] = reciprocal = one / pivot_row[k]
        for j in range(k, n):
            largest = larger(abs(pivot_row[j]), largest)
        for i in range(k + 1, n):
            row = a + i * n
            row[k] = row[k] * reciprocal
            factor = zero - row[k]
            for j in range(k + 1, n):
                row[j] = multiply_add(pivot_row[j], factor, row[j])
    return largest


@inlined
def _inverse_norm(room: _Room, norm: Vector, probe: Pointer) -> Vector:
    """‖B⁻¹‖: a bound from the determinant where that is small, or else an estimate.

    All singular values but the smallest have a product under that of their root mean square.
    """
    n = room.n
    typical = norm * (1 / math.sqrt(max(1, n - 1)))
    bound = abs(room.reciprocals[0]) * math.sqrt(n)
    for k in range(1, n):
        bound = bound * (typical * abs(room.reciprocals[k]))
    small = bound <= _LARGEST_USEFUL_BOUND
    if mask_bits(small) == EVERY_LANE:
        return bound
    estimate = estimate_inverse_norm(room.factors, n, room.ones, room.reciprocals, probe, room.step)
    return select(small, bound, estimate)


@inlined
def _determinant(room: _Room) -> tuple[Vector, Vector]:
    """Of the matrix as given: a fraction, and a power of two."""
    n, fraction, power = room.n, room.ones[0], splat(0, room.ones[0])
    for k in range(n):
        fraction = fraction * room.factors[k * n + k]
        fraction = select(room.pivot_rows[k] == k, fraction, fraction * -1.0)
        scales = binary_exponent(room.row_scales[k]) + binary_exponent(room.column_scales[k])
        power = power + (binary_exponent(abs(fraction)) - scales)
        fraction = fraction * unit_scale(abs(fraction))
    return fraction, power


@inlined
def _any_is_whole(a: Pointer, size: int) -> bool:
    whole = EVERY_LANE
    for entry in range(size):
        value = abs(a[entry])
        whole &= mask_bits((value + _ALL_WHOLE - _ALL_WHOLE == value) | (value >= _ALL_WHOLE))
        if not whole:
            break
    return whole != 0


@kernel((reads(float64, 3), writes(float64, 2), reads(float64), writes(float64)))
def determinants_in_lanes(matrices: Array, out: Array, probe: Array, work: Array) -> bool:
    """The rows of `out` get fractions, powers of two, estimated relative errors, and values.

    Returns whether those values are final: all accurate, in range, and of no whole matrix.
    """
    count, n, _ = matrices.shape
    room, spare = _lay_out(start_of(work), n)
    final = True
    for first in range(0, count, LANES):
        load_group(start_of(work), start_of(matrices) + first * n * n, count - first, n * n, spare)
        final = final and not _any_is_whole(room.factors, n * n)
        norm, largest_scale = _scale(room)
        largest_entry = _factor(room)
        error = rounding_error(_inverse_norm(room, norm, start_of(probe)), largest_entry, n)
        error = select(largest_scale <= LARGEST_COLUMN_SCALE, error, splat(math.inf, work))
        fraction, power = _determinant(room)
        final &= mask_bits((error <= ERROR_LIMIT) & (abs(power) <= _LARGEST_POWER)) == EVERY_LANE
        results = fraction, power, error, fraction * power_of_two(power)
        for row in range(len(results)):
            store_first(start_of(out) + (row * count + first), count - first, results[row])
    return final


@inlined
def _solve_scaled(room: _Room, x: Pointer) -> Vector:
    """Solve with B, in place. Returns the size of the largest entry, or NaN if any is."""
    n = room.n
    for k in range(n - 1):
        if mask_bits(room.pivot_rows[k] != k):
            for i in range(k + 1, n):
                swap_lanes(room.pivot_rows[k] == i, x + i, x + k)
    substitute(room.factors, n, n, 1, room.ones, room.reciprocals, x)
    # The first entry is found last, from all the others, so it is NaN if any is.
    largest = abs(x[0])
    for i in range(1, n):
        largest = larger(abs(x[i]), largest)
    return largest


@inlined
def _refine(room: _Room, target: Pointer, stride: int) -> Vector:
    """Correct the solution by its precise residual. Returns the size of the correction."""
    n, zero = room.n, splat(0, target[0])
    for i in range(n):
        total, lost = target[i * stride] * room.row_scales[i], zero
        for j in range(n):
            total, lost = subtract_product(total, lost, room.scaled[i * n + j], room.solution[j])
        room.step[i] = total + lost
    size = _solve_scaled(room, room.step)
    for i in range(n):
        room.solution[i] = room.solution[i] + room.step[i]
    return size


@inlined
def _solve_column(room: _Room, column: Pointer, stride: int, error: Vector, refine: bool) -> Vector:
    """Replace a right-hand side by its solution. Returns the lanes in which that is accurate.

    `error` is what a solution with B may be off once it is unscaled, relative to its size before.
    """
    given = largest = splat(0, error)
    for i in range(room.n):
        given = given + abs(column[i * stride])
        room.solution[i] = column[i * stride] * room.row_scales[i]
    size = last_step = _solve_scaled(room, room.solution)
    if refine:
        last_step = _refine(room, column, stride) + size * EPSILON
    for i in range(room.n):
        column[i * stride] = room.solution[i] * room.column_scales[i]
        largest = larger(abs(column[i * stride]), largest)
    in_range = ((size >= SMALLEST_SOLUTION) | (given == 0)) & (largest < math.inf)
    return in_range & (last_step * error <= largest * ERROR_LIMIT)


@kernel(
    (
        *(reads(float64, 3), reads(float64, 3), writes(float64, 3), writes(boolean)),
        *(reads(float64), writes(float64), float64),
    )
)
def solve_in_lanes(
    matrices: Array,
    targets: Array,
    out: Array,
    unsure: Array,
    probe: Array,
    work: Array,
    epsilon: float,
) -> None:
    """Fill `out`, and mark `unsure` the matrices with an answer that may not be accurate.

    `epsilon` is that of the dtype in which the answers will end. Only float64's is worth refining.
    """
    count, n, columns = out.shape
    room, group = _lay_out(start_of(work), n)
    size = n * columns
    spare = group + (size + LANES) * LANES
    for first in range(0, count, LANES):
        load_group(start_of(work), start_of(matrices) + first * n * n, count - first, n * n, spare)
        norm, largest_scale = _scale(room)
        largest_entry = _factor(room)
        inverse_norm = _inverse_norm(room, norm, start_of(probe))
        error = rounding_error(inverse_norm, largest_entry, n)
        sure = clearly_regular(inverse_norm, norm, error, epsilon)
        sure = sure & (largest_scale <= LARGEST_COLUMN_SCALE)

        load_group(group, start_of(targets) + first * size, count - first, size, spare)
        for j in range(columns):
            column, refine = as_vectors(group) + j, epsilon == EPSILON
            sure = sure & _solve_column(room, column, columns, error * largest_scale, refine)
        store_group(start_of(out) + first * size, group, count - first, size, spare)
        mark_lanes(unsure, first, EVERY_LANE ^ mask_bits(sure))
