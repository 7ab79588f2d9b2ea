"""What a program can do with an object of the libraries, other than call it."""

import collections.abc
import copy
import inspect
import itertools
import math
import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.library_host import access
from tensorwire.library_host.wire import METHOD

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
_OTHERS = "eq ne lt le gt ge neg pos invert abs index contains getitem setitem delitem"
_IN_PLACE = [f"i{name}" for name in _ARITHMETIC.split()]
ARITHMETIC = frozenset([*_ARITHMETIC.split(), *_IN_PLACE, "neg", "abs"])
# After these, any array that the object shares with the program may have changed.
CHANGING = frozenset([*_IN_PLACE, "setitem", "delitem", "set attribute"])
# The arrays that these give may be part of the object.
SHARING = frozenset(["attribute", "getitem"])


def _attribute(holder: Any, name: str) -> Any:
    value = access.attribute_of(holder, name)
    is_bound = inspect.isroutine(value) and getattr(value, "__self__", None) is holder
    return METHOD if is_bound else value


def _ancestry(value: Any, of_class: bool) -> list[str]:
    classes = (value if of_class else type(value)).__mro__
    return [f"{cls.__module__}.{cls.__name__}" for cls in classes]


def _is_abstractly(value: Any, name: str) -> bool:
    return isinstance(value, getattr(numbers, name, None) or getattr(collections.abc, name))


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    """Those of a result, such as `minimize`'s, that can be outputs."""
    numeric = int | float | complex | np.ndarray | np.number | np.bool_
    return {key: value for key, value in record.items() if isinstance(value, numeric)}


def _as_array(value: Any) -> Any:
    """A masked element is not known, and the number beneath it means nothing."""
    if np.ma.is_masked(value):
        return np.ma.filled(value.astype(np.result_type(value, 0.0)), np.nan)
    return np.asarray(value)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, f"__{name}__") for name in (*ARITHMETIC, *_OTHERS.split())},
    **{each.__name__: each for each in (bool, int, float, complex, round, divmod, len, hash)},
    **{each.__name__: each for each in (str, repr, format, type, isinstance, issubclass, list)},
    **{each.__name__: each for each in (math.ceil, math.floor, math.trunc)},
    "ancestry": _ancestry,
    "as array": _as_array,
    "attribute": _attribute,
    "copied attribute": access.attribute_of,
    "copy": copy.copy,
    "deep copy": copy.deepcopy,
    "enter": lambda manager: manager.__enter__(),
    "exit": lambda manager: manager.__exit__(None, None, None),
    "fields": _fields,
    "is": operator.is_,
    "is abstractly": _is_abstractly,
    "iter": iter,
    "next": lambda iterator: list(itertools.islice(iterator, 1)),
    "set attribute": access.set_attribute,
    "value": lambda value: value,
}
