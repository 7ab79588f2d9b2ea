"""Calls of NumPy's own functions that are too quick to be worth a helper process."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tensorwire.core.arrays import quietly
from tensorwire.core.dtypes import is_text
from tensorwire.frontend import libraries
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_result
from tensorwire.ir.tracer import NotTraceableError

# Nothing can interrupt such a call, and on this many elements it takes a fraction of a second.
_MOST_ELEMENTS = 1 << 24
# With NumPy's temporary arrays.
_BYTES_PER_ELEMENT = 32


def _real(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_real, value))
    return value.as_python() if isinstance(value, Tensor) else value


def _tensors_in(args: tuple[Any, ...]) -> Iterator[Tensor]:
    for each in args:
        if isinstance(each, tuple):
            yield from _tensors_in(each)
        elif isinstance(each, Tensor):
            yield each


def _is_unusual(x: Tensor) -> bool:
    """NumPy would cut text short, and may walk the other axes of what is empty."""
    return is_text(x.dtype) or math.prod(filter(None, x.shape)) > 8 * _MOST_ELEMENTS


def _result(made: Any) -> Any:
    if isinstance(made, tuple):
        return tuple(map(_result, made))
    eager: Any = session().eager
    array = np.asarray(made)
    return new_result(eager.adopt(np.asarray(array, order="C")), array.flags.c_contiguous)


def call_quickly(name: str, elements: int, /, *args: Any, **kwargs: Any) -> Any:
    """`elements` bounds the call's time and memory. Its arguments are tensors and plain values.

    The function must change nothing, give new arrays, warn of nothing and wrap no integer.
    """
    if not (eager := session().eager):
        raise NotTraceableError(f"it calls {name}")
    is_usual = not (session().raises_float_errors or any(map(_is_unusual, _tensors_in(args))))
    if elements <= _MOST_ELEMENTS and is_usual:
        given, named = [*map(_real, args)], {key: _real(x) for key, x in kwargs.items()}
        eager.runner.claim(_BYTES_PER_ELEMENT * elements)
        session().count_step()
        session().poll()
        try:
            return _result(quietly(lambda: operator.attrgetter(name)(np)(*given, **named)))
        except (ArithmeticError, LookupError, TypeError, ValueError):
            # The helper fails in the same way, and words the error as it does all others.
            pass
    return libraries.call(f"numpy.{name}", args, kwargs)
