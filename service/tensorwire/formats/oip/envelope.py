"""The structure of an inference request. Tensors' elements stay text, to be decoded later."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from tensorwire.core.job import Job
from tensorwire.formats.json.text import Span
from tensorwire.graph.fields import MAX_LIST_PARAMETER, list_too_long
from tensorwire.graph.limits import MAX_TENSORS

PIPELINE = "pipeline"
VERSION = "1"
HEADER_LENGTH = b"inference-header-content-length"

# The protocol's own parameters, and the hints that KServe's and MLServer's clients add.
_WITHOUT_EFFECT = {
    "content_type", "headers", "priority", "sequence_end", "sequence_id", "sequence_start",
    "timeout",
}  # fmt: skip


class _Part(BaseModel):
    """Validate with the `Job` as context."""

    model_config = ConfigDict(strict=True, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _as_plain_values(cls, given: Any, info: ValidationInfo) -> Any:
        """Null leaves a field out, and what the scanner lifted is read, apart from data."""
        if not isinstance(given, dict):
            return given
        known, plain = cls.__pydantic_fields__, {}
        for name, value in given.items():
            # Not extra="forbid", which would build an error for each of any number of keys.
            if name not in known:
                raise PydanticCustomError("unknown_field", "", {"name": name, "known": [*known]})
            if isinstance(value, Span) and name != "data":
                plain[name] = _short_value(name, value, info.context)
            elif value is not None:
                plain[name] = value
        return plain


def _short_value(name: str, span: Span, job: Job | None) -> Any:
    """A ragged or a long list stays a span, which no field takes."""
    assert job is not None
    too_long = span.count > MAX_LIST_PARAMETER and not span.ragged
    if too_long and name == "shape":
        raise list_too_long("/shape")
    return span if span.ragged or too_long else span.to_python(job)


class _TensorParameters(_Part):
    # Hints from KServe's and MLServer's clients, with no effect.
    content_type: Any = None
    headers: Any = None


class InputParameters(_TensorParameters):
    binary_data_size: int | None = None
    complex: bool = False


class OutputParameters(_TensorParameters):
    binary_data: bool | None = None


class RequestInput(_Part):
    name: str
    shape: list[int]
    datatype: str
    parameters: InputParameters = InputParameters.model_construct()
    data: Any = None


class RequestOutput(_Part):
    name: str
    parameters: OutputParameters = OutputParameters.model_construct()


class RequestParameters(BaseModel):
    """Any further ones are the model's."""

    model_config = ConfigDict(strict=True, frozen=True, extra="allow")

    binary_data_output: bool | None = None
    # Names, separated by commas. Triton's client cannot give one tensor a parameter.
    complex_inputs: Any = None

    def of_the_model(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in (self.model_extra or {}).items()
            if name not in _WITHOUT_EFFECT and not name.startswith("triton_")
        }


class InferenceRequest(_Part):
    id: str | None = None
    parameters: RequestParameters = RequestParameters()
    inputs: list[RequestInput] = Field(max_length=MAX_TENSORS + MAX_LIST_PARAMETER, fail_fast=True)
    outputs: list[RequestOutput] = Field(default_factory=list, fail_fast=True)
    # The URL decides both.
    model_name: Any = None
    model_version: Any = None
