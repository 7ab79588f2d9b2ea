"""The envelopes of the store's requests, which validate them and give their schemas."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from tensorwire.request.limits import MAX_TENSORS
from tensorwire.request.pipeline import Name
from tensorwire.request.program_fields import ProgramFields


class EntryFields(BaseModel):
    """An entry to create or replace."""

    model_config = ConfigDict(extra="forbid")

    tensors: dict[Name, Any] = Field(
        min_length=1, max_length=MAX_TENSORS, description="The tensors, by name."
    )
    program: str | None = Field(
        None,
        strict=True,
        description="NumPy code, which uses the tensors by name. Left out: the entry keeps its "
        "own. Null: none.",
    )


class EntryProgramFields(BaseModel):
    """An entry's program."""

    model_config = ConfigDict(extra="forbid")

    program: str | None = Field(
        None,
        strict=True,
        description="NumPy code, which uses the tensors by name. Null or empty: none.",
    )


class EntryEvaluateFields(ProgramFields):
    """A run with an entry's tensors in scope."""

    program: str | None = Field(  # type: ignore[assignment]
        None, strict=True, description="NumPy code. Left out: the entry's own."
    )


class UpdateFields(ProgramFields):
    """NumPy code that changes an entry's tensors."""

    outputs: list[Name] | None = Field(
        None, max_length=MAX_TENSORS, description="The names to return. Left out: none."
    )
    save: list[Name] | None = Field(
        None,
        max_length=MAX_TENSORS,
        description="Further names to store, and stored tensors that may change their dtype.",
    )


class PageFields(BaseModel):
    """Which entries to list."""

    after: str = Field("", description="List the names after this one: the last page's `next`.")
    limit: int = Field(100, ge=1, le=1000, description="The most entries to list.")
