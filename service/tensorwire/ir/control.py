"""Loops, branches and the variables that they change.

A graph that holds these is run in order, and its steps may have effects. A step may read the
results of any step that is sure to have run before it. Its lengths are symbols.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from tensorwire.core.dtypes import DType
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.nested import Nested
from tensorwire.ir.op import Primitive

# The dtype of a node that is one of Python's lists.
LIST: DType = np.dtype(object)


class Symbol:
    """A length that is known only at run time. Two axes with one symbol have one length."""

    __slots__ = ()


@dataclass(frozen=True, eq=False, slots=True)
class Variable:
    """It starts as zero. One with axes holds a view, and keeps the view's memory alive."""

    name: str
    dtype: DType
    rank: int = 0


class Fallback(NamedTuple):
    """Work that the interpreter does for a step, given the operands. Its maker keeps the list."""

    number: int
    operands: tuple[Node, ...]
    # The work does not look at an array's elements.
    lengths_only: bool = False


@dataclass(eq=False, slots=True)
class GuardedStep(Step):
    """If a check of the op fails, the graph ends, and the fallback raises the error."""

    fallback: Fallback | None = None


class Instruction(Primitive):
    """An op that only graphs with control flow hold."""

    # Without one, a step whose results nobody reads can be dropped.
    has_effect: ClassVar[bool] = True

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"{self.printed_name()}({', '.join(arguments)})"


class Block(Nested, Instruction):
    """Runs its body once. `Leave` goes to its end."""

    name_: str
    body: Graph

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"block {self.name_}"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        yield "", self.body


class Loop(Block):
    """Runs its body again and again, until something leaves it."""

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"loop {self.name_}"


class Attempt(Block):
    """A failed check within it goes to its end, so that the outputs are still given."""

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"attempt {self.name_}"


class Branch(Nested, Instruction):
    then: Graph
    otherwise: Graph

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"if {arguments[0]}"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        yield "", self.then
        if self.otherwise.steps:
            yield "else", self.otherwise


class Leave(Instruction):
    block: str

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"leave {self.block}"


class Read(Instruction):
    has_effect = False
    variable: Variable

    def spelled(self, arguments: Sequence[str]) -> str:
        return self.variable.name


class Write(Instruction):
    variable: Variable

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"{self.variable.name} = {arguments[0]}"


class FailIf(Instruction):
    """A check that fails if its argument is true. If that is a constant, it is true."""


class Call(Instruction):
    """The step's fallback computes its results, unless native code for `shortcut` can."""

    function: str
    shortcut: Primitive | None = None

    def spelled(self, arguments: Sequence[str]) -> str:
        lead = "" if self.shortcut else "interpreted "
        return f"{lead}{self.function}({', '.join(arguments)})"


class Plain(Instruction):
    """The processor's own arithmetic on scalars: nothing is checked, and a NaN keeps its bits."""

    has_effect = False
    operation: str

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"{self.operation}({', '.join(arguments)})"


class CMath(Plain):
    """A function of C's maths library, which is what Python's `math` calls."""


class WideRemainder(Instruction):
    """`(a * b + c) % m` as Python's integers have it, or its low 64 bits if there is no `m`."""

    has_effect = False


def without_unused(graph: Graph) -> Graph:
    """Drop the steps that nothing needs, and writes to variables that are never read."""
    needed: set[Node | Variable] = set(graph.outputs)

    def is_needed(step: Step) -> bool:
        if isinstance(step.op, Write):
            variable = step.op.variable
            return variable in needed or variable.rank > 0 or variable.dtype == LIST
        has_effect = isinstance(step.op, Instruction) and step.op.has_effect
        is_guarded = isinstance(step, GuardedStep) and step.fallback is not None
        return has_effect or is_guarded or not needed.isdisjoint(step.results)

    def pruned(body: Graph) -> Graph:
        kept = []
        for step in filter(is_needed, reversed(body.steps)):
            op = step.op
            if isinstance(op, Block):
                op = type(op)(name_=op.name_, body=pruned(op.body))
            elif isinstance(op, Branch):
                op = Branch(then=pruned(op.then), otherwise=pruned(op.otherwise))
            elif isinstance(op, Read):
                needed.add(op.variable)
            needed.update(step.arguments)
            if isinstance(step, GuardedStep) and step.fallback:
                needed.update(step.fallback.operands)
            kept.append(step if op is step.op else Step(op, step.arguments, (), step.origin))
        return body.with_steps(reversed(kept))

    # A loop's variable may be read above its last write, so one pass does not find them all.
    while True:
        known, result = len(needed), pruned(graph)
        if len(needed) == known:
            return result
