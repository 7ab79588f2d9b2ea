"""Tells a tailored schedule's loops what to prefetch, and what to write past the cache."""

import numpy as np

from tensorwire.cpu.chains.chain import FOLDS
from tensorwire.cpu.chains.library import FoldLoop
from tensorwire.cpu.chains.schedule import Extent, LoopCall, Place, Schedule
from tensorwire.cpu.chains.space import Space
from tensorwire.cpu.codegen.fold_loops import CHUNK_TERMS
from tensorwire.cpu.codegen.loops import Formula, Read
from tensorwire.cpu.codegen.native import processor

# A tensor this large is not in a core's own cache.
_FAR_BYTES = 512 << 10
# A result this large would only push everything else out of the shared cache.
_STREAM_BYTES = 12 << 20
_AHEAD_BYTES = 2 << 10
_LONG_ROW_BYTES = 1 << 10
_FEWEST_PAIRED = 8


def advise(schedule: Schedule) -> None:
    space, calls = schedule.space, schedule.calls
    seen: set[Place] = set()
    for number, call in enumerate(calls):
        if isinstance(call.loop, Formula):
            later = {place for each in calls[number + 1 :] for place in each.places}
            formula = _with_prefetches(space, call.loop, call.places, seen)
            calls[number] = call._replace(loop=_with_stream(space, formula, call.places, later))
        seen.update(call.places)

    on_tile = [number for number, call in enumerate(calls) if call.extent is Extent.TILE]
    if len(on_tile) == 1 and not processor().is_first_zen:
        calls[on_tile[0]] = _in_pairs(space, calls[on_tile[0]])

    # With several loops to a tile, memory would be idle during all but the first.
    far = [place for call in calls for place in call.places if _is_far(space, place)]
    if far and not space.across and len(on_tile) > 1:
        costliest = max(on_tile, key=lambda number: calls[number].cost)
        calls[costliest] = _fetching_next_tile(calls[costliest], far[0])


def _in_pairs(space: Space, call: LoopCall) -> LoopCall:
    loop = call.loop
    if not isinstance(loop, FoldLoop) or loop.across or loop.width:
        return call
    # The states of both rows must stay in registers.
    suits = FOLDS[loop.fold].state_bytes <= 8 and space.results.length >= _FEWEST_PAIRED
    return call._replace(loop=loop._replace(paired=suits))


def _spans(space: Space, place: Place, nbytes: int) -> bool:
    """Whether loops work through so many bytes of a tensor, where they lie."""
    if not (place.memory and place.step and place.extent is Extent.TILE):
        return False
    in_place = space.tile_strides(place.memory)[1] == place.step * place.itemsize
    return in_place and space.size_of(place.memory) * place.itemsize >= nbytes


def _is_far(space: Space, place: Place) -> bool:
    return not place.written and _spans(space, place, _FAR_BYTES)


def _has_long_rows(space: Space, place: Place) -> bool:
    return space.row_length * place.itemsize >= _LONG_ROW_BYTES


def _with_prefetches(
    space: Space, formula: Formula, places: list[Place], seen: set[Place]
) -> Formula:
    terms, operands = list(formula.terms), iter(places)
    for position, term in enumerate(terms):
        if isinstance(term, Read) and _is_far(space, place := next(operands)) and place not in seen:
            # Across, a tile has only a part of each long row.
            by_rows = space.across and _has_long_rows(space, place)
            terms[position] = (
                term._replace(rows_ahead=2) if by_rows else term._replace(ahead=_AHEAD_BYTES)
            )
    return formula._replace(terms=tuple(terms))


def _with_stream(space: Space, formula: Formula, places: list[Place], later: set[Place]) -> Formula:
    """The ends of a row fill only part of a cache line, which is slow past the cache."""
    if not formula.written:
        return formula
    target = places[-len(formula.written)]
    suits = target not in later and (space.flat or _has_long_rows(space, target))
    return formula._replace(streams=suits and _spans(space, target, _STREAM_BYTES))


def _fetching_next_tile(call: LoopCall, source: Place) -> LoopCall:
    loop, ahead = call.loop, CHUNK_TERMS * source.step * source.itemsize
    if isinstance(loop, FoldLoop) and not loop.width:
        return LoopCall(loop._replace(ahead=ahead), call.extent, [*call.places, source])
    if not isinstance(loop, Formula):
        return call
    # One more operand, whose value nothing uses.
    unused = Read(np.dtype(f"u{source.itemsize}"), source.step, ahead)
    reads = len(call.places) - len(loop.written)
    places = [*call.places[:reads], source, *call.places[reads:]]
    return LoopCall(loop._replace(terms=(*loop.terms, unused)), call.extent, places)
