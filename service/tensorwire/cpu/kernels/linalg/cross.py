"""Cross products of vectors of length 3. Each way returns marks on what does not fit."""

import functools
import itertools

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import assign, first_true, misfits
from tensorwire.core.dtypes import INT64, widest_of_kind
from tensorwire.core.job import Job, tile_cuts
from tensorwire.core.overflow import refuse_overflow
from tensorwire.cpu.kernels.linalg.products import Product, Sizes

# Components whose products make each component of the result.
_NEXT, _AFTER_NEXT = [1, 2, 0], [2, 0, 1]
# Few enough that a tile of Python's integers is small too.
TILE_VECTORS = 1 << 13
VECTOR_BYTES = 1024


def _formula(a: Array, b: Array) -> Array:
    out = np.empty_like(a)
    for i, (j, k) in enumerate(zip(_NEXT, _AFTER_NEXT, strict=True)):
        out[..., i] = a[..., j] * b[..., k] - a[..., k] * b[..., j]
    return out


def _of_integers(out: Array, a: Array, b: Array) -> Array:
    a_size, b_size = (max(int(each.max()), -int(each.min()), 1) for each in (a, b))
    exact = INT64 if a_size * b_size < 2**62 else object
    values = _formula(a.astype(exact), b.astype(exact))
    if not (lost := misfits(values, out.dtype)).any():
        out[...] = values
    return lost


def _of_floats(job: Job, out: Array, a: Array, b: Array) -> Array:
    wide = widest_of_kind(out.dtype)
    assign(out, _formula(a.astype(wide, copy=False), b.astype(wide, copy=False)))
    lost = ~np.isfinite(out)
    if not lost.any():
        return lost
    # As rows times columns, for the kernel that tells an overflow from one of a term alone.
    rows = np.stack([a[..., _NEXT][lost], -a[..., _AFTER_NEXT][lost]], axis=-1)
    columns = np.stack([b[..., _AFTER_NEXT][lost], b[..., _NEXT][lost]], axis=-1)
    redone = np.empty((len(rows), 1, 1), out.dtype)
    product = Product(Sizes(len(rows), 1, 2, 1), out.dtype)
    first = product.fill(job, redone, rows[:, None], columns[..., None])
    out[lost] = redone[:, 0, 0]
    lost[lost.copy()] = np.arange(len(rows)) == (first[0] if first else -1)
    return lost


def fill_cross(axis: int, job: Job, out: Array, *factors: Array) -> None:
    results = np.moveaxis(out, axis, -1)
    a, b = (np.broadcast_to(np.moveaxis(each, axis, -1), results.shape) for each in factors)
    boxes = list(itertools.product(*tile_cuts(results.shape[:-1], TILE_VECTORS)))
    fill = _of_integers if out.dtype.kind in "iu" else functools.partial(_of_floats, job)
    place = axis % out.ndim

    def task(index: int) -> None:
        box = boxes[index]
        lost = fill(window(results, box), window(a, box), window(b, box))
        within_out = *box[:place], slice(0, 3), *box[place:]
        refuse_overflow(first_true(np.moveaxis(lost, -1, axis)), out, within_out)

    job.split(len(boxes), task)
