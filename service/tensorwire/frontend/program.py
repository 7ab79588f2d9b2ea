"""A program as a recipe: its inputs become names, and its last statement gives its outputs."""

import ast
import functools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorwire.core.dtypes import is_text
from tensorwire.core.messages import Messages
from tensorwire.errors import TensorwireError, quote, suggest
from tensorwire.frontend import loops, python
from tensorwire.frontend.libraries.objects import LibraryObject, as_array, as_output
from tensorwire.frontend.numpy import library
from tensorwire.frontend.numpy.boundary import inward
from tensorwire.frontend.numpy.conversions import as_tensor
from tensorwire.frontend.numpy.host import NumpyHost
from tensorwire.frontend.numpy.named import PartlyReadable, TensorTable, bind_name, find_name
from tensorwire.frontend.numpy.objects import Number, describe
from tensorwire.frontend.numpy.quoted import quoted_input
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import Session, in_session, session
from tensorwire.frontend.numpy.tensors import Tensor, given_array, python_number
from tensorwire.frontend.planning import PlanningHost
from tensorwire.frontend.scan import (
    last_statement,
    names_given_by,
    names_read_in,
    output_names,
    parse,
    references_in,
)
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.references import Reference
from tensorwire.ir.tracer import Tracer, Value
from tensorwire.request.fields import RESULT, invalid_request
from tensorwire.request.limits import MAX_TENSORS, check_count

# The most that a character of text takes in its syntax tree.
_TREE_BYTES = 400
TABLE_NAME = "tensors"


@dataclass(frozen=True)
class Program:
    text: str
    # Left out, the last statement decides.
    outputs: tuple[str, ...] | None = None
    # No plan draws, so requests that differ only in this share their plans.
    seed: int | None = field(default=None, compare=False, kw_only=True)

    runs_eagerly = True

    @property
    def nbytes(self) -> int:
        return 4 * len(self.text)

    @property
    def references(self) -> tuple[Reference, ...]:
        return references_in(self.text)

    @property
    def output_names(self) -> Sequence[str]:
        return self.outputs or output_names(self.text)

    def trace(self, tracer: Tracer) -> dict[str, Value]:
        tracer.reserve(_TREE_BYTES * min(len(self.text), python.MAX_PROGRAM_BYTES))
        while True:
            try:
                return self._run(parse(self.text), tracer)
            except loops.RestartError:
                assert isinstance(tracer, EagerTracer)
                tracer.messages = Messages()

    def _run(self, program: python.Program, tracer: Tracer) -> dict[str, Value]:
        current = Session(tracer, self.seed)
        host = PlanningHost(current) if tracer.notes else NumpyHost(current)
        run = current.run = python.Run(program.source, host)
        outputs = None
        try:
            with in_session(current), python.running(run):
                self._bind_inputs(run.globals)
                last_value = program.execute(run)
                last = run.node = last_statement(program.source.tree)
                current.locate()
                outputs = dict(self._outputs(run.globals, last, last_value))
        except TensorwireError as refusal:
            host.loops.reconsider(refusal)
            raise
        finally:
            host.close(is_finished=outputs is not None)
        for name, value in outputs.items():
            tracer.note_name(name, value.spec, replaces=True)
        return outputs

    def _bind_inputs(self, names: dict[str, Any]) -> Mapping[str, Any]:
        """Those that `load` reads have no name that a program could write."""
        tracer = session().tracer
        faults = {name: source.fault for name, source in tracer.sources.items() if source.fault}
        read = names_read_in(self.text).union(self.outputs or ()) if faults else ()
        given = {
            name: self._input(name)
            for name in tracer.sources
            if name.isprintable() and (name not in faults or as_python_reads(name) in read)
        }
        # A tensor's own name comes before the same word as a prefix of others.
        for name in sorted(given, key=lambda name: name.count(".")):
            bind_name(names, as_python_reads(name), given[name])
        if TABLE_NAME in self.text:
            names.setdefault(
                TABLE_NAME, TensorTable(PartlyReadable(given, faults) if faults else given)
            )
        return given

    def _input(self, name: str) -> Any:
        tracer = session().tracer
        source, value = tracer.sources[name], tracer.input(name)
        if source.is_quoted or (is_text(value.dtype) and not (value.shape or source.is_stored)):
            return quoted_input(name, self.text, TABLE_NAME)
        return python_number(value) if value.untyped and not value.shape else given_array(value)

    def _outputs(
        self, names: Mapping[str, Any], last: ast.stmt, last_value: Any
    ) -> Iterator[tuple[str, Value]]:
        last_value = as_output(python.unwrap(last_value))
        if self.outputs is None and not (chosen := names_given_by(last)):
            named = (
                _named_items(last_value) if isinstance(last_value, dict) else {RESULT: last_value}
            )
        elif self.outputs is None:
            named = {name: _final_value(name, names) for name in chosen}
        else:
            names = with_last_value(names, last, last_value)
            named = {
                name: _asked_for(name, index, names) for index, name in enumerate(self.outputs)
            }
        for name, value in named.items():
            yield from _tensors_in(name, value)


def with_last_value(names: Mapping[str, Any], last: ast.stmt, value: Any) -> Mapping[str, Any]:
    """The names that a request may ask for: a last expression gives `result`, or a dict's keys."""
    if not isinstance(last, ast.Expr):
        return names
    keys = _named_items(value) if isinstance(value, dict) else {}
    return {RESULT: value, **names, **keys}


def _named_items(items: dict[Any, Any]) -> dict[str, Any]:
    check_count(len(items), MAX_TENSORS, "outputs", "/program")
    named = {
        str(key): value for key, value in items.items() if isinstance(key, str | int | np.integer)
    }
    if len(named) < len(items) or not all(map(_may_name_output, named)) or not named:
        raise invalid_program(
            "A dict of outputs needs one key or more, each a distinct integer or a name of 1 to "
            "128 printable characters."
        )
    return named


def _may_name_output(name: str) -> bool:
    return 0 < len(name) <= 128 and name.isprintable() and name != "__metadata__"


def _asked_for(name: str, index: int, names: Mapping[str, Any]) -> Any:
    value = find_name(names, as_python_reads(name))
    if value is None and as_python_reads(name) not in names:
        detail = f"The program gives no {quote(name)}.{suggest(name, names)}"
        raise invalid_request(detail, f"/outputs/{index}")
    return value


def _final_value(name: str, names: Mapping[str, Any]) -> Any:
    return names[name] if name in names else library.look_up(name, names)


@functools.lru_cache(1024)
def as_python_reads(name: str) -> str:
    """To Python, the micro sign and the Greek mu are one letter."""
    return unicodedata.normalize("NFKC", name)


def _tensors_in(name: str, value: Any, is_item: bool = False) -> Iterator[tuple[str, Value]]:
    """A tuple, a list or a dict is several results. Within one, a list of numbers is one."""
    session().spend(4)
    value = as_output(python.unwrap(value))
    if isinstance(value, dict):
        items: Any = _named_items(value).items()
    elif isinstance(value, tuple | list) and value and (not is_item or _lists_tensors(value)):
        check_count(len(value), MAX_TENSORS, "outputs", "/program")
        items = enumerate(value)
    else:
        yield name, output_value(name, value)
        return
    for key, item in items:
        yield from _tensors_in(f"{name}.{key}", item, is_item=True)


def _lists_tensors(items: Any) -> bool:
    return any(
        isinstance(each, np.generic | dict | LibraryObject)
        or (isinstance(each, Tensor) and not each.python_number)
        for each in items
    )


def output_value(name: str, value: Any) -> Value:
    value = inward(as_array(value))
    if not isinstance(value, Tensor | Number | str | list | tuple | range):
        raise invalid_program(f"The output {quote(name)} is {describe(value)}, not a tensor.")
    return as_tensor(value).value
