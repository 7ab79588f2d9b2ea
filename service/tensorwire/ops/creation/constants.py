"""Ops that make a tensor of one value, or of zeros and ones."""

from tensorwire.core.dtypes import (
    ALL_DTYPES,
    BOOL,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    list_dtypes,
    parse_number_dtype,
)
from tensorwire.core.shapes import Shape, TensorSpec, check_shape
from tensorwire.ir.op import Primitive
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.scalars import check_at_least, exact_scalar
from tensorwire.ops.shapes.views import Expand
from tensorwire.request.validation import Int, Ints, Number


def zeros(tracer: Tracer, shape: Shape, dtype: DType) -> Value:
    return tracer.apply(Full(shape=list(shape), fill_value=0, dtype=dtype.name))


class Full(Composite):
    """Make a tensor whose elements all have one value.

    With no `dtype`, the result is `bool`, `int64` or `float64`, as the value is written.
    """

    name = "full"
    example = {"shape": [2, 3], "fill_value": 7}

    shape: Ints = parameter("The result's shape.")
    fill_value: Number = parameter("The value, which the dtype must be able to hold.")
    dtype: str | None = parameter(f"The result's: one of {list_dtypes(ALL_DTYPES)}.", default=None)

    def _dtype(self) -> DType:
        if self.dtype is not None:
            return parse_number_dtype(self.dtype, "/dtype")
        if isinstance(self.fill_value, bool):
            return BOOL
        if isinstance(self.fill_value, float) or not -(2**63) <= self.fill_value < 2**64:
            return FLOAT64
        return INT64 if self.fill_value < 2**63 else UINT64

    def trace(self, tracer: Tracer) -> Value:
        for axis, length in enumerate(self.shape):
            check_at_least(0, length, f"/shape/{axis}")
        check_shape(self.shape, "/shape")
        value = tracer.constant(exact_scalar(self.fill_value, self._dtype(), "fill_value"))
        return tracer.apply(Expand(shape=self.shape), value)


class Band(Primitive):
    """A matrix that is 1 on the diagonals from `lowest` to `highest`, and 0 elsewhere."""

    rows: int
    columns: int
    lowest: int
    highest: int
    dtype: str

    def infer(self) -> TensorSpec:
        return TensorSpec(parse_number_dtype(self.dtype, "/dtype"), (self.rows, self.columns))


class Eye(Composite):
    """Make a matrix with ones on a diagonal, and zeros elsewhere."""

    name = "eye"
    example = {"n_rows": 3}

    n_rows: Int = parameter("The number of rows.")
    n_cols: Int | None = parameter("The number of columns. Left out: `n_rows`.", default=None)
    k: Int = parameter("How far above the main diagonal; below it if negative.", default=0)
    dtype: str = parameter(f"The result's: one of {list_dtypes(ALL_DTYPES)}.", default="float64")

    def trace(self, tracer: Tracer) -> Value:
        rows, columns = self.n_rows, self.n_rows if self.n_cols is None else self.n_cols
        check_at_least(0, rows, "/n_rows")
        check_at_least(0, columns, "/n_cols")
        band = Band(rows=rows, columns=columns, lowest=self.k, highest=self.k, dtype=self.dtype)
        return tracer.apply(band)
