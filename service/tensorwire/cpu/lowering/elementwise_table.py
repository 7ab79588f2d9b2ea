"""The formulas of the elementwise ops that have no parameters, a row each."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT64, is_float
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements, is_finite, is_nan
from tensorwire.cpu.kernel import Kernel, tiled_kernel
from tensorwire.cpu.kernels.elementwise import (
    complex_numbers,
    exponential,
    floats,
    hyperbolic,
    integers,
    powers,
)
from tensorwire.cpu.kernels.elementwise import trigonometric as angles
from tensorwire.cpu.kernels.elementwise.casts import round_to, widen
from tensorwire.cpu.lowering.formulas import FORMULAS, UNFUSED
from tensorwire.ops.elementwise.rows import Elementwise

Formula = Callable[..., Elements]


class Formulas(NamedTuple):
    floats: Formula | None
    # It serves for `bool` too. Without it, integers are converted to float64.
    integers: Formula | None = None
    complexes: Callable[..., Array] | None = None
    # The formula for floats takes and gives a half's own bits, and is told the dtype.
    on_bits: bool = False


def _unchanged(x: Elements) -> Elements:
    return x


def _zero(x: Elements) -> Elements:
    return x.like(0)


def _named(operation: str) -> Formula:
    return lambda first, *others: first.apply(operation, *others)


def _always(answer: bool) -> Formula:
    return lambda x: x.builder.literal(answer, BOOL)


def _function(real: Formula, complexes: Callable[..., Array] | None = None) -> Formulas:
    return Formulas(real, None, complexes)


def _on_reals(formula: Formula, complexes: Callable[..., Array] | None = None) -> Formulas:
    return Formulas(formula, formula, complexes)


def _logical(formula: Formula, complexes: np.ufunc) -> Formulas:
    return _on_reals(lambda *values: formula(*(x.convert(BOOL) for x in values)), complexes)


ROWS = {
    "add": Formulas(operator.add, integers.add, np.add),
    "subtract": Formulas(operator.sub, integers.subtract, np.subtract),
    "multiply": Formulas(operator.mul, integers.multiply, complex_numbers.multiply),
    "square": Formulas(lambda x: x * x, lambda x: integers.multiply(x, x), complex_numbers.square),
    "negative": Formulas(floats.negative, integers.negative, np.negative, on_bits=True),
    "abs": Formulas(floats.absolute, integers.absolute, np.abs, on_bits=True),
    "divide": _function(operator.truediv, complex_numbers.divide),
    "floor_divide": Formulas(floats.floor_divide, integers.floor_divide),
    "remainder": Formulas(floats.remainder, integers.remainder),
    "fmod": Formulas(floats.fmod, integers.fmod),
    "pow": Formulas(powers.power, integers.power, np.power),
    "positive": _on_reals(_unchanged, np.positive),
    "sign": Formulas(floats.sign, integers.sign, np.sign),
    "conj": _on_reals(_unchanged, np.conj),
    "real": _on_reals(_unchanged, np.real),
    "imag": _on_reals(_zero, np.imag),
    "copysign": Formulas(floats.with_sign_of, on_bits=True),
    "nextafter": Formulas(floats.next_after, on_bits=True),
    "ceil": Formulas(_named("ceil"), _unchanged),
    "floor": Formulas(_named("floor"), _unchanged),
    "trunc": Formulas(_named("trunc"), _unchanged),
    "round": Formulas(_named("rint"), _unchanged, np.rint),
    "maximum": _on_reals(_named("maximum")),
    "minimum": _on_reals(_named("minimum")),
    "fmax": Formulas(floats.fmax, _named("maximum")),
    "fmin": Formulas(floats.fmin, _named("minimum")),
    "sqrt": _function(_named("sqrt"), np.sqrt),
    "cbrt": _function(powers.cbrt),
    "reciprocal": _function(lambda x: 1 / x, lambda z: complex_numbers.divide(np.ones_like(z), z)),
    "hypot": _function(floats.hypot),
    "exp": _function(exponential.exp, np.exp),
    "exp2": _function(exponential.exp2, np.exp2),
    "expm1": _function(exponential.expm1, np.expm1),
    "log": _function(exponential.log, np.log),
    "log2": _function(exponential.log2, np.log2),
    "log10": _function(exponential.log10, np.log10),
    "log1p": _function(exponential.log1p, complex_numbers.log1p),
    "logaddexp": _function(floats.logaddexp),
    "sigmoid": _function(exponential.sigmoid),
    "erf": _function(exponential.erf),
    "sin": _function(angles.sin, np.sin),
    "cos": _function(angles.cos, np.cos),
    "tan": _function(angles.tan, np.tan),
    "asin": _function(angles.asin, np.asin),
    "acos": _function(angles.acos, np.acos),
    "atan": _function(angles.atan, np.atan),
    "atan2": _function(angles.atan2),
    "sinh": _function(hyperbolic.sinh, np.sinh),
    "cosh": _function(hyperbolic.cosh, np.cosh),
    "tanh": _function(exponential.tanh, np.tanh),
    "asinh": _function(hyperbolic.asinh, np.asinh),
    "acosh": _function(hyperbolic.acosh, np.acosh),
    "atanh": _function(hyperbolic.atanh, np.atanh),
    "equal": _on_reals(Elements.equals, np.equal),
    "not_equal": _on_reals(lambda a, b: ~a.equals(b), np.not_equal),
    "less": _on_reals(operator.lt),
    "less_equal": _on_reals(operator.le),
    "greater": _on_reals(operator.gt),
    "greater_equal": _on_reals(operator.ge),
    "isfinite": Formulas(is_finite, _always(True), np.isfinite),
    "isinf": Formulas(floats.is_infinite, _always(False), np.isinf),
    "isnan": Formulas(is_nan, _always(False), np.isnan),
    "signbit": Formulas(floats.sign_bit, lambda x: x < 0, on_bits=True),
    "logical_and": _logical(operator.and_, np.logical_and),
    "logical_or": _logical(operator.or_, np.logical_or),
    "logical_xor": _logical(operator.xor, np.logical_xor),
    "logical_not": _logical(operator.inv, np.logical_not),
    "bitwise_and": Formulas(None, operator.and_),
    "bitwise_or": Formulas(None, operator.or_),
    "bitwise_xor": Formulas(None, operator.xor),
    "bitwise_invert": Formulas(None, operator.inv),
    "bitwise_left_shift": Formulas(None, operator.lshift),
    "bitwise_right_shift": Formulas(None, operator.rshift),
}


@FORMULAS.register(Elementwise)
def _formula(op: Elementwise, specs: Sequence[TensorSpec], *values: Elements) -> Elements:
    row, given = ROWS[op.label()], specs[0].dtype
    if row.integers and not is_float(given):
        return row.integers(*values)
    assert row.floats
    if not is_float(given):
        values, given = tuple(x.convert(FLOAT64) for x in values), FLOAT64
    if row.on_bits:
        return row.floats(*values, given)
    result, dtype = row.floats(*(widen(x, given) for x in values)), op.row.gives(given)
    return result if dtype == BOOL else round_to(result, dtype)


@UNFUSED.register(Elementwise)
def _on_complex(op: Elementwise, *specs: TensorSpec) -> Kernel:
    function = ROWS[op.label()].complexes
    assert function
    fill = functools.partial(complex_numbers.fill, op.label(), function)
    return tiled_kernel(fill, op.infer(*specs).size)
