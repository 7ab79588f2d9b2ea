"""Calls NumPy's or SciPy's own function in this process, where a helper would take far longer.

Nothing can interrupt such a call, so its caller must know what it costs. The function must change
nothing and wrap no integer. If it raises, warns or gives a view of an argument, the call is left to
the helper, which meets the same trouble, and treats it as it does all others.
"""

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array, quietly
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.tracer import NotTraceableError

# For `job.expect`, whose work is in operations on vectors.
_WORK_PER_NANOSECOND = 10
ABOUT_ARGUMENTS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
_IS_IN_CALL = ContextVar("is_in_quick_call", default=False)


class _WhileInCall(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _IS_IN_CALL.get()


class _QuickCallWarning(Warning, metaclass=_WhileInCall):
    """Any warning from within a quick call, and no other. All threads share Python's filters."""


def _warnings_raise() -> bool:
    return bool(warnings.filters) and warnings.filters[0][2] is _QuickCallWarning


def _strictly(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """It runs in a context of its own."""
    _IS_IN_CALL.set(True)
    if not _warnings_raise():
        warnings.simplefilter("error", _QuickCallWarning)
    result = function(*args, **kwargs)
    # Another thread may have changed the filters meanwhile.
    return result if _warnings_raise() else NotImplemented


def eager_tracer(name: str) -> EagerTracer:
    """A program that calls a library has no plan."""
    if not (eager := session().eager):
        raise NotTraceableError(f"it calls {name}")
    return eager


def as_real(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(as_real, value))
    return value.as_python() if isinstance(value, Tensor) else value


def _arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif type(value) in (list, tuple, dict):
        for each in value.values() if type(value) is dict else value:
            yield from _arrays_in(each)


def _adopted(eager: EagerTracer, made: Any) -> Any:
    if type(made) is tuple:
        return tuple([_adopted(eager, each) for each in made])
    if type(made) is dict:
        return {key: _adopted(eager, each) for key, each in made.items()}
    if isinstance(made, np.generic):
        return new_result(eager.adopt(np.asarray(made)), True)
    if not isinstance(made, np.ndarray):
        return made
    is_dense = made.flags.c_contiguous
    return new_array(eager.adopt(made if is_dense else eager.runner.copy(made)), is_dense)


def call_in_process(
    eager: EagerTracer,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    nanoseconds: float,
    nbytes: int,
) -> Any:
    """The bounds are for the worst case. `NotImplemented` leaves the call to the helper."""
    current = session()
    if current.raises_float_errors:
        return NotImplemented
    eager.job.expect(nanoseconds * _WORK_PER_NANOSECOND, 0)
    given, named = [*map(as_real, args)], {key: as_real(x) for key, x in kwargs.items()}
    try:
        eager.runner.claim(nbytes)
    except TensorwireError as error:
        if error.code != "LIMIT_EXCEEDED":
            raise
        # A helper is charged only for what it takes.
        return NotImplemented
    current.count_step()
    current.poll()
    try:
        made = quietly(_strictly, function, given, named)
    except (*ABOUT_ARGUMENTS, Warning):
        return NotImplemented
    pairs = itertools.product(_arrays_in(made), _arrays_in((given, named)))
    return NotImplemented if any(np.may_share_memory(*x) for x in pairs) else _adopted(eager, made)
