"""The host for `/v1/plan`, which notes what each line gives and how each loop would run."""

import ast
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.numpy.host import NumpyHost
from tensorwire.frontend.numpy.session import Session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.scan import changed_names, names_bound_in, targets_of
from tensorwire.request.fields import RESULT

# By then the types of a loop's variables have settled.
_ROUNDS_BEFORE_EXPLAINING = 2


class PlanningHost(NumpyHost):
    watches_statements = True

    def __init__(self, current: Session) -> None:
        super().__init__(current)
        assert current.tracer.notes
        self._notes = current.tracer.notes
        if current.eager:
            self.rounds_before_offer = _ROUNDS_BEFORE_EXPLAINING

    def write(self, text: str) -> None:
        """A plan shows no messages."""

    def after_statement(self, node: ast.stmt, frame: python.Frame, value: Any) -> None:
        given = {RESULT: value}
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            given = {name: frame[name] for name in changed_names(targets_of(node)) if name in frame}
        specs = {name: each.spec for name, each in given.items() if isinstance(each, Tensor)}
        if specs:
            self._notes.lines.setdefault(node.lineno, {}).update(specs)

    def run_loop(
        self, loop: ast.For | ast.While, frame: python.Frame, iterator: Iterator[Any] | None
    ) -> python.Jump | int:
        """The run is only a rehearsal, so the loop need not be finished."""
        explained = self._notes.loops
        if loop.lineno not in explained:
            explained[loop.lineno] = self.loops.explain(loop, frame, iterator)
        return python.Jump("break")

    def close(self, is_finished: bool) -> None:
        run, notes = self._session.run, self._notes
        names = {name: each.spec for name, each in run.globals.items() if isinstance(each, Tensor)}
        if not is_finished:
            # What is yet to run may bind other names again, and come back to other lines.
            tree, inputs = run.source.tree, self._session.tracer.sources
            counts = Counter([*inputs, *names_bound_in(tree)])
            once = [each for each in tree.body if not hasattr(each, "body")]
            settled = {name for each in once for name in names_bound_in(each)} | inputs.keys()
            names = {n: spec for n, spec in names.items() if n in settled and counts[n] == 1}
            lines = {each.lineno for each in once}
            notes.lines = {line: specs for line, specs in notes.lines.items() if line in lines}
        notes.named |= names
        super().close(is_finished)
