"""The modules of Python's own that are here. All runs share them, so none can be changed."""

import inspect
from typing import Any

from tensorwire.errors import quote, suggest
from tensorwire.frontend.python.values.objects import Builtin, Missing, Own, Property, call


class Module(Own):
    __slots__ = ("members", "name")
    kind_name = "module"

    def __init__(self, name: str, /, **members: Any) -> None:
        """Each real function among the members becomes a builtin."""
        self.name = name
        self.members = {
            key: Builtin(key, each) if inspect.isroutine(each) else each
            for key, each in members.items()
        }

    def public_names(self) -> dict[str, Any]:
        return {name: self.attribute(name) for name in self.members}

    def attribute(self, name: str) -> Any:
        if name in self.members or name == "__name__":
            member = self.members.get(name, self.name)
            # Each run has its own.
            return call(member.getter, ()) if type(member) is Property else member
        advice = suggest(name, self.members)
        return Missing(f"There is no {quote(name)} in {self.name} here.{advice}")

    def __repr__(self) -> str:
        return f"<module '{self.name}'>"


_MODULES: dict[str, Module] = {}
_PACKAGES: dict[str, Missing] = {}


def define_module(name: str, /, **members: Any) -> Module:
    module = _MODULES[name] = Module(name, **members)
    return module


def define_package(name: str, stand_in: Missing) -> None:
    """One value stands for the package and for every module within it."""
    _PACKAGES[name] = stand_in


def standard_module(name: str) -> Any:
    """None if it is not here."""
    return _MODULES.get(name) or _PACKAGES.get(name, _PACKAGES.get(name.partition(".")[0]))
