"""A program's functions and generators, as values."""

import ast
from collections.abc import Callable, Iterator
from collections.abc import Generator as RealGenerator
from dataclasses import dataclass
from typing import Any, Protocol

from tensorwire.frontend.python.exceptions import (
    Closing,
    ask,
    catchable,
    failure,
    unwrapped,
)
from tensorwire.frontend.python.run import Run
from tensorwire.frontend.python.source import too_large
from tensorwire.frontend.python.values.attributes import assign_in
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    Args,
    Invocable,
    Keywords,
    Method,
    Own,
    add_methods,
    call,
)
from tensorwire.frontend.python.values.signatures import Signature

MAX_CALL_DEPTH = 200


@dataclass(frozen=True, slots=True)
class Body:
    """A compiled function."""

    # Takes the frame, and gives the function's result.
    run: Callable[[list[Any]], Any]
    signature: Signature
    # How many positional arguments need no binding; -1 if they always do.
    arity: int
    # The slots between the parameters and the inherited cells, and those after the cells.
    before_cells: list[Any]
    after_cells: list[Any]


class Template(Protocol):
    """A function's text, which is compiled when it is first called."""

    node: Any
    name: str
    # The names of the cells that it inherits.
    inherited: tuple[str, ...]

    def body(self) -> Body: ...

    def frame(self, slots: list[Any]) -> Any: ...


class Function(Invocable):
    """`defaults` are by the parameter's name."""

    __slots__ = ("_body", "_offers", "_tail", "cells", "code", "defaults", "fields", "run")
    kind_name = "function"

    def __init__(self, code: Template, run: Run, cells: list[Any], defaults: dict[str, Any]):
        self.code = code
        self.run = run
        self.cells = cells
        self.defaults = defaults
        self.fields: dict[str, Any] = {}
        self._body: Body | None = None
        self._tail: list[Any] = []
        self._offers = 0

    def _prepare(self) -> Body:
        self._body = body = self.code.body()
        self._tail = [*body.before_cells, *self.cells, *body.after_cells]
        self.run.charge(self._tail.__sizeof__())
        # A closure may be made anew for each call, so that its offers would never end.
        if isinstance(self.code.node, ast.FunctionDef) and body.arity >= 0 and not self.cells:
            self._offers = self.run.host.calls_to_offer
        return body

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        run, body = self.run, self._body or self._prepare()
        if kwargs or len(args) != body.arity:
            args = body.signature.bind(self.code.name, args, kwargs, self.defaults)
        run.fuel -= 1
        if run.fuel < 0:
            run.refuel()
        if run.depth >= MAX_CALL_DEPTH:
            detail = f"Calls may nest {MAX_CALL_DEPTH} deep; write a loop instead."
            raise too_large(detail, MAX_CALL_DEPTH)
        if offers := self._offers:
            if jump := ask(run.host.run_call, self, args):
                return jump.value
            self._offers -= 1
        run.depth += 1
        try:
            result = body.run([run, run.globals, None, *args, *self._tail])
        finally:
            run.depth -= 1
        if offers:
            run.host.after_call(self)
        return result

    @property
    def node(self) -> ast.FunctionDef | ast.Lambda:
        return self.code.node  # type: ignore[no-any-return]

    def new_frame(self) -> Any:
        """A `Frame` for the host to fill. It has the closure and the globals, and no locals."""
        body = self._body or self._prepare()
        signature = body.signature
        count = len(signature.names) + signature.has_rest + signature.has_keywords
        return self.code.frame([self.run, self.run.globals, None, *[ABSENT] * count, *self._tail])

    def bind(self, instance: Any, owner: Any) -> Any:
        return self if instance is ABSENT else Method(self, instance)

    def attribute(self, name: str) -> Any:
        if name in self.fields:
            return self.fields[name]
        if name in ("__name__", "__qualname__"):
            return self.code.name
        if name == "__doc__":
            is_def = isinstance(self.node, ast.FunctionDef)
            return ast.get_docstring(self.code.node, clean=False) if is_def else None
        return {"__dict__": self.fields, "__module__": "__main__"}.get(name, ABSENT)

    def assign(self, name: str, value: Any) -> None:
        if name in ("__code__", "__defaults__", "__kwdefaults__"):
            super().assign(name, value)
        assign_in(self.fields, name, value)

    def __repr__(self) -> str:
        return f"<function {self.code.name}>"


def as_exception(value: Any) -> BaseException:
    """What `raise value` raises."""
    if not isinstance(value, BaseException) and callable(value) and not isinstance(value, Function):
        value = call(value, ())
    if not isinstance(value, BaseException):
        raise failure(TypeError, "exceptions must derive from BaseException")
    return value


class Generator(Own):
    """One that is dropped half way runs no more of the program, not even its `finally`."""

    __slots__ = ("_run", "_steps", "_tries")
    kind_name = "generator"

    def __init__(self, run: Run, steps: RealGenerator[Any, Any, Any]) -> None:
        self._run = run
        self._steps = steps
        # Its own `try` statements, which are not under way while it waits.
        self._tries: list[bool] = []

    def __iter__(self) -> Iterator[Any]:
        return self

    def _resume(self, step: Callable[[Any], Any], value: Any) -> Any:
        run = self._run
        run.fuel -= 1
        if run.fuel < 0:
            run.refuel()
        node, outer = run.node, len(run.tries)
        if self._tries:
            ask(run.host.before_try)
            run.tries += self._tries
            self._tries = []
        try:
            item = step(value)
        except StopIteration:
            run.node = node
            raise
        except Exception as error:
            if unwrapped(error) is not error:
                raise failure(RuntimeError, "generator raised StopIteration") from None
            catchable(error)
            raise
        if len(run.tries) > outer:
            self._tries = run.tries[outer:]
            del run.tries[outer:]
        run.node = node
        return item

    def __next__(self) -> Any:
        return self._resume(self._steps.send, None)

    def send(self, value: Any, /) -> Any:
        return self._resume(self._steps.send, value)

    def throw(self, error: Any, /) -> Any:
        return self._resume(self._steps.throw, as_exception(error))

    def close(self) -> None:
        try:
            self.throw(failure(Closing))
        except BaseException as error:
            if isinstance(catchable(error), (Closing, StopIteration)):
                return
            raise
        raise failure(RuntimeError, "generator ignored GeneratorExit")


add_methods([Generator], send=Generator.send, throw=Generator.throw, close=Generator.close)
