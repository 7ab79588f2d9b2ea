"""Works through the tiles of a sweep without the GIL: fetch, call each loop, flush.

Threads share a sweep by claiming batches of units from a counter. A unit is one or more tiles of
the same results.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types

from tensorwire.kernels.jit.compiler import helper, inlined, kernel, reads, writes
from tensorwire.kernels.jit.simd import (
    I64,
    Emitter,
    address_of,
    fence,
    pointer_at,
    primitive,
    start_of,
)
from tensorwire.kernels.vector.loops import ADDRESS, CURSOR_WORDS, PITCH, STRIDE


def _record(fields: str) -> Any:
    return np.dtype([(name, np.int64) for name in fields.split()])


SWEEP = _record(
    "outer_rank results terms tile_results tile_terms unit_terms across flat units batch quota"
)
# `array` is -1 for a place that is only a room. `pitch` and `stride` are the room's.
PLACE = _record(
    "array offset chunk_stride per_result written linear reach room pitch stride copy_loop"
)
CALL = _record("loop first_slot shape")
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
    return -(-words // 8) * 64


@primitive
def _call(*_arguments: Any) -> Emitter:
    """(loop, cursors, slots, rows, columns, first term, is last)"""

    def emit(_context: Any, builder: Any, loop: Any, *values: Any) -> Any:
        kind = ir.FunctionType(I64, [value.type for value in values])
        return builder.call(builder.inttoptr(loop, kind.as_pointer()), values)

    return types.int64, emit


@primitive
def _claim(_counter: Any, _count: Any) -> Emitter:
    return types.int64, lambda _, b, counter, count: b.atomic_rmw(
        "add", counter, count, "monotonic"
    )


@inlined
def _point(cursor: Any, address: int, pitch: int, stride: int) -> None:
    cursor[ADDRESS], cursor[PITCH], cursor[STRIDE] = address, pitch, stride


@inlined
def _elements_of(arrays: Any, number: int) -> int:
    """The address of an array's first element, read as NumPy's own `PyArray_DATA` reads it."""
    if not arrays[number]:
        return 0
    address: int = pointer_at(arrays[number] + _DATA_FIELD, start_of(arrays))[0]
    return address


@helper
def _offset(position: int, lengths: Any, strides: Any, first: int, stop: int) -> int:
    """Of the element at a row-major position among the axes from `first` to `stop`."""
    offset = 0
    for axis in range(stop - 1, first, -1):
        offset += position % lengths[axis] * strides[axis]
        position //= lengths[axis]
    return offset + (position * strides[first] if stop > first else 0)


@helper
def _move(
    sweep: Any, place: Any, strides: Any, lengths: Any, note: Any, cursor: Any, copy: Any, tile: Any
) -> None:
    """Point a tensor's cursor at a tile or at its room, and copy between the two if `copy`."""
    results, first_term, terms, rank, room, ends, slots = tile
    by_result, by_term = strides[sweep.outer_rank], strides[rank - 1]
    if place.per_result:
        first_term, terms = 0, 1
    across = sweep.across or place.per_result
    pitch, stride = (by_term, by_result) if across else (by_result, by_term)
    run_length = sweep.terms if place.linear else lengths[rank - 1]

    start = _offset(first_term, lengths, strides, sweep.outer_rank + 1, rank) + note[_ORIGIN]
    one_run = place.linear or first_term % run_length + terms <= run_length
    rows, columns = (terms, results) if across else (results, terms)
    if sweep.flat:
        fits = (rows == 1 or pitch == columns * stride) and rows * columns >= place.reach
    else:
        fits = columns >= place.reach
    if one_run and stride == place.stride and (fits or stride == 0):
        _point(cursor, start, pitch, stride)
        return

    _point(cursor, room + place.room, place.pitch, place.stride)
    held = note[_HELD_ADDRESS] == start and note[_HELD_RESULTS] == results
    if not copy or (held and note[_HELD_TERMS] == terms and one_run and not place.written):
        return
    note[_HELD_ADDRESS], note[_HELD_RESULTS] = start, results
    note[_HELD_TERMS] = terms if one_run else 0
    done = 0
    while done < terms:
        run = min(terms - done, run_length - (first_term + done) % run_length)
        start = _offset(first_term + done, lengths, strides, sweep.outer_rank + 1, rank)
        in_room = cursor[ADDRESS] + done * (place.pitch if across else place.stride)
        _point(ends + place.written * CURSOR_WORDS, note[_ORIGIN] + start, pitch, stride)
        _point(ends + (1 - place.written) * CURSOR_WORDS, in_room, place.pitch, place.stride)
        rows, columns = (run, results) if across else (results, run)
        _call(place.copy_loop, ends, slots, rows, columns, 0, 0)
        done += run


@inlined
def _call_loops(sweep: Any, calls: Any, cursors: Any, tile: Any, is_last: int) -> int:
    results, first_term, terms, _, _, _, slots = tile
    failed = 0
    for call in calls:
        rows, columns = (terms, results) if sweep.across else (results, terms)
        if call.shape != BY_ROWS:
            rows, columns = 1, results if call.shape == BY_RESULTS else results * terms
        given = slots + call.first_slot
        failed |= _call(call.loop, cursors, given, rows, columns, first_term, is_last)
    return failed


@kernel(
    (
        *(reads(numba.from_dtype(record)) for record in (SWEEP, PLACE, CALL)),
        reads(types.int64),
        reads(types.int64, 2),
        writes(types.int64),
        writes(types.uint8),
    )
)
def run_units(
    sweeps: Any, places: Any, calls: Any, slots: Any, axes: Any, arrays: Any, scratch: Any
) -> int:
    """Run up to a quota of units. Returns 1 if a check failed.

    `axes` has each place's strides, and then the lengths. `arrays` has each array's `id`, and then
    the counter.
    """
    sweep, count, rank = sweeps[0], len(places), axes.shape[1]
    room = (address_of(start_of(scratch)) + 63) & -64
    cursors = pointer_at(room, start_of(arrays))
    ends = cursors + count * CURSOR_WORDS
    notes = ends + len(COPY_SLOTS) * CURSOR_WORDS
    lengths, counter = start_of(axes) + count * rank, start_of(arrays) + (len(arrays) - 1)
    for p in range(count):
        _point(cursors + p * CURSOR_WORDS, room + places[p].room, places[p].pitch, places[p].stride)
        notes[p * _NOTE_WORDS + _HELD_TERMS] = 0
    chunks = (sweep.terms + sweep.unit_terms - 1) // sweep.unit_terms
    blocks = (sweep.results + sweep.tile_results - 1) // sweep.tile_results

    for _ in range(sweep.quota):
        first = _claim(counter, sweep.batch)
        for unit in range(first, min(first + sweep.batch, sweep.units)):
            chunk, outer = unit % chunks, unit // chunks // blocks
            first_result = unit // chunks % blocks * sweep.tile_results
            results = min(sweep.tile_results, sweep.results - first_result)
            for p in range(count):
                place, strides = places[p], start_of(axes) + p * rank
                if place.array >= 0:
                    origin = _elements_of(arrays, place.array) + place.offset
                    origin += chunk * place.chunk_stride
                    origin += _offset(outer, lengths, strides, 0, sweep.outer_rank)
                    origin += first_result * strides[sweep.outer_rank]
                    notes[p * _NOTE_WORDS + _ORIGIN] = origin

            stop = min(sweep.terms, (chunk + 1) * sweep.unit_terms)
            for first_term in range(chunk * sweep.unit_terms, stop, sweep.tile_terms):
                terms = min(sweep.tile_terms, stop - first_term)
                tile = results, first_term, terms, rank, room, ends, start_of(slots)
                _move_all(sweep, places, axes, cursors, notes, tile, 0)
                if _call_loops(sweep, calls, cursors, tile, int(first_term + terms == stop)):
                    return 1
                _move_all(sweep, places, axes, cursors, notes, tile, 1)
        if first + sweep.batch >= sweep.units:
            break
    # Loops may have written past the cache.
    fence(0)
    return 0


@helper
def _move_all(
    sweep: Any, places: Any, axes: Any, cursors: Any, notes: Any, tile: Any, flush: int
) -> None:
    """Before the loops, fetch what is read. After them, flush what was written to a room."""
    count, rank = len(places), axes.shape[1]
    lengths = start_of(axes) + count * rank
    for p in range(count):
        place = places[p]
        if place.array >= 0 and (place.written or not flush):
            strides, note = start_of(axes) + p * rank, notes + p * _NOTE_WORDS
            cursor = cursors + p * CURSOR_WORDS
            _move(sweep, place, strides, lengths, note, cursor, place.written == flush, tile)
