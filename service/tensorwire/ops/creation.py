"""Ops that make a tensor from parameters alone."""

import functools
import math

import numpy as np
from pydantic import Field

from tensorwire.core.dtypes import FLOAT64, INT64, NUMBERS, is_float, list_dtypes, parse_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.graph.fields import invalid_request
from tensorwire.graph.op import Kernel, Primitive
from tensorwire.graph.validation import Number
from tensorwire.kernels.ranges import fill_range
from tensorwire.ops.rules import tiled_kernel
from tensorwire.ops.scalars import as_float, exact_scalar, is_fraction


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
        for name, value in self:
            if isinstance(value, int | float) and not math.isfinite(as_float(value)):
                raise invalid_request(f"{name} must be a finite number.", f"/{name}")
        if not self.step:
            raise invalid_request("step cannot be 0.", "/step")
        return given[0] if len(given) == 2 else 0, given[-1], self.step

    def infer(self) -> TensorSpec:
        start, stop, step = bounds = self._bounds()
        whole = all(isinstance(bound, int) for bound in bounds)
        dtype = INT64 if whole else FLOAT64
        if self.dtype is not None:
            dtype = parse_dtype(self.dtype, "/dtype")
        if dtype not in NUMBERS:
            detail = f"arange cannot count in {dtype.name}; use one of {list_dtypes(NUMBERS)}."
            raise TensorwireError("UNSUPPORTED_DTYPE", detail, "/dtype")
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
