"""The arrays and lists of a graph with control flow, which are changed in place."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.control import Instruction
from tensorwire.ir.graph import Graph
from tensorwire.ir.nested import Nested
from tensorwire.ir.op import Fusable


class Length(Instruction):
    """Of an array's axis, or of a list."""

    has_effect = False
    axis: int = 0

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"{arguments[0]}.shape[{self.axis}]" if self.axis else f"len({arguments[0]})"


class Span(NamedTuple):
    """A slice. Each bound that it has is an argument of the step."""

    has_start: bool = False
    has_stop: bool = False
    # None for a positive one that is an argument too.
    step: int | None = 1


# `int` stands for a position, which is an argument of the step, and None for a new axis.
Part = Span | type[int] | None


def _spelled_index(parts: Sequence[Part], arguments: Sequence[str]) -> str:
    given = iter(arguments[1:])

    def spelled(part: Part) -> str:
        if not isinstance(part, Span):
            return next(given) if part else "None"
        start, stop = (next(given) if has else "" for has in part[:2])
        return f"{start}:{stop}" + f":{part.step or next(given)}" * (part.step != 1)

    return f"{arguments[0]}[{', '.join(map(spelled, parts))}]"


class Index(Instruction):
    """A view, or an element if no axis is left. Without a fallback, positions are in range."""

    has_effect = False
    parts: tuple[Part, ...]

    def spelled(self, arguments: Sequence[str]) -> str:
        return _spelled_index(self.parts, arguments)


class Store(Instruction):
    """Takes an array, a position for each axis, and the element."""

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"{arguments[0]}[{', '.join(arguments[1:-1])}] = {arguments[-1]}"


class Permute(Instruction):
    has_effect = False
    axes: tuple[int, ...]

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"permute({arguments[0]}, {list(self.axes)})"


class Reshape(Instruction):
    """Takes the new lengths. It fails if the array is empty, or has gaps and is no vector."""

    has_effect = False
    # The axis whose length follows from the others.
    inferred: int | None


class Allocate(Instruction):
    """A dense array of the given lengths. The step uses the same memory whenever it is free."""


class Broadcast(Instruction):
    """The shape to which arrays broadcast, as an array with no elements."""

    has_effect = False
    # The others must broadcast to the first.
    keeps_first: bool = False


class Map(Nested, Instruction):
    """Fills its first argument, in one pass, from the others, to which the body's inputs belong."""

    body: Graph
    # The first argument may share memory with the others.
    may_alias: bool = False
    # The body's inputs that stand for whole vectors, which it reads by `Lookup`.
    tables: frozenset[int] = frozenset()

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"fill {arguments[0]} from ({', '.join(arguments[1:])})"

    def graphs(self) -> Iterator[tuple[str, Graph]]:
        yield "", self.body


class Lookup(Fusable):
    """In a `Map`, a table's element at a position that `CheckPositions` has passed."""

    may_fail = False


# What `Call` may have as a shortcut.


class CheckPositions(Instruction):
    """Takes a vector, and a vector of `int64` positions that must lie in it."""


class Reduce(Instruction):
    reduction: Fusable
    # In ascending order. The reduction's own are not looked at.
    axes: tuple[int, ...]

    def result_dtype(self, dtype: DType) -> DType:
        return self.reduction.infer(TensorSpec(dtype, (1,))).dtype


class Product(Instruction):
    """`a @ b`, for vectors and matrices of one float or complex dtype."""


class Inverse(Instruction):
    """Of one matrix."""


class Solve(Instruction):
    """With one matrix, for a vector or a matrix."""


class Take(Instruction):
    """`x[picks]`, for positions along each of the first axes, or a mask of those."""


class Put(Instruction):
    """`x[picks] = values`."""


class RunningSum(Instruction):
    """Of a vector."""


class RunningExtreme(Instruction):
    """Of a vector."""

    is_maximum: bool


class TruePositions(Instruction):
    """In a vector of `bool`."""


class Bisect(Instruction):
    """Takes a sorted vector, and a number or a vector of its dtype to find the places of."""

    from_right: bool


class NewList(Instruction):
    """An empty list."""


class OnItems(Instruction):
    """Works on a list, each of whose items takes `width` words. No position is checked."""

    width: int


class Resize(OnItems):
    """Takes the new length."""


class DropFirst(OnItems):
    """Takes a list that is not empty. On average, the time does not grow with its length."""


class MoveItems(OnItems):
    """Takes a list and a position to copy to, a list and a position to copy from, and a count."""


class GetItem(OnItems):
    """The part of an item that starts at its word `offset`."""

    has_effect = False
    offset: int

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"{arguments[0]}[{arguments[1]}]" + f".{self.offset}" * (self.width > 1)


class SetItem(GetItem):
    has_effect = True

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"{super().spelled(arguments)} = {arguments[2]}"
