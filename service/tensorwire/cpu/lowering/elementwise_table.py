"""The formulas of the elementwise ops that have no parameters, a row each."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorwire.core.dtypes import BOOL, FLOAT64, is_complex, is_float
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements, is_finite, is_nan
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
from tensorwire.cpu.kernels.elementwise.complex_numbers import OF_NUMPY
from tensorwire.cpu.kernels.elementwise.complex_parts import (
    by_parts,
    imag_part,
    in_either_part,
    parts_of,
    real_part,
    truth,
)
from tensorwire.cpu.lowering.formulas import FORMULAS
from tensorwire.ops.elementwise.rows import Elementwise

Formula = Callable[..., Elements]


class Formulas(NamedTuple):
    floats: Formula | None
    # It serves for `bool` too. Without it, integers are converted to float64.
    integers: Formula | None = None
    complexes: Formula | None = None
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


def _function(real: Formula, complexes: Formula | None = None) -> Formulas:
    return Formulas(real, None, complexes)


def _on_reals(formula: Formula, complexes: Formula | None = None) -> Formulas:
    return Formulas(formula, formula, complexes)


def _logical(formula: Formula) -> Formulas:
    def of_truths(*values: Elements) -> Elements:
        return formula(*map(truth, values))

    return _on_reals(of_truths, of_truths)


ROWS = {
    "add": Formulas(operator.add, integers.add, by_parts(operator.add)),
    "subtract": Formulas(operator.sub, integers.subtract, by_parts(operator.sub)),
    "multiply": Formulas(operator.mul, integers.multiply, complex_numbers.multiply),
    "square": Formulas(lambda x: x * x, lambda x: integers.multiply(x, x), complex_numbers.square),
    "negative": Formulas(floats.negative, integers.negative, by_parts(operator.neg), on_bits=True),
    "abs": Formulas(floats.absolute, integers.absolute, complex_numbers.magnitude, on_bits=True),
    "divide": _function(operator.truediv, complex_numbers.divide),
    "floor_divide": Formulas(floats.floor_divide, integers.floor_divide),
    "remainder": Formulas(floats.remainder, integers.remainder),
    "fmod": Formulas(floats.fmod, integers.fmod),
    "pow": Formulas(powers.power, integers.power, OF_NUMPY["pow"]),
    "positive": _on_reals(_unchanged, _unchanged),
    "sign": Formulas(floats.sign, integers.sign, OF_NUMPY["sign"]),
    "conj": _on_reals(_unchanged, complex_numbers.conjugate),
    "real": _on_reals(_unchanged, real_part),
    "imag": _on_reals(_zero, imag_part),
    "copysign": Formulas(floats.with_sign_of, on_bits=True),
    "nextafter": Formulas(floats.next_after, on_bits=True),
    "ceil": Formulas(_named("ceil"), _unchanged),
    "floor": Formulas(_named("floor"), _unchanged),
    "trunc": Formulas(_named("trunc"), _unchanged),
    "round": Formulas(_named("rint"), _unchanged, OF_NUMPY["rint"]),
    "maximum": _on_reals(_named("maximum")),
    "minimum": _on_reals(_named("minimum")),
    "fmax": Formulas(floats.fmax, _named("maximum")),
    "fmin": Formulas(floats.fmin, _named("minimum")),
    "sqrt": _function(_named("sqrt"), OF_NUMPY["sqrt"]),
    "cbrt": _function(powers.cbrt),
    "reciprocal": _function(lambda x: 1 / x, complex_numbers.reciprocal),
    "hypot": _function(floats.hypot),
    "exp": _function(exponential.exp, complex_numbers.exp),
    "exp2": _function(exponential.exp2, OF_NUMPY["exp2"]),
    "expm1": _function(exponential.expm1, OF_NUMPY["expm1"]),
    "log": _function(exponential.log, OF_NUMPY["log"]),
    "log2": _function(exponential.log2, OF_NUMPY["log2"]),
    "log10": _function(exponential.log10, OF_NUMPY["log10"]),
    "log1p": _function(exponential.log1p, complex_numbers.log1p),
    "logaddexp": _function(floats.logaddexp),
    "sigmoid": _function(exponential.sigmoid),
    "erf": _function(exponential.erf),
    "sin": _function(angles.sin, OF_NUMPY["sin"]),
    "cos": _function(angles.cos, OF_NUMPY["cos"]),
    "tan": _function(angles.tan, OF_NUMPY["tan"]),
    "asin": _function(angles.asin, OF_NUMPY["asin"]),
    "acos": _function(angles.acos, OF_NUMPY["acos"]),
    "atan": _function(angles.atan, OF_NUMPY["atan"]),
    "atan2": _function(angles.atan2),
    "sinh": _function(hyperbolic.sinh, OF_NUMPY["sinh"]),
    "cosh": _function(hyperbolic.cosh, OF_NUMPY["cosh"]),
    "tanh": _function(exponential.tanh, OF_NUMPY["tanh"]),
    "asinh": _function(hyperbolic.asinh, OF_NUMPY["asinh"]),
    "acosh": _function(hyperbolic.acosh, OF_NUMPY["acosh"]),
    "atanh": _function(hyperbolic.atanh, OF_NUMPY["atanh"]),
    "equal": _on_reals(Elements.equals, complex_numbers.equal),
    "not_equal": _on_reals(lambda a, b: ~a.equals(b), lambda a, b: ~complex_numbers.equal(a, b)),
    "less": _on_reals(operator.lt),
    "less_equal": _on_reals(operator.le),
    "greater": _on_reals(operator.gt),
    "greater_equal": _on_reals(operator.ge),
    "isfinite": Formulas(
        is_finite, _always(True), lambda z: operator.and_(*map(is_finite, parts_of(z)))
    ),
    "isinf": Formulas(floats.is_infinite, _always(False), in_either_part(floats.is_infinite)),
    "isnan": Formulas(is_nan, _always(False), in_either_part(is_nan)),
    "signbit": Formulas(floats.sign_bit, lambda x: x < 0, on_bits=True),
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": _logical(operator.inv),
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
    if is_complex(given):
        assert row.complexes
        return row.complexes(*values)
    if row.integers and not is_float(given):
        return row.integers(*values)
    assert row.floats
    if not is_float(given):
        values, given = tuple(x.convert(FLOAT64) for x in values), FLOAT64
    if row.on_bits:
        return row.floats(*values, given)
    result, dtype = row.floats(*(widen(x, given) for x in values)), op.row.gives(given)
    return result if dtype == BOOL else round_to(result, dtype)
