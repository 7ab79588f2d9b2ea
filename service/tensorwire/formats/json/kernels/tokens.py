"""JSON's tokens. Each function takes a position and returns the one after the token; on a syntax
error it returns the error's position, inverted with `~`."""

import numpy as np

from tensorwire.cpu.numba.compiler import helper, inlined
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    leading_zeros,
    load,
    load_bytes,
    mask_bits,
    trailing_zeros,
)

QUOTE, BACKSLASH, COMMA, COLON, MINUS, PLUS, POINT, ZERO, NINE, SPACE = b'"\\,:-+.09 '
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
LETTER_A, LETTER_E, LETTER_F, LETTER_U = b"aefu"
# Or-ing this into a letter makes it lower case.
LOWER = 0x20
# What a token says about the dtype, as bits.
BOOLEAN, INTEGER, FRACTIONAL, OTHER, LONG_INTEGER = 1, 2, 4, 8, 16
# From this many digits on, an integer may not fit int64.
_LONG_DIGITS = 19
TRUE, FALSE, NULL, NAN, INFINITY = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)
_IS_ESCAPE = np.isin(np.arange(256), list(b'"\\/bfnrt'))


@inlined
def byte_at(text: Pointer, position: int, end: int) -> int:
    return np.int64(text[position]) if position < end else 0  # type: ignore[return-value]


@inlined
def word_at(text: Pointer, position: int, end: int) -> int:
    """The next eight bytes, with zeros past the end."""
    word = 0
    if position + 8 <= end:
        word = load_bytes(text + position, 8)
    else:
        while end > position:
            end -= 1
            word = word << 8 | text[end]
    return word


@inlined
def skip_space(text: Pointer, position: int, end: int) -> int:
    while position < end and text[position] <= SPACE and 0x100002600 >> text[position] & 1:
        position += 1
    return position


@inlined
def _skip_digits(text: Pointer, position: int, end: int) -> int:
    while position < end and ZERO <= text[position] <= NINE:
        position += 1
    return position


@inlined
def _integer_kind(digits: int) -> int:
    return LONG_INTEGER if digits >= _LONG_DIGITS else INTEGER


@inlined
def _has_long_run(bits: int) -> bool:
    """Whether `_LONG_DIGITS` bits in a row are set."""
    for distance in (1, 2, 4, 8, _LONG_DIGITS - 16):
        bits &= bits >> distance
    return bits != 0


@helper
def skip_string(text: Pointer, position: int, end: int) -> int:
    position += 1
    while True:
        while position + VECTOR_BYTES <= end:
            chunk = load(text + position)
            special = mask_bits((chunk == QUOTE) | (chunk == BACKSLASH) | (chunk < SPACE))
            if special:
                position += trailing_zeros(special)
                break
            position += VECTOR_BYTES
        byte = byte_at(text, position, end)
        if byte == QUOTE:
            return position + 1
        if byte < SPACE:
            return ~position
        position += 1
        if byte == BACKSLASH:
            byte = byte_at(text, position, end)
            if byte == LETTER_U:
                for _ in range(4):
                    position += 1
                    byte = byte_at(text, position, end)
                    if not (ZERO <= byte <= NINE or LETTER_A <= byte | LOWER <= LETTER_F):
                        return ~position
            elif not _IS_ESCAPE[byte]:
                return ~position
            position += 1


@helper
def skip_scalar(text: Pointer, position: int, end: int) -> tuple[int, int]:
    """Also returns the token's kind. The bare NaN and Infinity that Python writes are allowed."""
    byte = byte_at(text, position, end)
    if byte == QUOTE:
        after = skip_string(text, position, end)
        signed = byte_at(text, position + 1, end) in (MINUS, PLUS)
        whole = _skip_digits(text, position + 1 + signed, end) == after - 1
        return after, _integer_kind(after - position - 2) if whole else FRACTIONAL
    first = position + (byte == MINUS)
    after = _skip_digits(text, first, end)
    if after == first:
        word = word_at(text, position, end)
        if word_at(text, first, end) == INFINITY:
            return first + 8, FRACTIONAL
        if word & 0xFFFFFF == NAN:
            return position + 3, FRACTIONAL
        if word & 0xFFFFFFFF in (TRUE, NULL):
            return position + 4, BOOLEAN if word & 0xFFFFFFFF == TRUE else OTHER
        return position + 5 if word & 0xFFFFFFFFFF == FALSE else ~first, BOOLEAN
    if text[first] == ZERO and after > first + 1:
        return ~(first + 1), OTHER
    kind = _integer_kind(after - first)
    if byte_at(text, after, end) == POINT:
        first, kind = after + 1, FRACTIONAL
        after = _skip_digits(text, first, end)
    if after > first and byte_at(text, after, end) | LOWER == LETTER_E:
        first, kind = after + 1 + (byte_at(text, after + 1, end) in (MINUS, PLUS)), FRACTIONAL
        after = _skip_digits(text, first, end)
    return after if after > first else ~after, kind


@inlined
def skip_numbers(text: Pointer) -> tuple[int, int, int]:
    """Check a vector's worth of `number, number, ` at once, with a bit for each byte.

    Returns the bytes up to the last comma, the commas' bits and the numbers' kinds. Anything
    unusual returns no bytes, and is left to `skip_scalar`.
    """
    chunk = load(text)
    digits, commas = mask_bits(chunk - ZERO < 10), mask_bits(chunk == COMMA)
    points, exponents = mask_bits(chunk == POINT), mask_bits(chunk | LOWER == LETTER_E)
    minus, spaces = mask_bits(chunk == MINUS), mask_bits(chunk == SPACE)
    signs = minus | mask_bits(chunk == PLUS)
    strange = ~(digits | commas | points | exponents | signs | spaces) | -1 << (VECTOR_BYTES - 1)
    commas &= (strange & -strange) - 1
    length = 64 - leading_zeros(commas)
    inside = (1 << length) - 1

    # A marker stands in each number and steps over its parts; adding carries it over digits.
    at = (commas << 1 | 1) & inside
    at = at & ~spaces | (at & spaces) << 1
    at = at & ~minus | (at & minus) << 1
    wrong = at & ~digits | (at & mask_bits(chunk == ZERO)) << 1 & digits
    at = (at + digits) & ~digits
    part = (at & points) << 1
    wrong |= part & ~digits
    at = at & ~points | (part + digits) & ~digits
    part = (at & exponents) << 1
    part = part & ~signs | (part & signs) << 1
    wrong |= part & ~digits
    at = at & ~exponents | (part + digits) & ~digits
    if wrong or at != commas:
        length = 0
    if (points | exponents) & inside:
        return length, commas, FRACTIONAL
    return length, commas, LONG_INTEGER if _has_long_run(digits & inside) else INTEGER
