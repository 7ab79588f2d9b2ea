"""Reads the elements of a scanned list straight into an array of any dtype."""

import numpy as np
from numba import int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import REALS, float_info, is_float
from tensorwire.cpu.numba.compiler import helper, inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    high_product,
    load,
    load_bytes,
    mask_bits,
    shift_down,
    start_of,
    store_bytes,
    trailing_zeros,
)
from tensorwire.formats.json.kernels.rounding import POWERS_OF_TEN, compare_with_tie, estimate
from tensorwire.formats.json.kernels.tokens import (
    FALSE,
    INFINITY,
    LETTER_E,
    LOWER,
    MINUS,
    NAN,
    NINE,
    PLUS,
    POINT,
    QUOTE,
    TRUE,
    ZERO,
    byte_at,
    word_at,
)

FLOAT, SIGNED, UNSIGNED, BOOL = range(4)
# Each dtype's kind, width and fraction bits.
LAYOUTS = {
    dtype: (FLOAT, dtype.itemsize, int(float_info(dtype).nmant))
    if is_float(dtype)
    else ({"b": BOOL, "i": SIGNED, "u": UNSIGNED}[dtype.kind], dtype.itemsize, 0)
    for dtype in REALS
}
OK, NOT_A_NUMBER, NOT_WHOLE, OUT_OF_RANGE, BOOLEAN_AMONG_NUMBERS = range(5)
_IS_FILLER = np.isin(np.arange(256), list(b"[], \t\r\n"))
_EVERY_BYTE = 0x0101010101010101
_TOP_BITS = 0x80 * _EVERY_BYTE - 2**64
# How far `_read_usual` looks back, and for a token's end.
_REACH = 24
# For a count from -_REACH on: the digits' bits in that many of a word's last bytes.
_LAST_DIGITS = np.array(
    [0x0F * _EVERY_BYTE & -1 << 8 * max(8 - count, 0) for count in range(-_REACH, _REACH + 1)]
)
_LOWER_INFINITY, _LOWER_NAN = INFINITY | LOWER * _EVERY_BYTE, NAN | 0x202020


@inlined
def _value_of(word: int) -> int:
    """Eight digits, one to a byte."""
    word = shift_down(word * (10 << 8 | 1), 8) & 0x00FF00FF00FF00FF
    word = shift_down(word * (100 << 16 | 1), 16) & 0x0000FFFF0000FFFF
    return int(shift_down(word * (10000 << 32 | 1), 32))


@inlined
def _digits_before(stop: Pointer, count: int) -> int:
    return _value_of(load_bytes(stop + -8, 8) & start_of(_LAST_DIGITS)[count + _REACH])


@inlined
def _read_usual(text: Pointer, expect_long: bool) -> tuple[int, int, int]:
    """A checked number of up to 18 digits, as far as any exponent, with hardly a branch.

    Returns its length (0 for any other token), its digits, and how many follow the point.
    """
    chunk = load(text)
    negative = mask_bits(chunk == MINUS) & 1
    others = ~(mask_bits(chunk - ZERO < 10) | negative) | 1 << _REACH
    points = mask_bits(chunk == POINT) & ~(1 << _REACH)
    point, length = trailing_zeros(others), trailing_zeros(others & ~points)
    # Without a point, the tail is all the digits.
    places = max(length - point - 1, 0)
    head, tail = (point - negative, places) if places else (0, length - negative)
    before, top = _digits_before(text + point, head), 0
    if expect_long or tail > 16:
        top = _digits_before(text + (length - 16), tail - 16)
    digits = (top * 10**8 + _digits_before(text + (length - 8), tail - 8)) * 10**8
    digits += _digits_before(text + length, tail)
    digits += before * start_of(POWERS_OF_TEN)[min(places, 18)]
    fits = (head <= 8) & (top < 100) & ((before == 0) | (head + tail <= 18))
    return length if fits & (tail > 0) & (length < _REACH) else 0, digits, places


@inlined
def _read_digits(text: Pointer, at: int, end: int, digits: int) -> tuple[int, int, int]:
    """Append a run of digits, eight at a time, keeping 18. Also returns how many were cut off."""
    while True:
        word = word_at(text, at, end) ^ ZERO * _EVERY_BYTE
        count = trailing_zeros((word + 0x76 * _EVERY_BYTE | word) & _TOP_BITS) >> 3
        if count == 0:
            return at, digits, 0
        if digits >= POWERS_OF_TEN[18 - count]:
            break
        digits = digits * POWERS_OF_TEN[count] + _value_of(word << 64 - 8 * count)
        at += count
        if count < 8:
            return at, digits, 0
    cut = 0
    while ZERO <= byte_at(text, at, end) <= NINE:
        if digits < 10**17:
            digits = digits * 10 + text[at] - ZERO
        else:
            cut += 1
        at += 1
    return at, digits, cut


@helper
def _exact_integer(text: Pointer, at: int, stop: int, whole: int) -> tuple[int, int]:
    """The outcome, and the unsigned 64-bit value of digits of which `whole` precede the point."""
    value = 0
    while at < stop or (whole > 0 and value):
        digit = text[at] - ZERO if at < stop else 0
        at += 1
        if digit == POINT - ZERO:
            continue
        if whole > 0:
            if high_product(value, 10) or -digit <= value * 10 < 0:
                return OUT_OF_RANGE, 0
            value, whole = value * 10 + digit, whole - 1
        elif digit:
            return NOT_WHOLE, 0
    return OK, value


@kernel((reads(uint8), int64, writes(uint8), *[int64] * 5))
def read_numbers(
    body: Array, at: int, out: Array, start: int, stop: int, kind: int, width: int, precision: int
) -> tuple[int, int, int]:
    """Read elements `start:stop`, of `width` bytes and for floats `precision` fraction bits.

    Returns the outcome, and on failure the element's number and position.
    """
    text, end = start_of(body), body.size
    sign_bit = 1 << (8 * width - 1)
    infinity = sign_bit - (1 << precision)
    bias = infinity >> (precision + 1)
    highest = 1 if kind == BOOL else sign_bit - 1 if kind == SIGNED else 2 * sign_bit - 1
    for index in range(start, stop):
        while _IS_FILLER[text[at]]:
            at += 1
        token, length, digits, places = at, 0, 0, 0
        if _REACH <= at <= end - VECTOR_BYTES:
            length, digits, places = _read_usual(text + at, width == 8)
        if length:
            quoted, negative = False, text[at] == MINUS
            first, at, cut, power = at + negative, at + length, 0, -places
            written = whole = at - first - places - (places > 0)
        else:
            quoted = text[at] == QUOTE
            at += quoted
            negative = text[at] == MINUS
            at += negative | (text[at] == PLUS)
            first = at
            at, digits, cut = _read_digits(text, at, end, 0)
            whole, power, written = at - first, cut, at - first
            if byte_at(text, at, end) == POINT:
                point = at + 1
                at, digits, more = _read_digits(text, point, end, digits)
                power, cut, written = power - (at - point - more), cut + more, at - first - 1
        last = at

        outcome, bits = OK, digits
        if written == 0:
            word = word_at(text, first, end)
            lower = word | LOWER * _EVERY_BYTE
            if not quoted and (word & 0xFFFFFFFF == TRUE or word & 0xFFFFFFFFFF == FALSE):
                bits = int(word & 0xFFFFFFFF == TRUE)
                at += 5 - bits
                outcome = OK if kind == BOOL else BOOLEAN_AMONG_NUMBERS
            elif lower & 0xFFFFFF in (_LOWER_NAN, _LOWER_INFINITY & 0xFFFFFF):
                is_nan = lower & 0xFFFFFF == _LOWER_NAN
                at += 8 if lower == _LOWER_INFINITY else 3
                bits = infinity | (1 << precision >> 1 if is_nan else negative * sign_bit)
                outcome = OK if kind == FLOAT else NOT_WHOLE
            else:
                outcome = NOT_A_NUMBER
        else:
            if byte_at(text, at, end) | LOWER == LETTER_E:
                downward = text[at + 1] == MINUS
                point = at + 1 + (downward | (text[at + 1] == PLUS))
                at, exponent, _ = _read_digits(text, point, end, 0)
                exponent = -exponent if downward else exponent
                whole, power = whole + exponent, power + exponent
                outcome = OK if at > point else NOT_A_NUMBER
            if kind == FLOAT:
                bits, odd, twos = estimate(digits, power, cut > 0, precision, bias)
                if odd:
                    side = compare_with_tie(text, first, last, whole, odd, twos)
                    bits += side > 0 or (side == 0 and bits & 1 == 1)
                if bits < 0 or bits >= infinity:
                    outcome = OUT_OF_RANGE
                bits |= -int(negative) & sign_bit
            else:
                if (power or cut) and outcome == OK:
                    outcome, bits = _exact_integer(text, first, last, whole)
                limit = (sign_bit if kind == SIGNED else 0) if negative else highest
                if bits ^ -(2**63) > limit ^ -(2**63):
                    outcome = OUT_OF_RANGE
                bits = -bits if negative else bits
        if quoted:
            outcome = outcome if text[at] == QUOTE else NOT_A_NUMBER
            at += 1
        if outcome != OK:
            return outcome, index, token

        target = start_of(out) + index * width
        if width == 4:
            store_bytes(target, bits, 4)
        elif width == 8:
            store_bytes(target, bits, 8)
        elif width == 2:
            store_bytes(target, bits, 2)
        else:
            store_bytes(target, bits, 1)
    return OK, 0, 0
