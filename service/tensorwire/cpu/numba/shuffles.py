"""SIMD blocks that reorder elements.

Most take byte pointers and the element width as a value: a well-predicted jump picks the block, and
the loop around it is compiled once instead of once a width.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tensorwire.cpu.numba.simd import (
    I64,
    VECTOR_BYTES,
    Emitter,
    VectorType,
    emit_load,
    emit_store,
    emit_stream,
    primitive,
    shuffle,
)

WIDTHS = (1, 2, 4, 8)
WAYS = (2, 3, 4)


def _cases(builder: Any, value: Any, choices: tuple[int, ...]) -> Iterator[int]:
    """Emit a switch over `value`; the loop's body emits the code of each choice."""
    blocks = [builder.append_basic_block() for _ in choices]
    done = builder.append_basic_block()
    switch = builder.switch(value, blocks[-1])
    for choice, block in zip(choices, blocks, strict=True):
        switch.add_case(choice, block)
        builder.position_at_end(block)
        yield choice
        builder.branch(done)
    builder.position_at_end(done)


def _vector(width: int, lanes: int | None = None) -> Any:
    return ir.VectorType(ir.IntType(8 * width), lanes or VECTOR_BYTES // width)


def _row(builder: Any, start: Any, stride: Any, index: int) -> Any:
    return builder.gep(start, [builder.mul(stride, I64(index))])


def emit_transposed(builder: Any, rows: list[Any], width: int) -> list[Any]:
    """Transpose within 16-byte lanes, then the lanes: the two shuffles that every CPU has."""
    side = len(rows)
    per_lane = min(side, 16 // width)
    half = per_lane // 2
    zips = [
        [
            lane + offset + index + second
            for lane in range(0, side, per_lane)
            for index in range(half)
            for second in (0, side)
        ]
        for offset in (0, half)
    ]
    for _ in range(per_lane.bit_length() - 1):
        rows = [
            shuffle(builder, rows[group + index], rows[group + index + half], order)
            for group in range(0, side, per_lane)
            for index in range(half)
            for order in zips
        ]
    unzips = [
        [lane + index for lane in range(first, 2 * side, 2 * per_lane) for index in range(per_lane)]
        for first in (0, per_lane)
    ]
    for _ in range((side // per_lane).bit_length() - 1):
        rows = [
            shuffle(builder, rows[group + index], rows[group + index + per_lane], order)
            for order in unzips
            for group in range(0, side, 2 * per_lane)
            for index in range(per_lane)
        ]
    return rows


def _emit_square(builder: Any, width: int, most: int, ends: tuple[Any, ...]) -> None:
    target, to_stride, source, stride = ends
    kind = _vector(width, min(most, VECTOR_BYTES // width))
    rows = [emit_load(builder, _row(builder, source, stride, i), kind) for i in range(kind.count)]
    for index, row in enumerate(emit_transposed(builder, rows, width)):
        emit_store(builder, _row(builder, target, to_stride, index), row)


@primitive
def transpose_vectors(target: Any, _to_stride: Any, _source: Any, _stride: Any) -> Emitter:
    """Transpose a square of whole vectors between typed pointers; strides count elements."""
    width = target.dtype.bitwidth // 8
    return types.void, lambda _, builder, *ends: _emit_square(builder, width, VECTOR_BYTES, ends)


@primitive
def transpose_square(*arguments: Any) -> Emitter:
    """(target, its stride, source, its stride, width, side): a vector may shorten the side."""
    side = arguments[-1].literal_value

    def emit(_context: Any, builder: Any, *values: Any) -> None:
        for width in _cases(builder, values[4], WIDTHS):
            _emit_square(builder, width, side, values[:4])

    return types.void, emit


def _write(builder: Any, streaming: Any, places: list[Any], vectors: list[Any]) -> None:
    with builder.if_else(streaming) as branches:
        for branch, emit in zip(branches, (emit_stream, emit_store), strict=True):
            with branch:
                for place, vector in zip(places, vectors, strict=True):
                    emit(builder, place, vector)


def _pick(builder: Any, vectors: list[Any], positions: list[int]) -> Any:
    """One vector of the elements at `positions` in the concatenation of `vectors`."""
    lanes = len(positions)
    picked = vectors[0]
    where = positions
    for number, vector in enumerate(vectors[1:], 1):
        order = [
            lanes + position % lanes if position // lanes == number else kept % lanes
            for position, kept in zip(positions, where, strict=True)
        ]
        picked, where = shuffle(builder, picked, vector, order), list(range(lanes))
    return picked


@primitive
def zip_vectors(*_arguments: Any) -> Emitter:
    """(target, sources, offset, ways, width, streaming): interleave a vector from each source."""

    def emit(_context: Any, builder: Any, *values: Any) -> None:
        target, sources, offset, given_ways, given_width, streaming = values
        starts = [builder.gep(start, [offset]) for start in cgutils.unpack_tuple(builder, sources)]
        for ways in _cases(builder, given_ways, WAYS):
            places = [_row(builder, target, I64(VECTOR_BYTES), way) for way in range(ways)]
            for width in _cases(builder, given_width, WIDTHS):
                lanes = VECTOR_BYTES // width
                vectors = [emit_load(builder, start, _vector(width)) for start in starts[:ways]]
                order = [index % ways * lanes + index // ways for index in range(ways * lanes)]
                zipped = [_pick(builder, vectors, order[i * lanes :][:lanes]) for i in range(ways)]
                _write(builder, streaming, places, zipped)

    return types.void, emit


@primitive
def unzip_vectors(*_arguments: Any) -> Emitter:
    """(target, its stride, source, ways, width): deal `ways` vectors out to rows."""

    def emit(_context: Any, builder: Any, *values: Any) -> None:
        target, stride, source, given_ways, given_width = values
        for ways in _cases(builder, given_ways, WAYS):
            starts = [_row(builder, source, I64(VECTOR_BYTES), way) for way in range(ways)]
            places = [_row(builder, target, stride, way) for way in range(ways)]
            for width in _cases(builder, given_width, WIDTHS):
                order = list(range(ways * VECTOR_BYTES // width))
                vectors = [emit_load(builder, start, _vector(width)) for start in starts]
                for way, place in enumerate(places):
                    emit_store(builder, place, _pick(builder, vectors, order[way::ways]))

    return types.void, emit


@primitive
def repeat_element(_source: Any, _width: Any) -> Emitter:
    """A vector of bytes, filled with copies of one element."""

    def emit(_context: Any, builder: Any, source: Any, given_width: Any) -> Any:
        slot = cgutils.alloca_once(builder, _vector(1))
        for width in _cases(builder, given_width, WIDTHS):
            element = emit_load(builder, source, _vector(width, 1))
            filled = shuffle(builder, element, element, [0] * (VECTOR_BYTES // width))
            builder.store(builder.bitcast(filled, _vector(1)), slot)
        return builder.load(slot)

    return VectorType(types.uint8, VECTOR_BYTES), emit


@primitive
def gather(*_arguments: Any) -> Emitter:
    """(target, source, offsets, count, width): pack the elements at `source + offsets[i]`."""

    def emit(_context: Any, builder: Any, *values: Any) -> None:
        target, source, offsets, count, given_width = values
        for width in _cases(builder, given_width, WIDTHS):
            with cgutils.for_range(builder, count) as loop:
                place = builder.gep(source, [builder.load(builder.gep(offsets, [loop.index]))])
                element = emit_load(builder, place, _vector(width, 1))
                emit_store(builder, _row(builder, target, loop.index, width), element)

    return types.void, emit
