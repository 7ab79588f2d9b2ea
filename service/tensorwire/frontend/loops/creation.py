"""NumPy's functions that make arrays."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import FLOAT64, INT64, DType, is_float
from tensorwire.frontend import python
from tensorwire.frontend.loops import arrays, elementwise, numbers, rounds
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.joining import is_plain
from tensorwire.frontend.loops.places import MOST_AXES
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import NONE, PYTHON_INT, ArrayType, Flavor, NumberType, Static
from tensorwire.frontend.loops.values import (
    Array,
    Lazy,
    List,
    NotCompiledError,
    Number,
    Tuple,
    Value,
    constant,
    literal,
    tuple_of,
)
from tensorwire.frontend.numpy.conversions import as_dtype
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.ir import memory
from tensorwire.ir.graph import Node
from tensorwire.ops.promotion.rules import PYTHON_DTYPES, promote_types


def _dtype(given: Value, default: DType) -> DType:
    if given == NONE:
        return default
    named = given.value if isinstance(given, Static) else None
    dtype = PYTHON_DTYPES.get(named) if isinstance(named, type) else named
    if not isinstance(dtype, np.dtype):
        raise NotCompiledError("it names a dtype in this way")
    return as_dtype(dtype, "A dtype")


def _new(t: Translator, shape: Value, dtype: DType) -> Array:
    items = shape.items if isinstance(shape, Tuple) and shape.type.kind is tuple else [shape]
    lengths = [numbers.as_integer(t, each) for each in items]
    if not 1 <= len(lengths) <= MOST_AXES:
        raise NotCompiledError("an array has no axes, or too many")
    for length in lengths:
        if length.constant is None or length.constant < 0:
            t.fail_if(t.plain("less", length, 0), RESTART)
    return elementwise.allocate(t, ArrayType(dtype, len(lengths)), lengths)


def _full(t: Translator, work: Work, shape: Value, fill_value: Value, dtype: Value = NONE) -> Any:
    if not isinstance(fill_value, Number):
        return None
    array = _new(t, shape, _dtype(dtype, fill_value.type.dtype))
    arrays.assign(t, array, fill_value, RESTART)
    return array


def _filled(number: int, t: Translator, work: Work, shape: Value, dtype: Value = NONE) -> Any:
    return _full(t, work, shape, literal(number), literal(_dtype(dtype, FLOAT64)))


def _full_like(t: Translator, work: Work, a: Value, fill_value: Value, dtype: Value = NONE) -> Any:
    if not (isinstance(a, Array | Lazy) and isinstance(fill_value, Number)):
        return None
    own = _dtype(dtype, a.type.dtype)
    widens = dtype == NONE and own.kind in "iu" and (a.type.untyped or a.type.widens)
    kind = ArrayType(own, a.type.rank, widens=widens)
    array = elementwise.allocate(t, kind, elementwise.lengths_of(t, a.node), a.node.spec.shape)
    arrays.assign(t, array, fill_value, RESTART)
    return array


def _filled_like(number: int, t: Translator, work: Work, a: Value, dtype: Value = NONE) -> Any:
    return _full_like(t, work, a, literal(number), dtype)


def _eye(t: Translator, work: Work, n: Value, /, *, dtype: Value = NONE) -> Value:
    array = _filled(0, t, work, tuple_of([n, n]), dtype)
    one = constant(1, array.type.dtype)

    def set_one(position: Any, _: str) -> None:
        t.add(memory.Store(), [array.node, position.node, position.node, one])

    rounds.repeat(t, t.key(t.node), rounds.Rounds.upto(t, numbers.as_integer(t, n)), set_one)
    return array  # type: ignore[no-any-return]


def _filled_from(t: Translator, source: Value, count: Node, dtype: DType) -> Array:
    """A vector of a range's or a list's numbers."""
    array = elementwise.allocate(t, ArrayType(dtype, 1), [count])

    def store(pair: Any, _: str) -> None:
        position, item = pair.items
        t.add(memory.Store(), [array.node, position.node, numbers.converted(t, item, dtype)])

    rounds.repeat(
        t, t.key(t.node), rounds.numbered(t, rounds.forward(t, source), constant(0)), store
    )
    return array


def _array_of_range(t: Translator, span: Tuple) -> Array:
    return _filled_from(t, span, t.plain("maximum", rounds.range_length(t, span), 0), INT64)


def _arange(t: Translator, work: Work, first: Value, stop: Value = NONE, /) -> Value | None:
    bounds = [literal(0), first] if stop == NONE else [first, stop]
    if any(numbers.dtypes_of(each) != {INT64} for each in bounds):
        return None
    return _array_of_range(t, tuple_of([*bounds, literal(1)], range))


def is_mgrid(value: Value) -> bool:
    return isinstance(value, Static) and value.value is MODULES["numpy"]["mgrid"]


def _grid_range(span: Value) -> Tuple:
    if isinstance(span, Tuple) and span.type.kind is slice:
        start, stop, step = span.items
        bounds = [literal(0) if start == NONE else start, stop]
        if step == NONE and all(numbers.dtypes_of(each) == {INT64} for each in bounds):
            return tuple_of([*bounds, literal(1)], range)
    raise NotCompiledError("it makes a grid of what is no plain slice of integers")


def mgrid(t: Translator, index: Value) -> Value:
    if not (isinstance(index, Tuple) and index.type.kind is tuple and index.items):
        return _array_of_range(t, _grid_range(index))
    spans = [*map(_grid_range, index.items)]
    # As in NumPy, a negative length is an error.
    lengths = [Number(PYTHON_INT, rounds.range_length(t, span)) for span in spans]
    grid = _new(t, tuple_of([literal(len(spans)), *lengths]), INT64)
    for axis, span in enumerate(spans):
        parts = [memory.Span(), *[None] * (len(spans) - 1 - axis)]
        along = arrays.view(t, _array_of_range(t, span), parts, [], None)
        arrays.assign(t, arrays.view(t, grid, [int], [constant(axis)], None), along, RESTART)
    return grid


def _nested_shape(value: Value) -> tuple[int, ...] | None:
    """Of tuples within tuples, down to numbers."""
    if not isinstance(value, Tuple):
        return None if None in numbers.dtypes_of(value) else ()
    shapes = {_nested_shape(item) for item in value.items}
    inner = shapes.pop() if len(shapes) == 1 and value.type.kind is tuple else None
    return None if inner is None else (len(value.items), *inner)


def _numbers_in(value: Value) -> list[Value]:
    return (
        [each for item in value.items for each in _numbers_in(item)]
        if isinstance(value, Tuple)
        else [value]
    )


def _array(t: Translator, work: Work, given: Value, /, dtype: Value = NONE) -> Value | None:
    if isinstance(given, Array | Lazy):
        return elementwise.as_dtype(t, given, _dtype(dtype, given.type.dtype), work)
    if isinstance(given, List):
        dtypes = {
            getattr(kind, "dtype", None) if isinstance(kind, NumberType) else None
            for kind in t.types.items_of(given.type)
        }
        if not dtypes:
            t.fail()
        if len(dtypes) > 1 or None in dtypes or dtype != NONE:
            return None
        count = numbers.length_of(t, given)
        if dtypes != {FLOAT64}:
            t.fail_if(t.plain("equal", count, 0), RESTART)
        return _filled_from(t, given, count, dtypes.pop())  # type: ignore[arg-type]
    if isinstance(given, Tuple) and given.type.kind is range and dtype == NONE:
        # An empty one would give floats.
        t.fail_if(t.plain("less", count := rounds.range_length(t, given), 1), RESTART)
        return _filled_from(t, given, count, INT64)
    if not (shape := _nested_shape(given)):
        return None
    choices: list[Any] = [numbers.dtypes_of(each) for each in _numbers_in(given)]
    widest = promote_types([*{each for choice in choices for each in choice}])
    is_settled = {widest} in choices or all(len(choice) == 1 for choice in choices)
    if not is_settled and dtype == NONE:
        raise NotCompiledError("an array's dtype depends on the values of its elements")
    array = _new(t, tuple_of(map(literal, shape)), _dtype(dtype, widest))
    if is_float(widest) and not is_float(array.type.dtype):
        return None
    arrays.store_each(t, array, given, work)  # type: ignore[arg-type]
    return array


def _asarray(t: Translator, work: Work, a: Value, /, dtype: Value = NONE) -> Value | None:
    if isinstance(a, Array) and _dtype(dtype, a.type.dtype) == a.type.dtype:
        return None if a.type.untyped else a
    return _array(t, work, a, dtype)


def _copy(t: Translator, work: Work, a: Value, /) -> Value | None:
    if not isinstance(a, Array | Lazy):
        return None
    return elementwise.computed(t, Lazy(a.type, a.node, elementwise.part_of(a)))


def _copy_method(t: Translator, work: Work, a: Value, /) -> Value | None:
    """`np.copy` would make an array of a scalar."""
    return a if isinstance(a, Number) and a.type.flavor is Flavor.NUMPY else _copy(t, work, a)


def _flatten(t: Translator, work: Work, a: Any, /) -> Value | None:
    if not is_plain(a):
        return None
    lengths = elementwise.lengths_of(t, a.node)
    size = functools.reduce(functools.partial(t.plain, "multiply"), lengths)
    flat = elementwise.allocate(t, ArrayType(a.type.dtype, 1), [size])

    def copy() -> None:
        reshape, given = memory.Reshape(inferred=None), [flat.node, *lengths]
        shaped = t.make(reshape, given, a.type.dtype, a.node.spec.shape, t.fallback(RESTART))
        elementwise.fill(t, shaped, elementwise.part_of(a))

    t.branch(t.plain("less", constant(0), size), copy, lambda: None)
    return flat


def _astype(t: Translator, work: Work, a: Any, dtype: Value, /) -> Value | None:
    return elementwise.as_dtype(t, a, _dtype(dtype, FLOAT64), work)


def scalar(
    t: Translator, dtype: DType, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    """A dtype that is called."""
    if len(args) != 1 or kwargs:
        raise NotCompiledError("it calls a dtype in this way")
    work = Work(lambda given: python.call(dtype, [given]), args)
    return t.cases(args[0], lambda one: elementwise.as_dtype(t, one, dtype, work))


RULES: dict[str, Callable[..., Value | None]] = {
    "arange": _arange,
    "array": _array,
    "asarray": _asarray,
    ".astype": _astype,
    "copy": _copy,
    ".copy": _copy_method,
    "eye": _eye,
    "flatten": _flatten,
    "full": _full,
    "full_like": _full_like,
    "identity": _eye,
}
for _name, _number in (("zeros", 0), ("empty", 0), ("ones", 1)):
    RULES[_name] = functools.partial(_filled, _number)
    RULES[f"{_name}_like"] = functools.partial(_filled_like, _number)
RULES["ndarray"] = RULES["empty"]
