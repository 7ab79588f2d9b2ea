"""Checks a JSON text's syntax and lifts out of it whatever may be a tensor's elements.

What is left is a small envelope, in which `NaN` stands for each lifted value. Lifted are lists
with no object inside, long strings, and numbers other than short integers. Each gets a record.
"""

from numba import boolean, int64, uint8

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import helper, kernel, reads, writes
from tensorwire.cpu.numba.simd import (
    VECTOR_BYTES,
    Pointer,
    count_ones,
    move_bytes,
    on_stack,
    start_of,
    store_bytes,
)
from tensorwire.formats.json.kernels.tokens import (
    CLOSE_LIST,
    CLOSE_OBJECT,
    COLON,
    COMMA,
    FRACTIONAL,
    LONG_INTEGER,
    MINUS,
    NAN,
    OPEN_LIST,
    OPEN_OBJECT,
    QUOTE,
    ZERO,
    byte_at,
    skip_numbers,
    skip_scalar,
    skip_space,
)

# A record's fields, which `RANK` dimensions follow. In a ragged list's record those are the index
# of the first misfit, `COUNT` is its length and `KINDS` the length expected; -1 means no list.
START, STOP, COUNT, KINDS, RAGGED, FIRST_MARK, LAST_MARK, RANK, DIMENSIONS = range(9)
DONE, SYNTAX, TOO_DEEP, FULL, _HAS_OBJECT = range(5)
MAX_DEPTH = 48
# A list that turns out to hold an object is scanned again one level down, so these are kept few.
_ENVELOPE_DEPTH = 8
_LEVELS = MAX_DEPTH + 1
# About this many elements lie between marks: (position, element) pairs where a reader may start.
MARK_SPACING = 1 << 15
_LONGEST_KEPT_STRING = 96


@helper
def _scan_list(
    text: Pointer, at: int, end: int, record: Pointer, marks: Pointer
) -> tuple[int, int]:
    """Fill in the record of the list at `at`. Returns the outcome and the position reached."""
    seen, lengths = on_stack(record, _LEVELS), on_stack(record, _LEVELS)
    depth = rank = leaf_depth = count = kinds = 0
    next_mark, ragged = MARK_SPACING, False
    seen[0] = 0
    while True:
        at = skip_space(text, at, end)
        byte = byte_at(text, at, end)
        misfit_depth = got = expected = -1
        if byte == OPEN_LIST:
            if depth == MAX_DEPTH:
                return TOO_DEEP, at
            if depth == leaf_depth > 0:
                misfit_depth, got = depth, 0
            depth += 1
            seen[depth] = 0
            if depth > rank:
                rank, lengths[depth] = depth, -1
            at = skip_space(text, at + 1, end)
            closing = byte_at(text, at, end) == CLOSE_LIST
        elif byte == OPEN_OBJECT:
            return _HAS_OBJECT, at
        else:
            if depth < rank:
                misfit_depth, expected = depth, lengths[depth + 1]
            leaf_depth = depth
            if count >= next_mark:
                marks[2 * record[LAST_MARK]], marks[2 * record[LAST_MARK] + 1] = at, count
                record[LAST_MARK] += 1
                next_mark = count + MARK_SPACING
            before = count
            while misfit_depth < 0 and count < next_mark and at + VECTOR_BYTES <= end:
                length, commas, kind = skip_numbers(text + at)
                if not length:
                    break
                at, count, kinds = at + length, count + count_ones(commas), kinds | kind
            seen[depth] += count - before
            if count > before:
                continue
            at, kind = skip_scalar(text, at, end)
            if at < 0:
                return SYNTAX, ~at
            count, kinds, closing = count + 1, kinds | kind, True

        finished_value = byte != OPEN_LIST
        while True:
            if misfit_depth >= 0 and not ragged:
                ragged = True
                record[RANK], record[COUNT], record[KINDS] = misfit_depth, got, expected
                move_bytes(record + DIMENSIONS, seen + 1, 8 * misfit_depth)
            if not closing:
                break
            seen[depth] += finished_value
            if depth == 0:
                record[STOP], record[RAGGED] = at, ragged
                if not ragged:
                    record[RANK], record[COUNT], record[KINDS] = rank, count, kinds
                    move_bytes(record + DIMENSIONS, lengths + 1, 8 * rank)
                return DONE, at
            at = skip_space(text, at, end)
            byte = byte_at(text, at, end)
            if byte == COMMA:
                at += 1
                break
            if byte != CLOSE_LIST:
                return SYNTAX, at
            if lengths[depth] < 0:
                lengths[depth] = seen[depth]
            elif lengths[depth] != seen[depth]:
                misfit_depth, got, expected = depth - 1, seen[depth], lengths[depth]
            at, depth, finished_value = at + 1, depth - 1, True


@kernel((reads(uint8), int64, int64, boolean, writes(uint8), writes(int64), writes(int64)))
def scan(
    body: Array, at: int, end: int, open_top: bool, envelope: Array, records: Array, marks: Array
) -> tuple[int, int, int, int]:
    """Scan `body[at:end]`; with `open_top`, a list at the top is not lifted, but its items are.

    Returns the outcome, the position reached, and the lengths of the envelope and the records.
    """
    text, out = start_of(body), start_of(envelope)
    written = used = marked = depth = 0
    # One bit for each open container: set for an object.
    objects = 0
    wants_key = False
    while True:
        at = skip_space(text, at, end)
        byte = byte_at(text, at, end)
        if used + DIMENSIONS + MAX_DEPTH > records.size:
            return FULL, at, 0, 0
        record = start_of(records) + used
        record[START], record[FIRST_MARK], record[LAST_MARK] = at, marked, marked
        lifted, opens, after = False, byte == OPEN_OBJECT, at + 1
        if wants_key and byte != QUOTE:
            return SYNTAX, at, 0, 0
        if byte == OPEN_LIST:
            opens = True
            if depth or not open_top:
                outcome, reached = _scan_list(text, at, end, record, start_of(marks))
                if outcome == DONE:
                    lifted, opens, after, marked = True, False, reached, record[LAST_MARK]
                elif outcome != _HAS_OBJECT:
                    return outcome, reached, 0, 0
        elif not opens:
            after, kind = skip_scalar(text, at, end)
            if after < 0:
                return SYNTAX, ~after, 0, 0
            if byte == QUOTE:
                lifted = not wants_key and after - at > _LONGEST_KEPT_STRING
            else:
                minus_zero = byte == MINUS and text[at + 1] == ZERO
                lifted = kind in (FRACTIONAL, LONG_INTEGER) or minus_zero
            record[STOP], record[COUNT], record[KINDS] = after, 1, kind
            record[RAGGED] = record[RANK] = 0

        # The slack covers the punctuation that may follow.
        if written + (3 if lifted else after - at) + _ENVELOPE_DEPTH + 4 > envelope.size:
            return FULL, at, 0, 0
        if lifted:
            store_bytes(out + written, NAN, 4)
            written, used = written + 3, used + DIMENSIONS + record[RANK]
        else:
            move_bytes(out + written, text + at, after - at)
            written += after - at
        at = skip_space(text, after, end)
        if opens:
            if depth == _ENVELOPE_DEPTH:
                return TOO_DEEP, at, 0, 0
            wants_key = byte == OPEN_OBJECT
            depth, objects = depth + 1, objects << 1 | wants_key
            if byte_at(text, at, end) != (CLOSE_OBJECT if wants_key else CLOSE_LIST):
                continue
            wants_key = False

        while True:
            if depth == 0:
                return DONE if at == end else SYNTAX, at, written, used
            byte = byte_at(text, at, end)
            closer = CLOSE_OBJECT if objects & 1 else CLOSE_LIST
            if not (byte == COLON if wants_key else byte in (COMMA, closer)):
                return SYNTAX, at, 0, 0
            out[written] = byte
            written, at = written + 1, skip_space(text, at + 1, end)
            if byte != closer:
                wants_key = byte == COMMA and objects & 1 == 1
                break
            depth, objects = depth - 1, objects >> 1
