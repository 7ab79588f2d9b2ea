"""Reads and writes parts of arrays."""

from collections.abc import Sequence
from typing import Any

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, is_float
from tensorwire.frontend.loops import elementwise, interpreted
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.flow import Flow
from tensorwire.frontend.loops.numbers import as_integer, converted, dtypes_of
from tensorwire.frontend.loops.places import MOST_AXES
from tensorwire.frontend.loops.types import NONE, ArrayType, Flavor, NumberType, static
from tensorwire.frontend.loops.values import (
    Array,
    Either,
    Lazy,
    NotCompiledError,
    Number,
    Term,
    Tuple,
    Value,
    constant,
    is_complex_array,
    known,
    options_of,
)
from tensorwire.frontend.python.values.items import get_item, set_item
from tensorwire.ir import memory
from tensorwire.ir.control import Symbol
from tensorwire.ir.graph import Node
from tensorwire.ir.memory import Part, Span
from tensorwire.ops.elementwise.replacing import Where

_ELLIPSIS = static(...)
_LONGEST_STEP = 1 << 31


def element_type(kind: ArrayType) -> NumberType:
    is_loose = kind.untyped and kind.dtype in (INT64, UINT64, FLOAT64)
    return NumberType(kind.dtype, Flavor.LOOSE if is_loose else Flavor.NUMPY)


def view(
    t: Flow, array: Array, parts: Sequence[Part], arguments: Sequence[Node], work: Work | None
) -> Any:
    """Without `work`, the positions are known to be in range."""
    shape, lengths = [], iter(array.node.spec.shape)
    parts = [*parts, *[Span()] * (array.type.rank - sum(part is not None for part in parts))]
    for part in parts:
        length = 1 if part is None else next(lengths)
        if part is not int:
            shape.append(length if part in (None, Span()) else Symbol())
    if len(shape) > MOST_AXES:
        raise NotCompiledError("an array has too many axes")
    given = [each if each.constant is None else int(each.constant) for each in arguments]
    if not (node := t.views.get(key := (array.node, tuple(parts), *given))):
        fallback = t.fallback(work, lengths_only=True) if work and int in parts else None
        op = memory.Index(parts=tuple(parts))
        node = t.make(op, [array.node, *arguments], array.type.dtype, shape, fallback)
    if not shape and is_complex_array(array):
        if array.type.untyped:
            raise NotCompiledError("it takes an element of a complex input that came with no dtype")
        return elementwise.scalar_of(t, node)
    if not shape:
        return Number(element_type(array.type), node)
    kind, t.views[key] = array.type, node
    return Array(ArrayType(kind.dtype, len(shape), kind.untyped, kind.widens), node, array.source)


def permuted(t: Flow, array: Array, axes: Sequence[int]) -> Array:
    shape = [array.node.spec.shape[axis] for axis in axes]
    node = t.make(memory.Permute(axes=tuple(axes)), [array.node], array.type.dtype, shape)
    return Array(array.type, node, array.source)


def _items_of(index: Value) -> Sequence[Value]:
    return index.items if isinstance(index, Tuple) and index.type.kind is tuple else [index]


def _span(t: Flow, bounds: Tuple, arguments: list[Node]) -> Span:
    start, stop, step = bounds.items
    arguments += [as_integer(t, each) for each in (start, stop) if each != NONE]
    stride = 1 if step == NONE else known(step)
    if type(stride) is not int or not 0 < abs(stride) < _LONGEST_STEP:
        arguments.append(given := as_integer(t, step))
        is_short = t.plain("less", given, _LONGEST_STEP)
        t.fail_if(t.either(t.plain("less", given, 1), t.negation(is_short)), RESTART)
        stride = None
    return Span(start != NONE, stop != NONE, stride)


def _basic(t: Flow, rank: int, items: Sequence[Value]) -> tuple[list[Part], list[Node]]:
    parts: list[Part] = []
    arguments: list[Node] = []
    spare = rank - sum(item not in (NONE, _ELLIPSIS) for item in items)
    if spare < 0 or items.count(_ELLIPSIS) > 1:
        t.fail()
    for item in items:
        if item == _ELLIPSIS:
            parts += [Span()] * spare
        elif item == NONE:
            parts.append(None)
        elif isinstance(item, Tuple) and item.type.kind is slice:
            parts.append(_span(t, item, arguments))
        else:
            parts.append(int)
            arguments.append(as_integer(t, item))
    if _ELLIPSIS in items and parts == [int] * rank:
        raise NotCompiledError("it makes an array with no axes")
    return parts, arguments


def is_fancy(index: Value) -> bool:
    """Whether it may have anything but integers, slices, None and `...`."""

    def is_basic(item: Value) -> bool:
        is_slice = isinstance(item, Tuple) and item.type.kind is slice
        return is_slice or isinstance(item, Number) or item in (NONE, _ELLIPSIS)

    return not all(is_basic(each) for item in _items_of(index) for each in options_of(item))


def _picked_rank(array: Array, picks: Value) -> int | None:
    """Of `array[picks]`, if a mask or arrays of positions pick along the first axes."""
    if isinstance(picks, Array) and picks.type.dtype == BOOL:
        return array.type.rank - picks.type.rank + 1 if picks.type.rank <= array.type.rank else None
    items = _items_of(picks)
    kinds = [each.type for each in items if isinstance(each, Array)]
    ranks = {each.rank for each in kinds}
    are_positions = all(each.dtype.kind in "iu" and each.dtype != UINT64 for each in kinds)
    if not (are_positions and len(ranks) == 1 and len(kinds) == len(items) <= array.type.rank):
        return None
    rank = array.type.rank + ranks.pop() - len(items)
    return rank if rank <= MOST_AXES else None


def _is_lookup(array: Array, picks: Value) -> bool:
    """Whether a vector is read at a vector of positions, which fuses with elementwise steps."""
    is_plain = array.type.rank == 1 and not array.type.untyped and not is_complex_array(array)
    return (
        is_plain and isinstance(picks, Array) and (picks.type.dtype, picks.type.rank) == (INT64, 1)
    )


def _only_check(array: Any, picks: Any) -> None:
    get_item(array, picks)


def get_part(t: Flow, array: Array, index: Value) -> Value:
    items, work = _items_of(index), Work(get_item, [array, index])
    if not is_fancy(index):
        return view(t, array, *_basic(t, array.type.rank, items), work)  # type: ignore[no-any-return]
    if isinstance(index, Either):
        return t.cases(index, lambda one: get_part(t, array, one))
    if _is_lookup(array, index):
        assert isinstance(index, Array)
        t.call("check", Work(_only_check, [array, index]), (NONE,), memory.CheckPositions())
        term = Term(memory.Lookup(), (array.node, index.node), array.type.dtype)
        return Lazy(ArrayType(array.type.dtype, 1), index.node, term)
    if rank := _picked_rank(array, index):
        kind = ArrayType(array.type.dtype, rank, array.type.untyped)
        return t.call("take", work, (kind,), memory.Take())
    return interpreted.call(t, "index", work)


def _complex_element(t: Flow, dtype: DType, value: Value, work: Work) -> Node:
    def of_one_type(one: Value) -> Number:
        if not isinstance(number := elementwise.as_operand(t, one), Number):
            raise NotCompiledError("it assigns what is not a number to an element")
        node = elementwise.cast(t, number.node, dtype, work)
        return Number(NumberType(dtype, Flavor.NUMPY), node)

    return t.cases(value, of_one_type).node


def _element(t: Flow, array: Array, value: Value, work: Work) -> Node:
    dtype = array.type.dtype
    if is_complex_array(array):
        return _complex_element(t, dtype, value, work)
    if None in dtypes_of(value) and not isinstance(value, Either):
        raise NotCompiledError("it assigns what is not a number to an element")
    has_floats = any(each is not None and is_float(each) for each in dtypes_of(value))
    if has_floats and dtype.kind in "iu":
        if array.type.untyped or array.type.widens:
            raise NotCompiledError("a float goes into whole numbers that came with no dtype")
        real = converted(t, value, FLOAT64)
        t.fail_if(t.negation(t.plain("equal", t.plain("trunc", real), real)), work)
    return converted(t, value, dtype, work)


def _elements(t: Flow, kind: ArrayType, value: Array | Lazy) -> Any:
    """In the dtype of the array that they go into."""
    if is_complex_array(value) and kind.dtype.kind != "c":
        raise NotCompiledError("a complex array goes into a real one")
    if is_float(value.type.dtype) and kind.dtype.kind in "iu":
        raise NotCompiledError("an array of floats goes into integers")
    part = elementwise.cast(t, elementwise.part_of(value), kind.dtype)
    if not elementwise.can_fail(part):
        return part
    lazy = Lazy(ArrayType(kind.dtype, value.type.rank), value.node, part)
    return elementwise.computed(t, lazy, t.fallback(RESTART)).node


def _note_store(t: Flow, array: Array) -> None:
    t.written.add(array.source)
    t.stores += 1


def assign(t: Flow, target: Array, value: Value, work: Work) -> None:
    """`target[...] = value`."""
    _note_store(t, target)
    if isinstance(value, Either) and None in dtypes_of(value):
        t.cases(value, lambda one: assign(t, target, one, work))
    elif isinstance(value, Tuple) and value.type.kind is tuple and target.type.rank == 1:
        (length,) = elementwise.lengths_of(t, target.node)
        t.fail_if(t.negation(t.plain("equal", length, len(value.items))), RESTART)
        store_each(t, target, value, RESTART)
    elif not isinstance(value, Array | Lazy):
        elementwise.fill(t, target.node, _element(t, target, value, work))
    elif value.type.rank > target.type.rank:
        raise NotCompiledError("it assigns an array to a part that has fewer axes")
    else:
        elementwise.extent_of(t, [target.node, value.node], work, keeps_first=True)
        elementwise.fill(t, target.node, _elements(t, target.type, value), may_alias=True)


def store_each(t: Flow, target: Array, items: Tuple, work: Work) -> None:
    """The target has as many rows as there are items."""
    for position, item in enumerate(items.items):
        at = [constant(position)]
        if target.type.rank == 1:
            t.add(memory.Store(), [target.node, *at, _element(t, target, item, work)])
        elif isinstance(item, Tuple):
            store_each(t, view(t, target, [int], at, None), item, work)


def _choose(t: Flow, array: Array, mask: Array, element: Node) -> None:
    """`array[mask] = element` as a pass over the array, which has the mask's rank."""
    lengths = (elementwise.lengths_of(t, each.node) for each in (array, mask))
    for pair in zip(*lengths, strict=True):
        t.fail_if(t.negation(t.plain("equal", *pair)), RESTART)
    elementwise.fill(
        t, array.node, elementwise.combine(t, Where(), [mask.node, element, array.node])
    )


def widened(t: Flow, x: Value, dtype: DType) -> Value:
    """A copy in `dtype`, if that is `float64` and `x` is an array of other reals. Else `x`."""
    if not (dtype == FLOAT64 and isinstance(x, Array) and x.type.dtype in (INT64, FLOAT32)):
        return x
    part = elementwise.cast(t, x.node, dtype)
    return elementwise.computed(t, Lazy(ArrayType(dtype, x.type.rank), x.node, part))


def _put(t: Flow, array: Array, picks: Value, value: Value) -> None:
    rank = _picked_rank(array, picks)
    # A call's operands are words, and a complex number does not fit one.
    if is_complex_array(array) and not isinstance(value, Array):
        if not (isinstance(picks, Array) and picks.type.dtype == BOOL and rank == 1):
            raise NotCompiledError("it assigns a complex number through this kind of index")
        _choose(t, array, picks, _element(t, array, value, RESTART))
        return
    if None not in dtypes_of(value) and rank:
        element = _element(t, array, value, RESTART)
        value = Number(NumberType(array.type.dtype, Flavor.NUMPY), element)
    else:
        value = widened(t, value, array.type.dtype)
        kind = (value.type.dtype, value.type.rank) if isinstance(value, Array) else None
        if kind != (array.type.dtype, rank):
            raise NotCompiledError("it assigns through this kind of index")
    work = Work(set_item, [array, picks, value], changes_first=True)
    t.call("put", work, (NONE,), memory.Put())


def set_part(t: Flow, array: Array, index: Value, value: Value) -> None:
    _note_store(t, array)
    items = _items_of(index)
    if is_fancy(index):
        _put(t, array, index, t.settled(value))
        return
    work = Work(set_item, [array, index, value])
    parts, arguments = _basic(t, array.type.rank, items)
    if parts != [int] * array.type.rank:
        assign(t, view(t, array, parts, arguments, work), value, work)
        return
    element = _element(t, array, value, work)
    t.add(
        memory.Store(), [array.node, *arguments, element], (), t.fallback(work, lengths_only=True)
    )


def update(t: Flow, target: Array, result: Value, work: Work) -> None:
    """The end of `target += y`, given `target + y`."""
    if not isinstance(result, Array | Lazy) or (target.type.dtype == BOOL != result.type.dtype):
        raise NotCompiledError("it updates an array with another kind of number")
    if target.type.untyped and result.type.dtype != target.type.dtype:
        raise NotCompiledError("an update changes the dtype of an input that came with none")
    assign(t, target, result, work)
