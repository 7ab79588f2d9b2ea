"""Ops that only look at the same elements in another way."""

import functools
import math
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensorwire.core.arrays import Array, window
from tensorwire.core.dtypes import COMPLEXES, WITH_TEXT, parse_dtype, real_dtype
from tensorwire.core.shapes import Box, Shape, TensorSpec, resolve_axes, resolve_axis
from tensorwire.errors import TensorwireError, for_ops, operand
from tensorwire.ir.op import Input, Pattern, View, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.shape_rules import axes_or_all, check_matrices, shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, Ints

_ANY_LAYOUT = (Input("x", "The tensor.", WITH_TEXT, strided=True),)
_MATRIX = example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6])
_CACHED_BOXES = 256

_OR_BOTH_WAYS = for_ops(", or set mode to 'bidirectional'")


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

    perm: Ints | None = parameter(
        "Every axis once; may be negative. Left out or empty: reverse the axes.", default=None
    )

    def infer(self, x: TensorSpec) -> TensorSpec:
        rank = len(x.shape)
        if self.perm and len(self.perm) != rank:
            raise TensorwireError(
                "INVALID_AXIS",
                f"{for_ops('perm', 'axes')} has length {len(self.perm)} but {operand('x')} has "
                f"rank {rank}; name every axis once.",
                "/perm",
                {"expected": rank, "got": len(self.perm)},
            )
        perm = resolve_axes(self.perm, rank, "/perm") if self.perm else range(rank)[::-1]
        return TensorSpec(x.dtype, tuple(x.shape[axis] for axis in perm))

    def view(self, x: Array, shape: Shape) -> Array:
        return x.transpose(self.perm or None)

    def quick_view(self, x: Array) -> Array | None:
        return None if self.perm else x.T


def _cannot_take(op: "Expand | Reshape", x: TensorSpec) -> str:
    return f"{op.name} cannot take {operand('x')} of shape {list(x.shape)} to {list(op.shape)}"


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

    shape: Ints = parameter("The result's shape; -1 keeps a dimension of `x`.")
    mode: Literal["exact", "bidirectional"] = parameter("How the shapes combine.", default="exact")

    def infer(self, x: TensorSpec) -> TensorSpec:
        both_ways = self.mode == "bidirectional"
        new_axes = len(self.shape) - len(x.shape)
        if new_axes < 0 and not both_ways:
            detail = f"{_cannot_take(self, x)}, which has fewer axes; add them{_OR_BOTH_WAYS}."
            raise shape_mismatch(detail, "/shape", expected=len(x.shape), got=len(self.shape))
        lengths = list(x.shape[: max(0, -new_axes)])
        for axis, wanted in enumerate(self.shape):
            length = x.shape[axis - new_axes] if axis >= new_axes else 1
            if (wanted == -1 and axis >= new_axes) or (wanted == 1 and both_ways):
                lengths.append(length)
            elif wanted < 0:
                detail = (
                    f"{_cannot_take(self, x)}: a dimension is 0 or more, or -1 on an axis that "
                    f"{operand('x')} already has."
                )
                raise shape_mismatch(detail, f"/shape/{axis}", axis=axis, got=wanted)
            elif length in (1, wanted):
                lengths.append(wanted)
            else:
                detail = (
                    f"{_cannot_take(self, x)}: axis {axis} has length {length}, and only length 1 "
                    "can change."
                )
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
    inputs = (Input("x", "The tensor.", WITH_TEXT),)
    example = {"x": _MATRIX, "shape": [3, -1]}
    errors = ("SHAPE_MISMATCH",)
    pattern = Pattern.RESHAPE

    shape: Ints = parameter("The new shape. One -1 stands for whatever length fits.")

    def infer(self, x: TensorSpec) -> TensorSpec:
        size, given = math.prod(x.shape), [length for length in self.shape if length != -1]
        known, unknowns = math.prod(given), len(self.shape) - len(given)
        if unknowns > 1 or min(given, default=0) < 0 or (unknowns and not known):
            detail = (
                f"{_cannot_take(self, x)}: lengths are 0 or more, apart from one -1 when none is 0."
            )
            raise shape_mismatch(detail, "/shape")
        shape = tuple(size // known if length == -1 else length for length in self.shape)
        if math.prod(shape) != size:
            raise shape_mismatch(
                f"{_cannot_take(self, x)}: that does not hold {size} elements.",
                "/shape",
                expected=size,
            )
        return TensorSpec(x.dtype, shape)

    def view(self, x: Array, shape: Shape) -> Array:
        return x.reshape(shape)

    def quick_view(self, x: Array) -> Array | None:
        try:
            # NumPy would take any negative length as -1.
            return x.reshape(self.shape, copy=False) if min(self.shape) >= -1 else None
        except (OverflowError, ValueError):
            return None


class Slice(View):
    """Take a range of positions along some axes.

    Python's rules hold: negative positions count from the end, and a range that reaches past an end
    is cut to fit. To step back through position 0, give a stop before the beginning.
    """

    name = "slice"
    inputs = _ANY_LAYOUT
    example = {"x": _MATRIX, "starts": [1], "stops": [3], "axes": [1]}
    errors = ("INVALID_AXIS",)

    starts: Ints = parameter("The first position on each axis.")
    stops: Ints = parameter("The position on each axis at which to stop, not included.")
    axes: Ints | None = parameter("The axes. Left out: the first few.", default=None)
    steps: Ints | None = parameter("The step on each axis, not 0. Left out: 1.", default=None)

    def infer(self, x: TensorSpec) -> TensorSpec:
        count = len(self.starts)
        if self.axes == ():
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

    def _index(self, rank: int) -> Box:
        return _box(rank, self.axes, self.starts, self.stops, self.steps)

    def view(self, x: Array, shape: Shape) -> Array:
        return x[self._index(x.ndim)] if shape else x


@functools.lru_cache(_CACHED_BOXES)
def _box(rank: int, axes: Shape | None, starts: Shape, stops: Shape, steps: Shape | None) -> Box:
    """A plan asks at each run, and making it takes ten times as long as slicing."""
    count, box = len(starts), [slice(None)] * rank
    axes = resolve_axes(axes or range(count), rank, "/axes" if axes else "/starts")
    for axis, *bounds in zip(axes, starts, stops, steps or [1] * count, strict=True):
        box[axis] = slice(*bounds)
    return tuple(box)


class Flip(View):
    """Reverse the order of the elements along axes."""

    name = "flip"
    inputs = _ANY_LAYOUT
    example = {"x": _MATRIX, "axes": [1]}
    errors = ("INVALID_AXIS",)

    axes: Ints | None = parameter(
        "The axes to reverse; may be negative. Left out: all. Never empty.", default=None
    )

    def infer(self, x: TensorSpec) -> TensorSpec:
        axes_or_all(self.axes, len(x.shape))
        return x

    def view(self, x: Array, shape: Shape) -> Array:
        axes = axes_or_all(self.axes, x.ndim)
        return window(x, [slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim)])


class Diagonal(View):
    """Take a diagonal of a matrix, or of each matrix of a batch.

    The two axes are removed, and the diagonal becomes the last axis.
    """

    name = "diagonal"
    inputs = (Input("x", "The tensor, of rank 2 or more.", WITH_TEXT, strided=True),)
    example = {"x": _MATRIX, "offset": 1}
    errors = ("SHAPE_MISMATCH", "INVALID_AXIS")

    offset: Int = parameter("How far above the main diagonal; below it if negative.", default=0)
    axis1: Int = parameter("The axis that counts the rows.", default=-2)
    axis2: Int = parameter("The axis that counts the columns.", default=-1)

    def infer(self, x: TensorSpec) -> TensorSpec:
        check_matrices(self.name, x.shape)
        down = resolve_axis(self.axis1, len(x.shape), "/axis1")
        across = resolve_axis(self.axis2, len(x.shape), "/axis2")
        if down == across:
            detail = f"axis1 and axis2 both name axis {down}; they must differ."
            raise TensorwireError("INVALID_AXIS", detail, "/axis2", {"axis": down})
        length = min(x.shape[down] + min(self.offset, 0), x.shape[across] - max(self.offset, 0))
        batch = [n for axis, n in enumerate(x.shape) if axis not in (down, across)]
        return TensorSpec(x.dtype, (*batch, max(length, 0)))

    def view(self, x: Array, shape: Shape) -> Array:
        # NumPy's own diagonal is read-only, which a result that is handed out must not be.
        matrices = np.moveaxis(x, (self.axis1, self.axis2), (-2, -1))
        *batch, down, across = matrices.strides
        corner = matrices[..., max(-self.offset, 0) :, max(self.offset, 0) :]
        return as_strided(corner, shape, (*batch, down + across))


class Rearrange(View):
    """Send each axis to a place in the result, without the copy that a reshape may need.

    Axes that share a place give their diagonal. An axis with no place must have length 1, and a
    place with no axis gets that length.
    """

    inputs = _ANY_LAYOUT

    targets: tuple[int | None, ...]
    rank: int

    def infer(self, x: TensorSpec) -> TensorSpec:
        lengths = dict(zip(self.targets, x.shape, strict=True))
        return TensorSpec(x.dtype, tuple(lengths.get(place, 1) for place in range(self.rank)))

    def changes_nothing(self, x: TensorSpec) -> bool:
        return self.targets == tuple(range(self.rank))

    def view(self, x: Array, shape: Shape) -> Array:
        strides = [0] * self.rank
        for place, stride in zip(self.targets, x.strides, strict=True):
            if place is not None:
                strides[place] += stride
        return as_strided(x, shape, strides)


class Reinterpret(View):
    """The same bytes as another dtype. The last axis grows or shrinks to hold them."""

    inputs = (Input("x", "The tensor."),)

    dtype: str

    def infer(self, x: TensorSpec) -> TensorSpec:
        dtype = parse_dtype(self.dtype)
        if dtype.itemsize == x.dtype.itemsize:
            return TensorSpec(dtype, x.shape)
        if not x.shape or x.shape[-1] * x.dtype.itemsize % dtype.itemsize:
            raise shape_mismatch(
                f"The last axis of {operand('x')}, of shape {list(x.shape)}, does not hold a whole "
                f"number of {self.dtype} elements.",
                "/x",
            )
        return TensorSpec(dtype, (*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // dtype.itemsize))

    def view(self, x: Array, shape: Shape) -> Array:
        seen = x.view(parse_dtype(self.dtype))
        # Bytes may start anywhere, and kernels need their elements aligned.
        return seen if seen.flags.aligned else seen.copy()


class ComplexPart(View):
    """The real or the imaginary parts, which a chain then reads where they lie."""

    inputs = (Input("x", "The complex tensor.", COMPLEXES, strided=True),)

    imaginary: bool

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(real_dtype(x.dtype), x.shape)

    def view(self, x: Array, shape: Shape) -> Array:
        return x[..., None].view(f"f{x.itemsize // 2}")[..., int(self.imaginary)]
