"""Small matrices, one to a SIMD lane. Each lane picks its own pivots; masks swap its rows.

`DEPTH` pivots are eliminated among their own columns, and then from all others in one pass.
"""

import math
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.acceptance import (
    ENTRY_SLACK,
    EVEN_SCALES,
    PIVOT_SLACK,
    PROBE_SLACK,
    USUAL_PIVOT,
    limits_for,
)
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.panels import DEPTH
from tensorwire.cpu.kernels.linalg.square.lanes import (
    find_scales,
    load_group,
    store_group,
    swap_in_pivot,
)
from tensorwire.cpu.kernels.linalg.square.native_stacks import start_of_array
from tensorwire.cpu.kernels.linalg.square.probe import PROBE
from tensorwire.cpu.numba.compiler import c_function, helper, inlined
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    Vector,
    as_vectors,
    element_bytes,
    lane_count,
    larger,
    mask_bits,
    move_bytes,
    multiply_add,
    on_stack,
    prefetch,
    retyped,
    select,
    splat,
    store_first,
    swap_lanes,
    unit_scale,
)
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.cpu.parallel.records import reader_of, record_of

LARGEST = 40
MOST_LANES = 16
# In vectors: how far past the next group prefetching starts.
_AHEAD = 32
# Columns are swapped in so many rows at a time. More could overflow a set of the cache.
_BAND = 16
_GROUP_BYTES = (LARGEST * LARGEST + 1) * VECTOR_BYTES
_COLUMNS_BYTES = 4 * LARGEST * VECTOR_BYTES
# A task takes some tens of microseconds. An entry takes as long as so many additions.
_TASK_ENTRIES, _ENTRY_COST = 1 << 15, 8
# Only their dtypes count.
_SINGLES, _DOUBLES, _BYTES = np.zeros(1, FLOAT32), np.zeros(1, FLOAT64), np.zeros(1, np.uint8)


class _Frame(NamedTuple):
    members: int
    n: int
    element_bytes: int
    leeway: int
    # The `id`s of arrays, since NumPy is slow to give their addresses.
    matrices: int
    out: int
    errors: int
    unchecked: int
    # A mark for each task that did not accept all its inverses.
    rejections: int


_frame_at = reader_of(record_of(_Frame))


@inlined
def _spread_of(row_scales: Pointer, column_scales: Pointer, n: int) -> tuple[Vector, Vector]:
    """The widest ratio of scales, and the largest scale of a row."""
    largest_row_scale, spread = row_scales[0], splat(1, row_scales[0])
    for i in range(1, n):
        largest_row_scale = larger(row_scales[i], largest_row_scale)
    for i in range(n):
        spread = larger(larger(column_scales[i], largest_row_scale / row_scales[i]), spread)
    return spread, largest_row_scale


@inlined
def _scale(
    a: Pointer, n: int, row_scales: Pointer, column_scales: Pointer, probe: Pointer, image: Pointer
) -> Vector:
    """Turn the matrix into B, and put B·probe in `image`. Returns ‖B‖."""
    norm = zero = splat(0, a[0])
    for i in range(n):
        total, product = zero, zero
        for j in range(n):
            value = a[i * n + j] * row_scales[i] * column_scales[j]
            a[i * n + j] = value
            total = total + abs(value)
            product = multiply_add(value, probe[j], product)
        norm, image[i] = larger(total, norm), product
    return norm


@inlined
def _eliminate_with(a: Pointer, n: int, k: int, first: int, width: int, later: Pointer) -> Vector:
    """Eliminate with pivot `k`, in `width` columns from `first` on. Returns the pivot's size.

    Meanwhile it prefetches its share of a `later` group and of its inverses.
    """
    zero, one, pivot_row = splat(0, a[0]), splat(1, a[0]), a + k * n
    size, reciprocal = abs(pivot_row[k]), one / pivot_row[k]
    pivot_row[k] = one
    for j in range(width):
        pivot_row[first + j] = pivot_row[first + j] * reciprocal
    for i in range(n):
        for place in later:
            prefetch(place + (k * n + i))
        if i != k:
            row = a + i * n
            factor = zero - row[k]
            for j in range(width):
                row[first + j] = multiply_add(pivot_row[first + j], factor, row[first + j])
            row[k] = multiply_add(reciprocal, factor, zero)
    return size


@inlined
def _apply_panel(a: Pointer, n: int, first: int, pivots: Pointer) -> None:
    """The `DEPTH` columns from `first` on say what multiples of the pivot rows each row gets.

    `pivots` is scratch for those rows.
    """
    for c in range(DEPTH):
        row = a + (first + c) * n
        for other in range(n - DEPTH):
            j = other if other < first else other + DEPTH
            pivots[other * DEPTH + c], row[j] = row[j], splat(0, a[0])
    for i in range(n):
        row = a + i * n
        weights = row[first], row[first + 1], row[first + 2], row[first + 3]
        for other in range(n - DEPTH):
            j = other if other < first else other + DEPTH
            entry = row[j]
            for c in range(DEPTH):
                entry = multiply_add(pivots[other * DEPTH + c], weights[c], entry)
            row[j] = entry


@inlined
def _eliminate(a: Pointer, n: int, pivot_rows: Pointer, scratch: Pointer, later: Pointer) -> Vector:
    """Turn B into Y, with its columns still to be put in order. Returns the largest pivot."""
    largest_pivot, in_panels = splat(USUAL_PIVOT, a[0]), n - n % DEPTH if n > DEPTH else 0
    for first in range(0, in_panels, DEPTH):
        for k in range(first, first + DEPTH):
            pivot_rows[k] = swap_in_pivot(a, n, k)
            largest_pivot = larger(_eliminate_with(a, n, k, first, DEPTH, later), largest_pivot)
        _apply_panel(a, n, first, scratch)
    for k in range(in_panels, n):
        pivot_rows[k] = swap_in_pivot(a, n, k)
        largest_pivot = larger(_eliminate_with(a, n, k, 0, n, later), largest_pivot)
    return largest_pivot


@inlined
def _order_columns(a: Pointer, n: int, pivot_rows: Pointer) -> None:
    """Each swap of B's rows swapped the same columns of Y. Undo those, last first."""
    for top in range(0, n, _BAND):
        for k in range(n - 2, -1, -1):
            if mask_bits(pivot_rows[k] != k):
                for j in range(k + 1, n):
                    swap = pivot_rows[k] == j
                    if n <= DEPTH or mask_bits(swap):
                        for i in range(top, min(top + _BAND, n)):
                            swap_lanes(swap, a + (i * n + j), a + (i * n + k))


@helper
def _misses_identity(inverse: Pointer, matrix: Pointer, n: int, slack: float) -> Vector:
    """The lanes in which an entry of the product is off by more than `slack` times its terms."""
    zero = splat(0, inverse[0])
    excess = zero
    for i in range(n):
        for j in range(n):
            residual, terms = zero - (i == j), zero
            for k in range(n):
                term = inverse[i * n + k] * matrix[k * n + j]
                residual, terms = residual + term, terms + abs(term)
            excess = larger(abs(residual) - terms * slack, excess)
    return excess > 0


@inlined
def _unscale(
    a: Pointer, n: int, row_scales: Pointer, column_scales: Pointer, probe: Pointer, image: Pointer
) -> tuple[Vector, Vector, Vector]:
    """Turn Y into the inverse.

    Returns ‖Y‖, magnified if undoing the scales does so to its error; the inverse's largest entry;
    and by how much Y missed the probe.
    """
    norm = weighted_norm = largest = largest_before_columns = miss = zero = splat(0, a[0])
    for i in range(n):
        total, product, largest_in_row = zero, zero, zero
        for j in range(n):
            value = a[i * n + j]
            total = total + abs(value)
            product = multiply_add(value, image[j], product)
            # Adding 0 drops the sign of a 0, which is all that `rows` might give differently.
            a[i * n + j] = value = multiply_add(value * column_scales[i], row_scales[j], zero)
            largest_in_row = larger(abs(value), largest_in_row)
        miss = miss + abs(product - probe[i])
        norm, weighted_norm = larger(total, norm), larger(total * column_scales[i], weighted_norm)
        largest = larger(largest_in_row, largest)
        before_columns = largest_in_row * unit_scale(column_scales[i])
        largest_before_columns = larger(before_columns, largest_before_columns)
    return larger(weighted_norm * (largest_before_columns / largest), norm), largest, miss


@inlined
def invert_group(
    out: Pointer, errors: Pointer, matrices: Pointer, remaining: int, n: int, leeway: float
) -> tuple[int, int]:
    """Returns the bits of the rejected lanes, and of those that failed the test of every entry."""
    size, limits = n * n, limits_for(out)
    group = retyped(on_stack(_BYTES, _GROUP_BYTES), out)
    spare = retyped(on_stack(_BYTES, _GROUP_BYTES), out)
    # B's copy shares `spare`, which only the load and the store need, since a stack may be small.
    a, scaled = as_vectors(group), as_vectors(spare)
    row_scales = as_vectors(retyped(on_stack(_BYTES, _COLUMNS_BYTES), out))
    panel = as_vectors(retyped(on_stack(_BYTES, _COLUMNS_BYTES), out))
    column_scales, image, pivot_rows = row_scales + n, row_scales + 2 * n, row_scales + 3 * n
    # Converted once, since the inner loops read it.
    probe = on_stack(out, LARGEST)
    for j in range(n):
        probe[j] = PROBE[j]

    load_group(group, matrices, remaining, size, spare)
    find_scales(a, n, row_scales, column_scales)
    spread, largest_row_scale = _spread_of(row_scales, column_scales, n)
    norm = _scale(a, n, row_scales, column_scales, probe, image)
    badly_scaled, unchecked = spread > EVEN_SCALES * math.sqrt(leeway), 0
    if mask_bits(badly_scaled):
        move_bytes(scaled, a, size * VECTOR_BYTES)

    later = as_vectors(matrices) + (size + _AHEAD), as_vectors(out) + (size + _AHEAD)
    largest_pivot = _eliminate(a, n, pivot_rows, panel, later)
    _order_columns(a, n, pivot_rows)

    if mask_bits(badly_scaled):
        slack = (ENTRY_SLACK + n) * limits.epsilon * leeway
        unchecked = mask_bits(badly_scaled & _misses_identity(a, scaled, n, slack))
    inverse_norm, largest, miss = _unscale(a, n, row_scales, column_scales, probe, image)
    store_group(out, group, remaining, size, spare)

    error = norm * inverse_norm * limits.epsilon
    in_range = (largest_row_scale > 0) & (spread <= limits.spread) & (largest <= limits.entry)
    believed = (largest_pivot <= PIVOT_SLACK + n) & (miss <= error * (PROBE_SLACK * n))
    error = select(in_range & believed, error * largest_pivot / USUAL_PIVOT, splat(math.inf, out))
    store_first(errors, remaining, error)
    return unchecked | mask_bits(error > limits.error), unchecked


@inlined
def _invert_groups(frame: _Frame, start: int, stop: int, n: int, like: Array) -> bool:
    """Returns whether any is rejected."""
    matrices, out = start_of_array(frame.matrices, like), start_of_array(frame.out, like)
    errors, unchecked = start_of_array(frame.errors, like), start_of_array(frame.unchecked, _BYTES)
    any_rejected, leeway = False, float(frame.leeway)
    for first in range(start, stop, lane_count(out)):
        target, source = out + first * n * n, matrices + first * n * n
        rejected, lane_bits = invert_group(target, errors + first, source, stop - first, n, leeway)
        for lane in range(min(lane_count(out), stop - first) if lane_bits else 0):
            unchecked[first + lane] = lane_bits >> lane & 1
        any_rejected |= rejected != 0
    return any_rejected


@helper
def _invert_span(frame: _Frame, start: int, stop: int, like: Array) -> bool:
    # With a constant size, the loops are unrolled and a group stays in registers.
    if frame.n == 2:
        return _invert_groups(frame, start, stop, 2, like)
    if frame.n == 3:
        return _invert_groups(frame, start, stop, 3, like)
    if frame.n == 4:
        return _invert_groups(frame, start, stop, 4, like)
    return _invert_groups(frame, start, stop, frame.n, like)


@c_function
def _task(frame_address: int, task: int, step: int, _scratch: int, _is_first: int) -> int:
    frame = _frame_at(frame_address, 0)
    start, stop = task * step, min(frame.members, (task + 1) * step)
    rejections = start_of_array(frame.rejections, _BYTES)
    if frame.element_bytes == element_bytes(_SINGLES):
        rejections[task] = _invert_span(frame, start, stop, _SINGLES)
    else:
        rejections[task] = _invert_span(frame, start, stop, _DOUBLES)
    return 0


def invert_in_lanes(
    job: Job, matrices: Array, out: Array, errors: Array, unchecked: Array, leeway: float
) -> bool:
    """Fill `out` and `errors`, and mark `unchecked`. Returns whether all are accepted.

    Native code takes those three to be contiguous, and `errors` to have `out`'s dtype. `leeway` is
    a whole number.
    """
    count, n, _ = matrices.shape
    step = math.ceil(_TASK_ENTRIES / (n * n * MOST_LANES)) * MOST_LANES
    rejections = np.empty(math.ceil(count / step), bool)
    arrays = np.ascontiguousarray(matrices, out.dtype), out, errors, unchecked, rejections
    frame = _Frame(count, n, out.itemsize, int(leeway), *map(id, arrays))
    loop = ParallelLoop(_task.address, step, len(rejections), _ENTRY_COST * matrices.size)
    loop.run(job, np.fromiter(frame, INT64, len(frame)))
    return not any(rejections.tolist())
