"""Writes lists of floats, in a fraction of orjson's time and without the GIL.

It takes a block at a time. Vector code spells out all its digits, and each number is then cut
from its own.
"""

import numpy as np
from numba import boolean, int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.core.shapes import MAX_RANK
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    leading_zeros,
    load_bytes,
    move_bytes,
    on_stack,
    retyped,
    start_of,
    store_bytes,
)
from tensorwire.formats.json.kernels.shortest import shortest, upper_word
from tensorwire.formats.json.kernels.tokens import (
    CLOSE_LIST,
    COMMA,
    LETTER_E,
    MINUS,
    OPEN_LIST,
    PLUS,
    POINT,
)

# How far past its text it may write.
SLACK = 2 * MAX_RANK
_BLOCK = 128
# A number is spelt in three words: seven zeros, and then its digits with zeros after them.
_LEADING_ZEROS, _DIGITS, _SPELLING_WORDS = 7, 17, 3
_SPELLING_BYTES = 8 * _SPELLING_WORDS
# The last spelling is read past its end.
_BLOCK_WORDS = _SPELLING_WORDS * (_BLOCK + 1)
_EIGHT_ZEROS = int.from_bytes(b"0" * 8, "little")
# As a fraction of 2^88, rounded up.
_ONE_HUNDRED_MILLIONTH = 2**88 // 10**8 + 1
_SINGLE_INFINITY, _DOUBLE_INFINITY = 0xFF << 23, 0x7FF << 52
# How many digits may precede the point, or zeros follow it, in a number with no exponent.
_SINGLE_REACH, _DOUBLE_REACH = (13, 5), (16, 4)
# These are copied whole, and then written over. A copy of any length would be a call, for which
# the loop would have to put its vectors away.
_NAMES = np.array([b'"NaN"', b'"Infinity"', b'"-Infinity"'], "S16")
_NAME_BYTES, _NAME_LENGTHS = _NAMES.view(np.uint8), np.strings.str_len(_NAMES)
_MOST_BRACKETS = MAX_RANK + 1
_OPENINGS, _CLOSINGS = (np.full(_MOST_BRACKETS, each, np.uint8) for each in (OPEN_LIST, CLOSE_LIST))


@inlined
def _sign_and_magnitude(floats: Pointer, index: int, is_single: bool) -> tuple[bool, int]:
    bits = load_bytes(floats + 4 * index, 4) if is_single else load_bytes(floats + 8 * index, 8)
    magnitude = bits & (2**31 - 1 if is_single else 2**63 - 1)
    return bits != magnitude, magnitude


@inlined
def _lengthened(digits: int, whole: int, zeros: int, factor: int) -> tuple[int, int]:
    """With so many zeros at their end, unless that makes over 17."""
    return (digits * factor, whole - zeros) if digits < 10**17 // factor else (digits, whole)


@inlined
def _one_to_a_byte(digits: int) -> int:
    """Eight, the first in the lowest byte. Each step halves groups: of 8, 4 and 2 digits."""
    upper = digits * (2**40 // 10_000 + 1) >> 40
    word = upper | (digits - 10_000 * upper) << 32
    upper = word * (2**20 // 100 + 1) >> 20 & 0x0000007F0000007F
    word = upper | (word - 100 * upper) << 16
    upper = word * (2**10 // 10 + 1) >> 10 & 0x000F000F000F000F
    return upper | (word - 10 * upper) << 8


@inlined
def _padded(digits: int, tens: int) -> tuple[int, int]:
    """As 17 digits, and how many of those precede the point."""
    digits, whole = _lengthened(digits, tens + _DIGITS, 8, 10**8)
    digits, whole = _lengthened(digits, whole, 4, 10**4)
    digits, whole = _lengthened(digits, whole, 2, 100)
    digits, whole = _lengthened(digits, whole, 1, 10)
    return _lengthened(digits, whole, 1, 10)


@inlined
def _find_digits(
    floats: Pointer, is_single: bool, size: int, digits: Pointer, wholes: Pointer
) -> None:
    for index in range(size):
        _, magnitude = _sign_and_magnitude(floats, index, is_single)
        digits[index], wholes[index] = shortest(magnitude, is_single) if magnitude else (0, 0)
    # A processor overlaps the rounds of short loops better than those of a long one.
    for index in range(size):
        padded = _padded(digits[index], wholes[index])
        digits[index], wholes[index] = padded if digits[index] else (0, 1)


@inlined
def _spell(digits: int, is_single: bool, words: Pointer) -> int:
    """Returns their count, without the zeros at the end."""
    nine = upper_word(digits, _ONE_HUNDRED_MILLIONTH) >> 24
    first = nine * (2**57 // 10**8 + 1) >> 57
    middle = _one_to_a_byte(nine - first * 10**8)
    # A float32 has at most nine.
    last = 0 if is_single else _one_to_a_byte(digits - nine * 10**8)
    words[0] = _EIGHT_ZEROS | first << 56
    words[1], words[2] = _EIGHT_ZEROS | middle, _EIGHT_ZEROS | last
    zeros = leading_zeros(last) >> 3 if last else 8 + (leading_zeros(middle) >> 3)
    return _DIGITS - int(zeros)


@inlined
def _write_plainly(text: Pointer, spelling: Pointer, whole: int, count: int) -> int:
    """Returns the length, as all that write do."""
    point = _LEADING_ZEROS + whole
    start, stop = min(_LEADING_ZEROS, point - 1), max(_LEADING_ZEROS + count, point + 1)
    move_bytes(text, spelling + start, 16)
    text[point - start] = POINT
    move_bytes(text + (point - start + 1), spelling + point, _SPELLING_BYTES)
    return stop - start + 1


@inlined
def _write_with_exponent(text: Pointer, spelling: Pointer, whole: int, count: int) -> int:
    at, exponent = _write_plainly(text, spelling, 1, count) - 2 * (count == 1), abs(whole - 1)
    text[at], text[at + 1] = LETTER_E, MINUS if whole < 1 else PLUS
    length = 1 + (exponent >= 10) + (exponent >= 100)
    store_bytes(text + (at + 2), (_EIGHT_ZEROS | _one_to_a_byte(exponent)) >> 8 * (8 - length), 4)
    return at + 2 + length


@inlined
def _write_name(text: Pointer, is_nan: bool, is_negative: bool) -> int:
    number = 0 if is_nan else 1 + is_negative
    move_bytes(text, start_of(_NAME_BYTES) + 16 * number, 16)
    return int(_NAME_LENGTHS[number])


@inlined
def _write_between_lists(text: Pointer, written: int, sizes: Array) -> int:
    ended = 1
    while ended < sizes.size and written % sizes[ended] == 0:
        ended += 1
    move_bytes(text, start_of(_CLOSINGS), _MOST_BRACKETS)
    text[ended] = COMMA
    move_bytes(text + (ended + 1), start_of(_OPENINGS), _MOST_BRACKETS)
    return 2 * ended + 1


@inlined
def _write_numbers(text: Pointer, floats: Pointer, is_single: bool, sizes: Array) -> int:
    """Each is followed by what would lead to the next."""
    infinity = _SINGLE_INFINITY if is_single else _DOUBLE_INFINITY
    most_whole, most_zeros = _SINGLE_REACH if is_single else _DOUBLE_REACH
    words, digits = on_stack(sizes, _BLOCK_WORDS), on_stack(sizes, _BLOCK)
    wholes, counts = on_stack(sizes, _BLOCK), on_stack(sizes, _BLOCK)
    at, row_end, size = 0, sizes[0], sizes[sizes.size - 1]
    for start in range(0, size, _BLOCK):
        block, in_block = floats + start * (4 if is_single else 8), min(_BLOCK, size - start)
        _find_digits(block, is_single, in_block, digits, wholes)
        for index in range(in_block):
            counts[index] = _spell(digits[index], is_single, words + _SPELLING_WORDS * index)
        for index in range(in_block):
            is_negative, magnitude = _sign_and_magnitude(block, index, is_single)
            spelling, whole = retyped(words, text) + _SPELLING_BYTES * index, wholes[index]
            if magnitude >= infinity:
                at += _write_name(text + at, magnitude > infinity, is_negative)
            else:
                text[at] = MINUS
                at += is_negative
                if -most_zeros <= whole <= most_whole:
                    at += _write_plainly(text + at, spelling, whole, counts[index])
                else:
                    at += _write_with_exponent(text + at, spelling, whole, counts[index])
            if start + index + 1 == row_end:
                at += _write_between_lists(text + at, row_end, sizes)
                row_end += sizes[0]
            else:
                text[at] = COMMA
                at += 1
    return at


@kernel((reads(uint8), boolean, reads(int64), writes(uint8)))
def write_lists(floats: Array, is_single: bool, sizes: Array, out: Array) -> int:
    """Write the bytes of one or more float32 or float64 numbers as nested lists.

    `sizes` are how many numbers a list holds at each level, from the innermost.
    """
    depth = sizes.size
    move_bytes(start_of(out), start_of(_OPENINGS), _MOST_BRACKETS)
    text, first = start_of(out) + depth, start_of(floats)
    # With a constant, each dtype gets loops of its own.
    if is_single:
        length = _write_numbers(text, first, True, sizes)
    else:
        length = _write_numbers(text, first, False, sizes)
    # The last comma and opening brackets lead to nothing.
    return depth + length - (1 + depth)
