"""Emits elementwise steps on arrays as one nest of loops, whose innermost works on vectors."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tensorwire.core.dtypes import BOOL, INT64, is_complex, real_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.loops import Compute
from tensorwire.cpu.codegen.native import VECTOR_BYTES, LoadedCode, compile_functions
from tensorwire.cpu.codegen.values import OPERATIONS, Elements, where
from tensorwire.cpu.codegen.vectors import splat, with_lane
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.cpu.loops import layout, tasks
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
from tensorwire.cpu.loops.tasks import Task
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.memory import Lookup, Map
from tensorwire.ir.op import Fusable

_NO_STRIDE = "0"
# A vector does several additions at once.
_WORTH_SHARING = 4 * tasks.WORTH_SHARING
_LOOKUP_COST = 24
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
        code, lanes = given.builder, given.lanes
        positions, is_outside = wrapped(given, _in_lanes(self.vector.shape[0], lanes))
        # They have been checked, but no slip may ever read past an array.
        positions = where(is_outside, 0, positions)
        with code.with_lanes(1):
            if lanes == 1:
                return self.vector.load(positions)
            first, *rest = (
                self.vector.load(
                    code.value(f"extractelement {code.typed(positions)}, i32 {n}", INT64)
                )
                for n in range(lanes)
            )
        elements = splat(first, lanes)
        for lane, element in enumerate(rest, 1):
            elements = with_lane(elements, lane, element)
        return elements


Operand: TypeAlias = Held | _Table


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

    moving = [each for each in (row, *filter(moves, operands)) if isinstance(each, Strided)]
    has_gaps = any_of(~each.strides[0].equals(each.dtype.itemsize) for each in moving)
    in_vectors = where(has_gaps, 0, length & -lanes)
    # Complex numbers are slow to mask, and their formulas are slow to compile.
    is_masked = HAS_MASKS and not any(is_complex(node.spec.dtype) for node in nodes)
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
    for position in code.range(in_vectors, length):
        fill(position, 1)


def _may_overtake(target: Strided, source: Strided | _Table) -> Elements:
    """Whether writing an element of the one may change another element of the other."""
    if isinstance(source, _Table):
        return target.owner.equals(source.vector.owner)
    pairs = zip((target.start, *target.strides), (source.start, *source.strides), strict=True)
    return target.owner.equals(source.owner) & any_of(~a.equals(b) for a, b in pairs)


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


class SharedMap:
    """The step compiled as a task, which does a range of its first axis."""

    def __init__(self, step: Step) -> None:
        assert isinstance(step.op, Map)
        code = Task(step.specs)
        out, *given = code.operands
        assert isinstance(out, Strided)
        operands = _operands_of(step, out, given)
        own = [code.own_rows(each) if isinstance(each, Strided) else each for each in operands]
        failed = Variable(code.literal(False, BOOL))
        _fill(code, step.op.body, code.own_rows(out), own, failed if fallback_of(step) else None)
        text = code.finish(failed.value.convert(INT64))
        self._code = LoadedCode(compile_functions([(code, text)]))
        self.address, self.nbytes = self._code.address_of(tasks.TASK), self._code.nbytes


def _cost_of(step: Step) -> int:
    """In additions."""
    if isinstance(step.op, Lookup):
        return _LOOKUP_COST
    terms = formula_of(step.op, *[spec.dtype for spec in step.specs]).instructions
    return max(
        [OPERATIONS[each.name].cost for each in terms if isinstance(each, Compute)], default=1
    )


def _share_if_large(
    emitter: Emitter, step: Step, out: Strided, given: Sequence[Held], failed: Variable
) -> Elements:
    """Returns whether threads have filled `out`."""
    assert isinstance(step.op, Map)
    code, is_shared = emitter.code, Variable(emitter.code.literal(False, BOOL))
    cost = len(step.arguments) + sum(map(_cost_of, step.op.body.steps))
    lengths = step.arguments[0].spec.shape
    if all(isinstance(n, int) for n in lengths) and math.prod(lengths) * cost < _WORTH_SHARING:
        return is_shared.value
    work = code.size_of(out.shape) * cost
    with code.rarely(work >= _WORTH_SHARING):
        frame = tasks.write_frame(
            code, code.integer(len(emitter.maps)), out.shape[0], [out, *given]
        )
        answer = code.ask(layout.SHARE_MAP, frame.convert(INT64), work)
        is_shared.value = ~answer.equals(tasks.NOT_COMPILED)
        failed.value = answer.equals(tasks.DECLINED)
    emitter.maps.append(step)
    return is_shared.value


@RULES.register(Map)
def _map(emitter: Emitter, step: Step, target: Strided, *arguments: Held) -> None:
    assert isinstance(step.op, Map)
    code, given = emitter.code, [*map(emitter.standard, arguments)]
    operands = _operands_of(step, target, given)
    arrays = [each for each in operands if isinstance(each, Strided | _Table)]
    failed, can_fail = Variable(code.literal(False, BOOL)), bool(fallback_of(step))
    size, out, overtakes = code.size_of(target.shape), target, None
    with code.if_(size > 0):
        if step.op.may_alias and arrays:
            overtakes = any_of(_may_overtake(target, each) for each in arrays)
            out = _detour(code, target, overtakes)
        with code.if_(~_share_if_large(emitter, step, out, given, failed)):
            _fill(code, step.op.body, out, operands, failed if can_fail else None)
        if overtakes is not None:
            with code.if_(overtakes):
                code.copy(target, out)
    emitter.spend(size)
    if can_fail:
        emitter.fail_if(failed.value, step)
