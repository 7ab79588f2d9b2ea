"""Shapes and axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.dtypes import DType
from tensorwire.errors import TensorwireError, quote

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]

MAX_RANK = 32


class TensorSpec(NamedTuple):
    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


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
