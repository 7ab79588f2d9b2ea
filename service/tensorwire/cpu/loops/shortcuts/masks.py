"""Counts a mask's true elements, and reads or writes the rows that they pick."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from tensorwire.core.dtypes import BOOL, INT64, DType
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.vectors import shuffle, splat
from tensorwire.cpu.loops.code import HAS_MASKS, Held, LoopCode, Strided, any_of

# A word has a bit for each of so many elements.
_WORD_BITS = 64
# A mask has often just been written by another thread.
_PREFETCH_BYTES = 2048

_Vector = tuple[str, Elements, Elements, Elements]


def _flattened(code: LoopCode, array: Strided, is_dense: Elements) -> Strided:
    """If it is dense, its last axis has all its elements."""
    *leading, last = array.shape
    if not leading:
        return array
    shape = [where(is_dense, 1, length) for length in leading]
    shape.append(where(is_dense, code.size_of(array.shape), last))
    step = where(is_dense, array.dtype.itemsize, array.strides[-1])
    return array._replace(shape=tuple(shape), strides=(*array.strides[:-1], step))


def _each_word(code: LoopCode, line: Strided) -> Iterator[tuple[Elements, Elements]]:
    """A loop over a vector's elements as bits: the position of a word's first, and the word."""
    (length,), (stride,) = line.shape, line.strides
    for first in code.range(0, length, _WORD_BITS):
        bits = Variable(code.integer(0))
        with code.if_(stride.equals(1) & (length - first >= _WORD_BITS)):
            code.prefetch(code.advance(line.start, first), ahead=_PREFETCH_BYTES)
            with code.with_lanes(_WORD_BITS):
                marks = code.load(code.advance(line.start, first), BOOL)
            bits.value = code.integer(code.let(f"bitcast {code.typed(marks)} to i64"))
        with code.else_():
            for bit in code.range(0, code.least(length - first, _WORD_BITS)):
                bits.value |= line.load(first + bit).convert(INT64) << bit
        yield first, bits.value


def _each_group(code: LoopCode, word: Elements, size: int) -> Iterator[tuple[Elements, Elements]]:
    """A loop over the groups of `size` bits that are not all 0: where each starts, and its bits."""
    left = Variable(word)
    with code.if_(~word.equals(0)), code.repeat(lambda: ~left.value.equals(0)):
        first = code.intrinsic("cttz", left.value, code.literal(True, BOOL)) & -size
        bits = (left.value >> first) & (2**size - 1)
        left.value = left.value & (left.value - 1) if size == 1 else left.value ^ (bits << first)
        yield first, bits


def count_true(code: LoopCode, mask: Strided) -> Elements:
    count, mask = Variable(code.integer(0)), _flattened(code, mask, ~code.has_gaps(mask))
    for index in code.each_index(mask.shape[:-1]):
        for _, bits in _each_word(code, mask.at(*index)):
            count.value += code.intrinsic("ctpop", bits)
    return count.value


def each_true(code: LoopCode, mask: Strided) -> Iterator[tuple[Elements, ...]]:
    """A loop over the indices of the true elements."""
    for index in code.each_index(mask.shape[:-1]):
        for first, word in _each_word(code, mask.at(*index)):
            for bit, _ in _each_group(code, word, 1):
                yield *index, first + bit


def _goes_by_vectors(code: LoopCode, x: Strided, mask: Strided, *others: Held) -> Elements | None:
    """Whether the processor can pack and unpack the picked elements. None if it never can."""
    if not HAS_MASKS or len(x.shape) > len(mask.shape) or x.dtype.itemsize < 4:
        return None
    arrays = [each for each in (x, mask, *others) if isinstance(each, Strided)]
    return ~any_of(map(code.has_gaps, arrays))


def _unit_of(x: Strided) -> DType:
    """What a lane holds of an element."""
    return np.dtype(f"i{min(x.dtype.itemsize, INT64.itemsize)}")


def _each_vector(
    code: LoopCode, x: Strided, mask: Strided, move_whole: Callable[[str, Elements], None]
) -> Iterator[_Vector]:
    """A loop over dense `x`: a vector's address, its picked lanes, and how many elements are
    picked before it and in it. Where a whole word is picked, `move_whole` gets each vector."""
    size, used = x.dtype.itemsize, Variable(code.integer(0))
    count, units = VECTOR_BYTES // size, size // _unit_of(x).itemsize
    line = mask._replace(shape=(code.size_of(mask.shape),), strides=(code.integer(1),))

    def vector_at(position: Elements, bits: Elements) -> Iterator[_Vector]:
        lanes = shuffle(code.as_mask(bits, count), [n // units for n in range(count * units)])
        picked = code.intrinsic("ctpop", bits)
        yield code.advance(x.start, position, size), lanes, used.value, picked
        used.value += picked

    for first, word in _each_word(code, line):
        with code.if_(word.equals(-1)):
            for done in range(0, _WORD_BITS, count):
                move_whole(code.advance(x.start, first + done, size), used.value + done)
            used.value += _WORD_BITS
        with code.else_():
            # Where most vectors have a pick, looking for them costs more than taking them all.
            with code.if_(code.intrinsic("ctpop", word) >= _WORD_BITS // 2):
                for bit in code.range(0, _WORD_BITS, count):
                    yield from vector_at(first + bit, (word >> bit) & (2**count - 1))
            with code.else_():
                for bit, bits in _each_group(code, word, count):
                    yield from vector_at(first + bit, bits)


def _load_vector(code: LoopCode, address: Elements | str, unit: DType) -> Elements:
    with code.with_lanes(VECTOR_BYTES // unit.itemsize):
        return code.load(address, unit)


def take(code: LoopCode, out: Strided, x: Strided, mask: Strided) -> None:
    """`out` is dense, and has a row for each true element."""
    by_vectors, unit, size = _goes_by_vectors(code, x, mask), _unit_of(x), x.dtype.itemsize

    def move_whole(address: str, before: Elements) -> None:
        code.store(code.advance(out.start, before, size), _load_vector(code, address, unit))

    if by_vectors:
        with code.if_(by_vectors):
            for address, lanes, before, picked in _each_vector(code, x, mask, move_whole):
                values = code.load_some(address, unit, lanes)
                packed = code.intrinsic("experimental.vector.compress", values, lanes, values)
                room = (code.integer(1) << picked * (size // unit.itemsize)) - 1
                target = code.advance(out.start, before, size)
                code.store_some(target, packed, code.as_mask(room, lanes.lanes))
    with code.else_() if by_vectors else contextlib.nullcontext():
        filled = Variable(code.integer(0))
        for index in each_true(code, mask):
            code.copy(out.at(filled.value), x.at(*index))
            filled.value += 1


def put(code: LoopCode, x: Strided, mask: Strided, values: Held) -> None:
    """`values` is a scalar, or has a row for each true element."""
    by_vectors = _goes_by_vectors(code, x, mask, values)

    def move_whole(address: str, before: Elements) -> None:
        if isinstance(values, Strided):
            code.store(address, _load_vector(code, values.at(before).start, _unit_of(x)))
        else:
            code.store(address, splat(values, VECTOR_BYTES // x.dtype.itemsize))

    if by_vectors:
        with code.if_(by_vectors):
            for address, lanes, before, _ in _each_vector(code, x, mask, move_whole):
                if isinstance(values, Strided):
                    zeros = code.literal(0, _unit_of(x), lanes.lanes)
                    operands = values.at(before).start, lanes, zeros
                    kind = code.type_of(zeros.dtype, zeros.lanes)
                    unpacked = code.call("llvm.masked.expandload", kind, *operands)
                    new = Elements(code, zeros.dtype, unpacked, zeros.lanes)
                else:
                    new = splat(values, lanes.lanes)
                code.store_some(address, new, lanes)
    with code.else_() if by_vectors else contextlib.nullcontext():
        used = Variable(code.integer(0))
        for index in each_true(code, mask):
            given = values.at(used.value) if isinstance(values, Strided) else values
            code.copy(x.at(*index), given)
            used.value += 1
