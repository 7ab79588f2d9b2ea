"""Calls of NumPy's own functions that are too quick to be worth a helper process."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorwire.core.dtypes import is_text
from tensorwire.frontend import libraries
from tensorwire.frontend.libraries.quick_calls import call_in_process, eager_tracer
from tensorwire.frontend.numpy.tensors import Tensor

# Nothing can interrupt such a call, and on this many elements it takes a fraction of a second.
_MOST_ELEMENTS = 1 << 24
_NANOSECONDS_PER_ELEMENT = 10
# With NumPy's temporary arrays.
_BYTES_PER_ELEMENT = 32


def _tensors_in(args: tuple[Any, ...]) -> Iterator[Tensor]:
    for each in args:
        if isinstance(each, tuple):
            yield from _tensors_in(each)
        elif isinstance(each, Tensor):
            yield each


def _is_unusual(x: Tensor) -> bool:
    """NumPy would cut text short, and may walk the other axes of what is empty."""
    return is_text(x.dtype) or math.prod(filter(None, x.shape)) > 8 * _MOST_ELEMENTS


def call_quickly(name: str, elements: int, /, *args: Any, **kwargs: Any) -> Any:
    """`elements` bounds the call's time and memory. Its arguments are tensors and plain values."""
    eager, result = eager_tracer(name), NotImplemented
    if elements <= _MOST_ELEMENTS and not any(map(_is_unusual, _tensors_in(args))):
        bounds = _NANOSECONDS_PER_ELEMENT * elements, _BYTES_PER_ELEMENT * elements
        result = call_in_process(eager, operator.attrgetter(name)(np), args, kwargs, *bounds)
    return libraries.call(f"numpy.{name}", args, kwargs) if result is NotImplemented else result
