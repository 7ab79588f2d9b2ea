"""The table of allowed names. `survey.py` writes it, so that it can be read without SciPy."""

import functools
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import orjson

TABLE_FILE = Path(__file__).with_name("names.json")
# A number is read in the server's own process, and a value is fetched from the helper.
Kind: TypeAlias = Literal[
    "module", "function", "class", "exception", "object", "number", "value", "left out"
]


class Table(NamedTuple):
    modules: dict[str, dict[str, Kind]]
    # Names of modules that older code imports, each with the module that has its names now.
    former_modules: dict[str, str]
    # By the plain name of each exception or warning, those of its bases.
    exceptions: dict[str, list[str]]
    # The methods and properties of the libraries' classes.
    attributes: frozenset[str]


@functools.cache
def table() -> Table:
    listed = orjson.loads(TABLE_FILE.read_bytes())
    modules = {
        module: {name: kind for kind, lines in kinds.items() for name in " ".join(lines).split()}
        for module, kinds in listed["modules"].items()
    }
    attributes = frozenset(" ".join(listed["attributes"]).split())
    return Table(modules, listed["former_modules"], listed["exceptions"], attributes)


@functools.lru_cache(256)
def split(dotted: str) -> tuple[str, list[str]]:
    """The longest module that a name starts with, and the rest of the name."""
    modules, parts = table().modules, dotted.split(".")
    length = max(n for n in range(len(parts) + 1) if not n or ".".join(parts[:n]) in modules)
    return ".".join(parts[:length]), parts[length:]


def kind_of(module: str, name: str) -> Kind | None:
    return table().modules.get(module, {}).get(name)
