"""Reductions along any axes, by their recorded formulas and in the order of `folding`."""

import functools
from collections.abc import Callable, Sequence

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.chains.chain import (
    FOLDS,
    ChainInput,
    Folded,
    Instruction,
    Recorder,
    TermCount,
    needed_for,
    operands_of,
)
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.folding import (
    CHUNK_TERMS,
    FOLD_LANES,
    HALVES,
    Fold,
    State,
    Terms,
    fold_chunk,
)
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import INT32, Elements, where
from tensorwire.cpu.codegen.vectors import ceil_divide, smaller, splat, with_lane
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.cpu.loops.code import Held, LoopCode, Strided, any_of, from_words
from tensorwire.cpu.loops.formulas import Evaluation, Formula, formula_of
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.cpu.loops.tasks import Task
from tensorwire.ir.memory import Reduce

# The chunks of so many terms are one chunk themselves.
_MOST_TERMS = CHUNK_TERMS * CHUNK_TERMS
# How many short rows are reduced side by side.
_SHORT_ROWS = 4
# In additions.
_TERM_COST = 2


class _Row:
    """Evaluates a formula on dense rows of `count` terms, which start at `starts`."""

    def __init__(
        self,
        code: LoopCode,
        instructions: Sequence[Instruction],
        starts: Sequence[str],
        count: Elements,
        is_one_chunk: bool,
    ) -> None:
        self._code, self._instructions, self._starts = code, instructions, starts
        self._count, self._is_one_chunk = count, is_one_chunk
        self._computed: set[str] = set()
        self._scalars = Evaluation(code, instructions, (), self._computed)

    def results(self, wanted: Sequence[int]) -> list[Elements]:
        known = self._scalars.known
        for position in needed_for(self._instructions, wanted):
            term = self._instructions[position]
            if isinstance(term, TermCount):
                known[position] = self._count
            elif isinstance(term, Folded) and position not in known:
                known |= enumerate(self._fold(term), position - term.part)
        return [self._scalars.standard(self._scalars[each]) for each in wanted]

    def _fold(self, folded: Folded) -> State:
        code, fold = self._code, FOLDS[folded.fold]
        parameters = [self._spread(each) for each in folded.operands[1:]]
        if self._is_one_chunk:
            return self._chunk(folded, parameters, code.integer(0), self._count)
        chunks = ceil_divide(self._count, CHUNK_TERMS)
        parts = [code.on_stack(CHUNK_TERMS * dtype.itemsize) for dtype in fold.results]
        results = [Variable(code.literal(0, dtype)) for dtype in fold.results]
        for chunk in code.range(0, chunks):
            first = chunk * CHUNK_TERMS
            state = self._chunk(
                folded, parameters, first, smaller(self._count - first, CHUNK_TERMS)
            )
            for part, result, value in zip(parts, results, state, strict=True):
                code.store(code.advance(part, chunk, value.dtype.itemsize), value)
                result.value = value
        with code.if_(chunks > 1):
            for result, value in zip(results, self._combine(fold, parts, chunks), strict=True):
                result.value = value
        return [result.value for result in results]

    def _combine(self, fold: Fold, parts: Sequence[str], chunks: Elements) -> State:
        recorder = Recorder()
        terms = [recorder.record(ChainInput(dtype, at)) for at, dtype in enumerate(fold.results)]
        wanted = [each.handle for each in fold.combine(*terms)]
        return _Row(self._code, recorder.instructions, parts, chunks, True).results(wanted)

    def _spread(self, position: int) -> Elements:
        value = self._scalars.standard(self._scalars[position])
        return self._code.spread(value, value.dtype, FOLD_LANES)

    def _chunk(self, folded: Folded, parameters: State, first: Elements, count: Elements) -> State:
        code, fold = self._code, FOLDS[folded.fold]
        term = folded.operands[0]

        # What the term is made from: elements, and the results of earlier folds.
        inputs, earlier, pending = {}, {}, [term]
        while pending:
            made = self._instructions[position := pending.pop()]
            if isinstance(made, ChainInput):
                inputs[position] = made
            elif isinstance(made, Folded | TermCount):
                earlier[position] = self._spread(position)
            else:
                pending += operands_of(made)

        def load(column: str, mask: Elements | None) -> Elements:
            values = Evaluation(code, self._instructions, (), self._computed)
            values.known |= earlier
            for position, (dtype, array) in inputs.items():
                at = code.advance(self._starts[array], first + code.integer(column), dtype.itemsize)
                loaded = code.load_some(at, dtype, mask) if mask else code.load(at, dtype)
                values.known[position] = loaded
            return values[term]

        terms = Terms(load, parameters)
        with code.with_lanes(FOLD_LANES):
            (state,) = fold_chunk(code, fold, count, [terms])
        return fold.finish(code, [Elements(code, p.dtype, p.handle, 1) for p in state], first)


class _SideBySide:
    """The same for rows of one chunk, with a row in each of the code's lanes."""

    def __init__(
        self,
        code: LoopCode,
        formula: Formula,
        count: Elements,
        load: Callable[[Elements], Elements],
    ) -> None:
        """`load` gives the element that each row has at a position."""
        self._code, self._formula, self._count, self._load = code, formula, count, load
        self._computed: set[str] = set()
        self._values = Evaluation(code, formula.instructions, (), self._computed)

    def results(self, wanted: Sequence[int]) -> list[Elements]:
        known, instructions = self._values.known, self._formula.instructions
        for position in needed_for(instructions, wanted):
            term = instructions[position]
            if isinstance(term, TermCount):
                known[position] = self._code.spread(self._count, INT64)
            elif isinstance(term, Folded) and position not in known:
                known |= enumerate(self._fold(term), position - term.part)
        return [self._values.standard(self._values[each]) for each in wanted]

    def _terms(self, position: int, column: Elements) -> Elements:
        elements = [self._load(column)]
        values = Evaluation(self._code, self._formula.instructions, elements, self._computed)
        values.known |= self._values.known
        return values[position]

    def _fold(self, folded: Folded) -> State:
        code, fold, count = self._code, FOLDS[folded.fold], self._count
        parameters = [self._values.standard(self._values[each]) for each in folded.operands[1:]]
        # The state of each of the fold's lanes.
        sizes = [code.lanes * dtype.itemsize for dtype, _ in fold.start]
        parts = [code.on_stack(FOLD_LANES * size) for size in sizes]

        def places(lane: Elements) -> list[str]:
            return [code.advance(part, lane, size) for part, size in zip(parts, sizes, strict=True)]

        def load(lane: Elements) -> State:
            pairs = zip(places(lane), fold.start, strict=True)
            return [code.load(place, dtype) for place, (dtype, _) in pairs]

        def store(lane: Elements, state: State) -> None:
            for place, part in zip(places(lane), state, strict=True):
                code.store(place, part)

        def absorb(at: str, *state: Elements) -> State:
            terms = self._terms(folded.operands[0], column := code.integer(at))
            position = code.spread(column.convert(INT32), INT32)
            return fold.absorb(state, terms, position, *parameters)

        for lane in code.range(0, smaller(count, FOLD_LANES)):
            first = absorb(lane.handle, *fold.fresh_state(code))
            store(lane, code.loop((lane + FOLD_LANES, count, FOLD_LANES), absorb, first))
        for level in code.range(0, len(HALVES)):
            half = code.integer(HALVES[0]) >> level
            for lane in code.range(0, smaller(count - half, half)):
                store(lane, fold.merge(load(lane), load(lane + half)))
        return fold.finish(code, load(code.integer(0)), 0)


def _result(
    code: LoopCode, formula: Formula, rows: _Row | _SideBySide, mask: Elements | None = None
) -> Elements:
    result, *checks = rows.results([formula.result, *formula.checks])
    if checks:
        code.decline_if(code.any_lane(any_of(checks) & mask if mask else any_of(checks)))
    return result


def _reduce_rows(
    code: LoopCode, formula: Formula, out: Strided, table: Strided, lanes: int, most_terms: int
) -> None:
    """Rows of at most `most_terms` are taken `lanes` at a time."""
    rows, count = table.shape

    def gathered(first: Elements, column: Elements) -> Elements:
        with code.with_lanes(1):
            head, *rest = (table.load(first + row, column) for row in range(lanes))
        elements = splat(head, lanes)
        for lane, element in enumerate(rest, 1):
            elements = with_lane(elements, lane, element)
        return elements

    in_groups = where(count <= most_terms, rows & -lanes, 0)
    for row in code.range(0, in_groups, lanes):
        with code.with_lanes(lanes):
            group = _SideBySide(code, formula, count, functools.partial(gathered, row))
            code.store(out.at(row).start, _result(code, formula, group))
    for row in code.range(in_groups, rows):
        one = _Row(code, formula.instructions, [str(table.at(row).start)], count, False)
        code.store(out.at(row).start, _result(code, formula, one))


def _columns_at_once(x: Strided) -> int:
    return VECTOR_BYTES // max(x.dtype.itemsize, INT32.itemsize)


def _reduce_columns(
    code: Task, formula: Formula, out: Strided, terms: Strided, width: Elements
) -> None:
    """`terms` is a dense stack of matrices that are `width` wide. A task's row is some columns."""
    count, size, lanes = terms.shape[1], terms.dtype.itemsize, _columns_at_once(terms)
    groups = ceil_divide(width, lanes)
    for group in code.range(code.first, code.stop):
        matrix = quotient(group, groups)
        column = (group - matrix * groups) * lanes
        top = code.advance(terms.start, matrix * count * width + column, size)
        mask = code.lanes_for(width - column, lanes)

        def load(row: Elements, top: str = top, mask: Elements = mask) -> Elements:
            return code.load_some(code.advance(top, row, width * size), held_as(terms.dtype), mask)

        with code.with_lanes(lanes):
            result = _result(code, formula, _SideBySide(code, formula, count, load), mask)
        code.store_some(out.at(matrix * width + column).start, result, mask)


def _trailing_axes(op: Reduce, rank: int) -> range:
    """Those that follow the reduced ones, if no axis between those is kept."""
    are_adjacent = op.axes[-1] - op.axes[0] + 1 == len(op.axes)
    return range(op.axes[-1] + 1, rank) if are_adjacent else range(0)


@SHORTCUTS.register(Reduce)
def _reduce(code: Shortcut, op: Reduce, x: Strided) -> tuple[Held, Elements]:
    kept = [axis for axis in range(len(x.shape)) if axis not in op.axes]
    shape = [x.shape[axis] for axis in kept]
    count, rows = code.size_of([x.shape[axis] for axis in op.axes]), code.size_of(shape)
    code.decline_if((count < 1) | (count > _MOST_TERMS) | (rows < 1))
    size, turned = code.integer(x.dtype.itemsize), x.permuted([*kept, *op.axes])
    trailing = _trailing_axes(op, len(x.shape))
    width = code.size_of([x.shape[axis] for axis in trailing])
    # Where the results lie side by side in `x` too, its terms need not be brought together.
    by_columns = (width > 1) & (count <= CHUNK_TERMS)
    if trailing:
        pairs = zip(x.words, turned.words, strict=True)
        turned = from_words(x.dtype, [where(by_columns, *pair) for pair in pairs])
    table = code.dense(turned)._replace(shape=(rows, count), strides=(count * size, size))
    formula, dtype = formula_of(op.reduction, x.dtype), op.result_dtype(x.dtype)
    if not kept:
        start = code.pointer(code.on_stack(dtype.itemsize))
        out = Strided(dtype, start, start, (rows,), (code.integer(dtype.itemsize),))
        _reduce_rows(code, formula, out, table, 1, FOLD_LANES // 2)
        return out.load(), count

    def write(task: Task, out: Strided, table: Strided, width: Elements) -> None:
        with task.if_(width.equals(1)):
            own = task.own_rows(out), task.own_rows(table)
            _reduce_rows(task, formula, *own, _SHORT_ROWS, FOLD_LANES)
        if trailing:
            with task.else_():
                _reduce_columns(task, formula, out, table, width)

    out = code.allocate(dtype, shape)
    flat = out._replace(shape=(rows,), strides=(code.integer(dtype.itemsize),))
    groups = quotient(rows, width) * ceil_divide(width, _columns_at_once(x))
    parts = where(by_columns, groups, rows)
    work = where(by_columns, rows * count >> 1, rows * count * _TERM_COST)
    code.in_tasks(parts, work, [flat, table, where(by_columns, width, 1)], write)
    return out, rows * count
