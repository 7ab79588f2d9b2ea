"""The functions that a program can call: NumPy's surface, kept thin over the ops."""

import importlib
import pkgutil
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorwire.core.dtypes import ALL_DTYPES
from tensorwire.errors import quote, suggest
from tensorwire.frontend import python
from tensorwire.frontend.numpy.classes import MASKED_ARRAY, scalar_class
from tensorwire.frontend.numpy.conversions import DTYPE_ALIASES, as_dtype
from tensorwire.frontend.numpy.library.advice import advice_for
from tensorwire.frontend.numpy.library.long_tail import LIBRARY_MODULES, REASONS, add_long_tail
from tensorwire.frontend.numpy.library.registry import MODULES, namespace
from tensorwire.frontend.numpy.objects import Function, Namespace
from tensorwire.frontend.numpy.refusals import raises
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.python.values.objects import Alias
from tensorwire.request.spelling import suggest_function

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

_CONSTANT_NAMES = """
    e euler_gamma inf nan newaxis pi True_ False_ little_endian __version__
"""
_CONSTANTS: dict[str, Any] = {name: getattr(np, name) for name in _CONSTANT_NAMES.split()}
_CONSTANTS |= {
    "__array_api_version__": "2025.12",
    "typecodes": Namespace("typecodes", np.typecodes),
}
_DTYPES = {name: as_dtype(name, name) for name in (*map(str, ALL_DTYPES), *DTYPE_ALIASES)}
_NAMESPACES = {name: namespace(name) for name in MODULES} | LIBRARY_MODULES
_NAMESPACES["numpy.emath"] = _NAMESPACES["numpy.lib.scimath"]
_TYPES = dict.fromkeys(("ArrayLike", "DTypeLike", "NDArray"), Alias())
_NAMESPACES["numpy.typing"] = Namespace("numpy.typing", _TYPES)
_NAMESPACES["numpy.ma"] = Namespace("numpy.ma", {"MaskedArray": MASKED_ARRAY})
_NAMESPACES["numpy.lib"] = Namespace("numpy.lib", MODULES.setdefault("numpy.lib", {}))

MODULES["numpy"] |= _CONSTANTS | {name: scalar_class(dtype) for name, dtype in _DTYPES.items()}
MODULES["numpy.linalg"]["LinAlgError"] = np.linalg.LinAlgError
for _name, _namespace in _NAMESPACES.items():
    _parent, _, _last = _name.rpartition(".")
    if _parent in MODULES:
        MODULES[_parent][_last] = _namespace
add_long_tail()

# `fft` alone is the function, and has the module's members too.
MODULES["numpy.fft"]["fft"].members = MODULES["numpy.fft"]
# Later ones win.
_BARE_NAMES: dict[str, Any] = {
    **MODULES["numpy.linalg"],
    **MODULES["numpy.fft"],
    **MODULES["numpy"],
    "fft": MODULES["numpy.fft"]["fft"],
    **dict.fromkeys(("np", "numpy", "xp"), namespace("numpy")),
}
# By themselves, these are more likely to be inputs that were left out.
for _name in ("byte", "character", "half", "long", "polynomial", "short", "single", *REASONS):
    if _name != "load":
        _BARE_NAMES.pop(_name, None)
# Python's `random.randint` and NumPy's differ, so the text must say which it means.
del _BARE_NAMES["random"]


def knows(name: str) -> bool:
    return name in _BARE_NAMES or name == "math"


def is_plain_function(name: str) -> bool:
    """Whether it is one that programs seldom name without calling it, as they do `sqrt`."""
    return isinstance(found := _BARE_NAMES.get(name), Function) and not found.members


def look_up(name: str, own_names: Iterable[str]) -> Any:
    """What a name means that the program has not bound."""
    if name == "math":
        return python.standard_module(name)
    if name not in _BARE_NAMES:
        advice = advice_for(name) or suggest(name, own_names) or suggest_function(name, _BARE_NAMES)
        detail = f"{quote(name)} is not an input, a name that is set, or a function."
        raise raises(NameError, detail + (advice or " If it is a tensor, add it to the inputs."))
    return _BARE_NAMES[name]


def module_named(name: str) -> Namespace | None:
    if name not in _NAMESPACES:
        return None
    session().imports_numpy = True
    return _NAMESPACES[name]
