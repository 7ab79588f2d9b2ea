"""Loops that fold many terms into one result, in an order that depends only on their number.

Terms are cut into chunks of `CHUNK_TERMS`. Within a chunk, term `j` goes to lane `j % FOLD_LANES`,
and the lanes are then merged by halves. Each loop here keeps to that order, whichever way the terms
lie in memory, and so all give the same bits.

A loop's operands are the terms, the fold's parameters, its results, and room for its lanes.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from tensorwire.core.dtypes import INT64, DType
from tensorwire.cpu.codegen.assembler import CACHE_LINE, Assembler, Scalar, stored
from tensorwire.cpu.codegen.loops import (
    PARAMETERS,
    lanes_below,
    last_vector_start,
    read_cursors,
    with_standard_nan,
)
from tensorwire.cpu.codegen.values import INT32, Elements, where

CHUNK_TERMS = 4096
FOLD_LANES = 16
# The processor's own prefetching leaves a quarter of the memory's speed unused.
_AHEAD_BYTES = 4096
_HALVES = (8, 4, 2, 1)
# `narrow_loop` may read this many rows of a tile that has fewer.
NARROW_ROWS = 8

State: TypeAlias = Sequence[Elements]


class Fold(NamedTuple):
    name: str
    dtype: DType
    # The dtype and the starting value of each part of the state.
    start: tuple[tuple[DType, float], ...]
    # Takes the state, a term, the term's position in its chunk, and the parameters.
    absorb: Callable[..., State]
    # Merging a lane that has absorbed nothing must not change the result.
    merge: Callable[[State, State], State]
    # In a chain: from the results of each chunk, as terms, to those of them all.
    combine: Callable[..., State]
    # The dtypes of values that are the same for all the terms of one result.
    parameters: tuple[DType, ...] = ()
    # The state's last part is a position, which its result counts across chunks.
    locates: bool = False
    # The state's last part is an int32 that one chunk cannot overflow, and its result is int64.
    widens: bool = False

    @property
    def results(self) -> tuple[DType, ...]:
        dtypes = tuple(dtype for dtype, _ in self.start)
        return (*dtypes[:-1], INT64) if self.widens else dtypes

    @property
    def state_bytes(self) -> int:
        return sum(dtype.itemsize for dtype, _ in self.start)


class _FoldLoop:
    def __init__(self, name: str, fold: Fold, lanes: int = FOLD_LANES) -> None:
        self.fold = fold
        self.code = Assembler(name, PARAMETERS, lanes)
        count = len(fold.parameters)
        self.operand_count = count + len(fold.start) + 2
        self.terms, *rest, self.room = read_cursors(self.code, self.operand_count)
        self._parameters, self._results = rest[:count], rest[count:]
        self.first_in_chunk = self.code.scalar("urem", "%first_term", CHUNK_TERMS)

    def fresh_state(self) -> list[Elements]:
        return [self.code.literal(number, dtype) for dtype, number in self.fold.start]

    def position(self, term: Scalar) -> Elements:
        return self.code.spread(self.code.let(f"trunc i64 {term} to i32"), INT32)

    def parameters(self, result: str, step: int) -> list[Elements]:
        return [
            self.code.load(self.code.advance(cursor.address, result, dtype.itemsize), dtype, step)
            for cursor, dtype in zip(self._parameters, self.fold.parameters, strict=True)
        ]

    def write(self, result: str, state: State) -> None:
        code, parts = self.code, list(state)
        parts[-1] = parts[-1].convert(self.fold.results[-1])
        if self.fold.locates:
            chunk_start = code.scalar("sub", "%first_term", self.first_in_chunk)
            parts[-1] += code.spread(chunk_start, INT64)
        for cursor, part in zip(self._results, parts, strict=True):
            place = code.advance(cursor.address, result, part.dtype.itemsize)
            code.store(place, with_standard_nan(part))


def _to_next_pair(code: Assembler, pitch: Scalar) -> str:
    """How far to prefetch. The processor does better by itself on long rows."""
    distance = code.greatest(code.scalar("mul", pitch, 2), _AHEAD_BYTES)
    is_near = code.scalar("icmp sle", distance, 3 * _AHEAD_BYTES)
    return code.let(f"select i1 {is_near}, i64 {distance}, i64 0")


def along_loop(
    name: str, fold: Fold, ahead: int = 0, paired: bool = False
) -> tuple[Assembler, str]:
    """Folds each row of a tile, which is at most one chunk.

    With `ahead`, it has one more operand, of which it prefetches what is so many bytes on.
    If `paired`, it takes two rows at a time, since each lane of one row waits on its own last term.
    """
    loop = _FoldLoop(name, fold)
    code = loop.code
    watched = read_cursors(code, loop.operand_count + 1)[-1] if ahead else loop.terms
    distance = ahead or (_to_next_pair(code, loop.terms.pitch) if paired else _AHEAD_BYTES)
    # A step takes a whole cache line, however narrow the terms are.
    vectors = max(1, CACHE_LINE // (FOLD_LANES * fold.dtype.itemsize))
    in_lines = code.scalar("and", "%columns", -vectors * FOLD_LANES)
    whole = code.scalar("and", "%columns", -FOLD_LANES)
    rest = code.scalar("sub", "%columns", whole)
    in_rest = lanes_below(code, rest)

    def each_state(parts: State) -> list[State]:
        size = len(fold.start)
        return [parts[first : first + size] for first in range(0, len(parts), size)]

    def fold_rows(rows: Sequence[str]) -> None:
        starts = [code.advance(loop.terms.address, row, loop.terms.pitch) for row in rows]
        watched_starts = [code.advance(watched.address, row, watched.pitch) for row in rows]
        parameters = [loop.parameters(row, 0) for row in rows]

        def absorbed(
            column: str, positions: Elements, parts: State, load: Callable[[str, DType], Elements]
        ) -> State:
            updated: list[Elements] = []
            for start, state, given in zip(starts, each_state(parts), parameters, strict=True):
                terms = load(code.advance(start, column, fold.dtype.itemsize), fold.dtype)
                updated += fold.absorb(state, terms, positions, *given)
            return updated

        def absorb(column: str, positions: Elements, *parts: Elements) -> State:
            following = positions + FOLD_LANES if fold.locates else positions
            return [following, *absorbed(column, positions, parts, code.load)]

        def prefetch(column: str) -> None:
            for start in watched_starts:
                place = code.advance(
                    start, column, watched.stride if ahead else fold.dtype.itemsize
                )
                code.prefetch(place, FOLD_LANES * fold.dtype.itemsize, distance)

        def absorb_line(column: str, *carried: Elements) -> State:
            prefetch(column)
            for first in range(0, vectors * FOLD_LANES, FOLD_LANES):
                carried = tuple(absorb(code.scalar("add", column, first), *carried))
            return carried

        carried = [code.lane_numbers(INT32), *loop.fresh_state() * len(rows)]
        carried = code.loop((0, in_lines, vectors * FOLD_LANES), absorb_line, carried)
        if vectors > 1:
            carried = code.loop((in_lines, whole, FOLD_LANES), absorb, carried)
        positions, *parts = carried

        def absorb_rest() -> State:
            prefetch(whole)
            updated = absorbed(whole, positions, parts, partial(code.load_some, mask=in_rest))
            return [where(in_rest, new, old) for new, old in zip(updated, parts, strict=True)]

        parts = code.when(code.scalar("icmp ne", rest, 0), absorb_rest, parts)
        for row, state in zip(rows, each_state(parts), strict=True):
            _merge_lanes(loop, row, state)

    def fold_pair(row: str) -> None:
        """The last of an odd number of rows is its own partner."""
        fold_rows([row, code.least(code.scalar("add", row, 1), code.scalar("sub", "%rows", 1))])

    if paired:
        code.loop((0, "%rows", 2), fold_pair)
    else:
        code.loop((0, "%rows", 1), lambda row: fold_rows([row]))
    return code, code.finish()


def _merge_lanes(loop: _FoldLoop, row: str, state: State) -> None:
    code, lanes = loop.code, FOLD_LANES

    def pick(order: Sequence[int]) -> State:
        return [
            Elements(
                code, part.dtype, code.shuffle(code.type_of(part.dtype, lanes), part.handle, order)
            )
            for part in state
        ]

    for half in _HALVES:
        # Lanes are repeated to fill a vector, since scalar code would branch on the data.
        kept = max(half, 4)
        low, high = (pick([first + lane % half for lane in range(kept)]) for first in (0, half))
        with code.with_lanes(kept):
            state, lanes = loop.fold.merge(low, high), kept
    with code.with_lanes(1):
        loop.write(row, pick([0]))


def narrow_loop(name: str, fold: Fold, width: int) -> tuple[Assembler, str]:
    """As `along_loop`, for rows of just `width` terms with no gaps: a vector holds a term of each
    of several rows."""
    loop = _FoldLoop(name, fold, NARROW_ROWS)
    code = loop.code
    last_start = last_vector_start(code, "%rows")
    kind = code.type_of(stored(fold.dtype), width * code.lanes)

    def fold_rows(nominal: str) -> None:
        row = code.least(nominal, last_start)
        place = code.advance(loop.terms.address, row, width * fold.dtype.itemsize)
        code.prefetch(place, width * code.lanes * fold.dtype.itemsize, _AHEAD_BYTES)
        block = code.let(f"load {kind}, ptr {place}, align 1")
        parameters = loop.parameters(row, 1)
        lanes: list[State] = []
        for term in range(width):
            picked = code.shuffle(kind, block, range(term, width * code.lanes, width))
            terms = Elements(code, stored(fold.dtype), picked).convert(fold.dtype)
            # A position does not depend on the order, so one lane serves for it.
            state = lanes.pop() if lanes and fold.locates else loop.fresh_state()
            lanes.append(fold.absorb(state, terms, code.literal(term, INT32), *parameters))
        for half in _HALVES:
            lanes, high = lanes[:half], lanes[half:]
            lanes[: len(high)] = map(fold.merge, lanes, high)
        loop.write(row, lanes[0])

    code.loop((0, "%rows", code.lanes), fold_rows)
    return code, code.finish()


def across_loop(name: str, fold: Fold) -> tuple[Assembler, str]:
    """Folds each column. A chunk may come as several tiles, each a multiple of `FOLD_LANES` rows
    but the last; its lanes wait in the room meanwhile."""
    loop = _FoldLoop(name, fold)
    code = loop.code
    last_start = last_vector_start(code, "%columns")
    columns = 0, "%columns", code.lanes
    padded = code.scalar("and", code.scalar("add", "%columns", code.lanes - 1), -code.lanes)
    continues = code.scalar("icmp ne", loop.first_in_chunk, 0)

    def places(lane: Scalar, column: str) -> list[str]:
        index = code.scalar("add", code.scalar("mul", lane, padded), column)
        found = [code.advance(loop.room.address, index, fold.state_bytes)]
        for dtype, _ in fold.start[:-1]:
            found.append(code.advance(found[-1], code.lanes, dtype.itemsize))
        return found

    def recall(lane: Scalar, column: str) -> State:
        pairs = zip(places(lane, column), fold.start, strict=True)
        return [code.load(place, dtype) for place, (dtype, _) in pairs]

    def keep(lane: str, column: str, state: State) -> None:
        for place, part in zip(places(lane, column), state, strict=True):
            code.store(place, part)

    def absorb_rows(lane: str, nominal: str) -> None:
        column = code.least(nominal, last_start)
        top = code.advance(loop.terms.address, column, fold.dtype.itemsize)
        parameters = loop.parameters(column, 1)

        def absorb(row: str, *state: Elements) -> State:
            place = code.advance(top, row, loop.terms.pitch)
            # The next lane's term.
            code.prefetch(place, FOLD_LANES * fold.dtype.itemsize, loop.terms.pitch)
            terms = code.load(place, fold.dtype)
            position = loop.position(code.scalar("add", loop.first_in_chunk, row))
            return fold.absorb(state, terms, position, *parameters)

        state = code.when(continues, lambda: recall(lane, nominal), loop.fresh_state())
        keep(lane, nominal, code.loop((lane, "%rows", FOLD_LANES), absorb, state))

    def for_each(lanes: Scalar, action: Callable[[str, str], None]) -> None:
        def do_lane(lane: str) -> None:
            code.loop(columns, lambda column: action(lane, column))

        code.loop((0, lanes, 1), do_lane)

    def merge_halves(step: str) -> None:
        half = code.scalar("lshr", _HALVES[0], step)
        used = code.scalar("add", loop.first_in_chunk, "%rows")

        def merge(lane: str, column: str) -> None:
            other = recall(code.scalar("add", lane, half), column)
            keep(lane, column, fold.merge(recall(lane, column), other))

        for_each(code.least(half, code.scalar("sub", used, half)), merge)

    def finish_chunk() -> None:
        code.loop((0, len(_HALVES), 1), merge_halves)
        code.loop(columns, lambda at: loop.write(code.least(at, last_start), recall(0, at)))

    for_each(code.least("%rows", FOLD_LANES), absorb_rows)
    code.when(code.scalar("icmp ne", "%is_last", 0), finish_chunk)
    return code, code.finish()
