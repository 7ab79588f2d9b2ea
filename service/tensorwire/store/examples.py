"""An entry's example: inputs for its program, which it keeps as JSON text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, FLOAT64, STRING, UINT8
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, pointer_to
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.json.verbatim import verbatim, written_bytes
from tensorwire.request.fields import invalid_request
from tensorwire.request.sources import Probe, Source

MOST_EXAMPLE_BYTES = 1 << 20
# What a byte of it may take while it is written again.
_WRITING_BYTES = 32


def _parsed(job: Job, text: str) -> Any:
    try:
        return json_text.parse(job, np.frombuffer(text.encode(errors="replace"), UINT8))
    except TensorwireError as error:
        error.detail, error.pointer = f"In the example: {error.detail}", "/example"
        raise


def example_inputs(job: Job, text: str) -> dict[str, Source]:
    reader = JsonReader(job)
    return {
        name: reader.named_input(value, pointer_to("example", name))
        for name, value in _parsed(job, text).items()
    }


def example_text(job: Job, given: Any) -> str | None:
    """From a request's field: part of its JSON, or JSON as text. An empty text is none."""
    if given is None or given == "":
        return None
    if isinstance(given, json_text.Span) and given.is_string:
        given = given.to_python(job)
    given = _parsed(job, given) if isinstance(given, str) else given
    if not isinstance(given, dict):
        raise invalid_request("example must be an object of inputs, by name.", "/example")
    if (nbytes := written_bytes(given)) <= MOST_EXAMPLE_BYTES:
        job.reserve(_WRITING_BYTES * nbytes)
        if len((text := verbatim(given)).encode()) <= MOST_EXAMPLE_BYTES:
            example_inputs(job, text)
            return text
    detail = f"An example may have {MOST_EXAMPLE_BYTES:,} bytes of JSON; use smaller inputs."
    raise TensorwireError("LIMIT_EXCEEDED", detail, "/example", {"limit": MOST_EXAMPLE_BYTES})


def _dtype_name(job: Job, source: Source) -> str:
    """A list with no dtype is text if it cannot be numbers."""
    is_text = not source.typed and source.may_be_text and not Probe(FLOAT64)(job, source)
    return DTYPE_NAMES[STRING if is_text else source.spec.dtype]


def signature_from(
    job: Job, inputs: Mapping[str, Source], outputs: Mapping[str, Array]
) -> dict[str, Any]:
    """The dtypes and shapes of a run on the example."""
    return {
        "inputs": {name: [_dtype_name(job, x), [*x.shape]] for name, x in inputs.items()},
        "outputs": {name: [DTYPE_NAMES[x.dtype], [*x.shape]] for name, x in outputs.items()},
    }
