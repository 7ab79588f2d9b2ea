"""How a row of `elementwise_table.py` becomes an op."""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import (
    BOOL,
    COMPLEXES,
    FLOAT64,
    FLOATS,
    INTEGERS,
    DType,
    is_complex,
    is_float,
    real_dtype,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.elementwise import complex_numbers
from tensorwire.cpu.kernels.elementwise.casts import round_to, widen
from tensorwire.ir.op import Input, Kernel, Untyped
from tensorwire.ops.chains import Fusable
from tensorwire.ops.rules import broadcast, tiled_kernel

Formula = Callable[..., Elements]
# The values of `x`, or of `a` and `b`.
Example = tuple[dict[str, Any], ...]


class Gives(enum.Enum):
    """The result's dtype."""

    SAME = enum.auto()
    # float64 for integers, which the formula for floats then gets.
    FLOAT = enum.auto()
    BOOL = enum.auto()
    # For complex numbers, the dtype of their parts.
    REAL = enum.auto()


class Row(NamedTuple):
    """An op takes the kinds of dtype for which it has a formula."""

    manual: str
    example: Example
    gives: Gives
    floats: Formula | None = None
    integers: Formula | None = None
    complexes: Callable[..., Array] | None = None
    # The formula for integers serves for `bool` too.
    bools: bool = False
    # The formula for floats takes and gives a half's own bits, and is told the dtype.
    on_bits: bool = False
    untyped: Untyped = Untyped.OPERAND
    errors: tuple[str, ...] = ()

    @property
    def dtypes(self) -> tuple[DType, ...]:
        integers = self.integers or self.gives is Gives.FLOAT
        kinds = ((BOOL,), self.bools), (INTEGERS, integers), (FLOATS, self.floats)
        return tuple(
            d for dtypes, has in (*kinds, (COMPLEXES, self.complexes)) if has for d in dtypes
        )


def unchanged(x: Any, *_: Any) -> Any:
    return x


class Elementwise(Fusable):
    row: ClassVar[Row]

    def infer(self, *specs: TensorSpec) -> TensorSpec:
        shapes = [spec.shape for spec in specs]
        shape = broadcast(self.label(), shapes[0], shapes[1]) if len(specs) > 1 else shapes[0]
        return TensorSpec(self._result_dtype(specs[0].dtype), shape)

    def _result_dtype(self, dtype: DType) -> DType:
        if self.row.gives is Gives.FLOAT and dtype.kind in "biu":
            return FLOAT64
        if self.row.gives is Gives.BOOL:
            return BOOL
        return real_dtype(dtype) if self.row.gives is Gives.REAL else dtype

    def changes_nothing(self, *specs: TensorSpec) -> bool:
        dtype, row = specs[0].dtype, self.row
        formula = (
            row.complexes if is_complex(dtype) else row.floats if is_float(dtype) else row.integers
        )
        return formula is unchanged

    def record(self, specs: Sequence[TensorSpec], *values: Elements) -> Elements:
        row, given = self.row, specs[0].dtype
        dtype = self._result_dtype(given)
        if row.integers and not is_float(given):
            return row.integers(*values)
        assert row.floats
        if not is_float(given):
            values, given = tuple(x.convert(FLOAT64) for x in values), FLOAT64
        if row.on_bits:
            return row.floats(*values, given)
        result = row.floats(*(widen(x, given) for x in values))
        return result if dtype == BOOL else round_to(result, dtype)

    def lower_apart(self, *specs: TensorSpec) -> Kernel:
        assert self.row.complexes
        fill = functools.partial(complex_numbers.fill, self.row.complexes)
        return tiled_kernel(fill, self.infer(*specs).size)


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
