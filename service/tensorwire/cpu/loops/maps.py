"""Emits elementwise steps on arrays as one nest of loops, whose innermost works on vectors."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tensorwire.core.dtypes import BOOL, INT64, DType, is_complex, real_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.loops import Compute
from tensorwire.cpu.codegen.native import VECTOR_BYTES, LoadedCode, compile_functions
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import OPERATIONS, Elements, where
from tensorwire.cpu.codegen.vectors import larger, shuffle, smaller, splat, with_lane
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.cpu.loops import layout, tiling
from tensorwire.cpu.loops.code import (
    HAS_MASKS,
    Held,
    LoopCode,
    Strided,
    any_of,
    from_words,
    wrapped,
)
from tensorwire.cpu.loops.emitter import RULES, Emitter, fallback_of
from tensorwire.cpu.loops.formulas import Evaluation, formula_of, standard_if_computed
from tensorwire.cpu.loops.queue import CompiledMaps
from tensorwire.cpu.loops.tasks import RowsCode
from tensorwire.ir.control import Symbol
from tensorwire.ir.graph import Graph, Node, Origin, Step, new_node
from tensorwire.ir.memory import Lookup, Map
from tensorwire.ir.op import Fusable

_NO_STRIDE = "0"
# How many times longer a row takes if it has gaps, and so cannot use vectors.
_GAPS_COST = 8
# In additions of vectors.
_LOOKUP_COST, _GATHER_COST = 24, 4
# What is stored through a mask cannot be read back at once, which a shorter row would notice.
_SHORTEST_MASKED = 5
# A longer body hides what masks cost, and is too slow to compile both with and without them.
_MOST_STEPS_UNMASKED = 8


def _stretched(array: Strided, spec: TensorSpec, target: Strided, whole: TensorSpec) -> Strided:
    """With the target's shape."""
    code = array.start.builder
    missing = len(whole.shape) - len(spec.shape)
    strides = [code.integer(_NO_STRIDE)] * missing
    axes = zip(spec.shape, whole.shape[missing:], array.shape, array.strides, strict=True)
    for own, wanted, length, stride in axes:
        if own == 1:
            stride = code.integer(_NO_STRIDE)
        strides.append(stride if own in (1, wanted) else where(length.equals(1), 0, stride))
    return array._replace(shape=target.shape, strides=tuple(strides))


class _Table(NamedTuple):
    """An operand that is not walked, but read at computed positions."""

    vector: Strided

    def at(self, given: Elements) -> Elements:
        lanes = given.lanes
        positions, is_outside = wrapped(given, _in_lanes(self.vector.shape[0], lanes))
        # They have been checked, but no slip may ever read past an array.
        positions = where(is_outside, 0, positions)
        if lanes == 1:
            return self.vector.load(positions)
        return _gathered(self.vector, [shuffle(positions, [lane]) for lane in range(lanes)])


Operand: TypeAlias = Held | _Table


def _gathered(vector: Strided, positions: Sequence[Elements]) -> Elements:
    """An element in each lane. That is quicker than the processor's own gather."""
    with vector.start.builder.with_lanes(1):
        first, *rest = map(vector.load, positions)
    elements = splat(first, len(positions))
    for lane, element in enumerate(rest, 1):
        elements = with_lane(elements, lane, element)
    return elements


def _in_lanes(value: Elements, lanes: int) -> Elements:
    spread: Elements = (
        value if value.lanes == lanes else value.builder.spread(value, value.dtype, lanes)
    )
    return spread


def _compute(
    code: LoopCode,
    body: Graph,
    inputs: Sequence[Elements | _Table],
    failed: Variable | None,
    mask: Elements | None,
) -> Elements:
    computed = set[str]()
    values: dict[Node, Any] = dict(zip(body.inputs, inputs, strict=True))

    def value_of(node: Node) -> Any:
        if node.constant is None:
            return values[node]
        return _in_lanes(code.constant(node.constant), code.lanes)

    for step in body.steps:
        if isinstance(step.op, Lookup):
            table, positions = map(value_of, step.arguments)
            values[step.results[0]] = table.at(positions)
            continue
        assert isinstance(step.op, Fusable)
        formula = formula_of(step.op, *[spec.dtype for spec in step.specs])
        terms = Evaluation(code, formula.instructions, [*map(value_of, step.arguments)], computed)
        values[step.results[0]] = terms[formula.result]
        if formula.checks and failed:
            faults = any_of(terms[each] for each in formula.checks)
            failed.value |= code.any_lane(faults & mask if mask else faults)
    return standard_if_computed(computed, value_of(body.outputs[0]))


def _fill_row(
    code: LoopCode, body: Graph, row: Strided, operands: Sequence[Operand], failed: Variable | None
) -> None:
    (length,) = row.shape
    nodes = [*body.inputs, *body.outputs, *(step.results[0] for step in body.steps)]
    # Complex numbers are computed with as vectors of their parts.
    lanes = VECTOR_BYTES // max(real_dtype(node.spec.dtype).itemsize for node in nodes)

    def moves(operand: Operand) -> bool:
        return isinstance(operand, Strided) and operand.strides[0].handle != _NO_STRIDE

    def fill(position: Elements, lanes: int, mask: Elements | None = None) -> None:
        def address(array: Strided) -> str:
            stride = array.strides[0] if lanes == 1 else array.dtype.itemsize
            return code.advance(array.start, position, stride)

        def read(operand: Operand) -> Elements | _Table:
            if isinstance(operand, Strided) and moves(operand) and mask:
                return code.load_some(address(operand), held_as(operand.dtype), mask)
            if isinstance(operand, Strided):
                start = code.pointer(address(operand)) if moves(operand) else operand.start
                with code.with_lanes(lanes if moves(operand) else 1):
                    operand = operand._replace(start=start).load()
            return operand if isinstance(operand, _Table) else _in_lanes(operand, lanes)

        inputs = [*map(read, operands)]
        with code.with_lanes(lanes):
            result = _compute(code, body, inputs, failed, mask)
        if mask:
            code.store_some(address(row), result, mask)
        else:
            code.store(address(row), result)

    def fill_with_gaps(positions: Sequence[Elements]) -> None:
        def read(operand: Operand) -> Elements | _Table:
            if isinstance(operand, Strided):
                return _gathered(operand, positions)
            return operand if isinstance(operand, _Table) else _in_lanes(operand, lanes)

        inputs = [*map(read, operands)]
        with code.with_lanes(lanes):
            result = _compute(code, body, inputs, failed, None)
        for lane, position in enumerate(positions):
            row.store(shuffle(result, [lane]), position)

    moving = [each for each in (row, *filter(moves, operands)) if isinstance(each, Strided)]
    has_gaps = any_of(~each.strides[0].equals(each.dtype.itemsize) for each in moving)
    in_vectors = where(has_gaps, 0, length & -lanes)
    # Complex numbers are slow to mask, and their formulas are slow to compile.
    are_real = not any(is_complex(node.spec.dtype) for node in nodes)
    is_masked = HAS_MASKS and are_real
    if is_masked and len(body.steps) > _MOST_STEPS_UNMASKED:
        in_vectors = code.integer(0)
    else:
        for position in code.range(0, in_vectors, lanes):
            fill(position, lanes)
    if is_masked:
        in_masked = where(has_gaps | (length < _SHORTEST_MASKED), in_vectors, length)
        for position in code.range(in_vectors, in_masked, lanes):
            fill(position, lanes, code.lanes_for(length - position, lanes))
        in_vectors = in_masked
    # Only code that is compiled in the background can afford the body once more.
    is_costly = sum(map(_cost_of, body.steps)) >= _GATHER_COST * (1 + len(moving))
    if isinstance(code, RowsCode) and is_costly and are_real:
        in_gathered = where(has_gaps, length & -lanes, in_vectors)
        for position in code.range(in_vectors, in_gathered, lanes):
            fill_with_gaps([position + lane for lane in range(lanes)])
        in_vectors = in_gathered
    for position in code.range(in_vectors, length):
        fill(position, 1)


def _may_overtake(target: Strided, sources: Sequence[Strided | _Table]) -> Elements:
    """Whether writing an element of the target may change another element of a source."""
    code, size = target.start.builder, target.dtype.itemsize
    arrays = [each.vector if isinstance(each, _Table) else each for each in sources]

    def among_views() -> list[Elements]:
        *outer, last = (abs(stride) for stride in target.strides)
        # A view that is moved by less than `near`, as another column is, lies between its elements.
        near, far = where(last > 0, last, 1), code.integer(size)
        for stride in outer:
            near = where((quotient(stride, near) * near).equals(stride), near, 1)
        for length, stride in zip(target.shape, (*outer, last), strict=True):
            far += (length - 1) * stride
        risks = []
        for source, array in zip(sources, arrays, strict=True):
            risk = target.owner.equals(array.owner)
            if isinstance(source, Strided) and source.dtype.itemsize == size:
                moved = abs(source.start.convert(INT64) - target.start.convert(INT64))
                is_between = (moved >= size) & (moved <= near - size)
                is_apart = moved.equals(0) | is_between | (moved >= far)
                pairs = zip(target.strides, source.strides, strict=True)
                risk &= any_of([~is_apart, *(~a.equals(b) for a, b in pairs)])
            risks.append(risk)
        return [any_of(risks)]

    is_shared = any_of(target.owner.equals(each.owner) for each in arrays)
    overtakes: Elements = code.when(is_shared, among_views, [is_shared])[0]
    return overtakes


def _detour(code: LoopCode, target: Strided, is_needed: Elements) -> Strided:
    """New memory to fill in the target's place, or else the target."""
    words = code.when(
        is_needed, lambda: code.allocate(target.dtype, target.shape).words, target.words
    )
    return from_words(target.dtype, words)._replace(shape=target.shape)


def _operands_of(step: Step, target: Strided, given: Sequence[Held]) -> list[Operand]:
    assert isinstance(step.op, Map)
    whole, *specs = step.specs
    operands: list[Operand] = [*given]
    for number, (each, spec) in enumerate(zip(given, specs, strict=True)):
        if isinstance(each, Strided):
            is_table = number in step.op.tables
            operands[number] = _Table(each) if is_table else _stretched(each, spec, target, whole)
    return operands


def _fill(
    code: LoopCode, body: Graph, out: Strided, operands: Sequence[Operand], failed: Variable | None
) -> None:
    for index in code.each_index(out.shape[:-1]):
        rows = [each.at(*index) if isinstance(each, Strided) else each for each in operands]
        _fill_row(code, body, out.at(*index), rows, failed)


def _filler(name: str, step: Step) -> tuple[LoopCode, str]:
    assert isinstance(step.op, Map)
    code = RowsCode(name, "ptr %frame, i64 %first, i64 %stop", 1)
    code.first, code.stop = code.integer("%first"), code.integer("%stop")
    out, operands = _read_frame(code, step)
    own = [code.own_rows(each) if isinstance(each, Strided) else each for each in operands]
    failed = Variable(code.literal(False, BOOL))
    _fill(code, step.op.body, code.own_rows(out), own, failed if fallback_of(step) else None)
    return code, code.finish(failed.value.convert(INT64))


def _read_frame(code: LoopCode, step: Step) -> tuple[Strided, list[Operand]]:
    out, *given = code.read_values("%frame", step.specs)
    assert isinstance(out, Strided)
    return out, _operands_of(step, out, given)


def _access_of(operand: Strided | _Table) -> list[Elements]:
    """As `tiling.ACCESS` has it. Each row reads all of a table."""
    array = operand.vector if isinstance(operand, _Table) else operand
    axes = [*zip(array.shape, array.strides, strict=True)]
    stride = array.start.builder.integer(0) if isinstance(operand, _Table) else axes.pop(0)[1]
    low = array.start.convert(INT64)
    high = low + (array.dtype.itemsize - 1)
    for length, step in axes:
        span = (length - 1) * step
        low, high = low + smaller(span, 0), high + larger(span, 0)
    return [array.owner, stride, low, high]


def _describer(name: str, step: Step) -> tuple[LoopCode, str]:
    code = LoopCode(name, "ptr %frame, ptr %accesses", 0)
    out, operands = _read_frame(code, step)
    arrays = [each for each in (out, *operands) if isinstance(each, Strided | _Table)]
    code.write_values("%accesses", [word for each in arrays for word in _access_of(each)])
    return code, code.finish(out.shape[0])


def _frame_words(step: Step) -> int:
    return sum(map(layout.word_count, step.specs))


def compile_maps(steps: Sequence[Step]) -> CompiledMaps:
    """For the queue."""
    names = {step: (f"fill{at}", f"describe{at}") for at, step in enumerate(steps)}
    functions = []
    for step, (fill, describe) in names.items():
        functions += [_filler(fill, step), _describer(describe, step)]
    code = LoadedCode(compile_functions(functions))

    def fields(step: Step) -> tuple[int, ...]:
        arrays = sum(bool(spec.shape) for spec in step.specs)
        return *map(code.address_of, names[step]), _frame_words(step), arrays

    return CompiledMaps(code, [*map(fields, steps)])


def _cost_of(step: Step) -> int:
    """In additions."""
    if isinstance(step.op, Lookup):
        return _LOOKUP_COST
    terms = formula_of(step.op, *[spec.dtype for spec in step.specs]).instructions
    return max(
        [OPERATIONS[each.name].cost for each in terms if isinstance(each, Compute)], default=1
    )


def _offer(emitter: Emitter, step: Step, arguments: Sequence[Held], group: Step) -> Elements:
    """Returns whether the step has been queued. If not, nothing else is."""
    assert isinstance(step.op, Map)
    code, is_queued = emitter.code, Variable(emitter.code.literal(False, BOOL))
    cost = len(step.arguments) + sum(map(_cost_of, step.op.body.steps))
    lengths, least = step.arguments[0].spec.shape, tiling.LEAST_WORK // (cost * _GAPS_COST)
    if all(isinstance(n, int) for n in lengths) and math.prod(lengths) < least:
        emitter.finish_queue()
        return is_queued.value
    arrays = [each for each in arguments if isinstance(each, Strided)]
    size = code.size_of(arrays[0].shape)
    with code.rarely((size >= least) | emitter.has_queued()):
        has_gaps = any_of(each.strides[-1] > each.dtype.itemsize for each in arrays)
        work = size * where(has_gaps, code.integer(cost * _GAPS_COST), cost)
        with code.if_((work >= tiling.LEAST_WORK) | emitter.has_queued()):
            frame = code.pointer(code.on_stack(_frame_words(step) * layout.WORD))
            code.write_values(frame, arguments)
            answer = emitter.call_queue(tiling.offer, code.integer(len(emitter.maps)), frame, work)
            is_queued.value = answer.equals(tiling.QUEUED)
    emitter.maps.append((step, group))
    return is_queued.value


@functools.cache
def _copying(dtype: DType, rank: int) -> Step:
    """One step for all such copies, so that a loop compiles it once."""
    shape: Any = tuple(Symbol() for _ in range(rank))
    element, array = (new_node(TensorSpec(dtype, each), Origin()) for each in ((), shape))
    return Step(Map(body=Graph((element,), (), (element,))), (array, array), (), Origin())


@RULES.register(Map)
def _map(emitter: Emitter, step: Step, target: Strided, *arguments: Held) -> None:
    assert isinstance(step.op, Map)
    code, given = emitter.code, [*map(emitter.standard, arguments)]
    operands = _operands_of(step, target, given)
    arrays = [each for each in operands if isinstance(each, Strided | _Table)]
    failed, can_fail = Variable(code.literal(False, BOOL)), bool(fallback_of(step))
    size, out, overtakes = code.size_of(target.shape), target, None
    group = emitter.loop or step
    with code.if_(size > 0):
        if step.op.may_alias and arrays:
            overtakes = _may_overtake(target, arrays)
            out = _detour(code, target, overtakes)
        with code.if_(~_offer(emitter, step, [out, *given], group)):
            _fill(code, step.op.body, out, operands, failed if can_fail else None)
        if overtakes is not None:
            copying = _copying(target.dtype, len(target.shape))
            with code.if_(overtakes), code.if_(~_offer(emitter, copying, [target, out], group)):
                code.copy(target, out)
    emitter.spend(size)
    if can_fail:
        emitter.fail_if(failed.value, step)
