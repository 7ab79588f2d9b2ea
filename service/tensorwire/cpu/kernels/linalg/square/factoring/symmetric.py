"""The passes over a Hermitian matrix that come before and after its Cholesky factor is found."""

import numpy as np
from numba import complex128, float32, float64, int64, types

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign
from tensorwire.core.dtypes import COMPLEX128, FLOAT32, FLOAT64, wide_dtype
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.stacks import map_strips, strip_height
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes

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
        (writes(wide, 3), writes(float64, 2), reads(given, 3), reads(float64, 3), int64, int64)
        for given, wide in _KINDS
    ]
)
def _average_rows(
    averages: Array, squares: Array, matrices: Array, scales: Array, start: int, stop: int
) -> None:
    """`squares` gets each member's sum of squares, and the square of its largest skew."""
    count, n, _ = matrices.shape
    for member in range(count):
        total = largest = 0.0
        for top in range(start, stop, _BAND):
            for j in range(top, n):
                in_column = largest_in_column = 0.0
                for i in range(top, min(top + _BAND, j + 1, stop)):
                    given = matrices[member, i, j] * scales[member, i, 0]
                    skew = (matrices[member, j, i].conjugate() * scales[member, i, 0] - given) * 0.5
                    average = (given + skew) * scales[member, j, 0]
                    averages[member, j, i] = 0
                    averages[member, i, j] = average
                    in_column += _square(average)
                    largest_in_column = max(largest_in_column, _square(skew * scales[member, j, 0]))
                total, largest = total + in_column, max(largest, largest_in_column)
        squares[0, member], squares[1, member] = total, largest


def scale_and_average(job: Job, matrices: Array, scales: Array) -> tuple[Array, Array, Array]:
    """The upper triangle of B, the Hermitian part of each scaled matrix; a bound on ‖B‖; and the
    most that B differs from the scaled matrix."""
    wide = wide_dtype(matrices.dtype)
    given = np.ascontiguousarray(matrices, matrices.dtype if matrices.dtype in _DTYPES else wide)
    averages = job.empty(matrices.shape, wide)

    def task(rows: slice) -> Array:
        squares = np.empty((2, len(given)))
        _average_rows(averages, squares, given, scales, rows.start, rows.stop)
        return squares

    totals, skews = map_strips(job, averages, task).swapaxes(0, 1)
    return averages, np.sqrt(2 * sum(totals)), np.sqrt(skews.max(axis=0))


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
