"""Dtypes, shapes and axes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tensorwire.errors import TensorwireError, quote

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]

MAX_RANK = 32
MAX_TENSORS = 10_000
MAX_STEPS = 1_000
MAX_ARGUMENTS = 20_000

BOOL: DType = np.dtype("bool")
UINT8: DType = np.dtype("uint8")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")

INTEGERS: tuple[DType, ...] = tuple(
    np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
)
FLOATS = (FLOAT16, BFLOAT16, FLOAT32, FLOAT64)
NUMBERS = INTEGERS + FLOATS
ALL_DTYPES = (BOOL, *NUMBERS)

# `dtype.name` is computed in Python at each use, which shows in small requests.
DTYPE_NAMES: dict[DType, str] = {dtype: dtype.name for dtype in ALL_DTYPES}
_BY_NAME = {name: dtype for dtype, name in DTYPE_NAMES.items()} | {
    "fp16": FLOAT16,
    "bf16": BFLOAT16,
    "fp32": FLOAT32,
    "fp64": FLOAT64,
}


class TensorSpec(NamedTuple):
    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def is_float(dtype: DType) -> bool:
    """NumPy's own tests do not count bfloat16 as a float."""
    return dtype.kind in "fV"


def is_dtype(value: object) -> bool:
    """Whether a parameter was given as a dtype, or as a scalar type such as `np.int8`."""
    return isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, np.generic)
    )


def list_dtypes(dtypes: Sequence[DType]) -> str:
    return ", ".join(DTYPE_NAMES[dtype] for dtype in dtypes)


def unsupported_dtype(name: str, pointer: str | None) -> TensorwireError:
    return TensorwireError(
        "UNSUPPORTED_DTYPE",
        f"The dtype {quote(name)} is not supported; use one of {list_dtypes(ALL_DTYPES)}.",
        pointer,
        {"supported": list(DTYPE_NAMES.values())},
    )


def parse_dtype(name: str, pointer: str | None = None) -> DType:
    dtype = _BY_NAME.get(name.strip().lower())
    if dtype is None:
        raise unsupported_dtype(name, pointer)
    return dtype


def check_rank(rank: int, pointer: str | None = None) -> None:
    if rank > MAX_RANK:
        raise TensorwireError(
            "LIMIT_EXCEEDED",
            f"A tensor of rank {rank} is over the limit of {MAX_RANK} axes.",
            pointer,
            {"limit": MAX_RANK, "got": rank},
        )


def check_shape(shape: Sequence[int], pointer: str | None = None) -> Shape:
    """Refuse a shape that no array can have, even an empty one."""
    check_rank(len(shape), pointer)
    extent = 1
    for length in shape:
        if length < 0:
            raise TensorwireError(
                "INVALID_TENSOR",
                f"A shape holds the dimension {quote(length)}; each must be 0 or more.",
                pointer,
            )
        extent *= length or 1
    if extent >= 2**59:
        raise TensorwireError(
            "LIMIT_EXCEEDED",
            f"The shape {quote(list(shape), 200)} is too large to address; use smaller dimensions.",
            pointer,
        )
    return tuple(shape)


def resolve_axis(axis: int, rank: int, pointer: str = "/axis") -> int:
    if not -rank <= axis < rank:
        choices = f"use {-rank} to {rank - 1}" if rank else "a scalar has no axes"
        raise TensorwireError(
            "INVALID_AXIS",
            f"axis {axis} is out of range for rank {rank}; {choices}.",
            pointer,
            {"axis": axis, "rank": rank},
        )
    return axis % rank


def resolve_axes(axes: Sequence[int], rank: int, pointer: str) -> Shape:
    resolved: list[int] = []
    for position, given in enumerate(axes):
        axis = resolve_axis(given, rank, f"{pointer}/{position}")
        if axis in resolved:
            raise TensorwireError(
                "INVALID_AXIS",
                f"{pointer[1:]} {list(axes)} names axis {axis} twice; name each axis once.",
                f"{pointer}/{position}",
                {"axis": axis, "rank": rank},
            )
        resolved.append(axis)
    return tuple(resolved)


def unravel(position: int, shape: Shape) -> list[int]:
    """The index of the element at a row-major position."""
    return [int(index) for index in np.unravel_index(position, shape)] if shape else []


def window(array: Array, box: Sequence[slice]) -> Array:
    """`array[box]`, but a view even of a scalar."""
    index: Any = (*box, ...)
    return np.asarray(array[index])


def float_info(dtype: DType) -> Any:
    """`numpy.finfo`, for bfloat16 too."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def raw_bytes(array: Array) -> memoryview:
    """A C-contiguous array's bytes, uncopied. bfloat16 and empty arrays defeat `memoryview`."""
    return array.reshape(-1).view(UINT8).data
