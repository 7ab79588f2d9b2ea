"""A program as a recipe: its inputs become names, and its last statement gives its outputs."""

import ast
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tensorwire.errors import TensorwireError, quote, suggest
from tensorwire.frontend.numpy import library
from tensorwire.frontend.numpy.conversions import as_tensor
from tensorwire.frontend.numpy.objects import Number, describe
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.scopes import Scope
from tensorwire.frontend.numpy.session import session, tracing
from tensorwire.frontend.numpy.statements import Interpreter
from tensorwire.frontend.numpy.syntax import MAX_PROGRAM_BYTES, Syntax
from tensorwire.frontend.numpy.tensors import Tensor, given_array, python_number
from tensorwire.frontend.scan import names_given_by, references_in
from tensorwire.ir.graph import Origin
from tensorwire.ir.references import Reference
from tensorwire.ir.tracer import Tracer, Value
from tensorwire.request.fields import RESULT, invalid_request
from tensorwire.request.limits import MAX_TENSORS, check_count

# The most that a character of text takes in its syntax tree.
_TREE_BYTES = 400


@dataclass(frozen=True)
class Program:
    text: str
    # Left out, the last statement decides.
    outputs: tuple[str, ...] | None = None

    @property
    def nbytes(self) -> int:
        return 4 * len(self.text)

    @property
    def references(self) -> tuple[Reference, ...]:
        return references_in(self.text)

    def trace(self, tracer: Tracer) -> dict[str, Value]:
        tracer.job.reserve(_TREE_BYTES * min(len(self.text), MAX_PROGRAM_BYTES))
        syntax, scope = Syntax(self.text), Scope()
        interpreter, last = Interpreter(syntax, scope), syntax.statements[-1]
        with tracing(tracer):
            scope.names |= self._inputs(tracer)
            try:
                if jump := interpreter.run(syntax.statements):
                    raise interpreter.stray(jump)
                interpreter.at(last)
                outputs = dict(self._outputs(interpreter, last))
            except RecursionError:
                detail = "The program is nested too deeply; split its longest line."
                raise _latest(tracer).blame(invalid_program(detail)) from None
        named = {n: each.spec for n, each in scope.names.items() if isinstance(each, Tensor)}
        tracer.named |= named | {name: value.spec for name, value in outputs.items()}
        return outputs

    def _inputs(self, tracer: Tracer) -> dict[str, Any]:
        """Those that `load` reads have no name that a program could write."""
        names = filter(str.isprintable, tracer.sources)
        return {as_python_reads(name): _input_of(tracer.input(name)) for name in names}

    def _outputs(self, interpreter: Interpreter, last: ast.stmt) -> Iterator[tuple[str, Value]]:
        names = interpreter.scope.names
        if isinstance(last, ast.Expr) and self.outputs is not None:
            names = {RESULT: interpreter.last_value} | names
        for index, name in enumerate(self.outputs or ()):
            if as_python_reads(name) not in names:
                detail = f"The program gives no {quote(name)}.{suggest(name, names)}"
                raise invalid_request(detail, f"/outputs/{index}")
        try:
            chosen = self.outputs or names_given_by(last)
            given = {name: _final_value(as_python_reads(name), names) for name in chosen}
            for name, value in (given or {RESULT: interpreter.last_value}).items():
                yield from _tensors_in(name, value)
        except TensorwireError as error:
            raise interpreter.syntax.origin_of(last).blame(error) from None


def _final_value(name: str, names: dict[str, Any]) -> Any:
    return names[name] if name in names else library.look_up(name, names)


def _latest(tracer: Tracer) -> Origin:
    return tracer.origin if tracer.origin.line else Origin(line=1, column=1)


def as_python_reads(name: str) -> str:
    """To Python, the micro sign and the Greek mu are one letter."""
    return unicodedata.normalize("NFKC", name)


def _input_of(value: Value) -> Any:
    return python_number(value) if value.untyped and not value.shape else given_array(value)


def _tensors_in(name: str, value: Any) -> Iterator[tuple[str, Value]]:
    if isinstance(value, tuple | list) and value:
        check_count(len(value), MAX_TENSORS, "outputs", "/program")
        for index, item in enumerate(value):
            session().spend(4)
            if _lists_tensors(item):
                yield from _tensors_in(f"{name}.{index}", item)
            else:
                yield f"{name}.{index}", output_value(f"{name}.{index}", item)
    else:
        yield name, output_value(name, value)


def _lists_tensors(item: Any) -> bool:
    """A list of tensors is several results, and a list of numbers within a result is one."""
    return isinstance(item, list | tuple) and any(isinstance(each, Tensor) for each in item)


def output_value(name: str, value: Any) -> Value:
    if not isinstance(value, Tensor | Number | list | tuple | range):
        raise invalid_program(f"The output {quote(name)} is {describe(value)}, not a tensor.")
    return as_tensor(value).value
