"""A program's values as they cross to its helper and back. The helper's `values.py` says how."""

import collections
import itertools
import mmap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, is_text
from tensorwire.core.shapes import check_shape
from tensorwire.core.text import decode_text, encode_text
from tensorwire.frontend import python, random
from tensorwire.frontend.libraries import objects
from tensorwire.frontend.libraries.mirrors import Mirrors
from tensorwire.frontend.libraries.pure_functions import Logs, translate
from tensorwire.frontend.libraries.stand_ins import attributes_of, signature_of
from tensorwire.frontend.numpy.classes import is_scalar_class, scalar_class
from tensorwire.frontend.numpy.conversions import ArrayLike, own_array
from tensorwire.frontend.numpy.indexing import overwrite
from tensorwire.frontend.numpy.objects import Function, NamedResults, Namespace, describe
from tensorwire.frontend.numpy.quoted import QuotedNumber
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.frontend.python.values.arithmetic import bounded
from tensorwire.frontend.python.values.containers import DICTS, ITEM_VIEWS, KEY_VIEWS, VALUE_VIEWS
from tensorwire.frontend.random.generators import GLOBAL_STATE
from tensorwire.ir.eager import EagerTracer
from tensorwire.library_host import wire
from tensorwire.library_host.generators import GLOBAL, Generators, as_text
from tensorwire.library_host.parts import Parts

# About what an item of a container takes while it is encoded.
_ITEM_BYTES = 24
# So that a loop which reads `result.x[i]` does not fetch `x` in each round.
_RECENT_ATTRIBUTES = 8
# A character takes four bytes as Unicode, and is copied once.
_BYTES_TO_DECODE = 8
_LISTED = (collections.deque, *KEY_VIEWS, *VALUE_VIEWS, *ITEM_VIEWS)


class Draft:
    """A message that is being written."""

    __slots__ = ("copies_log", "file_bytes", "file_parts", "lends", "numbers", "reused")

    def __init__(self, lends: bool) -> None:
        # Whether its arrays and containers keep their identity, as arguments do.
        self.lends = lends
        # Of its loans, by id, and of the mirrors that it names.
        self.numbers: dict[int, int] = {}
        self.reused: set[int] = set()
        self.file_parts: list[tuple[int, Array]] = []
        self.file_bytes = 0
        self.copies_log = False


class Values(wire.Codec):
    """`numpy_name` gives the real name of one of the functions that are served in process."""

    def __init__(
        self, run: python.Run, eager: EagerTracer, numpy_name: Callable[[Function], str | None]
    ) -> None:
        super().__init__()
        self._run, self._eager, self._numpy_name = run, eager, numpy_name
        self._counter = itertools.count(1)
        # Numbers that the helper is yet to be told to let go of.
        self.released: list[int] = []
        self.mirrors = Mirrors(self.released)
        self.parts = Parts()
        # What the helper has been lent, other than mirrors, and the numbers lent by this call.
        self.loans: dict[int, Any] = {}
        self.lent: list[int] = []
        self.logs = Logs()
        self.draft = Draft(lends=False)
        # Of the message that is being read: its large arrays, and those that it shares.
        self.large: dict[int, Array] = {}
        self.shared: list[int] = []
        self._recent: collections.deque[Tensor] = collections.deque(maxlen=_RECENT_ATTRIBUTES)
        # NumPy's own generators behind those that are lent, and their numbers by id.
        self._reals: dict[int, Any] = {}
        self._generator_numbers: dict[int, int] = {}
        self.generators = Generators(self._reals)
        self.writers |= {
            Tensor: self._write_tensor,
            QuotedNumber: lambda value: self.encode(value.number),
            tuple: self._write_tuple,
            NamedResults: lambda value: ["record", value.names, self._write_tuple(value)],
            **dict.fromkeys((list, set, frozenset, *DICTS), self._write_container),
            objects.LibraryObject: lambda value: ["name", value.name],
            objects.HeldObject: lambda value: ["held", value.number],
            objects.BoundMethod: lambda value: ["member", self.encode(value.holder), value.name],
            objects.ClassOf: lambda value: ["class of", self.encode(value.instance)],
        }
        self.readers |= {
            "held": self._read_held,
            "int": lambda digits: bounded(int(digits, 16)),
            "large": lambda index: self.large.pop(index),
            "part": lambda number, item: self.parts.follow(
                number, self.decode(item), is_change=False
            ),
            "tensor": self._read_tensor,
            "object": lambda number, name, traits: objects.HeldObject(
                str(name), traits, int(number), self.released
            ),
            "record": lambda names, items: NamedResults(names, self.decode(items)),
            "iterator": lambda item: python.iterate(objects.items_of(self.decode(item))),
            "scalar class": lambda name: scalar_class(wire.dtype_named(name)),
        }

    def _lend(self, value: Any, write: Callable[[Any], Any]) -> list[Any]:
        if (number := self.draft.numbers.get(id(value))) is not None:
            return ["held", number]
        item = write(value)
        number = self.draft.numbers[id(value)] = next(self._counter)
        self.loans[number] = value
        self.lent.append(number)
        return ["lent", number, item]

    def write_elements(self, tensor: Tensor) -> list[Any]:
        array = tensor.array()
        if is_text(array.dtype):
            self._eager.runner.claim(_BYTES_TO_DECODE * array.nbytes)
            # With all its width, since NumPy cuts what it puts into the array to that.
            array = decode_text(array).astype(f"U{array.itemsize}", copy=False)
        order = wire.order_of(array)
        if array.nbytes < wire.LARGE_BYTES:
            self._eager.runner.claim(2 * len(self.outgoing))
            item = self.write_small_array(array, order)
        else:
            dense = array.T if order == "F" else array
            if not dense.flags.c_contiguous:
                dense = self._eager.runner.copy(dense)
            offset = self.draft.file_bytes
            self.draft.file_bytes += -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
            self.draft.file_parts.append((offset, dense))
            item = ["mapped", wire.name_of(array.dtype), array.shape, offset, order]
        return ["locked", item] if tensor.locked else item

    def _write_tensor(self, tensor: Tensor) -> Any:
        if tensor.scalar:
            return self.encode(tensor.as_python())
        number = self.mirrors.number_of(tensor)
        is_outdated = number in self.mirrors.changed and number in self.mirrors.cached
        if number and not (is_outdated or tensor.cell.stale_since):
            self.draft.reused.add(number)
            return ["held", number]
        write = self.write_elements
        return self._lend(tensor, write) if self.draft.lends else write(tensor)

    def _write_tuple(self, items: tuple[Any, ...]) -> list[Any]:
        self._run.charge(_ITEM_BYTES * len(items))
        return self.tagged("tuple", items)

    def _write_items(self, value: Any) -> list[Any]:
        items = python.unwrap(value)
        self.draft.copies_log |= not self.logs.may_copy(items)
        self._run.charge(_ITEM_BYTES * len(items))
        if isinstance(items, dict):
            return self.write_dict(items)
        if isinstance(items, set | frozenset):
            return self.tagged("set", python.collect(items))
        return self.tagged("tuple", items) if isinstance(items, tuple) else self.write_list(items)

    def _write_container(self, value: Any) -> list[Any]:
        is_lent = self.draft.lends and not _is_empty_tuple(python.unwrap(value))
        return self._lend(value, self._write_items) if is_lent else self._write_items(value)

    def _write_generator(self, value: Any, real: Any) -> list[Any]:
        if (number := self._generator_numbers.get(id(real))) is not None:
            return ["held", number]
        if value is GLOBAL_STATE:
            return ["held", GLOBAL]
        item = self._lend(value, lambda _: ["generator", as_text(real)])
        self._generator_numbers[id(real)], self._reals[item[1]] = item[1], real
        self.generators.track(item[1], real)
        return item

    def global_state(self) -> list[str] | None:
        """Once, as soon as a program could tell the helper's own random numbers from its own."""
        if GLOBAL in self._reals or not random.is_repeatable():
            return None
        real = self._reals[GLOBAL] = random.global_state()
        self.loans[GLOBAL] = GLOBAL_STATE
        self.generators.track(GLOBAL, real)
        return [as_text(real), str(random.fresh_seed())]

    def _end_loan(self, number: int) -> None:
        self.loans.pop(number, None)
        if (real := self._reals.pop(number, None)) is not None:
            del self._generator_numbers[id(real)]
            self.generators.forget([number])

    def encode_other(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return self.write_scalar(value)
        if isinstance(value, np.dtype) and is_text(value):
            return self.write_class(str)
        if isinstance(value, np.dtype):
            return ["scalar class" if is_scalar_class(value) else "dtype", DTYPE_NAMES[value]]
        if isinstance(value, type) and (plain := self.write_class(value)):
            return plain
        if isinstance(value, Function) and (name := self._numpy_name(value)):
            return ["name", name]
        if (real := random.real_generator(value)) is not None:
            return self._write_generator(value, real)
        if isinstance(value, python.Missing):
            raise value.refusal()
        if isinstance(value, ArrayLike):
            return self.write_elements(value.as_array())
        if isinstance(value, Namespace) or value is object:
            raise invalid_program(f"A library cannot be given {describe(value)} here.")
        if isinstance(inner := python.unwrap(value), tuple | list | dict | set):
            return self._write_container(value)
        if inner is not value:
            return self.encode(inner)
        if (array := own_array(value)) is not value:
            return self._lend(value, lambda _: self.write_elements(array))
        if isinstance(value, _LISTED) or _is_sequence(value):
            return self._lend(value, lambda _: self._write_items(python.collect(value)))
        if hasattr(type(value), "__next__") and not isinstance(value, python.Instance):
            return ["iterator", self._write_items(python.collect(value))]
        return self._lend(value, self._write_stand_in)

    def _write_stand_in(self, value: Any) -> list[Any]:
        if (signature := signature_of(value)) is None:
            return ["program's object", attributes_of(value)]
        return ["program's function", attributes_of(value), *signature, self.write_pure(value)]

    def write_pure(self, function: Any) -> list[Any] | None:
        """What the helper needs to evaluate it by itself, if it can."""
        if (translation := translate(function, self._numpy_name, self.logs)) is None:
            return None
        draft, constants, lends = self.draft, [], self.draft.lends
        for value in translation.constants:
            draft.lends = type(value) is Tensor
            constants.append(self.encode(value))
        draft.lends = lends
        return ["pure", translation.functions, constants]

    def changes(self) -> list[Any]:
        """What the program has done to mirrors since the last message."""
        updates = []
        for number, tensor in list(self.mirrors.changed.items()):
            if number in self.mirrors.cached or self.mirrors.number_of(tensor) != number:
                self.release([number])
            else:
                updates.append([number, self.write_elements(tensor)])
                self.mirrors.settle(number)
        return updates

    def changed_parts(self) -> list[Any]:
        """What the program has done to its objects' lists and dicts since the last message."""
        outer = self.draft.lends, self.lent
        # What it has put into them outlasts the present call.
        self.draft.lends, self.lent = False, []
        try:
            updates = [[n, self._write_items(copy)] for n, copy in self.parts.take_changed()]
        finally:
            self.draft.lends, self.lent = outer
        self.released += self.parts.sweep()
        return updates

    def file_parts(self) -> tuple[list[tuple[int, Array]], int]:
        """The large arrays of the message, with their offsets, and the size of their file."""
        if self.draft.file_parts:
            self.release(self.mirrors.cached - self.draft.reused)
        return self.draft.file_parts, self.draft.file_bytes

    def release(self, numbers: Iterable[int]) -> None:
        self.released += (numbers := list(numbers))
        self.mirrors.forget(numbers)

    def take_released(self) -> list[int]:
        # The collector may add to the list at any moment.
        numbers = self.released[:]
        del self.released[: len(numbers)]
        self.mirrors.forget(numbers)
        return numbers

    def watch_loans(self) -> None:
        """The program is about to run in the midst of a call, and may change what it has lent."""
        for number in self.lent:
            if type(self.loans.get(number)) is Tensor and number not in self.mirrors:
                self.mirrors.add(number, self.loans[number])

    def settle_loans(self, reply: Mapping[str, Any]) -> None:
        mirrors, cached = self.mirrors, reply.get("cached", ())
        staying = {*reply.get("kept", ()), *cached}
        for number in self.lent:
            if number not in staying:
                mirrors.forget([number])
            elif type(self.loans[number]) is not Tensor:
                continue
            elif number not in mirrors:
                mirrors.add(number, self.loans[number])
            self._end_loan(number)
        for number in reply.get("dropped", ()):
            mirrors.forget([number])
            self._end_loan(number)
        if staying:
            mirrors.cached -= staying
            mirrors.cached.update(cached)

    def _read_held(self, number: int) -> Any:
        return self.loans[number] if number in self.loans else self.mirrors[number]

    def _read_tensor(
        self, elements: Any, c_order: bool, writable: bool, number: int | None, source: int | None
    ) -> Tensor:
        array = _as_stored(self.decode(elements))
        check_shape(array.shape)
        value = self._eager.adopt(array)
        if source is not None and type(whole := self._read_held(source)) is Tensor:
            tensor = whole.view_or_copy(value)
        else:
            tensor = new_array(value, bool(c_order))
        tensor.locked = not writable
        if number is not None:
            self.mirrors.add(number, tensor)
            self.shared.append(number)
            self._recent.append(tensor)
        return tensor

    def update(self, number: int, item: Any) -> None:
        """Follow a change that the library has made."""
        if number in self.parts:
            self.parts.follow(number, self.decode(item))
            return
        target, new = self._read_held(number), self.decode(item)
        if type(target) is list:
            target[:] = new
        elif type(target) is Tensor and not _is_same(target.array(), new := _as_stored(new)):
            overwrite(target, Tensor.of(new))
            self.mirrors.settle(number)

    def close(self) -> None:
        self.mirrors.close()
        self.logs.clear()
        self.parts = Parts()
        for held in (self.loans, self._recent, self.writers, self.readers):
            held.clear()


def _as_stored(array: Array) -> Array:
    return encode_text(array) if array.dtype.kind == "U" else array


def _is_empty_tuple(value: Any) -> bool:
    """There is only one, so it cannot stand for any other value."""
    return isinstance(value, tuple) and not value


def _is_sequence(value: Any) -> bool:
    is_instance = isinstance(value, python.Instance)
    return is_instance and value.has("__len__") and value.has("__getitem__")


def _is_same(old: Array, new: Array) -> bool:
    return np.array_equal(np.ravel(old).view(np.uint8), new.reshape(-1).view(np.uint8))
