"""Decides how queued maps may run a tile of rows at a time, and runs a tile.

Rows are those of a map's first axis. A tile runs all the maps in order, each on the rows that
depend on no other tile. So at a boundary between two tiles each map leaves a *gap*, which widens
as stencils follow one another. The gaps are filled afterwards, likewise in order:

                 boundary
    map 0   aaaaaaaa|bbbbbbbb
    map 1   aaaaaaa.|.bbbbbbb
    map 2   aaaaaa..|..bbbbbb

All boundaries have the same gaps. They are worked out from addresses, so any views will do: a map
that would widen them too far has the queue run first.
"""

from typing import Any

from numba import types

from tensorwire.cpu.loops import layout
from tensorwire.cpu.numba.compiler import c_function, helper, kernel
from tensorwire.cpu.parallel.primitives import call_address
from tensorwire.cpu.parallel.records import reader_of, record, words_at

# One for each run.
QUEUE = record(
    # How many maps wait, and whether a check has failed in one that ran.
    "count has_failed "
    # Set by Python. `maps` is a table of `MAP`, and `credits` has a word for each map.
    "threads worth_sharing maps credits "
    # Tables of `ENTRY` and `OWNER`, the maps' operands, and how full the last two are.
    "entries owners frames owner_count frame_words "
    # Of the waiting maps. `width` is the fewest rows that a tile may have.
    "rows work row_bytes cached_rows width "
    # How Python has cut them.
    "tile_rows tiles "
    # How many maps in a row have run on one thread, and how many offers are still to be refused.
    "unshared pause"
)
# `fill(frame, first, stop)` gives 1 if a check fails. `describe(frame, accesses)` gives the rows.
MAP = record("fill describe frame_words arrays")
# The bytes from `low` to `high` of an array's first row, and the distance to the next row's.
ACCESS = record("owner stride low high")
# A map in the queue. Its gap is counted in rows from a boundary.
ENTRY = record("fill frame rows gap_start gap_stop")
# The memory of a header, as rows of `pitch` bytes, and those of them that the gaps use and write.
OWNER = record("header pitch used_start used_stop written_start written_stop")
MOST_ENTRIES, MOST_OWNERS, MOST_FRAME_WORDS = 512, 128, 1 << 14
# What `offer` answers, unless it is 0 because Python has ended the run.
QUEUED, NOT_QUEUED = 1, 2

# In additions. A lighter map only joins others.
LEAST_WORK = 1 << 15
# Gaps take a second call, and move rows between cores. So they multiply the work that is worth
# sharing by the number of maps, up to this.
_MOST_COST_OF_GAPS = 16
# Once so many maps in a row have been queued in vain, so many offers are turned down.
_MOST_UNSHARED, _PAUSE = 64, 4096
# The deadline is looked at only between tiles.
_MOST_TILE_WORK = 1 << 26
# Half of a core's second cache.
_TILE_BYTES = 512 << 10
# Where rows are long, it pays to go this far past that.
_LEAST_WIDTH_ALLOWED = 16
# In rows: further than any array reaches, and the ends of a range that is empty.
_FAR, _NOWHERE = 1 << 48, 1 << 56

_queue_at, _map_at, _access_at, _entry_at, _owner_at = map(
    reader_of, (QUEUE, MAP, ACCESS, ENTRY, OWNER)
)


@helper
def _owner_of(queue: Any, access: Any) -> Any:
    header = words_at(access.owner)
    if header[layout.QUEUE_USE] == layout.UNUSED:
        header[layout.QUEUE_USE], header[layout.QUEUE_OWNER] = layout.READ, queue.owner_count
        owner = _owner_at(queue.owners, queue.owner_count)
        owner.header, owner.pitch = access.owner, access.stride
        owner.used_start = owner.written_start = _NOWHERE
        owner.used_stop = owner.written_stop = -_NOWHERE
        queue.owner_count += 1
        queue.row_bytes += abs(access.stride)
    return _owner_at(queue.owners, header[layout.QUEUE_OWNER])


@helper
def _reach(owner: Any, access: Any, rows: int, is_whole: bool) -> tuple[int, int]:
    """The owner's first and last row that a map's row touches, less the number of that row.

    A map that is taken whole counts as one row.
    """
    if owner.pitch <= 0 or not (is_whole or access.stride == owner.pitch):
        return -_FAR, _FAR
    start = words_at(owner.header)[layout.ELEMENTS]
    span = (rows - 1) * access.stride if is_whole else 0
    low, high = access.low + min(span, 0), access.high + max(span, 0)
    return (low - start) // owner.pitch, (high - start) // owner.pitch


@helper
def _gap(queue: Any, accesses: int, count: int, rows: int, is_whole: bool) -> tuple[int, int]:
    """The map's rows that must wait for the earlier gaps. Its first access is the write."""
    start, stop = _NOWHERE, -_NOWHERE
    for number in range(count):
        access = _access_at(accesses, number)
        owner = _owner_of(queue, access)
        first, last = _reach(owner, access, rows, is_whole)
        start = min(start, (owner.written_start if number else owner.used_start) - last)
        stop = max(stop, (owner.written_stop if number else owner.used_stop) - first)
    return (start, stop) if start <= stop else (0, 0)


@helper
def _note_gap(queue: Any, accesses: int, count: int, rows: int, is_whole: bool, entry: Any) -> int:
    """Returns how far apart boundaries must be, for no two of their gaps to conflict."""
    width = queue.width
    for number in range(count):
        access = _access_at(accesses, number)
        owner = _owner_of(queue, access)
        first, last = _reach(owner, access, rows, is_whole)
        owner.used_start = min(owner.used_start, entry.gap_start + first)
        owner.used_stop = max(owner.used_stop, entry.gap_stop + last)
        if number == 0:
            owner.written_start = min(owner.written_start, entry.gap_start + first)
            owner.written_stop = max(owner.written_stop, entry.gap_stop + last)
            words_at(owner.header)[layout.QUEUE_USE] = layout.WRITTEN
        if words_at(owner.header)[layout.QUEUE_USE] == layout.WRITTEN:
            width = max(width, owner.used_stop - owner.used_start)
    return int(width)


@helper
def _add(queue: Any, compiled: Any, frame: int, work: int) -> bool:
    """A queue that has refused a map must run before it takes another."""
    if (
        queue.count == MOST_ENTRIES
        or queue.owner_count + compiled.arrays > MOST_OWNERS
        or queue.frame_words + compiled.frame_words > MOST_FRAME_WORDS
    ):
        return False
    # They lie where the frame will, which has more words.
    accesses = place = queue.frames + queue.frame_words * layout.WORD
    rows, count = call_address(compiled.describe, frame, accesses), compiled.arrays
    is_light, is_first = work < LEAST_WORK, queue.count == 0
    # Such as a boundary condition, `u[0] = u[1]`, whose own rows run across those of `u`.
    is_whole = False
    for number in range(count):
        access = _access_at(accesses, number)
        is_whole |= is_light & (_owner_of(queue, access).pitch != access.stride)
    entry = _entry_at(queue.entries, queue.count)
    entry.gap_start, entry.gap_stop = _gap(queue, accesses, count, rows, is_whole)
    width = _note_gap(queue, accesses, count, rows, is_whole, entry)

    if is_first:
        queue.rows = rows
    affordable_rows = _MOST_TILE_WORK // ((queue.work + work) // queue.rows + 1)
    cached_rows = min(_TILE_BYTES // max(queue.row_bytes, 1), affordable_rows)
    widest = min(queue.rows // (2 * queue.threads), max(cached_rows, _LEAST_WIDTH_ALLOWED))
    # A heavy map must be spread evenly over the tiles.
    offset = max(abs(entry.gap_start), abs(entry.gap_stop), abs(rows - queue.rows))
    is_even = is_light or offset <= widest
    if not (is_first or (is_even and width <= widest and width < affordable_rows)):
        return False

    entry.fill, entry.frame, entry.rows = compiled.fill, place, -rows if is_whole else rows
    for word in range(compiled.frame_words):
        words_at(place)[word] = words_at(frame)[word]
    queue.count += 1
    queue.frame_words += compiled.frame_words
    queue.work += work
    queue.width, queue.cached_rows = width, cached_rows
    return True


@helper
def _run_rows(queue: Any, entry: Any, first: int, stop: int) -> None:
    """A map that is taken whole has its rows negated."""
    if entry.rows < 0:
        first, stop = 0, -entry.rows if first <= 0 < stop else 0
    else:
        first, stop = max(first, 0), min(stop, entry.rows)
    if first < stop and call_address(entry.fill, entry.frame, first, stop):
        queue.has_failed = 1


@c_function
def run_tile(_frame: int, tile: int, address: int, _scratch: int, _is_first: int) -> int:
    queue = _queue_at(address, 0)
    top = tile * queue.tile_rows if tile else -_NOWHERE
    bottom = (tile + 1) * queue.tile_rows if tile + 1 < queue.tiles else _NOWHERE
    for number in range(queue.count):
        entry = _entry_at(queue.entries, number)
        _run_rows(queue, entry, top + entry.gap_stop, bottom + entry.gap_start)
    return 0


@c_function
def run_gaps(_frame: int, tile: int, address: int, _scratch: int, _is_first: int) -> int:
    """Those at the end of a tile."""
    queue = _queue_at(address, 0)
    boundary = (tile + 1) * queue.tile_rows
    for number in range(queue.count):
        entry = _entry_at(queue.entries, number)
        _run_rows(queue, entry, boundary + entry.gap_start, boundary + entry.gap_stop)
    return 0


@helper
def _clear(queue: Any) -> None:
    for number in range(queue.owner_count):
        words_at(_owner_at(queue.owners, number).header)[layout.QUEUE_USE] = layout.UNUSED
    queue.count = queue.owner_count = queue.frame_words = 0
    queue.work = queue.row_bytes = queue.width = 0


@kernel((types.int64,))
def clear(address: int) -> None:
    _clear(_queue_at(address, 0))


@helper
def _run_if_light(queue: Any) -> None:
    cost_of_gaps = min(queue.count, _MOST_COST_OF_GAPS) if queue.width else 1
    if queue.work >= queue.worth_sharing * cost_of_gaps:
        queue.unshared = 0
        return
    for number in range(queue.count):
        _run_rows(queue, _entry_at(queue.entries, number), 0, _FAR)
    queue.unshared += queue.count
    if queue.unshared > _MOST_UNSHARED:
        queue.unshared, queue.pause = 0, _PAUSE
    _clear(queue)


@kernel((types.int64,))
def run_if_light(address: int) -> None:
    _run_if_light(_queue_at(address, 0))


@helper
def _finish(queue: Any, callback: int) -> bool:
    """Run all that is queued. Returns whether the run may go on."""
    _run_if_light(queue)
    is_done = queue.count == 0 and not queue.has_failed
    return bool(is_done or call_address(callback, layout.RUN_QUEUE, 0, 0))


@c_function
def finish(address: int, callback: int) -> int:
    return 1 if _finish(_queue_at(address, 0), callback) else 0


@c_function
def offer(address: int, callback: int, number: int, frame: int, work: int) -> int:
    """If the map is not queued, the queue is left empty, so that the caller can run it."""
    queue = _queue_at(address, 0)
    if queue.pause and not queue.count and work < queue.worth_sharing:
        queue.pause -= 1
        return NOT_QUEUED
    compiled, credits = _map_at(queue.maps, number), words_at(queue.credits)
    if not compiled.fill:
        credits[number] -= work
        if credits[number] < 0 and not call_address(callback, layout.COMPILE_MAP, number, 0):
            return 0
    if compiled.fill and queue.count and _add(queue, compiled, frame, work):
        return QUEUED
    if not _finish(queue, callback):
        return 0
    is_added = compiled.fill and work >= LEAST_WORK and _add(queue, compiled, frame, work)
    return QUEUED if is_added else NOT_QUEUED
