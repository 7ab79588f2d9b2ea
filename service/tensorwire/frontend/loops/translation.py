"""A loop or a whole function as a graph, for the types that its values have now."""

import ast
import logging
from collections.abc import Hashable
from typing import Any

from tensorwire.errors import TensorwireError

# These register their rules.
from tensorwire.frontend.loops import (  # noqa: F401
    calls,
    closures,
    float_errors,
    grids,
    layouts,
    packing,
    rounds,
    statements,
)
from tensorwire.frontend.loops.builder import Site
from tensorwire.frontend.loops.flow import RetranslateError
from tensorwire.frontend.loops.places import ITERATOR, Place, Surroundings
from tensorwire.frontend.loops.slots import Facts, Slot
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import UNBOUND, Type, Union
from tensorwire.frontend.loops.values import NotCompiledError, Value, literal, parts_of
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.python.run import current
from tensorwire.ir import control
from tensorwire.ir.graph import Graph, Node

Compilable = ast.For | ast.While | ast.FunctionDef

_LOG = logging.getLogger(__name__)
FAULT = "the compiler has a fault"
_MOST_PASSES = 24
# How the loop ended, how many rounds it began, and what it returns.
ENDING, ROUNDS, RESULT = (Place("exit", None, name) for name in ("ending", "round", "result"))
ENDINGS = ("exhausted", "break", "return")


def _modes() -> Hashable:
    return current().in_try, session().wraps_unsigned, float_errors.raised_kinds()


class Translation:
    """It holds nothing of any run. `graph` is None if the loop cannot be compiled."""

    def __init__(self, loop: Compilable, surroundings: Surroundings) -> None:
        self.graph: Graph | None = None
        self.refusal = ""
        self.is_whole_function = isinstance(loop, ast.FunctionDef)
        self.sites: list[Site] = []
        self.outputs: dict[Place, Union] = {}
        # The families of lists that it changes, and the holders and keys of the arrays.
        self.changed_lists: set[Type] = set()
        self.written: set[Hashable] = set()
        self.step_count = 0
        self.transposes = self.reshapes_matrices = False
        self.module_that_takes = packing.module_that_takes(loop)
        self._modes, facts = _modes(), Facts(surroundings)
        try:
            self._translate(loop, facts)
        except NotCompiledError as refusal:
            line, _ = current().source.position(refusal.node or loop)  # type: ignore[arg-type]
            self.refusal = f"at line {line}, {refusal}"
        except TensorwireError:
            raise
        except Exception:
            # Translating has changed nothing, so the request need not fail.
            _LOG.exception("A loop could not be translated, so the interpreter runs it.")
            self.graph, self.refusal = None, FAULT
        finally:
            # The translator's cycles would keep the run's arrays until the next collection.
            del facts.surroundings
        self.types, self.inputs = facts.types, facts.inputs
        # Two places may be one variable, as a function's and its closure's are.
        is_shared = any(place.owner is not None for place in facts.places)
        self._places = facts.places if is_shared else {}

    def suits(self, surroundings: Surroundings) -> bool:
        if self._modes != _modes():
            return False
        for slot, kind in self.inputs.items():
            assert slot.place
            if surroundings.type_of(surroundings[slot.place]) != kind:
                return False
        homes: dict[Hashable, Slot] = {}
        for place, slot in self._places.items():
            if homes.setdefault(surroundings.home(place), slot) is not slot:
                return False
        return len(homes) == len(set(self._places.values()))

    def _translate(self, loop: Compilable, facts: Facts) -> None:
        for _ in range(_MOST_PASSES):
            t = Translator(facts, loop)
            try:
                with t.nested() as steps:
                    _run_loop(t, loop)
            except RetranslateError:
                facts.headers.clear()
                continue
            except NotCompiledError:
                if not t.has_learnt:
                    raise
            if not t.has_learnt:
                self._finish(t, steps)
                return
        raise NotCompiledError("the types of its values do not settle")

    def _finish(self, t: Translator, body: list[Any]) -> None:
        if t.ordered_sets & t.changed_lists:
            raise NotCompiledError("it loops over a set that it makes or changes")
        inputs: list[Node] = []
        outputs: list[Node] = []
        for slot, kind in t.facts.inputs.items():
            first: Any = t.binding(slot, {}).value
            parts = parts_of(t.types, first)
            inputs += [parts[key] for key in t.types.keys((kind,))]
            if slot in t.assigned:
                t.write(slot, first)
        t.steps += body
        for slot, types in t.assigned.items():
            if slot.place:
                union = t.types.union(types, [] if slot in t.facts.inputs else [UNBOUND])
                parts = parts_of(t.types, t.load(slot, union))
                outputs += [parts[key] for key in t.types.keys(union)]
                self.outputs[slot.place] = union
        graph = control.without_unused(Graph(tuple(inputs), tuple(t.steps), tuple(outputs)))
        self.transposes = layouts.transposes(graph)
        self.reshapes_matrices = bool(t.reshaped)
        if None in _with_origins(t, t.reshaped) and layouts.may_reshape_after_transposing(graph):
            raise NotCompiledError("it has a transposed matrix, and reshapes one that it made")
        self.graph = graph
        self.sites, self.changed_lists, self.step_count = t.sites, t.changed_lists, t.step_count
        self.written = _with_origins(t, t.written)


def _with_origins(t: Translator, sources: set[Hashable]) -> set[Hashable]:
    """And all those whose arrays they may get. None stands for a new array."""
    found, pending = set(), [*sources]
    while pending:
        if (source := pending.pop()) not in found:
            found.add(source)
            pending += t.sources[source]
    return found


def _run_loop(t: Translator, loop: Compilable) -> None:
    items = rounds.ENDLESS
    if isinstance(loop, ast.For):
        items = rounds.of_cursor(t, t.read(t.slot_at(ITERATOR)))
    with t.block(control.Attempt if current().in_try else control.Block) as label:

        def end(ending: str, value: Value | None = None) -> None:
            t.write(t.slot_at(ENDING), literal(ENDINGS.index(ending)))
            if value is not None:
                t.write(t.slot_at(RESULT), value)
            t.leave(label)

        if isinstance(loop, ast.FunctionDef):
            call: Any = t.read(t.slot_at(ITERATOR))
            end("return", calls.inline(t, call.items[0], call.items[1:], {}))
        else:
            t.scope.on_return = lambda value: end("return", value)
            statements.run_rounds(t, loop, items, lambda _: end("break"), t.slot_at(ROUNDS))
