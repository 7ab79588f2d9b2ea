"""Writes the function of a graph, a step at a time, by a table of rules."""

from collections.abc import Sequence
from typing import Any

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.codegen import assembler
from tensorwire.cpu.codegen.loops import with_standard_nan
from tensorwire.cpu.codegen.values import Elements, is_nan
from tensorwire.cpu.kernels.elementwise.casts import held_as
from tensorwire.cpu.loops import layout, tiling
from tensorwire.cpu.loops.code import PARAMETERS, Held, LoopCode, Strided
from tensorwire.cpu.lowering.table import Rules
from tensorwire.cpu.numba.compiler import CFunction
from tensorwire.ir.control import LIST, Fallback, GuardedStep, Variable
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.memory import Map
from tensorwire.ir.nested import Nested

ENTRY = "run"
# A round or an element takes one unit, so this is about a millisecond's worth.
FUEL = 1 << 18
# Each takes the emitter, the step and its arguments, and gives its result or results.
RULES: Rules[Any] = Rules("native code")


def fallback_of(step: Step) -> Fallback | None:
    return step.fallback if isinstance(step, GuardedStep) else None


def has_maps(graph: Graph) -> bool:
    return any(
        isinstance(step.op, Map) or any(has_maps(inner) for _, inner in step.op.graphs())
        for step in graph.steps
        if isinstance(step.op, Nested)
    )


class Emitter:
    """The function reads the graph's inputs from `%values`, and leaves its outputs there.

    `%nobody` is a header for variables that hold nothing yet, and `%queue` a `tiling.QUEUE`.
    `%loan` is the address of a `tasks.TeamLoan`, and `%arena` that of the heap's arena.
    """

    def __init__(self) -> None:
        addresses = "ptr %loan, ptr %values, ptr %nobody, ptr %queue, ptr %arena"
        self.code = code = LoopCode(ENTRY, f"{PARAMETERS}, {addresses}", layout.ABORTED)
        self.values: dict[Node, Held] = {}
        # The scalars whose NaN has not been made the standard one yet.
        self.computed: set[str] = set()
        self.ends: dict[str, str] = {}
        self.end_of_attempt: str | None = None
        # The loaded code that the function calls, and how many words it hands over at most.
        self.callees: list[Any] = []
        self.most_words = 0
        # The steps that may be queued. Each has the loop that it is compiled with, or else itself.
        self.maps: list[tuple[Step, Step]] = []
        # At this point: the innermost loop, and whether any map can be waiting.
        self.loop: Step | None = None
        self.may_have_queued = False
        self._variables: dict[Variable, list[assembler.Variable]] = {}
        self._fuel = assembler.Variable(code.integer(FUEL))
        self._status = assembler.Variable(code.integer(layout.FINISHED))

    def function_of(self, graph: Graph, variables: Sequence[Variable]) -> str:
        code = self.code
        for variable in variables:
            self._variables[variable] = [*map(assembler.Variable, self._zeros(variable))]
        inputs = code.read_values("%values", [node.spec for node in graph.inputs])
        self.values |= zip(graph.inputs, inputs, strict=True)
        self.may_have_queued = has_maps(graph)
        self.emit(graph)
        code.write_values("%values", map(self.shown, graph.outputs))
        return code.finish(self._status.value)

    def _zeros(self, variable: Variable) -> list[Elements]:
        nobody = self.code.pointer("%nobody")
        if variable.rank:
            return [nobody, nobody, *[self.code.integer(0)] * (2 * variable.rank)]
        return [nobody if variable.dtype == LIST else self.code.literal(0, held_as(variable.dtype))]

    def words_of(self, variable: Variable) -> list[assembler.Variable]:
        return self._variables[variable]

    def value(self, node: Node) -> Any:
        return self.values[node] if node.constant is None else self.code.constant(node.constant)

    def emit(self, graph: Graph) -> None:
        for step in graph.steps:
            made = RULES.find(type(step.op))(self, step, *map(self.value, step.arguments))
            if step.results:
                results = made if isinstance(made, list) else [made]
                self.values |= zip(step.results, results, strict=True)

    def shown(self, node: Node) -> Any:
        """The value, for a place where a NaN's bits can be seen."""
        return self.standard(self.value(node))

    def standard(self, value: Any) -> Any:
        if isinstance(value, Strided) or value.handle not in self.computed:
            return value
        # A branch keeps the test out of the chain of a recurrence, which a choice would lengthen.
        result = assembler.Variable(value)
        with self.code.rarely(is_nan(value)):
            self.code.do('call void asm sideeffect "", ""()')
            result.value = with_standard_nan(value)
        return result.value

    def hand_over(self, fallback: Fallback) -> None:
        operands = fallback.operands
        counts = [layout.word_count(node.spec) for node in operands]
        self.most_words = max(self.most_words, sum(counts))
        values = [*map(self.shown, operands)]
        self.code.write_values("%words", values, lengths_only=fallback.lengths_only)

    def fail(self, step: Step) -> None:
        fallback = fallback_of(step)
        assert fallback, f"{step.op} can fail"
        self.hand_over(fallback)
        if self.end_of_attempt:
            self._status.value = self.code.integer(fallback.number)
            self.code.jump(self.end_of_attempt)
        else:
            self.code.leave(fallback.number)

    def fail_if(self, condition: Elements, step: Step) -> None:
        with self.code.rarely(condition):
            self.fail(step)

    def has_queued(self) -> Elements:
        return self.code.field("%queue", tiling.QUEUE.names.index("count")) > 0

    def call_queue(self, function: CFunction, *arguments: Elements) -> Elements:
        code = self.code
        given = code.pointer("%queue"), code.pointer("%callback"), *arguments
        return code.insist(code.call_at(function.address, *given))

    def finish_queue(self, array: Strided | None = None, use: int = layout.READ) -> None:
        """Run the queued maps. Given an array, only if they have this `use` of it, or write it."""
        if self.may_have_queued:
            code = self.code
            is_due = (
                code.field(array.owner, layout.QUEUE_USE) >= use if array else self.has_queued()
            )
            with code.rarely(is_due):
                self.call_queue(tiling.finish)

    def spend(self, units: Elements | int) -> None:
        self._fuel.value -= units

    def poll(self) -> None:
        """Take a unit, and let Python look at the deadline if that was the last."""
        self.spend(1)
        with self.code.rarely(self._fuel.value < 0):
            self.code.ask(layout.POLL)
            self._fuel.value = self.code.literal(FUEL, INT64)
