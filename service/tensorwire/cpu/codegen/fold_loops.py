"""The three loops that fold a tile, one for each way that its terms may lie in memory.

All keep to the order that `folding` states, and so give the same bits. Their operands are the
terms, the fold's parameters, its results, and scratch for its lanes.
"""

from collections.abc import Callable, Sequence

from tensorwire.cpu.codegen.assembler import Assembler, Scalar, stored
from tensorwire.cpu.codegen.folding import (
    CHUNK_TERMS,
    FOLD_LANES,
    HALVES,
    Fold,
    State,
    Terms,
    fold_chunk,
)
from tensorwire.cpu.codegen.loops import PARAMETERS, last_vector_start, read_cursors
from tensorwire.cpu.codegen.values import INT32, Elements, where

# The processor's own prefetching leaves a quarter of the memory's speed unused.
_AHEAD_BYTES = 4096
# `narrow_loop` may read this many rows of a tile that has fewer.
NARROW_ROWS = 8


class _Operands:
    def __init__(self, code: Assembler, fold: Fold) -> None:
        self._code, self._fold = code, fold
        self.terms, *rest, self.scratch = read_cursors(code, _operand_count(fold))
        self._parameters = rest[: len(fold.parameters)]
        self._results = rest[len(fold.parameters) :]
        # How many terms of the chunk came in earlier tiles.
        self.terms_before = code.scalar("urem", "%first_term", CHUNK_TERMS)

    def parameters(self, result: str, step: int) -> list[Elements]:
        return [
            self._code.load(self._code.advance(cursor.address, result, dtype.itemsize), dtype, step)
            for cursor, dtype in zip(self._parameters, self._fold.parameters, strict=True)
        ]

    def write(self, result: str, state: State) -> None:
        code = self._code
        parts = self._fold.finish(code, state, code.scalar("sub", "%first_term", self.terms_before))
        for cursor, part in zip(self._results, parts, strict=True):
            code.store(code.advance(cursor.address, result, part.dtype.itemsize), part)


def _operand_count(fold: Fold) -> int:
    return 1 + len(fold.parameters) + len(fold.results) + 1


def along_loop(name: str, fold: Fold, ahead: int, paired: bool) -> tuple[Assembler, str]:
    """Each row is the terms of one result, and at most one chunk.

    With `ahead`, it has one more operand, of which it prefetches what is so many bytes on.
    If `paired`, it takes two rows at a time, since each lane of one row waits on its own last term.
    """
    code = Assembler(name, PARAMETERS, FOLD_LANES)
    operands, itemsize = _Operands(code, fold), fold.dtype.itemsize
    source = operands.terms
    watched = read_cursors(code, _operand_count(fold) + 1)[-1] if ahead else source
    # A row's partner is in the tile's other half, so that memory is read in two long streams.
    half = code.scalar("lshr", code.scalar("add", "%rows", 1), 1)

    def terms_of(row: str) -> Terms:
        start = code.advance(source.address, row, source.pitch)
        watched_start = code.advance(watched.address, row, watched.pitch)

        def load(column: str, mask: Elements | None) -> Elements:
            at = code.advance(start, column, itemsize)
            return code.load_some(at, fold.dtype, mask) if mask else code.load(at, fold.dtype)

        def prefetch(column: str) -> None:
            at = code.advance(watched_start, column, watched.stride if ahead else itemsize)
            code.prefetch(at, FOLD_LANES * itemsize, ahead or _AHEAD_BYTES)

        return Terms(load, operands.parameters(row, 0), prefetch)

    def fold_rows(first: str) -> None:
        rows = [first]
        if paired:
            # Of an odd number of rows, the last is taken twice.
            rows.append(code.least(code.scalar("add", first, half), code.scalar("sub", "%rows", 1)))
        states = fold_chunk(code, fold, "%columns", [terms_of(row) for row in rows])
        with code.with_lanes(1):
            for row, state in zip(rows, states, strict=True):
                operands.write(row, state)

    code.loop((0, half if paired else "%rows", 1), fold_rows)
    return code, code.finish()


def narrow_loop(name: str, fold: Fold, width: int) -> tuple[Assembler, str]:
    """As `along_loop`, for rows of just `width` terms with no gaps between them.

    A vector holds one term of each of several rows, so each of the fold's lanes is a vector here.
    """
    code = Assembler(name, PARAMETERS, NARROW_ROWS)
    operands, row_bytes = _Operands(code, fold), width * fold.dtype.itemsize
    last_start = last_vector_start(code, "%rows")
    kind = code.type_of(stored(fold.dtype), width * NARROW_ROWS)

    def fold_rows(nominal: str) -> None:
        row = code.least(nominal, last_start)
        start = code.advance(operands.terms.address, row, row_bytes)
        code.prefetch(start, NARROW_ROWS * row_bytes, _AHEAD_BYTES)
        block = code.let(f"load {kind}, ptr {start}, align 1")
        parameters = operands.parameters(row, 1)
        lanes: list[State] = []
        for term in range(width):
            picked = code.shuffle(kind, block, range(term, width * NARROW_ROWS, width))
            terms = Elements(code, stored(fold.dtype), picked).convert(fold.dtype)
            # A position does not depend on the order, so one lane serves for it.
            state = lanes.pop() if lanes and fold.locates else fold.fresh_state(code)
            lanes.append(fold.absorb(state, terms, code.literal(term, INT32), *parameters))
        for half in HALVES:
            lanes, high = lanes[:half], lanes[half:]
            lanes[: len(high)] = map(fold.merge, lanes, high)
        operands.write(row, lanes[0])

    code.loop((0, "%rows", NARROW_ROWS), fold_rows)
    return code, code.finish()


class _SavedLanes:
    """The state of each lane of each column, in scratch: by lane, then by vector, then by part."""

    def __init__(self, code: Assembler, fold: Fold, scratch: str) -> None:
        self._code, self._fold, self._scratch = code, fold, scratch
        rounded_up = code.scalar("add", "%columns", code.lanes - 1)
        self._padded_columns = code.scalar("and", rounded_up, -code.lanes)

    def _addresses(self, lane: Scalar, column: str) -> list[str]:
        code = self._code
        index = code.scalar("add", code.scalar("mul", lane, self._padded_columns), column)
        found = [code.advance(self._scratch, index, self._fold.state_bytes)]
        for dtype, _ in self._fold.start[:-1]:
            found.append(code.advance(found[-1], code.lanes, dtype.itemsize))
        return found

    def load(self, lane: Scalar, column: str) -> State:
        parts = zip(self._addresses(lane, column), self._fold.start, strict=True)
        return [self._code.load(address, dtype) for address, (dtype, _) in parts]

    def store(self, lane: str, column: str, state: State) -> None:
        for address, part in zip(self._addresses(lane, column), state, strict=True):
            self._code.store(address, part)


def across_loop(name: str, fold: Fold) -> tuple[Assembler, str]:
    """Each column is the terms of one result, and row `j` belongs to lane `j % FOLD_LANES`.

    A chunk may come as several tiles, each a multiple of `FOLD_LANES` rows but the last.
    """
    code = Assembler(name, PARAMETERS, FOLD_LANES)
    operands = _Operands(code, fold)
    source, saved = operands.terms, _SavedLanes(code, fold, operands.scratch.address)
    # The last vector's terms and results start here, but its saved lanes at its nominal column.
    last_start = last_vector_start(code, "%columns")
    continues = code.scalar("icmp ne", operands.terms_before, 0)

    def for_each_vector(lanes: Scalar, action: Callable[[str, str], None]) -> None:
        def do_lane(lane: str) -> None:
            code.loop((0, "%columns", code.lanes), lambda nominal: action(lane, nominal))

        code.loop((0, lanes, 1), do_lane)

    def absorb_rows(lane: str, nominal: str) -> None:
        column = code.least(nominal, last_start)
        top = code.advance(source.address, column, fold.dtype.itemsize)
        parameters = operands.parameters(column, 1)
        # To the next lane's term, which for the last lane is in the next tile.
        is_last = code.integer(lane).equals(FOLD_LANES - 1)
        rows_ahead = where(is_last, code.integer("%rows") - (FOLD_LANES - 1), 1)
        ahead = code.scalar("mul", rows_ahead, source.pitch)

        def absorb(row: str, *state: Elements) -> Sequence[Elements]:
            at = code.advance(top, row, source.pitch)
            code.prefetch(at, FOLD_LANES * fold.dtype.itemsize, ahead)
            in_chunk = code.scalar("add", operands.terms_before, row)
            position = code.spread(code.let(f"trunc i64 {in_chunk} to i32"), INT32)
            return fold.absorb(state, code.load(at, fold.dtype), position, *parameters)

        state = code.when(continues, lambda: saved.load(lane, nominal), fold.fresh_state(code))
        saved.store(lane, nominal, code.loop((lane, "%rows", FOLD_LANES), absorb, state))

    def merge_halves(step: str) -> None:
        half = code.scalar("lshr", HALVES[0], step)
        term_count = code.scalar("add", operands.terms_before, "%rows")

        def merge(lane: str, nominal: str) -> None:
            other = saved.load(code.scalar("add", lane, half), nominal)
            saved.store(lane, nominal, fold.merge(saved.load(lane, nominal), other))

        # A lane that got no term was never saved.
        for_each_vector(code.least(half, code.scalar("sub", term_count, half)), merge)

    def write(lane: str, nominal: str) -> None:
        operands.write(code.least(nominal, last_start), saved.load(lane, nominal))

    def finish_chunk() -> None:
        code.loop((0, len(HALVES), 1), merge_halves)
        for_each_vector(1, write)

    for_each_vector(code.least("%rows", FOLD_LANES), absorb_rows)
    code.when(code.scalar("icmp ne", "%is_last", 0), finish_chunk)
    return code, code.finish()
