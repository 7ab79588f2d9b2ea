"""Writes an array's elements as JSON lists, in the fewest digits that read back the same.

orjson is somewhat quicker on one thread, but holds the GIL, so replies could not share the cores.
"""

from numba import int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    Pointer,
    high_product,
    leading_zeros,
    load_bytes,
    move_bytes,
    on_stack,
    shift_down,
    start_of,
    store_bytes,
    trailing_zeros,
)
from tensorwire.formats.json.kernels.numbers import BOOL, FLOAT, SIGNED
from tensorwire.formats.json.kernels.rounding import POWERS_OF_TEN
from tensorwire.formats.json.kernels.shortest import shortest
from tensorwire.formats.json.kernels.tokens import (
    CLOSE_LIST,
    COMMA,
    FALSE,
    INFINITY,
    LETTER_E,
    MINUS,
    NAN,
    OPEN_LIST,
    POINT,
    QUOTE,
    TRUE,
    ZERO,
    word_at,
)

# An element and its comma, apart from brackets; and how far a write may reach past its text.
LONGEST_ELEMENT = 25
SLACK = 64
_ZEROS = ZERO * 0x0101010101010101
# The one float32 whose shortest digits, read as float64 and then narrowed, give its neighbour.
_AMBIGUOUS_BITS, _UNAMBIGUOUS_DIGITS, _UNAMBIGUOUS_TENS = 0x15AE43FD, 70385307, -33
# Floats are laid out a block at a time.
_BLOCK, _PADDED_BYTES = 64, 48
_PADDED_SCRATCH, _MARK_SCRATCH = _BLOCK * _PADDED_BYTES, _BLOCK * 2
# A padded line has eight zeros, a float's first digit, and two words of eight digits.
_FIRST_DIGIT, _MIDDLE_DIGITS, _LOW_DIGITS = 8, 9, 17
_FLOAT32_DIGITS, _FLOAT64_DIGITS = 9, 17
_FLOAT32_INFINITY, _FLOAT64_INFINITY = 0xFF << 23, 0x7FF << 52
# The high word of a product with this is the quotient by 10^8, with 26 bits of fraction.
_RECIPROCAL_OF_10_TO_8 = 2**90 // 10**8 + 1 - 2**64


@inlined
def _eight_digits(value: int) -> int:
    """A digit's value in each byte, the first in the lowest. Each step halves every group."""
    # Each product and shift divides every group at once: by 10,000, by 100 and by 10.
    upper = (value * 109951163) >> 40
    word = upper | ((value - upper * 10000) << 32)
    upper = ((word * 10486) >> 20) & 0x0000007F0000007F
    word = upper | ((word - upper * 100) << 16)
    upper = ((word * 103) >> 10) & 0x000F000F000F000F
    return upper | ((word - upper * 10) << 8)


@inlined
def _split_eight(value: int) -> tuple[int, int]:
    """An unsigned value's quotient and remainder by 10^8."""
    quotient = shift_down(high_product(value, _RECIPROCAL_OF_10_TO_8), 26)
    return quotient, value - quotient * 10**8


@inlined
def _write_leading(out: Pointer, value: int) -> int:
    """Up to eight digits, with no zeros before them. Returns how many."""
    word = _eight_digits(value)
    # The first digit is in the lowest byte. A lone 0 is written.
    skipped = min(trailing_zeros(word) >> 3, 7)
    store_bytes(out, shift_down(word | _ZEROS, 8 * skipped), 8)
    return int(8 - skipped)


@inlined
def _write_unsigned(out: Pointer, value: int) -> int:
    if 0 <= value < 10**8:
        return _write_leading(out, value)
    upper, low = _split_eight(value)
    top, middle = _split_eight(upper)
    length = _write_leading(out, top or middle)
    if top:
        store_bytes(out + length, _eight_digits(middle) | _ZEROS, 8)
        length += 8
    store_bytes(out + length, _eight_digits(low) | _ZEROS, 8)
    return length + 8


@inlined
def _count_digits(value: int) -> int:
    # 1233 / 2^12 is log10(2), so this is right or one short.
    estimate = ((64 - leading_zeros(value)) * 1233) >> 12
    return int(estimate + (value >= start_of(POWERS_OF_TEN)[estimate]))


@inlined
def _count_final_zeros(middle: int, low: int) -> int:
    """Of sixteen digits in two words. A word's last digits are its highest bytes."""
    zero_bits = leading_zeros(low)
    # A product, since a branch here would be hard to predict.
    zero_bits += (low == 0) * leading_zeros(middle)
    return int(zero_bits >> 3)


@inlined
def _lay_out(source: Pointer, count: int, width: int, padded: Pointer, marks: Pointer) -> None:
    """For each float: its digits, between zeros in `padded`; how many count; and the point's place.

    The steps are loops of their own, so that the CPU can overlap neighbours' long chains.
    """
    precision, bias = (23, 127) if width == 4 else (52, 1023)
    for index in range(count):
        bits = _magnitude(source + index * width, width)
        # Infinity and NaN pass for finite here; their digits are never used.
        exponent = min(bits >> precision, 2 * bias)
        fraction = bits & ((1 << precision) - 1)
        digits, tens = shortest(exponent, fraction, precision, bias) if bits else (0, 1)
        if width == 4 and bits == _AMBIGUOUS_BITS:
            digits, tens = _UNAMBIGUOUS_DIGITS, _UNAMBIGUOUS_TENS
        marks[2 * index], marks[2 * index + 1] = digits, tens
    powers = start_of(POWERS_OF_TEN)
    for index in range(count):
        digits, line, low = marks[2 * index], padded + index * _PADDED_BYTES, 0
        length = _count_digits(digits)
        if width == 4:
            upper = digits * powers[_FLOAT32_DIGITS - length]
        else:
            upper, low = _split_eight(digits * powers[_FLOAT64_DIGITS - length])
            low = _eight_digits(low)
            store_bytes(line + _LOW_DIGITS, low | _ZEROS, 8)
        first, middle = _split_eight(upper)
        line[_FIRST_DIGIT], middle = ZERO + first, _eight_digits(middle)
        store_bytes(line + _MIDDLE_DIGITS, middle | _ZEROS, 8)
        marks[2 * index] = _FLOAT64_DIGITS - _count_final_zeros(middle, low)
        marks[2 * index + 1] += length


@inlined
def _magnitude(source: Pointer, width: int) -> int:
    if width == 4:
        return int(load_bytes(source, 4) & 0x7FFFFFFF)
    return int(load_bytes(source, 8) & (2**63 - 1))


@inlined
def _write_quoted(out: Pointer, word: int, letters: int, sign: int) -> int:
    out[0], out[1] = QUOTE, MINUS
    store_bytes(out + (1 + sign), word, 8)
    out[1 + sign + letters] = QUOTE
    return sign + letters + 2


@inlined
def _write_float(out: Pointer, source: Pointer, width: int, line: Pointer, marks: Pointer) -> int:
    """To spare branches, a minus is always written; a `sign` of 0 has it overwritten."""
    sign, significant, point = source[width - 1] >> 7, marks[0], marks[1]
    magnitude = _magnitude(source, width)
    infinity = _FLOAT32_INFINITY if width == 4 else _FLOAT64_INFINITY
    if magnitude > infinity:
        return _write_quoted(out, NAN, 3, 0)
    if magnitude == infinity:
        return _write_quoted(out, INFINITY, 8, sign)
    out[0] = MINUS
    out, is_plain = out + sign, -5 < point <= 16
    zeros_before = max(1 - point, 0) if is_plain else 0
    whole_digits = point + zeros_before if is_plain else 1
    digits = line + (_FIRST_DIGIT - zeros_before)
    move_bytes(out, digits, 16)
    move_bytes(out + (whole_digits + 1), digits + whole_digits, 24)
    out[whole_digits] = POINT
    if is_plain:
        # At least one digit follows the point.
        return int(sign + max(significant + zeros_before, whole_digits + 1) + 1)
    has_point, exponent = significant > 1, point - 1
    length = significant + has_point
    out[length], out[length + 1] = LETTER_E, MINUS
    length += 1 + (exponent < 0)
    return int(sign + length + _write_leading(out + length, abs(exponent)))


@inlined
def _write_brackets(out: Pointer, bracket: int, shape: Array, index: int) -> int:
    """One for each list that has a boundary before element `index`."""
    count, length = 0, 1
    while count < shape.size:
        length *= shape[shape.size - 1 - count]
        if index % length:
            break
        out[count] = bracket
        count += 1
    return count


@kernel((reads(uint8), int64, int64, reads(int64), int64, writes(uint8)))
def write_elements(raw: Array, kind: int, width: int, shape: Array, start: int, text: Array) -> int:
    """Write `raw`, the elements from `start` on of an array of `shape`. Returns the text's length.

    Floats are 4 or 8 bytes wide.
    """
    out, source, unused_bits = start_of(text), start_of(raw), 64 - 8 * width
    padded, marks = on_stack(raw, _PADDED_SCRATCH), on_stack(shape, _MARK_SCRATCH)
    count, at, column = raw.size // width, 0, start % shape[-1]
    for offset in range(0, min(count, _BLOCK) * _PADDED_BYTES, 8):
        store_bytes(padded + offset, _ZEROS, 8)
    for index in range(count):
        slot, element = index % _BLOCK, source + index * width
        if kind == FLOAT and slot == 0:
            _lay_out(element, min(_BLOCK, count - index), width, padded, marks)
        out[at] = COMMA
        # The very first element overwrites its comma.
        at += (start + index) > 0
        if column == 0:
            at += _write_brackets(out + at, OPEN_LIST, shape, start + index)
        if kind == FLOAT:
            line = padded + slot * _PADDED_BYTES
            at += _write_float(out + at, element, width, line, marks + 2 * slot)
        elif kind == BOOL:
            store_bytes(out + at, TRUE if element[0] else FALSE, 8)
            at += 4 if element[0] else 5
        else:
            word = word_at(source, index * width, raw.size) << unused_bits
            negative, out[at] = (kind == SIGNED) & (word < 0), MINUS
            value = -(word >> unused_bits) if negative else shift_down(word, unused_bits)
            at += negative + _write_unsigned(out + (at + negative), value)
        column += 1
        if column == shape[-1]:
            at, column = at + _write_brackets(out + at, CLOSE_LIST, shape, start + index + 1), 0
    return at
