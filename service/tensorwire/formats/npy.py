"""NumPy's .npy files, read in place. Nothing is ever unpickled."""

import io
import math

import numpy as np
from numpy.lib import format as npy_format

from tensorwire.core.arrays import Array, raw_bytes
from tensorwire.core.dtypes import BFLOAT16, DTYPE_NAMES, is_text, unsupported_dtype
from tensorwire.core.shapes import check_shape
from tensorwire.core.text import decode_text
from tensorwire.errors import TensorwireError
from tensorwire.formats.reply import Piece

_LONGEST_HEADER = 10_000
_NO_BFLOAT16 = ".npy files cannot hold bfloat16; use safetensors or JSON."


def is_npy(body: Array) -> bool:
    return bytes(body.data[:6]) == npy_format.MAGIC_PREFIX


def _damaged(problem: str) -> TensorwireError:
    return TensorwireError("MALFORMED_BODY", f"The .npy file {problem}.")


def read(body: Array) -> Array:
    """A view of the file's array, in the file's own layout and byte order."""
    head = io.BytesIO(body.data[: _LONGEST_HEADER + 12])
    try:
        major, _ = npy_format.read_magic(head)
        # Version 3 differs from 2 only in how a structured dtype's names are encoded.
        readers = {1: npy_format.read_array_header_1_0, 2: npy_format.read_array_header_2_0}
        shape, fortran_order, dtype = readers[2 if major == 3 else major](head)
    except Exception:  # The header is a Python literal, and reading one can fail in many ways.
        raise _damaged("has a damaged or cut-off header; save it again with numpy.save") from None
    if dtype.kind == "V" and dtype.itemsize == 2 and not dtype.names:
        raise TensorwireError("UNSUPPORTED_DTYPE", _NO_BFLOAT16)
    is_number = dtype.kind in "biufc" and dtype.newbyteorder("=") in DTYPE_NAMES
    if not (is_number or (dtype.kind in "SU" and dtype.itemsize)):
        raise unsupported_dtype(str(dtype), None)
    if any(type(length) is not int or length < 0 for length in shape):
        raise _damaged("has a shape that is not a list of lengths")
    data, expected = body[head.tell() :], math.prod(check_shape(shape)) * dtype.itemsize
    if data.size != expected:
        fault = "is cut short" if data.size < expected else "has bytes to spare"
        raise _damaged(
            f"{fault}: its header promises {expected} bytes of data, but {data.size} follow"
        )
    return data.view(dtype).reshape(shape, order="F" if fortran_order else "C")


def write(array: Array) -> list[Piece]:
    """The header, then the C-contiguous array's own memory."""
    if array.dtype == BFLOAT16:
        raise TensorwireError("UNSUPPORTED_DTYPE", _NO_BFLOAT16)
    if is_text(array.dtype):
        array = decode_text(array)
    head = io.BytesIO()
    description = {"descr": np.dtype(array.dtype).str, "fortran_order": False, "shape": array.shape}
    npy_format.write_array_header_1_0(head, description)
    return [head.getvalue(), raw_bytes(array)]
