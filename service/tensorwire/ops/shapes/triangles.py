"""Ops that keep one triangle of each matrix."""

from pydantic import Field

from tensorwire.ir.op import Input
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.creation.ranges import Band, zeros
from tensorwire.ops.elementwise.basic import Where
from tensorwire.ops.rules import check_matrices, example_tensor
from tensorwire.request.validation import Int


class _Triangle(Composite):
    inputs = (Input("x", "Matrices, of shape `[..., m, n]`."),)
    example = {"x": example_tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6])}
    errors = ("SHAPE_MISMATCH",)

    k: Int = Field(0, description="How far above the main diagonal; below it if negative.")

    def _diagonals(self, rows: int, columns: int) -> tuple[int, int]:
        """The lowest and the highest that are kept."""
        raise NotImplementedError

    def trace(self, tracer: Tracer, x: Value) -> Value:
        check_matrices(self.name, x.shape)
        if not x.spec.size:
            return x
        rows, columns = x.shape[-2:]
        lowest, highest = self._diagonals(rows, columns)
        kept = Band(rows=rows, columns=columns, lowest=lowest, highest=highest, dtype="bool")
        return tracer.apply(Where(), tracer.apply(kept), x, zeros(tracer, (), x.dtype))


class Tril(_Triangle):
    """Keep the elements on and below diagonal `k`, and set the others to 0."""

    name = "tril"

    def _diagonals(self, rows: int, columns: int) -> tuple[int, int]:
        return -rows, self.k


class Triu(_Triangle):
    """Keep the elements on and above diagonal `k`, and set the others to 0."""

    name = "triu"

    def _diagonals(self, rows: int, columns: int) -> tuple[int, int]:
        return self.k, columns
