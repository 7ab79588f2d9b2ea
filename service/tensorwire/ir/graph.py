"""The graph: nodes, which are tensors without their elements, and the steps between them."""

from dataclasses import dataclass
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError, quote
from tensorwire.ir.op import Primitive


class Origin(NamedTuple):
    """Where in a request a step was asked for: a pipeline's step, or a place in a program."""

    step: str = ""
    pointer: str = ""
    line: int = 0
    column: int = 0
    # Each input of the step's op, with what the program calls it.
    operands: tuple[tuple[str, str], ...] = ()

    def blame(self, error: TensorwireError) -> TensorwireError:
        """Add this place to an error that names none yet."""
        if self.step and "step" not in error.context:
            error.context["step"] = self.step
            error.detail = f"Step {quote(self.step)}: {error.detail}"
            if not (error.pointer or "").startswith(("/inputs/", "/steps/")):
                error.pointer = self.pointer + (error.pointer or "")
        if self.line and "line" not in error.context:
            error.word_for_program(dict(self.operands))
            error.context |= {"line": self.line, "column": self.column}
            error.detail = f"Line {self.line}, column {self.column}: {error.detail}"
            if not (error.pointer or "").startswith("/inputs/"):
                error.pointer = "/program"
        return error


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


@dataclass(eq=False, slots=True)
class Step:
    op: Primitive
    arguments: tuple[Node, ...]
    results: tuple[Node, ...]
    origin: Origin
