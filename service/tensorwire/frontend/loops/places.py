"""Where a loop's values live in a run, and what types they have there."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorwire.core.dtypes import DTYPES, is_text
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.libraries.modules import LibraryModule
from tensorwire.frontend.libraries.objects import LibraryObject
from tensorwire.frontend.loops import iterators
from tensorwire.frontend.loops.draws import owners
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
from tensorwire.frontend.loops.values import PYTHON_TYPES
from tensorwire.frontend.numpy.classes import NDARRAY
from tensorwire.frontend.numpy.library import special
from tensorwire.frontend.numpy.library.index_tricks import Indexed
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.objects import Function, Namespace
from tensorwire.frontend.numpy.scalars import LOOSE_TYPES
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.library.modules import Module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.instances import Class, Instance
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import ABSENT, BUILTINS

_LONGEST_TUPLE = 16
_MOST_NESTED_ITEMS = 128
_LONGEST_TEXT = 200
_DEEPEST_NESTING = 8
_MOST_ITEM_TYPES = 4
MOST_AXES = 6
# The real type of a number, or those of a tuple's numbers.
Form = type | tuple[type, ...]

_REAL_DTYPES = [dtype for dtype in DTYPES if dtype.kind != "c"]
NUMBER_TYPES: dict[type, NumberType] = {
    **PYTHON_TYPES,
    **{dtype.type: NumberType(dtype, Flavor.NUMPY) for dtype in _REAL_DTYPES},
    **{
        kind: NumberType(np.dtype(kind.__base__), Flavor.LOOSE)
        for kind in LOOSE_TYPES
        if not issubclass(kind, complex)
    },
}
_OF_SCIPY = {"scipy", "scipy.special", *special.SERVED}
_SHARED = (Indexed, Module, np.dtype, type, type(None), type(...))


@functools.cache
def _shared_functions() -> set[int]:
    """Others, such as bound methods, hold a run's values, which nothing may keep."""
    modules: list[Any] = [*map(python.standard_module, ("math", "heapq"))]
    tables = [BUILTINS, *MODULES.values(), *(each.members for each in modules)]
    found = [each for table in tables for each in table.values()]
    found += [x for each in found if isinstance(each, Function) for x in each.members.values()]
    return {id(each) for each in found if isinstance(each, Function | python.Builtin)}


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
    ) -> None:
        self.iterator = iterator
        self.objects: list[Any] = []
        self._frames: dict[int | None, Any] = {None: frame}
        self._list_types: dict[int, Type] = {}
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
        if kind is list:
            return self._list_type(value, depth)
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
        if len(items) > _LONGEST_TUPLE or depth > _DEEPEST_NESTING or _is_vast(items):
            return OPAQUE
        types = [self.type_of(item, depth + 1) for item in items]
        return OPAQUE if OPAQUE in types else TupleType(tuple((each,) for each in types), kind)

    def _list_type(self, items: list[Any], depth: int) -> Type:
        if id(items) not in self._list_types:
            # Until it is known, for a list that holds itself.
            self._list_types[id(items)] = OPAQUE
            current().spend(len(items) // 64)
            if (forms := forms_in(items)) is not None:
                self._list_types[id(items)] = _list_of_forms(forms)
            elif depth < _DEEPEST_NESTING:
                types = (self.type_of(item, depth + 2) for item in python.iterate(items))
                # Most are one object, and a type is slow to hash.
                self._list_types[id(items)] = _list_of({id(each): each for each in types}.values())
        return self._list_types[id(items)]


def forms_in(items: list[Any]) -> frozenset[Form] | None:
    """None unless all the items are numbers, or all are short tuples of numbers."""
    if (kinds := frozenset(map(type, items))) <= NUMBER_TYPES.keys():
        return kinds
    if kinds != {tuple} or max(map(len, items)) > _LONGEST_TUPLE:
        return None
    forms: set[tuple[type, ...]] = set()
    for row in polled(items):
        forms.add(tuple(map(type, row)))
        if len(forms) > _MOST_ITEM_TYPES:
            return None
    return frozenset(forms) if all(NUMBER_TYPES.keys() >= {*form} for form in forms) else None


def type_of_form(form: Form) -> NumberType | TupleType:
    if isinstance(form, tuple):
        return TupleType(tuple((NUMBER_TYPES[kind],) for kind in form))
    return NUMBER_TYPES[form]


@functools.lru_cache(256)
def _list_of_forms(forms: frozenset[Form]) -> Type:
    return _list_of(map(type_of_form, forms))


def _list_of(item_types: Iterable[Type]) -> Type:
    family = frozenset(item_types)
    return OPAQUE if OPAQUE in family or len(family) > _MOST_ITEM_TYPES else ListType(family)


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
        pending += [each for each in inner[:_LONGEST_TUPLE] if type(each) is tuple]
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
