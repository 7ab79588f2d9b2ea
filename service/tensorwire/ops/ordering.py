"""Ops that put elements in order."""

import functools
from typing import Literal

from pydantic import Field

from tensorwire.core.dtypes import INT64, REALS
from tensorwire.core.shapes import TensorSpec, resolve_axis
from tensorwire.graph.op import Input, Kernel, Primitive
from tensorwire.graph.validation import Int
from tensorwire.kernels import ordering
from tensorwire.ops.rules import example_tensor, shape_mismatch


class TopK(Primitive):
    """Take the `k` largest or smallest elements along an axis, best first, and their positions.

    Equal elements keep their order, and NaN comes last in either mode.
    """

    name = "top_k"
    inputs = (Input("x", "The tensor.", REALS),)
    outputs = ("values", "indices")
    example = {"x": example_tensor("float32", [2, 3], [1, 5, 3, 6, 4, 6]), "k": 2}
    errors = ("INVALID_AXIS", "SHAPE_MISMATCH")

    k: Int = Field(description="How many to take, from 0 to the length of the axis.")
    axis: Int = Field(-1, description="The axis to work along; may be negative.")
    mode: Literal["largest", "smallest"] = Field("largest", description="Which end to take.")

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        axis = resolve_axis(self.axis, len(x.shape))
        if not 0 <= self.k <= x.shape[axis]:
            detail = f"k is {self.k}, but must be from 0 to {x.shape[axis]}, axis {axis}'s length."
            raise shape_mismatch(detail, "/k", axis=axis, expected=x.shape[axis], got=self.k)
        shape = (*x.shape[:axis], self.k, *x.shape[axis + 1 :])
        return TensorSpec(x.dtype, shape), TensorSpec(INT64, shape)

    def lower(self, x: TensorSpec) -> Kernel:
        axis = self.axis % len(x.shape)
        return Kernel(
            functools.partial(ordering.top_k, axis, self.mode == "largest"),
            task_bytes=ordering.task_bytes(x.size, x.shape[axis]),
            tasks=x.size // max(1, x.shape[axis]),
            work=64 * x.size,
        )
