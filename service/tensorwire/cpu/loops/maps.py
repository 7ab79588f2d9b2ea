"""Emits elementwise steps on arrays as one nest of loops, whose innermost works on vectors."""

from collections.abc import Sequence

from tensorwire.core.dtypes import BOOL
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.loops.code import Held, LoopCode, Strided, any_of, from_words
from tensorwire.cpu.loops.emitter import RULES, Emitter, fallback_of
from tensorwire.cpu.loops.formulas import Evaluation, formula_of, standard_if_computed
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.memory import Map
from tensorwire.ir.op import Fusable

_NO_STRIDE = "0"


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


def _compute(
    emitter: Emitter, body: Graph, inputs: Sequence[Elements], failed: Variable | None
) -> Elements:
    code, computed = emitter.code, set[str]()
    values: dict[Node, Elements] = dict(zip(body.inputs, inputs, strict=True))

    def value_of(node: Node) -> Elements:
        if node in values:
            return values[node]
        literal = emitter.value(node)
        return code.spread(literal, literal.dtype) if code.lanes > 1 else literal

    for step in body.steps:
        assert isinstance(step.op, Fusable)
        formula = formula_of(step.op, *[spec.dtype for spec in step.specs])
        terms = Evaluation(code, formula.instructions, [*map(value_of, step.arguments)], computed)
        values[step.results[0]] = terms[formula.result]
        if formula.checks and failed:
            fault = code.any_lane(any_of(terms[each] for each in formula.checks))
            failed.value |= fault
    return standard_if_computed(computed, value_of(body.outputs[0]))


def _fill_row(
    emitter: Emitter, body: Graph, row: Strided, operands: Sequence[Held], failed: Variable | None
) -> None:
    code, (length,) = emitter.code, row.shape
    nodes = [*body.inputs, *body.outputs, *(step.results[0] for step in body.steps)]
    lanes = VECTOR_BYTES // max(node.spec.dtype.itemsize for node in nodes)

    def moves(operand: Held) -> bool:
        return isinstance(operand, Strided) and operand.strides[0].handle != _NO_STRIDE

    def fill(position: Elements, lanes: int) -> None:
        def address(array: Strided) -> str:
            stride = array.strides[0] if lanes == 1 else array.dtype.itemsize
            return code.advance(array.start, position, stride)

        def read(operand: Held) -> Elements:
            if isinstance(operand, Strided):
                start = code.pointer(address(operand)) if moves(operand) else operand.start
                with code.with_lanes(lanes if moves(operand) else 1):
                    operand = operand._replace(start=start).load()
            return operand if operand.lanes == lanes else code.spread(operand, operand.dtype, lanes)

        inputs = [*map(read, operands)]
        with code.with_lanes(lanes):
            result = _compute(emitter, body, inputs, failed)
        code.store(address(row), result)

    moving = [each for each in (row, *filter(moves, operands)) if isinstance(each, Strided)]
    has_gaps = any_of(~each.strides[0].equals(each.dtype.itemsize) for each in moving)
    in_vectors = where(has_gaps, 0, length & -lanes)
    for position in code.range(0, in_vectors, lanes):
        fill(position, lanes)
    for position in code.range(in_vectors, length):
        fill(position, 1)


def _may_overtake(target: Strided, source: Strided) -> Elements:
    """Whether writing an element of the one may change another element of the other."""
    pairs = zip((target.start, *target.strides), (source.start, *source.strides), strict=True)
    return target.owner.equals(source.owner) & any_of(~a.equals(b) for a, b in pairs)


def _detour(code: LoopCode, target: Strided, is_needed: Elements) -> Strided:
    """New memory to fill in the target's place, or else the target."""
    words = code.when(
        is_needed, lambda: code.allocate(target.dtype, target.shape).words, target.words
    )
    return from_words(target.dtype, words)._replace(shape=target.shape)


@RULES.register(Map)
def _map(emitter: Emitter, step: Step, target: Strided, *given: Held) -> None:
    assert isinstance(step.op, Map)
    code, (whole, *specs) = emitter.code, step.specs
    operands = [
        _stretched(each, spec, target, whole)
        if isinstance(each, Strided)
        else emitter.standard(each)
        for each, spec in zip(given, specs, strict=True)
    ]
    arrays = [each for each in operands if isinstance(each, Strided)]
    failed = Variable(code.literal(False, BOOL)) if fallback_of(step) else None
    size, out, overtakes = code.size_of(target.shape), target, None
    with code.if_(size > 0):
        if step.op.may_alias and arrays:
            overtakes = any_of(_may_overtake(target, each) for each in arrays)
            out = _detour(code, target, overtakes)
        for index in code.each_index(target.shape[:-1]):
            rows = [each.at(*index) if isinstance(each, Strided) else each for each in operands]
            _fill_row(emitter, step.op.body, out.at(*index), rows, failed)
        if overtakes is not None:
            with code.if_(overtakes):
                code.copy(target, out)
    emitter.spend(size)
    if failed:
        emitter.fail_if(failed.value, step)
