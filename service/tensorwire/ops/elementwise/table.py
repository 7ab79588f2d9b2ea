"""The elementwise ops that have no parameters, a row each."""

from tensorwire.core.dtypes import (
    ALL_DTYPES,
    BOOL,
    COMPLEXES,
    INTEGERS,
    NUMBERS,
    REALS,
    DType,
    real_dtype,
)
from tensorwire.ir.op import Untyped, example_tensor
from tensorwire.ops.elementwise.rows import Example, Row, declare
from tensorwire.ops.promotion.rules import bool_result, float_result

_NOT_BOOL, _BITS = NUMBERS + COMPLEXES, (BOOL, *INTEGERS)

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


def _checked(manual: str, example: Example) -> Row:
    return Row(manual, example, _NOT_BOOL, errors=_OVERFLOW)


def _division(summary: str, errors: tuple[str, ...] = _BY_ZERO) -> Row:
    return Row(summary + _NOT_BY_ZERO, _WHOLE_PAIR, NUMBERS, errors=errors)


def _function(summary: str, example: Example, dtypes: tuple[DType, ...] = _NOT_BOOL) -> Row:
    manual = f"{summary}\n\nIntegers give `float64`."
    return Row(manual, example, dtypes, float_result, Untyped.FLOAT_OPERAND)


def _rounding(summary: str, dtypes: tuple[DType, ...] = NUMBERS) -> Row:
    return Row(summary, _ANY, dtypes, keeps=INTEGERS)


def _choice(manual: str) -> Row:
    return Row(manual, _CLOSE_PAIR, REALS)


def _comparison(words: str, dtypes: tuple[DType, ...] = REALS) -> Row:
    return Row(f"Tell where `a` {words} `b`.", _CLOSE_PAIR, dtypes, bool_result, Untyped.COMPARAND)


def _test(summary: str, dtypes: tuple[DType, ...] = ALL_DTYPES) -> Row:
    return Row(summary, _ANY, dtypes, bool_result)


def _logical(summary: str, example: Example) -> Row:
    manual = f"{summary}\n\nEvery number but 0 counts as true."
    return Row(manual, example, ALL_DTYPES, bool_result, Untyped.COMPARAND)


def _bitwise(manual: str, example: Example, dtypes: tuple[DType, ...] = _BITS) -> Row:
    return Row(manual, example, dtypes, untyped=Untyped.ELEMENT)


# fmt: off
_ARITHMETIC = {
    "add": _checked("Add two tensors, element by element." + _IEEE, _PAIR),
    "subtract": _checked("Subtract `b` from `a`, element by element." + _IEEE, _PAIR),
    "multiply": _checked("Multiply two tensors, element by element." + _IEEE, _PAIR),
    "square": _checked("Square each element." + _MUST_FIT, _ANY),
    "negative": _checked("Negate each element." + _MUST_FIT, _ANY),
    "abs": Row(
        "Take each element's absolute value." + _MUST_FIT,
        _ANY, ALL_DTYPES, real_dtype, errors=_OVERFLOW),
    "divide": Row(
        "Divide `a` by `b`, element by element.\n\n"
        "Integers give `float64`. IEEE 754 holds, so dividing by zero gives infinity or NaN.",
        _PAIR, _NOT_BOOL, float_result, Untyped.FLOAT_OPERAND),
    "floor_divide": _division(
        "Divide `a` by `b` and round down, as Python's `//` does.", _BY_ZERO + _OVERFLOW),
    "remainder": _division("Take the remainder that has the sign of `b`, as Python's `%` does."),
    "fmod": _division("Take the remainder that has the sign of `a`, as `%` does in C and Java."),
    "positive": Row("Leave each element as it is.", _ANY, _NOT_BOOL, keeps=_NOT_BOOL),
    "sign": Row(
        "Give -1, 0 or 1 by each element's sign.\n\nA complex number is scaled to length 1.",
        _ANY, _NOT_BOOL),
    "conj": Row("Negate each element's imaginary part.", _ANY, _NOT_BOOL, keeps=NUMBERS),
    "real": Row("Take each element's real part.", _ANY, _NOT_BOOL, real_dtype, keeps=NUMBERS),
    "imag": Row("Take each element's imaginary part.", _ANY, _NOT_BOOL, real_dtype),
    "copysign": _function("Give each element of `a` the sign of `b`.", _PAIR, NUMBERS),
    "nextafter": _function(
        "Step from `a` to the next float in the direction of `b`.",
        _PAIR, NUMBERS)._replace(untyped=Untyped.ELEMENT),
    "ceil": _rounding("Round each element up to a whole number."),
    "floor": _rounding("Round each element down to a whole number."),
    "trunc": _rounding("Round each element toward 0, to a whole number."),
    "round": _rounding(
        "Round each element to a whole number; halves go to the even one.", _NOT_BOOL),
    "maximum": _choice("Take the greater of each pair." + _NAN_WINS),
    "minimum": _choice("Take the lesser of each pair." + _NAN_WINS),
    "fmax": _choice("Take the greater number of each pair." + _NAN_LOSES),
    "fmin": _choice("Take the lesser number of each pair." + _NAN_LOSES),
}
_FUNCTIONS = {
    "sqrt": _function("Take each element's square root.", _FROM_ONE),
    "cbrt": _function("Take each element's cube root.", _ANY, NUMBERS),
    "reciprocal": _function("Divide 1 by each element.", _ANY),
    "hypot": _function("Take `sqrt(a*a + b*b)`, with no overflow on the way.", _PAIR, NUMBERS),
    "exp": _function("Raise e to each element.", _ANY),
    "exp2": _function("Raise 2 to each element.", _ANY),
    "expm1": _function("Take `exp(x) - 1`, accurately near 0.", _ANY),
    "log": _function("Take each element's natural logarithm.", _FROM_ONE),
    "log2": _function("Take each element's logarithm to base 2.", _FROM_ONE),
    "log10": _function("Take each element's logarithm to base 10.", _FROM_ONE),
    "log1p": _function("Take `log(1 + x)`, accurately near 0.", _FRACTIONS),
    "logaddexp": _function(
        "Take `log(exp(a) + exp(b))`, with no overflow on the way.", _PAIR, NUMBERS),
    "sigmoid": _function("Take `1 / (1 + exp(-x))`, accurately in both tails.", _ANY, NUMBERS),
    "erf": _function("Take each element's error function.", _ANY, NUMBERS),
    "sin": _function("Take the sine of each angle, in radians.", _ANY),
    "cos": _function("Take the cosine of each angle, in radians.", _ANY),
    "tan": _function("Take the tangent of each angle, in radians.", _ANY),
    "asin": _function("Take each element's inverse sine.", _FRACTIONS),
    "acos": _function("Take each element's inverse cosine.", _FRACTIONS),
    "atan": _function("Take each element's inverse tangent.", _ANY),
    "atan2": _function("Take the angle of the point whose y is `a` and x is `b`.", _PAIR, NUMBERS),
    "sinh": _function("Take each element's hyperbolic sine.", _ANY),
    "cosh": _function("Take each element's hyperbolic cosine.", _ANY),
    "tanh": _function("Take each element's hyperbolic tangent.", _ANY),
    "asinh": _function("Take each inverse hyperbolic sine.", _ANY),
    "acosh": _function("Take each inverse hyperbolic cosine.", _FROM_ONE),
    "atanh": _function("Take each inverse hyperbolic tangent.", _FRACTIONS),
}
COMPARISONS = {
    "equal": _comparison("equals", ALL_DTYPES),
    "not_equal": _comparison("does not equal", ALL_DTYPES),
    "less": _comparison("is less than"),
    "less_equal": _comparison("is at most"),
    "greater": _comparison("is greater than"),
    "greater_equal": _comparison("is at least"),
}
LOGICAL = {
    "logical_and": _logical("Tell where both are true.", _FLAG_PAIR),
    "logical_or": _logical("Tell where either is true.", _FLAG_PAIR),
    "logical_xor": _logical("Tell where just one is true.", _FLAG_PAIR),
    "logical_not": _logical("Tell which elements are false.", _FLAGS),
}
_TESTS = {
    "isfinite": _test("Tell which elements are finite."),
    "isinf": _test("Tell which elements are infinite."),
    "isnan": _test("Tell which elements are NaN."),
    "signbit": _test("Tell which elements have a minus sign, as -0.0 does.", REALS),
}
_BITWISE = {
    "bitwise_and": _bitwise("Keep the bits that are set in both.", _WHOLE_PAIR),
    "bitwise_or": _bitwise("Keep the bits that are set in either.", _WHOLE_PAIR),
    "bitwise_xor": _bitwise("Keep the bits that are set in just one.", _WHOLE_PAIR),
    "bitwise_invert": _bitwise("Flip each element's bits.", _WHOLE),
    "bitwise_left_shift": _bitwise(
        "Shift `a` left by `b` bits." + _LONG_SHIFTS, _WHOLE_PAIR, INTEGERS),
    "bitwise_right_shift": _bitwise(
        "Shift `a` right by `b` bits, keeping its sign." + _LONG_SHIFTS, _WHOLE_PAIR, INTEGERS),
}
POWER = _checked(
    "Raise `a` to the power `b`, element by element.\n\n"
    "Integer powers are exact. One that does not fit, or has a negative exponent, is refused.",
    _CLOSE_PAIR)
# fmt: on

ELEMENTWISE = {
    name: declare(name, row)
    for name, row in (_ARITHMETIC | _FUNCTIONS | COMPARISONS | LOGICAL | _TESTS | _BITWISE).items()
}
