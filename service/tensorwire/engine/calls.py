"""From a request's fields to a call: named inputs, and steps whose names and parameters hold."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tensorwire.errors import TensorwireError, pointer_to, quote, suggest
from tensorwire.graph.fields import Fields, invalid_request
from tensorwire.graph.limits import MAX_ARGUMENTS, MAX_STEPS, MAX_TENSORS
from tensorwire.graph.sources import Source, as_source, label_of
from tensorwire.graph.validation import unknown_field, validate
from tensorwire.ops import Op, find_op
from tensorwire.ops.base import Input

RESULT = "result"
_LONGEST_NAME = 128


class Argument(NamedTuple):
    input: Input
    # The request's input or the earlier step that it refers to.
    name: str
    pointer: str


class Step(NamedTuple):
    id: str
    op: Op
    arguments: list[Argument]
    # Where the step stands in a pipeline; empty for a single op.
    pointer: str


class Call(NamedTuple):
    inputs: dict[str, Source]
    steps: list[Step]
    outputs: list[str]


def blame(error: TensorwireError, step_id: str, pointer: str) -> TensorwireError:
    """Add to an error the pipeline step that it came from."""
    if pointer and "step" not in error.context:
        error.context["step"] = step_id
        error.detail = f"Step {quote(step_id)}: {error.detail}"
        if not (error.pointer or "").startswith(("/inputs/", "/steps/")):
            error.pointer = pointer + (error.pointer or "")
    return error


def _check_count(count: int, limit: int, things: str, pointer: str) -> None:
    if count > limit:
        detail = f"A request may have {limit} {things}, not {count}; split it."
        raise TensorwireError("LIMIT_EXCEEDED", detail, pointer, {"limit": limit, "got": count})


def _take_inputs(op: type[Op], fields: Fields) -> tuple[Op, list[tuple[Input, Any, str]]]:
    """Split an op's fields into its validated parameters and each input's (value, pointer)."""
    parameters = dict(fields)
    given = {input_.name: parameters.pop(input_.name, None) for input_ in op.inputs}
    instance = validate(op, parameters, "", given)
    taken = []
    for input_ in op.inputs:
        value, pointer = given[input_.name], "/" + input_.name
        if value is None:
            raise invalid_request(f"{op.name} needs the input {input_.name}; add it.", pointer)
        if not input_.variadic:
            taken.append((input_, value, pointer))
        elif isinstance(value, list | tuple) and value:
            _check_count(len(value), MAX_TENSORS, "tensors", pointer)
            taken += [(input_, item, f"{pointer}/{index}") for index, item in enumerate(value)]
        else:
            raise invalid_request(f"{input_.name} must be a list of one or more tensors.", pointer)
    return instance, taken


def single_op(op: type[Op], fields: Fields) -> Call:
    instance, taken = _take_inputs(op, fields)
    inputs = {pointer: as_source(value, pointer) for _, value, pointer in taken}
    arguments = [Argument(input_, pointer, pointer) for input_, _, pointer in taken]
    return Call(inputs, [Step(RESULT, instance, arguments, "")], [RESULT])


def _name(value: object, pointer: str) -> str:
    if not (isinstance(value, str) and 0 < len(value) <= _LONGEST_NAME and value.isprintable()):
        rule = f"a name: 1 to {_LONGEST_NAME} printable characters in a string"
        problem = "is missing; give" if value is None else "must be"
        raise invalid_request(f"{label_of(pointer)} {problem} {rule}.", pointer)
    return value


def _reference(value: object, pointer: str, known: set[str], step_ids: Sequence[object]) -> str:
    name = _name(value, pointer)
    if name in known:
        return name
    if name in step_ids:
        problem = "a step that has not run yet; put that step earlier."
    else:
        problem = f"which is neither an input nor a step.{suggest(name, known)}"
    raise invalid_request(f"{label_of(pointer)} names {quote(name)}, {problem}", pointer)


def _step(given: object, pointer: str, known: set[str], step_ids: Sequence[object]) -> Step:
    if not isinstance(given, Mapping):
        raise invalid_request(f"{label_of(pointer)} must be an object with id and op.", pointer)
    fields = dict(given)
    step_id = _name(fields.pop("id", None), f"{pointer}/id")
    try:
        if step_id in known:
            raise invalid_request("An input or another step has this name; choose another.", "/id")
        op, taken = _take_inputs(find_op(_name(fields.pop("op", None), "/op"), "/op"), fields)
        arguments = [
            Argument(input_, _reference(value, at, known, step_ids), at)
            for input_, value, at in taken
        ]
    except TensorwireError as error:
        raise blame(error, step_id, pointer) from None
    return Step(step_id, op, arguments, pointer)


def pipeline(fields: Fields) -> Call:
    for name in fields:
        if name not in ("inputs", "steps", "outputs"):
            raise unknown_field(name, ("inputs", "steps", "outputs"), "")
    tensors, given_steps, outputs = fields.get("inputs"), fields.get("steps"), fields.get("outputs")
    if not isinstance(tensors, Mapping):
        raise invalid_request("inputs must be an object that maps names to tensors.", "/inputs")
    if not (isinstance(given_steps, list | tuple) and given_steps):
        raise invalid_request("steps must be a list of one or more steps.", "/steps")
    _check_count(len(tensors), MAX_TENSORS, "tensors", "/inputs")
    _check_count(len(given_steps), MAX_STEPS, "steps", "/steps")
    inputs = {
        _name(name, "/inputs"): as_source(value, pointer_to("inputs", name))
        for name, value in tensors.items()
    }

    known = set(inputs)
    step_ids = [step.get("id") for step in given_steps if isinstance(step, Mapping)]
    steps, arguments = [], 0
    for index, given in enumerate(given_steps):
        steps.append(_step(given, f"/steps/{index}", known, step_ids))
        known.add(steps[-1].id)
        arguments += len(steps[-1].arguments)
        _check_count(arguments, MAX_ARGUMENTS, "arguments in all its steps", "/steps")

    if outputs is None:
        return Call(inputs, steps, [steps[-1].id])
    if not (isinstance(outputs, list | tuple) and outputs):
        raise invalid_request(
            "outputs must be a list of one or more names, or left out.", "/outputs"
        )
    names: dict[str, None] = {}
    for index, value in enumerate(outputs):
        if (name := _reference(value, f"/outputs/{index}", known, ())) in names:
            raise invalid_request(
                f"outputs names {quote(name)} twice; keep one.", f"/outputs/{index}"
            )
        names[name] = None
    return Call(inputs, steps, list(names))
