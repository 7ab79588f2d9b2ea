"""A program, from its text to its result or its error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorwire.core.lru import LruCache
from tensorwire.errors import TensorwireError, quote

# These two register the rules that nothing else imports.
from tensorwire.frontend.python.compiler import definitions, imports  # noqa: F401
from tensorwire.frontend.python.compiler.builder import Builder, Closure
from tensorwire.frontend.python.compiler.scopes import RESULT, Scope
from tensorwire.frontend.python.exceptions import catchable, report_of, unwrapped
from tensorwire.frontend.python.library import catalog  # noqa: F401
from tensorwire.frontend.python.run import CURRENT, Run
from tensorwire.frontend.python.source import Blame, Source, too_large
from tensorwire.frontend.python.values.attributes import advice_on
from tensorwire.frontend.python.values.functions import MAX_CALL_DEPTH
from tensorwire.frontend.python.values.objects import Missing, type_name
from tensorwire.frontend.python.values.text import as_text, message_of

# A program's call is this many real ones, if it stands within a few blocks and expressions.
_FRAMES_PER_CALL = 30
_NEW_BYTES, _RETURNING_BYTES, _MOST_HASHES = 2 << 20, 30 << 20, 2048
# Of the tree and the closures, as measured on numeric code.
_BYTES_PER_CHARACTER = 200
_LONGEST_MESSAGE = 500
_ROOM_WORDS = 1 << 16
_CODES: dict[type, str] = {
    ZeroDivisionError: "DIVISION_BY_ZERO",
    IndexError: "INDEX_OUT_OF_RANGE",
    OverflowError: "NUMERIC_OVERFLOW",
}

sys.setrecursionlimit(max(sys.getrecursionlimit(), MAX_CALL_DEPTH * _FRAMES_PER_CALL))


def _said(error: BaseException) -> str:
    try:
        text = as_text(error)
    except Exception as inner:
        # The exception's own `__str__` has failed.
        if catchable(inner) is None:
            raise
        text = ""
    return text[:_LONGEST_MESSAGE].encode(errors="replace").decode()


def _refusal(run: Run, error: BaseException) -> TensorwireError | None:
    """What the request fails with, or None if the error is the host's own."""
    if isinstance(error, RecursionError | MemoryError) and not report_of(error):
        detail = "The program's calls, expressions or values are nested too deeply or too large."
        return too_large(detail, MAX_CALL_DEPTH)
    if isinstance(error, TensorwireError):
        return error
    if catchable(error) is None or not (report := report_of(error)):
        return None
    run.node = report.node or run.node
    if report.refusal:
        return report.refusal
    name = type_name(error)[:100]
    if report.is_own:
        message = _said(error)
        detail = f"The program raised {name}" + (f": {quote(message, 200)}." if message else ".")
        return TensorwireError(
            "PROGRAM_RAISED", detail, None, {"exception": name, "message": message}
        )
    message = message_of(error)[:200].encode(errors="replace").decode().rstrip(".")
    if not message.isprintable():
        message = quote(message, 200)
    detail = f"{name}{': ' * bool(message)}{message}.{advice_on(error)}"
    return TensorwireError(_CODES.get(type(error), "INVALID_PROGRAM"), detail)


def _reported(run: Run, error: BaseException) -> BaseException:
    error = run.ended or unwrapped(error)
    try:
        refusal = _refusal(run, error)
    except (TensorwireError, RecursionError) as inner:
        refusal = _refusal(run, inner)
    return error if refusal is None else run.host.blame(refusal, run.node)


@contextmanager
def running(run: Run) -> Iterator[None]:
    """Within this, a program's values can be used, and its exceptions come out as refusals."""
    token = CURRENT.set(run)
    try:
        yield
    except BaseException as error:
        reported = _reported(run, error)
        if reported is error:
            raise
        raise reported from None
    finally:
        CURRENT.reset(token)


def _with_room_for_calls(body: Closure, frame: list[Any]) -> None:
    """CPython keeps frames in 16 KiB chunks, and maps and unmaps one at each call across an edge.

    That halves the speed of recursion. This function's frame is so large that it gets a chunk of
    twice its size, whose other half holds the program's calls.
    """
    body(frame)


_with_room_for_calls.__code__ = _with_room_for_calls.__code__.replace(co_stacksize=_ROOM_WORDS)


class Program:
    """It holds nothing of any run, so threads share it."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._has_functions = "def " in source.text
        # By whether the host watches statements.
        self._bodies: dict[bool, tuple[Closure, list[Any]]] = {}

    def execute(self, run: Run) -> Any:
        """The value of the last expression statement that ran outside any function, or None."""
        with running(run):
            body, extras = self._body(run.host.watches_statements)
            frame: list[Any] = [run, run.globals, None, *extras]
            if self._has_functions:
                _with_room_for_calls(body, frame)
            else:
                body(frame)
            if run.ended:
                raise run.ended
            if type(frame[RESULT]) is Missing:
                raise frame[RESULT].refusal()
            return frame[RESULT]

    def _body(self, watched: bool) -> tuple[Closure, list[Any]]:
        if watched not in self._bodies:
            tree, extras = self.source.tree, list[Any]()
            builder = Builder(Scope(tree, [], (), ""), watched, extras)
            self._bodies[watched] = builder.block(tree.body), extras
        return self._bodies[watched]


# A text is kept for long only if it comes back, so a stream of new ones pushes out none that do.
_NEW: LruCache[Program] = LruCache(_NEW_BYTES)
_RETURNING: LruCache[Program] = LruCache(_RETURNING_BYTES)
_PARSED_HASHES: LruCache[bool] = LruCache(_MOST_HASHES)


def parse(text: str, blame: Blame) -> Program:
    if (program := _RETURNING.get(text) or _NEW.get(text)) is None:
        program, nbytes = Program(Source(text, blame)), len(text) * _BYTES_PER_CHARACTER + 4096
        is_new = nbytes <= _NEW_BYTES and not _PARSED_HASHES.get(hash(text))
        (_NEW if is_new else _RETURNING).put(text, program, nbytes)
        _PARSED_HASHES.put(hash(text), True, 1)
    return program
