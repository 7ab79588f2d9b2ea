"""Ops that make a tensor from parameters alone."""

import functools
import math

import numpy as np
from pydantic import Field

from tensorwire.core.dtypes import (
    ALL_DTYPES,
    BOOL,
    COMPLEXES,
    FLOAT64,
    FLOATS,
    INT64,
    INTEGERS,
    NUMBERS,
    UINT64,
    DType,
    is_float,
    list_dtypes,
    parse_dtype,
)
from tensorwire.core.shapes import Shape, TensorSpec, check_shape
from tensorwire.cpu.kernels.copy.bands import fill_band
from tensorwire.cpu.kernels.ranges import fill_frequencies, fill_linspace, fill_range
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Kernel, Op, Primitive
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.rules import check_at_least, tiled_kernel
from tensorwire.ops.scalars import as_float, exact_scalar, is_fraction
from tensorwire.ops.shapes.views import Expand
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, IntList, Number


def _check_finite(op: Op) -> None:
    for name, value in op:
        if isinstance(value, int | float) and not math.isfinite(as_float(value)):
            raise invalid_request(f"{name} must be a finite number.", f"/{name}")


def _counting_dtype(op: Op, name: str, supported: tuple[DType, ...]) -> DType:
    dtype = parse_dtype(name, "/dtype")
    if dtype not in supported:
        detail = f"{op.name} cannot count in {dtype.name}; use one of {list_dtypes(supported)}."
        raise TensorwireError("UNSUPPORTED_DTYPE", detail, "/dtype")
    return dtype


def zeros(tracer: Tracer, shape: Shape, dtype: DType) -> Value:
    return tracer.apply(Full(shape=list(shape), fill_value=0, dtype=dtype.name))


class Arange(Primitive):
    """Count from `start` up to `stop`, which is not included.

    Given only one of the two, it counts from 0 to that. The result is `int64` if all three numbers
    are written as integers, and otherwise `float64`. Its length is that of NumPy's `arange`.
    """

    name = "arange"
    example = {"start": 0, "stop": 10, "step": 2}

    start: Number | None = Field(None, description="The first value. Left out: 0.")
    stop: Number | None = Field(None, description="The value to stop before.")
    step: Number = Field(1, description="The distance between values, not 0; may be negative.")
    dtype: str | None = Field(None, description=f"The result's: one of {list_dtypes(NUMBERS)}.")

    def _bounds(self) -> tuple[float, float, float]:
        given = [bound for bound in (self.start, self.stop) if bound is not None]
        if not given:
            raise invalid_request("arange needs stop; add it.", "/stop")
        _check_finite(self)
        if not self.step:
            raise invalid_request("step cannot be 0.", "/step")
        return given[0] if len(given) == 2 else 0, given[-1], self.step

    def infer(self) -> TensorSpec:
        start, stop, step = bounds = self._bounds()
        whole = all(isinstance(bound, int) for bound in bounds)
        dtype = INT64 if whole else FLOAT64
        if self.dtype is not None:
            dtype = _counting_dtype(self, self.dtype, NUMBERS)
        if not is_float(dtype) and (is_fraction(start) or is_fraction(step)):
            detail = f"In {dtype.name}, start and step must be whole numbers."
            raise invalid_request(detail, "/start" if is_fraction(start) else "/step")
        count = -((start - stop) // step) if whole else np.ceil((stop - start) / step)
        length = int(min(max(count, 0), 2**62))
        if length:
            first, distance = (start, step) if is_float(dtype) else (int(start), int(step))
            exact_scalar(first, dtype, "start")
            exact_scalar(first + (length - 1) * distance if length < 2**62 else 0, dtype, "stop")
        return TensorSpec(dtype, (length,))

    def lower(self) -> Kernel:
        start, _, step = self._bounds()
        return tiled_kernel(functools.partial(fill_range, start, step), self.infer().size)


class Full(Composite):
    """Make a tensor whose elements all have one value.

    With no `dtype`, the result is `bool`, `int64` or `float64`, as the value is written.
    """

    name = "full"
    example = {"shape": [2, 3], "fill_value": 7}

    shape: IntList = Field(description="The result's shape.")
    fill_value: Number = Field(description="The value, which the dtype must be able to hold.")
    dtype: str | None = Field(None, description=f"The result's: one of {list_dtypes(ALL_DTYPES)}.")

    def _dtype(self) -> DType:
        if self.dtype is not None:
            return parse_dtype(self.dtype, "/dtype")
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
        return TensorSpec(parse_dtype(self.dtype, "/dtype"), (self.rows, self.columns))

    def lower(self) -> Kernel:
        spec = self.infer()
        return Kernel(
            functools.partial(fill_band, self.lowest, self.highest),
            scratch_bytes=sum(spec.shape) * spec.dtype.itemsize if spec.size else 0,
        )


class Eye(Composite):
    """Make a matrix with ones on a diagonal, and zeros elsewhere."""

    name = "eye"
    example = {"n_rows": 3}

    n_rows: Int = Field(description="The number of rows.")
    n_cols: Int | None = Field(None, description="The number of columns. Left out: `n_rows`.")
    k: Int = Field(0, description="How far above the main diagonal; below it if negative.")
    dtype: str = Field("float64", description=f"The result's: one of {list_dtypes(ALL_DTYPES)}.")

    def trace(self, tracer: Tracer) -> Value:
        rows, columns = self.n_rows, self.n_rows if self.n_cols is None else self.n_cols
        check_at_least(0, rows, "/n_rows")
        check_at_least(0, columns, "/n_cols")
        band = Band(rows=rows, columns=columns, lowest=self.k, highest=self.k, dtype=self.dtype)
        return tracer.apply(band)


class Linspace(Primitive):
    """Make `num` evenly spaced values from `start` to `stop`.

    They are computed in `float64`, and the ends are exact. In an integer dtype each is then rounded
    down, and the ends may be no larger than 2^53.
    """

    name = "linspace"
    example = {"start": 0, "stop": 1, "num": 5}

    start: Number = Field(description="The first value.")
    stop: Number = Field(description="The last value, if `endpoint` is true.")
    num: Int = Field(description="The number of values.")
    endpoint: bool = Field(True, description="False: end one step short of `stop`.")
    dtype: str = Field("float64", description="The result's: any but `bool`.")

    def infer(self) -> TensorSpec:
        dtype = _counting_dtype(self, self.dtype, NUMBERS + COMPLEXES)
        check_at_least(0, self.num, "/num")
        _check_finite(self)
        last = self.stop
        if self.num and not self.endpoint:
            last = self.start / self.num + (self.stop - self.stop / self.num)
        for name, end in (("start", self.start), ("stop", last))[: self.num]:
            if dtype in INTEGERS and abs(end) > 2**53:
                detail = f"{name} is past 2^53, where float64 would round the values; use arange."
                raise invalid_request(detail, f"/{name}")
            # An end below 1 fits any float dtype, if only as 0.
            if dtype in INTEGERS or abs(end) > 1:
                exact_scalar(math.floor(end) if dtype in INTEGERS else end, dtype, name)
        return TensorSpec(dtype, (self.num,))

    def lower(self) -> Kernel:
        fill = functools.partial(fill_linspace, float(self.start), float(self.stop), self.endpoint)
        return tiled_kernel(fill, self.num)


class _Frequencies(Primitive):
    example = {"n": 8, "d": 0.125}
    errors = ("NUMERIC_OVERFLOW",)

    n: Int = Field(description="The number of samples, 1 or more.")
    d: Number = Field(1, description="The distance between samples, not 0.")
    dtype: str = Field("float64", description=f"The result's: one of {list_dtypes(FLOATS)}.")

    def _counts(self) -> tuple[int, int]:
        """The number of frequencies, and the position of the first negative one."""
        raise NotImplementedError

    def infer(self) -> TensorSpec:
        check_at_least(1, self.n, "/n")
        _check_finite(self)
        if not self.d or math.isinf(self.n // 2 / self.n / self.d):
            raise invalid_request("d cannot be 0, or so small that 1 / d overflows.", "/d")
        return TensorSpec(_counting_dtype(self, self.dtype, FLOATS), self._counts()[:1])

    def lower(self) -> Kernel:
        count, first_negative = self._counts()
        fill = functools.partial(fill_frequencies, self.n, float(self.d), first_negative)
        return tiled_kernel(fill, count)


class Fftfreq(_Frequencies):
    """List the frequency of each term of a Fourier transform.

    There are `n`, in cycles for each unit of `d`: 0, the positive ones, and then the negative ones.
    """

    name = "fftfreq"

    def _counts(self) -> tuple[int, int]:
        return self.n, (self.n + 1) // 2


class Rfftfreq(_Frequencies):
    """List the frequency of each term of a Fourier transform of real samples.

    There are `n // 2 + 1`, in cycles for each unit of `d`, from 0 up.
    """

    name = "rfftfreq"

    def _counts(self) -> tuple[int, int]:
        return self.n // 2 + 1, self.n + 1
