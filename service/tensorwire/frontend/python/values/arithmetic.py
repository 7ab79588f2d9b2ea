"""Python's arithmetic on numbers and sequences, bounded so that no step is long or vast."""

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tensorwire.frontend.python.run import POINTER_BYTES, SMALL_BYTES, allocate, current
from tensorwire.frontend.python.source import too_large
from tensorwire.frontend.python.values.iteration import PIECE, copy_in_pieces, extend
from tensorwire.frontend.python.values.objects import NUMBERS, TEXTS
from tensorwire.frontend.python.values.operators import (
    ARITHMETIC,
    COMPARISONS,
    UNARY,
    UNARY_RULES,
    add_rule,
)

# Dividing two such integers takes some milliseconds.
MAX_INTEGER_BITS = 1 << 17
# Splitting or recasing such a text takes some tenths of a second at most.
MAX_TEXT_LENGTH = 1 << 24
# An integer within this needs no accounting.
LARGE_BITS = 1024
LARGE = 1 << LARGE_BITS
_BITS_PER_TICK = 256
_WIDEST_CHARACTER = 4
INTEGERS = (bool, int)


def check_bits(bits: float) -> None:
    if bits > MAX_INTEGER_BITS:
        detail = f"An integer may have {MAX_INTEGER_BITS:,} bits; use floats for larger numbers."
        raise too_large(detail, MAX_INTEGER_BITS)


def bounded(value: Any) -> Any:
    """Account for a result that may be a large integer."""
    if type(value) is int and not -LARGE < value < LARGE:
        bits = value.bit_length()
        check_bits(bits)
        current().spend(bits // _BITS_PER_TICK)
        return allocate(bits // 8, lambda: value)
    return value


def make_text(length: int, make: Callable[..., Any], *args: Any) -> Any:
    """`make(*args)`, a text of about this length, in the characters of the texts among `args`."""
    if length < SMALL_BYTES:
        return make(*args)
    check_length(length)
    is_wide = any(isinstance(each, str) and not each.isascii() for each in args)
    return allocate(length * (_WIDEST_CHARACTER if is_wide else 1), make, *args)


def check_length(length: int) -> None:
    if length > MAX_TEXT_LENGTH:
        raise too_large(f"A string may have {MAX_TEXT_LENGTH:,} characters.", MAX_TEXT_LENGTH)


def make_like(model: Any, length: int, make: Callable[..., Any], *args: Any) -> Any:
    """`make(*args)`, a sequence of this length and of the model's type."""
    if type(model) in TEXTS:
        return make_text(length, make, *args)
    return allocate(length * POINTER_BYTES, make, *args)


def _on_integers(function: Callable[[int, int], Any], left: int, right: int) -> Any:
    if function is operator.pow and abs(left) > 1 and right > 0:
        check_bits((abs(left).bit_length() - 1) * right)
    elif function is operator.lshift and left:
        check_bits(right)
    if not (-LARGE < left < LARGE and -LARGE < right < LARGE):
        current().refuel()
    return bounded(function(left, right))


def _joined(left: Any, right: Any) -> Any:
    if type(left) is list and len(left) + len(right) > PIECE:
        nbytes = (len(left) + len(right)) * POINTER_BYTES
        return allocate(nbytes, lambda: copy_in_pieces(copy_in_pieces([], left), right))
    return make_like(left, len(left) + len(right), operator.add, left, right)


def _repeated_in_pieces(items: list[Any], count: int) -> list[Any]:
    made, times = list[Any](), max(1, PIECE // len(items))
    piece = items if times == 1 else items * times
    for _ in range(count // times):
        copy_in_pieces(made, piece)
    return copy_in_pieces(made, items * (count % times))


def _repeated(items: Any, count: int) -> Any:
    is_long = type(items) is list and len(items) * count > PIECE
    repeat = _repeated_in_pieces if is_long else operator.mul
    return make_like(items, len(items) * count, repeat, items, count)


def _extended(items: list[Any], more: Any) -> list[Any]:
    extend(items, more)
    return items


def _replacing(rule: Callable[[Any, Any], Any], items: Any, other: Any) -> Any:
    items[:] = rule(items, other)
    return items


def _appended(data: bytearray, more: bytes) -> bytearray:
    check_length(len(data) + len(more))
    current().charge(len(more))
    data += more
    return data


def _compare_texts(function: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    if len(left) >= SMALL_BYTES:
        current().spend(len(left) // SMALL_BYTES)
    return function(left, right)


_BYTES = (bytes, bytearray)
_kinds: Sequence[type]
for _op, _spelling in ARITHMETIC.items():
    add_rule(_op, NUMBERS, NUMBERS, _spelling.function)
    add_rule(_op, INTEGERS, INTEGERS, functools.partial(_on_integers, _spelling.function))
for _op, _spelling in COMPARISONS.items():
    add_rule(_op, NUMBERS, NUMBERS, _spelling.function)
    for _kinds in ([str], _BYTES):
        add_rule(_op, _kinds, _kinds, functools.partial(_compare_texts, _spelling.function))
for _op, _spelling in UNARY.items():
    for _kind in NUMBERS:
        UNARY_RULES[_op, _kind] = _spelling.function
    UNARY_RULES[_op, int] = functools.partial(
        lambda function, number: bounded(function(number)), _spelling.function
    )
for _kinds in ([list], [tuple], [str], _BYTES):
    add_rule(ast.Add, _kinds, _kinds, _joined)
    add_rule(ast.Mult, _kinds, INTEGERS, _repeated)
    add_rule(ast.Mult, INTEGERS, _kinds, lambda count, items: _repeated(items, count))
for _op in (ast.Eq, ast.NotEq):
    add_rule(_op, [range], [range], COMPARISONS[_op].function)
add_rule(ast.Add, [list], [object], _extended, in_place=True)
add_rule(ast.Add, [bytearray], _BYTES, _appended, in_place=True)
add_rule(
    ast.Mult, [list, bytearray], INTEGERS, functools.partial(_replacing, _repeated), in_place=True
)
