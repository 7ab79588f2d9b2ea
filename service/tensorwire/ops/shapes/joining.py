"""Ops that join several tensors into one."""

from tensorwire.core.dtypes import WITH_TEXT
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.request.validation import Int


def _check_alike(action: str, tensors: tuple[TensorSpec, ...], except_axis: int | None) -> None:
    first = tensors[0].shape
    for index, tensor in enumerate(tensors):
        if tensor.shape == first:
            continue
        shapes = (
            f"{action}: {operand(f'tensors[{index}]')} has shape {list(tensor.shape)} but "
            f"{operand('tensors[0]')} has"
        )
        pointer = f"/tensors/{index}"
        if len(tensor.shape) != len(first):
            detail = f"{shapes} {list(first)}; they must have the same rank."
            raise shape_mismatch(detail, pointer, expected=len(first), got=len(tensor.shape))
        for axis, (expected, got) in enumerate(zip(first, tensor.shape, strict=True)):
            if expected != got and axis != except_axis:
                detail = f"{shapes} {list(first)}; they must agree on axis {axis}."
                raise shape_mismatch(detail, pointer, axis=axis, expected=expected, got=got)


class Concat(Primitive):
    """Join tensors along an existing axis.

    They must have one dtype and rank, and agree on every other axis. Dtypes are never promoted.
    """

    name = "concat"
    inputs = (Input("tensors", "One or more tensors, of rank 1 or more.", WITH_TEXT, strided=True),)
    example = {
        "tensors": [
            example_tensor("float32", [2, 2], [1, 2, 3, 4]),
            example_tensor("float32", [2, 1], [5, 6]),
        ],
        "axis": 1,
    }
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", "INVALID_AXIS")

    axis: Int = parameter("The axis to join along; may be negative.", default=0)

    def infer(self, *tensors: TensorSpec) -> TensorSpec:
        first = tensors[0]
        if not first.shape:
            detail = (
                f"concat needs tensors of rank 1 or more, but {operand('tensors[0]')} is a "
                "scalar; use stack."
            )
            raise shape_mismatch(detail, "/tensors/0")
        axis = resolve_axis(self.axis, len(first.shape))
        _check_alike(f"concat along axis {axis}", tensors, axis)
        length = sum(tensor.shape[axis] for tensor in tensors)
        shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
        return TensorSpec(first.dtype, shape)


class Grid(Primitive):
    """For each line, a tensor with an axis for each line, which has that line along its own."""

    inputs = (Input("tensors", "Vectors of one dtype."),)

    def infer(self, *tensors: TensorSpec) -> TensorSpec:
        return TensorSpec(tensors[0].dtype, (len(tensors), *[line.size for line in tensors]))


class Stack(Primitive):
    """Join tensors of one shape and dtype along a new axis."""

    name = "stack"
    inputs = (Input("tensors", "One or more tensors.", WITH_TEXT),)
    example = {
        "tensors": [example_tensor("float32", [2], [1, 2]), example_tensor("float32", [2], [3, 4])],
        "axis": 1,
    }
    errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", "INVALID_AXIS")

    axis: Int = parameter("The new axis's place in the result; may be negative.", default=0)

    def infer(self, *tensors: TensorSpec) -> TensorSpec:
        first = tensors[0]
        axis = resolve_axis(self.axis, len(first.shape) + 1)
        _check_alike("stack", tensors, None)
        return TensorSpec(first.dtype, (*first.shape[:axis], len(tensors), *first.shape[axis:]))
