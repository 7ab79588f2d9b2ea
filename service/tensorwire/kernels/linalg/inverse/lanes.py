"""Small matrices, one to a SIMD lane. Each lane picks its own pivots; masks swap its rows."""

import math

from numba import float32, float64

from tensorwire.core.arrays import Array
from tensorwire.kernels.jit.compiler import helper, kernel, reads, writes
from tensorwire.kernels.jit.shuffles import transpose_vectors
from tensorwire.kernels.jit.simd import (
    VECTOR_BYTES,
    Pointer,
    Vector,
    as_vectors,
    lane_count,
    larger,
    mask_bits,
    move_bytes,
    multiply_add,
    on_stack,
    select,
    splat,
    start_of,
    store_first,
    swap_lanes,
    unit_scale,
)
from tensorwire.kernels.linalg.inverse.trust import (
    DOUBT_LIMIT,
    ENTRY_SLACK,
    EVEN_SCALES,
    PROBE_SLACK,
    USUAL_PIVOT,
    limits,
)

LARGEST = 16
_MATRIX_ROOM = (LARGEST * LARGEST + 1) * 16
_VECTOR_ROOM = 4 * LARGEST * 16


@helper
def _is_rough(inverse: Pointer, matrix: Pointer, n: int, slack: float) -> Vector:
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


@kernel(*[(reads(t, 3), writes(t, 3), reads(t), writes(t), float64) for t in (float32, float64)])
def invert_in_lanes(
    matrices: Array, out: Array, probe: Array, doubts: Array, leeway: float
) -> bool:
    """Fill `out` and `doubts`, and return whether any of those is not settled."""
    count, n, _ = matrices.shape
    size, lanes = n * n, lane_count(out)
    epsilon, pivot_limit, scale_limit, entry_limit = limits(out, n)
    zero, one = splat(0, out), splat(1, out)
    spare, elements = on_stack(out, _MATRIX_ROOM), on_stack(out, _MATRIX_ROOM)
    a, given = as_vectors(elements), as_vectors(on_stack(out, _MATRIX_ROOM))
    row_scale = as_vectors(on_stack(out, _VECTOR_ROOM))
    column_scale, image, pivot_row = row_scale + n, row_scale + 2 * n, row_scale + 3 * n
    any_doubtful = False

    for first in range(0, count, lanes):
        source, target = start_of(matrices) + first * size, start_of(out) + first * size
        # Whole vectors would reach past the last matrices, so those go through spare room.
        members = min(lanes, count - first)
        at_end = (count - first - lanes) * size < lanes
        if at_end:
            for lane in range(lanes):
                move_bytes(spare + lane * size, source + lane % members * size, size * out.itemsize)
            source = spare
        for block in range(0, size, lanes):
            entry = max(0, min(block, size - lanes))
            transpose_vectors(elements + entry * lanes, lanes, source + entry, size)

        largest_row_scale = zero
        for i in range(n):
            largest = zero
            for j in range(n):
                largest = larger(abs(a[i * n + j]), largest)
            row_scale[i] = unit_scale(largest)
            largest_row_scale = larger(row_scale[i], largest_row_scale)
        spread = one
        for j in range(n):
            largest = zero
            for i in range(n):
                largest = larger(abs(a[i * n + j] * row_scale[i]), largest)
            column_scale[j] = unit_scale(largest)
            spread = larger(larger(column_scale[j], largest_row_scale / row_scale[j]), spread)
        trusted, norm = (largest_row_scale > 0) & (spread <= scale_limit), zero
        for i in range(n):
            total, product = zero, zero
            for j in range(n):
                value = a[i * n + j] * row_scale[i] * column_scale[j]
                a[i * n + j] = value
                total = total + abs(value)
                product = multiply_add(value, probe[j], product)
            norm, image[i] = larger(total, norm), product

        lopsided = spread > EVEN_SCALES * math.sqrt(leeway)
        if mask_bits(lopsided):
            move_bytes(given, a, size * VECTOR_BYTES)

        growth = splat(USUAL_PIVOT, out)
        for k in range(n):
            pivot = a + k * n
            best, chosen = abs(pivot[k]), splat(k, out)
            for i in range(k + 1, n):
                better = abs(a[i * n + k]) > best
                best, chosen = larger(abs(a[i * n + k]), best), select(better, i, chosen)
            growth, pivot_row[k] = larger(best, growth), chosen
            if mask_bits(chosen != k):
                for i in range(k + 1, n):
                    row, swap = a + i * n, chosen == i
                    for j in range(n):
                        swap_lanes(swap, row + j, pivot + j)
            reciprocal = one / pivot[k]
            pivot[k] = one
            for j in range(n):
                pivot[j] = pivot[j] * reciprocal
            for i in range(n):
                if i != k:
                    row = a + i * n
                    factor = zero - row[k]
                    row[k] = zero
                    for j in range(n):
                        row[j] = multiply_add(pivot[j], factor, row[j])
        for k in range(n - 2, -1, -1):
            if mask_bits(pivot_row[k] != k):
                for j in range(k + 1, n):
                    swap = pivot_row[k] == j
                    for i in range(n):
                        swap_lanes(swap, a + (i * n + j), a + (i * n + k))

        if mask_bits(lopsided):
            lopsided = lopsided & _is_rough(a, given, n, (ENTRY_SLACK + n) * epsilon * leeway)
        inverse_norm, residual = zero, zero
        for i in range(n):
            total, product = zero, zero
            for j in range(n):
                value = a[i * n + j]
                total = total + abs(value)
                product = multiply_add(value, image[j], product)
                a[i * n + j] = value * column_scale[i] * row_scale[j]
            inverse_norm = larger(total, inverse_norm)
            residual = residual + abs(product - probe[i])
            trusted = trusted & (total * column_scale[i] * largest_row_scale <= entry_limit)
        doubt = norm * inverse_norm * epsilon
        trusted = trusted & (growth <= pivot_limit) & (residual <= doubt * (PROBE_SLACK * n))
        doubt = select(trusted, doubt * growth / USUAL_PIVOT, splat(math.inf, out))
        store_first(start_of(doubts) + first, members, select(lopsided, zero - doubt, doubt))
        any_doubtful |= mask_bits((doubt > DOUBT_LIMIT) | lopsided) != 0

        for block in range(0, size, lanes):
            entry = max(0, min(block, size - lanes))
            place = spare if at_end else target
            transpose_vectors(place + entry, size, elements + entry * lanes, lanes)
        if at_end:
            move_bytes(target, spare, members * size * out.itemsize)
    return any_doubtful
