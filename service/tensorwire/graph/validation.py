"""Validates fields of any format against a pydantic model, and words what is wrong."""

import functools
import typing
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WithJsonSchema

from tensorwire.core.dtypes import INT64, is_dtype, is_float
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, pointer_to, quote, suggest
from tensorwire.graph.fields import (
    MAX_LIST_PARAMETER,
    Text,
    integer_or_text,
    list_too_long,
    read_decimal,
)
from tensorwire.graph.sources import LiteralSource, Source, as_source, label_of

Model = TypeVar("Model", bound=BaseModel)
_PLAIN = (int, str, bool, float)


def _whole(value: object) -> object:
    """Protobuf and some JSON libraries write 64-bit integers in quotes."""
    if isinstance(value, str):
        return integer_or_text(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _spelled_out(value: object) -> object:
    """JSON has no NaN or infinity, so they may come as text, as may any other number."""
    if not isinstance(value, str):
        return value
    return int(value) if value.lstrip("+-").isdigit() else read_decimal(value)


_INT64_SCHEMA = WithJsonSchema({"type": "integer", "format": "int64"})
Int = Annotated[int, Field(ge=-(2**63), lt=2**63), BeforeValidator(_whole), _INT64_SCHEMA]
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
    if kind != "array" and size == 1:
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
    for name, value in fields.items():
        if name not in kinds:
            raise unknown_field(name, [*siblings, *kinds], pointer)
        if type(value) in _PLAIN:
            values[name] = value
        elif value is not None:
            values[name] = _plain(value, kinds[name], f"{pointer}/{name}")
    try:
        return typing.cast("Model", model.__pydantic_validator__.validate_python(values))
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        field, *rest = first["loc"]
        at = pointer + pointer_to(field, *(part for part in rest if isinstance(part, int)))
        if first["type"] == "missing":
            detail = f"{label_of(at)} is missing; add it."
        elif kinds[str(field)] == "number":
            detail = f"{label_of(at)} should be a number, not {quote(first['input'])}."
        else:
            rule = first["msg"].removeprefix("Input ").removeprefix("Value error, ")
            detail = f"{label_of(at)} {rule}, not {quote(first['input'])}."
        raise TensorwireError("INVALID_REQUEST", detail, at) from None
