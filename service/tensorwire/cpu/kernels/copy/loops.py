"""The loops behind every op that only moves data.

A copy is a stack of planes, and a plane is cut into tiles. `copying` chooses the plane and the
method; each call of a function here does one piece of its tiles. Strides count bytes.
"""

from typing import Any

import numpy as np

from tensorwire.cpu.codegen.assembler import CACHE_LINE
from tensorwire.cpu.numba.compiler import c_function, helper, inlined
from tensorwire.cpu.numba.shuffles import (
    gather,
    repeat_element,
    transpose_square,
    unzip_vectors,
    zip_vectors,
)
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    address_of,
    load,
    move_bytes,
    on_stack,
    pointer_at,
    prefetch,
    store,
    stream,
)
from tensorwire.cpu.parallel.records import reader_of, record, words_at

RUNS, ITEMS, TRANSPOSE, ZIP, UNZIP, FILL, TABLE = range(7)
# A tile may be gathered here first, so that the target is written in long, whole lines.
SCRATCH_BYTES = 128 << 10
# Each of a transposed tile's rows is padded by a line, to keep them out of one cache set.
MOST_PADDED_ROWS = 256
_PADDED_SCRATCH_BYTES = SCRATCH_BYTES + (MOST_PADDED_ROWS + 1) * CACHE_LINE
# How many bytes ahead a source is prefetched. The processor's own prefetching leaves a quarter of
# the memory's speed unused.
_AHEAD = 4096
_AHEAD_ITEMS = 128
# A tile this narrow is copied a column at a time, since a row would not repay its call.
_FEW_COLUMNS = 4
# The bytes of the rows that a join takes at once.
_JOINED_BLOCK = 16 << 10
_BYTES = np.zeros(1, np.uint8)

AXIS = record("length source target")
# The functions' frames. From `target` on they hold addresses. The last two `axes` are the plane.
COPY = record("method width tile_rows tile_columns tiles rank streaming target source axes table")
# Source `i` covers bytes `edges[i]:edges[i + 1]` of each row. A piece has `span` bytes of a row.
JOINED_ROWS = record("rows count span streaming target sources edges")
JOINED_COLUMNS = record("rows count width streaming target sources")
_axis_at, _copy_at, _rows_at, _columns_at = map(
    reader_of, (AXIS, COPY, JOINED_ROWS, JOINED_COLUMNS)
)


@inlined
def _copy_short(target: Pointer, source: Pointer, size: int) -> None:
    """Copy up to a line, mostly as two moves that overlap."""
    if size >= 32:
        move_bytes(target, source, 32)
        move_bytes(target + (size - 32), source + (size - 32), 32)
    elif size >= 16:
        move_bytes(target, source, 16)
        move_bytes(target + (size - 16), source + (size - 16), 16)
    elif size >= 8:
        move_bytes(target, source, 8)
        move_bytes(target + (size - 8), source + (size - 8), 8)
    elif size >= 4:
        move_bytes(target, source, 4)
        move_bytes(target + (size - 4), source + (size - 4), 4)
    elif size:
        target[0] = source[0]
        target[size >> 1] = source[size >> 1]
        target[size - 1] = source[size - 1]


@helper
def _copy_run(target: Pointer, source: Pointer, size: int, streaming: bool, ahead: int) -> None:
    """Copy more than a line. Only whole lines are streamed: part of one costs more than all."""
    # Up to the target's first whole line.
    done = -address_of(target) % CACHE_LINE
    if not streaming:
        # The ends overlap the whole lines, which spares branches that differ from run to run.
        move_bytes(target, source, CACHE_LINE)
        for start in range(done, size - CACHE_LINE, CACHE_LINE):
            for offset in range(0, CACHE_LINE, VECTOR_BYTES):
                store(target + (start + offset), load(source + (start + offset)))
        move_bytes(target + (size - CACHE_LINE), source + (size - CACHE_LINE), CACHE_LINE)
        return
    _copy_short(target, source, done)
    while done + CACHE_LINE <= size:
        prefetch(source + (done + ahead))
        for offset in range(0, CACHE_LINE, VECTOR_BYTES):
            stream(target + (done + offset), load(source + (done + offset)))
        done += CACHE_LINE
    _copy_short(target + done, source + done, size - done)


@inlined
def _prefetch_ends(target: Pointer, size: int) -> None:
    """The part lines of a run that is to be streamed. A store that misses holds up all behind."""
    if address_of(target) % CACHE_LINE:
        prefetch(target)
    if address_of(target + size) % CACHE_LINE:
        prefetch(target + size)


@inlined
def _copy_words(
    target: Pointer, to_step: int, source: Pointer, step: int, count: int, size: int
) -> None:
    """For a constant size, which makes each a load and a store."""
    for number in range(count):
        move_bytes(target + number * to_step, source + number * step, size)


@helper
def _copy_items(
    target: Pointer, to_step: int, source: Pointer, step: int, count: int, size: int, streams: bool
) -> None:
    """Copy `count` items of `size` bytes."""
    if size == 4:
        _copy_words(target, to_step, source, step, count, 4)
        return
    if size == 8:
        _copy_words(target, to_step, source, step, count, 8)
        return
    if size == 16:
        _copy_words(target, to_step, source, step, count, 16)
        return
    # What follows a short item in memory may never be read.
    ahead = step * (_AHEAD // size + 1) if streams and size < 4 * _AHEAD else _AHEAD
    for _ in range(count):
        if size <= CACHE_LINE:
            prefetch(source + _AHEAD_ITEMS * step)
            prefetch(target + _AHEAD_ITEMS * to_step)
            _copy_short(target, source, size)
        else:
            if streams and size < to_step:
                _prefetch_ends(target + 4 * to_step, size)
            _copy_run(target, source, size, streams, ahead)
        target = target + to_step
        source = source + step


@inlined
def _plane_of(copy: Any) -> tuple[Any, Any]:
    """The axes of its rows and of its columns."""
    return _axis_at(copy.axes, copy.rank - 2), _axis_at(copy.axes, copy.rank - 1)


@inlined
def _find_tile(copy: Any, tile: int) -> tuple[int, ...]:
    """A tile's rows, columns, source offset and target offset.

    Tiles advance down the rows first, which is where a transposed source is contiguous.
    """
    down, across = _plane_of(copy)
    tile, row = divmod(tile, (down.length + copy.tile_rows - 1) // copy.tile_rows)
    tile, column = divmod(tile, (across.length + copy.tile_columns - 1) // copy.tile_columns)
    row, column = row * copy.tile_rows, column * copy.tile_columns
    source = row * down.source + column * across.source
    target = row * down.target + column * across.target
    for number in range(copy.rank - 3, -1, -1):
        axis = _axis_at(copy.axes, number)
        tile, index = divmod(tile, axis.length)
        source += index * axis.source
        target += index * axis.target
    rows, columns = down.length - row, across.length - column
    return min(rows, copy.tile_rows), min(columns, copy.tile_columns), source, target


@helper
def _zip(
    target: Pointer, sources: Pointer, ways: int, width: int, size: int, streams: bool
) -> None:
    """Interleave `size` bytes from each of 2 to 4 sources."""
    streams = streams and address_of(target) % VECTOR_BYTES == 0
    done = 0
    while done + VECTOR_BYTES <= size:
        for way in range(4):
            prefetch(sources[way] + (done + _AHEAD // 2 if way < ways else done))
        zip_vectors(target + done * ways, sources, done, ways, width, streams)
        done += VECTOR_BYTES
    for way in range(ways if done < size else 0):
        rest = target + (done * ways + way * width)
        _copy_items(
            rest, ways * width, sources[way] + done, width, (size - done) // width, width, False
        )


@inlined
def _unzip(
    target: Pointer, to_down: int, source: Pointer, ways: int, width: int, size: int
) -> None:
    """Deal interleaved elements out to 2 to 4 rows of `size` bytes."""
    done = 0
    while done + VECTOR_BYTES <= size:
        for way in range(4):
            prefetch(source + (done * ways + _AHEAD + way * VECTOR_BYTES))
        unzip_vectors(target + done, to_down, source + done * ways, ways, width)
        done += VECTOR_BYTES
    for way in range(ways if done < size else 0):
        rest, line = source + (done * ways + way * width), target + (way * to_down + done)
        _copy_items(line, width, rest, ways * width, (size - done) // width, width, False)


@inlined
def _fill(scratch: Pointer, source: Pointer, down: int, rows: int, width: int, size: int) -> None:
    """Rows of one element each. A row's last vector spills into the next, which overwrites it."""
    for row in range(rows):
        value, done = repeat_element(source + row * down, width), VECTOR_BYTES
        store(scratch + row * size, value)
        while done < size:
            store(scratch + (row * size + done), value)
            done += VECTOR_BYTES


@inlined
def _repeat(target: Pointer, source: Pointer, width: int, size: int) -> None:
    """Copies of an item of any width, by doubling."""
    move_bytes(target, source, width)
    while width < size:
        move_bytes(target + width, target, min(width, size - width))
        width *= 2


@inlined
def _transpose(
    scratch: Pointer, source: Pointer, copy: Any, rows: int, columns: int
) -> tuple[Pointer, int]:
    """Gather a tile. Returns where in the scratch it starts, and its pitch."""
    row_axis, column_axis = _plane_of(copy)
    width, across = copy.width, column_axis.source
    side = min(VECTOR_BYTES // width, 16)
    side = side if min(row_axis.length, column_axis.length) >= side else 4
    # A short last tile reaches back into the one before, which it only reads.
    extra_rows, extra_columns = max(side - rows, 0), max(side - columns, 0)
    height, breadth = rows + extra_rows, columns + extra_columns
    is_padded = height <= MOST_PADDED_ROWS and breadth * width > 4 * CACHE_LINE
    pitch = breadth * width + (CACHE_LINE if is_padded else 0)
    source = source + (-extra_rows * width - extra_columns * across)
    for next_column in range(0, breadth, side):
        column = min(next_column, breadth - side)
        for next_row in range(0, height, side):
            row = min(next_row, height - side)
            corner = source + (column * across + row * width)
            place = scratch + (row * pitch + column * width)
            if side == 4:
                prefetch(corner + _AHEAD)
                transpose_square(place, pitch, corner, across, width, 4)
            else:
                transpose_square(place, pitch, corner, across, width, 16)
    return scratch + (extra_rows * pitch + extra_columns * width), pitch


@c_function
def copy_tiles(frame: int, piece: int, step: int, _shared_scratch: int, _is_first: int) -> int:
    """A piece is `step` tiles."""
    copy, scratch = _copy_at(frame, 0), on_stack(_BYTES, _PADDED_SCRATCH_BYTES)
    method, width, streaming = copy.method, copy.width, copy.streaming != 0
    row_axis, column_axis = _plane_of(copy)
    down, to_down = row_axis.source, row_axis.target
    across, to_across = column_axis.source, column_axis.target
    table = words_at(copy.table)
    found = _find_tile(copy, piece * step)
    for tile in range(piece * step, min(copy.tiles, (piece + 1) * step)):
        rows, columns, size = found[0], found[1], found[1] * width
        source = pointer_at(copy.source + found[2], _BYTES)
        target = pointer_at(copy.target + found[3], _BYTES)
        found = _find_tile(copy, tile + 1)
        if method == RUNS:
            _copy_items(target, to_down, source, down, rows, size, streaming)
            continue
        if method == ZIP:
            sources = (source, source + across, source + 2 * across, source + 3 * across)
            _zip(target, sources, columns, width, rows * width, streaming)
            continue
        uses_scratch = method in (TRANSPOSE, FILL) or (streaming and to_across == width)
        place, pitch = (scratch, size) if uses_scratch else (target, to_down)
        if method == TRANSPOSE:
            place, pitch = _transpose(scratch, source, copy, rows, columns)
        elif method == UNZIP:
            _unzip(place, pitch, source, rows, width, size)
        elif method == FILL:
            _fill(scratch, source, down, rows, width, size)
        elif method == TABLE:
            for row in range(rows):
                gather(place + row * pitch, source + row * down, table, columns, width)
        elif columns <= _FEW_COLUMNS and size <= CACHE_LINE:
            for column in range(columns):
                line, to_line = source + column * across, place + column * to_across
                _copy_items(to_line, pitch, line, down, rows, width, False)
        else:
            for row in range(rows):
                line, to_line = source + row * down, place + row * pitch
                # Items of 16 bytes are stored faster one by one than by doubling.
                if across == 0 and to_across == width and width != 16 and columns > 32:
                    _repeat(to_line, line, width, size)
                else:
                    _copy_items(to_line, to_across, line, across, columns, width, False)
        if uses_scratch and pitch == size and to_down == size:
            _copy_items(target, 0, place, 0, 1, rows * size, streaming)
        elif method == TRANSPOSE and size > CACHE_LINE and rows * width > CACHE_LINE:
            # The next tile lies in too many places for the CPU to foresee. Fetch it meanwhile.
            ahead, left = pointer_at(copy.source + found[2], _BYTES), found[1]
            for row in range(rows):
                for _ in range(min(left, (found[1] + rows - 1) // rows)):
                    for offset in range(0, found[0] * width, CACHE_LINE):
                        prefetch(ahead + offset)
                    ahead, left = ahead + across, left - 1
                _copy_items(
                    target + row * to_down, to_down, place + row * pitch, 0, 1, size, streaming
                )
        elif uses_scratch:
            _copy_items(target, to_down, place, pitch, rows, size, streaming)
    return 0


@c_function
def join_rows(frame: int, piece: int, step: int, _shared_scratch: int, _is_first: int) -> int:
    """A piece is a span of `step` rows."""
    join = _rows_at(frame, 0)
    sources, edges = words_at(join.sources), words_at(join.edges)
    pitch, streaming = edges[join.count], join.streaming != 0
    band, span = divmod(piece, (pitch + join.span - 1) // join.span)
    left, stop = span * join.span, min(join.rows, (band + 1) * step)
    block = max(1, _JOINED_BLOCK // pitch)
    for row in range(band * step, stop, block):
        for index in range(join.count):
            low, high = max(edges[index], left), min(edges[index + 1], left + join.span)
            if low < high:
                size = edges[index + 1] - edges[index]
                source = pointer_at(sources[index] + row * size + low - edges[index], _BYTES)
                target = pointer_at(join.target + row * pitch + low, _BYTES)
                count = min(block, stop - row)
                _copy_items(target, pitch, source, size, count, high - low, streaming)
    return 0


@c_function
def join_columns(frame: int, piece: int, step: int, _shared_scratch: int, _is_first: int) -> int:
    """Interleave 2 to 4 sources that have one element to a row. A piece is `step` rows."""
    join = _columns_at(frame, 0)
    addresses, ways, offset = words_at(join.sources), join.count, piece * step * join.width
    sources = (
        pointer_at(addresses[0] + offset, _BYTES),
        pointer_at(addresses[1] + offset, _BYTES),
        pointer_at(addresses[2 % ways] + offset, _BYTES),
        pointer_at(addresses[3 % ways] + offset, _BYTES),
    )
    target = pointer_at(join.target + offset * ways, _BYTES)
    size = min(step, join.rows - piece * step) * join.width
    _zip(target, sources, ways, join.width, size, join.streaming != 0)
    return 0
