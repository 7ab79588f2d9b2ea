"""Sizes a nest's tiles, their scratch and its tasks, in native code. No result depends on these."""

from typing import Any

from tensorwire.cpu.chains.tables import (
    COPY_SLOTS,
    Extent,
    Source,
    access_at,
    array_at,
    layout_at,
    operand_at,
)
from tensorwire.cpu.codegen.assembler import CACHE_LINE
from tensorwire.cpu.codegen.fold_loops import NARROW_ROWS
from tensorwire.cpu.codegen.folding import CHUNK_TERMS, FOLD_LANES
from tensorwire.cpu.codegen.loops import MOST_LANES, Cursor
from tensorwire.cpu.numba.compiler import helper, inlined
from tensorwire.cpu.parallel.records import record, record_of

# The scratch that is in use should stay in the first-level cache.
_BUSY_BYTES = 24 << 10
_ALL_SCRATCH_BYTES = 256 << 10
_FEWEST_ELEMENTS, _MOST_ELEMENTS = 512, 16384
_MOST_RESULTS, _MOST_RESULTS_OF_CHUNKS = 1024, 512
_LONG_ROW_TERMS = 256
_TRANSPOSED_ROWS = 16
# Loops may touch this many elements beyond the last of an operand in scratch.
_SLACK = NARROW_ROWS * FOLD_LANES
# A cheap element takes up to this many additions.
_CHEAP_COST = 8
# In cheap elements: a task, and the least that is worth waking another thread for.
_TASK, _WORTH_SHARING = 1 << 16, 1 << 17
# With fewer, one thread would long be left to finish alone.
_FEWEST_TASKS = 16
# However costly the elements are, a task has at least this many.
SMALLEST_TASK = 1 << 11

# A thread's scratch starts with a cursor and a state for each operand, and the cursors of a copy.
CURSOR = record_of(Cursor)
# An operand's own scratch, where its strip starts in its array, and the tile that was last copied.
STATE = record("scratch origin held_address held_results held_terms")
CURSOR_BYTES, STATE_BYTES = CURSOR.itemsize, STATE.itemsize


@inlined
def divide_up(number: int, divisor: int) -> int:
    return (number + divisor - 1) // divisor


@inlined
def round_up(number: int, multiple: int) -> int:
    return divide_up(number, multiple) * multiple


@helper
def _even_share(length: int, most: int) -> int:
    """Pieces of about `most`, of which the last is not left much shorter than the others."""
    pieces = divide_up(length, max(most, MOST_LANES))
    return min(length, round_up(divide_up(length, pieces), MOST_LANES))


@inlined
def rows_and_columns(across: int, for_results: int, for_terms: int) -> tuple[int, int]:
    return (for_terms, for_results) if across else (for_results, for_terms)


@helper
def _is_in_place(nest: Any, operand: Any) -> bool:
    """Whether a tile of an array is used where it lies, if it has enough elements for a vector."""
    if operand.source != Source.ARRAY or not access_at(nest, operand.array).linear:
        return False
    entry, layout = array_at(nest, operand.array), layout_at(nest, 0)
    pitch, stride = rows_and_columns(layout.across, entry.by_result, entry.by_term)
    gapless = pitch == stride * nest.row_length and operand.reach <= _SLACK
    return bool(stride == operand.step * operand.itemsize and (gapless or not layout.flat))


@helper
def _size_tile(nest: Any, program: Any) -> None:
    across = layout_at(nest, 0).across
    # In bytes for each element: the scratch that every tile uses, and that any tile might.
    busy = possible = buffers = 0
    any_transposed = any_scattered = False
    for number in range(program.operand_count):
        operand = operand_at(program, number)
        if operand.owner == number and operand.extent == Extent.TILE:
            buffers += 1
            possible += operand.itemsize * operand.step
            busy += 0 if _is_in_place(nest, operand) else operand.itemsize
            if operand.source == Source.ARRAY:
                entry = array_at(nest, operand.array)
                any_transposed |= 0 < abs(entry.by_result) < abs(entry.by_term)
                any_scattered |= not access_at(nest, operand.array).linear
    most_in_scratch = _ALL_SCRATCH_BYTES // max(possible, 1)
    elements = max(min(_BUSY_BYTES // max(busy, 1), most_in_scratch), _FEWEST_ELEMENTS)
    elements = min(elements, CHUNK_TERMS if program.tile_calls > 1 else _MOST_ELEMENTS)

    if nest.folds_in_strips:
        # Each lane's state is loaded and stored once a tile, so a tile gives it several terms.
        results = _even_share(nest.results, _MOST_RESULTS_OF_CHUNKS)
        terms = max(round_up(elements // results, FOLD_LANES), (1 if busy else 8) * FOLD_LANES)
        # A short second tile would cost as much to start as the first.
        terms = nest.terms if not busy and nest.terms < 2 * terms else terms
        terms = min(terms, nest.terms, CHUNK_TERMS)
    elif across:
        fitting = max(1, elements // min(nest.results, _MOST_RESULTS))
        terms = nest.terms if nest.has_folds else min(nest.terms, fitting)
        results = _even_share(nest.results, min(_MOST_RESULTS, elements // terms))
    else:
        if nest.has_folds:
            terms = min(nest.terms, CHUNK_TERMS)
            # A lone fold of terms where they lie has nothing to keep in the cache, and scattered
            # terms are gathered faster for several results, which lie side by side.
            is_lone = not busy and buffers == 1 and nest.terms >= _LONG_ROW_TERMS
            if is_lone or any_scattered or any_transposed:
                elements = max(elements, most_in_scratch)
        else:
            # A transposed array is read a cache line at a time only if a tile has enough rows.
            rows = min(nest.results, _TRANSPOSED_ROWS) if any_transposed else 1
            terms = _even_share(nest.terms, elements // rows)
        results = min(nest.results, _MOST_RESULTS, max(1, elements // terms))
    nest.tile_results, nest.tile_terms = results, terms
    nest.strip_terms = CHUNK_TERMS if nest.has_folds else terms


@inlined
def header_bytes(program: Any) -> int:
    cursors = program.operand_count + len(COPY_SLOTS)
    return round_up(cursors * CURSOR_BYTES + program.operand_count * STATE_BYTES, CACHE_LINE)


@helper
def scratch_bytes(nest: Any, operand: Any) -> int:
    """For an operand that is its own `owner`."""
    layout = layout_at(nest, 0)
    rows, columns = rows_and_columns(layout.across, nest.tile_results, nest.tile_terms)
    if operand.extent == Extent.LANES:
        elements = min(FOLD_LANES, nest.terms) * round_up(nest.tile_results, FOLD_LANES)
    elif operand.extent == Extent.RESULTS:
        elements = nest.tile_results + _SLACK
    elif not layout.flat and _is_in_place(nest, operand):
        # Only a last tile whose rows are too short is copied.
        elements = rows * min(columns, operand.reach) + _SLACK
    else:
        elements = rows * columns + _SLACK
    return round_up(elements * max(operand.step, 1) * operand.itemsize, CACHE_LINE)


@helper
def choose_tiles(nest: Any, program: Any) -> tuple[int, int, int]:
    """Returns the number of tasks, their work in additions, and the bytes of a thread's scratch."""
    _size_tile(nest, program)
    outer = nest.size // (nest.results * nest.terms + nest.tail_terms)
    nest.strips = outer * divide_up(nest.results, nest.tile_results)
    nest.strips = nest.strips * divide_up(nest.terms, nest.strip_terms) + (nest.tail_terms > 0)

    work = program.tile_cost * nest.size + program.result_cost * (nest.size // nest.terms)
    weight = min(max(1, work // nest.size // _CHEAP_COST), _TASK // SMALLEST_TASK)
    nest.strips_per_task = nest.strips
    if nest.size * weight >= _WORTH_SHARING:
        fitting = _TASK * nest.strips // (nest.size * weight)
        nest.strips_per_task = max(1, min(fitting, nest.strips // _FEWEST_TASKS))

    # The driver skips up to a cache line, to align the rest.
    nbytes = CACHE_LINE + header_bytes(program)
    for number in range(program.operand_count):
        if operand_at(program, number).owner == number:
            nbytes += scratch_bytes(nest, operand_at(program, number))
    return divide_up(nest.strips, nest.strips_per_task), work, nbytes
