"""Reductions along any axes, by their recorded formulas and in the order of `folding`."""

from collections.abc import Sequence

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
from tensorwire.cpu.codegen.values import INT32, Elements, where
from tensorwire.cpu.codegen.vectors import ceil_divide, smaller, splat, with_lane
from tensorwire.cpu.loops.code import Held, LoopCode, Strided, any_of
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


class _ShortRows:
    """The same for rows of at most `FOLD_LANES` terms, with a row in each of the code's lanes."""

    def __init__(self, code: LoopCode, formula: Formula, first_row: Strided) -> None:
        """`first_row` has the axes of the rows and of their terms."""
        self._code, self._formula, self._rows = code, formula, first_row
        self._computed: set[str] = set()
        self._values = Evaluation(code, formula.instructions, (), self._computed)

    def results(self, wanted: Sequence[int]) -> list[Elements]:
        known, instructions = self._values.known, self._formula.instructions
        for position in needed_for(instructions, wanted):
            term = instructions[position]
            if isinstance(term, TermCount):
                known[position] = self._code.spread(self._rows.shape[1], INT64)
            elif isinstance(term, Folded) and position not in known:
                known |= enumerate(self._fold(term), position - term.part)
        return [self._values.standard(self._values[each]) for each in wanted]

    def _terms(self, position: int, column: Elements) -> Elements:
        code, lanes = self._code, self._code.lanes
        with code.with_lanes(1):
            first, *rest = (self._rows.load(code.integer(row), column) for row in range(lanes))
        elements = splat(first, lanes)
        for lane, element in enumerate(rest, 1):
            elements = with_lane(elements, lane, element)
        values = Evaluation(code, self._formula.instructions, [elements], self._computed)
        values.known |= self._values.known
        return values[position]

    def _fold(self, folded: Folded) -> State:
        code, fold, count = self._code, FOLDS[folded.fold], self._rows.shape[1]
        parameters = [self._values.standard(self._values[each]) for each in folded.operands[1:]]
        # The state of each of the fold's lanes, of which each takes one term.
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

        for lane in code.range(0, count):
            terms = self._terms(folded.operands[0], lane)
            position = code.spread(lane.convert(INT32), INT32)
            store(lane, fold.absorb(fold.fresh_state(code), terms, position, *parameters))
        for level in code.range(0, len(HALVES)):
            half = code.integer(HALVES[0]) >> level
            for lane in code.range(0, smaller(count - half, half)):
                store(lane, fold.merge(load(lane), load(lane + half)))
        return fold.finish(code, load(code.integer(0)), 0)


def _reduce_rows(
    code: LoopCode, formula: Formula, out: Strided, table: Strided, lanes: int, most_terms: int
) -> None:
    """Rows of at most `most_terms` are taken `lanes` at a time."""
    rows, count = table.shape

    def write(row: Elements, evaluation: _Row | _ShortRows) -> None:
        result, *faults = evaluation.results([formula.result, *formula.checks])
        if faults:
            code.decline_if(code.any_lane(any_of(faults)))
        code.store(out.at(row).start, result)

    in_groups = where(count <= most_terms, rows & -lanes, 0)
    for row in code.range(0, in_groups, lanes):
        group = table._replace(start=table.at(row).start)
        with code.with_lanes(lanes):
            write(row, _ShortRows(code, formula, group))
    for row in code.range(in_groups, rows):
        write(row, _Row(code, formula.instructions, [str(table.at(row).start)], count, False))


@SHORTCUTS.register(Reduce)
def _reduce(code: Shortcut, op: Reduce, x: Strided) -> tuple[Held, Elements]:
    kept = [axis for axis in range(len(x.shape)) if axis not in op.axes]
    shape = [x.shape[axis] for axis in kept]
    count, rows = code.size_of([x.shape[axis] for axis in op.axes]), code.size_of(shape)
    code.decline_if((count < 1) | (count > _MOST_TERMS) | (rows < 1))
    size = code.integer(x.dtype.itemsize)
    dense = code.dense(x.permuted([*kept, *op.axes]))
    table = dense._replace(shape=(rows, count), strides=(count * size, size))
    formula, dtype = formula_of(op.reduction, x.dtype), op.result_dtype(x.dtype)
    if not kept:
        start = code.pointer(code.on_stack(dtype.itemsize))
        out = Strided(dtype, start, start, (rows,), (code.integer(dtype.itemsize),))
        _reduce_rows(code, formula, out, table, 1, FOLD_LANES // 2)
        return out.load(), count

    def write(task: Task, out: Strided, table: Strided) -> None:
        out, table = task.own_rows(out), task.own_rows(table)
        _reduce_rows(task, formula, out, table, _SHORT_ROWS, FOLD_LANES)

    out = code.allocate(dtype, shape)
    flat = out._replace(shape=(rows,), strides=(code.integer(dtype.itemsize),))
    code.in_tasks(rows, rows * count * _TERM_COST, [flat, table], write)
    return out, rows * count
