from pydantic import Field

from tensorwire.core.shapes import resolve_axes
from tensorwire.errors import TensorwireError
from tensorwire.graph.validation import IntList
from tensorwire.ops.base import Input, Op, Operand, Plan, example_tensor


class Transpose(Op):
    """Reorder a tensor's axes.

    Axis `i` of the result is axis `perm[i]` of `x`. A short, long or repeating `perm` is refused.
    """

    name = "transpose"
    inputs = (Input("x", "The tensor.", strided=True),)
    example = {"x": example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6]), "perm": [1, 0]}
    errors = ("INVALID_AXIS",)

    perm: IntList | None = Field(
        None, description="Every axis once; may be negative. Left out or empty: reverse the axes."
    )

    def plan(self, x: Operand) -> Plan:
        rank = len(x.shape)
        if self.perm and len(self.perm) != rank:
            raise TensorwireError(
                "INVALID_AXIS",
                f"perm has length {len(self.perm)} but x has rank {rank}; name every axis once.",
                "/perm",
                {"expected": rank, "got": len(self.perm)},
            )
        perm = resolve_axes(self.perm, rank, "/perm") if self.perm else range(rank)[::-1]
        shape = tuple(x.shape[axis] for axis in perm)
        # Not a view: whatever read it next would walk memory in the slowest order.
        return Plan(x.dtype, shape, lambda job, out, x: job.copy(out, x.transpose(perm)))
