"""The positions of the elements that are true, in two passes: counting, then writing."""

from collections.abc import Iterator

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, UINT8
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import first_lanes, smaller
from tensorwire.cpu.parallel.spans import Span, shared

_WORD_BITS = 64


def _words(
    code: Assembler, marks: Buffer, block: Elements, length: int
) -> Iterator[tuple[Elements, Elements]]:
    """A loop in the code, over where each 64 of a block's marks start, and their bits."""
    marks, stop = marks.dense(), smaller((block + 1) * length, marks.shape[0])
    for start in code.range(block * length, stop, _WORD_BITS):
        loaded = Variable(code.literal(0, UINT8, _WORD_BITS))
        with code.if_(start + _WORD_BITS <= stop):
            loaded.value = marks.load(start, lanes=_WORD_BITS)
        with code.else_():
            present = first_lanes(stop - start, _WORD_BITS)
            loaded.value = code.load_some(marks.at(start).start, UINT8, present)
        yield start, code.integer(code.let(f"bitcast {code.typed(loaded.value > 0)} to i64"))


@shared
def _count(code: Assembler, span: Span, counts: Buffer, marks: Buffer, length: int) -> None:
    for block in code.range(*span):
        count = Variable(code.integer(0))
        for _, bits in _words(code, marks, block, length):
            count.value += code.intrinsic("ctpop", bits)
        counts.store(count.value, block)


def count_by_block(length: int, job: Job, before: Array, total: Array, marks: Array) -> None:
    counts = np.empty_like(before)
    _count(job, len(counts), length // 16, counts, marks.reshape(-1), length=length)
    np.subtract(counts.cumsum(), counts, out=before)
    total[...] = counts.sum()


def _set_bits(code: Assembler, bits: Elements) -> Iterator[Elements]:
    """A loop in the code, over their positions from the lowest."""
    left = Variable(bits)
    with code.if_(~bits.equals(0)), code.repeat(while_=lambda: ~left.value.equals(0)):
        yield code.intrinsic("cttz", left.value, code.literal(False, BOOL))
        left.value &= left.value - 1


def _write_index(code: Assembler, out: Buffer, at: Elements, flat: Elements, x: Buffer) -> None:
    for axis in range(len(x.shape) - 1, 0, -1):
        outer = code.integer(code.scalar("udiv", flat, x.shape[axis]))
        out.store(flat - outer * x.shape[axis], axis, at)
        flat = outer
    out.store(flat, 0, at)


@shared
def _write(
    code: Assembler, span: Span, out: Buffer, x: Buffer, marks: Buffer, before: Buffer, length: int
) -> None:
    for block in code.range(*span):
        at = Variable(before.load(block))
        for start, bits in _words(code, marks, block, length):
            for lowest in _set_bits(code, bits):
                _write_index(code, out.dense(), at.value, start + lowest, x)
                at.value += 1


def fill_positions(length: int, job: Job, out: Array, marks: Array, before: Array) -> None:
    cost = length * marks.ndim
    _write(job, len(before), cost, out, marks, marks.reshape(-1), before, length=length)
