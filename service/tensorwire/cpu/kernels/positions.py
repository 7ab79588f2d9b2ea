"""What a mask picks, in two passes: counting, and then writing the positions or the elements."""

from collections.abc import Callable, Iterator

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, INT64, UINT8
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import ceil_divide, first_lanes, smaller, splat
from tensorwire.cpu.kernels.appending import append, appends_quickly, counting_from
from tensorwire.cpu.parallel.spans import Span, in_vectors, shared

_WORD_BITS = 64
# With no more set bits than this, a word is quicker taken a bit at a time than in vectors.
_FEW_BITS = 2
_PACKED_BLOCK = 1 << 13
# Under this many, NumPy has found the positions before our loop has begun.
_FEW_MARKS = 1 << 12


def _words(
    code: Assembler, marks: Buffer, block: Elements, length: int, highest_first: bool = False
) -> Iterator[tuple[Elements, Elements]]:
    """A loop in the code, over where each 64 of a block's marks start, and their bits.

    With `highest_first`, each byte has its first mark in its highest bit.
    """
    marks, stop = marks.dense(), smaller((block + 1) * length, marks.shape[0])
    for start in code.range(block * length, stop, _WORD_BITS):
        loaded = Variable(code.literal(0, UINT8, _WORD_BITS))
        with code.if_(start + _WORD_BITS <= stop):
            loaded.value = marks.load(start, lanes=_WORD_BITS)
        with code.else_():
            present = first_lanes(stop - start, _WORD_BITS)
            loaded.value = code.load_some(marks.at(start).start, UINT8, present)
        these = loaded.value
        if highest_first:
            order = [lane ^ 7 for lane in range(_WORD_BITS)]
            mirrored = code.shuffle(code.type_of(UINT8, _WORD_BITS), these.handle, order)
            these = Elements(code, UINT8, mirrored, _WORD_BITS)
        yield start, code.integer(code.let(f"bitcast {code.typed(these > 0)} to i64"))


@shared
def _count(code: Assembler, span: Span, counts: Buffer, marks: Buffer, length: int) -> None:
    for block in code.range(*span):
        count = Variable(code.integer(0))
        for _, bits in _words(code, marks, block, length):
            count.value += code.intrinsic("ctpop", bits)
        counts.store(count.value, block)


def count_by_block(length: int, job: Job, before: Array, total: Array, marks: Array) -> None:
    if len(before) == 1:
        before[0], total[...] = 0, np.count_nonzero(marks)
        return
    counts = np.empty_like(before)
    _count(job, len(counts), length // 16, counts, marks.reshape(-1), length=length)
    ends = np.add.accumulate(counts)
    np.subtract(ends, counts, out=before)
    total[...] = ends[-1] if len(ends) else 0


def _set_bits(code: Assembler, bits: Elements) -> Iterator[Elements]:
    """A loop in the code, over their positions from the lowest."""
    left = Variable(bits)
    with code.if_(~bits.equals(0)), code.repeat(while_=lambda: ~left.value.equals(0)):
        yield code.intrinsic("cttz", left.value, code.literal(False, BOOL))
        left.value &= left.value - 1


def _write_picked(
    out: Buffer,
    at: Variable,
    words: Iterator[tuple[Elements, Elements]],
    read: Callable[[Elements, Elements | None], Elements],
) -> None:
    """`read` gives the value for a position or, with a mask, a vector of those from there on."""
    code, lanes = out.code, VECTOR_BYTES // out.dtype.itemsize

    def one_by_one(start: Elements, bits: Elements) -> None:
        for lowest in _set_bits(code, bits):
            out.store(read(start + lowest, None), at.value)
            at.value += 1

    def by_vectors(start: Elements, bits: Elements) -> None:
        for first in range(0, _WORD_BITS, lanes):
            own_bits = code.let(f"trunc i64 {bits >> first} to i{lanes}")
            kind = code.type_of(BOOL, lanes)
            kept = code.value(f"bitcast i{lanes} {own_bits} to {kind}", BOOL, lanes)
            append(out, at, read(start + first, kept), kept)

    for start, bits in words:
        if appends_quickly(out.dtype):
            with code.if_(code.intrinsic("ctpop", bits) <= _FEW_BITS):
                one_by_one(start, bits)
            with code.else_():
                by_vectors(start, bits)
        else:
            one_by_one(start, bits)


def _unravel(code: Assembler, out: Buffer, span: Span, shape: tuple[Elements, ...]) -> None:
    """From row-major positions in the first row of `out` to an index in each column."""
    for at, lanes in in_vectors(code, span, VECTOR_BYTES // INT64.itemsize):
        flat = out.load(0, at, lanes=lanes)
        for axis in range(len(shape) - 1, 0, -1):
            length = splat(shape[axis], lanes)
            outer = quotient(flat, length)
            out.store(flat - outer * length, axis, at)
            flat = outer
        out.store(flat, 0, at)


@shared
def _write_positions(
    code: Assembler, span: Span, out: Buffer, x: Buffer, marks: Buffer, before: Buffer, length: int
) -> None:
    def read(start: Elements, kept: Elements | None) -> Elements:
        return counting_from(start, kept.lanes) if kept else start

    for block in code.range(*span):
        at = Variable(first := before.load(block))
        _write_picked(out.dense().at(0), at, _words(code, marks, block, length), read)
        if len(x.shape) > 1:
            _unravel(code, out.dense(), Span(first, at.value), x.shape)


def fill_positions(length: int, job: Job, out: Array, marks: Array, before: Array) -> None:
    if marks.ndim == 1 and len(marks) < _FEW_MARKS:
        out[0] = marks.nonzero()[0]
        return
    cost = length * marks.ndim
    _write_positions(job, len(before), cost, out, marks, marks.reshape(-1), before, length=length)


@shared
def _write_elements(
    code: Assembler, span: Span, out: Buffer, x: Buffer, marks: Buffer, before: Buffer, length: int
) -> None:
    def read(start: Elements, kept: Elements | None) -> Elements:
        place = x.dense().at(start)
        return code.load_some(place.start, x.dtype, kept) if kept else place.load()

    for block in code.range(*span):
        at = Variable(before.load(block))
        _write_picked(out.dense(), at, _words(code, marks, block, length), read)


def fill_picked(length: int, job: Job, out: Array, x: Array, marks: Array, before: Array) -> None:
    target, source = (each.view(f"u{x.itemsize}") for each in (out, x))
    _write_elements(job, len(before), length, target, source, marks, before, length=length)


@shared
def _pack(code: Assembler, span: Span, out: Buffer, marks: Buffer, highest_first: bool) -> None:
    out = out.dense()
    for block in code.range(*span):
        for start, bits in _words(code, marks, block, _PACKED_BLOCK, highest_first):
            with code.if_(start + _WORD_BITS <= marks.shape[0]):
                out.store(bits, start >> 3)
            with code.else_():
                for byte in code.range(0, ceil_divide(marks.shape[0] - start, 8)):
                    out.store((bits >> byte * 8).convert(UINT8), (start >> 3) + byte)


def pack_bits(highest_first: bool, job: Job, out: Array, marks: Array) -> None:
    blocks = -(-len(marks) // _PACKED_BLOCK)
    _pack(job, blocks, _PACKED_BLOCK // 8, out, marks, highest_first=highest_first)
