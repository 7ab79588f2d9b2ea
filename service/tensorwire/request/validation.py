"""Validates fields of any format against a pydantic model, and words what is wrong."""

import functools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WithJsonSchema
from pydantic_core import ErrorDetails

from tensorwire.core.dtypes import INT64, is_dtype, is_float
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, pointer_to, quote, suggest
from tensorwire.request.fields import (
    MAX_LIST_PARAMETER,
    Text,
    integer_or_text,
    invalid_request,
    list_too_long,
    read_decimal,
)
from tensorwire.request.limits import too_many
from tensorwire.request.sources import LiteralSource, Source, as_source, label_of

Model = TypeVar("Model", bound=BaseModel)
_PLAIN = (int, str, bool, float)
_ALIASES = {"axis": "axes"}
# In JSON's words, where pydantic's are Python's.
_RULES = {"dict_type": "should be an object", "model_type": "should be an object"}


def whole_number(value: object) -> object:
    """Protobuf and some JSON libraries write 64-bit integers in quotes."""
    if isinstance(value, str):
        return integer_or_text(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _spelled_out(value: object) -> object:
    """JSON has no NaN or infinity, so they may come as text, as may any other number."""
    if not isinstance(value, str):
        return value
    try:
        return int(value) if value.lstrip("+-").isdigit() else read_decimal(value)
    except ValueError:
        return value


def _listed(value: object) -> object:
    """A lone integer serves for a list."""
    return (
        [value] if isinstance(whole_number(value), int) and not isinstance(value, bool) else value
    )


_INT64_SCHEMA = WithJsonSchema({"type": "integer", "format": "int64"})
Int = Annotated[int, Field(ge=-(2**63), lt=2**63), BeforeValidator(whole_number), _INT64_SCHEMA]
IntList = list[Int]
Number = Annotated[
    bool | int | float,
    BeforeValidator(_spelled_out),
    WithJsonSchema({"type": "number", "format": "double"}),
]


@functools.cache
def parameter_kinds(model: type[BaseModel]) -> dict[str, str]:
    """Each parameter's type in JSON Schema's words: array, integer, number, boolean or string."""
    properties = model.model_json_schema().get("properties", {})
    return {name: schema.get("anyOf", [schema])[0]["type"] for name, schema in properties.items()}


def _from_tensor(source: Source, kind: str | None) -> object:
    size = source.size
    if size == 1 and not (kind == "array" and source.shape):
        if isinstance(source, LiteralSource):
            return source.array.item()
        return source.load(Job(), source.dtype or INT64).item()
    dtype = source.dtype if source.typed and source.dtype else INT64
    if kind != "array" or len(source.shape) != 1 or is_float(dtype) or dtype.kind == "b":
        wanted = "a list of integers, or a 1-D integer tensor" if kind == "array" else "one value"
        detail = f"{source.label} must be {wanted}, not {dtype} of shape {list(source.shape)}."
        raise TensorwireError("INVALID_REQUEST", detail, source.pointer)
    if size > MAX_LIST_PARAMETER:
        raise list_too_long(source.pointer)
    return source.load(Job(), dtype).tolist()


def _plain(value: Any, kind: str | None, pointer: str) -> object:
    if isinstance(value, Text):
        value = value.parse(kind)
    if isinstance(value, list | tuple | range):
        if len(value) > MAX_LIST_PARAMETER:
            raise list_too_long(pointer)
        return [item.item() if isinstance(item, np.generic) else item for item in value]
    if is_dtype(value):
        return np.dtype(value).name
    if isinstance(value, Source | np.ndarray | np.generic):
        return _from_tensor(as_source(value, pointer), kind)
    return value


def unknown_field(name: str, known: Iterable[str], pointer: str) -> TensorwireError:
    known = list(known)
    detail = f"{quote(name)} is not a field here.{suggest(name, known)}"
    detail += f" The fields are {', '.join(known)}." if known else ""
    return TensorwireError("INVALID_REQUEST", detail, pointer + pointer_to(name[:64]))


def validate(
    model: type[Model], fields: Mapping[str, Any], pointer: str, siblings: Iterable[str] = ()
) -> Model:
    """`siblings` are the fields beside these that the caller has already taken."""
    kinds = parameter_kinds(model)
    values = {}
    for given_name, value in fields.items():
        name = given_name if given_name in kinds else _ALIASES.get(given_name, given_name)
        if name not in kinds:
            raise unknown_field(given_name, [*siblings, *kinds], pointer)
        if value is None:
            _check_null(model, name, pointer)
            continue
        if name in values:
            raise invalid_request(
                f"{name} is given under two names; keep one.", f"{pointer}/{name}"
            )
        if type(value) not in _PLAIN:
            value = _plain(value, kinds[name], f"{pointer}/{name}")
        values[name] = _listed(value) if kinds[name] == "array" else value
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        field, *rest = first["loc"]
        first["loc"] = (field, *(part for part in rest if isinstance(part, int)))
        if kinds[str(field)] == "number" and first["type"] != "missing":
            first["msg"] = "should be a number that float64 can hold"
        raise _explain(first, pointer) from None


def _check_null(model: type[BaseModel], name: str, pointer: str) -> None:
    """Null leaves a field out, unless a number that has a default may have been meant."""
    if parameter_kinds(model)[name] == "number" and model.model_fields[name].default is not None:
        detail = (
            f'{name} is null, which is how JavaScript writes an infinity. Write "Infinity", '
            f'"-Infinity" or "NaN" in quotes, or leave {name} out.'
        )
        raise invalid_request(detail, f"{pointer}/{name}")


def _explain(problem: ErrorDetails, pointer: str) -> TensorwireError:
    is_key = problem["loc"][-1:] == ("[key]",)
    at = pointer + pointer_to(*problem["loc"][: -2 if is_key else None])
    label = ("A key of " if is_key else "") + label_of(at)
    if problem["type"] == "unknown_field":
        return unknown_field(problem["ctx"]["name"], problem["ctx"]["known"], at)
    if problem["type"] == "missing":
        return invalid_request(f"{label} is missing; add it.", at)
    if problem["type"] == "too_short":
        return invalid_request(f"{label} is empty; give one or more.", at)
    if problem["type"] == "too_long":
        return too_many(len(problem["input"]), problem["ctx"]["max_length"], label, at)
    rule = _RULES.get(problem["type"], problem["msg"])
    rule = rule.removeprefix("Input ").removeprefix("Value error, ")
    detail = f"{label} {rule}, not {quote(problem['input'])}."
    if isinstance(problem["input"], list) and len(problem["input"]) == 1:
        detail += " Write the value with no list around it (in R's jsonlite, auto_unbox = TRUE)."
    return invalid_request(detail, at)


def validate_envelope(model: type[Model], fields: Mapping[str, Any]) -> Model:
    """For a request's own structure, whose tensors and parameters are checked later."""
    known = model.__pydantic_fields__
    for name in fields:
        if name not in known:
            raise unknown_field(name, known, "")
    try:
        given = {name: value for name, value in fields.items() if value is not None}
        return model.model_validate(given)
    except ValidationError as error:
        raise _explain(error.errors(include_url=False)[0], "") from None
