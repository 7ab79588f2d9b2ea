"""The elementwise ops that have no parameters, a row each."""

import operator
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL
from tensorwire.cpu.codegen.values import Elements, is_finite, is_nan
from tensorwire.cpu.kernels.elementwise import complex_numbers, exponential, floats, integers
from tensorwire.cpu.kernels.elementwise import trigonometric as angles
from tensorwire.ir.op import Untyped
from tensorwire.ops.elementwise.rows import Example, Formula, Gives, Row, declare, unchanged
from tensorwire.ops.rules import example_tensor

_ANY = (example_tensor("float32", [4], [-1.5, 0.5, 1.5, 2.7]),)
_FRACTIONS = (example_tensor("float32", [3], [-0.5, 0, 0.5]),)
_FROM_ONE = (example_tensor("float32", [3], [1, 4, 100]),)
_WHOLE = (example_tensor("int32", [3], [1, 6, 12]),)
_FLAGS = (example_tensor("bool", [2], [True, False]),)
_PAIR = example_tensor("float32", [2, 2], [1, 2, 3, 4]), example_tensor("float32", [2], [10, 20])
_CLOSE_PAIR = _PAIR[0], example_tensor("float32", [2], [3, 2])
_WHOLE_PAIR = *_WHOLE, example_tensor("int32", [3], [3, 2, 5])
_FLAG_PAIR = example_tensor("bool", [2, 2], [True, True, False, False]), *_FLAGS

_OVERFLOW, _BY_ZERO = ("NUMERIC_OVERFLOW",), ("DIVISION_BY_ZERO",)
_IEEE = "\n\nFloats follow IEEE 754. An integer result that does not fit is refused."
_MUST_FIT = "\n\nAn integer result that does not fit is refused."
_NOT_BY_ZERO = "\n\nAn integer divisor of 0 is refused."
_NAN_WINS, _NAN_LOSES = "\n\nNaN propagates.", "\n\nA number wins over NaN."
_LONG_SHIFTS = "\n\nBits that leave the dtype are lost, and a negative count shifts them all out."


def _named(operation: str) -> Formula:
    return lambda first, *others: first.apply(operation, *others)


def _checked(
    manual: str, example: Example, real: Formula, whole: Formula, complexes: Callable[..., Array]
) -> Row:
    return Row(manual, example, Gives.SAME, real, whole, complexes, errors=_OVERFLOW)


def _function(
    summary: str, example: Example, real: Formula, complexes: Callable[..., Array] | None = None
) -> Row:
    manual = f"{summary}\n\nIntegers give `float64`."
    return Row(manual, example, Gives.FLOAT, real, None, complexes, untyped=Untyped.FLOAT_OPERAND)


def _rounding(summary: str, operation: str, complexes: Callable[..., Array] | None = None) -> Row:
    return Row(summary, _ANY, Gives.SAME, _named(operation), unchanged, complexes)


def _choice(manual: str, real: Formula, whole: str) -> Row:
    return Row(manual, _CLOSE_PAIR, Gives.SAME, real, _named(whole), bools=True)


def _comparison(words: str, formula: Formula, complexes: Callable[..., Array] | None = None) -> Row:
    manual = f"Tell where `a` {words} `b`."
    formulas = formula, formula, complexes
    return Row(manual, _CLOSE_PAIR, Gives.BOOL, *formulas, bools=True, untyped=Untyped.COMPARAND)


def _test(summary: str, real: Formula, of_integers: bool, complexes: Callable[..., Array]) -> Row:
    def whole(x: Elements) -> Elements:
        literal: Elements = x.builder.literal(of_integers, BOOL)
        return literal

    return Row(summary, _ANY, Gives.BOOL, real, whole, complexes, bools=True)


def _logical(summary: str, example: Example, formula: Formula, complexes: np.ufunc) -> Row:
    def on_truths(*operands: Elements) -> Elements:
        return formula(*(each.convert(BOOL) for each in operands))

    manual = f"{summary}\n\nEvery number but 0 counts as true."
    formulas = on_truths, on_truths, complexes
    return Row(manual, example, Gives.BOOL, *formulas, bools=True, untyped=Untyped.COMPARAND)


def _bitwise(manual: str, example: Example, formula: Formula, bools: bool = True) -> Row:
    return Row(manual, example, Gives.SAME, None, formula, bools=bools, untyped=Untyped.ELEMENT)


def _zero(x: Elements) -> Elements:
    return x.like(0)


# fmt: off
_ARITHMETIC = {
    "add": _checked(
        "Add two tensors, element by element." + _IEEE,
        _PAIR, operator.add, integers.add, np.add),
    "subtract": _checked(
        "Subtract `b` from `a`, element by element." + _IEEE,
        _PAIR, operator.sub, integers.subtract, np.subtract),
    "multiply": _checked(
        "Multiply two tensors, element by element." + _IEEE,
        _PAIR, operator.mul, integers.multiply, complex_numbers.multiply),
    "square": _checked(
        "Square each element." + _MUST_FIT,
        _ANY, lambda x: x * x, lambda x: integers.multiply(x, x),
        lambda z: complex_numbers.multiply(z, z)),
    "negative": _checked(
        "Negate each element." + _MUST_FIT,
        _ANY, floats.negative, integers.negative, np.negative)._replace(on_bits=True),
    "abs": Row(
        "Take each element's absolute value." + _MUST_FIT,
        _ANY, Gives.REAL, floats.absolute, integers.absolute, np.abs,
        bools=True, on_bits=True, errors=_OVERFLOW),
    "divide": Row(
        "Divide `a` by `b`, element by element.\n\n"
        "Integers give `float64`. IEEE 754 holds, so dividing by zero gives infinity or NaN.",
        _PAIR, Gives.FLOAT, operator.truediv, None, complex_numbers.divide,
        untyped=Untyped.FLOAT_OPERAND),
    "floor_divide": Row(
        "Divide `a` by `b` and round down, as Python's `//` does." + _NOT_BY_ZERO,
        _WHOLE_PAIR, Gives.SAME, floats.floor_divide, integers.floor_divide,
        errors=_BY_ZERO + _OVERFLOW),
    "remainder": Row(
        "Take the remainder that has the sign of `b`, as Python's `%` does." + _NOT_BY_ZERO,
        _WHOLE_PAIR, Gives.SAME, floats.remainder, integers.remainder, errors=_BY_ZERO),
    "fmod": Row(
        "Take the remainder that has the sign of `a`, as `%` does in C and Java." + _NOT_BY_ZERO,
        _WHOLE_PAIR, Gives.SAME, floats.fmod, integers.fmod, errors=_BY_ZERO),
    "positive": Row(
        "Leave each element as it is.", _ANY, Gives.SAME, unchanged, unchanged, unchanged),
    "sign": Row(
        "Give -1, 0 or 1 by each element's sign.\n\nA complex number is scaled to length 1.",
        _ANY, Gives.SAME, floats.sign, integers.sign, np.sign),
    "conj": Row(
        "Negate each element's imaginary part.", _ANY, Gives.SAME, unchanged, unchanged, np.conj),
    "real": Row("Take each element's real part.", _ANY, Gives.REAL, unchanged, unchanged, np.real),
    "imag": Row("Take each element's imaginary part.", _ANY, Gives.REAL, _zero, _zero, np.imag),
    "copysign": _function(
        "Give each element of `a` the sign of `b`.",
        _PAIR, floats.with_sign_of)._replace(on_bits=True),
    "nextafter": _function(
        "Step from `a` to the next float in the direction of `b`.",
        _PAIR, floats.next_after)._replace(on_bits=True, untyped=Untyped.ELEMENT),
    "ceil": _rounding("Round each element up to a whole number.", "ceil"),
    "floor": _rounding("Round each element down to a whole number.", "floor"),
    "trunc": _rounding("Round each element toward 0, to a whole number.", "trunc"),
    "round": _rounding(
        "Round each element to a whole number; halves go to the even one.", "rint", np.rint),
    "maximum": _choice("Take the greater of each pair." + _NAN_WINS, _named("maximum"), "maximum"),
    "minimum": _choice("Take the lesser of each pair." + _NAN_WINS, _named("minimum"), "minimum"),
    "fmax": _choice("Take the greater number of each pair." + _NAN_LOSES, floats.fmax, "maximum"),
    "fmin": _choice("Take the lesser number of each pair." + _NAN_LOSES, floats.fmin, "minimum"),
}
_FUNCTIONS = {
    "sqrt": _function("Take each element's square root.", _FROM_ONE, _named("sqrt"), np.sqrt),
    "cbrt": _function("Take each element's cube root.", _ANY, floats.cbrt),
    "reciprocal": _function(
        "Divide 1 by each element.",
        _ANY, lambda x: 1 / x, lambda z: complex_numbers.divide(np.ones_like(z), z)),
    "hypot": _function("Take `sqrt(a*a + b*b)`, with no overflow on the way.", _PAIR, floats.hypot),
    "exp": _function("Raise e to each element.", _ANY, exponential.exp, np.exp),
    "exp2": _function("Raise 2 to each element.", _ANY, floats.exp2, np.exp2),
    "expm1": _function("Take `exp(x) - 1`, accurately near 0.", _ANY, exponential.expm1, np.expm1),
    "log": _function("Take each element's natural logarithm.", _FROM_ONE, exponential.log, np.log),
    "log2": _function(
        "Take each element's logarithm to base 2.", _FROM_ONE, exponential.log2, np.log2),
    "log10": _function(
        "Take each element's logarithm to base 10.", _FROM_ONE, floats.log10, np.log10),
    "log1p": _function(
        "Take `log(1 + x)`, accurately near 0.",
        _FRACTIONS, exponential.log1p, complex_numbers.log1p),
    "logaddexp": _function(
        "Take `log(exp(a) + exp(b))`, with no overflow on the way.", _PAIR, floats.logaddexp),
    "sigmoid": _function(
        "Take `1 / (1 + exp(-x))`, accurately in both tails.", _ANY, exponential.sigmoid),
    "erf": _function("Take each element's error function.", _ANY, exponential.erf),
    "sin": _function("Take the sine of each angle, in radians.", _ANY, angles.sin, np.sin),
    "cos": _function("Take the cosine of each angle, in radians.", _ANY, angles.cos, np.cos),
    "tan": _function("Take the tangent of each angle, in radians.", _ANY, angles.tan, np.tan),
    "asin": _function("Take each element's inverse sine.", _FRACTIONS, angles.asin, np.asin),
    "acos": _function("Take each element's inverse cosine.", _FRACTIONS, angles.acos, np.acos),
    "atan": _function("Take each element's inverse tangent.", _ANY, angles.atan, np.atan),
    "atan2": _function(
        "Take the angle of the point whose y is `a` and x is `b`.", _PAIR, angles.atan2),
    "sinh": _function("Take each element's hyperbolic sine.", _ANY, floats.sinh, np.sinh),
    "cosh": _function("Take each element's hyperbolic cosine.", _ANY, floats.cosh, np.cosh),
    "tanh": _function("Take each element's hyperbolic tangent.", _ANY, exponential.tanh, np.tanh),
    "asinh": _function("Take each inverse hyperbolic sine.", _ANY, floats.asinh, np.asinh),
    "acosh": _function("Take each inverse hyperbolic cosine.", _FROM_ONE, floats.acosh, np.acosh),
    "atanh": _function("Take each inverse hyperbolic tangent.", _FRACTIONS, floats.atanh, np.atanh),
}
COMPARISONS = {
    "equal": _comparison("equals", Elements.equals, np.equal),
    "not_equal": _comparison("does not equal", lambda a, b: ~a.equals(b), np.not_equal),
    "less": _comparison("is less than", operator.lt),
    "less_equal": _comparison("is at most", operator.le),
    "greater": _comparison("is greater than", operator.gt),
    "greater_equal": _comparison("is at least", operator.ge),
}
_TRUTHS = {
    "isfinite": _test("Tell which elements are finite.", is_finite, True, np.isfinite),
    "isinf": _test("Tell which elements are infinite.", floats.is_infinite, False, np.isinf),
    "isnan": _test("Tell which elements are NaN.", is_nan, False, np.isnan),
    "signbit": Row(
        "Tell which elements have a minus sign, as -0.0 does.",
        _ANY, Gives.BOOL, floats.sign_bit, lambda x: x < 0, bools=True, on_bits=True),
    "logical_and": _logical("Tell where both are true.", _FLAG_PAIR, operator.and_, np.logical_and),
    "logical_or": _logical("Tell where either is true.", _FLAG_PAIR, operator.or_, np.logical_or),
    "logical_xor": _logical(
        "Tell where just one is true.", _FLAG_PAIR, operator.xor, np.logical_xor),
    "logical_not": _logical("Tell which elements are false.", _FLAGS, operator.inv, np.logical_not),
    "bitwise_and": _bitwise("Keep the bits that are set in both.", _WHOLE_PAIR, operator.and_),
    "bitwise_or": _bitwise("Keep the bits that are set in either.", _WHOLE_PAIR, operator.or_),
    "bitwise_xor": _bitwise("Keep the bits that are set in just one.", _WHOLE_PAIR, operator.xor),
    "bitwise_invert": _bitwise("Flip each element's bits.", _WHOLE, operator.inv),
    "bitwise_left_shift": _bitwise(
        "Shift `a` left by `b` bits." + _LONG_SHIFTS, _WHOLE_PAIR, operator.lshift, bools=False),
    "bitwise_right_shift": _bitwise(
        "Shift `a` right by `b` bits, keeping its sign." + _LONG_SHIFTS,
        _WHOLE_PAIR, operator.rshift, bools=False),
}
POWER = _checked(
    "Raise `a` to the power `b`, element by element.\n\n"
    "Integer powers are exact. One that does not fit, or has a negative exponent, is refused.",
    _CLOSE_PAIR, floats.power, integers.power, np.power)
# fmt: on

ELEMENTWISE = {
    name: declare(name, row)
    for name, row in (_ARITHMETIC | _FUNCTIONS | COMPARISONS | _TRUTHS).items()
}
