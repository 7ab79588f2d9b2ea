"""From the fields of a PUT to a version that is ready to be written."""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.frontend.free_names import free_names
from tensorwire.request.fields import Fields, invalid_request
from tensorwire.request.sources import ArraySource, Source
from tensorwire.request.validation import validate_envelope
from tensorwire.store.entry import NewEntry
from tensorwire.store.fields import EntryFields, EntryProgramFields


class Upload(NamedTuple):
    entry: NewEntry
    # Whether it named no program, and so is to have that of the version that it replaces.
    keeps_program: bool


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


def new_entry(job: Job, name: str, fields: Fields) -> Upload:
    given = validate_envelope(EntryFields, fields)
    program = _checked_for_syntax(given.program)
    tensors = {key: _elements(job, each) for key, each in given.tensors.items()}
    return Upload(NewEntry(name, tensors, program), keeps_program="program" not in fields)


def new_program(fields: Fields) -> str | None:
    program = validate_envelope(EntryProgramFields, fields).program
    if "program" not in fields:
        raise invalid_request("program is missing; give its text, or null for none.", "/program")
    # Java's generated client cannot send a null.
    return _checked_for_syntax(program or None)
