"""Values as they cross into a helper and out of it.

Whatever has an identity has a number. The program lends its arrays, lists and functions under
positive numbers, for one call or for as long as the library keeps them. The helper's objects, and
arrays that it shares, have negative ones.
"""

import collections.abc
import functools
import gc
import itertools
import json
import mmap
import numbers
import os
import sys
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorwire.core import random_states
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.library_host import access, heap, wire
from tensorwire.library_host.arguments import is_sparse
from tensorwire.library_host.changes import Watch
from tensorwire.library_host.generators import GLOBAL, Generators
from tensorwire.library_host.parts import CONTAINERS, Parts

# The table's reference, and that of `getrefcount`'s argument.
_UNSHARED = 2
# Once so many values are held, those that only dead cycles keep are looked for.
_FIRST_SWEEP = 64
_MOST_COMPARED = 32
_PLAIN_TYPES: tuple[Any, ...] = (int, float, str, list, dict, set)
_VIEWS = (collections.abc.KeysView, collections.abc.ValuesView, collections.abc.ItemsView)


def _traits(value: Any) -> str:
    """What the program's end must know of an object without asking."""
    found = {
        "callable": callable(value),
        "class": isinstance(value, type),
        "array": isinstance(value, np.ndarray | np.generic | np.poly1d),
        "context": hasattr(type(value), "__enter__"),
        "number": isinstance(value, numbers.Number),
        "sparse": is_sparse(value),
        "tuple": isinstance(value, tuple),
        "dict": isinstance(value, dict) and not is_sparse(value),
        "sized": isinstance(value, tuple | dict | np.ndarray | np.poly1d),
    }
    return " ".join(filter(found.get, found))


def _layout(array: Array) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _is_plain_record(value: Any) -> bool:
    """A named tuple with nothing added."""
    kind = type(value)
    return kind.__bases__ == (tuple,) and hasattr(kind, "_make") and kind.__dictoffset__ == 0


@functools.cache
def _record_class(*names: str) -> Any:
    return collections.namedtuple("Result", names)


class Values(wire.Codec):
    def __init__(self) -> None:
        super().__init__()
        self.held: dict[int, Any] = {}
        # By id, the numbers of the values that the program has too.
        self._numbers: dict[int, int] = {}
        self._watches: dict[int, Watch] = {}
        self._parts = Parts()
        self._part_numbers: dict[int, int] = {}
        self._counter = itertools.count(-1, -1)
        # The numbers that the present call was lent, and those of the arrays that it has met.
        self.lent: list[int] = []
        self.met: list[int] = []
        # While this is set, an array that goes out stays in step with the program's copy.
        self.shares = False
        self.large: list[Array] = []
        self.unmapped: list[int] = []
        self._mapping: mmap.mmap | None = None
        self._next_sweep = _FIRST_SWEEP
        self.generators = Generators(self.held)
        self.writers |= {
            tuple: lambda items: self._known(items) or self.tagged("tuple", items),
            list: lambda items: self._known(items) or self.write_list(items),
            dict: lambda items: self._known(items) or self.write_dict(items),
            set: lambda items: self._known(items) or self.tagged("set", items),
            np.ndarray: self._write_array,
            np.str_: str,
        }
        self.readers |= {
            "name": access.find,
            "member": lambda holder, name: access.attribute_of(self.decode(holder), name),
            "class of": lambda item: type(self.decode(item)),
            "generator": lambda text: random_states.rebuild(json.loads(text)),
            "held": self._read_held,
            "lent": self._read_lent,
            "locked": self._read_locked,
            "mapped": self._read_mapped,
            "iterator": lambda items: iter(self.decode(items)),
            "record": lambda names, items: _record_class(*names)(*self.decode(items)),
            "scalar class": lambda name: wire.dtype_named(name).type,
        }

    def map_file(self, number: int, descriptor: int) -> None:
        """It holds the large arrays of the message that comes with it."""
        self._mapping = mmap.mmap(descriptor, 0, flags=mmap.MAP_PRIVATE)
        os.close(descriptor)
        heap.map_at_once(self._mapping)
        weakref.finalize(self._mapping, self.unmapped.append, number)

    def end_reading(self, message: wire.Message) -> None:
        self.release(message.get("release", ()))
        self._mapping, self.incoming = None, b""

    def _read_mapped(self, dtype: str, shape: list[int], offset: int, order: Any) -> Array:
        return np.ndarray(shape, wire.dtype_named(dtype), self._mapping, offset, order=order)

    def _read_locked(self, item: Any) -> Array:
        array: Array = self.decode(item)
        array.flags.writeable = False
        return array

    def _read_held(self, number: int) -> Any:
        if number in self._watches:
            self.met.append(number)
        return self.held[number]

    def _read_lent(self, number: int, item: Any) -> Any:
        value = self.decode(item)
        self._hold(number, value, is_mapped=True)
        self.lent.append(number)
        if item[0] == "generator":
            self.generators.track(number, value)
        return self._read_held(number)

    def _hold(self, number: int, value: Any, is_mapped: bool = False) -> None:
        self.held[number], self._numbers[id(value)] = value, number
        if type(value) is np.ndarray:
            self._watches[number] = Watch(value, is_mapped)

    def is_lent(self, value: Any) -> bool:
        return id(value) in self._numbers

    def release(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if self._numbers.get(key := id(self.held.pop(number, None))) == number:
                del self._numbers[key]
            if number in self._parts:
                self._parts.forget(number)
                del self._part_numbers[key]
            self._watches.pop(number, None)
            self.generators.forget([number])

    def install_global(self, text: str, seed: str) -> None:
        random_states.install_global(json.loads(text), int(seed))
        self._hold(GLOBAL, real := np.random.mtrand._rand)
        self.generators.track(GLOBAL, real)

    def settle_loans(self) -> dict[str, list[int]]:
        """What becomes of each: the library has "kept" it, or it is a large array that is "cached"
        in case it comes again, or else it goes. An older loan that goes is listed as "dropped"."""
        fates: dict[str, list[int]] = {}
        # A list comes after its items, and must let go of them first.
        numbers = dict.fromkeys([*reversed(self.lent), *self.met])
        if len(self.held) > self._next_sweep:
            gc.collect()
            numbers |= dict.fromkeys(reversed(self.held))
        for number in numbers:
            if number <= GLOBAL or number not in self.held:
                continue
            if sys.getrefcount(self.held[number]) > _UNSHARED:
                fate = "kept"
            elif number in self._watches and self._watches[number].is_mapped:
                fate = "cached"
            else:
                self.release([number])
                if self.lent and number >= self.lent[0]:
                    continue
                fate = "dropped"
            fates.setdefault(fate, []).append(number)
        if len(self.held) > self._next_sweep or len(numbers) > self._next_sweep:
            self._next_sweep = max(_FIRST_SWEEP, 2 * len(self.held))
        return fates

    def new_items_of(self, value: Any) -> list[Any]:
        """A function that gives nothing, as `shuffle` does, may have changed a list."""
        number = self._numbers.get(id(value)) if type(value) is list else None
        return [[number, self.write_list(value)]] if number else []

    def write_part(self, value: Any) -> Any:
        """For an attribute or an item. The program's changes to a list or a dict come back."""
        item = self.encode(value)
        if type(value) not in CONTAINERS or self.is_lent(value):
            return item
        number = self._part_numbers.setdefault(id(value), next(self._counter))
        self.held[number] = self._parts.follow(number, value)
        return ["part", number, item]

    def are_any_integers(self, updates: list[Any]) -> bool:
        return any(n in self._watches and self.held[n].dtype.kind == "i" for n, _ in updates)

    def update(self, number: int, item: Any) -> bool:
        """Follow a change that the program has made. Returns whether it may be to indices."""
        if number in self._parts:
            self._parts.follow(number, self.decode(item))
            return True
        if (array := self.held.get(number)) is None or not array.flags.writeable:
            return False
        array[...] = self.decode(item)
        self._watches[number] = Watch(array)
        return bool(array.dtype.kind == "i")

    def changes(self, of_all: bool, of_unknown: Iterable[int]) -> list[Any]:
        """New elements for the arrays that were met, or for all. Some may not have changed."""
        found = [[n, self.encode(part)] for n, part in self._parts.take_changed()] if of_all else []
        for number in list(self._watches) if of_all else dict.fromkeys(self.met):
            if watch := self._watches.get(number):
                array = self.held[number]
                has_changed = watch.has_changed(array)
                if has_changed or (has_changed is None and (of_all or number in of_unknown)):
                    self._watches[number] = Watch(array)
                    found.append([number, self._write_elements(array)])
        return found

    def _known(self, value: Any) -> list[Any] | None:
        if (number := self._numbers.get(id(value))) is None:
            return None
        self._read_held(number)
        return ["held", number]

    def _write_elements(self, array: Array) -> list[Any]:
        if array.nbytes < wire.LARGE_BYTES:
            return self.write_small_array(array)
        self.large.append(array)
        return ["large", len(self.large) - 1]

    def _overlapped_by(self, array: Array) -> int | None:
        """The number of one of the program's arrays that it may share memory with."""
        if not self.shares and array.base is None:
            return None
        recent = itertools.islice(reversed(self._watches), _MOST_COMPARED if self.shares else 0)
        numbers = (n for n in (*self.met, *recent) if n in self._watches)
        return next((n for n in numbers if np.may_share_memory(self.held[n], array)), None)

    def _write_array(self, array: Array) -> list[Any]:
        if known := self._known(array):
            return known
        if not wire.is_tensor_dtype(array.dtype):
            return self._write_object(array)
        number, source = None, self._overlapped_by(array)
        if self.shares and source and _layout(self.held[source]) == _layout(array):
            return self._known(self.held[source]) or []
        if self.shares:
            self._hold(number := next(self._counter), array)
        flags = array.flags
        elements = self._write_elements(array)
        return ["tensor", elements, flags.c_contiguous, flags.writeable, number, source]

    def _write_object(self, value: Any) -> list[Any]:
        self.held[number := next(self._counter)] = value
        kind = value if isinstance(value, type) else type(value)
        return ["object", number, kind.__name__, _traits(value)]

    def encode_other(self, value: Any) -> Any:
        if known := self._known(value):
            return known
        if isinstance(value, np.generic) and wire.is_number_dtype(value.dtype):
            return self.write_scalar(value)
        if isinstance(value, np.dtype) and wire.is_number_dtype(value):
            return ["dtype", DTYPE_NAMES[value]]
        if isinstance(value, type):
            is_concrete = value in np.sctypeDict.values()
            if is_concrete and wire.is_number_dtype(np.dtype(value)):
                return ["scalar class", DTYPE_NAMES[np.dtype(value)]]
            if plain := self.write_class(value):
                return plain
        elif isinstance(value, _VIEWS):
            return self.write_list(list(value))
        elif isinstance(value, tuple) and _is_plain_record(value):
            return ["record", value._fields, self.tagged("tuple", value)]  # type: ignore[attr-defined]
        elif value is np.ma.masked:
            return self.encode(np.float64("nan"))
        if access.may_be_held(value):
            return self._write_object(value)
        if isinstance(value, collections.abc.Iterator) and not hasattr(value, "read"):
            return ["iterator", self._write_object(value)]
        for plain_type in _PLAIN_TYPES:
            if isinstance(value, plain_type):
                return self.encode(plain_type(value))
        raise access.not_here(f"A result of the type {type(value).__name__}")
