"""One matrix at a time, vectorised along its rows."""

import math
from typing import NamedTuple

from numba import boolean, float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.acceptance import (
    DENSE_NORM,
    EVEN_SCALES,
    PIVOT_SLACK,
    PROBE_SLACK,
    USUAL_PIVOT,
    limits_for,
)
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.panels import DEPTH, eliminate
from tensorwire.cpu.kernels.linalg.square.probe import PROBE_PERIOD
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    as_vectors,
    first_lane,
    lane_count,
    larger,
    largest_lane,
    load,
    load_first,
    multiply_add,
    splat,
    start_of,
    store_first,
    sum_lanes,
    unit_scale,
)

SCALE, ELIMINATE, FINISH = 1, 2, 4
EVERY_PHASE = SCALE | ELIMINATE | FINISH
# The rows of scratch that follow the matrix.
EXTRA_ROWS = 6 + 2 * DEPTH


class _Workspace(NamedTuple):
    """The parts of the scratch. Rows are `pitch` apart, and zeros fill up `width` vectors."""

    n: int
    pitch: int
    width: int
    matrix: Pointer
    row_scales: Pointer
    column_scales: Pointer
    # B·probe, and the same in the order of the pivots.
    image: Pointer
    ordered_image: Pointer
    ordered_row: Pointer
    # A single number, which must last from one phase's call to the next.
    norm: Pointer
    panel: Pointer


@inlined
def _lay_out(scratch: Array, n: int) -> _Workspace:
    pitch, lanes = scratch.shape[1], lane_count(scratch)
    rest = start_of(scratch) + n * pitch
    return _Workspace(
        n,
        pitch,
        (n + lanes - 1) // lanes,
        matrix=start_of(scratch),
        row_scales=rest,
        column_scales=rest + pitch,
        image=rest + 2 * pitch,
        ordered_image=rest + 3 * pitch,
        ordered_row=rest + 4 * pitch,
        norm=rest + 5 * pitch,
        panel=rest + 6 * pitch,
    )


@inlined
def _scale_rows(work: _Workspace, source: Pointer) -> None:
    """Copy the matrix in with its rows scaled, and find the scales of its columns."""
    n, lanes, zero = work.n, lane_count(source), splat(0, source)
    column_scales = as_vectors(work.column_scales)
    for v in range(work.width):
        column_scales[v] = as_vectors(work.row_scales)[v] = zero
        as_vectors(work.ordered_image)[v] = as_vectors(work.ordered_row)[v] = zero
    for i in range(n):
        row, largest = as_vectors(work.matrix + i * work.pitch), zero
        for v in range(work.width):
            row[v] = load_first(source + (i * n + v * lanes), n - v * lanes, zero)
            largest = larger(abs(row[v]), largest)
        scale = unit_scale(splat(largest_lane(largest), source))
        work.row_scales[i] = first_lane(scale)
        for v in range(work.width):
            row[v] = row[v] * scale
            column_scales[v] = larger(abs(row[v]), column_scales[v])
    for v in range(work.width):
        column_scales[v] = unit_scale(column_scales[v])


@inlined
def _scale_columns(work: _Workspace, probe: Pointer) -> float:
    """Finish B, and keep B·probe. Returns ‖B‖."""
    lanes, zero, norm = lane_count(probe), splat(0, probe), 0.0
    for i in range(work.n):
        row, total, product = as_vectors(work.matrix + i * work.pitch), zero, zero
        for v in range(work.width):
            row[v] = row[v] * as_vectors(work.column_scales)[v]
            total = total + abs(row[v])
            product = multiply_add(row[v], load(probe + v * lanes % PROBE_PERIOD), product)
        norm, work.image[i] = max(norm, sum_lanes(total)), sum_lanes(product)
    return norm


@inlined
def _spread_of(work: _Workspace) -> float:
    """The widest ratio of scales. Infinite if a row has none."""
    largest_row_scale, spread = work.row_scales[0], 1.0
    for i in range(work.n):
        largest_row_scale = max(largest_row_scale, work.row_scales[i])
    for i in range(work.n):
        spread = max(spread, work.column_scales[i], largest_row_scale / work.row_scales[i])
    return spread if largest_row_scale > 0 else math.inf


@inlined
def _unscale(
    work: _Workspace, origin: Pointer, probe: Pointer, target: Pointer
) -> tuple[float, float, float]:
    """Write the inverse, from Y with its columns in the order of the pivots.

    Returns ‖Y‖, magnified if undoing the scales does so to its error; the inverse's largest entry;
    and by how much Y missed the probe.
    """
    n, lanes, zero = work.n, lane_count(target), splat(0, target)
    swapped = False
    for j in range(n):
        work.ordered_image[j] = work.image[origin[j]]
        swapped |= origin[j] != j
    norm, weighted_norm, miss, largest, largest_before_columns = 0.0, 0.0, 0.0, zero, zero
    for i in range(n):
        row, total, product = as_vectors(work.matrix + i * work.pitch), zero, zero
        for v in range(work.width):
            total = total + abs(row[v])
            product = multiply_add(row[v], as_vectors(work.ordered_image)[v], product)
        row_norm, scale = float64(sum_lanes(total)), splat(work.column_scales[i], target)
        norm, weighted_norm = max(norm, row_norm), max(weighted_norm, row_norm * first_lane(scale))
        miss += abs(sum_lanes(product) - probe[i % PROBE_PERIOD])
        if swapped:
            for j in range(n):
                work.ordered_row[origin[j]] = work.matrix[i * work.pitch + j]
            row = as_vectors(work.ordered_row)
        largest_in_row = zero
        for v in range(work.width):
            value = multiply_add(row[v] * scale, as_vectors(work.row_scales)[v], zero)
            largest_in_row = larger(abs(value), largest_in_row)
            store_first(target + (i * n + v * lanes), n - v * lanes, value)
        largest = larger(largest_in_row, largest)
        largest_before_columns = larger(largest_in_row * unit_scale(scale), largest_before_columns)
    shrinkage = largest_lane(largest_before_columns) / largest_lane(largest)
    return max(norm, weighted_norm * shrinkage), largest_lane(largest), miss


def _signature(t: object) -> tuple[object, ...]:
    stacks = reads(t, 3), writes(t, 3), reads(t), writes(t), writes(boolean), float64
    return *stacks, writes(t, 2), writes(int64), int64, float64


@kernel(_signature(float32), _signature(float64))
def invert_by_rows(
    matrices: Array,
    out: Array,
    probe: Array,
    errors: Array,
    unchecked: Array,
    leeway: float,
    scratch: Array,
    order: Array,
    phases: int,
    growth: float,
) -> bool:
    """Run `phases` on each matrix. Returns whether all are accepted so far.

    `order` records which row each pivot came from. A caller that does the elimination itself gives
    the largest entry of its factors as `growth`.
    """
    count, n, _ = matrices.shape
    work, limits, origin = _lay_out(scratch, n), limits_for(out), start_of(order)
    all_accepted = True
    for index in range(count):
        if phases & SCALE:
            _scale_rows(work, start_of(matrices) + index * n * n)
            work.norm[0] = _scale_columns(work, start_of(probe))
            for i in range(n):
                origin[i] = i
            if out.itemsize == 4 and work.norm[0] > DENSE_NORM:
                errors[index], all_accepted = math.inf, False
                continue

        if phases & ELIMINATE:
            growth = eliminate(work.matrix, n, work.pitch, work.panel, origin)

        if phases & FINISH:
            target = start_of(out) + index * n * n
            inverse_norm, largest, miss = _unscale(work, origin, start_of(probe), target)
            spread, largest_pivot = _spread_of(work), max(growth, USUAL_PIVOT)
            error = work.norm[0] * inverse_norm * limits.epsilon
            in_range = spread <= limits.spread and largest <= limits.entry
            believed = largest_pivot <= PIVOT_SLACK + n and miss <= error * PROBE_SLACK * n
            errors[index] = (
                error * largest_pivot / USUAL_PIVOT if in_range and believed else math.inf
            )
            unchecked[index] = spread > EVEN_SCALES * math.sqrt(leeway)
            all_accepted &= errors[index] <= limits.error and not unchecked[index]
    return all_accepted
