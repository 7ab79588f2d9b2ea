"""The graph: nodes, which are tensors without their elements, and the steps between them.

Graphs nest: the ops in `nested.py` hold graphs of their own.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError, quote
from tensorwire.ir.op import Op, Primitive
from tensorwire.request.sources import label_of


class Origin(NamedTuple):
    """Where in a request a step was asked for: a pipeline's step, or a place in a program."""

    step: str = ""
    pointer: str = ""
    line: int = 0
    column: int = 0
    # The step's op, and what the program calls each of its arguments.
    op: type[Op] | None = None
    labels: tuple[str, ...] = ()

    def with_operands(self, op: type[Op], labels: tuple[str, ...]) -> "Origin":
        return Origin(self.step, self.pointer, self.line, self.column, op, labels)

    def _operand_names(self) -> dict[str, str]:
        places = self.op.places(len(self.labels)) if self.op else ()
        return {label_of(at): label for (_, at), label in zip(places, self.labels, strict=False)}

    def blame(self, error: TensorwireError) -> TensorwireError:
        """Add this place to an error that names none yet."""
        if self.step and "step" not in error.context:
            error.context["step"] = self.step
            error.detail = f"Step {quote(self.step)}: {error.detail}"
            if not (error.pointer or "").startswith(("/inputs/", "/steps/")):
                error.pointer = self.pointer + (error.pointer or "")
        if self.line and "line" not in error.context and not _is_about_outputs(error):
            error.word_for_program(self._operand_names())
            error.context |= {"line": self.line, "column": self.column}
            error.detail = f"Line {self.line}, column {self.column}: {error.detail}"
            if not (error.pointer or "").startswith("/inputs/"):
                error.pointer = "/program"
        return error


def _is_about_outputs(error: TensorwireError) -> bool:
    """The request is then at fault, and no place in its program."""
    return (error.pointer or "").startswith(("/outputs/", "/save/"))


@dataclass(eq=False, slots=True)
class Node:
    """An input in one dtype, a constant, or a result of a step."""

    # The same each time that a recipe is traced on the same inputs.
    number: int
    spec: TensorSpec
    # Of the step that makes it or, for an input, first uses it.
    origin: Origin
    input: str | None = None
    constant: Array | None = None
    step: "Step | None" = None
    # The node whose elements it only picks or moves, by however many steps.
    rearranges: "Node | None" = None
    # Whether it is an input that lies in the store.
    is_stored: bool = False


@dataclass(eq=False, slots=True)
class Step:
    op: Primitive
    arguments: tuple[Node, ...]
    results: tuple[Node, ...]
    origin: Origin

    @property
    def specs(self) -> list[TensorSpec]:
        """Of its arguments."""
        return [node.spec for node in self.arguments]


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True)
class Graph:
    """Each step reads only inputs and the results of earlier steps."""

    inputs: tuple[Node, ...]
    steps: tuple[Step, ...]
    outputs: tuple[Node, ...]

    def with_steps(self, steps: Iterable[Step]) -> "Graph":
        return Graph(self.inputs, tuple(steps), self.outputs)

    def readers(self) -> defaultdict[Node, list[Step]]:
        """The steps that read each node, in order."""
        readers: defaultdict[Node, list[Step]] = defaultdict(list)
        for step in self.steps:
            for node in step.arguments:
                readers[node].append(step)
        return readers


def graph_of(steps: Sequence[Step], outputs: Iterable[Node]) -> Graph:
    """Its inputs are what the steps read and do not make."""
    made = {node for step in steps for node in step.results}
    read = (node for step in steps for node in step.arguments if node not in made)
    return Graph(tuple(dict.fromkeys(read)), tuple(steps), tuple(outputs))


def graph_behind(outputs: Iterable[Node], at_hand: Collection[int] = ()) -> Graph:
    """Just the traced steps that the outputs need. The nodes numbered `at_hand` are inputs."""
    steps: set[Step] = set()
    inputs: set[Node] = set()
    pending = list(outputs := tuple(outputs))
    while pending:
        node = pending.pop()
        if node.step is None or node.number in at_hand:
            inputs.add(node)
        elif node.step not in steps:
            steps.add(node.step)
            pending += node.step.arguments
    return Graph(
        tuple(sorted(inputs, key=lambda node: node.number)),
        tuple(sorted(steps, key=lambda step: step.results[0].number)),
        outputs,
    )


# Traced nodes count up from 0, so these are none of theirs.
_UNTRACED_NUMBERS = itertools.count(-1, -1)


def new_node(spec: TensorSpec, origin: Origin) -> Node:
    """For a pass."""
    return Node(next(_UNTRACED_NUMBERS), spec, origin)
