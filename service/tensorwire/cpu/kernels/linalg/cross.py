"""Cross products of vectors of length 3. Each way returns marks on what does not fit."""

import functools
import itertools

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import assign, first_true, misfits
from tensorwire.core.dtypes import FLOAT64, INT64, widest_of_kind
from tensorwire.core.job import Job, tile_cuts
from tensorwire.core.overflow import refuse_overflow
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import NATIVE_FLOATS, is_finite
from tensorwire.cpu.kernels.linalg.products import Product, Sizes
from tensorwire.cpu.parallel.spans import Span, shared

# Components whose products make each component of the result.
_NEXT, _AFTER_NEXT = [1, 2, 0], [2, 0, 1]
# Few enough that a tile of Python's integers is small too.
TILE_VECTORS = 1 << 13
# For each vector of a tile: its factors, terms and result, as Python's integers.
VECTOR_BYTES = 1024
# In additions.
_VECTOR_COST = 16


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


@shared
def _cross_rows(code: Assembler, span: Span, out: Buffer, a: Buffer, b: Buffer) -> None:
    """With the bits of `_of_floats`. It stops at a result that is not finite."""
    for row in code.range(*span):
        x, y = ([each.load(row, i, dtype=FLOAT64) for i in range(3)] for each in (a, b))
        for i, (j, k) in enumerate(zip(_NEXT, _AFTER_NEXT, strict=True)):
            value = (x[j] * y[k] - x[k] * y[j]).convert(out.dtype)
            out.store(value, row, i)
            with code.if_(~is_finite(value)):
                code.leave(1)


def fill_cross(axis: int, job: Job, out: Array, *factors: Array) -> None:
    results = np.moveaxis(out, axis, -1)
    a, b = (np.broadcast_to(np.moveaxis(each, axis, -1), results.shape) for each in factors)
    is_native = out.ndim == 2 and out.dtype in NATIVE_FLOATS and len(results) >= TILE_VECTORS
    if is_native and not _cross_rows(job, len(results), _VECTOR_COST, results, a, b):
        return
    boxes = list(itertools.product(*tile_cuts(results.shape[:-1], TILE_VECTORS)))
    fill = _of_integers if out.dtype.kind in "iu" else functools.partial(_of_floats, job)
    place = axis % out.ndim

    def task(index: int) -> None:
        box = boxes[index]
        lost = fill(window(results, box), window(a, box), window(b, box))
        within_out = *box[:place], slice(0, 3), *box[place:]
        refuse_overflow(first_true(np.moveaxis(lost, -1, axis)), out, within_out)

    job.split(len(boxes), task)
