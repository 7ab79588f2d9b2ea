"""The functions that a program can call: NumPy's surface, kept thin over the ops."""

import importlib
import math
import pkgutil
from collections.abc import Iterable
from typing import Any

from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, FLOAT64, INT64
from tensorwire.errors import quote, suggest
from tensorwire.frontend.numpy.library.advice import advice_for
from tensorwire.frontend.numpy.library.registry import MODULES, namespace
from tensorwire.frontend.numpy.objects import Namespace
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.ops.spelling import suggest_function

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

_CONSTANTS = {"e": math.e, "pi": math.pi, "inf": math.inf, "nan": math.nan}
MODULES["math"] |= _CONSTANTS | {"tau": math.tau}
MODULES["numpy"] |= _CONSTANTS | {name: dtype for dtype, name in DTYPE_NAMES.items()}
MODULES["numpy"] |= {"bool_": BOOL, "intp": INT64, "int_": INT64, "double": FLOAT64}
MODULES["numpy"] |= {"linalg": namespace("numpy.linalg"), "fft": namespace("numpy.fft")}
MODULES["numpy"] |= {"newaxis": None, "__array_api_version__": "2025.12"}
_STRIDE_TRICKS = {"sliding_window_view": MODULES["numpy"]["sliding_window_view"]}
MODULES["numpy.lib.stride_tricks"] = _STRIDE_TRICKS
MODULES["numpy"]["lib"] = Namespace(
    "numpy.lib", {"stride_tricks": namespace("numpy.lib.stride_tricks")}
)

# `fft` alone is the function, and has the module's members too.
MODULES["numpy.fft"]["fft"].members = MODULES["numpy.fft"]
# Later ones win.
_BARE_NAMES: dict[str, Any] = {
    **MODULES["numpy.linalg"],
    **MODULES["numpy.fft"],
    **MODULES["numpy"],
    "fft": MODULES["numpy.fft"]["fft"],
    **MODULES["builtins"],
    **dict.fromkeys(("np", "numpy", "xp"), namespace("numpy")),
    "math": namespace("math"),
}


def knows(name: str) -> bool:
    return name in _BARE_NAMES


def look_up(name: str, own_names: Iterable[str]) -> Any:
    """What a name means that the program has not bound."""
    if name not in _BARE_NAMES:
        advice = advice_for(name) or suggest(name, own_names) or suggest_function(name, _BARE_NAMES)
        detail = f"{quote(name)} is not an input, a name that is set, or a function."
        raise invalid_program(detail + (advice or " If it is a tensor, add it to the inputs."))
    return _BARE_NAMES[name]


def module_named(name: str) -> Namespace:
    if name not in MODULES or name == "builtins":
        advice = advice_for(name.partition(".")[0])
        raise invalid_program(f"Only numpy and math can be imported, not {quote(name)}.{advice}")
    return namespace(name)
