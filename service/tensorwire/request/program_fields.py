"""The envelope of a program, which validates requests and gives their schema."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from tensorwire.request.limits import MAX_TENSORS
from tensorwire.request.pipeline import Inputs, Name
from tensorwire.request.validation import Int


class ProgramFields(BaseModel):
    """NumPy code to run."""

    model_config = ConfigDict(extra="forbid")

    program: str = Field(strict=True, description="NumPy code, which uses the inputs by name.")
    inputs: Inputs
    outputs: list[Name] | None = Field(
        None,
        min_length=1,
        max_length=MAX_TENSORS,
        description="The names to return. Left out: the last statement decides.",
    )
    seed: Annotated[Int, Field(ge=0)] | None = Field(
        None,
        description="From 0 up. It seeds the random numbers that the program does not seed itself. "
        "Left out: each request draws afresh.",
    )
