"""`sys` and `os`, as far as they tell nothing of the server. The environment starts empty."""

import sys
from typing import Any

from tensorwire.frontend.python.library.messages import STREAM
from tensorwire.frontend.python.library.modules import Module, define_module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.functions import MAX_CALL_DEPTH
from tensorwire.frontend.python.values.hashing import checked_key
from tensorwire.frontend.python.values.objects import BUILTINS, Builtin, Missing, Property, call

_FLOAT_FACTS = "dig epsilon mant_dig max max_10_exp max_exp min min_10_exp min_exp radix"


def _exit(*status: Any) -> None:
    raise call(SystemExit, status)


def _empty_environment() -> dict[Any, Any]:
    return {}


def _environment() -> dict[Any, Any]:
    return current().state(_empty_environment)


def _first_modules() -> dict[Any, Any]:
    return {"__main__": Missing("The program is no module here; use its names directly.")}


def imported_modules() -> dict[Any, Any]:
    """`sys.modules`, which has only what this run has imported."""
    return current().state(_first_modules)


_FLOAT_INFO = {name: getattr(sys.float_info, name) for name in _FLOAT_FACTS.split()}
define_module(
    "sys",
    byteorder=sys.byteorder,
    exit=_exit,
    flags=Module("sys.flags", optimize=0),
    float_info=Module("sys.float_info", **_FLOAT_INFO),
    getrecursionlimit=lambda: MAX_CALL_DEPTH,
    implementation=Module("sys.implementation", name=sys.implementation.name),
    maxsize=sys.maxsize,
    modules=Property(Builtin("modules", imported_modules)),
    platform=sys.platform,
    setrecursionlimit=lambda limit, /: None,
    stderr=STREAM,
    stdout=STREAM,
    version=".".join(map(str, sys.version_info[:3])),
    version_info=tuple(sys.version_info),
)
define_module("builtins").members = BUILTINS
define_module(
    "os",
    environ=Property(Builtin("environ", _environment)),
    getenv=lambda key, default=None: _environment().get(checked_key(key), default),
)
