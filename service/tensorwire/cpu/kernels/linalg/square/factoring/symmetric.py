"""The passes over a Hermitian matrix that come before and after its Cholesky factor is found."""

import numpy as np
from numba import complex128, float32, float64, int64, types

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import COMPLEX128, FLOAT32, FLOAT64, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.stacks import map_strips, strip_height
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import start_of

# A matrix's dtype, and its wide one. Any other is converted.
_KINDS = (float32, float64), (float64, float64), (complex128, complex128)
_DTYPES = FLOAT32, FLOAT64, COMPLEX128
# The rows whose mirror images share a cache line.
_BAND = 8


@inlined
def _square(value: complex) -> float:
    return (value * value.conjugate()).real


@kernel(
    *[
        (writes(wide, 3), writes(float64, 3), reads(given, 3), reads(float64, 3), int64, int64)
        for given, wide in _KINDS
    ]
)
def _average_rows(
    averages: Array, squares: Array, matrices: Array, scales: Array, start: int, stop: int
) -> None:
    """`squares` takes in each column's sum of squares, and the square of its largest skew."""
    (count, n, _), (_, height, pitch) = matrices.shape, averages.shape
    for member in range(count):
        given, scale = start_of(matrices) + member * n * n, start_of(scales) + member * n
        average = start_of(averages) + member * height * pitch
        totals = start_of(squares) + member * 2 * n
        skews = totals + n
        for top in range(start, stop, _BAND):
            bottom = min(top + _BAND, stop)
            for j in range(top, n):
                for i in range(top, bottom):
                    average[i * pitch + j] = given[j * n + i].conjugate()
            for i in range(top, bottom):
                row, row_scale = average + i * pitch, scale[i]
                for j in range(i):
                    row[j] = 0
                for j in range(i, n):
                    value = given[i * n + j] * row_scale
                    skew = (row[j] * row_scale - value) * 0.5
                    row[j] = value = (value + skew) * scale[j]
                    totals[j] += _square(value)
                    skews[j] = max(skews[j], _square(skew * scale[j]))


def scale_and_average(
    job: Job, averages: Array, matrices: Array, scales: Array
) -> tuple[Array, Array]:
    """Write the upper triangle of B, the Hermitian part of each scaled matrix, in the corners of
    `averages`. Returns a bound on ‖B‖, and the most that B differs from the scaled matrix."""
    wide = wide_dtype(matrices.dtype)
    given = np.ascontiguousarray(matrices, matrices.dtype if matrices.dtype in _DTYPES else wide)

    def task(rows: slice) -> Array:
        squares = np.zeros((len(given), 2, given.shape[2]))
        _average_rows(averages, squares, given, scales, rows.start, rows.stop)
        return np.array([squares[:, 0].sum(axis=1), squares[:, 1].max(axis=1)])

    totals, skews = map_strips(job, given, task).swapaxes(0, 1)
    return np.sqrt(2 * sum(totals)), np.sqrt(skews.max(axis=0))


@kernel(
    *[
        (writes(given, 3), reads(wide, 3, "A"), reads(float64, 3), types.boolean, int64, int64)
        for given, wide in _KINDS
    ]
)
def _write_rows(
    out: Array, factors: Array, roots: Array, upper: bool, start: int, stop: int
) -> None:
    count, n, _ = out.shape
    for member in range(count):
        for i in range(start, stop):
            for j in range(n):
                out[member, i, j] = 0
            if upper:
                for j in range(i, n):
                    out[member, i, j] = factors[member, i, j] * roots[member, j, 0]
            else:
                for j in range(i + 1):
                    out[member, i, j] = factors[member, j, i].conjugate() * roots[member, i, 0]


def write_factors(job: Job, out: Array, factors: Array, scales: Array, upper: bool) -> None:
    """From the upper triangles of `factors`, which are those of the scaled matrices."""
    target = out if out.dtype in _DTYPES else job.empty(out.shape, factors.dtype)
    roots = 1 / scales

    def task(start: int, stop: int) -> None:
        _write_rows(target, factors, roots, upper, start, stop)
        if target is not out:
            assign(out[:, start:stop], target[:, start:stop])

    job.split_range(out.shape[1], strip_height(out), task)
