"""Lowers the ops that compute each element from the elements at its place."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, DType, is_complex, is_float, real_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.chains.chain import Fault, refuse
from tensorwire.cpu.codegen.values import Elements, is_finite, is_nan, where
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.elementwise import floats, integers
from tensorwire.cpu.kernels.elementwise.casts import cast, round_to, widen
from tensorwire.cpu.kernels.elementwise.complex_parts import by_parts, from_parts, truth
from tensorwire.cpu.lowering.elementwise_table import ROWS
from tensorwire.cpu.lowering.formulas import FORMULAS, record
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ir.tracer import NotTraceableError
from tensorwire.ops.elementwise.across_signs import CompareAcrossSigns
from tensorwire.ops.elementwise.casts import Cast, Narrow, NarrowNumber, fill_intact
from tensorwire.ops.elementwise.power import FixedPower
from tensorwire.ops.elementwise.replacing import Clip, NanToNum, Where
from tensorwire.ops.elementwise.watching import Watch
from tensorwire.ops.elementwise.wrapping import Wrapping


@FORMULAS.register(NanToNum)
def _nan_to_num(op: NanToNum, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    if op.changes_nothing(specs[0]):
        return x
    if is_complex(x.dtype):
        part = specs[0]._replace(dtype=real_dtype(x.dtype))
        return by_parts(functools.partial(_nan_to_num, op, [part]))(x)
    nan, posinf, neginf = (each.view(x.dtype).item() for each in op.replacements(specs[0]))
    wide = widen(x, specs[0].dtype)
    finite = where(wide.equals(math.inf), posinf, where(wide.equals(-math.inf), neginf, x))
    return where(is_nan(wide), nan, finite)


def _fill_narrowed(job: Job, out: Array, x: Array) -> None:
    if not fill_intact(out.reshape(1), x.reshape(1)):
        raise NotTraceableError("a plain number does not fit the other operand's dtype")


@lowers(NarrowNumber)
def _narrow_number(op: NarrowNumber, x: TensorSpec) -> Kernel:
    return Kernel(_fill_narrowed)


def _converted(
    convert: Callable[[Elements, DType], Elements], x: Elements, dtype: DType
) -> Elements:
    """`convert` is for real numbers."""
    if dtype == BOOL:
        return truth(x)
    if is_complex(x.dtype):
        return by_parts(lambda part: convert(part, real_dtype(dtype)))(x)
    real = convert(x, real_dtype(dtype))
    return from_parts(real, real.like(0)) if is_complex(dtype) else real


@FORMULAS.register(Cast)
def _cast(op: Cast, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    return _converted(cast, widen(x, specs[0].dtype), op.infer(*specs).dtype)


@FORMULAS.register(Narrow)
def _narrow(op: Narrow, specs: Sequence[TensorSpec], x: Elements) -> Elements:
    return _converted(round_to, widen(x, specs[0].dtype), op.infer(*specs).dtype)


@FORMULAS.register(Where)
def _where(
    op: Where, specs: Sequence[TensorSpec], condition: Elements, a: Elements, b: Elements
) -> Elements:
    choose = functools.partial(where, condition)
    return by_parts(choose)(a, b) if is_complex(a.dtype) else choose(a, b)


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


@FORMULAS.register(Watch)
def _watch(op: Watch, _: Sequence[TensorSpec], result: Elements, *operands: Elements) -> Elements:
    is_beyond, is_tiny = ~is_finite(result), abs(result) <= float(np.finfo(result.dtype).tiny)
    for operand in operands:
        if op.passes_infinity:
            is_beyond &= is_finite(operand) | is_nan(result)
        is_tiny &= ~operand.equals(0)
    refuse(is_beyond | is_tiny if op.underflows else is_beyond, Fault.OVERFLOW)
    return result


@FORMULAS.register(Wrapping)
def _wrapping(op: Wrapping, specs: Sequence[TensorSpec], *values: Elements) -> Elements:
    checks = values[0].builder.checks
    checked_before = len(checks)
    result = record(op.op, specs, *values)
    del checks[checked_before:]
    return result
