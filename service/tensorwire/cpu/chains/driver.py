"""Works through the tiles of a sweep without the GIL: fetch, call each loop, flush.

A unit is one or more tiles of the same results, and a batch of units is an errand's piece.
"""

from typing import Any, NamedTuple

from tensorwire.cpu.codegen.loops import ADDRESS, CURSOR_WORDS, PITCH, STRIDE
from tensorwire.cpu.numba.compiler import c_function, helper, inlined
from tensorwire.cpu.parallel.primitives import call_address
from tensorwire.cpu.parallel.records import reader_of, record, words_at

# From `places` on, these are the addresses of tables. `axes` has each place's strides, and then the
# lengths.
SWEEP = record(
    "outer_rank results terms tile_results tile_terms unit_terms across flat units batch "
    "rank place_count call_count places calls slots axes"
)
# For a place that is only a room.
NO_ARRAY = -1
ALIGNMENT = 64
# `pitch` and `stride` are those of the place's room.
PLACE = record(
    "array offset chunk_stride per_result written linear reach room pitch stride copy_loop"
)
CALL = record("loop first_slot shape")
# How a call sees a tile: as a row of its results, as rows and columns, or as one long row.
BY_RESULTS, BY_ROWS, AS_ONE_ROW = range(3)
# The slots of a copy come first in every sweep's list.
COPY_SLOTS = (0, 1)
# What the driver keeps for each tensor: where its unit starts, and which tile its room holds.
_ORIGIN, _HELD_ADDRESS, _HELD_RESULTS, _HELD_TERMS, _NOTE_WORDS = range(5)


# In NumPy's binary interface, an array's pointer to its elements follows the object's header.
_DATA_FIELD = object.__basicsize__


def header_bytes(places: int) -> int:
    """The start of the scratch space, which has the cursors and the notes."""
    words = (places + len(COPY_SLOTS)) * CURSOR_WORDS + places * _NOTE_WORDS
    return -(-8 * words // ALIGNMENT) * ALIGNMENT


class _Tile(NamedTuple):
    results: int
    first_term: int
    terms: int


class _Tables(NamedTuple):
    """The sweep's description, and pointers into its tables and this thread's scratch space."""

    sweep: Any
    rank: int
    strides: Any
    lengths: Any
    slots: Any
    scratch: int
    cursors: Any
    # The source and the target of a copy.
    copy_cursors: Any
    notes: Any


_sweep_at, _place_at, _call_at = map(reader_of, (SWEEP, PLACE, CALL))


@inlined
def _point(cursor: Any, address: int, pitch: int, stride: int) -> None:
    cursor[ADDRESS], cursor[PITCH], cursor[STRIDE] = address, pitch, stride


@inlined
def _elements_of(arrays: Any, number: int) -> int:
    """The address of an array's first element, read as NumPy's own `PyArray_DATA` reads it."""
    if not arrays[number]:
        return 0
    address: int = words_at(arrays[number] + _DATA_FIELD)[0]
    return address


@helper
def _offset(position: int, lengths: Any, strides: Any, first: int, stop: int) -> int:
    """Of the element at a row-major position among the axes from `first` to `stop`."""
    offset = 0
    for axis in range(stop - 1, first, -1):
        offset += position % lengths[axis] * strides[axis]
        position //= lengths[axis]
    return offset + (position * strides[first] if stop > first else 0)


@inlined
def _term_offset(tables: _Tables, strides: Any, term: int) -> int:
    return _offset(term, tables.lengths, strides, tables.sweep.outer_rank + 1, tables.rank)


@inlined
def _as_rows_and_columns(across: int, for_results: int, for_terms: int) -> tuple[int, int]:
    return (for_terms, for_results) if across else (for_results, for_terms)


@inlined
def _reaches(sweep: Any, place: Any, rows: int, columns: int, pitch: int) -> bool:
    """Whether a loop's vectors would stay within a tile that it takes where it lies."""
    if not sweep.flat:
        return bool(columns >= place.reach)
    return bool((rows == 1 or pitch == columns * place.stride) and rows * columns >= place.reach)


@inlined
def _holds_already(note: Any, start: int, tile: _Tile) -> bool:
    """Whether a room has this tile, as it has a broadcast one. If not, it soon will."""
    same = note[_HELD_RESULTS] == tile.results and note[_HELD_TERMS] == tile.terms
    held = same and note[_HELD_ADDRESS] == start
    note[_HELD_ADDRESS], note[_HELD_RESULTS], note[_HELD_TERMS] = start, tile.results, tile.terms
    return bool(held)


@helper
def _move(tables: _Tables, number: int, place: Any, whole: _Tile, copies: bool) -> None:
    """Point a tensor's cursor at its tile or else at its room, and then copy if `copies`."""
    sweep, strides = tables.sweep, tables.strides + number * tables.rank
    cursor, note = tables.cursors + number * CURSOR_WORDS, tables.notes + number * _NOTE_WORDS
    tile = _Tile(whole.results, 0, 1) if place.per_result else whole
    across = sweep.across or place.per_result
    rows, columns = _as_rows_and_columns(across, tile.results, tile.terms)
    pitch, stride = _as_rows_and_columns(
        across, strides[sweep.outer_rank], strides[tables.rank - 1]
    )
    start = note[_ORIGIN] + _term_offset(tables, strides, tile.first_term)
    # A run is terms that are one stride apart.
    run_length = sweep.terms if place.linear else tables.lengths[tables.rank - 1]
    one_run = tile.first_term % run_length + tile.terms <= run_length

    suits = stride == place.stride and (stride == 0 or _reaches(sweep, place, rows, columns, pitch))
    if one_run and suits:
        _point(cursor, start, pitch, stride)
        return
    _point(cursor, tables.scratch + place.room, place.pitch, place.stride)
    if not copies or (place.linear and not place.written and _holds_already(note, start, tile)):
        return

    tensor_end = tables.copy_cursors + place.written * CURSOR_WORDS
    room_end = tables.copy_cursors + (1 - place.written) * CURSOR_WORDS
    done = 0
    while done < tile.terms:
        term = tile.first_term + done
        run = min(tile.terms - done, run_length - term % run_length)
        in_room = cursor[ADDRESS] + done * (place.pitch if across else place.stride)
        _point(tensor_end, note[_ORIGIN] + _term_offset(tables, strides, term), pitch, stride)
        _point(room_end, in_room, place.pitch, place.stride)
        rows, columns = _as_rows_and_columns(across, tile.results, run)
        call_address(place.copy_loop, tables.copy_cursors, tables.slots, rows, columns, 0, 0)
        done += run


@inlined
def _run_tile(tables: _Tables, tile: _Tile, is_last: int) -> int:
    sweep = tables.sweep
    for number in range(sweep.place_count):
        place = _place_at(sweep.places, number)
        if place.array != NO_ARRAY:
            _move(tables, number, place, tile, not place.written)
    failed = 0
    for number in range(sweep.call_count):
        call = _call_at(sweep.calls, number)
        rows, columns = _as_rows_and_columns(sweep.across, tile.results, tile.terms)
        if call.shape != BY_ROWS:
            rows, columns = 1, tile.results if call.shape == BY_RESULTS else rows * columns
        slots = tables.slots + call.first_slot
        failed |= call_address(
            call.loop, tables.cursors, slots, rows, columns, tile.first_term, is_last
        )
    for number in range(sweep.place_count):
        place = _place_at(sweep.places, number)
        if place.written:
            _move(tables, number, place, tile, True)
    return failed


@inlined
def _run_unit(tables: _Tables, arrays: Any, unit: int) -> int:
    """Units count through the chunks of terms, the blocks of results, and the outer axes."""
    sweep = tables.sweep
    chunks = (sweep.terms + sweep.unit_terms - 1) // sweep.unit_terms
    blocks = (sweep.results + sweep.tile_results - 1) // sweep.tile_results
    chunk, block, outer = unit % chunks, unit // chunks % blocks, unit // chunks // blocks
    first_result = block * sweep.tile_results
    for number in range(sweep.place_count):
        place, strides = _place_at(sweep.places, number), tables.strides + number * tables.rank
        if place.array != NO_ARRAY:
            origin = _elements_of(arrays, place.array) + place.offset + chunk * place.chunk_stride
            origin += _offset(outer, tables.lengths, strides, 0, sweep.outer_rank)
            origin += first_result * strides[sweep.outer_rank]
            tables.notes[number * _NOTE_WORDS + _ORIGIN] = origin

    results = min(sweep.tile_results, sweep.results - first_result)
    first_term, stop = chunk * sweep.unit_terms, min(sweep.terms, (chunk + 1) * sweep.unit_terms)
    failed = 0
    while first_term < stop:
        tile = _Tile(results, first_term, min(sweep.tile_terms, stop - first_term))
        first_term += tile.terms
        failed |= _run_tile(tables, tile, int(first_term == stop))
    return failed


@c_function
def run_batch(frame: int, batch: int, sweep_address: int, scratch: int, is_first: int) -> int:
    """An errand, whose frame has each array's `id`. Returns 1 if a check failed."""
    sweep = _sweep_at(sweep_address, 0)
    count, rank = sweep.place_count, sweep.rank
    aligned = (scratch + ALIGNMENT - 1) & -ALIGNMENT
    cursors, strides, slots = words_at(aligned), words_at(sweep.axes), words_at(sweep.slots)
    copy_cursors = cursors + count * CURSOR_WORDS
    notes = copy_cursors + len(COPY_SLOTS) * CURSOR_WORDS
    lengths = strides + count * rank
    tables = _Tables(sweep, rank, strides, lengths, slots, aligned, cursors, copy_cursors, notes)
    for number in range(count if is_first else 0):
        place = _place_at(sweep.places, number)
        _point(cursors + number * CURSOR_WORDS, aligned + place.room, place.pitch, place.stride)
        notes[number * _NOTE_WORDS + _HELD_TERMS] = 0

    failed = 0
    for unit in range(batch * sweep.batch, min((batch + 1) * sweep.batch, sweep.units)):
        failed |= _run_unit(tables, words_at(frame), unit)
    return failed
