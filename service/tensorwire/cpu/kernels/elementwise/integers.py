"""Integer arithmetic, which refuses a result that does not fit instead of wrapping it."""

import numpy as np

from tensorwire.core.dtypes import BOOL, INT64, UINT64
from tensorwire.cpu.chains.chain import Fault, refuse
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import UINT32, Elements, operation, uniform, unsigned_twin, where
from tensorwire.cpu.kernels.elementwise.casts import cast

# Enough for every power that fits, except those of 0, 1 and -1.
_EXPONENT_BITS = 7


def _is_signed(x: Elements) -> bool:
    return x.dtype.kind == "i"


def _is_least(x: Elements) -> Elements:
    return x.equals(np.iinfo(x.dtype).min)


def _product_overflows(a: Elements, b: Elements) -> Elements:
    return a.apply("product_overflows", b, dtype=BOOL)


def add(a: Elements, b: Elements) -> Elements:
    total = a + b
    # A signed sum wrapped if its sign is that of neither term.
    refuse(((a ^ total) & (b ^ total)) < 0 if _is_signed(a) else total < a, Fault.OVERFLOW)
    return total


def subtract(a: Elements, b: Elements) -> Elements:
    difference = a - b
    refuse(((a ^ b) & (a ^ difference)) < 0 if _is_signed(a) else a < b, Fault.OVERFLOW)
    return difference


def multiply(a: Elements, b: Elements) -> Elements:
    refuse(_product_overflows(a, b), Fault.OVERFLOW)
    return a * b


def negative(x: Elements) -> Elements:
    refuse(_is_least(x) if _is_signed(x) else x > 0, Fault.OVERFLOW)
    return -x


def absolute(x: Elements) -> Elements:
    if not _is_signed(x):
        return x
    refuse(_is_least(x), Fault.OVERFLOW)
    return abs(x)


def sign(x: Elements) -> Elements:
    return (x > 0).convert(x.dtype) - (x < 0).convert(x.dtype)


def fmod(a: Elements, b: Elements) -> Elements:
    refuse(b.equals(0), Fault.DIVISION_BY_ZERO)
    return a - quotient(a, b) * b


def _rounded_up(left_over: Elements, b: Elements) -> Elements:
    """Where a quotient that was rounded toward 0 is above the exact one."""
    return ~left_over.equals(0) & ((left_over ^ b) < 0)


def remainder(a: Elements, b: Elements) -> Elements:
    left_over = fmod(a, b)
    return (
        where(_rounded_up(left_over, b), left_over + b, left_over) if _is_signed(a) else left_over
    )


def floor_divide(a: Elements, b: Elements) -> Elements:
    left_over, toward_zero = fmod(a, b), quotient(a, b)
    if not _is_signed(a):
        return toward_zero
    refuse(_is_least(a) & b.equals(-1), Fault.OVERFLOW)
    return toward_zero - _rounded_up(left_over, b).convert(a.dtype)


def _square_and_multiply(base: Elements, exponent: Elements) -> list[Elements]:
    """The wrapped power, and whether it wrapped. From the top bit, so no step overshoots."""
    code: Assembler = base.builder

    def step(_: str, result: Elements, wrapped: Elements, bit: Elements) -> list[Elements]:
        square, factor = result * result, where((exponent & bit).equals(0), 1, base)
        wrapped |= _product_overflows(result, result) | _product_overflows(square, factor)
        return [square * factor, wrapped, bit >> 1]

    start = base.like(1), code.literal(False, BOOL), base.like(2 ** (_EXPONENT_BITS - 1))
    return code.loop((0, _EXPONENT_BITS, 1), step, start)


@operation(uniform((INT64, UINT64), 2))
def wrapped_power(base: Elements, exponent: Elements) -> Elements:
    return _square_and_multiply(base, exponent)[0]


@operation(uniform((INT64, UINT64), 2, BOOL))
def power_overflows(base: Elements, exponent: Elements) -> Elements:
    return _square_and_multiply(base, exponent)[1]


def power(a: Elements, b: Elements) -> Elements:
    if _is_signed(b):
        refuse(b < 0, Fault.NEGATIVE_EXPONENT)
    wide = INT64 if _is_signed(a) else UINT64
    base, exponent = a.convert(wide), b.convert(wide)
    # From 64 on, only whether the exponent is odd can matter.
    exponent = where(exponent > 64, (exponent & 1) + 64, exponent)
    refuse(power_overflows(base, exponent), Fault.OVERFLOW)
    return cast(wrapped_power(base, exponent), a.dtype)


def _trailing_zeros(x: Elements) -> Elements:
    code: Assembler = x.builder
    return code.intrinsic("cttz", x, code.literal(False, BOOL, 1))


@operation(uniform((UINT32, UINT64), 2), cost=64)
def common_divisor(a: Elements, b: Elements) -> Elements:
    """The greatest, by Stein's method, which needs no division."""
    code: Assembler = a.builder
    first = where(a.equals(0), b, a)
    odd, rest = Variable(first >> _trailing_zeros(first)), Variable(b)
    with code.repeat(while_=lambda: code.any_lane(~rest.value.equals(0))):
        other = where(rest.value.equals(0), odd.value, rest.value >> _trailing_zeros(rest.value))
        least = odd.value.apply("minimum", other)
        odd.value, rest.value = least, odd.value.apply("maximum", other) - least
    return odd.value << _trailing_zeros(a | b)


def greatest_common_divisor(a: Elements, b: Elements) -> Elements:
    """Only that of the least integer with itself or 0 does not fit, and it wraps."""
    unsigned = unsigned_twin(a.dtype)
    sizes = [(abs(each) if _is_signed(a) else each).view(unsigned) for each in (a, b)]
    wide = [each.convert(UINT64 if unsigned == UINT64 else UINT32) for each in sizes]
    return common_divisor(*wide).convert(unsigned).view(a.dtype)


def order_across_signs(a: Elements, b: Elements) -> tuple[Elements, Elements]:
    """For an int64 and a uint64, in either order: two uint64 that compare as they do."""
    if not _is_signed(a):
        return order_across_signs(b, a)[::-1]
    return where(a < 0, 0, a).view(UINT64), where(a < 0, 1, b)
