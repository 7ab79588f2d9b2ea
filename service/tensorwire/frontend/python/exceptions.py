"""Which errors a program may catch. Its exceptions are real ones, each with a `Report`."""

import builtins
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tensorwire.errors import TensorwireError
from tensorwire.frontend.python.census import Counted
from tensorwire.frontend.python.host import Node
from tensorwire.frontend.python.run import current

_NAMES = """
    ArithmeticError AssertionError AttributeError BaseException BufferError BytesWarning
    ConnectionError DeprecationWarning EOFError EnvironmentError Exception FileExistsError
    FileNotFoundError FloatingPointError FutureWarning IOError ImportError
    ImportWarning IndexError KeyError KeyboardInterrupt LookupError MemoryError
    ModuleNotFoundError NameError NotImplementedError OSError OverflowError
    PendingDeprecationWarning PermissionError RecursionError ReferenceError ResourceWarning
    RuntimeError RuntimeWarning StopIteration SyntaxError SyntaxWarning SystemError SystemExit
    TimeoutError TypeError UnboundLocalError UnicodeDecodeError UnicodeEncodeError UnicodeError
    UnicodeWarning UserWarning ValueError Warning ZeroDivisionError
"""
EXCEPTIONS: dict[str, type] = {name: getattr(builtins, name) for name in _NAMES.split()}
# A program's `GeneratorExit`. The real one is left to the collector, and no program sees it.
Closing = EXCEPTIONS["GeneratorExit"] = type("GeneratorExit", (BaseException,), {})
# What Python's own operations raise about their operands.
_ABOUT_OPERANDS = {
    AttributeError, IndexError, KeyError, OverflowError, RuntimeError, StopIteration, TypeError,
    UnicodeDecodeError, UnicodeEncodeError, ValueError, ZeroDivisionError,
}  # fmt: skip
_REPORT = "program_report"
_STANDS_FOR = "python_exception"


@dataclass(slots=True)
class Report(Counted):
    """Where an exception comes from."""

    # None until it is raised.
    node: Node | None
    # Whether the program made it.
    is_own: bool = False
    ends_run: bool = False
    # What the request fails with, if nothing catches it.
    refusal: TensorwireError | None = None
    # The attributes that the program gave it.
    fields: dict[str, Any] = field(default_factory=dict)


def report_of(error: BaseException) -> Report | None:
    return vars(error).get(_REPORT)


def with_report(error: BaseException, report: Report) -> BaseException:
    vars(error)[_REPORT] = report
    return error


def failure(kind: type[BaseException], *args: Any) -> BaseException:
    """An error of the language, which a program may catch."""
    return with_report(kind(*args), Report(current().node))


def stands_for(error: TensorwireError, kind: type[BaseException]) -> TensorwireError:
    """Let a program catch a refusal as the exception that Python would raise."""
    vars(error)[_STANDS_FOR] = kind
    return error


def exception_of(error: TensorwireError) -> type[BaseException] | None:
    return vars(error).get(_STANDS_FOR)


def unwrapped(error: BaseException) -> BaseException:
    """Undo what the interpreter's own generators do to a `StopIteration` that leaves them."""
    if type(error) is RuntimeError and isinstance(error.__cause__, StopIteration):
        return error if report_of(error) else error.__cause__
    return error


def catchable(error: BaseException) -> BaseException | None:
    """The exception that the program sees, or None if this error ends the run."""
    run, error = current(), unwrapped(error)
    if run.ended:
        return None
    if report := report_of(error):
        return None if report.ends_run else error
    if isinstance(error, TensorwireError) and (kind := exception_of(error)):
        return with_report(kind(error.detail), Report(run.node, refusal=error))
    return with_report(error, Report(run.node)) if type(error) in _ABOUT_OPERANDS else None


def ask(request: Callable[..., Any], *args: Any) -> Any:
    """Call the host. Even a `ValueError` of its own is not the program's to catch."""
    try:
        return request(*args)
    except TensorwireError as error:
        raise catchable(error) or error from None
    except Exception as error:
        if type(error) in _ABOUT_OPERANDS and not report_of(error):
            with_report(error, Report(current().node, ends_run=True))
        raise


def is_caught_as(error: BaseException, kind: type[BaseException]) -> bool:
    return isinstance(catchable(error), kind)


def for_host(action: Callable[..., Any], *args: Any) -> Any:
    """Do something that native code asked for, so that its errors stay the program's."""
    run = current()
    if run.ended:
        raise run.ended
    node = run.node
    try:
        result = action(*args)
    except Exception as error:
        catchable(error)
        raise
    run.node = node
    return result
