"""From a request's fields to a call of one op, a pipeline or a program."""

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from tensorwire.errors import TensorwireError, pointer_to, quote, suggest
from tensorwire.frontend.program import Program
from tensorwire.ir.graph import Origin
from tensorwire.ir.op import Op
from tensorwire.ir.references import LOAD, LoadFields, Reference, input_name_of
from tensorwire.ir.tracer import STEP_BYTES, Call, Recipe, Tracer, Value
from tensorwire.ops import find_op
from tensorwire.ops.promotion.untyped import apply_to_untyped
from tensorwire.ops.shapes.views import Identity
from tensorwire.request.fields import Fields, invalid_request, unique
from tensorwire.request.limits import MAX_ARGUMENTS, MAX_TENSORS, check_count
from tensorwire.request.pipeline import PipelineFields, StepFields
from tensorwire.request.program_fields import ProgramFields
from tensorwire.request.sources import Source, as_source, label_of
from tensorwire.request.validation import validate, validate_envelope


class NamedStep(NamedTuple):
    op: Op
    # Inputs, or results of earlier steps.
    arguments: tuple[str, ...]
    results: tuple[str, ...]
    origin: Origin


class Pipeline:
    """The recipe of named steps. A single op is a pipeline of one."""

    runs_eagerly = False

    def __init__(
        self,
        steps: Sequence[NamedStep],
        outputs: Sequence[str],
        references: Sequence[Reference] = (),
    ) -> None:
        self.references = references
        self._steps = steps
        self.output_names = tuple(outputs)
        self._key: Hashable = (self.output_names, *[(step.op.key, *step[1:]) for step in steps])
        self._hash = hash(self._key)
        self.nbytes = STEP_BYTES * len(steps)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self._key == other._key

    def trace(self, tracer: Tracer) -> dict[str, Value]:
        values: dict[str, Value] = {}
        last_use = {name: step for step in self._steps for name in (*step.results, *step.arguments)}
        for step in self._steps:
            tracer.origin = step.origin
            arguments = [values.get(name) or tracer.input(name) for name in step.arguments]
            try:
                results = apply_to_untyped(tracer, step.op, arguments)
            except TensorwireError as error:
                raise step.origin.blame(error) from None
            values |= zip(step.arguments, arguments, strict=True)
            for name, result in zip(step.results, results, strict=True):
                values[name] = result
                tracer.note_name(name, result.spec, replaces=True)
            for name in (*step.arguments, *step.results):
                if last_use[name] is step and name not in self.output_names:
                    values.pop(name, None)
        tracer.origin = Origin()
        return {name: values.get(name) or tracer.input(name) for name in self.output_names}


def _take_inputs(op: type[Op], fields: Fields) -> tuple[Op, dict[str, Any]]:
    """Split an op's fields into its validated parameters and its arguments, by pointer."""
    parameters = dict(fields)
    given = {input_.name: parameters.pop(input_.name, None) for input_ in op.inputs}
    instance = op.from_model(validate(op.model(), parameters, "", given))
    arguments = {}
    for input_ in op.inputs:
        value, pointer = given[input_.name], "/" + input_.name
        if value is None and input_.optional:
            continue
        if value is None:
            raise invalid_request(f"{op.name} needs the input {input_.name}; add it.", pointer)
        if not input_.variadic:
            arguments[pointer] = value
        elif isinstance(value, list | tuple) and value:
            check_count(len(value), MAX_TENSORS, "tensors", pointer)
            arguments |= {f"{pointer}/{index}": item for index, item in enumerate(value)}
        else:
            raise invalid_request(f"{input_.name} must be a list of one or more tensors.", pointer)
    return instance, arguments


def single_op(op: type[Op], fields: Fields) -> Call:
    instance, arguments = _take_inputs(op, fields)
    inputs = {pointer: as_source(value, pointer) for pointer, value in arguments.items()}
    step = NamedStep(instance, tuple(inputs), op.outputs, Origin())
    return Call(Pipeline([step], op.outputs), inputs)


@functools.lru_cache(256)
def _pointer_to_input(name: str) -> str:
    return pointer_to("inputs", name)


def sources_of(inputs: Fields) -> dict[str, Source]:
    return {name: as_source(value, _pointer_to_input(name)) for name, value in inputs.items()}


class _PipelineReader:
    def __init__(self, given: PipelineFields) -> None:
        self.inputs = sources_of(given.inputs)
        self.references: list[Reference] = []
        self._step_ids = {step.id for step in given.steps}
        # The tensors that each name stands for: the id of a step with several outputs has them all.
        self._known: dict[str, tuple[str, ...]] = {name: (name,) for name in self.inputs}

    def tensors_named(self, name: str, pointer: str) -> tuple[str, ...]:
        if name in self._known:
            return self._known[name]
        if name in self._step_ids:
            problem = "a step that has not run yet; put that step earlier."
        else:
            problem = f"which is neither an input nor a step.{suggest(name, self._known)}"
        raise invalid_request(f"{label_of(pointer)} names {quote(name)}, {problem}", pointer)

    def _argument(self, value: Any, pointer: str, origin: Origin) -> str:
        if not isinstance(value, str):
            # No caller's name can hold a line break.
            name = f"\n{origin.pointer}{pointer}"
            self.inputs[name] = as_source(value, origin.pointer + pointer)
            return name
        first, *others = self.tensors_named(value, pointer)
        if others:
            choices = " or ".join(map(quote, (first, *others)))
            detail = f"{label_of(pointer)} names a step with several results; write {choices}."
            raise invalid_request(detail, pointer)
        return first

    def _op_and_arguments(self, given: StepFields, origin: Origin) -> tuple[Op, tuple[str, ...]]:
        if given.op == LOAD:
            path = validate(LoadFields, given.model_extra or {}, "").name
            self.references.append(Reference(path, origin))
            return Identity(), (input_name_of(path),)
        op, taken = _take_inputs(find_op(given.op, "/op"), given.model_extra or {})
        return op, tuple(self._argument(value, at, origin) for at, value in taken.items())

    def step(self, given: StepFields, pointer: str) -> NamedStep:
        origin = Origin(given.id, pointer)
        try:
            op, arguments = self._op_and_arguments(given, origin)
            several = len(op.outputs) > 1
            results = tuple(f"{given.id}.{name}" for name in op.outputs) if several else (given.id,)
            if not self._known.keys().isdisjoint((given.id, *results)):
                detail = "An input or another step has this name; choose another."
                raise invalid_request(detail, "/id")
        except TensorwireError as error:
            raise origin.blame(error) from None
        self._known |= {name: (name,) for name in results} | {given.id: results}
        return NamedStep(op, arguments, results, origin)

    def outputs(self, names: Sequence[str]) -> Iterator[str]:
        seen = set()
        for index, given in enumerate(names):
            for name in self.tensors_named(given, f"/outputs/{index}"):
                if name in seen:
                    detail = f"outputs names {quote(name)} twice; keep one."
                    raise invalid_request(detail, f"/outputs/{index}")
                seen.add(name)
                yield name


def pipeline(fields: Fields) -> Call:
    given = validate_envelope(PipelineFields, fields)
    reader = _PipelineReader(given)
    steps, arguments = [], 0
    for index, step in enumerate(given.steps):
        steps.append(reader.step(step, f"/steps/{index}"))
        arguments += len(steps[-1].arguments)
        check_count(arguments, MAX_ARGUMENTS, "arguments in all its steps", "/steps")
    outputs = list(reader.outputs(given.outputs or [given.steps[-1].id]))
    return Call(Pipeline(steps, outputs, reader.references), reader.inputs)


def program(fields: Fields) -> Call:
    given = validate_envelope(ProgramFields, fields)
    outputs = tuple(unique((name, None) for name in given.outputs or ()))
    return Call(Program(given.program, outputs or None, seed=given.seed), sources_of(given.inputs))


@functools.lru_cache(64)
def checked_program(text: str, *input_names: str) -> Recipe:
    """The recipe that `program` gives where no outputs are named. Validating takes far longer."""
    return program({"program": text, "inputs": dict.fromkeys(input_names, 0)}).recipe


def program_or_pipeline(fields: Fields) -> Call:
    if fields.get("program") is None:
        return pipeline({name: value for name, value in fields.items() if name != "program"})
    # Generated clients write a list that was never set as an empty one.
    return program(
        {name: v for name, v in fields.items() if name != "steps" or v not in (None, [])}
    )
