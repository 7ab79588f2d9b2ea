"""SIMD blocks that reorder elements, for numba's kernels.

Most take byte pointers and the element width as a value: a well-predicted jump picks the block, and
the loop around it is compiled once instead of once a width.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tensorwire.core.dtypes import UINT8, DType
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import shuffle, splat, transposed
from tensorwire.cpu.numba.primitive import primitive

WIDTHS = (1, 2, 4, 8)
WAYS = (2, 3, 4)


def _each_dtype(code: Assembler, width: Elements) -> Iterator[DType]:
    """A switch on the width, whose cases are written for the unsigned dtype of that width."""
    return (np.dtype(f"u{each}") for each in code.cases(width, WIDTHS))


def _load(pointer: Buffer, dtype: DType, most_lanes: int = VECTOR_BYTES) -> Elements:
    lanes = min(most_lanes, VECTOR_BYTES // dtype.itemsize)
    return pointer._replace(dtype=dtype).load(lanes=lanes)


def _transpose(
    target: Buffer, to_stride: Elements, source: Buffer, stride: Elements, dtype: DType, side: int
) -> None:
    side = min(side, VECTOR_BYTES // dtype.itemsize)
    rows = [_load(source.at(stride * row), dtype, side) for row in range(side)]
    for row, values in enumerate(transposed(rows)):
        target.store(values, to_stride * row)


@primitive
def transpose_vectors(
    _code: Assembler, target: Buffer, to_stride: Elements, source: Buffer, stride: Elements
) -> None:
    """Transpose a square of whole vectors between typed pointers; strides count elements."""
    _transpose(
        target, to_stride, source, stride, np.dtype(f"u{target.dtype.itemsize}"), VECTOR_BYTES
    )


@primitive
def transpose_square(
    code: Assembler,
    target: Buffer,
    to_stride: Elements,
    source: Buffer,
    stride: Elements,
    width: Elements,
    side: int,
) -> None:
    """The side is shortened to what a vector holds."""
    for dtype in _each_dtype(code, width):
        _transpose(target, to_stride, source, stride, dtype, side)


def _pick(vectors: list[Elements], positions: Sequence[int]) -> Elements:
    """One vector of the elements at `positions` in the concatenation of `vectors`."""
    lanes = len(positions)
    picked, places = vectors[0], [position % lanes for position in positions]
    for number, vector in enumerate(vectors[1:], 1):
        order = [
            lanes + position % lanes if position // lanes == number else place
            for position, place in zip(positions, places, strict=True)
        ]
        picked, places = shuffle(picked, order, vector), list(range(lanes))
    return picked


@primitive
def zip_vectors(
    code: Assembler,
    target: Buffer,
    sources: list[Buffer],
    offset: Elements,
    ways: Elements,
    width: Elements,
    streaming: Elements,
) -> None:
    """Interleave a vector from each of the first `ways` sources."""
    for count in code.cases(ways, WAYS):
        for dtype in _each_dtype(code, width):
            vectors = [_load(source.at(offset), dtype) for source in sources[:count]]
            positions = np.arange(count * vectors[0].lanes).reshape(count, -1)
            zipped = [_pick(vectors, part) for part in positions.T.reshape(count, -1).tolist()]
            with code.if_(streaming):
                for number, vector in enumerate(zipped):
                    code.stream_aligned(target.at(number * VECTOR_BYTES).start, vector)
            with code.else_():
                for number, vector in enumerate(zipped):
                    target.store(vector, number * VECTOR_BYTES)


@primitive
def unzip_vectors(
    code: Assembler,
    target: Buffer,
    to_stride: Elements,
    source: Buffer,
    ways: Elements,
    width: Elements,
) -> None:
    """Deal the elements of `ways` vectors out to as many rows."""
    for count in code.cases(ways, WAYS):
        for dtype in _each_dtype(code, width):
            vectors = [_load(source.at(number * VECTOR_BYTES), dtype) for number in range(count)]
            for row in range(count):
                positions = range(row, count * vectors[0].lanes, count)
                target.store(_pick(vectors, positions), to_stride * row)


@primitive
def repeat_element(code: Assembler, source: Buffer, width: Elements) -> Elements:
    """A vector of bytes, filled with copies of one element."""
    filled, as_bytes = (
        Variable(code.literal(0, UINT8, VECTOR_BYTES)),
        code.type_of(UINT8, VECTOR_BYTES),
    )
    for dtype in _each_dtype(code, width):
        copies = splat(_load(source, dtype, 1), VECTOR_BYTES // dtype.itemsize)
        filled.value = code.value(
            f"bitcast {code.typed(copies)} to {as_bytes}", UINT8, VECTOR_BYTES
        )
    return filled.value


@primitive
def gather(
    code: Assembler,
    target: Buffer,
    source: Buffer,
    offsets: Buffer,
    count: Elements,
    width: Elements,
) -> None:
    """Pack the `count` elements that are at `source + offsets[i]`."""
    for dtype in _each_dtype(code, width):
        for number in code.range(0, count):
            element = _load(source.at(offsets.load(number)), dtype, 1)
            target.store(element, number * dtype.itemsize)
