"""From a binary float to the fewest decimal digits that read back as it: the Schubfach method."""

import numpy as np

from tensorwire.cpu.numba.compiler import inlined
from tensorwire.cpu.numba.simd import high_product, shift_down, start_of
from tensorwire.formats.json.kernels.rounding import ratio_of_powers

_LOWEST_POWER, _HIGHEST_POWER = -292, 324


def _leading_words(power: int) -> tuple[int, int]:
    """The first 128 bits of 10^power, rounded up."""
    numerator, denominator = ratio_of_powers(power, 127 - (1741647 * power >> 19))
    return divmod(-(-numerator // denominator), 2**64)


_POWERS = np.array(
    [_leading_words(power) for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1)], np.uint64
).view(np.int64)


@inlined
def _scaled(value: int, power: int, precision: int) -> int:
    """The top word of the product, made odd if it is inexact so that comparisons stay right."""
    words = start_of(_POWERS) + 2 * (power - _LOWEST_POWER)
    if precision < 32:
        # A short value needs only the upper word, rounded up.
        top = high_product(words[0] + 1, value << 32)
        return int(top >> 32 | (top & 0xFFFFFFFE != 0))
    middle = high_product(words[1], value)
    low = words[0] * value + middle
    carry = low ^ -(2**63) < middle ^ -(2**63)
    return int(high_product(words[0], value) + carry | (shift_down(low, 1) != 0))


@inlined
def shortest(exponent: int, fraction: int, precision: int, bias: int) -> tuple[int, int]:
    """(digits, tens) for a finite, non-zero float's fields. The digits may end in zeros."""
    whole, twos = fraction | int(exponent > 0) << precision, max(exponent, 1) - bias - precision
    # Below a power of two, floats lie twice as close.
    lopsided = int((fraction == 0) & (exponent > 1))
    tens = (1262611 * twos - 524031 * lopsided) >> 22
    shift = twos + (1741647 * -tens >> 19) + 1
    # In quarters of the last digit: the value, and the ends of what rounds to it.
    value = _scaled(4 * whole << shift, -tens, precision)
    least = _scaled(4 * whole - 2 + lopsided << shift, -tens, precision) + (whole & 1)
    most = _scaled(4 * whole + 2 << shift, -tens, precision) - (whole & 1)

    digits = value >> 2
    down_fits, up_fits = least <= 4 * digits, 4 * digits + 4 <= most
    nearer_up = (value & 3) + (digits & 1) > 2
    longer = digits + (up_fits & (nearer_up | (not down_fits)))
    # At most one multiple of ten fits, and it would save a digit.
    rounder = high_product(most, 2**64 // 40 + 1) * 10
    return rounder if (4 * rounder >= least) & (digits >= 10) else longer, tens
