"""Other libraries' tensors and tables as NumPy arrays. None of them is imported here."""

import sys
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BFLOAT16, DTYPE_NAMES, unsupported_dtype
from tensorwire.errors import TensorwireError, quote


def _from_torch(torch: Any, tensor: Any, pointer: str) -> Array:
    if tensor.dtype == torch.bfloat16:
        # NumPy has no bfloat16 that PyTorch knows of.
        bits = tensor.detach().resolve_neg().view(torch.int16)
        return np.asarray(bits.numpy(force=True)).view(BFLOAT16)
    if tensor.dtype.itemsize == 1 and tensor.is_floating_point():
        raise unsupported_dtype(str(tensor.dtype), pointer)
    return np.asarray(tensor.numpy(force=True))


def _from_frame(frame: Any, label: str, pointer: str) -> Array:
    """The columns get their common dtype, unless that would round an integer."""

    def refuse(code: str, name: object, problem: str) -> TensorwireError:
        detail = f"The column {quote(str(name))} of {label} {problem}."
        return TensorwireError(code, detail, pointer, {"column": str(name)})

    named = frame.items() if hasattr(frame, "items") else ((n, frame[n]) for n in frame.columns)
    columns = []
    for name, column in named:
        columns.append((name, values := np.asarray(column)))
        if values.dtype.newbyteorder("=") not in DTYPE_NAMES:
            problem = f"holds {column.dtype}, not numbers; drop it or convert it"
            raise refuse("UNSUPPORTED_DTYPE", name, problem)
    matrix = np.stack([values for _, values in columns], axis=1)
    for name, values in columns:
        widened = values.dtype.kind in "iu" and matrix.dtype.kind not in "iu"
        if widened and values.size and max(int(values.max()), -int(values.min())) > 2**53:
            problem = f"has integers that {matrix.dtype} may round; send it apart, or convert it"
            raise refuse("INVALID_TENSOR", name, problem)
    return matrix


def as_array(value: Any, label: str, pointer: str) -> Array:
    """For anything with `__array__`."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_torch(torch, value, pointer)
    if hasattr(type(value), "columns") and hasattr(value, "dtypes") and len(value.columns):
        return _from_frame(value, label, pointer)
    return np.asarray(value)
