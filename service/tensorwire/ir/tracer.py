"""Builds the graph of a recipe, a step at a time, inferring each result's dtype and shape."""

import itertools
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, FLOAT64, DType, list_dtypes
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec, check_shape
from tensorwire.errors import TensorwireError, operand
from tensorwire.ir.graph import Node, Origin, Step
from tensorwire.ir.op import Op, Primitive
from tensorwire.ir.references import Reference
from tensorwire.request.sources import Probe, Source, label_of

# About what a step takes as Python objects, in a graph or in a plan.
STEP_BYTES = 2 << 10
_STEPS_TO_A_CLAIM = 64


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


class AssumptionError(TensorwireError):
    """A plain number is not of the type or range that its plan assumed.

    The executor then traces the recipe again, with `Tracer.reads_numbers` set.
    """

    def __init__(self) -> None:
        super().__init__("NUMERIC_OVERFLOW", "A plain number does not fit its dtype.")


class Oracle(Protocol):
    """Answers what tracing must know about the data. Each answer joins the plan's cache key."""

    def probe(self, input_name: str, probe: Probe) -> bool: ...

    def read(self, node: Node, held: Sequence[Node]) -> Array:
        """The elements of a small node. Work that the `held` nodes share with it is kept."""

    def length(self, node: Node, held: Sequence[Node], most: int) -> int:
        """The same for a count. Where a request is only planned, it is assumed."""


class Tracer:
    def __init__(
        self, job: Job, sources: Mapping[str, Source], oracle: Oracle, reads_numbers: bool = False
    ) -> None:
        self.job = job
        self.sources = sources
        # Whether plain numbers are computed while tracing, so that the plan serves only these.
        self.reads_numbers = reads_numbers
        self.steps: list[Step] = []
        # Of the steps that come next.
        self.origin = Origin()
        # What `/v1/plan` reports: the named tensors, and those that each line of a program gives.
        self.named: dict[str, TensorSpec] = {}
        self.lines: dict[int, dict[str, TensorSpec]] = {}
        # The plain numbers that a program's choices turned on, in order.
        self.choices: list[tuple[Origin, tuple[object, ...]]] = []
        # A recipe that can ask for any number of stages bounds them here.
        self.before_stage: Callable[[], None] = lambda: None
        self._oracle = oracle
        self._numbers = itertools.count()
        # So that what is asked for twice is computed once.
        self._known: dict[Hashable, tuple[Node, ...]] = {}
        self._handles: weakref.WeakSet[Value] = weakref.WeakSet()

    def _node(self, spec: TensorSpec) -> Node:
        return Node(next(self._numbers), spec, self.origin)

    def handle(self, node: Node, untyped: bool = False) -> Value:
        value = Value(node, untyped)
        self._handles.add(value)
        return value

    def input(self, name: str, dtype: DType | None = None) -> Value:
        """An input as it was given or, if it is untyped, read straight into `dtype`."""
        source, untyped = self.sources[name], dtype is None and not self.sources[name].typed
        spec = TensorSpec(dtype or source.dtype or FLOAT64, source.shape)
        if (name, spec.dtype) not in self._known:
            node = self._node(spec)
            node.input, self._known[name, spec.dtype] = name, (node,)
        if not untyped:
            self.named.setdefault(name, spec)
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
        self.job.check()
        _check_dtypes(op, arguments)
        if isinstance(op, Composite):
            traced = op.trace(self, *arguments)
            return (traced,) if isinstance(traced, Value) else traced
        assert isinstance(op, Primitive)
        nodes = tuple([argument.node for argument in arguments])
        key = op.key, nodes
        if key not in self._known:
            idle = op.changes_nothing(*[node.spec for node in nodes])
            self._known[key] = nodes[:1] if idle else self._add_step(op, nodes).results
        return tuple(map(self.handle, self._known[key]))

    def _add_step(self, op: Primitive, arguments: tuple[Node, ...]) -> Step:
        inferred = op.infer(*[node.spec for node in arguments])
        specs = (inferred,) if isinstance(inferred, TensorSpec) else inferred
        for spec in specs:
            check_shape(spec.shape)
        step = Step(op, arguments, tuple(map(self._node, specs)), self.origin)
        for node in step.results:
            node.step = step
        self.steps.append(step)
        if len(self.steps) % _STEPS_TO_A_CLAIM == 0:
            self.job.reserve(_STEPS_TO_A_CLAIM * STEP_BYTES)
        return step

    def has_data(self, value: Value) -> bool:
        """Whether it is an input that came with its elements."""
        return value.node.input is not None and self.sources[value.node.input].has_data

    def probe(self, input_name: str, probe: Probe) -> bool:
        return self._oracle.probe(input_name, probe)

    def read(self, value: Value) -> Array:
        """Compute a small value now, because a shape or a branch depends on it."""
        if value.node.constant is not None:
            return value.node.constant
        self.before_stage()
        return self._oracle.read(value.node, self._held())

    def length(self, count: Value, most: int) -> int:
        """Compute now a length that depends on data. A plan without data allows for `most`."""
        self.before_stage()
        return self._oracle.length(count.node, self._held(), most)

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

    def trace(self, tracer: Tracer) -> dict[str, Value]:
        """Returns the outputs. It must do the same whenever the tracer tells it the same."""


class Call(NamedTuple):
    """What every way in becomes."""

    recipe: Recipe
    inputs: Mapping[str, Source]


def _check_dtypes(op: Op, arguments: Sequence[Value]) -> None:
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
        if value.dtype not in input_.dtypes:
            got = DTYPE_NAMES[value.dtype]
            detail = (
                f"{op.label()} does not take {got} for {operand(label_of(pointer))}; "
                f"use one of {list_dtypes(input_.dtypes)}."
            )
            supported = [DTYPE_NAMES[dtype] for dtype in input_.dtypes]
            raise TensorwireError(
                "UNSUPPORTED_DTYPE", detail, pointer, {"got": got, "supported": supported}
            )
