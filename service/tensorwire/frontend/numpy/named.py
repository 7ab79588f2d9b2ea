"""Tensors that are found by name: `tensors`, `load("model")`, and those whose names have dots."""

import inspect
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

from tensorwire.errors import TensorwireError, quote, suggest
from tensorwire.frontend import python
from tensorwire.frontend.numpy.binding import bind
from tensorwire.frontend.numpy.objects import Function, Namespace
from tensorwire.frontend.numpy.refusals import raises


def _method(name: str, method: Callable[..., Any]) -> Function:
    def call(positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        bound = bind(name, inspect.signature(method), positional, named)
        return method(*bound.args, **bound.kwargs)

    return Function(name, call)


class PartlyReadable(Mapping[str, Any]):
    """Tensors by name, with some that cannot be read and so raise once they are asked for."""

    def __init__(self, tensors: Mapping[str, Any], faults: Mapping[str, TensorwireError]) -> None:
        self._items = {**tensors, **faults}

    def __getitem__(self, name: str) -> Any:
        if isinstance(item := self._items[name], TensorwireError):
            raise item
        return item

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)


class TensorTable(Namespace):
    """A read-only dict."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        methods: dict[str, Callable[..., Any]] = {
            "keys": lambda: list(tensors),
            "values": lambda: list(tensors.values()),
            "items": lambda: list(tensors.items()),
            "get": lambda name, default=None: self.item(name) if name in self else default,
            "copy": lambda: dict(tensors),
        }
        members = {name: _method(name, method) for name, method in methods.items()}
        super().__init__("the table of tensors", members)
        self.tensors = tensors

    def item(self, name: Any) -> Any:
        if name not in self:
            advice = suggest(name, self.tensors) if isinstance(name, str) else ""
            shown = quote(name) if isinstance(name, str) else f"of type {python.type_name(name)}"
            raise raises(KeyError, f"There is no tensor {shown}.{advice}")
        return self.tensors[name]

    def __contains__(self, name: Any) -> bool:
        return isinstance(name, str) and name in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)


class NamePrefix(Namespace):
    """The `fc` of `fc.weight`. Assigning to a member rebinds that name."""

    members: MutableMapping[str, Any]

    def __init__(self, name: str) -> None:
        super().__init__(f"the tensors named {quote(name + '.')}", {})

    def set_member(self, name: str, value: Any) -> bool:
        self.members[name] = value
        return True


def bind_name(names: MutableMapping[str, Any], name: str, value: Any) -> None:
    """A name with dots is left to `tensors` where a tensor has part of it for its own."""
    *prefixes, last = name.split(".")
    for depth, prefix in enumerate(prefixes, 1):
        holder = names.setdefault(prefix, NamePrefix(".".join(prefixes[:depth])))
        if not isinstance(holder, NamePrefix):
            return
        names = holder.members
    names[last] = value


def find_name(names: Mapping[str, Any], name: str) -> Any:
    """What a name, which may have dots, stands for now. None if it stands for nothing."""
    if name in names:
        return names[name]
    prefix, _, rest = name.partition(".")
    holder = names.get(prefix)
    return find_name(holder.members, rest) if isinstance(holder, NamePrefix) else None
