"""Calls of NumPy's own functions that are too quick to be worth a helper process."""

import operator
from typing import Any

import numpy as np

from tensorwire.core.arrays import quietly
from tensorwire.frontend import libraries
from tensorwire.frontend.numpy.promotion import is_text_tensor
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_result
from tensorwire.ir.tracer import NotTraceableError

# Nothing can interrupt such a call, and on this many elements it takes a fraction of a second.
_MOST_ELEMENTS = 1 << 24
# With NumPy's temporary arrays.
_BYTES_PER_ELEMENT = 48


def _real(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_real, value))
    return value.as_python() if isinstance(value, Tensor) else value


def _has_text(args: tuple[Any, ...]) -> bool:
    return any(
        _has_text(each) if isinstance(each, tuple) else is_text_tensor(each) for each in args
    )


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
    if elements <= _MOST_ELEMENTS and not (session().raises_float_errors or _has_text(args)):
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
