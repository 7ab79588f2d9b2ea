"""Ops that make evenly spaced values."""

import math

import numpy as np

from tensorwire.core.dtypes import (
    COMPLEXES,
    FLOAT64,
    FLOATS,
    INT64,
    INTEGERS,
    NUMBERS,
    DType,
    is_float,
    list_dtypes,
    parse_number_dtype,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Op, Primitive
from tensorwire.ir.parameters import parameter
from tensorwire.ops.scalars import as_float, check_at_least, exact_scalar, is_fraction
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, Number


def _check_finite(op: Op) -> None:
    for name in op.parameters:
        value = getattr(op, name)
        if isinstance(value, int | float) and not math.isfinite(as_float(value)):
            raise invalid_request(f"{name} must be a finite number.", f"/{name}")


def _counting_dtype(op: Op, name: str, supported: tuple[DType, ...]) -> DType:
    dtype = parse_number_dtype(name, "/dtype")
    if dtype not in supported:
        detail = f"{op.name} cannot count in {dtype.name}; use one of {list_dtypes(supported)}."
        raise TensorwireError("UNSUPPORTED_DTYPE", detail, "/dtype")
    return dtype


class Arange(Primitive):
    """Count from `start` up to `stop`, which is not included.

    Given only one of the two, it counts from 0 to that. The result is `int64` if all three numbers
    are written as integers, and otherwise `float64`. Its length is that of NumPy's `arange`.
    """

    name = "arange"
    example = {"start": 0, "stop": 10, "step": 2}

    start: Number | None = parameter("The first value. Left out: 0.", default=None)
    stop: Number | None = parameter("The value to stop before.", default=None)
    step: Number = parameter("The distance between values, not 0; may be negative.", default=1)
    dtype: str | None = parameter(f"The result's: one of {list_dtypes(NUMBERS)}.", default=None)

    def bounds(self) -> tuple[float, float, float]:
        given = [bound for bound in (self.start, self.stop) if bound is not None]
        if not given:
            raise invalid_request("arange needs stop; add it.", "/stop")
        _check_finite(self)
        if not self.step:
            raise invalid_request("step cannot be 0.", "/step")
        return given[0] if len(given) == 2 else 0, given[-1], self.step

    def infer(self) -> TensorSpec:
        start, stop, step = bounds = self.bounds()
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


class Linspace(Primitive):
    """Make `num` evenly spaced values from `start` to `stop`.

    They are computed in `float64`, and the ends are exact. In an integer dtype each is then rounded
    down, and the ends may be no larger than 2^53.
    """

    name = "linspace"
    example = {"start": 0, "stop": 1, "num": 5}

    start: Number = parameter("The first value.")
    stop: Number = parameter("The last value, if `endpoint` is true.")
    num: Int = parameter("The number of values.")
    endpoint: bool = parameter("False: end one step short of `stop`.", default=True)
    dtype: str = parameter("The result's: any but `bool`.", default="float64")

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


class Frequencies(Primitive):
    example = {"n": 8, "d": 0.125}
    errors = ("NUMERIC_OVERFLOW",)

    n: Int = parameter("The number of samples, 1 or more.")
    d: Number = parameter("The distance between samples, not 0.", default=1)
    dtype: str = parameter(f"The result's: one of {list_dtypes(FLOATS)}.", default="float64")

    def counts(self) -> tuple[int, int]:
        """The number of frequencies, and the position of the first negative one."""
        raise NotImplementedError

    def infer(self) -> TensorSpec:
        check_at_least(1, self.n, "/n")
        _check_finite(self)
        if not self.d or math.isinf(self.n // 2 / self.n / self.d):
            raise invalid_request("d cannot be 0, or so small that 1 / d overflows.", "/d")
        return TensorSpec(_counting_dtype(self, self.dtype, FLOATS), self.counts()[:1])


class Fftfreq(Frequencies):
    """List the frequency of each term of a Fourier transform.

    There are `n`, in cycles for each unit of `d`: 0, the positive ones, and then the negative ones.
    """

    name = "fftfreq"

    def counts(self) -> tuple[int, int]:
        return self.n, (self.n + 1) // 2


class Rfftfreq(Frequencies):
    """List the frequency of each term of a Fourier transform of real samples.

    There are `n // 2 + 1`, in cycles for each unit of `d`, from 0 up.
    """

    name = "rfftfreq"

    def counts(self) -> tuple[int, int]:
        return self.n // 2 + 1, self.n + 1
