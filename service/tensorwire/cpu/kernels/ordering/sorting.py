"""Sorts the elements of each row.

The sort itself is not stable. That shows only among zeros and NaNs, which are equal but may differ
in their bits, so those are copied in again from the input.
"""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, INTEGERS, DType, is_complex, is_float
from tensorwire.core.job import Job
from tensorwire.core.shapes import Box
from tensorwire.cpu.kernels.copy.gathering import take_along_axis
from tensorwire.cpu.kernels.ordering import permutations
from tensorwire.cpu.kernels.ordering.counting import sort_by_counting
from tensorwire.cpu.kernels.ordering.quicksort import sort_in_place, sort_pieces
from tensorwire.cpu.kernels.ordering.rows import split_blocks
from tensorwire.cpu.kernels.ordering.splitting import Split, can_split, sample_of


def _working_dtype(dtype: DType) -> DType:
    """Only sorts of 32 and 64 bits are vectorised on every CPU, and that of float16 is faulty."""
    return dtype if dtype.itemsize >= 4 else np.dtype("f4" if is_float(dtype) else "i4")


def row_bytes(dtype: DType, length: int) -> int:
    if is_complex(dtype):
        return INT64.itemsize * length + permutations.row_bytes(dtype, length)
    widened = 4 if dtype.itemsize < 4 else 0
    masks_and_picks = 2 + dtype.itemsize if is_float(dtype) else 0
    return (widened + masks_and_picks) * length


def _transfer(target: Array, source: Array, reverse: bool) -> None:
    """Copy, and if asked turn the order round in a way that is its own inverse."""
    if not reverse:
        target[...] = source
    elif is_float(source.dtype):
        np.negative(source, out=target, casting="unsafe")
    else:
        np.invert(source, out=target, dtype=_working_dtype(source.dtype), casting="unsafe")


def _has_negative_zero(values: Array) -> bool:
    bits = values.view(f"i{values.itemsize}")
    return bool(bits.min() == np.iinfo(bits.dtype).min)


def _sort_by_splitting(job: Job, out: Array, row: Array) -> bool:
    """The copy to `out` is the first round of the quicksort. Returns whether zeros are in doubt."""
    sample = sample_of(row)
    pivot = sample[len(sample) // 2]
    split = Split(job, row, np.array([pivot, pivot]))
    split.write(out)
    sort_pieces(job, [out[: split.middle.start], out[split.middle.stop :]])
    zero = out.dtype.type(0)
    zeros = out.searchsorted(zero, "right") - out.searchsorted(zero)
    return bool(is_float(out.dtype) and zeros > 1 and _has_negative_zero(row))


def _sort_copy(job: Job, out: Array, work: Array, x: Array, descending: bool) -> bool:
    """Returns whether zeros are in doubt."""
    negative_zeros = []

    def load(box: Box) -> None:
        _transfer(work[box], x[box], descending)
        negative_zeros.append(is_float(x.dtype) and _has_negative_zero(x[box]))

    job.split_tiles(x.shape, load)
    sort_in_place(job, work)
    if descending or work is not out:
        job.split_tiles(x.shape, lambda box: _transfer(out[box], work[box], descending))
    return any(negative_zeros)


def _sort_reals(job: Job, out: Array, x: Array, descending: bool) -> None:
    is_one_rising_row = len(x) == 1 and not descending
    if is_one_rising_row and x.dtype in INTEGERS and sort_by_counting(job, out[0], x[0]):
        return
    dtype = _working_dtype(x.dtype)
    work = out if dtype == x.dtype else np.empty(x.shape, dtype)
    if is_one_rising_row and can_split(x):
        doubts_zeros = _sort_by_splitting(job, out[0], x[0])
    else:
        doubts_zeros = _sort_copy(job, out, work, x, descending)
    if doubts_zeros:
        out[work == 0] = x[x == 0]
    if is_float(dtype) and np.isnan(work[:, -1]).any():
        out[np.isnan(work)] = x[np.isnan(x)]


def _sort_complex(job: Job, out: Array, x: Array, descending: bool) -> None:
    order = np.empty(x.shape, INT64)
    permutations.order_block(job, order, x, descending)
    take_along_axis(1, job, out, x, order)


def sort(descending: bool, job: Job, out: Array, x: Array) -> None:
    sort_block = _sort_complex if is_complex(x.dtype) else _sort_reals
    split_blocks(job, x, lambda rows: sort_block(job, out[rows], x[rows], descending))
