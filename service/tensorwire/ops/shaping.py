"""Ops that pick, repeat or surround elements without changing them."""

import math

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import INT64, INTEGERS
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.shapes import Box, resolve_axes, resolve_axis, unravel
from tensorwire.errors import TensorwireError
from tensorwire.graph.fields import invalid_request
from tensorwire.graph.validation import Int, IntList, Number
from tensorwire.ops.base import Input, Op, Operand, Plan, example_tensor, shape_mismatch, tiled_plan
from tensorwire.ops.scalars import exact_scalar

_MATRIX = example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6])


def _refuse_negative(name: str, values: list[int]) -> None:
    for position, value in enumerate(values):
        if value < 0:
            detail = f"{name}[{position}] is {value}; it must be 0 or more."
            raise invalid_request(detail, f"/{name}/{position}")


class Reshape(Op):
    """Give the same elements, in row-major order, another shape."""

    name = "reshape"
    inputs = (Input("x", "The tensor."),)
    example = {"x": _MATRIX, "shape": [3, -1]}
    errors = ("SHAPE_MISMATCH",)

    shape: IntList = Field(description="The new shape. One -1 stands for whatever length fits.")

    def plan(self, x: Operand) -> Plan:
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
        return Plan(x.dtype, shape, view=lambda x: x.reshape(shape), view_is_contiguous=True)


class Slice(Op):
    """Take a range of positions along some axes.

    Python's rules hold: negative positions count from the end, and a range that reaches past an end
    is cut to fit. To step back through position 0, give a stop before the beginning.
    """

    name = "slice"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": _MATRIX, "starts": [1], "stops": [3], "axes": [1]}
    errors = ("INVALID_AXIS",)

    starts: IntList = Field(description="The first position on each axis.")
    stops: IntList = Field(description="The position on each axis at which to stop, not included.")
    axes: IntList | None = Field(None, description="The axes. Left out: the first few.")
    steps: IntList | None = Field(None, description="The step on each axis, not 0. Left out: 1.")

    def plan(self, x: Operand) -> Plan:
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
        axes = resolve_axes(
            self.axes or range(count), len(x.shape), "/axes" if self.axes else "/starts"
        )
        index = [slice(None)] * len(x.shape)
        for axis, *bounds in zip(
            axes, self.starts, self.stops, self.steps or [1] * count, strict=True
        ):
            index[axis] = slice(*bounds)
        ranges = [range(length)[part] for length, part in zip(x.shape, index, strict=True)]
        shape = tuple(map(len, ranges))
        first_long = next((axis for axis, length in enumerate(shape) if length > 1), len(shape))
        in_one_piece = shape[first_long + 1 :] == x.shape[first_long + 1 :] and all(
            taken.step == 1 or len(taken) == 1 for taken in ranges
        )
        return Plan(
            x.dtype,
            shape,
            view=lambda x: window(x, index),
            view_is_contiguous=x.contiguous and in_one_piece,
        )


class Gather(Op):
    """Pick positions along an axis, as NumPy's `take` does.

    The axis is replaced by the shape of `indices`. Negative indices count from the end.
    """

    name = "gather"
    inputs = (
        Input("x", "The tensor."),
        Input("indices", "The positions, in any shape.", INTEGERS, indices=True),
    )
    example = {"x": _MATRIX, "indices": example_tensor("int64", [2], [2, 0]), "axis": 1}
    errors = ("INVALID_AXIS", "INDEX_OUT_OF_RANGE")

    axis: Int = Field(0, description="The axis to pick along; may be negative.")

    def plan(self, x: Operand, indices: Operand) -> Plan:
        axis = resolve_axis(self.axis, len(x.shape))
        before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]

        def check(job: Job, _x: Array, indices: Array) -> None:
            flat = indices.reshape(-1)

            def task(start: int, stop: int) -> None:
                outside = (flat[start:stop] < -length) | (flat[start:stop] >= length)
                if (first := first_true(outside)) is not None:
                    position, value = start + first, int(flat[start + first])
                    where = unravel(position, indices.shape)
                    detail = (
                        f"indices{where or ''} is {value}, but axis {axis} has length {length}."
                    )
                    context = {"index": where, "position": position, "got": value, "length": length}
                    raise TensorwireError("INDEX_OUT_OF_RANGE", detail, "/indices", context)

            job.split_range(flat.size, TILE_ELEMENTS, task)

        def fill(job: Job, out: Array, x: Array, indices: Array) -> None:
            check(job, x, indices)
            source = x.reshape(math.prod(before), length, -1).view(f"u{x.itemsize}")
            target = out.reshape(len(source), indices.size, -1).view(source.dtype)

            def task(box: Box) -> None:
                picks = indices.reshape(-1)[box[1]].astype(INT64)
                if picks.size == 1:
                    target[box] = source[box[0], picks[0], None, box[2]]
                else:
                    np.take(source[box[0]], picks, axis=1, out=target[box], mode="wrap")

            job.split_tiles(target.shape, task)

        plan = tiled_plan(x.dtype, (*before, *indices.shape, *after), fill)
        return plan._replace(check_if_empty=check)


class Tile(Op):
    """Repeat a whole tensor along each axis.

    As in NumPy, the shorter of `repeats` and the shape of `x` is filled up with leading ones.
    """

    name = "tile"
    inputs = (Input("x", "The tensor."),)
    example = {"x": _MATRIX, "repeats": [2, 1]}

    repeats: IntList = Field(description="The number of copies along each axis.")

    def plan(self, x: Operand) -> Plan:
        _refuse_negative("repeats", self.repeats)
        rank = max(len(x.shape), len(self.repeats))
        repeats, lengths = (
            (1,) * (rank - len(some)) + (*some,) for some in (self.repeats, x.shape)
        )
        pairs = list(zip(repeats, lengths, strict=True))

        def fill(job: Job, out: Array, x: Array) -> None:
            target = out.reshape([size for pair in pairs for size in pair])
            source = x.reshape([size for length in lengths for size in (1, length)])
            job.copy(target, np.broadcast_to(source, target.shape))

        return Plan(x.dtype, tuple(count * length for count, length in pairs), fill)


class Pad(Op):
    """Surround a tensor with a constant."""

    name = "pad"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": _MATRIX, "before": [1, 0], "after": [0, 2]}
    errors = ("SHAPE_MISMATCH",)

    before: IntList = Field(description="The padding at the start of each axis.")
    after: IntList = Field(description="The padding at the end of each axis.")
    value: Number = Field(0, description="The constant, which the dtype must be able to hold.")

    def plan(self, x: Operand) -> Plan:
        for name, widths in (("before", self.before), ("after", self.after)):
            if len(widths) != len(x.shape):
                detail = f"{name} has {len(widths)} entries, but x has {len(x.shape)} axes to pad."
                raise shape_mismatch(detail, f"/{name}", expected=len(x.shape), got=len(widths))
            _refuse_negative(name, widths)
        value = exact_scalar(self.value, x.dtype, "value")

        def fill(job: Job, out: Array, x: Array) -> None:
            for axis, (start, length) in enumerate(zip(self.before, x.shape, strict=True)):
                *borders, out = (
                    out[*[slice(None)] * axis, part]
                    for part in (
                        slice(start),
                        slice(start + length, None),
                        slice(start, start + length),
                    )
                )
                for border in borders:
                    job.copy(border, np.broadcast_to(value, border.shape))
            job.copy(out, x)

        return Plan(
            x.dtype, tuple(map(sum, zip(self.before, x.shape, self.after, strict=True))), fill
        )
