"""NumPy's functions that give a stencil its neighbours: `roll`, `pad` and `diff`."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorwire.core.dtypes import BOOL, INT64
from tensorwire.errors import TensorwireError
from tensorwire.frontend.loops import arrays, elementwise, interpreted, numbers
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.joining import axis_of, is_plain
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import NONE, Static, static
from tensorwire.frontend.loops.values import Array, Tuple, Value, constant, known, literal
from tensorwire.ir.graph import Node
from tensorwire.ir.memory import Span
from tensorwire.ops.scalars import exact_scalar

# A start and a stop along one axis.
Bounds = tuple[Node, Node]

_ZERO, _ONE, _LAST_AXIS, _CONSTANT = literal(0), literal(1), literal(-1), static("constant")
_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")
# Each doubles the pieces that are copied.
_MOST_ROLLED_AXES = 3
# No sum of such widths and a length overflows.
_WIDEST_PADDING = 1 << 31


def _box(t: Translator, array: Array, box: Mapping[int, Bounds]) -> Array:
    parts = [Span(axis in box, axis in box) for axis in range(array.type.rank)]
    part: Array = arrays.view(t, array, parts, [x for at in sorted(box) for x in box[at]], None)
    return part


def _items(value: Value) -> Sequence[Value]:
    return value.items if isinstance(value, Tuple) and value.type.kind is tuple else [value]


def _are_integers(values: Sequence[Value]) -> bool:
    return all(numbers.dtypes_of(each) == {INT64} for each in values)


def _roll(t: Translator, work: Work, a: Any, shift: Value, axis: Value = NONE) -> Value | None:
    if not is_plain(a):
        return None
    given = _items(_ZERO if axis == NONE and a.type.rank == 1 else axis)
    shifts, axes = _items(shift), [axis_of(each, a.type.rank) for each in given]
    are_distinct = 0 < len(shifts) == len(axes) == len(set(axes) - {None}) <= _MOST_ROLLED_AXES
    if not (are_distinct and _are_integers(shifts)):
        return None
    source: Any = t.settled(a)
    lengths, zero = elementwise.lengths_of(t, source.node), constant(0)
    rolled = elementwise.allocate(t, a.type, lengths, source.node.spec.shape)

    def moves_along(axis: Any, shift: Value) -> list[tuple[int, Bounds, Bounds]]:
        """Where each of the axis's two pieces goes to, and comes from."""
        length = lengths[axis]
        steps = t.apply("remainder", [numbers.as_integer(t, shift), t.plain("maximum", length, 1)])
        rest = t.plain("subtract", length, steps)
        return [(axis, (steps, length), (zero, rest)), (axis, (zero, steps), (rest, length))]

    for moves in itertools.product(*map(moves_along, axes, shifts)):
        target = _box(t, rolled, {at: to for at, to, _ in moves})
        elementwise.fill(t, target.node, _box(t, source, {at: by for at, _, by in moves}).node)
    return rolled


def _widths(given: Value, rank: int) -> list[Sequence[Value]] | None:
    """A pair for each axis, from one number, one pair, or those pairs."""
    items = _items(given)
    if _are_integers(items):
        return [(items[0], items[-1])] * rank if len(items) in (1, 2) else None
    pairs = [*map(_items, items)]
    are_pairs = len(pairs) == rank and all(len(x) == 2 and _are_integers(x) for x in pairs)
    return pairs if are_pairs else None


def _border(t: Translator, padded: Array, axis: int, mode: str, box: Bounds, side: int) -> Node:
    """What the `side` of the axis, 0 or 1, is filled from. `box` is the part between the sides."""
    start, stop = box
    width = t.plain("subtract", numbers.length_of(t, padded, axis), stop) if side else start
    width = constant(1) if mode == "edge" else width
    skipped = int(mode == "reflect")
    if side == (mode == "wrap"):
        first = t.plain("add", start, skipped)
    else:
        first = t.plain("subtract", t.plain("subtract", stop, skipped), width)
    part = _box(t, padded, {axis: (first, t.plain("add", first, width))})
    if mode in ("reflect", "symmetric"):
        part = arrays.view(t, part, [*[Span()] * axis, Span(step=-1)], [], None)
    return part.node


def _padded(t: Translator, a: Any, widths: Sequence[Bounds], mode: str, element: Node) -> Array:
    inner = [
        (before, t.plain("add", before, length))
        for (before, _), length in zip(widths, elementwise.lengths_of(t, a.node), strict=True)
    ]
    lengths = [t.plain("add", box[1], pair[1]) for box, pair in zip(inner, widths, strict=True)]
    padded = elementwise.allocate(t, a.type, lengths)
    elementwise.fill(t, _box(t, padded, dict(enumerate(inner))).node, elementwise.part_of(a))
    for axis, box in enumerate(inner):
        # The later axes' sides are not filled yet. They will take in the corners.
        later = dict([*enumerate(inner)][axis + 1 :])
        filled = _box(t, padded, later)
        for side, bounds in enumerate([(constant(0), box[0]), (box[1], lengths[axis])]):
            source = element if mode == "constant" else _border(t, filled, axis, mode, box, side)
            elementwise.fill(t, _box(t, filled, {axis: bounds}).node, source)
    return padded


def _pad(
    t: Translator,
    work: Work,
    array: Any,
    pad_width: Value,
    mode: Value = _CONSTANT,
    *,
    constant_values: Value | None = None,
) -> Value | None:
    name, number = mode.value if isinstance(mode, Static) else None, known(constant_values or _ZERO)
    is_usual = name == "constant" or (constant_values is None and name in _MODES)
    if not (is_usual and is_plain(array) and type(number) in (int, float)):
        return None
    if not (pairs := _widths(pad_width, array.type.rank)):
        return None
    try:
        element = constant(exact_scalar(number, array.type.dtype, "value"), array.type.dtype)
    except TensorwireError:
        return None
    widths = [(numbers.as_integer(t, x), numbers.as_integer(t, y)) for x, y in pairs]
    # The interpreter takes those that are negative, or so wide that the pattern repeats.
    fits = constant(True, BOOL)
    for pair, length in zip(widths, elementwise.lengths_of(t, array.node), strict=True):
        limit = constant(_WIDEST_PADDING) if name == "constant" else length
        for width in pair:
            is_narrow = t.plain("less" if name == "reflect" else "less_equal", width, limit)
            fits = t.both(fits, t.both(t.plain("less_equal", constant(0), width), is_narrow))
    return t.branch(
        fits,
        lambda: _padded(t, array, widths, str(name), element),
        lambda: interpreted.call(t, "pad", work),
    )


def _diff(
    t: Translator, work: Work, a: Any, n: Value = _ONE, axis: Value = _LAST_AXIS
) -> Value | None:
    if not (is_plain(a) and a.type.dtype.kind in "ifc" and type(known(n)) is int and known(n) == 1):
        return None
    if (along := axis_of(axis, a.type.rank)) is None:
        return None
    source, leading = t.settled(a), [Span()] * along
    assert isinstance(source, Array)
    later = arrays.view(t, source, [*leading, Span(has_start=True)], [constant(1)], None)
    earlier = arrays.view(t, source, [*leading, Span(has_stop=True)], [constant(-1)], None)
    return elementwise.apply(t, "subtract", [later, earlier], work)


RULES: dict[str, Callable[..., Value | None]] = {"diff": _diff, "pad": _pad, "roll": _roll}
