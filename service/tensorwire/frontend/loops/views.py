"""NumPy's functions that give views."""

import ast
from collections.abc import Callable

from tensorwire.frontend.loops import arrays, numbers
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.places import MOST_AXES
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import ArrayType
from tensorwire.frontend.loops.values import (
    Array,
    NotCompiledError,
    Tuple,
    Value,
    known,
    literal,
    tuple_of,
)
from tensorwire.ir import memory
from tensorwire.ir.control import Symbol


def _transpose(t: Translator, work: Work, a: Value, /) -> Value | None:
    a = t.settled(a)
    return arrays.permuted(t, a, range(a.type.rank)[::-1]) if isinstance(a, Array) else None


def _flip(t: Translator, work: Work, a: Value, /) -> Value | None:
    if not isinstance(a := t.settled(a), Array):
        return None
    flipped: Value = arrays.view(t, a, [memory.Span(step=-1)] * a.type.rank, [], None)
    return flipped


def _reshape(t: Translator, work: Work, a: Value, shape: Value, /) -> Value | None:
    items = shape.items if isinstance(shape, Tuple) and shape.type.kind is tuple else [shape]
    inferred = [axis for axis, each in enumerate(items) if known(each) == -1]
    if (
        not isinstance(a := t.settled(a), Array)
        or len(inferred) > 1
        or not 0 < len(items) <= MOST_AXES
    ):
        return None
    if sum(length != 1 for length in a.node.spec.shape) > 1:
        t.reshaped.add(a.source)
    op = memory.Reshape(inferred=inferred[0] if inferred else None)
    lengths = [numbers.as_integer(t, each) for each in items]
    symbols = [1 if known(each) == 1 else Symbol() for each in items]
    node = t.make(op, [a.node, *lengths], a.type.dtype, symbols, t.fallback(RESTART))
    return Array(ArrayType(a.type.dtype, len(items), a.type.untyped, a.type.widens), node, a.source)


def set_shape(t: Translator, holder: ast.expr, array: Array, shape: Value) -> None:
    """Python changes the array under all its names, so it must be new, and have only this one."""
    if isinstance(holder, ast.Name) and array.source is None and array.times_stored == 1:
        slot = t.slot_of(holder.id)
        # A caller may be in the middle of an expression that has read a shared variable.
        is_private = slot.place is None or not t.scope.path
        if is_private and (reshaped := _reshape(t, RESTART, array, shape)):
            # What follows in the text may have run first, in an earlier round of a loop.
            array.is_outdated = True
            t.bind(slot, reshaped)
            return
    raise NotCompiledError("it sets the shape of an array that may have another name")


def _reshape_method(
    t: Translator, work: Work, a: Value, first: Value, /, *rest: Value
) -> Value | None:
    return _reshape(t, work, a, tuple_of([first, *rest]) if rest else first)


def _ravel(t: Translator, work: Work, a: Value, /) -> Value | None:
    """Of a vector with gaps it would be a copy, where `reshape` gives a view."""
    a = t.settled(a)
    if not isinstance(a, Array):
        return None
    return _reshape(t, work, arrays.view(t, a, [None], [], None), literal(-1))


RULES: dict[str, Callable[..., Value | None]] = {
    "flip": _flip,
    "ravel": _ravel,
    "reshape": _reshape,
    ".reshape": _reshape_method,
    "transpose": _transpose,
}
