"""The parts of NumPy's indexing, from which programs build it. None is served by itself."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from pydantic import SkipValidation

from tensorwire.core.arrays import Array, window
from tensorwire.core.dtypes import INT64, INTEGERS
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.kernels.copy import scattering
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Kernel, Primitive, View
from tensorwire.ops.rules import tiled_kernel

_TARGET = Input("x", "The tensor to change.", strided=True)
_VALUES = Input("values", "The new elements.", strided=True)


class Lens(NamedTuple):
    """A view, with the shape that it gives."""

    op: View
    shape: Shape


def look_through(lenses: Sequence[Lens], x: Array) -> Array:
    for op, shape in lenses:
        x = op.view(x, shape)
    return x


class Subscript(View):
    """Integers that are in range, slices and None, with one of the first two for each axis."""

    inputs = (Input("x", "The tensor.", strided=True),)

    items: SkipValidation[tuple[Any, ...]]

    def infer(self, x: TensorSpec) -> TensorSpec:
        lengths, shape = iter(x.shape), []
        for item in self.items:
            length = 1 if item is None else next(lengths)
            if not isinstance(item, int):
                shape.append(len(range(length)[item or slice(None)]))
        return TensorSpec(x.dtype, tuple(shape))

    def view(self, x: Array, shape: Shape) -> Array:
        return window(x, self.items)


class FlatIndex(Primitive):
    """Checks an index tensor for each of some axes, and gives row-major positions among those."""

    inputs = (Input("tensors", "The indices.", INTEGERS, own_dtype=True, strided=True),)

    axes: tuple[int, ...]
    lengths: tuple[int, ...]
    # Whether a negative index counts from the end, or is refused.
    from_end: bool = True

    def infer(self, *indices: TensorSpec) -> TensorSpec:
        shapes = [index.shape for index in indices]
        try:
            return TensorSpec(INT64, np.broadcast_shapes(*shapes))
        except ValueError:
            detail = f"Index tensors of the shapes {[*map(list, shapes)]} do not broadcast."
            raise TensorwireError("SHAPE_MISMATCH", detail) from None

    def lower(self, *indices: TensorSpec) -> Kernel:
        fill = functools.partial(scattering.flatten_indices, self.axes, self.lengths, self.from_end)
        return tiled_kernel(fill, self.infer(*indices).size)


class _Change(Primitive):
    overwrites = True

    # From the whole tensor to the part that changes, which is not empty.
    lenses: SkipValidation[tuple[Lens, ...]]

    def infer(self, x: TensorSpec, *others: TensorSpec) -> TensorSpec:
        return x


class Assign(_Change):
    """Writes values that broadcast to the part."""

    inputs = (_TARGET, _VALUES)

    def lower(self, x: TensorSpec, values: TensorSpec) -> Kernel:
        part = functools.partial(look_through, self.lenses)
        return Kernel(lambda job, out, values: scattering.assign(job, part(out), values))


class Scatter(_Change):
    """Writes rows at flat positions among the part's first `axes` axes. The last write wins."""

    inputs = (_TARGET, _VALUES, Input("positions", "Checked already.", (INT64,), own_dtype=True))

    axes: int

    def lower(self, x: TensorSpec, values: TensorSpec, positions: TensorSpec) -> Kernel:
        part, axes = functools.partial(look_through, self.lenses), self.axes
        return tiled_kernel(
            lambda job, out, *inputs: scattering.scatter(job, part(out), axes, *inputs), values.size
        )


class Windows(View):
    """Every window of some lengths along some axes, as NumPy's `sliding_window_view` gives them."""

    inputs = (Input("x", "The tensor.", strided=True),)

    lengths: tuple[int, ...]
    axes: tuple[int, ...]

    def infer(self, x: TensorSpec) -> TensorSpec:
        windows = dict(zip(self.axes, self.lengths, strict=False))
        fit = all(0 < length <= x.shape[axis] for axis, length in windows.items())
        if not fit or len(self.lengths) != len(self.axes):
            detail = (
                "A window needs a length for each of its axes, from 1 to that of the axis, and "
                f"{operand('x')} has shape {list(x.shape)}."
            )
            raise TensorwireError("SHAPE_MISMATCH", detail)
        counts = (length - windows.get(axis, 1) + 1 for axis, length in enumerate(x.shape))
        return TensorSpec(x.dtype, (*counts, *self.lengths))

    def view(self, x: Array, shape: Shape) -> Array:
        strides = (*x.strides, *(x.strides[axis] for axis in self.axes))
        # As bytes, since `as_strided` does not know bfloat16.
        return as_strided(x.view(f"V{x.itemsize}"), shape, strides).view(x.dtype)
