"""The loops that check given positions, and that move rows from them or to them."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8, UINT64
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import CACHE_LINE, Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.vectors import (
    any_lane,
    ceil_divide,
    larger,
    smaller,
    splat,
    unpredictably,
)
from tensorwire.cpu.parallel.spans import Span, in_vectors, shared

# The processor itself looks far enough ahead for shorter rows, and fetches the rest of long ones.
_LEAST_PREFETCHED, _MOST_PREFETCHED = 32, 512
_PICKS_AHEAD = 32
_LANES = 8
# Two threads write into a vector, each into its own half.
_HALVES = 2
# Stores into less than this find it in the cache, and prefetching only adds to their work.
_CACHED_BYTES = 8 << 20
# One thread moves a whole row, and cannot stop within it.
LONGEST_ROW_BYTES = 1 << 20


def _checked(code: Assembler, pick: Elements, length: Elements) -> Elements:
    """Counted from the start. The span ends if it is out of range."""
    place = Variable(pick.convert(INT64))

    def is_outside() -> Elements:
        return place.value.view(UINT64) >= length.view(UINT64)

    with code.if_(is_outside()):
        if pick.dtype.kind == "i":
            place.value += length
        with code.if_(is_outside()):
            code.leave(1)
    return place.value


def _prefetch_row(code: Assembler, row: Buffer, piece: int) -> None:
    if piece < _LEAST_PREFETCHED:
        row.prefetch()
        return
    for start in code.range(0, smaller(row.shape[0], _MOST_PREFETCHED), CACHE_LINE):
        row.prefetch(start)
    row.prefetch(row.shape[0] - 1)


def _move_row(code: Assembler, target: Buffer, source: Buffer, piece: int, is_whole: bool) -> None:
    """A move of a constant size is a load and a store. The last overlaps the one before."""

    def move(start: Elements | int) -> None:
        target.store(source.load(start, lanes=piece), start)

    if is_whole:
        move(0)
        return
    for start in code.range(0, last := source.shape[0] - piece, piece):
        move(start)
    move(last)


@shared
def _move(
    code: Assembler,
    span: Span,
    packed: Buffer,
    spread: Buffer,
    picks: Buffer,
    piece: int,
    is_whole: bool,
    scatters: bool,
    prefetches: bool,
) -> None:
    count, packed, spread = packed.shape[1], packed.dense(), spread.dense()
    for outer in code.range(quotient(span.first, count), quotient(span.stop - 1, count) + 1):
        first = larger(span.first - outer * count, 0)
        stop = smaller(span.stop - outer * count, count)
        own_packed, own_spread = packed.at(outer), spread.at(outer)
        own_picks = picks.at(where(picks.shape[0] > 1, outer, 0))
        for number in code.range(first, stop):
            if prefetches:
                later = own_picks.load(smaller(number + _PICKS_AHEAD, stop - 1), dtype=INT64)
                _prefetch_row(code, own_spread.at(later), piece)
            place = _checked(code, own_picks.load(number), spread.shape[1])
            rows = own_packed.at(number), own_spread.at(place)
            target, source = reversed(rows) if scatters else rows
            _move_row(code, target, source, piece, is_whole)


def move_picked(job: Job, packed: Array, spread: Array, picks: Array, scatters: bool) -> bool:
    """`packed[i, j] = spread[i, picks[i, j]]`, or the other way round, for rows of bytes.

    One row of picks may serve every `i`. Returns whether a pick was out of range.
    """
    outer, count, width = packed.shape
    piece = min(CACHE_LINE, 1 << width.bit_length() - 1)
    # A store that misses the cache holds up all behind it.
    prefetches = piece >= _LEAST_PREFETCHED or (scatters and spread.nbytes > _CACHED_BYTES)
    form = {"piece": piece, "is_whole": piece == width, "scatters": scatters}
    count, cost = outer * count, 2 + width // 4
    return _move(job, count, cost, packed, spread, picks, **form, prefetches=prefetches)


@shared
def _scatter_by_halves(
    code: Assembler, span: Span, target: Buffer, values: Buffer, picks: Buffer, sinks: Buffer
) -> None:
    """What is for the other half goes to a sink, since a branch would go at random."""
    target, half = target.dense(), ceil_divide(target.shape[0], _HALVES)
    for own in code.range(*span):
        first, sink = own * half, sinks.at(own).start
        for number in code.range(0, picks.shape[0]):
            pick = picks.dense().load(number)
            is_own = (pick - first).view(UINT64) < half.view(UINT64)
            code.store(unpredictably(is_own, target.at(pick).start, sink), values.load(number))


def scatter_by_halves(job: Job, target: Array, values: Array, picks: Array) -> None:
    """`target[picks] = values` for vectors, with picks in range. The last of several wins.

    Each thread reads all the picks. It gains since only its half need be in its cache.
    """
    arrays = [each.view(f"u{each.itemsize}") for each in (target, values)]
    sinks = np.empty((_HALVES, 4 * CACHE_LINE), UINT8)
    _scatter_by_halves(job, _HALVES, 2 * len(picks), *arrays, picks, sinks)


@shared
def _flatten(
    code: Assembler,
    span: Span,
    out: Buffer,
    lengths: Buffer,
    *picks: Buffer,
    from_end: bool,
    most_lanes: int,
) -> None:
    limits = [lengths.load(axis) for axis in range(len(picks))]
    for first, lanes in in_vectors(code, span, most_lanes):
        flat = code.literal(0, INT64, lanes)
        for own, limit in zip(picks, limits, strict=True):
            places, length = own.load(first, lanes=lanes, dtype=INT64), splat(limit, lanes)
            if from_end and own.dtype.kind == "i":
                places = where(places < 0, places + length, places)
            with code.if_(any_lane(places.view(UINT64) >= length.view(UINT64))):
                code.leave(1)
            flat = flat * length + places
        out.store(flat, first)


def flatten_picks(job: Job, out: Array, lengths: Array, picks: list[Array], from_end: bool) -> bool:
    """Row-major positions, from a vector of picks for each axis. It ends at one out of range."""
    lanes = _LANES if all(each.flags.c_contiguous for each in picks) else 1
    cost = len(picks) + 1
    return _flatten(job, len(out), cost, out, lengths, *picks, from_end=from_end, most_lanes=lanes)
