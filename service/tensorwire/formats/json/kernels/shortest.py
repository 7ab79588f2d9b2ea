"""From a binary float to the fewest decimal digits that read back as it: the Schubfach method.

Nothing here branches on the float or needs over 64 bits, so a loop over floats becomes vector code.
"""

import math
from fractions import Fraction

import numpy as np

from tensorwire.cpu.numba.compiler import inlined
from tensorwire.cpu.numba.simd import is_below, shift_down, start_of
from tensorwire.formats.json.tensor_writer import AMBIGUOUS_FLOAT32

_LOWEST_POWER, _HIGHEST_POWER = -292, 324
# As fractions of 2^22.
_LOG10_OF_2, _LOG10_OF_4_THIRDS, _LOG2_OF_10 = 1262611, 524031, 13933176
_LOW_HALF = 0xFFFFFFFF
# As a fraction of 2^64, rounded up.
_ONE_FORTIETH = 2**64 // 40 + 1
_AMBIGUOUS = int(AMBIGUOUS_FLOAT32.view(np.uint32))


def _leading_words(power: int) -> tuple[int, int]:
    """The first 128 bits of 10^power, rounded up."""
    twos = (_LOG2_OF_10 * power >> 22) - 127
    return divmod(math.ceil(Fraction(10) ** power / Fraction(2) ** twos), 2**64)


_POWERS = np.array(
    [_leading_words(power) for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1)], np.uint64
).view(np.int64)


@inlined
def upper_word(first: int, second: int) -> int:
    """As `high_product`, but from halves, which vectors can multiply."""
    first_high, first_low = shift_down(first, 32), first & _LOW_HALF
    second_high, second_low = shift_down(second, 32), second & _LOW_HALF
    middle = first_high * second_low + shift_down(first_low * second_low, 32)
    carried = first_low * second_high + (middle & _LOW_HALF)
    return int(first_high * second_high + shift_down(middle, 32) + shift_down(carried, 32))


@inlined
def _scaled(value: int, power: int, is_single: bool) -> int:
    """The top word of the product, made odd if it is inexact so that comparisons stay right."""
    words = start_of(_POWERS) + 2 * (power - _LOWEST_POWER)
    if is_single:
        # A short value needs only the upper word, rounded up.
        top = upper_word(words[0] + 1, value << 32)
        return int((top >> 32) | ((top & (_LOW_HALF - 1)) != 0))
    middle = upper_word(words[1], value)
    low = words[0] * value + middle
    return int((upper_word(words[0], value) + is_below(low, middle)) | (shift_down(low, 1) != 0))


@inlined
def shortest(magnitude: int, is_single: bool) -> tuple[int, int]:
    """(digits, tens) for the bits of a positive float32 or float64. The digits may end in zeros.

    For 0, and for what is not finite, they mean nothing.
    """
    precision, bias = (23, 127) if is_single else (52, 1023)
    exponent, fraction = magnitude >> precision, magnitude & ((1 << precision) - 1)
    # The float is whole·2^twos.
    whole = fraction | (int(exponent > 0) << precision)
    twos = min(max(exponent, 1), 2 * bias) - bias - precision
    # Below a power of two, floats lie twice as close.
    lopsided = int((fraction == 0) & (exponent > 1))
    tens = (_LOG10_OF_2 * twos - _LOG10_OF_4_THIRDS * lopsided) >> 22
    shift = twos + (_LOG2_OF_10 * -tens >> 22) + 1
    # In quarters of the last digit: the value, and the ends of what rounds to it.
    value = _scaled((4 * whole) << shift, -tens, is_single)
    least = _scaled((4 * whole - 2 + lopsided) << shift, -tens, is_single) + (whole & 1)
    most = _scaled((4 * whole + 2) << shift, -tens, is_single) - (whole & 1)

    digits = value >> 2
    down_fits, up_fits = least <= 4 * digits, 4 * digits + 4 <= most
    nearer_up = (value & 3) + (digits & 1) > 2
    longer = digits + (up_fits & (nearer_up | (not down_fits)))
    # At most one multiple of ten fits, and it would save a digit.
    rounder = upper_word(most, _ONE_FORTIETH) * 10
    is_ambiguous = is_single & (magnitude == _AMBIGUOUS)
    return rounder if (4 * rounder >= least) & (not is_ambiguous) else longer, tens
