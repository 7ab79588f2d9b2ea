"""`raise`, `try` and `with`.

The last two are written once, as real generators, and serve functions with and without `yield`.
An error that ends the run passes through them, and none of the program runs after it.
"""

import ast
import sys
from collections.abc import Callable, Generator, Sequence
from typing import Any

from tensorwire.frontend.python.compiler.assignments import target
from tensorwire.frontend.python.compiler.builder import Builder, Closure, Slots, compiles
from tensorwire.frontend.python.compiler.scopes import RESULT, RUN
from tensorwire.frontend.python.exceptions import (
    ask,
    catchable,
    failure,
    report_of,
    unwrapped,
)
from tensorwire.frontend.python.run import Run
from tensorwire.frontend.python.values.classes import is_instance
from tensorwire.frontend.python.values.functions import as_exception
from tensorwire.frontend.python.values.instances import Instance
from tensorwire.frontend.python.values.objects import ABSENT, is_foreign, type_name, type_of

Steps = Generator[Any, Any, Any]
# A statement or an expression that may yield on its way to its result.
Resumable = Callable[[Slots], Steps]
BlockCompiler = Callable[[Builder, Sequence[ast.stmt]], Resumable]
_CATCH_IMPORTS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}


def never_yielding(closure: Closure) -> Resumable:
    def steps(frame: Slots) -> Steps:
        return closure(frame)
        yield

    return steps


def _plain_block(builder: Builder, statements: Sequence[ast.stmt]) -> Resumable:
    return never_yielding(builder.block(statements))


def _finish(steps: Steps) -> Any:
    """The result of steps that do not yield."""
    try:
        next(steps)
    except StopIteration as end:
        return end.value
    except RuntimeError as error:
        leaving = unwrapped(error)
    raise leaving


def _being_handled() -> BaseException | None:
    """The innermost of the program's exceptions, and never one of the server's."""
    error = sys.exception()
    report = None if error is None else report_of(error)
    return error if report and not report.ends_run else None


@compiles(ast.Raise)
def _raise(builder: Builder, node: ast.Raise) -> Closure:
    error_of, cause_of = [each and builder.compile(each) for each in (node.exc, node.cause)]

    def throw(frame: Slots) -> None:
        given = error_of(frame) if error_of else _being_handled()
        cause = cause_of(frame) if cause_of else None
        frame[RUN].node = node
        if given is None and not error_of:
            raise failure(RuntimeError, "No active exception to reraise")
        error = as_exception(given)
        if (report := report_of(error)) and report.node is None:
            report.node = node
        if cause_of:
            error.__cause__ = None if cause is None else as_exception(cause)
        raise error

    return throw


def _attempt(
    run: Run, steps: Resumable, frame: Slots, catches_imports: bool = False
) -> Generator[Any, Any, tuple[Any, BaseException | None]]:
    """The signal that a block gives, or the exception from it that the program may see."""
    ask(run.host.before_try)
    run.tries.append(catches_imports)
    try:
        signal = yield from steps(frame)
    except GeneratorExit:
        # The collector closes a dropped generator, at any time and on any thread.
        raise
    except BaseException as error:
        return None, _leave_try(run, error)
    run.tries.pop()
    return signal, None


def _leave_try(run: Run, error: BaseException) -> BaseException:
    run.tries.pop()
    if (seen := catchable(error)) is None:
        raise error
    # A traceback would keep frames alive where no census looks.
    return seen.with_traceback(None)


def _while_handling(error: BaseException, steps: Steps) -> Steps:
    """So that a bare `raise` finds the error, and a new one has it as its context."""
    context = error.__context__
    try:
        raise error
    except BaseException:
        error.__context__ = context
        return (yield from steps)


def _catches_imports(handler: ast.ExceptHandler) -> bool:
    if handler.type is None:
        return True
    return any(getattr(part, "id", "") in _CATCH_IMPORTS for part in ast.walk(handler.type))


def _handling(
    builder: Builder, node: ast.Try, block: BlockCompiler
) -> Callable[[Slots, BaseException], Steps]:
    handlers = [
        (
            each.type,
            each.type and builder.compile(each.type),
            each.name and builder.store(each.name),
            block(builder, each.body),
        )
        for each in node.handlers
    ]

    def handle(frame: Slots, error: BaseException) -> Steps:
        for place, classes_of, store, handler in handlers:
            if classes_of:
                classes = classes_of(frame)
                frame[RUN].node = place
                if not is_instance(error, classes):
                    continue
            if not store:
                return (yield from handler(frame))
            store(frame, error)
            try:
                return (yield from handler(frame))
            finally:
                if type(sys.exception()) is not GeneratorExit:
                    store(frame, ABSENT)
        raise error

    return lambda frame, error: _while_handling(error, handle(frame, error))


def _excepting(builder: Builder, node: ast.Try, block: BlockCompiler) -> Resumable:
    body, otherwise = block(builder, node.body), block(builder, node.orelse)
    has_else, catches_imports = bool(node.orelse), any(map(_catches_imports, node.handlers))
    handle = _handling(builder, node, block)

    def steps(frame: Slots) -> Steps:
        signal, error = yield from _attempt(frame[RUN], body, frame, catches_imports)
        if error is not None:
            return (yield from handle(frame, error))
        return (yield from otherwise(frame)) if has_else and not signal else signal

    return steps


def trying(builder: Builder, node: ast.Try, block: BlockCompiler) -> Resumable:
    body = _excepting(builder, node, block) if node.handlers else block(builder, node.body)
    if not node.finalbody:
        return body
    final = block(builder, node.finalbody)

    def steps(frame: Slots) -> Steps:
        signal, error = yield from _attempt(frame[RUN], body, frame)
        result = frame[RESULT]
        cleanup = final(frame) if error is None else _while_handling(error, final(frame))
        if own_signal := (yield from cleanup):
            return own_signal
        if error is not None:
            raise error
        if signal:
            frame[RESULT] = result
        return signal

    return steps


def enter(manager: Any) -> Any:
    if isinstance(manager, Instance) and manager.has("__enter__") and manager.has("__exit__"):
        return manager.special("__enter__")
    if is_foreign(manager) and hasattr(type(manager), "__enter__"):
        return ask(manager.__enter__)
    detail = f"'{type_name(manager)}' object does not support the context manager protocol"
    raise failure(TypeError, detail)


def _leave(manager: Instance, error: BaseException | None) -> Steps:
    return bool(manager.special("__exit__", None if error is None else type_of(error), error, None))
    yield


def _managed(builder: Builder, item: ast.withitem, body: Resumable) -> Resumable:
    place, manager_of = item.context_expr, builder.compile(item.context_expr)
    store = item.optional_vars and target(builder, item.optional_vars)

    def steps(frame: Slots) -> Steps:
        def within(frame: Slots) -> Steps:
            if store:
                store(frame, entered)
            return (yield from body(frame))

        manager, run = manager_of(frame), frame[RUN]
        run.node = place
        entered = enter(manager)
        if is_foreign(manager):
            # The host's own managers swallow nothing, so this is no `try`.
            return (yield from _within_foreign(manager, within(frame)))
        guards = manager.fields.get("guards imports") is True
        signal, error = yield from _attempt(run, within, frame, guards)
        run.node = place
        if error is None:
            manager.special("__exit__", None, None, None)
        elif not (yield from _while_handling(error, _leave(manager, error))):
            raise error
        return signal

    return steps


def _within_foreign(manager: Any, steps: Steps) -> Steps:
    try:
        signal = yield from steps
    except BaseException as error:
        if type(error) is not GeneratorExit and catchable(error) is not None:
            ask(manager.__exit__, type(error), error, None)
        raise
    ask(manager.__exit__, None, None, None)
    return signal


def managing(builder: Builder, node: ast.With, block: BlockCompiler) -> Resumable:
    steps = block(builder, node.body)
    for item in reversed(node.items):
        steps = _managed(builder, item, steps)
    return steps


@compiles(ast.Try)
def _try(builder: Builder, node: ast.Try) -> Closure:
    if node.finalbody:
        steps = trying(builder, node, _plain_block)
        return lambda frame: _finish(steps(frame))
    body, otherwise = builder.block(node.body), builder.block(node.orelse)
    catches_imports = any(map(_catches_imports, node.handlers))
    handle = _handling(builder, node, _plain_block)

    def attempt(frame: Slots) -> Any:
        """The usual kind, in loops too, needs no generator until something is raised."""
        run = frame[RUN]
        ask(run.host.before_try)
        run.tries.append(catches_imports)
        try:
            signal = body(frame)
        except BaseException as error:
            seen = _leave_try(run, error)
        else:
            run.tries.pop()
            return signal or otherwise(frame)
        return _finish(handle(frame, seen))

    return attempt


@compiles(ast.With)
def _with(builder: Builder, node: ast.With) -> Closure:
    steps = managing(builder, node, _plain_block)
    return lambda frame: _finish(steps(frame))
