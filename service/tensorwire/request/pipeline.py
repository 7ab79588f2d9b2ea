"""The envelope of a pipeline, which validates requests and gives their schema."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from tensorwire.request.limits import LONGEST_NAME, MAX_STEPS, MAX_TENSORS


def _plain_name(name: str) -> str:
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise ValueError(f"should be a name of 1 to {LONGEST_NAME} printable characters")
    return name


Name = Annotated[str, AfterValidator(_plain_name)]
Inputs = Annotated[
    dict[Name, Any],
    Field(default_factory=dict, max_length=MAX_TENSORS, description="The tensors, by name."),
]


class StepFields(BaseModel):
    """An op's request, with names of inputs or earlier steps for tensors."""

    # The other fields are the op's, which validates them.
    model_config = ConfigDict(extra="allow")

    id: Name = Field(description="The name of this step's result.")
    op: Name


class PipelineFields(BaseModel):
    """Several ops to run."""

    model_config = ConfigDict(extra="forbid")

    inputs: Inputs
    steps: list[StepFields] = Field(min_length=1, max_length=MAX_STEPS)
    outputs: list[Name] | None = Field(
        None,
        min_length=1,
        description="The steps whose results are returned. Left out: the last step.",
    )
