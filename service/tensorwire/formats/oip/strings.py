"""The protocol's binary form of `BYTES`: each element follows its length, in four bytes."""

import math
import struct

import numpy as np

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.core.text import dtype_for, text_bytes
from tensorwire.errors import TensorwireError
from tensorwire.request.sources import label_of

_LENGTH = struct.Struct("<I")
# What an element takes as a Python object in a list, beside its text.
_OBJECT_BYTES = 48
_ELEMENTS_TO_A_CHECK = 1 << 14


def read(job: Job, data: Array, shape: Shape, pointer: str) -> Array:
    def refusal(problem: str) -> TensorwireError:
        detail = f"The binary data of {label_of(pointer)} {problem}."
        return TensorwireError("INVALID_TENSOR", detail, pointer)

    count = math.prod(shape)
    misfit = refusal(f"is not {count} strings, each after its length in four bytes")
    if count * _LENGTH.size > data.size:
        raise misfit
    job.reserve(2 * data.size + _OBJECT_BYTES * count)
    raw, at, elements = data.tobytes(), 0, []
    for number in range(count):
        if not number % _ELEMENTS_TO_A_CHECK:
            job.check()
        if (start := at + _LENGTH.size) > len(raw):
            raise misfit
        at = start + _LENGTH.unpack_from(raw, at)[0]
        elements.append(element := raw[start:at])
        if 0 in element:
            raise refusal("holds NUL, which text may not")
    if at != len(raw):
        raise misfit
    dtype = dtype_for(elements)
    job.reserve(count * dtype.itemsize)
    return np.array(elements, dtype).reshape(shape)


def write(job: Job, text: Array) -> memoryview:
    flat = text.reshape(-1)
    job.reserve(3 * (flat.nbytes + _LENGTH.size * flat.size) + 8 * flat.size)
    lengths = np.strings.str_len(flat).astype("<u4")[:, None].view(np.uint8)
    rows = np.concatenate([lengths, text_bytes(flat)], axis=1)
    is_sent = rows != 0
    is_sent[:, : _LENGTH.size] = True
    return raw_bytes(rows[is_sent])
