"""The shapes of replies and tensors, as the published specification shows them."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from tensorwire.core.dtypes import WITH_TEXT, list_dtypes
from tensorwire.request.validation import Int, IntList

_DType = Annotated[str, Field(description=f"One of {list_dtypes(WITH_TEXT)}.")]
_Shape = Annotated[IntList, Field(description="The length of each axis; `[]` for a scalar.")]
Messages = Annotated[
    list[str] | None, Field(description="The lines that the program printed, if there are any.")
]


class _Reply(BaseModel):
    """Later releases may add fields, which generated clients must not refuse."""

    model_config = ConfigDict(extra="allow")


class Tensor(_Reply):
    """A tensor, with its elements in either `data` or `base64`."""

    dtype: _DType
    shape: _Shape
    # Untyped items: with a type, Go's generator picks float32 and Java's misreads large integers.
    data: list[Any] | None = Field(
        None,
        description="The elements in row-major order, flat or nested. "
        'Non-finite values are "NaN", "Infinity" and "-Infinity". '
        "A complex element is two numbers, real then imaginary.",
    )
    base64: str | None = Field(
        None,
        description="The little-endian, row-major bytes. Strings are zero-padded to one width.",
    )


class TensorSpec(_Reply):
    """A tensor without its elements."""

    dtype: _DType
    shape: _Shape


class PlannedTensor(_Reply):
    """The dtype and shape that a tensor would have. Whatever depends on data is null."""

    dtype: _DType | None
    shape: list[Int | None] | None = Field(description="The length of each axis.")


class OpReply(_Reply):
    """The result of one op."""

    result: Tensor


class PipelineReply(_Reply):
    """The outputs of a program, a pipeline or an op that has several, by name."""

    outputs: dict[str, Tensor]
    messages: Messages = None


class PlanReply(_Reply):
    """What a program or a pipeline would make, and the memory that it would take."""

    tensors: dict[str, PlannedTensor] = Field(description="Every input and result, by name.")
    lines: dict[str, dict[str, PlannedTensor]] | None = Field(
        None, description="For a program: by the number of a line, the tensors that it gives."
    )
    peak_bytes: Int | None = Field(
        description="The most that inputs, results and scratch space take; null if data decides."
    )
    explanation: str | None = Field(None, description="With `explain`: what will run, for people.")


class InspectedTensor(_Reply):
    """A tensor in a file. Its dtype and shape are null if it cannot be read."""

    dtype: str | None
    shape: list[Int] | None
    data: Any = Field(None, description="With `data=true`: a table's numbers, or a sound's rate.")
    problem: str | None = Field(None, description="Why it cannot be read.")


class InspectReply(_Reply):
    """What the files would give as inputs."""

    tensors: dict[str, InspectedTensor]
    notes: list[str] = Field(description="What each image, sound and table was read as.")


class Problem(_Reply):
    """An error, as in RFC 9457."""

    type: str
    title: str
    status: Int
    code: str = Field(description="What went wrong, for programs, such as `SHAPE_MISMATCH`.")
    detail: str = Field(description="What went wrong and what to change, for people.")
    pointer: str | None = Field(None, description="The JSON pointer of the field at fault.")
    context: dict[str, Any] = Field(description="The values involved.")
    messages: list[str] | None = Field(None, description="What a program printed before it failed.")
    request_id: str


class InputInfo(_Reply):
    """A tensor that an op takes."""

    name: str
    description: str
    dtypes: list[str]
    variadic: bool = Field(description="Whether it is a list of tensors.")
    required: bool


class ParameterInfo(_Reply):
    """A parameter that an op takes."""

    name: str
    description: str
    type: str = Field(
        description="`array` (of integers), `integer`, `number`, `boolean` or `string`."
    )
    required: bool
    default: Any = None
    choices: list[str] | None = None


class OpInfo(_Reply):
    """An op, as it was declared."""

    name: str
    summary: str
    inputs: list[InputInfo]
    parameters: list[ParameterInfo]
    outputs: list[str] = Field(description="The names of its results.")
    dtypes: list[str] = Field(description="The dtypes that its first input may have.")
    example: dict[str, Any] = Field(description="A whole request body.")


class PipelineExample(_Reply):
    """A pipeline to start from."""

    name: str
    summary: str
    example: dict[str, Any] = Field(description="A whole request body.")


class OpList(_Reply):
    """All that the service can run."""

    ops: list[OpInfo]
    pipelines: list[PipelineExample]


class Health(_Reply):
    """A probe's answer."""

    status: str
