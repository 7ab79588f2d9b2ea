"""Loops over the rows and columns of a tile.

Every loop has one signature. Its operands are `slots`, which are numbers of rows in `cursors`; a
cursor is a tile's address, and the bytes from one row and from one column to the next. A loop
returns 1 if one of its checks failed.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import BOOL, DType
from tensorwire.cpu.codegen.assembler import CACHE_LINE, Assembler, Scalar
from tensorwire.cpu.codegen.native import processor
from tensorwire.cpu.codegen.values import (
    INT32,
    OPERATIONS,
    Elements,
    Nans,
    is_nan,
    signed_twin,
    where,
)

PARAMETERS = "ptr %cursors, ptr %slots, i64 %rows, i64 %columns, i64 %first_term, i64 %is_last"
ADDRESS, PITCH, STRIDE, CURSOR_WORDS = range(4)
# Loops work on whole vectors, so one may touch this many elements of a row that has fewer.
MOST_LANES = 32
_LONG_FORMULA = 16


class Cursor(NamedTuple):
    address: str
    pitch: str
    stride: str


def read_cursors(code: Assembler, count: int) -> list[Cursor]:
    cursors = []
    for slot in range(count):
        row = code.advance("%cursors", code.word("%slots", slot), 8 * CURSOR_WORDS)
        address = code.word(row, ADDRESS, "ptr")
        cursors.append(Cursor(address, code.word(row, PITCH), code.word(row, STRIDE)))
    return cursors


def lanes_below(code: Assembler, count: Scalar) -> Elements:
    limit = code.let(f"trunc i64 {code.least(count, code.lanes)} to i32")
    return code.lane_numbers(INT32) < code.spread(limit, INT32)


def last_vector_start(code: Assembler, length: Scalar) -> str:
    """The last vector ends with its row, and so repeats some work instead of needing a mask."""
    return code.greatest(code.scalar("sub", length, code.lanes), 0)


def with_standard_nan(x: Elements) -> Elements:
    if x.dtype.kind != "f":
        return x
    # As integers, because LLVM holds that one NaN is as good as another.
    bits = signed_twin(x.dtype)
    return where(is_nan(x), int(np.array(np.nan, x.dtype).view(bits)), x.view(bits)).view(x.dtype)


class Read(NamedTuple):
    """The next operand, whose elements are `step` apart; 0 for one value in each row."""

    dtype: DType
    step: int = 1
    # If either is not 0, what is this many bytes or rows further on is prefetched.
    ahead: int = 0
    rows_ahead: int = 0


class Literal(NamedTuple):
    dtype: DType
    # As bytes, since 0.0 equals -0.0 and NaN equals nothing.
    content: bytes


class Compute(NamedTuple):
    dtype: DType
    name: str
    operands: tuple[int, ...]


class Formula(NamedTuple):
    """What an elementwise loop does. Terms are referred to by position."""

    terms: tuple[Read | Literal | Compute, ...]
    # These go to the operands that follow those which are read.
    written: tuple[int, ...]
    # Bool terms that fail the loop if they are true anywhere.
    checked: tuple[int, ...] = ()
    # The first that is written goes past the cache.
    streams: bool = False

    @property
    def cost(self) -> int:
        return sum(OPERATIONS[term.name].cost for term in self.terms if isinstance(term, Compute))


def _lanes_for(formula: Formula) -> int:
    """Some vectors of the widest dtype: more hide a long formula's latency, but compile slower."""
    widest = max(term.dtype.itemsize for term in formula.terms)
    vectors = 4 if formula.cost >= _LONG_FORMULA else 2
    return min(MOST_LANES, vectors * processor().vector_bytes // widest)


def _evaluate(code: Assembler, formula: Formula, read: list[Elements]) -> list[Elements]:
    """The terms that are written, then those that are checked."""
    values: list[Elements] = []
    unread = iter(read)

    @functools.cache
    def shown(position: int) -> Elements:
        term = formula.terms[position]
        computed = isinstance(term, Compute) and OPERATIONS[term.name].nans is Nans.COMPUTES
        return with_standard_nan(values[position]) if computed else values[position]

    for term in formula.terms:
        if isinstance(term, Read):
            values.append(next(unread))
        elif isinstance(term, Literal):
            values.append(code.literal(np.frombuffer(term.content, term.dtype).item(), term.dtype))
        else:
            get = shown if OPERATIONS[term.name].nans is Nans.SHOWS else values.__getitem__
            values.append(code.apply(term.name, [get(each) for each in term.operands], term.dtype))
    return [shown(position) for position in (*formula.written, *formula.checked)]


def _read_vector(code: Assembler, read: Read, row: str, pitch: str, column: str) -> Elements:
    place = code.advance(row, column, read.step * read.dtype.itemsize)
    if read.ahead or read.rows_ahead:
        ahead = read.ahead or code.scalar("mul", pitch, read.rows_ahead)
        code.prefetch(place, code.lanes * read.step * read.dtype.itemsize, ahead)
    return code.load(place, read.dtype, read.step)


def _first_aligned_column(code: Assembler, row: str, itemsize: int) -> str:
    """At or before the row's start, so that all its vectors but the first and last are aligned."""
    over = code.misalignment(row, min(code.lanes * itemsize, CACHE_LINE))
    return code.scalar("sub", 0, code.scalar("udiv", over, itemsize))


def elementwise_loop(name: str, formula: Formula) -> tuple[Assembler, str]:
    code = Assembler(name, PARAMETERS, _lanes_for(formula))
    reads = [term for term in formula.terms if isinstance(term, Read)]
    sizes = [formula.terms[position].dtype.itemsize for position in formula.written]
    cursors = read_cursors(code, len(reads) + len(sizes))
    last_start = last_vector_start(code, "%columns")

    def do_row(row: str, failed: Elements) -> list[Elements]:
        starts = [code.advance(cursor.address, row, cursor.pitch) for cursor in cursors]
        sources, targets = list(zip(reads, starts, cursors, strict=False)), starts[len(reads) :]
        fixed = {at: code.load(at, read.dtype, 0) for read, at, _ in sources if read.step == 0}

        def do_vector(nominal: str, failed: Elements) -> list[Elements]:
            column = code.least(
                code.greatest(nominal, 0) if formula.streams else nominal, last_start
            )
            given = [
                fixed.get(at) or _read_vector(code, read, at, cursor.pitch, column)
                for read, at, cursor in sources
            ]
            results = _evaluate(code, formula, given)
            for number, (at, size) in enumerate(zip(targets, sizes, strict=True)):
                write = code.stream if formula.streams and number == 0 else code.store
                write(code.advance(at, column, size), results[number])
            return [functools.reduce(Elements.__or__, results[len(sizes) :], failed)]

        first = _first_aligned_column(code, targets[0], sizes[0]) if formula.streams else 0
        return code.loop((first, "%columns", code.lanes), do_vector, [failed])

    (failed,) = code.loop((0, "%rows", 1), do_row, [code.literal(False, BOOL)])
    if not formula.checked:
        return code, code.finish()
    anywhere = code.any_lane(failed & lanes_below(code, "%columns"))
    return code, code.finish(code.let(f"zext i1 {anywhere} to i64"))


def copy_loop(name: str, dtype: DType) -> tuple[Assembler, str]:
    """Copies its first operand to its second, at any strides.

    A source with one value in each row is spread a vector at a time if the target has no gaps.
    Such a target must have room for `MOST_LANES` more elements.
    """
    code = Assembler(name, PARAMETERS, min(MOST_LANES, processor().vector_bytes // dtype.itemsize))
    source, target = read_cursors(code, 2)
    row_bytes = code.scalar("mul", "%columns", dtype.itemsize)

    def row_starts(row: str) -> list[str]:
        return [code.advance(end.address, row, end.pitch) for end in (source, target)]

    def spread_row(row: str) -> None:
        start, to = row_starts(row)
        value = code.load(start, dtype, 0)
        vectors = 0, row_bytes, code.lanes * dtype.itemsize
        code.loop(vectors, lambda offset: code.store(code.advance(to, offset), value))

    def copy_row(row: str, nbytes: str = row_bytes) -> None:
        start, to = row_starts(row)
        arguments = ("ptr", to), ("ptr", start), ("i64", nbytes), ("i1", "false")
        code.call("llvm.memcpy.p0.p0.i64", "void", *arguments)

    def copy_element(row: str, column: str) -> None:
        start, to = row_starts(row)
        with code.with_lanes(1):
            element = code.load(code.advance(start, column, source.stride), dtype)
            code.store(code.advance(to, column, target.stride), element)

    def both(first: str, second: str) -> str:
        return code.let(f"and i1 {first}, {second}")

    def finish_if(condition: str, length: str, body: Callable[[str], None]) -> None:
        def run() -> None:
            code.loop((0, length, 1), body)
            code.leave()

        code.when(condition, run)

    def copy_column(column: str) -> None:
        code.loop((0, "%rows", 1), lambda row: copy_element(row, column))

    def copy_strided_row(row: str) -> None:
        code.loop((0, "%columns", 1), lambda column: copy_element(row, column))

    dense = code.scalar("icmp eq", target.stride, dtype.itemsize)
    gapless = both(dense, code.scalar("icmp eq", target.pitch, row_bytes))
    finish_if(both(gapless, code.scalar("icmp eq", source.stride, 0)), "%rows", spread_row)
    source_dense = code.scalar("icmp eq", source.stride, dtype.itemsize)
    in_one_piece = both(
        gapless, both(source_dense, code.scalar("icmp eq", source.pitch, row_bytes))
    )
    finish_if(in_one_piece, "1", lambda row: copy_row(row, code.scalar("mul", row_bytes, "%rows")))
    narrow = both(code.scalar("icmp slt", "%columns", 8), code.scalar("icmp sgt", "%rows", 8))
    finish_if(narrow, "%columns", copy_column)
    finish_if(both(dense, source_dense), "%rows", copy_row)
    code.loop((0, "%rows", 1), copy_strided_row)
    return code, code.finish()
