"""A program's calls of the real NumPy and SciPy, which a helper process makes for it.

Arguments and results are a program's values. A program that makes such a call has no plan: while
one is traced, the call raises `NotTraceableError`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorwire.frontend.libraries import in_process  # noqa: F401
from tensorwire.frontend.libraries.modules import named, override
from tensorwire.frontend.libraries.objects import LibraryObject, operate
from tensorwire.frontend.numpy.session import session
from tensorwire.library_host import names

__all__ = [
    "LibraryObject",
    "attribute",
    "call",
    "call_method",
    "is_allowed",
    "named",
    "names_in",
    "override",
]

Keywords = Mapping[str, Any] | None


def call(name: str, args: Sequence[Any], kwargs: Keywords = None) -> Any:
    """`name` is in the table, or is a member of something there, as `numpy.add.at` is."""
    return session().libraries.request("name", name, args, kwargs or {})


def call_method(holder: Any, name: str, args: Sequence[Any], kwargs: Keywords = None) -> Any:
    return session().libraries.request("method", name, [holder, *args], kwargs or {})


def attribute(holder: Any, name: str) -> Any:
    return operate("copied attribute", holder, name)


def is_allowed(name: str) -> bool:
    module, rest = names.split(name)
    return bool(module) and (not rest or names.kind_of(module, rest[0]) not in (None, "left out"))


def names_in(module: str) -> list[str]:
    return [name for name, kind in names.table().modules[module].items() if kind != "left out"]
