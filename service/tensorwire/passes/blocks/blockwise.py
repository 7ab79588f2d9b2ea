"""Runs a group's steps on blocks, all of one shape and so all by one small plan.

The last block along a cut is moved back to fit, and repeats a little of the one before.
"""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from pydantic import SkipValidation

from tensorwire.core.arrays import Array, window
from tensorwire.core.dtypes import DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.chains.kernel import AxisMap
from tensorwire.engine.planning.plan import Plan
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.op import Kernel, Primitive
from tensorwire.ops.products.distances import Cdist
from tensorwire.ops.products.matmul import Matmul, MatrixProduct
from tensorwire.passes.blocks.axes import axes_through
from tensorwire.passes.blocks.groups import Cut

# From steps, the leaves that they read and the nodes to keep, to a plan for one thread.
Scheduler: TypeAlias = Callable[[list[Step], Sequence[Node], Collection[Node]], Plan]


class _Leaf(NamedTuple):
    """How a block reads one of the group's arguments."""

    argument: int
    # Its axis for each cut. None where every block reads all of it.
    axes: AxisMap
    dense: bool


class _PartOfProduct(Primitive):
    """It sums in the order that the whole product would."""

    inputs = Matmul.inputs

    op: SkipValidation[MatrixProduct | Cdist]
    wholes: SkipValidation[Sequence[TensorSpec]]

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        return self.op.lower(a, b, self.wholes)


class _BlockJob(Job):
    """Only a job's own thread may claim memory. Blocks are alike, so it claims for them all."""

    def __init__(self, job: Job) -> None:
        self.threads = job.threads
        self._job, self._owner, self._claimed = job, threading.get_ident(), 0

    def split(self, count: int, task: Callable[[int], object]) -> None:
        self._job.split(count, task)

    def with_crew(self, most_threads: int, lead: Callable[..., bool], *arguments: object) -> bool:
        return self._job.with_crew(most_threads, lead, *arguments)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return self._job.empty(shape, dtype)

    def copy(self, target: Array, source: Array) -> None:
        self._job.copy(target, source)

    def call_library(
        self,
        function: Callable[..., tuple[Array, ...]],
        memory_bytes: int,
        /,
        *arrays: Array,
        **options: object,
    ) -> tuple[Array, ...]:
        return self._job.call_library(function, memory_bytes, *arrays, **options)

    def check(self) -> None:
        self._job.check()

    def reserve(self, nbytes: int) -> None:
        if threading.get_ident() == self._owner and nbytes > self._claimed:
            self._job.reserve(nbytes - self._claimed)
            self._claimed = nbytes


class Blockwise:
    """It holds copies of the steps, with the shapes of a block, and nothing of the graph."""

    def __init__(
        self,
        members: Sequence[Step],
        cuts: Sequence[Cut],
        arguments: Sequence[Node],
        outputs: Sequence[Node],
        schedule: Scheduler,
    ) -> None:
        self._schedule = schedule
        self._lengths = [cut.length for cut in cuts]
        self._thicknesses = [cut.thickness for cut in cuts]
        self._leaves: dict[_Leaf, Node] = {}
        self._numbers = itertools.count()
        parts: dict[Node, Node] = {}
        self._steps = [self._copy(step, cuts, arguments, parts) for step in members]
        self._outputs = [parts[node] for node in outputs]
        self._output_axes = [tuple(cut.axes[n.step] for cut in cuts) for n in outputs if n.step]
        self._starts = [range(0, cut.length, cut.thickness) for cut in cuts]
        self.count = math.prod(map(len, self._starts))

    def _copy(
        self, step: Step, cuts: Sequence[Cut], arguments: Sequence[Node], parts: dict[Node, Node]
    ) -> Step:
        own, read = tuple(cut.axes[step] for cut in cuts), []
        places = step.op.places(len(step.arguments))
        for node, through, (input_, _) in zip(
            step.arguments, axes_through(step) or (), places, strict=True
        ):
            if node in parts:
                read.append(parts[node])
                continue
            axes = tuple(through.index(axis) if axis in through else None for axis in own)
            leaf = _Leaf(arguments.index(node), axes, not input_.strided)
            if leaf not in self._leaves:
                self._leaves[leaf] = self._part_of(node, axes)
            read.append(self._leaves[leaf])
        parts |= {node: self._part_of(node, own) for node in step.results}
        op = step.op
        if isinstance(op, MatrixProduct | Cdist):
            op = _PartOfProduct.model_construct(op=op, wholes=[n.spec for n in step.arguments])
        return Step(op, tuple(read), tuple(parts[node] for node in step.results), step.origin)

    def _part_of(self, node: Node, axes: AxisMap) -> Node:
        thick = dict(zip(axes, self._thicknesses, strict=True))
        shape = tuple(thick.get(axis, length) for axis, length in enumerate(node.spec.shape))
        return Node(next(self._numbers), TensorSpec(node.spec.dtype, shape), node.origin)

    @functools.cached_property
    def plan(self) -> Plan:
        plan = self._schedule(self._steps, [*self._leaves.values()], self._outputs)
        return plan._replace(outputs={str(node.number): node.number for node in self._outputs})

    @property
    def block_bytes(self) -> int:
        """What one thread needs for a block."""
        copied = [n for leaf, n in self._leaves.items() if leaf.dense and set(leaf.axes) != {None}]
        return self.plan.working_bytes + sum(node.spec.nbytes for node in copied)

    def on(self, job: Job, arrays: Sequence[Array]) -> Callable[..., tuple[Shape, list[Array]]]:
        """A function from a start along each cut to a block that holds it: its corner and its
        outputs. Any thread may call that."""
        return functools.partial(self._compute, self.plan, _BlockJob(job), arrays)

    def _compute(
        self, plan: Plan, job: Job, arrays: Sequence[Array], *starts: int
    ) -> tuple[Shape, list[Array]]:
        corner, given = self._corner(starts), {}
        spans = [slice(at, at + n) for at, n in zip(corner, self._thicknesses, strict=True)]
        for (argument, axes, dense), node in self._leaves.items():
            part = _spanned(arrays[argument], axes, spans)
            given[node.number] = np.asarray(part, order="C") if dense else part
        return corner, [*plan.run(job, given).values()]

    def _corner(self, starts: Sequence[int]) -> Shape:
        each = zip(starts, self._lengths, self._thicknesses, strict=True)
        return tuple(min(start, length - thickness) for start, length, thickness in each)

    def _each_block(self, job: Job, task: Callable[[Shape], object]) -> None:
        blocks = list(itertools.product(*self._starts))
        job.split(len(blocks), lambda number: task(blocks[number]))

    def fill(self, job: Job, *arrays: Array) -> None:
        """Takes the whole outputs, and then the arguments."""
        wholes, compute = arrays[: len(self._outputs)], self.on(job, arrays[len(self._outputs) :])

        def task(starts: Shape) -> None:
            corner, parts = compute(*starts)
            spans = [slice(at, at + n) for at, n in zip(starts, self._thicknesses, strict=True)]
            fresh = [slice(start - at, None) for start, at in zip(starts, corner, strict=True)]
            for whole, part, axes in zip(wholes, parts, self._output_axes, strict=True):
                _spanned(whole, axes, spans)[...] = _spanned(part, axes, fresh)

        self._each_block(job, task)

    def raise_first_error(self, job: Job, *arrays: Array) -> None:
        """Raise what the last step would if it ran whole. No step before it may fail."""
        compute, errors = self.on(job, arrays), []

        def task(starts: Shape) -> None:
            try:
                compute(*starts)
            except TensorwireError as error:
                if "index" not in error.context:
                    raise
                errors.append(_moved(error, self._output_axes[0], self._corner(starts)))

        self._each_block(job, task)
        if not errors:
            return
        first, last = min(errors, key=lambda error: error.context["index"]), self._steps[-1].op
        if isinstance(last, _PartOfProduct) and isinstance(last.op, MatrixProduct):
            raise last.op.overflow_in(last.op.infer(*last.wholes), first.context["index"])
        raise first


def _spanned(array: Array, axes: AxisMap, spans: Sequence[slice]) -> Array:
    box = [slice(None)] * array.ndim
    for axis, span in zip(axes, spans, strict=True):
        if axis is not None:
            box[axis] = span
    return window(array, box)


def _moved(error: TensorwireError, axes: Shape, corner: Shape) -> TensorwireError:
    """An error at an element of a block, as one at that element of the whole."""
    within, offsets = error.context["index"], dict(zip(axes, corner, strict=True))
    index = [at + offsets.get(axis, 0) for axis, at in enumerate(within)]
    error.context["index"], error.detail = (
        index,
        error.detail.replace(f" at {within}", f" at {index}"),
    )
    # Its traceback would keep the block's arrays.
    error.__context__ = None
    return error.with_traceback(None)
