"""Builds the graph of a recipe, a step at a time, inferring each result's dtype and shape."""

import itertools
import math
import weakref
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn, Protocol

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, FLOAT64, STRING, DType, is_text, list_dtypes
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec, check_shape
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.graph import Node, Origin, Step
from tensorwire.ir.op import Op, Pattern, Primitive, View
from tensorwire.ir.references import Reference
from tensorwire.request.sources import Probe, Source, label_of

# About what a step takes as Python objects, in a graph or in a plan.
STEP_BYTES = 2 << 10
_STEPS_TO_A_CLAIM = 64
_STAGE_EFFORT = 40
# The ops and dtypes that have passed `check_dtypes`, of which so short a list has only so many.
_ACCEPTED: set[Hashable] = set()
_MOST_REMEMBERED_ARGUMENTS = 3


class Value:
    """A handle on a node. While one is held, the node's elements are worth keeping.

    An untyped value has the dtype that its numbers suggest, until an op gives it another.
    """

    __slots__ = ("__weakref__", "node", "untyped")

    def __init__(self, node: Node, untyped: bool = False) -> None:
        self.node = node
        self.untyped = untyped

    @property
    def spec(self) -> TensorSpec:
        return self.node.spec

    @property
    def dtype(self) -> DType:
        return self.node.spec.dtype

    @property
    def shape(self) -> Shape:
        return self.node.spec.shape


class NotTraceableError(Exception):
    """A program cannot be served by a plan, at least for these inputs. It is run eagerly instead.

    Its text is the reason. A plan's kernel raises it too, if a plain number is not of the type or
    range that the plan assumed.
    """


class Oracle(Protocol):
    """Answers what tracing must know about the data. Each answer joins the plan's cache key."""

    def probe(self, input_name: str, probe: Probe, origin: Origin) -> bool: ...

    def read(self, node: Node, held: Sequence[Node]) -> Array:
        """The elements of a small node. Work that the `held` nodes share with it is kept."""

    def length(self, node: Node, held: Sequence[Node], most: int) -> int:
        """The same for a count. Where a request is only planned, it is assumed."""


class _NoOracle:
    def probe(self, *_: Any) -> NoReturn:
        raise NotTraceableError("there is no data")

    read = length = probe


_NO_ORACLE: Oracle = _NoOracle()


@dataclass
class PlanNotes:
    """What `/v1/plan` learns from a trace, and what it has learnt from others."""

    named: dict[str, TensorSpec] = field(default_factory=dict)
    # The tensors that each line of a program gives.
    lines: dict[int, dict[str, TensorSpec]] = field(default_factory=dict)
    # The lengths that a program was given, in order.
    lengths_shown: list[tuple[Origin, Shape]] = field(default_factory=list)
    # Of those, by their place and position, the ones that follow from an assumed length.
    doubtful: Mapping[Origin, Collection[int]] = field(default_factory=dict)
    # The nodes that stand for those, on which nothing may branch.
    assumed: set[Node] = field(default_factory=set)
    # By its line, how each loop would run.
    loops: dict[int, str] = field(default_factory=dict)


class Tracer:
    # Whether it computes as it goes, rather than only building a graph.
    is_eager = False
    # A program that takes more is not worth a plan.
    most_effort = math.inf

    def __init__(
        self, job: Job, sources: Mapping[str, Source], oracle: Oracle = _NO_ORACLE
    ) -> None:
        self.job = job
        self.sources = sources
        self.steps: list[Step] = []
        # Of the steps that come next.
        self.origin = Origin()
        # About how long the recipe has taken, in steps.
        self.effort = 0
        # Set for `/v1/plan`.
        self.notes: PlanNotes | None = None
        self._oracle = oracle
        self._numbers = itertools.count()
        # So that what is asked for twice is computed once.
        self._known: dict[Hashable, tuple[Node, ...]] = {}
        self._handles: weakref.WeakSet[Value] = weakref.WeakSet()

    def close(self) -> None:
        """A program's values may refer to each other, and so outlive it. Its inputs must not: a
        deleted entry takes room on the disk for as long as it is mapped."""
        self.sources, self._oracle = {}, _NO_ORACLE

    def _node(self, spec: TensorSpec) -> Node:
        return Node(next(self._numbers), spec, self.origin)

    def handle(self, node: Node, untyped: bool = False) -> Value:
        value = Value(node, untyped)
        self._handles.add(value)
        return value

    def note_name(self, name: str, spec: TensorSpec, replaces: bool = False) -> None:
        if self.notes and (replaces or name not in self.notes.named):
            self.notes.named[name] = spec

    def reserve(self, nbytes: int) -> None:
        """Claim memory for the recipe's own objects, until the request ends."""
        self.job.reserve(nbytes)

    def write(self, text: str) -> None:
        """Take what a program prints."""
        raise NotTraceableError("the program prints")

    def input(self, name: str, dtype: DType | None = None) -> Value:
        """An input as it was given or, if it is untyped, read straight into `dtype`."""
        source, untyped = self.sources[name], dtype is None and not self.sources[name].typed
        if source.fault:
            raise source.fault
        spec = TensorSpec(dtype or source.dtype or FLOAT64, source.shape)
        if (name, spec.dtype) not in self._known:
            node = self._node(spec)
            node.input, self._known[name, spec.dtype] = name, (node,)
            node.is_stored = source.is_stored
        if not untyped:
            self.note_name(name, spec)
        return self.handle(self._known[name, spec.dtype][0], untyped)

    def constant(self, array: Array, untyped: bool = False) -> Value:
        """Only for what the recipe itself spells out, since a cached plan keeps it."""
        spec = TensorSpec(array.dtype, array.shape)
        key = spec, array.tobytes()
        if key not in self._known:
            node = self._node(spec)
            node.constant, self._known[key] = array.copy(order="C"), (node,)
            node.constant.flags.writeable = False
        return self.handle(self._known[key][0], untyped)

    def apply(self, op: Op, *arguments: Value) -> Value:
        (result,) = self.apply_all(op, *arguments)
        return result

    def apply_all(self, op: Op, *arguments: Value) -> tuple[Value, ...]:
        """Apply an op with any number of outputs. Dtypes are checked, and never changed."""
        if isinstance(op, Composite):
            check_dtypes(op, [argument.spec for argument in arguments])
            traced = op.trace(self, *arguments)
            return (traced,) if isinstance(traced, Value) else traced
        assert isinstance(op, Primitive)
        results = self.apply_primitive(op, tuple([argument.node for argument in arguments]))
        return tuple(map(self.handle, results))

    def apply_primitive(self, op: Primitive, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        self.job.check()
        self.effort += 1
        key = op.key, nodes
        if key not in self._known:
            specs = [node.spec for node in nodes]
            check_dtypes(op, specs)
            idle = op.changes_nothing(*specs)
            self._known[key] = nodes[:1] if idle else self._add_step(op, nodes).results
        return self._known[key]

    def _add_step(self, op: Primitive, arguments: tuple[Node, ...]) -> Step:
        specs = infer_all(op, [node.spec for node in arguments])
        step = Step(op, arguments, tuple(map(self._node, specs)), self.origin)
        for node in step.results:
            node.step, node.rearranges = step, rearranged_by(op, arguments)
        self.steps.append(step)
        if len(self.steps) % _STEPS_TO_A_CLAIM == 0:
            self.job.reserve(_STEPS_TO_A_CLAIM * STEP_BYTES)
        return step

    def has_data(self, value: Value) -> bool:
        """Whether it is an input that came with its elements."""
        return value.node.input is not None and self.sources[value.node.input].has_data

    def probe(self, input_name: str, probe: Probe) -> bool:
        return self._oracle.probe(input_name, probe, self.origin)

    def read(self, value: Value) -> Array:
        """Compute a small value now, because a shape or a branch depends on it."""
        if value.node.constant is not None:
            return value.node.constant
        self._charge_for_stage()
        return self._oracle.read(value.node, self._held())

    def length(self, count: Value, most: int) -> int:
        """Compute now a length that depends on data. A plan without data allows for `most`."""
        self._charge_for_stage()
        return self._oracle.length(count.node, self._held(), most)

    def _charge_for_stage(self) -> None:
        """Each stage walks the graph so far."""
        self.effort += _STAGE_EFFORT + len(self.steps) // 16

    def _held(self) -> list[Node]:
        return [value.node for value in self._handles]


class Composite(Op):
    def trace(self, tracer: Tracer, *values: Any, **unused: Any) -> Value | tuple[Value, ...]:
        """Apply other ops to a `Value` for each input, and return one for each output."""
        raise NotImplementedError


class Recipe(Hashable, Protocol):
    """What to compute: one op, a pipeline or a program. Equal recipes share their plans."""

    @property
    def nbytes(self) -> int:
        """About what it takes as Python objects, for the cache."""

    @property
    def references(self) -> Sequence[Reference]:
        """The stored tensors that must be added to the inputs before it is traced."""

    @property
    def runs_eagerly(self) -> bool:
        """Whether it is run without a plan, until the same dtypes and shapes keep coming."""

    @property
    def output_names(self) -> Sequence[str]:
        """As far as they are known before it is traced."""

    def trace(self, tracer: Tracer) -> dict[str, Value]:
        """Returns the outputs. It must do the same whenever the tracer tells it the same."""


class Call(NamedTuple):
    """What every way in becomes."""

    recipe: Recipe
    inputs: Mapping[str, Source]


def infer_all(op: Primitive, specs: Sequence[TensorSpec]) -> tuple[TensorSpec, ...]:
    inferred = op.infer(*specs)
    results = (inferred,) if isinstance(inferred, TensorSpec) else inferred
    for spec in results:
        check_shape(spec.shape)
    return results


def rearranged_by(op: Primitive, arguments: Sequence[Node]) -> Node | None:
    if isinstance(op, View) or op.pattern is Pattern.GATHER:
        return arguments[0].rearranges or arguments[0]
    return None


def check_dtypes(op: Op, specs: Sequence[TensorSpec]) -> None:
    if (key := (type(op), *[spec.dtype for spec in specs])) not in _ACCEPTED:
        _check_dtypes(op, specs)
        if len(specs) <= _MOST_REMEMBERED_ARGUMENTS and not any(is_text(s.dtype) for s in specs):
            _ACCEPTED.add(key)


def _check_dtypes(op: Op, arguments: Sequence[TensorSpec]) -> None:
    places = list(zip(op.places(len(arguments)), arguments, strict=True))
    sharing = [
        (pointer, value.dtype) for (input_, pointer), value in places if not input_.own_dtype
    ]
    for pointer, dtype in sharing[1:]:
        if dtype != sharing[0][1]:
            expected, got = DTYPE_NAMES[sharing[0][1]], DTYPE_NAMES[dtype]
            detail = (
                f"{op.label()}: {label_of(pointer)} is {got} but {label_of(sharing[0][0])} is "
                f"{expected}. Dtypes are never promoted; cast one to the other's."
            )
            context = {"expected": expected, "got": got}
            raise TensorwireError("DTYPE_MISMATCH", detail, pointer, context)
    for (input_, pointer), value in places:
        if (STRING if is_text(value.dtype) else value.dtype) not in input_.dtypes:
            got = DTYPE_NAMES[value.dtype]
            detail = (
                f"{op.label()} does not take {got} for {operand(label_of(pointer))}; "
                f"use one of {list_dtypes(input_.dtypes)}."
            )
            supported = [DTYPE_NAMES[dtype] for dtype in input_.dtypes]
            raise TensorwireError(
                "UNSUPPORTED_DTYPE", detail, pointer, {"got": got, "supported": supported}
            )
