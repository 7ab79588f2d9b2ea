"""The parts of NumPy's indexing, from which programs build it. None is served by itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensorwire.core.arrays import Array, phantom
from tensorwire.core.dtypes import INT64, INTEGERS, WITH_TEXT
from tensorwire.core.shapes import Box, Shape, TensorSpec
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Primitive, View

_TARGET = Input("x", "The tensor to change.", WITH_TEXT, strided=True)
_VALUES = Input("values", "The new elements.", WITH_TEXT, strided=True)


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

    inputs = (Input("x", "The tensor.", WITH_TEXT, strided=True),)

    items: tuple[Any, ...]

    def infer(self, x: TensorSpec) -> TensorSpec:
        lengths, shape = iter(x.shape), []
        for item in self.items:
            length = 1 if item is None else next(lengths)
            if not isinstance(item, int):
                shape.append(len(range(length)[item or slice(None)]))
        return TensorSpec(x.dtype, tuple(shape))

    def view(self, x: Array, shape: Shape) -> Array:
        return self.quick_view(x)

    def quick_view(self, x: Array) -> Array:
        # With `...`, even one element is a view.
        part: Array = x[*self.items, ...]
        return part


class Strided(View):
    """Any view of a tensor in C order, by where its elements lie. All counts are in elements."""

    inputs = (Input("x", "The tensor.", WITH_TEXT),)

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, self.shape)

    def view(self, x: Array, shape: Shape) -> Array:
        if 0 in shape:
            return np.empty(shape, x.dtype)
        strides = [x.itemsize * n for n in self.strides]
        return np.ndarray(shape, x.dtype, x.reshape(-1), x.itemsize * self.offset, strides)

    def moved_to(self, offset: int) -> "Strided":
        """A loop can make thousands, so this skips the checks of parameters."""
        moved = object.__new__(Strided)
        moved.__dict__.update(offset=offset, shape=self.shape, strides=self.strides)
        return moved

    def at_offsets(self, x: Array, offsets: Array) -> Array:
        """A stack of what it would show at each of them."""
        first, shape = int(offsets.min()), (int(np.ptp(offsets)) + 1, *self.shape)
        every = Strided(offset=first, shape=shape, strides=(1, *self.strides))
        return every.view(x, shape)[offsets - first]  # type: ignore[no-any-return]


def merged_lenses(lenses: Sequence[Lens], whole: TensorSpec) -> tuple[Lens, ...]:
    """One lens that gives what all of them give."""
    shape, size = lenses[-1].shape, whole.dtype.itemsize
    if 0 in shape:
        return (Lens(Strided(offset=0, shape=shape, strides=(0,) * len(shape)), shape),)
    seen = look_through(lenses, source := phantom(*whole))
    offset = (seen.ctypes.data - source.ctypes.data) // size
    strides = tuple(stride // size for stride in seen.strides)
    return (Lens(Strided(offset=offset, shape=shape, strides=strides), shape),)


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


class _Change(Primitive):
    overwrites = True

    # From the whole tensor to the part that changes, which is not empty.
    lenses: tuple[Lens, ...]

    def infer(self, x: TensorSpec, *others: TensorSpec) -> TensorSpec:
        return x


class Assign(_Change):
    """Writes values that broadcast to the part."""

    inputs = (_TARGET, _VALUES)

    def written_box(self, x: TensorSpec, values: TensorSpec) -> Box | None:
        if len(self.lenses) != 1 or self.lenses[0].shape != values.shape:
            return None
        view = self.lenses[0].op
        if not (isinstance(view, Subscript) and all(isinstance(i, slice) for i in view.items)):
            return None
        ranges = [range(n)[item] for n, item in zip(x.shape, view.items, strict=True)]
        is_box = all(each.step == 1 for each in ranges)
        return tuple(slice(each.start, each.stop) for each in ranges) if is_box else None


class Scatter(_Change):
    """Writes rows at flat positions among the part's first `axes` axes. The last write wins."""

    inputs = (_TARGET, _VALUES, Input("positions", "Checked already.", (INT64,), own_dtype=True))

    axes: int
    # No position comes twice, so their order does not matter.
    is_distinct: bool = False


class ScatterWith(Scatter):
    """Combines rows with those that are there, as a ufunc's `at` does. Every write counts.

    The positions are not yet checked, and may count from the end.
    """

    ufunc: str


class Windows(View):
    """Every window of some lengths along some axes, as NumPy's `sliding_window_view` gives them."""

    inputs = (Input("x", "The tensor.", WITH_TEXT, strided=True),)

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
