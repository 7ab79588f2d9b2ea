"""The types of a loop's values, and how a value of several possible types lies in words."""

import enum
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, DType
from tensorwire.ir.control import LIST


class Flavor(enum.IntEnum):
    PYTHON = enum.auto()
    # An element of an input that came with no dtype.
    LOOSE = enum.auto()
    NUMPY = enum.auto()


@dataclass(frozen=True, slots=True)
class NumberType:
    dtype: DType
    flavor: Flavor


@dataclass(frozen=True, slots=True)
class ArrayType:
    dtype: DType
    rank: int
    untyped: bool = False
    # A float that is assigned into it changes its dtype.
    widens: bool = False


@dataclass(frozen=True, slots=True)
class TupleType:
    """A range, a slice or a complex number is a tuple of its parts. See also `containers`."""

    items: tuple["Union", ...]
    kind: type = tuple
    # Of the items of a result such as `svd`'s.
    names: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ListType:
    """The lists that one place in the text makes, or that come in with items of the same types."""

    family: Hashable
    # For lists that come in within others or in containers: a number for those, and a position.
    role: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Static:
    """What is the same in every run, such as None or a library's function. It is its own type."""

    key: Any
    value: Any = field(compare=False)


class Closure(NamedTuple):
    """The value of the `Static` for a function that native code defines."""

    node: Any
    # The `Scope` that defines it.
    scope: Any


@dataclass(frozen=True, slots=True)
class Object:
    """One of the run's functions, classes or instances, numbered as they are met. Its own type."""

    number: int
    # A function's node, or the real type of anything else.
    kind: Any


Type: TypeAlias = NumberType | ArrayType | TupleType | ListType | Static | Object
Union: TypeAlias = tuple[Type, ...]

PYTHON_BOOL, PYTHON_INT, PYTHON_FLOAT = (
    NumberType(dtype, Flavor.PYTHON) for dtype in (BOOL, INT64, FLOAT64)
)


def static(value: Any) -> Static:
    return Static((type(value), value), value)


NONE = static(None)
UNBOUND = Static("unbound", None)
# A value that native code can do nothing with.
OPAQUE = Static("opaque", None)
# One of `logging`'s, which only a statement that the interpreter runs may use.
LOGGER = Static("logger", None)

# One word or array of a value: the tags of the tuples and the positions that lead to it, its dtype
# and its rank. Types whose parts have the same key keep them in the same place.
Key: TypeAlias = tuple[tuple[int, ...], DType, int]
_TAG_PATH = -1


def tag_key(path: tuple[int, ...]) -> Key:
    return (*path, _TAG_PATH), INT64, 0


def key_of(kind: NumberType | ArrayType | ListType, path: tuple[int, ...]) -> Key:
    if isinstance(kind, ListType):
        return path, LIST, 0
    return path, kind.dtype, kind.rank if isinstance(kind, ArrayType) else 0


def is_tag(key: Key) -> bool:
    return key[0][-1:] == (_TAG_PATH,)


class Types:
    """Those of one loop. A tag is the number that says at run time which type a value has."""

    def __init__(self) -> None:
        self.by_tag: list[Type] = [UNBOUND]
        self._tags: dict[Type, int] = {UNBOUND: 0}
        self._items: dict[ListType, Union] = {}
        self._offsets: dict[Union, tuple[dict[Key, int], int]] = {}

    def tag(self, kind: Type) -> int:
        if kind not in self._tags:
            self._tags[kind] = len(self.by_tag)
            self.by_tag.append(kind)
        return self._tags[kind]

    def union(self, *unions: Iterable[Type]) -> Union:
        return tuple(sorted({kind: 0 for union in unions for kind in union}, key=self.tag))

    def items_of(self, kind: ListType) -> Union:
        if kind not in self._items:
            self._items[kind] = self.union(kind.family if type(kind.family) is frozenset else ())
        return self._items[kind]

    def admit(self, kind: ListType, items: Iterable[Type]) -> bool:
        """Let a family of lists hold more types. Returns whether any was new."""
        before = self.items_of(kind)
        self._items[kind] = self.union(before, items)
        return self._items[kind] != before

    def keys(self, union: Union) -> list[Key]:
        """The parts of a value, in the order in which they lie."""
        return [*self.offsets(union)[0]]

    def _keys(self, union: Union, path: tuple[int, ...]) -> Iterator[Key]:
        if len(union) > 1:
            yield tag_key(path)
        for kind in union:
            if isinstance(kind, TupleType):
                for position, item in enumerate(kind.items):
                    yield from self._keys(item, (*path, self.tag(kind), position))
            elif not isinstance(kind, Static | Object):
                yield key_of(kind, path)

    def offsets(self, union: Union) -> tuple[dict[Key, int], int]:
        """The first word of each part, and the number of words."""
        if (known := self._offsets.get(union)) is None:
            offsets, width = {}, 0
            for key in dict.fromkeys(self._keys(union, ())):
                offsets[key] = width
                width += 2 + 2 * key[2] if key[2] else 1
            known = self._offsets[union] = offsets, width
        return known
