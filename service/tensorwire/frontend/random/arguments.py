"""A program's values as the real arguments of a draw, and its results as a program's values."""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core.dtypes import FLOAT64, is_float
from tensorwire.core.shapes import Shape, check_shape
from tensorwire.frontend import python
from tensorwire.frontend.numpy.conversions import as_dtype, as_integers, as_tensor, converted
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor

_FLAGS = frozenset({"endpoint", "output", "replace", "shuffle"})
_WORDS = frozenset({"check_valid", "method"})
_LONGEST_WORD = 32


@functools.cache
def _signature_of(kind: Any, name: str) -> inspect.Signature:
    """Of a method of one of NumPy's classes, without its `self`."""
    signature = inspect.signature(getattr(kind, name))
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    return signature.replace(parameters=parameters)


signature_of: Callable[[Any, str], inspect.Signature] = _signature_of


def by_name(real: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        return signature_of(type(real), name).bind(*args, **kwargs).arguments
    except TypeError as error:
        raise python.failure(TypeError, f"{name}(): {error}") from None


def as_shape(size: Any) -> Shape | None:
    if size is None:
        return None
    if isinstance(size, float):
        raise python.failure(TypeError, "size must be an integer, or a sequence of them")
    shape = as_integers(size, "size")
    if min(shape, default=0) < 0:
        raise python.failure(ValueError, "negative dimensions are not allowed")
    return check_shape(shape)


def as_numbers(value: Any) -> Any:
    """A number, None, or a real array that must not be written."""
    if value is None or type(value) in (int, float, bool):
        return value
    tensor = as_tensor(value)
    if is_float(tensor.dtype) and tensor.dtype != FLOAT64 and tensor.dtype.kind != "f":
        tensor = converted(tensor, FLOAT64)
    return tensor.array()


def as_argument(name: str, value: Any) -> Any:
    if name == "size":
        return as_shape(value)
    if name == "dtype":
        # `int` and `bool` ask for Python's own scalars.
        return value if value is int or value is bool else as_dtype(value, "dtype")
    if name in _FLAGS:
        return bool(value)
    if name in _WORDS:
        if not isinstance(value, str):
            raise invalid_program(f"{name} must be a string.")
        return value[:_LONGEST_WORD]
    return value and operator.index(value) if name == "axis" else as_numbers(value)


def real_arguments(given: dict[str, Any]) -> dict[str, Any]:
    return {name: as_argument(name, value) for name, value in given.items()}


def count_of(shape: Shape | None) -> int:
    return math.prod(shape or ())


def as_result(value: Any) -> Any:
    """The arrays within it must be new."""
    if type(value) is np.ndarray:
        return Tensor.of(value if value.flags.c_contiguous else value.copy())
    if type(value) is dict:
        return {name: as_result(each) for name, each in value.items()}
    return tuple(map(as_result, value)) if type(value) is tuple else value
