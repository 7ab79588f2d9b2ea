"""The envelopes of the store's requests, which validate them and give their schemas."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from tensorwire.request.limits import MAX_TENSORS
from tensorwire.request.pipeline import Name
from tensorwire.request.program_fields import ProgramFields
from tensorwire.request.validation import Int

_EXAMPLE = (
    "An object of inputs for the program, on which each PUT runs first. Left out: the entry keeps "
    "its own. Null or an empty string: none."
)


class EntryFields(BaseModel):
    """An entry to create or replace."""

    model_config = ConfigDict(extra="forbid")

    tensors: dict[Name, Any] = Field(
        default_factory=dict,
        max_length=MAX_TENSORS,
        description="The tensors, by name. Give one or more, or else `from`.",
    )
    program: str | None = Field(
        None,
        strict=True,
        description="NumPy code, which uses the tensors by name. Left out: the entry keeps its "
        "own. Null: none.",
    )
    key: str | None = Field(
        None,
        strict=True,
        description="Makes it a table: the vector of distinct integers or strings that names its "
        "rows. Left out: the entry keeps its own. Null or empty: none.",
    )
    columns: list[Name] | None = Field(
        None,
        max_length=MAX_TENSORS,
        description="The tensors that have a row for each key. Left out or empty: the entry "
        "keeps its own. Null: all.",
    )
    example: Any = Field(None, description=_EXAMPLE)


class RowsFields(BaseModel):
    """Rows of a table to add, change or delete, in one write."""

    model_config = ConfigDict(extra="forbid")

    upsert: dict[Name, Any] | None = Field(
        None,
        max_length=MAX_TENSORS,
        description="The key and other columns, with a row for each key. A new key needs them all.",
    )
    delete: Any = Field(None, description="The keys of the rows to delete.")


class EntryProgramFields(BaseModel):
    """An entry's program."""

    model_config = ConfigDict(extra="forbid")

    program: str | None = Field(
        None,
        strict=True,
        description="NumPy code, which uses the tensors by name. Null or empty: none.",
    )
    number: Int | None = Field(None, description="In place of `program`: an earlier one's number.")
    if_number: Int | None = Field(
        None, description="Only if the current program has this number; 0 if there is none."
    )
    example: Any = Field(None, description=_EXAMPLE)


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
