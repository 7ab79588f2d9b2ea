"""Writes the pass over a sketch, for one formula and any number of queries.

Each query has a bar: a score that `k` rows are already sure to reach. It rises as the pass goes on,
and every row that may reach it is noted, with its upper bound.
"""

import functools
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from tensorwire.cpu.codegen.assembler import POINTER, Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.variants import ARGUMENT, PIECE
from tensorwire.cpu.codegen.vectors import any_lane, ceil_divide, larger, smaller, splat
from tensorwire.search.dots import METHODS, Method, write_dots
from tensorwire.search.formula import COLUMN, Formula, Term
from tensorwire.search.intervals import Bounds, Tile
from tensorwire.search.rounding import CODES_TO_A_WORD, QueryFigure, RowFigure
from tensorwire.search.sketch import CHUNK_TILES, TILE_ROWS

MOST_QUERIES = 64
# The words of a query's `counters`, which have a cache line to themselves.
COUNT, _LOCK, COUNTER_WORDS = 0, 1, 8
# These share each load of the codes.
_QUERIES_AT_ONCE = 4
# A task reads these side by side. The processor fetches ahead in each, which nearly doubles the
# rate at which one core reads memory.
CHUNKS_TO_A_TASK = 4
# In bytes, for a query that is multiplied by itself.
_FETCH_AHEAD = 2048


class _Findings(NamedTuple):
    """One query's, which all threads share."""

    bar: Buffer
    # The best `k` lower bounds so far, with the least first.
    heap: Buffer
    counters: Buffer
    rows: Buffer
    uppers: Buffer

    def current_bar(self) -> Elements:
        load = f"load atomic double, ptr {self.bar.start} monotonic, align 8"
        return self.bar.code.value(load, FLOAT64, 1)

    def _change(self, word: int, operation: str, operand: int) -> Elements:
        """Returns what the counter held before."""
        change = f"atomicrmw {operation} ptr {self.counters.at(word).start}, i64 {operand} acq_rel"
        return self.bar.code.value(change, INT64, 1)

    def note(self, row: Elements, lower: Elements, upper: Elements) -> None:
        """Rows that find no room are only counted."""
        code, place = self.bar.code, self._change(COUNT, "add", 1)
        with code.if_(place < self.rows.shape[0]):
            self.rows.store(row, place)
            self.uppers.store(upper, place)
        # No thread waits for the lock: a bar that misses a rise is still a bar.
        with code.if_(lower > self.current_bar()), code.if_(self._change(_LOCK, "xchg", 1) < 1):
            with code.if_(lower > self.heap.load(0)):
                self._replace_least(lower)
                raised = larger(self.heap.load(0), self.current_bar())
                code.do(f"store atomic double {raised}, ptr {self.bar.start} monotonic, align 8")
            self._change(_LOCK, "xchg", 0)

    def _replace_least(self, value: Elements) -> None:
        code, heap, last = self.bar.code, self.heap, self.heap.shape[0] - 1
        place = Variable(code.integer(0))
        with code.repeat() as loop:
            left = place.value * 2 + 1
            with code.if_(left > last):
                code.jump(loop.done)
            right = smaller(left + 1, last)
            child = where(heap.load(right) < heap.load(left), right, left)
            with code.if_(heap.load(child) >= value):
                code.jump(loop.done)
            heap.store(heap.load(child), place.value)
            place.value = child
        heap.store(value, place.value)


def _vector_at(address: Elements, dtype: DType) -> Buffer:
    code: Assembler = address.builder
    return Buffer(address.convert(POINTER), dtype, (), (code.integer(dtype.itemsize),))


def _read_operand(addresses: Buffer, first_row: Elements, term: Term) -> Elements:
    operand = _vector_at(addresses.load(int(term.number)), term.dtype)
    dtype = FLOAT32 if term.dtype.itemsize == 2 else None
    if term.name == COLUMN:
        return operand.load(first_row, lanes=TILE_ROWS, dtype=dtype)
    return splat(operand.load(0, dtype=dtype), TILE_ROWS)


def _note_hopeful_rows(
    formula: Formula, tile: Tile, first_row: Elements, fresh: Elements, findings: _Findings
) -> None:
    """`fresh` marks the rows that no other tile has."""
    code, bounds = findings.bar.code, Bounds(tile, formula.terms)
    (lower, upper), doubtful = bounds.terms[-1], bounds.doubtful
    hopeful = ~(upper < splat(findings.current_bar().convert(upper.dtype), TILE_ROWS))
    counts = ~doubtful
    if formula.mask is not None:
        picked = bounds.terms[formula.mask].low.convert(BOOL)
        hopeful, counts = hopeful & picked, counts & picked
    # A row that the mask leaves out may still be an error, which only scoring it can tell.
    noted = (hopeful | doubtful) & fresh
    with code.if_(any_lane(noted)):
        ends = scratch(code, FLOAT64, 2, TILE_ROWS)
        ends.store(where(counts, lower, -np.inf).convert(FLOAT64), 0, 0)
        ends.store(where(doubtful, np.inf, upper).convert(FLOAT64), 1, 0)
        bits = code.let(f"bitcast {code.typed(noted)} to i{TILE_ROWS}")
        left = Variable(code.value(f"zext i{TILE_ROWS} {bits} to i64", INT64, 1))
        with code.repeat(while_=lambda: left.value > 0):
            lane = code.intrinsic("cttz", left.value, code.literal(False, BOOL, 1))
            findings.note(first_row + lane, ends.load(0, lane), ends.load(1, lane))
            left.value &= left.value - 1


def _multiply(
    method: Method, tiles: list[Buffer], query_words: Buffer, biases: Buffer, dots: Buffer
) -> None:
    """`dots` has a row for each query, in which the tiles' products lie one after another."""
    code, count = dots.code, query_words.shape[0]
    together = count & -_QUERIES_AT_ONCE
    starts = scratch(code, INT64, 1, len(tiles)).at(0)
    for number, tile in enumerate(tiles):
        starts.store(tile.start.convert(INT64), number)
    for place in code.range(0, len(tiles)):
        tile = tiles[0]._replace(start=starts.load(place).convert(POINTER))
        for first in code.range(0, together, _QUERIES_AT_ONCE):
            numbers = [first + each for each in range(_QUERIES_AT_ONCE)]
            queries = [(query_words.at(each), biases.load(each)) for each in numbers]
            products = write_dots(method, [tile], queries, tile.shape[0] * tile.strides[0])
            for query, (product,) in zip(numbers, products, strict=True):
                dots.store(product, query, place * TILE_ROWS)
    for query in code.range(together, count):
        queries = [(query_words.at(query), biases.load(query))]
        (own,) = write_dots(method, tiles, queries, _FETCH_AHEAD)
        for number, product in enumerate(own):
            dots.store(product, query, number * TILE_ROWS)


def find_candidates(
    code: Assembler,
    chunks: Buffer,
    query_words: Buffer,
    biases: Buffer,
    query_figures: Buffer,
    operands: Buffer,
    *findings: Buffer,
    formula: Formula,
    method: str,
) -> None:
    """The argument is the matrix's length. Each array but `chunks` has a row for each query."""
    length, (count, words) = code.integer(ARGUMENT), query_words.shape
    last_tile = ceil_divide(length, TILE_ROWS) - 1
    lines, line_bytes = words + len(RowFigure), code.integer(TILE_ROWS * INT32.itemsize)
    width = splat((words * CODES_TO_A_WORD).convert(FLOAT32), TILE_ROWS)
    dots = scratch(code, INT32, MOST_QUERIES, CHUNKS_TO_A_TASK * TILE_ROWS)

    def tile_at(number: Elements) -> Buffer:
        chunk = quotient(number, CHUNK_TILES)
        address = chunks.load(chunk) + (number - chunk * CHUNK_TILES) * lines * line_bytes
        strides = line_bytes, code.integer(INT32.itemsize)
        return Buffer(address.convert(POINTER), INT32, (lines, code.integer(TILE_ROWS)), strides)

    def look_at(number: Elements, products: Buffer) -> None:
        first_row = smaller(number * TILE_ROWS, length - TILE_ROWS)
        repeated = splat((number * TILE_ROWS - first_row).convert(INT32), TILE_ROWS)
        fresh = code.lane_numbers(INT32, TILE_ROWS) >= repeated
        row_figures = tile_at(number).starting(words)._replace(dtype=FLOAT32)
        for query in code.range(0, count):
            tile = Tile(
                products.load(query, 0, lanes=TILE_ROWS).convert(FLOAT32),
                [row_figures.load(each, 0, lanes=TILE_ROWS) for each in range(len(RowFigure))],
                [splat(query_figures.load(query, n), TILE_ROWS) for n in range(len(QueryFigure))],
                width,
                functools.partial(_read_operand, operands.at(query), first_row),
            )
            own = _Findings(*(each.at(query) for each in findings))
            _note_hopeful_rows(formula, tile, first_row, fresh, own)

    start = code.integer(PIECE) * (CHUNKS_TO_A_TASK * CHUNK_TILES)
    for first in code.range(start, start + CHUNK_TILES):
        # Past the end, the last tile is multiplied again, and not looked at.
        numbers = [smaller(first + n * CHUNK_TILES, last_tile) for n in range(CHUNKS_TO_A_TASK)]
        _multiply(METHODS[method], [*map(tile_at, numbers)], query_words.dense(), biases, dots)
        for place in code.range(0, CHUNKS_TO_A_TASK):
            with code.if_((number := first + place * CHUNK_TILES) <= last_tile):
                look_at(number, dots.starting(0, place * TILE_ROWS))
