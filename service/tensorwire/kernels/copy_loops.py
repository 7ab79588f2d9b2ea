"""The loops behind every op that only moves data.

A copy is a stack of planes, and a plane is cut into tiles. `copying` chooses the plane and the
method; the loops here do a range of its tiles. Strides count bytes.
"""

import numpy as np
from numba import boolean, int64

from tensorwire.kernels.compiler import helper, inlined, kernel, reads
from tensorwire.kernels.shuffles import (
    gather,
    repeat_element,
    transpose_square,
    unzip_vectors,
    zip_vectors,
)
from tensorwire.kernels.simd import (
    VECTOR_BYTES,
    Pointer,
    address_of,
    fence,
    load,
    move_bytes,
    on_stack,
    pointer_at,
    start_of,
    store,
    store_first,
    stream,
)
from tensorwire.tensor import Array

RUNS, ITEMS, TRANSPOSE, ZIP, UNZIP, FILL, TABLE = range(7)
# A transposed tile is gathered here first, so that the target is written in long, whole lines.
STAGE_BYTES = 32 * 1024
_BYTES = np.zeros(1, np.uint8)


@helper
def _copy_run(target: Pointer, source: Pointer, size: int, streaming: bool) -> None:
    """Copy `size` bytes, which is at least a vector."""
    last = size - VECTOR_BYTES
    first = -address_of(target) & (VECTOR_BYTES - 1)
    if streaming:
        if first:
            store_first(target, first, load(source))
        while first <= last:
            stream(target + first, load(source + first))
            first += VECTOR_BYTES
        if first < size:
            move_bytes(target + first, source + first, size - first)
    else:
        store(target, load(source))
        while first < last:
            store(target + first, load(source + first))
            first += VECTOR_BYTES
        store(target + last, load(source + last))


@helper
def _copy_items(
    target: Pointer, to_step: int, source: Pointer, step: int, count: int, size: int, streams: bool
) -> None:
    """Copy `count` items of `size` bytes. A short item is two moves that overlap."""
    for _ in range(count):
        if size >= VECTOR_BYTES:
            _copy_run(target, source, size, streams)
        elif size >= 16:
            for offset in range(0, size - 16, 16):
                move_bytes(target + offset, source + offset, 16)
            move_bytes(target + (size - 16), source + (size - 16), 16)
        elif size >= 8:
            move_bytes(target, source, 8)
            move_bytes(target + (size - 8), source + (size - 8), 8)
        elif size >= 4:
            move_bytes(target, source, 4)
            move_bytes(target + (size - 4), source + (size - 4), 4)
        else:
            target[0] = source[0]
            target[size >> 1] = source[size >> 1]
            target[size - 1] = source[size - 1]
        target = target + to_step
        source = source + step


@inlined
def _find_tile(axes: Array, tile: int, tile_rows: int, tile_columns: int) -> tuple[int, ...]:
    """A tile's rows, columns, source offset and target offset.

    `axes` holds (length, source stride, target stride); its last two are the plane. Tiles advance
    down the rows first, which is where a transposed source is contiguous.
    """
    last = axes.shape[0] - 1
    tile, row = divmod(tile, (axes[last - 1, 0] + tile_rows - 1) // tile_rows)
    tile, column = divmod(tile, (axes[last, 0] + tile_columns - 1) // tile_columns)
    row, column = row * tile_rows, column * tile_columns
    source = row * axes[last - 1, 1] + column * axes[last, 1]
    target = row * axes[last - 1, 2] + column * axes[last, 2]
    for axis in range(last - 2, -1, -1):
        tile, index = divmod(tile, axes[axis, 0])
        source += index * axes[axis, 1]
        target += index * axes[axis, 2]
    rows, columns = axes[last - 1, 0] - row, axes[last, 0] - column
    return min(rows, tile_rows), min(columns, tile_columns), source, target


@helper
def _zip(
    target: Pointer, sources: Pointer, ways: int, width: int, size: int, streams: bool
) -> None:
    """Interleave `size` bytes from each of 2 to 4 sources."""
    streams = streams and address_of(target) % VECTOR_BYTES == 0
    done = 0
    while done + VECTOR_BYTES <= size:
        zip_vectors(target + done * ways, sources, done, ways, width, streams)
        done += VECTOR_BYTES
    for way in range(ways if done < size else 0):
        rest = target + (done * ways + way * width)
        _copy_items(
            rest, ways * width, sources[way] + done, width, (size - done) // width, width, False
        )


@helper
def _unzip(
    target: Pointer, to_down: int, source: Pointer, ways: int, width: int, size: int, streams: bool
) -> None:
    """Deal interleaved elements out to 2 to 4 rows of `size` bytes."""
    streams = streams and (address_of(target) | to_down) % VECTOR_BYTES == 0
    done = 0
    while done + VECTOR_BYTES <= size:
        unzip_vectors(target + done, to_down, source + done * ways, ways, width, streams)
        done += VECTOR_BYTES
    for way in range(ways if done < size else 0):
        rest, line = source + (done * ways + way * width), target + (way * to_down + done)
        _copy_items(line, width, rest, ways * width, (size - done) // width, width, False)


@inlined
def _fill(target: Pointer, source: Pointer, width: int, size: int, streaming: bool) -> None:
    value = repeat_element(source, width)
    if size < VECTOR_BYTES:
        store_first(target, size, value)
        return
    store(target, value)
    for done in range(-address_of(target) & (VECTOR_BYTES - 1), size - VECTOR_BYTES, VECTOR_BYTES):
        if streaming:
            stream(target + done, value)
        else:
            store(target + done, value)
    store(target + (size - VECTOR_BYTES), value)


@kernel((*[int64] * 3, reads(int64, 2), reads(int64), *[int64] * 5, boolean))
def copy_tiles(
    method: int,
    target_address: int,
    source_address: int,
    axes: Array,
    table: Array,
    width: int,
    tile_rows: int,
    tile_columns: int,
    start: int,
    stop: int,
    streaming: bool,
) -> None:
    """Copy tiles `start:stop` of elements that are `width` bytes wide."""
    down, to_down, across, to_across = axes[-2, 1], axes[-2, 2], axes[-1, 1], axes[-1, 2]
    stage = on_stack(_BYTES, STAGE_BYTES)
    for tile in range(start, stop):
        rows, columns, source_offset, target_offset = _find_tile(
            axes, tile, tile_rows, tile_columns
        )
        source = pointer_at(source_address + source_offset, _BYTES)
        target = pointer_at(target_address + target_offset, _BYTES)
        size = columns * width
        if method == RUNS:
            _copy_items(target, to_down, source, down, rows, size, streaming)
        elif method == ITEMS:
            for row in range(rows):
                line, to_line = source + row * down, target + row * to_down
                _copy_items(to_line, to_across, line, across, columns, width, False)
        elif method == ZIP:
            sources = (source, source + across, source + 2 * across, source + 3 * across)
            _zip(target, sources, columns, width, rows * width, streaming)
        elif method == UNZIP:
            _unzip(target, to_down, source, rows, width, size, streaming)
        elif method == FILL:
            for row in range(rows):
                _fill(target + row * to_down, source + row * down, width, size, streaming)
        elif method == TABLE:
            for row in range(rows):
                gather(target + row * to_down, source + row * down, start_of(table), columns, width)
        else:
            side = min(VECTOR_BYTES // width, 16)
            side = side if min(axes[-2, 0], axes[-1, 0]) >= side else 4
            # A short last tile reaches back into the one before, which it only reads.
            extra_rows, extra_columns = max(side - rows, 0), max(side - columns, 0)
            height, breadth = rows + extra_rows, columns + extra_columns
            pitch = breadth * width
            source = source + (-extra_rows * width - extra_columns * across)
            for next_column in range(0, breadth, side):
                column = min(next_column, breadth - side)
                for next_row in range(0, height, side):
                    row = min(next_row, height - side)
                    corner = source + (column * across + row * width)
                    place = stage + (row * pitch + column * width)
                    if side == 4:
                        transpose_square(place, pitch, corner, across, width, 4)
                    else:
                        transpose_square(place, pitch, corner, across, width, 16)
            staged = stage + (extra_rows * pitch + extra_columns * width)
            if to_down == size == pitch:
                rows, size = 1, rows * size
            _copy_items(target, to_down, staged, pitch, rows, size, streaming)
    fence(0)


@kernel((int64, reads(int64), reads(int64), *[int64] * 4, boolean))
def join_rows(
    target_address: int,
    addresses: Array,
    edges: Array,
    start: int,
    stop: int,
    left: int,
    right: int,
    streaming: bool,
) -> None:
    """Fill bytes `left:right` of rows `start:stop`. Source `i` covers `edges[i]:edges[i + 1]`."""
    pitch = edges[-1]
    block = max(1, 16384 // pitch)
    for row in range(start, stop, block):
        for index in range(addresses.size):
            low, high = max(edges[index], left), min(edges[index + 1], right)
            if low < high:
                size = edges[index + 1] - edges[index]
                source = pointer_at(addresses[index] + row * size + low - edges[index], _BYTES)
                target = pointer_at(target_address + row * pitch + low, _BYTES)
                count = min(block, stop - row)
                _copy_items(target, pitch, source, size, count, high - low, streaming)
    fence(0)


@kernel((int64, reads(int64), int64, int64, int64, boolean))
def join_columns(
    target_address: int, addresses: Array, width: int, start: int, stop: int, streaming: bool
) -> None:
    """Interleave rows `start:stop` of 2 to 4 sources that have one element to a row."""
    ways, offset = addresses.size, start * width
    sources = (
        pointer_at(addresses[0] + offset, _BYTES),
        pointer_at(addresses[1] + offset, _BYTES),
        pointer_at(addresses[2 % ways] + offset, _BYTES),
        pointer_at(addresses[3 % ways] + offset, _BYTES),
    )
    target = pointer_at(target_address + offset * ways, _BYTES)
    _zip(target, sources, ways, width, (stop - start) * width, streaming)
    fence(0)
