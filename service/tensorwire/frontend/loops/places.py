"""Where a loop's values live in a run, and what types they have there."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorwire.core.dtypes import is_text
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.libraries.modules import LibraryModule
from tensorwire.frontend.libraries.objects import LibraryObject
from tensorwire.frontend.loops import containers, iterators
from tensorwire.frontend.loops.draws import owners
from tensorwire.frontend.loops.forms import (
    LONGEST_TUPLE,
    MOST_ITEM_TYPES,
    NUMBER_TYPES,
    columns_of,
    forms_in,
    not_in,
    type_of_form,
)
from tensorwire.frontend.loops.types import (
    LOGGER,
    OPAQUE,
    UNBOUND,
    ArrayType,
    Flavor,
    ListType,
    NumberType,
    Object,
    Static,
    TupleType,
    Type,
    static,
)
from tensorwire.frontend.loops.values import NotCompiledError
from tensorwire.frontend.numpy.classes import NDARRAY
from tensorwire.frontend.numpy.library import special
from tensorwire.frontend.numpy.library.index_tricks import Indexed
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.objects import Function, Namespace
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.library.modules import Module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.containers import DefaultDict, Deque
from tensorwire.frontend.python.values.instances import Class, Instance
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import ABSENT, BUILTINS

_MOST_NESTED_ITEMS = 128
_LONGEST_TEXT = 200
_DEEPEST_NESTING = 8
MOST_AXES = 6
_HOLDERS = frozenset({list, *containers.CONTAINERS})
# To take an item of a dict, a set or a deque into native code and back.
_SECONDS_PER_ENTRY = 3e-7
_OF_SCIPY = {"scipy", "scipy.special", *special.SERVED}
_SHARED = (Indexed, Module, np.dtype, type, type(None), type(...))


@functools.cache
def _shared_functions() -> set[int]:
    """Others, such as bound methods, hold a run's values, which nothing may keep."""
    modules: list[Any] = [*map(python.standard_module, ("math", "heapq", "itertools"))]
    tables = [BUILTINS, *MODULES.values(), *(each.members for each in modules)]
    found = [each for table in tables for each in table.values()]
    found += [x for each in found if isinstance(each, Function) for x in each.members.values()]
    return {id(each) for each in found if isinstance(each, Function | python.Builtin)}


class NotWorthCopyingError(Exception):
    """The loop's containers would take longer to copy than it is likely to save."""


class Place(NamedTuple):
    """`owner` is the number of an object, or None for the loop's own frame."""

    kind: Literal["variable", "default", "field", "member", "iterator", "stream", "exit"]
    owner: int | None
    name: str


ITERATOR = Place("iterator", None, "items")


class Surroundings:
    """What one start of a loop can see. A whole function has its `call` in place of items."""

    def __init__(
        self,
        frame: python.Frame,
        iterator: Iterator[Any] | None = None,
        call: tuple[Any, ...] | None = None,
        most_seconds: float = math.inf,
    ) -> None:
        self.iterator = iterator
        self.objects: list[Any] = []
        self._frames: dict[int | None, Any] = {None: frame}
        # The types of lists and containers, by their ids.
        self._holders: dict[int, Type] = {}
        self._numbers = itertools.count()
        # About how long the containers that have been met would take to copy.
        self.copy_seconds, self._most_seconds = 0.0, most_seconds
        self._items = call if iterator is None else iterators.as_value(iterator)

    def frame_of(self, owner: int | None) -> Any:
        if owner is not None and owner not in self._frames:
            self._frames[owner] = self.objects[owner].new_frame()
        return self._frames[owner]

    def home(self, place: Place) -> tuple[int, str, str]:
        """The same for two places that are one variable."""
        kind, owner, name = place
        is_variable = kind == "variable"
        return id(self.frame_of(owner).home(name)) if is_variable else owner or 0, kind, name

    def __getitem__(self, place: Place) -> Any:
        kind, owner, name = place
        if kind == "iterator":
            return self._items
        if kind == "variable":
            return _look_up(self.frame_of(owner), name)
        if kind == "stream":
            return owners.address_at(None if owner is None else self.objects[owner], name)
        holder = self.objects[owner or 0]
        if kind == "default":
            return holder.defaults.get(name, ABSENT)
        if kind == "member":
            return holder.cls.merged.get(name, ABSENT)
        return holder.fields.get(name, ABSENT)

    def __setitem__(self, place: Place, value: Any) -> None:
        if place.kind == "variable":
            self.frame_of(place.owner)[place.name] = value
        else:
            self.objects[place.owner or 0].fields[place.name] = value

    def type_of(self, value: Any, depth: int = 0) -> Type:
        kind = type(value)
        if number := NUMBER_TYPES.get(kind):
            return OPAQUE if kind is int and not -(2**63) <= value < 2**63 else number
        if kind is Tensor:
            return _tensor_type(value)
        if kind in (tuple, range, slice, complex, np.complex128):
            return self._tuple_type(items_of(value), kind, depth)
        if kind in _HOLDERS:
            return self._holders.get(id(value)) or next(
                iter(self._holder_types([value], depth, False))
            )
        is_shared = isinstance(value, _SHARED) or id(value) in _shared_functions()
        if is_shared or (kind is str and len(value) <= _LONGEST_TEXT):
            return static(value)
        if kind in (LibraryModule, LibraryObject) and value.name in _OF_SCIPY:
            return static(value)
        if value is NDARRAY or (kind is Namespace and MODULES.get(value.name) is value.members):
            return Static((kind, value.name), value)
        if depth <= 1 and (kind in (python.Function, Class) or _is_plain_instance(value)):
            return self._object(value)
        if depth <= 1 and owners.kind_of(value):
            return static(value) if owners.is_global(value) else self._object(value)
        if depth == 0 and getattr(kind, "kind_name", "") == "Logger":
            return LOGGER
        return UNBOUND if value is ABSENT else OPAQUE

    def _object(self, value: Any) -> Object:
        known = (number for number, each in enumerate(self.objects) if each is value)
        if (number := next(known, len(self.objects))) == len(self.objects):
            self.objects.append(value)
        if generator := owners.kind_of(value):
            return Object(number, generator)
        if isinstance(value, Instance):
            return Object(number, (Instance, value.cls.stores_plainly))
        return Object(number, value.node if isinstance(value, python.Function) else Class)

    def _tuple_type(self, items: tuple[Any, ...], kind: type, depth: int) -> Type:
        if len(items) > LONGEST_TUPLE or depth > _DEEPEST_NESTING or _is_vast(items):
            return OPAQUE
        types = [self.type_of(item, depth + 1) for item in items]
        return OPAQUE if OPAQUE in types else TupleType(tuple((each,) for each in types), kind)

    def _holder_types(
        self, holders: list[Any], depth: int, are_items: bool = True
    ) -> Iterable[Type]:
        """Of lists or containers that are alike. Those that have no type yet get the same one."""
        known = self._holders
        if fresh := not_in(known, holders):
            # Until it is known, for a list that holds itself.
            known |= dict.fromkeys(fresh, OPAQUE)
            if depth < _DEEPEST_NESTING:
                known |= dict.fromkeys(
                    fresh, self._shared_type([*fresh.values()], depth, are_items)
                )
        return self.known_types(holders)

    def known_types(self, holders: list[Any]) -> Collection[Any]:
        """The different ones, with None for whatever is no list or container that has been met."""
        kinds = [*map(self._holders.get, map(id, holders))]
        # Most are one object, and a type is slow to hash.
        return dict(zip(map(id, kinds), kinds, strict=True)).values()

    def _shared_type(self, holders: list[Any], depth: int, are_items: bool) -> Type:
        if (kind := type(holders[0])) is list:
            # Lists within lists have their own type, so no change to others copies them back.
            role = (next(self._numbers), 0) if are_items else None
            return _list_of(self._item_types(columns_of(holders)[0], depth), role)
        if kind is Deque and any(each.maxlen is not None for each in holders):
            return OPAQUE
        if kind is set and not current().set_orders.keys().isdisjoint(map(id, holders)):
            return OPAQUE
        self.copy_seconds += (len(holders) + sum(map(len, holders))) * _SECONDS_PER_ENTRY
        if self.copy_seconds > self._most_seconds:
            raise NotWorthCopyingError
        columns = [self._item_types(items, depth) for items in columns_of(holders)]
        try:
            if kind is not Deque:
                containers.key_shape(columns[0])
                columns = [set(), set(), *columns]
        except NotCompiledError:
            return OPAQUE
        number = next(self._numbers)
        parts = [_list_of(types, (number, at)) for at, types in enumerate(columns)]
        if kind is DefaultDict:
            parts.append(self.type_of(holders[0].default_factory))
        return OPAQUE if OPAQUE in parts else TupleType(tuple((each,) for each in parts), kind)

    def _item_types(self, items: list[Any], depth: int) -> set[Type]:
        """It stops once they are too many."""
        current().spend(len(items) // 64)
        if (forms := forms_in(items)) is not None:
            return {*map(type_of_form, forms)}
        if {*map(type, items)} == {list}:
            return {*self._holder_types(items, depth + 2)}
        types: set[Type] = set()
        alike = defaultdict(list)
        for item in polled(items):
            if type(item) in _HOLDERS:
                alike[_likeness(item)].append(item)
            else:
                types.add(self.type_of(item, depth + 2))
            if len(types) + len(alike) > MOST_ITEM_TYPES:
                return {OPAQUE}
        return types.union(*(self._holder_types(each, depth + 2) for each in alike.values()))


def _list_of(item_types: set[Type], role: tuple[int, int] | None = None) -> Type:
    if OPAQUE in item_types or len(item_types) > MOST_ITEM_TYPES:
        return OPAQUE
    return ListType(frozenset(item_types), role)


def _likeness(holder: Any) -> tuple[type, int]:
    """Lists and containers that agree in this can share a type."""
    return type(holder), id(holder.default_factory) if type(holder) is DefaultDict else 0


def items_of(value: Any) -> tuple[Any, ...]:
    """Of a value that has a `TupleType`."""
    if isinstance(value, complex):
        return value.real, value.imag
    is_span = type(value) in (range, slice)
    return (value.start, value.stop, value.step) if is_span else tuple(value)


def _is_vast(items: tuple[Any, ...]) -> bool:
    """Tuples that share their items can nest many more than memory holds."""
    pending, count = [items], 0
    while pending and count <= _MOST_NESTED_ITEMS:
        count += len(inner := pending.pop())
        pending += [each for each in inner[:LONGEST_TUPLE] if type(each) is tuple]
    return count > _MOST_NESTED_ITEMS


def _look_up(frame: Any, name: str) -> Any:
    try:
        return frame[name]
    except KeyError:
        if frame.is_local(name) or frame.home(name) is not current().globals:
            return ABSENT
    try:
        return current().host.look_up(name, ())
    except TensorwireError:
        return ABSENT


def _is_plain_instance(value: Any) -> bool:
    return type(value) is Instance and value.payload is ABSENT


def _tensor_type(tensor: Tensor) -> Type:
    dtype, rank = tensor.dtype, tensor.ndim
    if rank > MOST_AXES or tensor.cell.stale_since or is_text(dtype):
        return OPAQUE
    if rank:
        return ArrayType(dtype, rank, tensor.untyped, tensor.cell.widens and dtype.kind in "iu")
    if dtype.kind == "c" or not (tensor.scalar or tensor.rebinds):
        return OPAQUE
    return NumberType(dtype, Flavor.LOOSE if tensor.untyped else Flavor.NUMPY)
