"""Turns a count for each position into the positions, each as often as its count."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import INT64, UINT64
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.codegen.vectors import smaller, splat
from tensorwire.cpu.kernels.ordering.bisecting import count_before
from tensorwire.cpu.parallel.spans import Span, shared
from tensorwire.errors import TensorwireError, operand

# Far beyond any result, and so far below int64's limit that no sum of two smaller ones wraps.
_MOST = 2**60
_COPIES_AT_ONCE = 8


@emitted
def _add_up(code: Assembler, ends: Buffer, total: Buffer, counts: Buffer) -> Elements:
    """Carries `total` on. Returns whether a count was negative, or a sum vast."""
    so_far, bits = Variable(total.load()), Variable(code.integer(0))
    for position in code.range(0, counts.shape[0]):
        count = counts.load(position, dtype=INT64)
        so_far.value += count
        bits.value |= count | so_far.value
        ends.store(so_far.value, position)
    total.store(so_far.value)
    return bits.value.view(UINT64) >= _MOST


def add_up_counts(job: Job, ends: Array, total: Array, counts: Array) -> None:
    """Where each position's copies end."""
    total[...] = 0
    for start in range(0, len(counts), TILE_ELEMENTS):
        job.check()
        these, these_ends = (each[start : start + TILE_ELEMENTS] for each in (counts, ends))
        if not _add_up(these_ends, total, these):
            continue
        if (first := first_true(these < 0)) is not None:
            detail = f"{operand('repeats')} holds {these[first]}; each count must be 0 or more."
            raise TensorwireError("INVALID_TENSOR", detail, "/repeats", {"index": [start + first]})
        detail = (
            f"{operand('repeats')} adds up to more than any tensor can hold; use smaller counts."
        )
        raise TensorwireError("LIMIT_EXCEEDED", detail, "/repeats")


@shared
def _repeat(code: Assembler, span: Span, out: Buffer, ends: Buffer, least: Buffer) -> None:
    out, done, base = out.dense(), Variable(span.first), least.load(dtype=INT64)
    position = Variable(count_before(ends, [span.first], "right")[0])
    with code.repeat(while_=lambda: done.value < span.stop):
        end = smaller(ends.load(position.value), span.stop)
        value = (base + position.value).convert(out.dtype)
        # Short runs take one store whatever their length, and the next overwrites the excess.
        with code.if_(end + _COPIES_AT_ONCE <= span.stop), code.repeat(lambda: done.value < end):
            out.store(splat(value, _COPIES_AT_ONCE), done.value)
            done.value += _COPIES_AT_ONCE
        with code.else_():
            for at in code.range(done.value, end):
                out.store(value, at)
        done.value = end
        position.value += 1


def repeat_positions(job: Job, out: Array, ends: Array, least: int = 0) -> None:
    """The positions count from `least`."""
    _repeat(job, len(out), 2, out, ends, np.array(least, out.dtype))
