"""Writes an array's elements as JSON lists, in the fewest digits that read back the same."""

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
_PADDED_ROOM, _MARK_ROOM = _BLOCK * _PADDED_BYTES, _BLOCK * 2


@inlined
def _eight_digits(value: int) -> int:
    """A digit's value in each byte, the first in the lowest. Each step halves every group."""
    upper = value * 109951163 >> 40
    word = upper | (value - upper * 10000) << 32
    upper = word * 10486 >> 20 & 0x0000007F0000007F
    word = upper | (word - upper * 100) << 16
    upper = word * 103 >> 10 & 0x000F000F000F000F
    return upper | (word - upper * 10) << 8


@inlined
def _split_eight(value: int) -> tuple[int, int]:
    """An unsigned value's quotient and remainder by 10^8."""
    quotient = shift_down(high_product(value, 0xABCC77118461CEFD - 2**64), 26)
    return quotient, value - quotient * 10**8


@inlined
def _write_leading(out: Pointer, value: int) -> int:
    """Up to eight digits, with no zeros before them. Returns how many."""
    word = _eight_digits(value)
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
def _lay_out(source: Pointer, count: int, width: int, padded: Pointer, marks: Pointer) -> None:
    """For each float: its digits, between zeros in `padded`; how many count; and the point's place.

    The steps are loops of their own, so that the CPU can overlap neighbours' long chains.
    """
    precision, bias = (23, 127) if width == 4 else (52, 1023)
    for index in range(count):
        bits = _magnitude(source + index * width, width)
        exponent, fraction = min(bits >> precision, 2 * bias), bits & (1 << precision) - 1
        digits, tens = shortest(exponent, fraction, precision, bias) if bits else (0, 1)
        if width == 4 and bits == _AMBIGUOUS_BITS:
            digits, tens = _UNAMBIGUOUS_DIGITS, _UNAMBIGUOUS_TENS
        marks[2 * index], marks[2 * index + 1] = digits, tens
    powers = start_of(POWERS_OF_TEN)
    for index in range(count):
        digits, line, low = marks[2 * index], padded + index * _PADDED_BYTES, 0
        length = (64 - leading_zeros(digits)) * 1233 >> 12
        length += digits >= powers[length]
        if width == 4:
            upper = digits * powers[9 - length]
        else:
            upper, low = _split_eight(digits * powers[17 - length])
            low = _eight_digits(low)
            store_bytes(line + 17, low | _ZEROS, 8)
        first, middle = _split_eight(upper)
        line[8], middle = ZERO + first, _eight_digits(middle)
        store_bytes(line + 9, middle | _ZEROS, 8)
        marks[2 * index] = 17 - (leading_zeros(low) + (low == 0) * leading_zeros(middle) >> 3)
        marks[2 * index + 1] += length


@inlined
def _magnitude(source: Pointer, width: int) -> int:
    if width == 4:
        return int(load_bytes(source, 4) & 0x7FFFFFFF)
    return int(load_bytes(source, 8) & 2**63 - 1)


@inlined
def _write_float(out: Pointer, source: Pointer, width: int, line: Pointer, marks: Pointer) -> int:
    sign, significant, point = source[width - 1] >> 7, marks[0], marks[1]
    excess = _magnitude(source, width) - (0xFF << 23 if width == 4 else 0x7FF << 52)
    if excess >= 0:
        sign *= excess == 0
        out[0], out[1], length = QUOTE, MINUS, 1 + sign + (3 if excess else 8)
        store_bytes(out + (1 + sign), NAN if excess else INFINITY, 8)
        out[length] = QUOTE
        return int(length + 1)
    out[0] = MINUS
    out, plain = out + sign, -5 < point <= 16
    lead = max(1 - point, 0) if plain else 0
    whole = point + lead if plain else 1
    move_bytes(out, line + (8 - lead), 16)
    move_bytes(out + (whole + 1), line + (8 - lead + whole), 24)
    out[whole] = POINT
    if plain:
        return int(sign + max(significant + lead, whole + 1) + 1)
    length = significant + (significant > 1)
    out[length], out[length + 1] = LETTER_E, MINUS
    length += 1 + (point < 1)
    return int(sign + length + _write_leading(out + length, abs(point - 1)))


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
def write_elements(raw: Array, kind: int, width: int, shape: Array, start: int, room: Array) -> int:
    """Write `raw`, the elements from `start` on of an array of `shape`. Returns the text's length.

    Floats are 4 or 8 bytes wide.
    """
    out, source, unused_bits = start_of(room), start_of(raw), 64 - 8 * width
    padded, marks = on_stack(raw, _PADDED_ROOM), on_stack(shape, _MARK_ROOM)
    count, at, column = raw.size // width, 0, start % shape[-1]
    for offset in range(0, min(count, _BLOCK) * _PADDED_BYTES, 8):
        store_bytes(padded + offset, _ZEROS, 8)
    for index in range(count):
        slot, element = index % _BLOCK, source + index * width
        if kind == FLOAT and slot == 0:
            _lay_out(element, min(_BLOCK, count - index), width, padded, marks)
        out[at] = COMMA
        at += start + index > 0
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
