"""A tracer that computes as it goes, for a program that has no plan or can have none.

A step on small tensors runs at once. One on large tensors is deferred, so that it can fuse with
those that follow, and runs when somebody looks at its result.
"""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tensorwire.core.arrays import Array, can_reshape
from tensorwire.core.job import Job
from tensorwire.core.messages import Messages
from tensorwire.core.shapes import MAX_RANK, TensorSpec, check_shape
from tensorwire.ir.graph import Graph, Node, Origin, Step, graph_behind
from tensorwire.ir.op import Pattern, Primitive, View
from tensorwire.ir.tracer import Tracer, Value, check_dtypes, infer_all, rearranged_by
from tensorwire.request.sources import Probe, Source

# From this many elements on, planning a step costs less than the pass over memory that it saves.
LARGE = 1 << 17
# So many deferred steps run when the text goes back a line, which makes a loop's graphs repeat.
_DEFERRED_BEFORE_A_ROUND = 24
_MOST_DEFERRED = 256
# About what a node and the objects around it take.
_NODE_BYTES = 768


class Prepared(Protocol):
    """An op that has been lowered for the specs of its arguments."""

    @property
    def results(self) -> Sequence[TensorSpec]:
        """None of them, if its result is its first argument as it is."""

    @property
    def is_large(self) -> bool: ...


class Runner(Protocol):
    """Computes for an `EagerTracer`, and keeps the accounts of its memory."""

    live_bytes: int
    budget_bytes: int

    def claim(self, nbytes: int) -> None: ...

    def prepare(self, op: Primitive, specs: tuple[TensorSpec, ...]) -> Prepared: ...

    def run_step(self, prepared: Any, arrays: Sequence[Array]) -> list[Array]: ...

    def overwrite(self, prepared: Any, target: Array, arrays: Sequence[Array]) -> None: ...

    def run_graph(self, graph: Graph, arrays: Sequence[Array]) -> list[Array]: ...

    def run_known_graph(self, graph: Graph, arrays: Sequence[Array]) -> list[Array]:
        """For a small graph that comes again as the same object."""

    def searched_nodes(self, graph: Graph) -> set[Node]: ...

    def copy(self, array: Array) -> Array: ...

    def load(self, source: Source, spec: TensorSpec) -> Array: ...


class Buffer:
    """Memory that is changed in place, and who else still needs what it holds now."""

    __slots__ = ("borrowers", "is_awaited")

    def __init__(self) -> None:
        self.borrowers: weakref.WeakSet[Any] | None = None
        # Whether a deferred step reads it.
        self.is_awaited = False


class EagerNode(Node):
    """It has its elements, unless it is deferred or is an input that nothing has read yet."""

    __slots__ = ("array", "base", "buffer", "counted_bytes", "runner")

    def __init__(self, number: int, spec: TensorSpec, origin: Origin, runner: Runner) -> None:
        self.number, self.spec, self.origin, self.runner = number, spec, origin, runner
        self.input = self.constant = self.step = self.rearranges = None
        self.is_stored = False
        self.array: Array | None = None
        # For a view, the node that owns the memory.
        self.base: EagerNode | None = None
        self.buffer: Buffer | None = None
        self.counted_bytes = _NODE_BYTES
        runner.live_bytes += _NODE_BYTES

    def own(self, array: Array) -> None:
        self.array, self.step = array, None
        self.counted_bytes += array.nbytes
        self.runner.live_bytes += array.nbytes

    def look_at(self, source: "EagerNode", array: Array) -> None:
        self.array, self.step = array, None
        self.base, self.buffer = source.base or source, source.buffer

    def __del__(self) -> None:
        self.runner.live_bytes -= self.counted_bytes


class EagerTracer(Tracer):
    is_eager = True

    def __init__(self, job: Job, sources: Mapping[str, Source], runner: Runner) -> None:
        super().__init__(job, sources)
        self.runner = runner
        # While this is set, nothing is deferred, so each error comes where Python's would.
        self.runs_at_once = False
        self._deferred: list[Step] = []
        self.messages = Messages()
        self.ran_native_loops = False
        self._spared: set[int] = set()
        self._probed: dict[tuple[str, Probe], bool] = {}

    def _node(self, spec: TensorSpec) -> EagerNode:
        return EagerNode(next(self._numbers), spec, self.origin, self.runner)

    def handle(self, node: Node, untyped: bool = False) -> Value:
        return super().handle(node, untyped) if node.step else Value(node, untyped)

    def reserve(self, nbytes: int) -> None:
        self.runner.claim(nbytes)
        self.runner.live_bytes += nbytes

    def write(self, text: str) -> None:
        self.messages.write(text)

    def constant(self, array: Array, untyped: bool = False) -> Value:
        value = self.adopt(array)
        value.node.constant, value.untyped = array, untyped
        return value

    def adopt(self, array: Array) -> Value:
        """An array that nobody else will change."""
        node = self._node(TensorSpec(array.dtype, array.shape))
        node.own(array)
        return Value(node)

    def borrow(self, array: Array) -> Value:
        """An array whose memory is not the request's."""
        node = self._node(TensorSpec(array.dtype, array.shape))
        node.array = array
        return Value(node)

    def probe(self, input_name: str, probe: Probe) -> bool:
        if (input_name, probe) not in self._probed:
            self._probed[input_name, probe] = probe(self.job, self.sources[input_name])
        return self._probed[input_name, probe]

    def read(self, value: Value) -> Array:
        if value.node.step:
            self.compute([value.node])
        return self._array(value.node)

    def length(self, count: Value, most: int) -> int:
        return int(self.read(count))

    def _array(self, node: Any) -> Array:
        array: Array | None = node.array
        if array is None:
            source = self.sources[node.input]
            array = self.runner.load(source, node.spec)
            if source.in_place:
                node.array = array
            else:
                node.own(array)
        return array

    def apply_primitive(self, op: Primitive, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        self.effort += 1
        specs = tuple([node.spec for node in nodes])
        is_deferred = any(node.step for node in nodes)
        if isinstance(op, View):
            check_dtypes(op, specs)
            if op.changes_nothing(*specs):
                return nodes
            results = infer_all(op, specs)
            if not is_deferred:
                return (self._view(op, nodes[0], self._result(op, nodes, results[0])),)
            return self._defer(op, nodes, results)
        prepared = self.runner.prepare(op, specs)
        if not prepared.results:
            return nodes[:1]
        if is_deferred or prepared.is_large:
            return self._defer(op, nodes, prepared.results)
        arrays = self.runner.run_step(prepared, [self._array(node) for node in nodes])
        made = tuple([self._result(op, nodes, spec) for spec in prepared.results])
        for node, array in zip(made, arrays, strict=True):
            node.own(array)
        return made

    def _result(self, op: Primitive, arguments: Sequence[Node], spec: TensorSpec) -> EagerNode:
        note_rearranged(node := self._node(spec), op, arguments)
        return node

    def _view(self, op: View, source: Any, node: EagerNode) -> EagerNode:
        dtype, shape = node.spec
        if 0 in shape:
            node.own(np.empty(check_shape(shape), dtype))
            return node
        array = self._array(source)
        takes_layout = op.inputs[0].strided or array.flags.c_contiguous
        if takes_layout or (op.pattern is Pattern.RESHAPE and can_reshape(array, shape)):
            node.look_at(source, op.view(array, shape))
        else:
            node.own(op.view(self.runner.copy(array), shape))
        return node

    def view_of(self, source: Any, op: View) -> Value | None:
        """A short way for a node at hand. None leaves it to `apply`."""
        if source.array is None or (seen := op.quick_view(source.array)) is None:
            return None
        if not seen.size or seen.ndim > MAX_RANK:
            return None
        self.effort += 1
        node = self._result(op, (source,), TensorSpec(seen.dtype, seen.shape))
        node.look_at(source, seen)
        return Value(node)

    def _defer(
        self, op: Primitive, arguments: tuple[Any, ...], specs: Sequence[TensorSpec]
    ) -> tuple[Node, ...]:
        results = tuple([self._result(op, arguments, spec) for spec in specs])
        step = Step(op, arguments, results, self.origin)
        for node in results:
            node.step = step
        for node in arguments:
            if node.buffer:
                node.buffer.is_awaited = True
        self._deferred.append(step)
        if self.runs_at_once:
            self.compute(results)
        return results

    def move_to(self, origin: Origin) -> None:
        """The steps that come next belong to this place in the text."""
        goes_back, self.origin = origin.line < self.origin.line, origin
        if len(self._deferred) >= (_DEFERRED_BEFORE_A_ROUND if goes_back else _MOST_DEFERRED):
            self.compute_held()

    def compute_held(self) -> None:
        """Run every deferred step whose result can still be asked for."""
        if self._deferred:
            self.compute(held := self._held())
            self._settle(graph_behind(held).steps)

    def compute(self, wanted: Sequence[Node]) -> None:
        """Run the steps behind these nodes, and keep what other deferred nodes need of that."""
        if not (owners := {_owner(node) for node in wanted if node.step}):
            return
        held = [node for node in self._held() if node.step]
        graph = graph_behind(owners)
        made = {n.number for s in graph.steps if not isinstance(s.op, View) for n in s.results}
        kept = {node for node in graph_behind(held, made).inputs if node.number in made}
        # A search is quick only if it need not keep all scores. Next time they are kept after all.
        spared = {n for n in self.runner.searched_nodes(graph) if n.number not in self._spared}
        self._spared.update(node.number for node in spared)
        parts = {node for node in wanted if node.step and _owner(node) in spared}
        self._run(
            graph_behind(parts | owners) if parts else graph, (owners | kept) - spared | parts
        )
        self._settle(graph_behind([*held, *wanted]).steps)

    def compute_last(self, wanted: Sequence[Node]) -> None:
        """Nothing else will be asked for, so a search need not keep its scores or their order."""
        if deferred := {node for node in wanted if node.step}:
            self._run(graph_behind(deferred), deferred)
            self._settle(())

    def _run(self, graph: Graph, wanted: set[Node]) -> None:
        outputs: list[Any] = sorted(wanted, key=lambda node: node.number)
        arrays = [self._array(node) for node in graph.inputs]
        computed = self.runner.run_graph(Graph(graph.inputs, graph.steps, tuple(outputs)), arrays)
        for node, array in zip(outputs, computed, strict=True):
            node.own(array)

    def _settle(self, needed: Sequence[Step]) -> None:
        """Views of what is now computed are made, and steps that nothing needs are dropped."""
        for step in set(self._deferred).difference(needed):
            for node in step.results:
                # A step and its results would keep each other, and their arguments' memory.
                node.step = None
        self._deferred = []
        for step in needed:
            if isinstance(step.op, View) and not step.arguments[0].step:
                self._view(step.op, step.arguments[0], step.results[0])  # type: ignore[arg-type]
            else:
                self._deferred.append(step)

    def private_copy(self, value: Value) -> Value:
        """The same elements in new, C-contiguous memory."""
        copy = self.adopt(self.runner.copy(self.read(value)))
        copy.untyped = value.untyped
        return copy

    def overwrite(self, op: Primitive, target: Value, *others: Value) -> None:
        """Apply an op that `overwrites` to the very memory of its target."""
        self.effort += 1
        specs = tuple([value.spec for value in (target, *others)])
        array, arrays = self.read(target), [self.read(value) for value in others]
        arrays = [self.runner.copy(x) if np.may_share_memory(x, array) else x for x in arrays]
        self.runner.overwrite(self.runner.prepare(op, specs), array, arrays)

    def close(self) -> None:
        self._settle(())
        self._known.clear()
        super().close()


def note_rearranged(result: Node, op: Primitive, arguments: Sequence[Node]) -> None:
    whole = rearranged_by(op, arguments)
    # Only an input is ever asked about, and any other would be kept for nothing.
    result.rearranges = whole if whole and whole.input is not None else None


def _owner(node: Node) -> Node:
    """The deferred node whose memory a deferred view looks at."""
    while node.step and isinstance(node.step.op, View):
        node = node.step.arguments[0]
    return node
