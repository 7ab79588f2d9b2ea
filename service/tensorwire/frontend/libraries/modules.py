"""The libraries' modules as a program sees them. They come from the table, so need no helper."""

import functools
import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tensorwire.errors import quote, suggest
from tensorwire.frontend.libraries.exceptions import exception_named
from tensorwire.frontend.libraries.objects import LibraryObject, operate
from tensorwire.frontend.numpy.objects import Namespace
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.library_host import names

Implementation = Callable[[Sequence[Any], Mapping[str, Any]], Any]

# For each name, the latest first.
OVERRIDES: dict[str, list[Implementation]] = {}
_TRAITS = {"function": "callable", "class": "callable class", "object": "", "value": ""}


def override(name: str, implementation: Implementation) -> None:
    """Serve calls of a name in process. `NotImplemented` leaves a call to the library."""
    OVERRIDES.setdefault(name, []).insert(0, implementation)


class _Members(Mapping[str, Any]):
    def __init__(self, module: str) -> None:
        self._module, self._kinds = module, names.table().modules[module]

    def __contains__(self, name: Any) -> bool:
        return self._kinds.get(name, "left out") != "left out"

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        found = named(f"{self._module}.{name}")
        return operate("value", found) if self._kinds[name] == "value" else found

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self._kinds)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class LibraryModule(Namespace):
    def __init__(self, name: str) -> None:
        super().__init__(name, _Members(name))

    def is_fetched(self, name: str) -> bool:
        return names.kind_of(self.name, name) == "value"

    def attribute(self, name: str) -> Any:
        if name in self.members:
            return self.members[name]
        if name == "__name__":
            return self.name
        if name == "__version__" and self.name == "scipy":
            return importlib.import_module("scipy").__version__
        if (former := module_named(f"{self.name}.{name}")) is not None:
            return former
        detail = f"There is no {quote(name)} in {self.name} here."
        if names.kind_of(self.name, name) or name.startswith("_"):
            raise invalid_program(f"{detail} Files, plots and raw memory are out of reach.")
        raise raises(AttributeError, detail + suggest(name, self.members))


@functools.cache
def named(name: str) -> Any:
    """What a dotted name in the table stands for."""
    module, rest = names.split(name)
    if not rest:
        return LibraryModule(module)
    kind = names.kind_of(module, rest[0]) if len(rest) == 1 else "function"
    if kind == "exception":
        return exception_named(rest[0])
    if kind == "number":
        number = getattr(importlib.import_module(module), rest[0])
        # A flag of `re` is of a class of its own.
        return int(number) if isinstance(number, int) else number
    # A value is fetched where a program reads it from its module.
    return LibraryObject(name, _TRAITS[str(kind)])


def module_named(name: str) -> Any:
    """None if it is not served. NumPy's modules are not found here."""
    if name.startswith("numpy"):
        return None
    name = names.table().former_modules.get(name, name)
    return named(name) if name in names.table().modules else None
