"""From decimal digits to the nearest value of any binary float format, rounding once.

A 64-bit product decides nearly every number, as in the Eisel-Lemire method. The few that land next
to a tie are compared with the tie's exact decimal expansion.
"""

import numpy as np

from tensorwire.cpu.numba.compiler import helper, inlined
from tensorwire.cpu.numba.simd import Pointer, high_product, leading_zeros, on_stack, shift_down
from tensorwire.formats.json.kernels.tokens import POINT, ZERO

POWERS_OF_TEN = 10 ** np.arange(19, dtype=np.int64)
_LOWEST_POWER, _HIGHEST_POWER = -345, 308


def ratio_of_powers(tens: int, twos: int) -> tuple[int, int]:
    """10^tens·2^twos, as a numerator and a denominator."""
    return 10 ** max(tens, 0) << max(twos, 0), 10 ** max(-tens, 0) << max(-twos, 0)


def _leading_bits(power: int) -> tuple[int, int]:
    """(m, e) with m·2^e just under 10^power and m of 64 bits, stored as a signed integer."""
    exponent = (217706 * power >> 16) - 63
    numerator, denominator = ratio_of_powers(power, -exponent)
    return numerator // denominator - 2**64, exponent


_BINARY_POWERS = np.array(
    [_leading_bits(power) for power in range(_LOWEST_POWER, _HIGHEST_POWER + 1)], np.int64
)


@helper
def compare_with_tie(text: Pointer, at: int, stop: int, whole: int, odd: int, twos: int) -> int:
    """The sign of `text[at:stop]`, with `whole` digits before its point, minus odd·2^twos."""
    limbs = on_stack(POWERS_OF_TEN, 96)
    limbs[0], limbs[1] = odd % 10**9, odd // 10**9
    size, remaining, tens = 2, abs(twos), min(twos, 0)
    while remaining:
        count = min(remaining, 12)
        factor = 1 << count if twos > 0 else POWERS_OF_TEN[count] >> count
        carry, remaining = 0, remaining - count
        for index in range(size):
            carry += limbs[index] * factor
            carry, limbs[index] = carry // 10**9, carry % 10**9
        if carry:
            limbs[size] = carry
            size += 1

    place, digit = whole - tens, 0
    while True:
        theirs = limbs[place // 9] // POWERS_OF_TEN[place % 9] % 10 if 0 <= place < 9 * size else 0
        if digit != theirs:
            return int(digit - theirs)
        at += at < stop and text[at] == POINT
        if at >= stop and place <= 0:
            return 0
        digit = text[at] - ZERO if at < stop else 0
        at, place = at + 1, place - 1


@inlined
def estimate(
    digits: int, power: int, cut_short: bool, fraction_bits: int, bias: int
) -> tuple[int, int, int]:
    """Round digits·10^power. Returns the float's bits, and (odd, twos) if a tie is too near.

    The bits are then those below the tie. Infinity's bits, or more, mean overflow.
    """
    if digits == 0 or power < _LOWEST_POWER:
        return 0, 0, 0
    infinity = (2 * bias + 1) << fraction_bits
    if power > _HIGHEST_POWER:
        return infinity, 0, 0
    shift = leading_zeros(digits)
    product = shift_down(high_product(digits << shift, _BINARY_POWERS[power - _LOWEST_POWER, 0]), 1)
    twos = 65 + _BINARY_POWERS[power - _LOWEST_POWER, 1] - shift
    exponent = max(63 - leading_zeros(product) + twos, 1 - bias)
    dropped = exponent - fraction_bits - twos
    if dropped > 63:
        return 0, 0, 0
    if exponent > bias:
        return infinity, 0, 0
    kept, half = product >> dropped, 1 << (dropped - 1)
    excess = (product & (2 * half - 1)) - half
    bits = ((exponent + bias - 1) << fraction_bits) + kept
    # The product is low by less than 2, and by less than 2^shift more if digits were cut off.
    # Compared unsigned, as one test that is nearly always false.
    if -excess ^ -(2**63) < 2 + (cut_short << shift) ^ -(2**63):
        return bits, 2 * kept + 1, twos + dropped - 1
    return bits + (excess > 0), 0, 0
