"""The structure of an inference request. Tensors' elements stay text, to be decoded later."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, model_validator
from pydantic_core import PydanticCustomError

from tensorwire.core.job import Job
from tensorwire.core.shapes import MAX_RANK
from tensorwire.formats.json.text import Span
from tensorwire.request.fields import MAX_LIST_PARAMETER
from tensorwire.request.validation import whole_number

PIPELINE, EVALUATE = "pipeline", "evaluate"
# The models that take any inputs, and are told in their parameters what to do with them.
RECIPE_MODELS = (PIPELINE, EVALUATE)
VERSION = "1"
HEADER_LENGTH = b"inference-header-content-length"

# The protocol's own parameters, and the hints that KServe's and MLServer's clients add.
_WITHOUT_EFFECT = {
    "content_type", "headers", "priority", "sequence_end", "sequence_id", "sequence_start",
    "timeout",
}  # fmt: skip


def _plain(value: Any) -> Any:
    """Reads what the scanner lifted. A ragged list stays a span, which no field takes."""
    if not isinstance(value, Span) or value.ragged:
        return value
    if value.count > MAX_LIST_PARAMETER:
        raise ValueError(f"should hold at most {MAX_RANK} numbers")
    return value.to_python(Job())


def _lengths(value: Any) -> Any:
    """Protobuf writes 64-bit integers in quotes, and some languages write 2 as 2.0."""
    lengths = _plain(value)
    return list(map(whole_number, lengths)) if isinstance(lengths, list) else lengths


_Text = Annotated[str, BeforeValidator(_plain)]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: Any) -> Any:
        """extra="forbid" would not say which fields there are, and would list any number."""
        known = cls.__pydantic_fields__
        if isinstance(given, dict) and not given.keys() <= known.keys():
            name = next(name for name in given if name not in known)
            raise PydanticCustomError("unknown_field", "", {"name": name, "known": [*known]})
        return given


class _TensorParameters(_Part):
    # Hints from KServe's and MLServer's clients, with no effect.
    content_type: Any = None
    headers: Any = None


class InputParameters(_TensorParameters):
    binary_data_size: int | None = None
    complex: bool | None = None


class OutputParameters(_TensorParameters):
    binary_data: bool | None = None


class RequestInput(_Part):
    name: _Text
    shape: Annotated[list[int], BeforeValidator(_lengths)]
    datatype: str
    parameters: InputParameters | None = None
    data: Any = None


class RequestOutput(_Part):
    name: _Text
    parameters: OutputParameters | None = None


class RequestParameters(BaseModel):
    """Any further ones are the model's."""

    model_config = ConfigDict(strict=True, extra="allow")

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
    id: _Text | None = None
    parameters: RequestParameters | None = None
    inputs: Annotated[list[RequestInput], FailFast(), BeforeValidator(_plain)]
    outputs: Annotated[list[RequestOutput] | None, FailFast(), BeforeValidator(_plain)] = None
    # The URL decides both.
    model_name: Any = None
    model_version: Any = None
