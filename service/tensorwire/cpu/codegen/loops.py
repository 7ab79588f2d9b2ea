"""Loops over the rows and columns of a tile.

Every loop has one signature. Its operands are `slots`, which are numbers of rows in `cursors`.
It returns 1 if one of its checks failed. A loop may compute an element twice, so nothing that it
writes may overlap what it reads.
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
# Loops work on whole vectors, so one may touch this many elements of a row that has fewer.
MOST_LANES = 32
_LONG_FORMULA = 16
# A copy takes a vector at a time from a source that goes back by so many elements.
_STEPS_BACK = (1, 2)


class Cursor(NamedTuple):
    """Where a tile starts, and the bytes from one row and from one column to the next."""

    address: str
    pitch: str
    stride: str


def read_cursors(code: Assembler, count: int) -> list[Cursor]:
    def read(slot: int) -> Cursor:
        row = code.advance("%cursors", code.word("%slots", slot), 8 * len(Cursor._fields))
        kinds = Cursor(address="ptr", pitch="i64", stride="i64")
        return Cursor(*[code.word(row, number, kind) for number, kind in enumerate(kinds)])

    return [read(slot) for slot in range(count)]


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
    """What an elementwise loop does. A value is the position of its instruction."""

    instructions: tuple[Read | Literal | Compute, ...]
    # These go to the operands that follow those which are read.
    written: tuple[int, ...]
    # Bool values that fail the loop if they are true anywhere.
    checked: tuple[int, ...] = ()
    # The first that is written goes past the cache.
    streams: bool = False

    @property
    def cost(self) -> int:
        return sum(
            OPERATIONS[instruction.name].cost
            for instruction in self.instructions
            if isinstance(instruction, Compute)
        )


def _lanes_for(formula: Formula) -> int:
    """Some vectors of the widest dtype: more hide a long formula's latency, but compile slower."""
    widest = max(instruction.dtype.itemsize for instruction in formula.instructions)
    vectors = 4 if formula.cost >= _LONG_FORMULA else 2
    return min(MOST_LANES, vectors * processor().vector_bytes // widest)


def _wide_lanes_for(formula: Formula) -> int:
    """For bytes, of which `MOST_LANES` are too few: those of a loop over most of the row, or 0."""
    suits = formula.cost < _LONG_FORMULA and all(
        each.dtype.itemsize == 1 and not (isinstance(each, Read) and each.step > 1)
        for each in formula.instructions
    )
    return 2 * MOST_LANES if suits else 0


def _evaluate(code: Assembler, formula: Formula, read: list[Elements]) -> list[Elements]:
    """The values that are written, then those that are checked."""
    values: list[Elements] = []
    unread = iter(read)

    @functools.cache
    def shown(position: int) -> Elements:
        instruction = formula.instructions[position]
        computed = (
            isinstance(instruction, Compute) and OPERATIONS[instruction.name].nans is Nans.COMPUTES
        )
        return with_standard_nan(values[position]) if computed else values[position]

    for instruction in formula.instructions:
        if isinstance(instruction, Read):
            values.append(next(unread))
        elif isinstance(instruction, Literal):
            values.append(
                code.literal(
                    np.frombuffer(instruction.content, instruction.dtype).item(), instruction.dtype
                )
            )
        else:
            get = shown if OPERATIONS[instruction.name].nans is Nans.SHOWS else values.__getitem__
            values.append(
                code.apply(
                    instruction.name,
                    [get(each) for each in instruction.operands],
                    instruction.dtype,
                )
            )
    return [shown(position) for position in (*formula.written, *formula.checked)]


def _read_vector(code: Assembler, read: Read, row: str, pitch: str, column: str) -> Elements:
    at = code.advance(row, column, read.step * read.dtype.itemsize)
    if read.ahead or read.rows_ahead:
        ahead = read.ahead or code.scalar("mul", pitch, read.rows_ahead)
        code.prefetch(at, code.lanes * read.step * read.dtype.itemsize, ahead)
    return code.load(at, read.dtype, read.step)


def _first_aligned_column(code: Assembler, row: str, itemsize: int) -> str:
    """At or before the row's start, so that all its vectors but the first and last are aligned."""
    over = code.misalignment(row, min(code.lanes * itemsize, CACHE_LINE))
    return code.scalar("sub", 0, code.scalar("udiv", over, itemsize))


def elementwise_loop(name: str, formula: Formula) -> tuple[Assembler, str]:
    code = Assembler(name, PARAMETERS, _lanes_for(formula))
    reads = [instruction for instruction in formula.instructions if isinstance(instruction, Read)]
    sizes = [formula.instructions[position].dtype.itemsize for position in formula.written]
    cursors = read_cursors(code, len(reads) + len(sizes))
    last_start = last_vector_start(code, "%columns")

    def do_row(row: str, failed: Elements) -> list[Elements]:
        starts = [code.advance(cursor.address, row, cursor.pitch) for cursor in cursors]
        sources, targets = list(zip(reads, starts, cursors, strict=False)), starts[len(reads) :]

        def do_vectors(
            first: Scalar, stop: str, column_at: Callable[[str], str], failed: Elements
        ) -> list[Elements]:
            fixed = {at: code.load(at, read.dtype, 0) for read, at, _ in sources if read.step == 0}

            def do_vector(nominal: str, failed: Elements) -> list[Elements]:
                column = column_at(nominal)
                given = [
                    fixed.get(at) or _read_vector(code, read, at, cursor.pitch, column)
                    for read, at, cursor in sources
                ]
                results = _evaluate(code, formula, given)
                for number, (at, size) in enumerate(zip(targets, sizes, strict=True)):
                    write = code.stream if formula.streams and number == 0 else code.store
                    write(code.advance(at, column, size), results[number])
                return [functools.reduce(Elements.__or__, results[len(sizes) :], failed)]

            return code.loop((first, stop, code.lanes), do_vector, [failed])

        def within_row(nominal: str) -> str:
            return code.least(code.greatest(nominal, 0) if formula.streams else nominal, last_start)

        first: Scalar = 0
        if formula.streams:
            first = _first_aligned_column(code, targets[0], sizes[0])
        elif wide_lanes := _wide_lanes_for(formula):
            first = code.scalar("and", "%columns", -wide_lanes)
            with code.with_lanes(wide_lanes):
                (found,) = do_vectors(0, first, lambda at: at, code.literal(False, BOOL))
            failed |= code.spread(code.any_lane(found).handle, BOOL)
        return do_vectors(first, "%columns", within_row, failed)

    (failed,) = code.loop((0, "%rows", 1), do_row, [code.literal(False, BOOL)])
    if not formula.checked:
        return code, code.finish()
    anywhere = code.any_lane(failed & lanes_below(code, "%columns"))
    return code, code.finish(code.let(f"zext i1 {anywhere} to i64"))


def copy_loop(name: str, dtype: DType) -> tuple[Assembler, str]:
    """Copies its first operand to its second, at any strides.

    A source with one value in each row is spread a vector at a time if the target has no gaps.
    Such a target must have space for `MOST_LANES` more elements.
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

    def reverse_row(step: int, row: str) -> None:
        """Of a source that goes back by `step` elements."""
        start, to = row_starts(row)
        last_start = last_vector_start(code, "%columns")

        def reverse(nominal: str) -> None:
            column = code.least(nominal, last_start)
            lowest = code.advance(start, code.scalar("add", column, code.lanes - 1), source.stride)
            rising = code.load(lowest, dtype, step)
            falling = code.shuffle(code.type_of(dtype), rising.handle, range(code.lanes)[::-1])
            code.store(code.advance(to, column, dtype.itemsize), Elements(code, dtype, falling))

        code.loop((0, "%columns", code.lanes), reverse)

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
    fills_vectors = both(dense, code.scalar("icmp sge", "%columns", code.lanes))
    for step in _STEPS_BACK if dtype.kind == "u" else ():
        goes_back = code.scalar("icmp eq", source.stride, -step * dtype.itemsize)
        finish_if(both(fills_vectors, goes_back), "%rows", functools.partial(reverse_row, step))
    code.loop((0, "%rows", 1), copy_strided_row)
    return code, code.finish()
