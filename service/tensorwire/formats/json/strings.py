"""A JSON list of strings, as a tensor of text."""

import itertools
import json
import re

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.text import dtype_for, encode_strings
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.json.text import Span, decode_utf8
from tensorwire.request.sources import Source

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_UNQUOTED = re.compile(r"[^\s,\[\]]+")
# What an element takes as Python's objects, and what each byte of its text does.
_ELEMENT_BYTES, _TEXT_BYTES = 192, 12


def _not_text(source: Source, text: str) -> TensorwireError:
    unquoted = _UNQUOTED.findall(_STRING.sub("", text))[0]
    shown = quote(unquoted, 40)[1:-1]
    if source.typed:
        detail = f"{source.label} has the dtype string, but holds {shown}; put it in quotes."
        return TensorwireError("INVALID_TENSOR", detail, source.pointer)
    detail = f"{source.label} meets text, but holds {shown}. If that is text, put it in quotes."
    context = {"expected": "string"}
    return TensorwireError("DTYPE_MISMATCH", detail, source.pointer, context)


def read_strings(job: Job, span: Span, source: Source) -> Array:
    """The elements of `source`, a slice at a time."""
    marks = [[span.start, 0], *span.marks, [span.stop, span.count]]
    parts, reserved = [np.array([], dtype_for([]))], 0
    for (at, start), (end, stop) in itertools.pairwise(marks):
        job.check()
        needed = _ELEMENT_BYTES * (stop - start) + _TEXT_BYTES * (end - at)
        job.reserve(max(0, needed - reserved))
        reserved = max(reserved, needed)
        quoted = _STRING.findall(text := decode_utf8(span.text.data[at:end]))
        if len(quoted) != stop - start:
            raise _not_text(source, text)
        strings = json.loads(f"[{','.join(quoted)}]")
        encoded = encode_strings(strings, source.label, source.pointer)
        dtype = dtype_for(encoded)
        job.reserve(len(encoded) * dtype.itemsize)
        parts.append(np.array(encoded, dtype))
    # One long element pads all the others.
    job.reserve(span.count * max(part.itemsize for part in parts))
    return np.concatenate(parts).reshape(source.shape)
