"""One matrix at a time, vectorised along its rows.

`work` holds the scaled matrix in rows padded to whole vectors, then more rows: the row scales, the
column scales, the probe's image, two spare rows, (norm, largest pivot), and room for a panel.
"""

import math

from numba import float32, float64, int64

from tensorwire.core.arrays import Array
from tensorwire.kernels.jit.compiler import kernel, reads, writes
from tensorwire.kernels.jit.simd import (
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
from tensorwire.kernels.linalg.inverse.panels import DEPTH, eliminate
from tensorwire.kernels.linalg.inverse.trust import (
    DENSE_NORM,
    DOUBT_LIMIT,
    EVEN_SCALES,
    PROBE_PERIOD,
    PROBE_SLACK,
    USUAL_PIVOT,
    limits,
)

EXTRA_ROWS = 6 + 2 * DEPTH
SCALE, ELIMINATE, FINISH = 1, 2, 4


@kernel(
    *[
        (
            reads(t, 3),
            writes(t, 3),
            reads(t),
            writes(t),
            writes(t, 2),
            float64,
            writes(int64),
            *[int64] * 3,
        )
        for t in (float32, float64)
    ]
)
def invert_by_rows(
    matrices: Array,
    out: Array,
    probe: Array,
    doubts: Array,
    work: Array,
    leeway: float,
    order: Array,
    stages: int,
    start: int,
    stop: int,
) -> bool:
    """Run `stages` on each matrix; `order` records which row each pivot came from.

    Only columns `start:stop` are eliminated. Fills `doubts`, and returns whether any of them is
    not settled.
    """
    count, n, _ = matrices.shape
    lanes, pitch = lane_count(out), work.shape[1]
    width, step = (n + lanes - 1) // lanes, pitch // lanes
    epsilon, pivot_limit, scale_limit, entry_limit = limits(out, n)
    zero = splat(0, out)
    a = start_of(work)
    row_scale = a + n * pitch
    column_scale, image = row_scale + pitch, row_scale + 2 * pitch
    column, spare = row_scale + 3 * pitch, row_scale + 4 * pitch
    figures, panel = row_scale + 5 * pitch, row_scale + 6 * pitch
    vectors, column_scales = as_vectors(a), as_vectors(column_scale)
    origin = start_of(order)
    any_doubtful = False

    for index in range(count):
        if stages & SCALE:
            for v in range(width):
                column_scales[v] = zero
                as_vectors(column)[v] = zero
            for i in range(n):
                source, row = start_of(matrices) + (index * n + i) * n, vectors + i * step
                largest = zero
                for v in range(width):
                    row[v] = load_first(source + v * lanes, n - v * lanes, zero)
                    largest = larger(abs(row[v]), largest)
                scale = unit_scale(splat(largest_lane(largest), out))
                row_scale[i], origin[i] = first_lane(scale), i
                for v in range(width):
                    row[v] = row[v] * scale
                    column_scales[v] = larger(abs(row[v]), column_scales[v])
            for v in range(width):
                column_scales[v] = unit_scale(column_scales[v])
            figures[0], figures[1] = 0, USUAL_PIVOT
            for i in range(n):
                row, total, product = vectors + i * step, zero, zero
                for v in range(width):
                    row[v] = row[v] * column_scales[v]
                    total = total + abs(row[v])
                    weights = load(start_of(probe) + v * lanes % PROBE_PERIOD)
                    product = multiply_add(row[v], weights, product)
                figures[0], image[i] = max(figures[0], sum_lanes(total)), sum_lanes(product)
            doubts[index] = math.inf if out.itemsize == 4 and figures[0] > DENSE_NORM else 0
            if doubts[index]:
                any_doubtful = True
                continue

        if stages & ELIMINATE:
            figures[1] = max(figures[1], eliminate(a, n, pitch, start, stop, panel, origin))

        if stages & FINISH:
            # The columns of the answer are still in the order of the pivots.
            trusted, swapped, largest_row_scale, spread = True, False, row_scale[0], 1.0
            for j in range(n):
                column[j] = image[origin[j]]
                swapped |= origin[j] != j
                largest_row_scale = max(largest_row_scale, row_scale[j])
            inverse_norm, residual = 0.0, 0.0
            for i in range(n):
                row, total, product = vectors + i * step, zero, zero
                for v in range(width):
                    total = total + abs(row[v])
                    product = multiply_add(row[v], as_vectors(column)[v], product)
                row_norm = float64(sum_lanes(total))
                inverse_norm = max(inverse_norm, row_norm)
                residual += abs(sum_lanes(product) - probe[i % PROBE_PERIOD])
                spread = max(spread, column_scale[i], largest_row_scale / row_scale[i])
                trusted &= row_norm * column_scale[i] * largest_row_scale <= entry_limit
                if swapped:
                    for j in range(n):
                        spare[origin[j]] = a[i * pitch + j]
                    row = as_vectors(spare)
                target = start_of(out) + (index * n + i) * n
                for v in range(width):
                    value = row[v] * column_scale[i] * as_vectors(row_scale)[v]
                    store_first(target + v * lanes, n - v * lanes, value)
            doubt, growth = figures[0] * inverse_norm * epsilon, figures[1]
            trusted &= growth <= pivot_limit and residual <= doubt * PROBE_SLACK * n
            doubt = doubt * growth / USUAL_PIVOT if trusted and spread <= scale_limit else math.inf
            doubts[index] = -doubt if spread > EVEN_SCALES * math.sqrt(leeway) else doubt
            any_doubtful |= not 0 <= doubts[index] <= DOUBT_LIMIT
    return any_doubtful
