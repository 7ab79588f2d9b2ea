"""What a program may reach in its helper: names in the table, and objects of the libraries."""

import functools
import importlib
import inspect
import sys
import types
from typing import Any

import numpy as np

from tensorwire.library_host import names

_PACKAGES = ("numpy", "scipy", "decimal", "fractions", "re", "statistics")
_NOT_SERVED = (
    "re.",
    *("numpy._core._internal", "numpy.ctypeslib", "numpy.f2py", "numpy.testing"),
    *("numpy.lib._datasource", "numpy.lib._iotools", "numpy.lib._npyio_impl"),
    *("scipy._lib._ccallback", "scipy._lib.array_api", "scipy._lib.cobyqa", "scipy._lib.pyprima"),
    *("scipy._lib._docscrape", "scipy._lib._testutils", "scipy.optimize._highspy"),
)
# Extension types that name no package.
_LOOSE_CLASSES = ("SuperLU",)
# Of arrays and NumPy's scalars, and of the matrices and masked arrays that SciPy may give.
_ARRAY_ATTRIBUTES = """
    A A1 H I T all any argmax argmin argpartition argsort as_integer_ratio astype bit_count
    byteswap choose clip compress compressed conj conjugate copy count cumprod cumsum data
    denominator diagonal dot dtype fill filled flatten getA getA1 getH getI getT hex imag is_integer
    item itemsize mT mask max mean min nbytes ndim nonzero numerator partition prod ptp put ravel
    real repeat reshape round searchsorted shape size sort squeeze std sum swapaxes take tobytes
    tolist trace transpose var view
"""
ARRAY_ATTRIBUTES = frozenset(_ARRAY_ATTRIBUTES.split())
_HARMLESS = ("__name__", "__call__", "__len__", "__iter__", "__getitem__", "_asdict", "_fields")


class RefusalError(BaseException):
    """Its arguments are an error's code and detail. No library's `except Exception` catches it."""


def not_here(what: str) -> RefusalError:
    return RefusalError("INVALID_PROGRAM", f"{what} is not available here.")


def is_of_library(definition: Any) -> bool:
    """Of a class or a function."""
    module = str(getattr(definition, "__module__", ""))
    if module.partition(".")[0] in _PACKAGES:
        return not module.startswith(_NOT_SERVED)
    return isinstance(definition, type) and definition.__name__ in _LOOSE_CLASSES


def may_be_held(value: Any) -> bool:
    """Whether a program may have a handle on it."""
    if isinstance(value, type):
        return is_of_library(value) and not issubclass(value, np.ndarray)
    if inspect.isroutine(value):
        return is_of_library(value) or is_of_library(type(getattr(value, "__self__", value)))
    return is_of_library(type(value))


def may_be_called(value: Any) -> bool:
    """A class is reached by `type` too, and only a listed one may make objects."""
    return not isinstance(value, type) or _is_made_for_use(value) or _is_listed(value)


def _is_made_for_use(value: type) -> bool:
    """`stats.make_distribution` gives classes."""
    return value.__qualname__.startswith("_make_distribution")


@functools.cache
def _is_listed(value: type) -> bool:
    return any(
        kinds.get(value.__name__) == "class"
        and getattr(sys.modules.get(module), value.__name__, None) is value
        for module, kinds in names.table().modules.items()
    )


def check_attribute(holder: Any, name: str) -> None:
    """One that is not there is left for Python to refuse, so that `hasattr` works."""
    if isinstance(holder, np.ndarray | np.generic):
        is_allowed = name in ARRAY_ATTRIBUTES and not (name == "tobytes" and holder.dtype.hasobject)
    else:
        is_field = name in getattr(holder, "_fields", ()) or not hasattr(type(holder), name)
        is_field &= not (isinstance(holder, type) or name.startswith("_"))
        is_allowed = is_field or name in names.table().attributes
    if not (is_allowed or name in _HARMLESS) and hasattr(holder, name):
        raise not_here(f"The attribute {name[:48]!r} of a {type(holder).__name__}")


def attribute_of(holder: Any, name: str) -> Any:
    check_attribute(holder, name)
    value = getattr(holder, name)
    # The rules for a call go by the function, so it must not pass under another name.
    return holder if name == "__call__" and type(value) is types.MethodWrapperType else value


def set_attribute(holder: Any, name: str, value: Any) -> None:
    check_attribute(holder, name)
    if isinstance(holder, type | np.ndarray) or name.startswith("_") or name == "shapes":
        raise not_here(f"Assigning to {name[:48]!r} of a {type(holder).__name__}")
    setattr(holder, name, value)


def _field_of(result: dict[str, Any], name: str) -> Any:
    if name.startswith("__") or name not in result:
        raise AttributeError(name)
    return result[name]


def _hide_special_keys() -> None:
    """SciPy's results show any key as an attribute, and NumPy follows the pointer in one that is
    named `__array_interface__`."""
    if module := sys.modules.get("scipy._lib._util"):
        module._RichResult.__getattr__ = _field_of


@functools.cache
def find(dotted: str) -> Any:
    module, (name, *members) = names.split(dotted)
    if names.kind_of(module, name) in (None, "left out", "module"):
        raise not_here(dotted[:100])
    value = getattr(importlib.import_module(module), name)
    if module.startswith("scipy"):
        _hide_special_keys()
    for member in members:
        value = attribute_of(value, member)
    return value
