"""Collects the steps of a graph: scalars, checks, and the calls that the interpreter serves."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from tensorwire.core.dtypes import BOOL, INT64, DType
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.lowering import may_refuse
from tensorwire.frontend import python
from tensorwire.frontend.loops.types import Types, Union
from tensorwire.frontend.loops.values import (
    Lazy,
    NotCompiledError,
    Value,
    assemble,
    constant,
    node_of,
    parts_of,
    union_of,
    unknown_shape,
)
from tensorwire.frontend.python.run import current
from tensorwire.ir.control import Call, FailIf, Fallback, GuardedStep, Plain
from tensorwire.ir.graph import Graph, Node, Origin, Step
from tensorwire.ir.op import OPS, Fusable, Primitive

# The time that LLVM takes grows faster than this does.
_MOST_STEPS = 6000
_TESTS = ("equal", "less", "less_equal", "is_nan")


class Work(NamedTuple):
    """What the interpreter would do at this point of the program: `action(*operands)`."""

    action: Callable[..., Any] | None = None
    operands: Sequence[Value] = ()
    # The action takes the `Surroundings` first.
    needs_surroundings: bool = False
    # It changes its first operand, an array.
    changes_first: bool = False
    # There is no action, and the one operand is a table that has many removed entries.
    compacts: bool = False
    # It only makes an array of its one operand, a list.
    packs: bool = False


# For a check whose failure only a new run can deal with.
RESTART = Work()


class Site(NamedTuple):
    """A fallback, as Python needs to know it."""

    node: python.Node
    # Without its operands.
    work: Work
    operands: tuple[Union, ...]
    lengths_only: bool
    result: Union | None
    # A `try` within the loop may catch its error.
    in_try: bool


class UnreachableError(Exception):
    """Control does not get past the step that was just added."""


def elementwise_op(name: str) -> Fusable:
    op = OPS[name]()
    assert isinstance(op, Fusable)
    return op


def graph_of(steps: Sequence[Step]) -> Graph:
    return Graph((), tuple(steps), ())


class Builder:
    def __init__(self, types: Types, node: python.Node) -> None:
        self.types = types
        # What is being translated.
        self.node = node
        self.steps: list[Step] = []
        self.sites: list[Site] = []
        # The views that those steps have made, so that a stencil reads each only once.
        self.views: dict[tuple[Any, ...], Node] = {}
        self.in_try = False
        # Counts the steps that change an array.
        self.stores = 0
        self.step_count = 0
        self._source = current().source

    @contextlib.contextmanager
    def nested(self) -> Iterator[list[Step]]:
        """The steps of a body, which ends wherever control cannot go on."""
        outer, self.steps, node = self.steps, [], self.node
        views, self.views = self.views, {}
        try:
            yield self.steps
        except UnreachableError:
            pass
        finally:
            self.steps, self.views, self.node = outer, views, node

    def origin(self) -> Origin:
        return Origin(line=self._source.position(self.node)[0])

    def add(
        self,
        op: Primitive,
        arguments: Sequence[Node],
        results: Sequence[Node] = (),
        fallback: Fallback | None = None,
    ) -> None:
        self.step_count += 1
        if self.step_count > _MOST_STEPS:
            raise NotCompiledError("it is too long")
        self.steps.append(GuardedStep(op, (*arguments,), (*results,), self.origin(), fallback))

    def make(
        self,
        op: Primitive,
        arguments: Sequence[Node],
        dtype: DType,
        shape: Sequence[Any] = (),
        fallback: Fallback | None = None,
    ) -> Node:
        self.add(op, arguments, [result := node_of(dtype, shape)], fallback)
        return result

    def fallback(
        self, work: Work, lengths_only: bool = False, result: Union | None = None
    ) -> Fallback:
        assert lengths_only or not any(isinstance(each, Lazy) for each in work.operands)
        unions, nodes = tuple(map(union_of, work.operands)), []
        for operand, union in zip(work.operands, unions, strict=True):
            parts = parts_of(self.types, operand)
            nodes += [parts[key] for key in self.types.keys(union)]
        bare = work._replace(operands=())
        self.sites.append(Site(self.node, bare, unions, lengths_only, result, self.in_try))
        return Fallback(len(self.sites) - 1, tuple(nodes), lengths_only)

    def fail_if(self, condition: Node, work: Work, lengths_only: bool = True) -> None:
        if condition.constant is None or condition.constant:
            self.add(FailIf(), [condition], (), self.fallback(work, lengths_only))

    def fail(self, work: Work = RESTART) -> NoReturn:
        self.fail_if(constant(True, BOOL), work, lengths_only=False)
        raise UnreachableError

    def call(
        self, name: str, work: Work, result: Union, shortcut: Primitive | None = None
    ) -> Value:
        """The action's result, which is new, and must have one of these types."""
        results: list[Node] = []

        def part(key: Any) -> Node:
            results.append(node_of(key[1], unknown_shape(key[2])))
            return results[-1]

        value, fallback = assemble(self.types, result, part), self.fallback(work, result=result)
        self.add(Call(function=name, shortcut=shortcut), fallback.operands, results, fallback)
        return value

    def apply(self, op: Fusable | str, operands: Sequence[Node], work: Work = RESTART) -> Node:
        """On scalars. An op that has no parameters may be given by its name."""
        op = elementwise_op(op) if isinstance(op, str) else op
        specs = [TensorSpec(node.spec.dtype, ()) for node in operands]
        fallback = self.fallback(work, lengths_only=True) if may_refuse(op, specs) else None
        return self.make(op, operands, op.infer(*specs).dtype, (), fallback)

    def plain(self, operation: str, first: Node, *others: Node | float) -> Node:
        """A number takes the first operand's dtype."""
        dtype = first.spec.dtype
        nodes = [each if isinstance(each, Node) else constant(each, dtype) for each in others]
        return self.make(
            Plain(operation=operation), [first, *nodes], BOOL if operation in _TESTS else dtype
        )

    def convert(self, node: Node, dtype: DType = INT64) -> Node:
        """For a value that is sure to fit."""
        if node.spec.dtype == dtype:
            return node
        if node.constant is not None:
            return constant(node.constant.astype(dtype), dtype)
        return self.make(Plain(operation="convert"), [node], dtype)

    def select(self, condition: Node, chosen: Node, other: Node) -> Node:
        if condition.constant is not None or chosen is other:
            return chosen if condition.constant else other
        return self.plain("select", chosen, other, condition)

    def negation(self, condition: Node) -> Node:
        if condition.constant is not None:
            return constant(not condition.constant, BOOL)
        return self.plain("xor", condition, True)

    def both(self, first: Node, second: Node) -> Node:
        for one, other in ((first, second), (second, first)):
            if one.constant is not None:
                return other if one.constant else one
        return self.plain("and", first, second)

    def either(self, first: Node, second: Node) -> Node:
        for one, other in ((first, second), (second, first)):
            if one.constant is not None:
                return one if one.constant else other
        return self.plain("or", first, second)
