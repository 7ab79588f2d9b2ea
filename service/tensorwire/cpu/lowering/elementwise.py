"""Lowers the ops that compute each element from the elements at its place."""

import functools
import math
from collections.abc import Sequence

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import (
    is_float,
)
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements, is_nan, where
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels.elementwise import complex_numbers, floats, integers
from tensorwire.cpu.kernels.elementwise.casts import cast, round_to, widen
from tensorwire.cpu.kernels.replacing import replace_non_finite
from tensorwire.cpu.lowering.elementwise_table import ROWS
from tensorwire.cpu.lowering.formulas import FORMULAS, UNFUSED, record
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ir.tracer import NotTraceableError
from tensorwire.ops.elementwise.across_signs import CompareAcrossSigns
from tensorwire.ops.elementwise.casts import Cast, Narrow, NarrowNumber, fill_intact
from tensorwire.ops.elementwise.power import FixedPower
from tensorwire.ops.elementwise.replacing import Clip, NanToNum, Where
from tensorwire.ops.elementwise.wrapping import Wrapping


@FORMULAS.register(NanToNum)
def _nan_to_num(op: NanToNum, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    if op.changes_nothing(specs[0]):
        return x
    nan, posinf, neginf = (each.view(x.dtype).item() for each in op.replacements(specs[0]))
    wide = widen(x, specs[0].dtype)
    finite = where(wide.equals(math.inf), posinf, where(wide.equals(-math.inf), neginf, x))
    return where(is_nan(wide), nan, finite)


@UNFUSED.register(NanToNum)
def _nan_to_num_complex(op: NanToNum, x: TensorSpec) -> Kernel:
    return tiled_kernel(functools.partial(replace_non_finite, op.replacements(x)), x.size)


def _fill_narrowed(job: Job, out: Array, x: Array) -> None:
    if not fill_intact(out.reshape(1), x.reshape(1)):
        raise NotTraceableError("a plain number does not fit the other operand's dtype")


@lowers(NarrowNumber)
def _narrow_number(op: NarrowNumber, x: TensorSpec) -> Kernel:
    return Kernel(_fill_narrowed)


@FORMULAS.register(Cast)
def _cast(op: Cast, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    return cast(widen(x, specs[0].dtype), op.infer(*specs).dtype)


@UNFUSED.register(Cast)
def _cast_complex(op: Cast, x: TensorSpec) -> Kernel:
    return tiled_kernel(complex_numbers.fill_converted, x.size)


@FORMULAS.register(Narrow)
def _narrow(op: Narrow, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    return round_to(widen(x, specs[0].dtype), op.infer(*specs).dtype)


@UNFUSED.register(Narrow)
def _narrow_complex(op: Narrow, x: TensorSpec) -> Kernel:
    return tiled_kernel(complex_numbers.fill_rounded, x.size)


@FORMULAS.register(Where)
def _where(
    op: Where, specs: Sequence[TensorSpec], condition: Elements, a: Elements, b: Elements
) -> Elements:
    return where(condition, a, b)


@UNFUSED.register(Where)
def _where_complex(op: Where, *specs: TensorSpec) -> Kernel:
    return tiled_kernel(complex_numbers.fill_chosen, op.infer(*specs).size)


@FORMULAS.register(Clip)
def _clip(op: Clip, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    dtype = specs[0].dtype
    x = widen(x, dtype)
    for operation, bound in op.bounds(specs[0]):
        number = float(bound) if is_float(dtype) else int(bound)
        x = x.like(number).apply(operation, x)
    return round_to(x, dtype) if is_float(dtype) else x


@FORMULAS.register(FixedPower)
def _fixed_power(op: FixedPower, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    dtype = specs[0].dtype
    if is_float(dtype):
        return round_to(floats.FIXED_POWERS[op.exponent](widen(x, dtype)), dtype)
    return integers.multiply(x, x)


@FORMULAS.register(CompareAcrossSigns)
def _compare_across_signs(
    op: CompareAcrossSigns, specs: Sequence[TensorSpec], a: Elements, b: Elements
) -> Elements:
    compare = ROWS[op.comparison].integers
    assert compare
    return compare(a, b) if a.dtype == b.dtype else compare(*integers.order_across_signs(a, b))


@FORMULAS.register(Wrapping)
def _wrapping(op: Wrapping, specs: Sequence[TensorSpec], *values: Elements) -> Elements:
    checks = values[0].builder.checks
    checked_before = len(checks)
    result = record(op.op, specs, *values)
    del checks[checked_before:]
    return result
