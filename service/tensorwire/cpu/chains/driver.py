"""Works through a nest's tiles without the GIL. For each it fetches, calls the loops, and flushes.

A loop sees an operand only through its cursor. That points into the operand's array where the tile
lies just as the loop expects, and otherwise at scratch, through which the tile is copied. So no
loop is ever given a stride that it was not compiled for, and none reaches beyond an array.
"""

from typing import Any, NamedTuple

from tensorwire.cpu.chains.tables import (
    COPY_SLOTS,
    Extent,
    Source,
    access_at,
    array_at,
    axis_at,
    call_at,
    layout_at,
    nest_at,
    operand_at,
    phase_axis_at,
    program_at,
    slots_at,
    strides_at,
)
from tensorwire.cpu.chains.tiles import (
    CURSOR,
    CURSOR_BYTES,
    STATE,
    divide_up,
    header_bytes,
    round_up,
    rows_and_columns,
    scratch_bytes,
)
from tensorwire.cpu.codegen.assembler import CACHE_LINE
from tensorwire.cpu.numba.compiler import c_function, helper, inlined
from tensorwire.cpu.parallel.primitives import call_address
from tensorwire.cpu.parallel.records import reader_of, words_at

_cursor_at, _state_at = reader_of(CURSOR), reader_of(STATE)
_SOURCE, _TARGET = COPY_SLOTS


class _Tile(NamedTuple):
    results: int
    first_term: int
    terms: int


class _Thread(NamedTuple):
    nest: Any
    program: Any
    # The addresses of the tables in its scratch.
    cursors: int
    copy_cursors: int
    states: int


@inlined
def _point(cursors: int, number: int, address: int, pitch: int, stride: int) -> None:
    cursor = _cursor_at(cursors, number)
    cursor.address, cursor.pitch, cursor.stride = address, pitch, stride


@inlined
def _copy(thread: _Thread, operand: Any, rows: int, columns: int) -> None:
    slots = slots_at(thread.program, 0)
    call_address(operand.copy_loop, thread.copy_cursors, slots, rows, columns, 0, 0)


@helper
def _offset(nest: Any, array: int, position: int, first: int, stop: int) -> int:
    """Of the element at a row-major position among the axes from `first` to `stop`."""
    offset = 0
    for number in range(stop - 1, first - 1, -1):
        axis = axis_at(nest, number)
        stride = strides_at(nest, axis.strides)[array]
        if position < axis.length:
            return int(offset + position * stride)
        offset += position % axis.length * stride
        position //= axis.length
    return offset


@helper
def _place(thread: _Thread, number: int, whole: _Tile, copies: bool) -> None:
    """Point an array's cursor at its tile, or else at scratch, and then copy if `copies`."""
    nest, operand = thread.nest, operand_at(thread.program, number)
    entry, state = array_at(nest, operand.array), _state_at(thread.states, number)
    # An operand of results is a single row of them.
    of_results = operand.extent == Extent.RESULTS
    tile = _Tile(whole.results, 0, 1) if of_results else whole
    across = 1 if of_results else layout_at(nest, 0).across
    rows, columns = rows_and_columns(across, tile.results, tile.terms)
    pitch, stride = rows_and_columns(across, entry.by_result, entry.by_term)
    term_axis, step_bytes = nest.outer_rank + 1, operand.step * operand.itemsize
    start = state.origin + _offset(nest, operand.array, tile.first_term, term_axis, nest.rank)
    # A run is terms that are one stride apart.
    linear = access_at(nest, operand.array).linear
    run_length = nest.terms if linear else axis_at(nest, nest.rank - 1).length
    is_one_run = linear or tile.first_term % run_length + tile.terms <= run_length
    if layout_at(nest, 0).flat:
        covers_reach = (rows == 1 or pitch == columns * stride) and rows * columns >= operand.reach
    else:
        covers_reach = columns >= operand.reach
    if is_one_run and stride == step_bytes and (stride == 0 or covers_reach):
        _point(thread.cursors, number, start, pitch, stride)
        return

    scratch_pitch = columns * step_bytes
    _point(thread.cursors, number, state.scratch, scratch_pitch, step_bytes)
    # A broadcast array has the same tile again and again.
    same_shape = state.held_results == tile.results and state.held_terms == tile.terms
    if not copies or (
        linear and not operand.written and same_shape and state.held_address == start
    ):
        return
    state.held_address, state.held_results, state.held_terms = start, tile.results, tile.terms
    array_end, scratch_end = (_TARGET, _SOURCE) if operand.written else (_SOURCE, _TARGET)
    done = 0
    while done < tile.terms:
        term = tile.first_term + done
        run = min(tile.terms - done, run_length - term % run_length)
        in_array = state.origin + _offset(nest, operand.array, term, term_axis, nest.rank)
        in_scratch = state.scratch + done * (scratch_pitch if across else step_bytes)
        _point(thread.copy_cursors, array_end, in_array, pitch, stride)
        _point(thread.copy_cursors, scratch_end, in_scratch, scratch_pitch, step_bytes)
        rows, columns = rows_and_columns(across, tile.results, run)
        _copy(thread, operand, rows, columns)
        done += run


@inlined
def _run_tile(thread: _Thread, tile: _Tile, is_last: int) -> int:
    program, across = thread.program, layout_at(thread.nest, 0).across
    for number in range(program.operand_count):
        if operand_at(program, number).source == Source.ARRAY:
            _place(thread, number, tile, not operand_at(program, number).written)
    failed = 0
    # Until the last tile of a strip, the folds have no results.
    for number in range(program.call_count if is_last else program.calls_to_last_fold):
        call = call_at(program, number)
        rows, columns = rows_and_columns(across, tile.results, tile.terms)
        if call.extent == Extent.RESULTS:
            rows, columns = 1, tile.results
        elif call.as_one_row:
            rows, columns = 1, rows * columns
        slots = slots_at(program, call.first_slot)
        failed |= call_address(
            call.loop, thread.cursors, slots, rows, columns, tile.first_term, is_last
        )
    for number in range(program.operand_count):
        if is_last and operand_at(program, number).written:
            _place(thread, number, tile, True)
    return failed


@inlined
def _run_strip(thread: _Thread, strip: int) -> int:
    """Strips count through the terms, then the results, and then the outer axes."""
    nest, program = thread.nest, thread.program
    of_terms = divide_up(nest.terms, nest.strip_terms)
    of_results = divide_up(nest.results, nest.tile_results)
    chunk, outer = strip % of_terms, strip // of_terms // of_results
    first_result = strip // of_terms % of_results * nest.tile_results
    results = min(nest.tile_results, nest.results - first_result)
    first_term, stop = chunk * nest.strip_terms, min(nest.terms, (chunk + 1) * nest.strip_terms)
    if nest.tail_terms and strip == nest.strips - 1:
        outer, first_result, results, stop = 0, nest.results, 1, nest.tail_terms

    by_chunk = strides_at(nest, phase_axis_at(nest, nest.kept_rank + nest.reduced_rank).strides)
    for number in range(program.operand_count):
        if operand_at(program, number).source == Source.ARRAY:
            array = operand_at(program, number).array
            entry = array_at(nest, array)
            origin = entry.start + _offset(nest, array, outer, 0, nest.outer_rank)
            origin += first_result * entry.by_result + chunk * by_chunk[array]
            _state_at(thread.states, number).origin = origin
    failed = 0
    while first_term < stop:
        tile = _Tile(results, first_term, min(nest.tile_terms, stop - first_term))
        first_term += tile.terms
        failed |= _run_tile(thread, tile, int(first_term == stop))
    return failed


@inlined
def _prepare_scratch(thread: _Thread, free: int) -> None:
    """Give each operand its part, point its cursor there, and fill those that are constant."""
    nest, across = thread.nest, layout_at(thread.nest, 0).across
    _, columns = rows_and_columns(across, nest.tile_results, nest.tile_terms)
    for number in range(thread.program.operand_count):
        operand, state = operand_at(thread.program, number), _state_at(thread.states, number)
        if operand.owner == number:
            state.scratch = free
            free += scratch_bytes(nest, operand)
        state.scratch, state.held_terms = _state_at(thread.states, operand.owner).scratch, 0
        size = operand.itemsize
        pitch = columns * size
        if operand.source == Source.REPEATED:
            pitch = 0 if across else size
        _point(thread.cursors, number, state.scratch, pitch, operand.step * size)

        is_literal = operand.source == Source.LITERAL
        if is_literal or operand.source == Source.TERM_COUNT:
            count = nest.tile_results * (nest.tile_terms if operand.extent == Extent.TILE else 1)
            words_at(state.scratch)[0] = operand.literal if is_literal else nest.terms
            _point(thread.copy_cursors, _SOURCE, state.scratch, 0, 0)
            _point(thread.copy_cursors, _TARGET, state.scratch, count * size, size)
            _copy(thread, operand, 1, count)


@c_function
def run_task(frame: int, task: int, program_address: int, scratch: int, is_first: int) -> int:
    """The function of a `ParallelLoop`. Returns 1 if a check failed."""
    nest, program = nest_at(frame, 0), program_at(program_address, 0)
    cursors = round_up(scratch, CACHE_LINE)
    copy_cursors = cursors + program.operand_count * CURSOR_BYTES
    states = copy_cursors + len(COPY_SLOTS) * CURSOR_BYTES
    thread = _Thread(nest, program, cursors, copy_cursors, states)
    if is_first:
        _prepare_scratch(thread, cursors + header_bytes(program))
    first = task * nest.strips_per_task
    for strip in range(first, min(first + nest.strips_per_task, nest.strips)):
        if _run_strip(thread, strip):
            return 1
    return 0
