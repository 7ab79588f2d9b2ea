"""From the fields of a PUT to a version that is ready to be written."""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError, pointer_to, quote
from tensorwire.formats.entry_files import PROPERTIES
from tensorwire.frontend.free_names import free_names
from tensorwire.request.fields import Fields, invalid_request, unique
from tensorwire.request.sources import ArraySource, Source
from tensorwire.request.validation import validate_envelope
from tensorwire.store.examples import example_text
from tensorwire.store.fields import EntryFields, EntryProgramFields
from tensorwire.store.layers import Layered
from tensorwire.store.manifest import Properties


class Upload(NamedTuple):
    tensors: dict[str, Layered]
    # Those that it names, with None to remove one. The entry keeps the others.
    properties: Properties


class ProgramChange(NamedTuple):
    # As in an upload.
    properties: Properties
    # Of the program to go back to, and of the one that must be current.
    number: int | None
    if_number: int | None


def _checked_for_syntax(program: str | None) -> str | None:
    if program is not None:
        free_names(program)
    return program


def _elements(job: Job, source: Source) -> Array:
    """A file's tensor is left as it lies, since it may be larger than the memory budget."""
    if not isinstance(source, ArraySource):
        dtype = source.dtype or FLOAT64
        job.reserve(TensorSpec(dtype, source.shape).nbytes)
        return source.load(job, dtype)
    if source.dtype == BOOL and source.array.view(np.uint8).max(initial=0) > 1:
        detail = f"{source.label} holds a byte other than 0 or 1, which is no bool."
        raise TensorwireError("INVALID_TENSOR", detail, source.pointer)
    return source.array


def new_entry(job: Job, fields: Fields) -> Upload:
    given = validate_envelope(EntryFields, fields)
    if not given.tensors:
        raise invalid_request(
            "tensors is missing or empty; give one or more, or `from`.", "/tensors"
        )
    _checked_for_syntax(given.program)
    tensors = {name: Layered.of(_elements(job, each)) for name, each in given.tensors.items()}
    # Java's generated client cannot send a null.
    named = {name: getattr(given, name) or None for name in PROPERTIES if name in fields}
    if "example" in fields:
        named["example"] = example_text(job, given.example)
    # And it writes a list that was never set as an empty one.
    if given.columns == []:
        del named["columns"]
    elif given.columns:
        named["columns"] = [*unique((name, None) for name in given.columns)]
    return Upload(tensors, named)


def source_of_copy(fields: Fields) -> str | None:
    """The entry that a PUT is to copy, if any. It takes that field away."""
    if (source := fields.pop("from", None)) is None:
        return None
    if not isinstance(source, str):
        raise invalid_request("from must be an entry's name.", "/from")
    # Generated clients write what was never set as empty.
    if others := [name for name, value in fields.items() if value]:
        detail = f"A copy is exact, so `from` cannot come with {quote(others[0])}."
        raise invalid_request(detail, pointer_to(others[0]))
    return source


def program_change(job: Job, fields: Fields) -> ProgramChange:
    given = validate_envelope(EntryProgramFields, fields)
    named: dict[str, str | None] = {}
    if given.number is not None and given.program:
        raise invalid_request(
            "Give a program or the `number` of an earlier one, not both.", "/number"
        )
    if "program" in fields and given.number is None:
        # Java's generated client cannot send a null.
        named["program"] = _checked_for_syntax(given.program or None)
    if "example" in fields:
        named["example"] = example_text(job, given.example)
    if not named and given.number is None:
        detail = "program is missing; give its text, null for none, or an earlier one's `number`."
        raise invalid_request(detail, "/program")
    return ProgramChange(named, given.number, given.if_number)
