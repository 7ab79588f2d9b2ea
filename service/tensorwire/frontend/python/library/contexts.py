"""`contextlib`."""

from typing import Any

from tensorwire.frontend.python.exceptions import catchable, failure, is_caught_as
from tensorwire.frontend.python.library.functools import update_wrapper, wrapper
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.values.attributes import get_attribute, store_field
from tensorwire.frontend.python.values.classes import is_instance, is_subclass
from tensorwire.frontend.python.values.instances import new_instance, shared_class
from tensorwire.frontend.python.values.objects import call


def _step(manager: Any, method: str, value: Any) -> Any:
    return call(get_attribute(get_attribute(manager, "gen"), method), [value])


def _enter(manager: Any, /) -> Any:
    try:
        return _step(manager, "send", None)
    except Exception as error:
        if not is_caught_as(error, StopIteration):
            raise
    raise failure(RuntimeError, "generator didn't yield")


def _exit(manager: Any, kind: Any, error: Any, traceback: Any, /) -> bool:
    try:
        _step(manager, "send" if error is None else "throw", error)
    except BaseException as raised:
        seen = catchable(raised)
        if seen is None or not (seen is error or isinstance(seen, StopIteration)):
            raise
        return error is not None and seen is not error
    raise failure(RuntimeError, "generator didn't stop")


_FROM_GENERATOR = shared_class("_GeneratorContextManager", __enter__=_enter, __exit__=_exit)


def _context_manager(function: Any, /) -> Any:
    def start(*args: Any, **kwargs: Any) -> Any:
        return new_instance(_FROM_GENERATOR, gen=call(function, args, kwargs))

    return update_wrapper(wrapper(start), function)


def _start_suppressing(manager: Any, /, *classes: Any) -> None:
    store_field(manager, "_exceptions", classes)
    store_field(manager, "guards imports", is_subclass(ModuleNotFoundError, classes))


def _suppresses(manager: Any, kind: Any, error: Any, traceback: Any, /) -> bool:
    return error is not None and is_instance(error, get_attribute(manager, "_exceptions"))


def _hold(manager: Any, /, thing: Any = None) -> None:
    store_field(manager, "thing", thing)


def _held(manager: Any, /) -> Any:
    return get_attribute(manager, "thing")


def _close(manager: Any, /, *error: Any) -> None:
    call(get_attribute(_held(manager), "close"), ())


define_module(
    "contextlib",
    closing=shared_class("closing", __init__=_hold, __enter__=_held, __exit__=_close),
    contextmanager=_context_manager,
    nullcontext=shared_class(
        "nullcontext", __init__=_hold, __enter__=_held, __exit__=lambda *args: None
    ),
    suppress=shared_class(
        "suppress", __init__=_start_suppressing, __enter__=lambda it, /: None, __exit__=_suppresses
    ),
)
