"""Chooses the size of a schedule's tiles, and gives each of its places a room."""

from typing import NamedTuple

from tensorwire.cpu.chains.library import FoldLoop
from tensorwire.cpu.chains.schedule import Extent, Place, Schedule
from tensorwire.cpu.chains.space import Space
from tensorwire.cpu.codegen.fold_loops import CHUNK_TERMS, FOLD_LANES, NARROW_ROWS
from tensorwire.cpu.codegen.loops import MOST_LANES

# The rooms that are in use should stay in the first-level cache.
_BUSY_BYTES = 24 << 10
_ALL_ROOMS_BYTES = 256 << 10
_FEWEST_ELEMENTS, _MOST_ELEMENTS = 512, 16384
_CACHE_LINE = 64
_LONG_ROW_TERMS = 256
# Loops may touch this many elements beyond a room's last.
_SLACK = NARROW_ROWS * FOLD_LANES


class TileSize(NamedTuple):
    results: int
    terms: int
    # The terms that one thread works through at a time.
    unit_terms: int

    def columns(self, space: Space) -> int:
        return self.results if space.across else self.terms


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _even_share(length: int, most: int) -> int:
    """Pieces of about `most`, of which the last is not left much shorter than the others."""
    pieces = -(-length // most)
    return min(length, round_up(-(-length // pieces), MOST_LANES))


def places_of(schedule: Schedule) -> list[Place]:
    return list(dict.fromkeys(place for call in schedule.calls for place in call.places))


def _lies_as_needed(space: Space, place: Place) -> bool:
    """Whether a tile of a tensor is used where it is, if its rows are long enough."""
    if place.memory is None or not space.is_linear(place.memory):
        return False
    pitch, stride = space.tile_strides(place.memory)
    gapless = pitch == stride * space.row_length and place.reach <= _SLACK
    return stride == place.step * place.itemsize and (gapless or not space.flat)


def share_rooms(schedule: Schedule) -> dict[Place, Place]:
    """For each place, the one whose room it uses. A computed value's is free after its last use."""
    last_use = {
        place.repeats or place: number
        for number, call in enumerate(schedule.calls)
        for place in call.places
    }
    owners: dict[Place, Place] = {}
    free: dict[tuple[Extent, int], list[Place]] = {}
    for number, call in enumerate(schedule.calls):
        used = list(dict.fromkeys(place.repeats or place for place in call.places))
        # Tensors are fetched before the first call and lanes outlast the last.
        brief = [p for p in used if not (p.memory or p.literal or p.extent is Extent.LANES)]
        for place in used:
            spare = free.get((place.extent, place.itemsize))
            if place not in owners:
                owners[place] = spare.pop() if spare and place in brief else place
        for place in brief:
            if last_use[place] == number:
                free.setdefault((place.extent, place.itemsize), []).append(owners[place])
    return owners


def choose_tile(schedule: Schedule, rooms: list[Place], by_chunks: bool) -> TileSize:
    space, terms, results = schedule.space, schedule.space.term_count, schedule.space.results.length
    whole = [room for room in rooms if room.extent is Extent.TILE]
    busy = sum(room.itemsize for room in whole if not _lies_as_needed(space, room))
    possible = sum(room.itemsize * room.step for room in whole)
    most_in_rooms = _ALL_ROOMS_BYTES // max(possible, 1)
    elements = min(_BUSY_BYTES // max(busy, 1), most_in_rooms)
    elements = min(max(elements, _FEWEST_ELEMENTS), _MOST_ELEMENTS)
    folds = any(isinstance(call.loop, FoldLoop) for call in schedule.calls)
    if sum(call.extent is Extent.TILE for call in schedule.calls) > 1:
        elements = min(elements, CHUNK_TERMS)

    if space.across and by_chunks:
        return _tile_across_chunks(space, elements, in_place=not busy)
    if space.across:
        rows = terms if folds else min(terms, max(1, elements // min(results, 1024)))
        return TileSize(
            _even_share(results, max(MOST_LANES, min(1024, elements // rows))), rows, rows
        )
    if folds:
        columns = min(terms, CHUNK_TERMS)
        # A lone fold of terms where they lie has nothing to keep in the cache.
        is_lone = not busy and len(whole) == 1 and space.term_count >= _LONG_ROW_TERMS
        # Scattered terms are gathered faster for several results, which lie side by side.
        if is_lone or any(_is_scattered(space, room) for room in whole):
            elements = max(elements, most_in_rooms)
    else:
        # A transposed tensor is read a cache line at a time only if a tile has enough rows.
        rows = min(results, 16) if any(_is_transposed(space, room) for room in whole) else 1
        columns = _even_share(terms, max(MOST_LANES, elements // rows))
    return TileSize(min(results, 1024, max(1, elements // columns)), columns, columns)


def _tile_across_chunks(space: Space, elements: int, in_place: bool) -> TileSize:
    """Each lane's state is loaded and stored once a tile, so a tile gives it several terms."""
    columns = _even_share(space.results.length, 512)
    rows = max(round_up(elements // columns, FOLD_LANES), (8 if in_place else 1) * FOLD_LANES)
    return TileSize(columns, min(rows, space.term_count, CHUNK_TERMS), CHUNK_TERMS)


def _is_transposed(space: Space, place: Place) -> bool:
    if place.memory is None:
        return False
    pitch, stride = map(abs, space.tile_strides(place.memory))
    return 0 < pitch < stride


def _is_scattered(space: Space, place: Place) -> bool:
    return bool(place.memory and not space.is_linear(place.memory)) or _is_transposed(space, place)


def room_pitch(space: Space, tile: TileSize, place: Place) -> int:
    return max(1, tile.columns(space) * place.step) * place.itemsize


def room_bytes(space: Space, tile: TileSize, place: Place) -> int:
    if place.extent is Extent.LANES:
        lanes = min(FOLD_LANES, space.term_count)
        return round_up(lanes * round_up(tile.results, FOLD_LANES) * place.itemsize, _CACHE_LINE)
    elements = tile.results
    if place.extent is Extent.TILE:
        last_row = space.row_length % tile.columns(space) or tile.columns(space)
        if _lies_as_needed(space, place) and not space.flat and last_row >= place.reach:
            return 0
        elements *= tile.terms
    return round_up((elements + _SLACK) * max(place.step, 1) * place.itemsize, _CACHE_LINE)
