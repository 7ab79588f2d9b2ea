"""`copy`."""

from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.exceptions import ask, failure
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values.containers import DICTS, DefaultDict, Deque
from tensorwire.frontend.python.values.functions import Generator
from tensorwire.frontend.python.values.hashing import checked_key, identity
from tensorwire.frontend.python.values.instances import INHERITED, Instance
from tensorwire.frontend.python.values.iteration import Stream, polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    ATOMS,
    METHODS,
    Method,
    Own,
    call,
    is_foreign,
    new_exception,
    type_name,
)

_MUTABLE = frozenset({list, set, bytearray, Deque, *DICTS})


def _of_others(value: Any, deep: bool) -> Any:
    if type(value) in (Stream, Generator):
        raise invalid_program(f"A {type_name(value)} cannot be copied here.")
    if is_foreign(value):
        return ask(current().host.copy, value, deep)
    if isinstance(value, BaseException):
        return new_exception(type(value), value.args)
    return value.copied(deep) if isinstance(value, Own) else value


def _copy_instance(
    value: Instance, copy_part: Callable[[Any], Any], remember: Callable[[Any], Any]
) -> Any:
    if any(map(value.has, ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"))):
        raise invalid_program(f"A {value.cls.name} cannot be copied here; give it a __deepcopy__.")
    is_mutable = type(value.payload) in _MUTABLE
    args = value.args if isinstance(value, BaseException) else ()
    if value.payload is not ABSENT and not is_mutable:
        args = (copy_part(value.payload),)
    made = remember(call(INHERITED[object]["__new__"], [value.cls, *args]))
    if is_mutable:
        made.payload = shallow_copy(copy_part(value.payload))
    for name, field in polled(value.fields.items()):
        made.fields[name] = copy_part(field)
    return made


def shallow_copy(value: Any, /) -> Any:
    if type(value) in _MUTABLE:
        return METHODS[type(value)]["copy"].function(value)
    if isinstance(value, Instance):
        if value.has("__copy__"):
            return value.special("__copy__")
        return _copy_instance(value, lambda part: part, lambda made: made)
    return _of_others(value, deep=False)


class _DeepCopy(Own):
    """`memo` is the one that a `__deepcopy__` gets, by the program's `id`. It holds this too."""

    def __init__(self, memo: dict[Any, Any]) -> None:
        self._memo = memo
        # By address, each with its original, which must outlive the copying.
        self._made: dict[int, tuple[Any, Any]] = {}
        memo[None] = self

    def of(self, value: Any) -> Any:
        if type(value) in ATOMS:
            return value
        current().spend()
        if id(value) not in self._made:
            self._remember(value, self._copy(value))
        return self._made[id(value)][1]

    def _remember(self, value: Any, made: Any) -> Any:
        return self._made.setdefault(id(value), (value, made))[1]

    def _copy(self, value: Any) -> Any:
        kind = type(value)
        if kind in (list, Deque):
            items = self._remember(value, [] if kind is list else Deque((), value.maxlen))
            for item in polled(value):
                items.append(self.of(item))
            return items
        if kind in DICTS:
            mapping = self._remember(value, kind())
            if kind is DefaultDict:
                mapping.default_factory = value.default_factory
            for key, item in polled(value.items()):
                mapping[checked_key(self.of(key))] = self.of(item)
            return mapping
        if kind in (tuple, set, frozenset):
            return call(kind, [Stream(map(self.of, polled(value)))])
        if kind is Method:
            return Method(value.function, self.of(value.receiver))
        if isinstance(value, Instance):
            return self._of_instance(value)
        return shallow_copy(value) if kind in _MUTABLE else _of_others(value, deep=True)

    def _of_instance(self, value: Instance) -> Any:
        if not value.has("__deepcopy__"):
            return _copy_instance(value, self.of, lambda made: self._remember(value, made))
        known = self._memo.get(identity(value), ABSENT)
        return value.special("__deepcopy__", self._memo) if known is ABSENT else known


def deep_copy(value: Any, /, memo: Any = None) -> Any:
    if memo is not None and type(memo) is not dict:
        raise failure(TypeError, "the memo must be a dict")
    memo = {} if memo is None else memo
    return (memo[None] if type(memo.get(None)) is _DeepCopy else _DeepCopy(memo)).of(value)


define_module("copy", copy=shallow_copy, deepcopy=deep_copy)
