"""A fold, and the order in which it takes its terms, which depends only on their number.

Terms are cut into chunks of `CHUNK_TERMS`. Within a chunk, term `j` goes to lane `j % FOLD_LANES`,
and the lanes are then merged by halves. If there are several chunks, the fold's `combine` reduces
their results in the same way. Any code that keeps to this order gives the same bits.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tensorwire.core.dtypes import INT64, DType
from tensorwire.cpu.codegen.assembler import CACHE_LINE, Assembler, Scalar
from tensorwire.cpu.codegen.loops import lanes_below, with_standard_nan
from tensorwire.cpu.codegen.values import INT32, Elements, where

CHUNK_TERMS = 4096
FOLD_LANES = 16
# For each of these in turn, lane `j` takes in lane `j + half`.
HALVES = (8, 4, 2, 1)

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
    # A quicker way than `merge` from the state of all the lanes to that of one.
    merge_lanes: Callable[[State], State] | None = None

    @property
    def results(self) -> tuple[DType, ...]:
        dtypes = tuple(dtype for dtype, _ in self.start)
        return (*dtypes[:-1], INT64) if self.widens else dtypes

    @property
    def state_bytes(self) -> int:
        return sum(dtype.itemsize for dtype, _ in self.start)

    def fresh_state(self, code: Assembler) -> list[Elements]:
        return [code.literal(number, dtype) for dtype, number in self.start]

    def finish(self, code: Assembler, state: State, chunk_start: Scalar) -> State:
        """The results of a chunk, from its merged lanes."""
        last = state[-1].convert(self.results[-1])
        if self.locates:
            last += code.spread(chunk_start, INT64)
        return [with_standard_nan(part) for part in (*state[:-1], last)]


class Terms(NamedTuple):
    """The terms of one result, wherever they come from."""

    # From a position to the `FOLD_LANES` terms that start there. At the end of the chunk it also
    # gets a mask of the lanes that have a term, and must read no others.
    load: Callable[[str, Elements | None], Elements]
    parameters: Sequence[Elements] = ()
    # Called with a position, about once for each cache line.
    prefetch: Callable[[str], None] = lambda _: None


def fold_chunk(code: Assembler, fold: Fold, count: Scalar, rows: Sequence[Terms]) -> list[State]:
    """Fold `count` terms of each row, side by side. `count` is at most `CHUNK_TERMS`.

    `code` must have `FOLD_LANES` lanes. Each row's merged state has one lane, for `fold.finish`.
    """
    # A step of the main loop takes a whole cache line, however narrow the terms are.
    line_terms = max(FOLD_LANES, CACHE_LINE // fold.dtype.itemsize)
    in_lines = code.scalar("and", count, -line_terms)
    in_vectors = code.scalar("and", count, -FOLD_LANES)
    left_over = code.scalar("sub", count, in_vectors)

    def by_row(parts: State) -> list[State]:
        """A loop carries the parts of all the rows' states as one list."""
        size = len(fold.start)
        return [parts[first : first + size] for first in range(0, len(parts), size)]

    def absorb(first: str, positions: Elements, parts: State, mask: Elements | None) -> State:
        updated: list[Elements] = []
        for row, state in zip(rows, by_row(parts), strict=True):
            updated += fold.absorb(state, row.load(first, mask), positions, *row.parameters)
        return updated

    def absorb_vector(first: str, positions: Elements, *parts: Elements) -> State:
        following = positions + FOLD_LANES if fold.locates else positions
        return [following, *absorb(first, positions, parts, None)]

    def absorb_line(first: str, *carried: Elements) -> State:
        for row in rows:
            row.prefetch(first)
        for within in range(0, line_terms, FOLD_LANES):
            carried = tuple(absorb_vector(code.scalar("add", first, within), *carried))
        return carried

    carried = [code.lane_numbers(INT32), *fold.fresh_state(code) * len(rows)]
    carried = code.loop((0, in_lines, line_terms), absorb_line, carried)
    if line_terms > FOLD_LANES:
        carried = code.loop((in_lines, in_vectors, FOLD_LANES), absorb_vector, carried)
    positions, *parts = carried

    def absorb_left_over() -> State:
        for row in rows:
            row.prefetch(in_vectors)
        mask = lanes_below(code, left_over)
        updated = absorb(in_vectors, positions, parts, mask)
        return [where(mask, new, old) for new, old in zip(updated, parts, strict=True)]

    parts = code.when(code.scalar("icmp ne", left_over, 0), absorb_left_over, parts)
    return [_merge_lanes(code, fold, state) for state in by_row(parts)]


def _merge_lanes(code: Assembler, fold: Fold, state: State) -> State:
    if fold.merge_lanes:
        return fold.merge_lanes([Elements(code, p.dtype, p.handle, FOLD_LANES) for p in state])
    lanes = FOLD_LANES

    def pick(order: Sequence[int]) -> State:
        picked = [code.shuffle(code.type_of(p.dtype, lanes), p.handle, order) for p in state]
        return [Elements(code, p.dtype, name) for p, name in zip(state, picked, strict=True)]

    for half in HALVES:
        # Lanes are repeated to fill a vector, since scalar code would branch on the data.
        kept = max(half, 4)
        low, high = (pick([first + lane % half for lane in range(kept)]) for first in (0, half))
        with code.with_lanes(kept):
            state, lanes = fold.merge(low, high), kept
    return pick([0])
