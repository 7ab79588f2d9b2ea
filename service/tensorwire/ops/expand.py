import math
from typing import Literal

import numpy as np
from pydantic import Field

from tensorwire.graph.validation import IntList
from tensorwire.ops.base import Input, Op, Operand, Plan, example_tensor, shape_mismatch


class Expand(Op):
    """Broadcast a tensor to a larger shape.

    The shapes are aligned from the right. In `exact` mode the result has exactly `shape`, and each
    dimension of `x` must equal it or be 1. `bidirectional` is ONNX's rule: a 1 in `shape` also
    gives way to the dimension of `x`, and `shape` may have fewer axes.
    """

    name = "expand"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": example_tensor("float32", [2, 1], [1, 2]), "shape": [2, 3]}
    errors = ("SHAPE_MISMATCH",)

    shape: IntList = Field(description="The result's shape; -1 keeps a dimension of `x`.")
    mode: Literal["exact", "bidirectional"] = Field("exact", description="How the shapes combine.")

    def plan(self, x: Operand) -> Plan:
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
        shape = tuple(lengths)
        unchanged = x.contiguous and math.prod(shape) == math.prod(x.shape) > 0
        if unchanged:
            return Plan(x.dtype, shape, view=lambda x: x.reshape(shape), view_is_contiguous=True)
        return Plan(x.dtype, shape, view=lambda x: np.broadcast_to(x, shape))
