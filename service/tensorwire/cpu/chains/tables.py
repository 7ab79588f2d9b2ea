"""The records that Python and the native side of a chain share. Every field is an int64.

A tile is a rectangle of results by terms. Where nothing is reduced, the innermost axis stands in
for the terms and the next for the results. A tile's rows are its results, unless it is `across`.
"""

import enum
from typing import NamedTuple

from tensorwire.cpu.parallel.records import reader_of, record_of, table_reader

# A frame, which is made for each run of a phase


class Status(enum.IntEnum):
    """How far `launch` got."""

    DONE = 0
    CHECK_FAILED = 1
    # The tiles are chosen, and the tasks are the caller's to run.
    TILED = 2
    # The nest is made, but the program was not for it.
    ARRANGED = 3
    MUST_SPLIT = 4
    EMPTY = 5
    MISMATCHED = 6


class Nest(NamedTuple):
    """A frame's header. Its axes are the outer ones, then that of the results, then the terms'."""

    # From the phase, whose axes are the kept, the reduced, the chunks', and one of length 1.
    array_count: int
    kept_rank: int
    reduced_rank: int
    is_elementwise: int
    has_folds: int
    ends_with_folds: int
    by_chunks: int
    locates: int
    # Tables. `lengths` has the kept and reduced axes, in the order that the phase lists them.
    arrays: int
    maps: int
    phase_axes: int
    lengths: int
    axes: int
    strides: int
    layout: int
    accesses: int
    # From `nest.arrange`.
    rank: int = 0
    outer_rank: int = 0
    size: int = 0
    results: int = 0
    terms: int = 0
    row_length: int = 0
    # Its folds go across, and take their terms in several tiles.
    folds_in_strips: int = 0
    # If not 0, there is one more result, which has only this many terms.
    tail_terms: int = 0
    # From `tiles.choose_tiles`. A strip is the tiles that one thread must take in order.
    tile_results: int = 0
    tile_terms: int = 0
    strip_terms: int = 0
    strips: int = 0
    strips_per_task: int = 0


class Axis(NamedTuple):
    length: int
    # Where its strides start in their table. It has one for each array, in bytes.
    strides: int


class ArrayEntry(NamedTuple):
    rank: int
    # Where its axes start in the table of maps.
    first_axis: int
    # 0 if the array only gives its lengths.
    itemsize: int
    written: int
    # From `nest.arrange`: its address, and the bytes between results and between terms.
    start: int = 0
    by_result: int = 0
    by_term: int = 0


class Layout(NamedTuple):
    """With an `Access` for each array, this is all that a program may assume of a nest."""

    # A tile's row holds a term of each of many results, not many terms of one.
    across: int = 0
    # Rows are too short for a loop, so it takes a whole tile, without gaps, as one row.
    flat: int = 0
    # If not 0, each row has just this many terms, which are no more than a fold's lanes.
    width: int = 0
    many_results: int = 0


class Access(NamedTuple):
    varies_by_term: int = 0
    # One stride leads from each term to the next.
    linear: int = 0
    # The elements from one column to the next, and from one result to the next, if a loop can read
    # them where they lie. Otherwise 1, as they will be once they are copied to scratch.
    step: int = 1
    result_step: int = 1
    # Loops take it where it lies, and it is too large for a core's cache.
    is_large: int = 0
    # How many halves of the shared cache such an array fills, up to 2.
    cache_halves: int = 0
    has_long_rows: int = 0


nest_at = reader_of(record_of(Nest))
array_at = table_reader(Nest, "arrays", ArrayEntry)
map_at = table_reader(Nest, "maps")
phase_axis_at = table_reader(Nest, "phase_axes", Axis)
lengths_at = table_reader(Nest, "lengths")
axis_at = table_reader(Nest, "axes", Axis)
strides_at = table_reader(Nest, "strides")
layout_at = table_reader(Nest, "layout", Layout)
access_at = table_reader(Nest, "accesses", Access)

# A program, which is made once for each pattern


class Extent(enum.IntEnum):
    """What an operand has an element for."""

    RESULTS = 0
    TILE = 1
    # Each lane of each result of a fold across.
    LANES = 2


class Source(enum.IntEnum):
    """Where an operand's elements come from, or go to."""

    # It lives only in scratch.
    COMPUTED = 0
    # It is another operand, of results, seen again for each term.
    REPEATED = 1
    ARRAY = 2
    LITERAL = 3
    TERM_COUNT = 4


class ProgramEntry(NamedTuple):
    operand_count: int
    call_count: int
    # How many calls it takes to reach the last fold, and how many are on a whole tile.
    calls_to_last_fold: int
    tile_calls: int
    # Roughly, in additions: for each element of a tile, and for each result.
    tile_cost: int
    result_cost: int
    # Tables.
    operands: int
    calls: int
    slots: int


class OperandEntry(NamedTuple):
    """As `schedule.Operand`."""

    source: int
    extent: int
    itemsize: int
    step: int
    reach: int
    array: int
    written: int
    literal: int
    # The operand whose scratch it uses: itself, or an earlier one.
    owner: int
    copy_loop: int


class CallEntry(NamedTuple):
    loop: int
    # Where its operands' numbers start in the table of slots.
    first_slot: int
    extent: int
    # It takes the whole tile as one row.
    as_one_row: int


# Every table of slots begins with these: a copy's source and its target.
COPY_SLOTS = (0, 1)

program_at = reader_of(record_of(ProgramEntry))
operand_at = table_reader(ProgramEntry, "operands", OperandEntry)
call_at = table_reader(ProgramEntry, "calls", CallEntry)
slots_at = table_reader(ProgramEntry, "slots")

# A replay, which has the frames of all of a chain's phases, for arrays of some shapes and strides


class ReplayEntry(NamedTuple):
    stage_count: int
    # A workspace holds what phases pass on, then a copy of the replay, and then scratch.
    carried_bytes: int
    # Tables. `geometry` has the number of arrays, and then each one's rank, shape and strides.
    geometry: int
    stages: int
    bindings: int


class StageEntry(NamedTuple):
    """A phase, with its tiles chosen."""

    # The number of its frame's first word.
    frame: int
    program: int
    tasks: int
    # It has a binding for each of its frame's arrays.
    first_binding: int


class Binding(NamedTuple):
    # Its number among the caller's arrays, or `CARRIED`.
    array: int
    # In the workspace, if it is carried.
    offset: int = 0


CARRIED = -1

replay_at = reader_of(record_of(ReplayEntry))
geometry_at = table_reader(ReplayEntry, "geometry")
stage_at = table_reader(ReplayEntry, "stages", StageEntry)
binding_at = table_reader(ReplayEntry, "bindings", Binding)
