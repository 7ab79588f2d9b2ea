"""Ops that only look at the same elements in another way."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array, window
from tensorwire.core.shapes import Shape, TensorSpec, resolve_axes
from tensorwire.errors import TensorwireError
from tensorwire.graph.fields import invalid_request
from tensorwire.graph.op import Input, View
from tensorwire.graph.validation import IntList
from tensorwire.ops.rules import example_tensor, shape_mismatch

_ANY_LAYOUT = (Input("x", "The tensor.", strided=True),)
_MATRIX = example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6])


class Identity(View):
    """The tensor itself."""

    inputs = _ANY_LAYOUT

    def infer(self, x: TensorSpec) -> TensorSpec:
        return x

    def view(self, x: Array, shape: Shape) -> Array:
        return x


class Transpose(View):
    """Reorder a tensor's axes.

    Axis `i` of the result is axis `perm[i]` of `x`. A short, long or repeating `perm` is refused.
    """

    name = "transpose"
    inputs = _ANY_LAYOUT
    example = {"x": _MATRIX, "perm": [1, 0]}
    errors = ("INVALID_AXIS",)

    perm: IntList | None = Field(
        None, description="Every axis once; may be negative. Left out or empty: reverse the axes."
    )

    def infer(self, x: TensorSpec) -> TensorSpec:
        rank = len(x.shape)
        if self.perm and len(self.perm) != rank:
            raise TensorwireError(
                "INVALID_AXIS",
                f"perm has length {len(self.perm)} but x has rank {rank}; name every axis once.",
                "/perm",
                {"expected": rank, "got": len(self.perm)},
            )
        perm = resolve_axes(self.perm, rank, "/perm") if self.perm else range(rank)[::-1]
        return TensorSpec(x.dtype, tuple(x.shape[axis] for axis in perm))

    def view(self, x: Array, shape: Shape) -> Array:
        return x.transpose(self.perm or None)


class Expand(View):
    """Broadcast a tensor to a larger shape.

    The shapes are aligned from the right. In `exact` mode the result has exactly `shape`, and each
    dimension of `x` must equal it or be 1. `bidirectional` is ONNX's rule: a 1 in `shape` also
    gives way to the dimension of `x`, and `shape` may have fewer axes.
    """

    name = "expand"
    inputs = _ANY_LAYOUT
    example = {"x": example_tensor("float32", [2, 1], [1, 2]), "shape": [2, 3]}
    errors = ("SHAPE_MISMATCH",)

    shape: IntList = Field(description="The result's shape; -1 keeps a dimension of `x`.")
    mode: Literal["exact", "bidirectional"] = Field("exact", description="How the shapes combine.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        both_ways = self.mode == "bidirectional"
        new_axes = len(self.shape) - len(x.shape)
        asked = f"expand cannot take x of shape {list(x.shape)} to {self.shape}"
        if new_axes < 0 and not both_ways:
            detail = f"{asked}, which has fewer axes; add them, or set mode to 'bidirectional'."
            raise shape_mismatch(detail, "/shape", expected=len(x.shape), got=len(self.shape))
        lengths = list(x.shape[: max(0, -new_axes)])
        for axis, wanted in enumerate(self.shape):
            length = x.shape[axis - new_axes] if axis >= new_axes else 1
            if (wanted == -1 and axis >= new_axes) or (wanted == 1 and both_ways):
                lengths.append(length)
            elif wanted < 0:
                detail = f"{asked}: a dimension is 0 or more, or -1 on an axis that x already has."
                raise shape_mismatch(detail, f"/shape/{axis}", axis=axis, got=wanted)
            elif length in (1, wanted):
                lengths.append(wanted)
            else:
                detail = f"{asked}: axis {axis} has length {length}, and only length 1 can change."
                raise shape_mismatch(
                    detail, f"/shape/{axis}", axis=axis, expected=length, got=wanted
                )
        return TensorSpec(x.dtype, tuple(lengths))

    def view(self, x: Array, shape: Shape) -> Array:
        # A broadcast is read-only, which a result that is handed out must not be.
        return np.broadcast_to(x, shape) if math.prod(shape) > x.size else x.reshape(shape)


class Reshape(View):
    """Give the same elements, in row-major order, another shape."""

    name = "reshape"
    inputs = (Input("x", "The tensor."),)
    example = {"x": _MATRIX, "shape": [3, -1]}
    errors = ("SHAPE_MISMATCH",)

    shape: IntList = Field(description="The new shape. One -1 stands for whatever length fits.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        size, given = math.prod(x.shape), [length for length in self.shape if length != -1]
        known, unknowns = math.prod(given), len(self.shape) - len(given)
        asked = f"reshape cannot take x of shape {list(x.shape)} to {self.shape}"
        if unknowns > 1 or min(given, default=0) < 0 or (unknowns and not known):
            detail = f"{asked}: lengths are 0 or more, apart from one -1 when none is 0."
            raise shape_mismatch(detail, "/shape")
        shape = tuple(size // known if length == -1 else length for length in self.shape)
        if math.prod(shape) != size:
            raise shape_mismatch(
                f"{asked}: that does not hold {size} elements.", "/shape", expected=size
            )
        return TensorSpec(x.dtype, shape)

    def view(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)


class Slice(View):
    """Take a range of positions along some axes.

    Python's rules hold: negative positions count from the end, and a range that reaches past an end
    is cut to fit. To step back through position 0, give a stop before the beginning.
    """

    name = "slice"
    inputs = _ANY_LAYOUT
    example = {"x": _MATRIX, "starts": [1], "stops": [3], "axes": [1]}
    errors = ("INVALID_AXIS",)

    starts: IntList = Field(description="The first position on each axis.")
    stops: IntList = Field(description="The position on each axis at which to stop, not included.")
    axes: IntList | None = Field(None, description="The axes. Left out: the first few.")
    steps: IntList | None = Field(None, description="The step on each axis, not 0. Left out: 1.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        count = len(self.starts)
        if self.axes == []:
            raise TensorwireError(
                "INVALID_AXIS", "axes is empty; name some, or leave it out.", "/axes"
            )
        for name, values in (("stops", self.stops), ("axes", self.axes), ("steps", self.steps)):
            if values is not None and len(values) != count:
                detail = (
                    f"{name} has {len(values)} entries but starts has {count}; they must match."
                )
                raise invalid_request(detail, f"/{name}")
        if self.steps and 0 in self.steps:
            raise invalid_request("A step cannot be 0.", f"/steps/{self.steps.index(0)}")
        parts = zip(x.shape, self._index(len(x.shape)), strict=True)
        return TensorSpec(x.dtype, tuple(len(range(length)[part]) for length, part in parts))

    def _index(self, rank: int) -> list[slice]:
        count = len(self.starts)
        axes = resolve_axes(self.axes or range(count), rank, "/axes" if self.axes else "/starts")
        index = [slice(None)] * rank
        for axis, *bounds in zip(
            axes, self.starts, self.stops, self.steps or [1] * count, strict=True
        ):
            index[axis] = slice(*bounds)
        return index

    def view(self, x: Array, shape: Shape) -> Array:
        return window(x, self._index(x.ndim))
