"""Products of two tensors."""

import functools
import itertools
import math
from typing import Any, ClassVar

from pydantic import Field

from tensorwire.core.dtypes import COMPLEXES, NUMBERS, is_float
from tensorwire.core.shapes import Shape, TensorSpec, check_shape, resolve_axes, resolve_axis
from tensorwire.cpu.kernels.linalg import cross
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.op import Input, Kernel, Primitive, Untyped
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import apply_named, conjugate, reshaped
from tensorwire.ops.products.contraction import Labelled, arranged, contract
from tensorwire.ops.products.pairing import Labels
from tensorwire.ops.rules import broadcast, example_tensor, shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, IntList

_VECTOR_AXIS = "The axis of each tensor along which the vectors lie; may be negative."
_VECTORS: dict[str, Any] = {
    "a": example_tensor("float32", [3], [1, 2, 3]),
    "b": example_tensor("float32", [3], [4, 5, 6]),
}
_ERRORS = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", "NUMERIC_OVERFLOW")


def _numbered(prefix: str, rank: int) -> Labels:
    """Labels counted from the right, which is how axes broadcast."""
    return tuple(f"{prefix}{axis}" for axis in range(-rank, 0))


def _check_summed(op: str, a: Shape, b: Shape, axis_a: int, axis_b: int) -> None:
    if a[axis_a] != b[axis_b]:
        detail = (
            f"{op}: {operand('a')} has shape {list(a)} and {operand('b')} has {list(b)}; axis "
            f"{axis_a} of {operand('a')} and axis {axis_b} of {operand('b')} are summed over "
            "together, so they must have one length."
        )
        raise shape_mismatch(detail, "/b", axis=axis_b, expected=a[axis_a], got=b[axis_b])


def _vector_axes(op: str, a: Shape, b: Shape, axis: int) -> tuple[int, int, Shape]:
    """Where each tensor has its vectors, and the shape to which their other axes broadcast."""
    in_a, in_b = resolve_axis(axis, len(a)), resolve_axis(axis, len(b))
    others = a[:in_a] + a[in_a + 1 :], b[:in_b] + b[in_b + 1 :]
    return in_a, in_b, broadcast(op, *others, "batch shapes")


class _OfTwo(Composite):
    inputs = (Input("a", "The left factor."), Input("b", "The right factor."))
    example = _VECTORS
    errors: ClassVar[tuple[str, ...]] = _ERRORS
    untyped = Untyped.FACTOR


class Tensordot(_OfTwo):
    """Multiply two tensors, and sum over pairs of their axes.

    The result has the other axes of `a`, and then those of `b`. Give `axes`, or both `axes_a` and
    `axes_b`. Dtypes and overflow are as in `matmul`.
    """

    name = "tensordot"
    example = _VECTORS | {"axes": 1}
    errors = (*_ERRORS, "INVALID_AXIS")

    axes: Int | None = Field(
        None, description="How many of the last axes of `a` meet the first of `b`. Left out: 2."
    )
    axes_a: IntList | None = Field(None, description="The axes of `a` to sum over.")
    axes_b: IntList | None = Field(None, description="The axis of `b` that meets each of those.")

    def _summed(self, rank_a: int, rank_b: int) -> tuple[Shape, Shape]:
        if self.axes_a is None and self.axes_b is None:
            count = 2 if self.axes is None else self.axes
            if not 0 <= count <= min(rank_a, rank_b):
                detail = (
                    f"tensordot cannot sum over {count} axes of tensors of ranks {rank_a} and "
                    f"{rank_b}; set axes to a count from 0 to {min(rank_a, rank_b)}."
                )
                raise TensorwireError("INVALID_AXIS", detail, "/axes")
            return tuple(range(rank_a - count, rank_a)), tuple(range(count))
        if self.axes is not None:
            raise invalid_request("Give axes, or axes_a and axes_b, but not both.", "/axes")
        if self.axes_a is None or self.axes_b is None or len(self.axes_a) != len(self.axes_b):
            pointer = "/axes_a" if self.axes_a is None else "/axes_b"
            raise invalid_request("axes_a and axes_b must name as many axes each.", pointer)
        in_a = resolve_axes(self.axes_a, rank_a, "/axes_a")
        return in_a, resolve_axes(self.axes_b, rank_b, "/axes_b")

    def trace(self, tracer: Tracer, a: Value, b: Value) -> Value:
        left, right = _numbered("a", len(a.shape)), list(_numbered("b", len(b.shape)))
        for axis_a, axis_b in zip(*self._summed(len(a.shape), len(b.shape)), strict=True):
            _check_summed(self.name, a.shape, b.shape, axis_a, axis_b)
            right[axis_b] = left[axis_a]
        output = tuple(label for label in (*left, *right) if (label in left) != (label in right))
        return contract(tracer, [Labelled(a, left), Labelled(b, tuple(right))], output)


class Vecdot(_OfTwo):
    """Take the dot product of each pair of vectors.

    The other axes broadcast, and a complex `a` is conjugated. Dtypes and overflow are as in
    `matmul`.
    """

    name = "vecdot"
    errors = (*_ERRORS, "INVALID_AXIS")

    axis: Int = Field(-1, description=_VECTOR_AXIS)

    def trace(self, tracer: Tracer, a: Value, b: Value) -> Value:
        axis_a, axis_b, batch = _vector_axes(self.name, a.shape, b.shape, self.axis)
        _check_summed(self.name, a.shape, b.shape, axis_a, axis_b)
        tensors = []
        for value, axis in ((conjugate(tracer, a), axis_a), (b, axis_b)):
            others = _numbered("batch", len(value.shape) - 1)
            tensors.append(Labelled(value, (*others[:axis], "depth", *others[axis:])))
        return contract(tracer, tensors, _numbered("batch", len(batch)))


def _all_products(tracer: Tracer, a: Value, b: Value, order: Labels, shape: Shape) -> Value:
    """Each element of `a` times each of `b`. `order` interleaves their `_numbered` axes."""
    tensors = [Labelled(v, _numbered(name, len(v.shape))) for name, v in (("a", a), ("b", b))]
    if not is_float(a.dtype) or 0 in check_shape(shape):
        return contract(tracer, tensors, order, shape)
    # Axes of length 1 could only take the product past the greatest rank.
    lengths = dict(zip(tensors[0].labels + tensors[1].labels, a.shape + b.shape, strict=True))
    labels = [label for label in order if lengths.get(label, 1) > 1]
    product = apply_named(tracer, "multiply", *(arranged(tracer, each, labels) for each in tensors))
    return reshaped(tracer, product, *shape)


class Outer(_OfTwo):
    """Multiply each element of one vector by each of another.

    A tensor of another rank is read as one row. Real floats follow IEEE 754; any other result that
    does not fit is refused.
    """

    name = "outer"
    untyped = Untyped.OPERAND

    def trace(self, tracer: Tracer, a: Value, b: Value) -> Value:
        a, b = (reshaped(tracer, value, value.spec.size) for value in (a, b))
        order = _numbered("a", 1) + _numbered("b", 1)
        return _all_products(tracer, a, b, order, a.shape + b.shape)


class Kron(_OfTwo):
    """Take the Kronecker product: a copy of `b` for each element of `a`, scaled by it.

    The shorter shape is filled up with leading ones. Real floats follow IEEE 754; any other result
    that does not fit is refused.
    """

    name = "kron"
    untyped = Untyped.OPERAND

    def trace(self, tracer: Tracer, a: Value, b: Value) -> Value:
        pairs = itertools.zip_longest(reversed(a.shape), reversed(b.shape), fillvalue=1)
        shape = tuple(map(math.prod, pairs))[::-1]
        axes = zip(_numbered("a", len(shape)), _numbered("b", len(shape)), strict=True)
        return _all_products(tracer, a, b, tuple(itertools.chain(*axes)), shape)


class Cross(Primitive):
    """Take the cross product of each pair of vectors of length 3.

    The other axes broadcast. Integers are exact, and a result that does not fit is refused.
    """

    name = "cross"
    inputs = tuple(
        each._replace(dtypes=NUMBERS + COMPLEXES, strided=True) for each in _OfTwo.inputs
    )
    example = _VECTORS
    errors = (*_ERRORS, "INVALID_AXIS")
    untyped = Untyped.FACTOR

    axis: Int = Field(-1, description=_VECTOR_AXIS)

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        *axes, batch = _vector_axes(self.name, a.shape, b.shape, self.axis)
        for name, shape, axis in zip("ab", (a.shape, b.shape), axes, strict=True):
            if shape[axis] != 3:
                detail = (
                    f"cross needs length 3 on axis {axis}, but {operand(name)} has shape "
                    f"{list(shape)}."
                )
                raise shape_mismatch(detail, f"/{name}", axis=axis, expected=3, got=shape[axis])
        axis = self.axis % (len(batch) + 1)
        return TensorSpec(a.dtype, (*batch[:axis], 3, *batch[axis:]))

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        count = self.infer(a, b).size // 3
        return Kernel(
            functools.partial(cross.fill_cross, self.axis),
            task_bytes=cross.VECTOR_BYTES * min(count, cross.TILE_VECTORS),
            tasks=2 * count // cross.TILE_VECTORS + 1,
            work=64 * count,
        )
