"""How a row of `table.py` becomes an op."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Fusable, Input, Untyped
from tensorwire.ops.promotion.rules import same_dtype
from tensorwire.ops.shape_rules import broadcast

# The values of `x`, or of `a` and `b`.
Example = tuple[dict[str, Any], ...]


class Row(NamedTuple):
    manual: str
    example: Example
    dtypes: tuple[DType, ...]
    # The result's dtype, from the operands'.
    gives: Callable[[DType], DType] = same_dtype
    untyped: Untyped = Untyped.OPERAND
    errors: tuple[str, ...] = ()
    # The dtypes whose elements it leaves as they are.
    keeps: tuple[DType, ...] = ()


class Elementwise(Fusable):
    row: ClassVar[Row]

    def infer(self, a: TensorSpec, b: TensorSpec | None = None) -> TensorSpec:
        shape = a.shape if b is None else broadcast(self.label(), a.shape, b.shape)
        return TensorSpec(self.row.gives(a.dtype), shape)

    def changes_nothing(self, x: TensorSpec, *_: TensorSpec) -> bool:
        return x.dtype in self.row.keeps


def attributes_of(row: Row) -> dict[str, Any]:
    """What the op contract asks of a class."""
    inputs: tuple[Input, ...] = (Input("x", "The tensor.", row.dtypes, strided=True),)
    errors = row.errors
    if len(row.example) == 2:
        right = "The right operand; the two broadcast against each other."
        inputs = (
            Input("a", "The left operand.", row.dtypes, strided=True),
            Input("b", right, row.dtypes, strided=True),
        )
        errors = ("DTYPE_MISMATCH", "SHAPE_MISMATCH", *errors)
    return {
        "__doc__": row.manual,
        "inputs": inputs,
        "example": {each.name: value for each, value in zip(inputs, row.example, strict=True)},
        "untyped": row.untyped,
        "errors": errors,
    }


def declare(name: str, row: Row) -> type[Elementwise]:
    attributes = {"__module__": __name__, "name": name, "row": row, **attributes_of(row)}
    return type(name.title().replace("_", ""), (Elementwise,), attributes)
