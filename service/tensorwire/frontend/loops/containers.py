"""Dicts, sets and deques as native code has them: each is a tuple of a few lists.

A deque has one list. A dict or a set is a *table*, with the entries and the index of `ir.tables`,
and a list of keys that keep their own types. A dict also has values, and a `defaultdict` a factory.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeGuard

from tensorwire.core.dtypes import FLOAT64, INT64, UINT64, DType
from tensorwire.frontend.loops.types import NumberType, TupleType, Type, Types
from tensorwire.frontend.loops.values import NotCompiledError, Tuple, Value
from tensorwire.frontend.python.values.containers import Counter, DefaultDict, Deque

DICTS = (dict, DefaultDict, Counter)
TABLES = (*DICTS, set)
CONTAINERS = (*TABLES, Deque)
# The positions of a table's parts.
ENTRIES, INDEX, KEYS, VALUES, FACTORY = range(5)
# What equal keys have in common: the dtype of a number's word, or a tuple of such shapes.
KeyShape: TypeAlias = DType | tuple["KeyShape", ...]


def _view_class(name: str) -> type:
    """A view is a tuple of one dict. As for a range, calling its kind gives the real one."""
    return type(name, (), {"__new__": lambda _, mapping: getattr(mapping, name)()})


VIEWS = {name: _view_class(name) for name in ("keys", "values", "items")}


class OpenTuple:
    """The kind of a tuple of numbers whose count only the run knows. It has them in one list."""


def list_count(kind: type) -> int:
    return VALUES + 1 if kind in DICTS else KEYS + 1 if kind is set else 1


def is_a(value: Value, *kinds: type) -> TypeGuard[Tuple]:
    return isinstance(value, Tuple) and value.type.kind in kinds


def behind(value: Value) -> Any:
    """The container that a value is, or is a view of. Otherwise None."""
    if is_a(value, *VIEWS.values()):
        return value.items[0]
    return value if is_a(value, *CONTAINERS) else None


def key_shape(kinds: Iterable[Type]) -> KeyShape | None:
    """The one that all these types have. None if there are no types."""

    def of_one(kind: Type) -> Any:
        if isinstance(kind, TupleType) and kind.kind is tuple and not kind.names:
            return tuple(map(key_shape, kind.items))
        if isinstance(kind, NumberType) and kind.dtype == FLOAT64:
            return FLOAT64
        if isinstance(kind, NumberType) and kind.dtype.kind in "biu" and kind.dtype != UINT64:
            return INT64
        raise NotCompiledError("a key is no integer, `float64` or tuple of those")

    # By their texts, since NumPy compares a dtype with a tuple by its own rules.
    shapes = {repr(shape): shape for shape in map(of_one, kinds)}
    if len(shapes) > 1:
        raise NotCompiledError("the keys of a dict or a set are of different kinds")
    return next(iter(shapes.values()), None)


def key_words(
    key: Any, shape: KeyShape, item: Callable[[Any, int], Any]
) -> list[tuple[Any, DType]]:
    """Each number within a key, with its word's dtype. `item` indexes a tuple."""
    if not isinstance(shape, tuple):
        return [(key, shape)]
    return [word for at, each in enumerate(shape) for word in key_words(item(key, at), each, item)]


def entry_width(types: Types, keys: Any) -> int:
    """The words of an entry, given the type of the table's list of keys."""
    shape = key_shape(types.items_of(keys))
    return 1 if shape is None else 1 + len(key_words(None, shape, lambda *_: None))
