"""The functions that a program can call: NumPy's surface, kept thin over the ops."""

import importlib
import math
import pkgutil
from collections.abc import Iterable
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, FLOAT64, INT64
from tensorwire.errors import quote, suggest
from tensorwire.frontend import python
from tensorwire.frontend.numpy.classes import scalar_class
from tensorwire.frontend.numpy.library.advice import advice_for
from tensorwire.frontend.numpy.library.registry import MODULES, namespace
from tensorwire.frontend.numpy.objects import Namespace
from tensorwire.frontend.numpy.refusals import raises
from tensorwire.frontend.numpy.session import session
from tensorwire.request.spelling import suggest_function

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

_CONSTANTS = {"e": math.e, "pi": math.pi, "inf": math.inf, "nan": math.nan}
_ALIASES = {"bool_": BOOL, "intp": INT64, "int_": INT64, "double": FLOAT64}
_DTYPES = {name: dtype for dtype, name in DTYPE_NAMES.items()} | _ALIASES
MODULES["numpy"] |= _CONSTANTS | {name: scalar_class(dtype) for name, dtype in _DTYPES.items()}
MODULES["numpy"] |= {"linalg": namespace("numpy.linalg"), "fft": namespace("numpy.fft")}
MODULES["numpy"] |= {"newaxis": None, "__array_api_version__": "2025.12"}
_STRIDE_TRICKS = {"sliding_window_view": MODULES["numpy"]["sliding_window_view"]}
MODULES["numpy.lib.stride_tricks"] = _STRIDE_TRICKS
MODULES["numpy"]["lib"] = Namespace(
    "numpy.lib", {"stride_tricks": namespace("numpy.lib.stride_tricks")}
)

_NAMESPACES = {name: namespace(name) for name in MODULES}
MODULES["numpy.linalg"]["LinAlgError"] = np.linalg.LinAlgError
MODULES["numpy"]["exceptions"] = Namespace(
    "numpy.exceptions", {"AxisError": np.exceptions.AxisError}
)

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


# Python's `random.randint` and NumPy's differ, so the text must say which it means.
del _BARE_NAMES["random"]


def knows(name: str) -> bool:
    return name in _BARE_NAMES or name == "math"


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
    if name not in MODULES:
        return None
    session().imports_numpy = True
    return _NAMESPACES[name]
