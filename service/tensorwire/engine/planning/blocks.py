"""Runs a graph on blocks, all of one shape and so all by one small plan.

The last block along a cut is moved back to fit, and repeats a little of the one before.
"""

import functools
import itertools
import math
import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.axes import AxisMap
from tensorwire.core.dtypes import DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels.streams import Stream
from tensorwire.cpu.lowering import Kernel, lower
from tensorwire.engine.planning.plan import Plan
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Graph, Step
from tensorwire.ir.nested import Blocks, Checkpoint, InBlocks
from tensorwire.ops.products.blocks import ContractionBlock
from tensorwire.passes.blocks.consumers import stream_of
from tensorwire.passes.fusion import fuse

# From a block's graph to a plan for one thread.
BlockPlanner: TypeAlias = Callable[[Graph], Plan]


def lower_in_blocks(op: InBlocks, plan_block: BlockPlanner) -> Kernel:
    runner = _BlockRunner(op.blocks, plan_block(op.blocks.body))
    kernel = Kernel(
        runner.fill,
        task_bytes=runner.block_bytes,
        tasks=runner.count,
        work=runner.plan.work * runner.count,
    )
    if op.consumer:
        results = len(op.consumer.graph.outputs)
        kernel = _streamed_into(stream_of(op.consumer).lower(), results, kernel, runner)
    return kernel._replace(fill=functools.partial(_without_tokens, kernel.fill, op.tokens))


def lower_checkpoint(op: Checkpoint, plan_block: BlockPlanner) -> Callable[..., object]:
    """A function of the job and the checkpoint's arguments, which raises its step's error."""
    if isinstance(check := op.check, Step):
        check_indices = lower(check.op, check.specs).check_if_empty
        assert check_indices
        return check_indices

    # It is planned only if it is ever needed.
    def raise_first_error(job: Job, *arrays: Array) -> None:
        runner = _BlockRunner(check, plan_block(fuse(check.body)))
        error = min(runner.errors(job, arrays), key=lambda e: e.context["index"], default=None)
        last = check.body.steps[-1].op
        if error and isinstance(last, ContractionBlock):
            raise last.overflow_in_whole(error.context["index"])
        if error:
            raise error

    return raise_first_error


def _without_tokens(fill: Callable[..., None], count: int, job: Job, *arrays: Array) -> None:
    fill(job, *arrays[: len(arrays) - count])


def _streamed_into(
    consumer: Kernel, results: int, source: Kernel, runner: "_BlockRunner"
) -> Kernel:
    """The kernel takes the consumer's results, the blocks' arguments, and the consumer's others."""

    def fill(job: Job, *arrays: Array) -> None:
        others_from = results + runner.argument_count
        compute = runner.on(job, arrays[results:others_from])

        def block_at(start: int) -> tuple[int, Array]:
            (first,), (block,) = compute(start)
            return first, block

        stream = Stream(block_at, runner.thicknesses[0])
        consumer.fill(job, *arrays[:results], stream, *arrays[others_from:])

    return Kernel(
        fill,
        scratch_bytes=consumer.scratch_bytes,
        task_bytes=source.task_bytes + consumer.task_bytes,
        tasks=max(source.tasks, consumer.tasks),
        work=source.work + consumer.work,
    )


class BlockJob(Job):
    """Only a job's own thread may claim memory. Blocks are alike, so it claims for them all."""

    def __init__(self, job: Job) -> None:
        self.threads = job.threads
        self._job, self._owner, self._claimed = job, threading.get_ident(), 0

    def split(self, count: int, task: Callable[[int], object]) -> None:
        self._job.split(count, task)

    def parallel_for(
        self, most_threads: int, lead: Callable[..., bool], *arguments: object
    ) -> bool:
        return self._job.parallel_for(most_threads, lead, *arguments)

    def call_library(
        self,
        function: Callable[..., tuple[Array, ...]],
        memory_bytes: int,
        /,
        *arrays: Array,
        **options: object,
    ) -> tuple[Array, ...]:
        return self._job.call_library(function, memory_bytes, *arrays, **options)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return self._job.empty(shape, dtype)

    def copy(self, target: Array, source: Array) -> None:
        self._job.copy(target, source)

    def check(self) -> None:
        self._job.check()

    def reserve(self, nbytes: int) -> None:
        if threading.get_ident() == self._owner and nbytes > self._claimed:
            self._job.reserve(nbytes - self._claimed)
            self._claimed = nbytes


class _BlockRunner:
    def __init__(self, blocks: Blocks, plan: Plan) -> None:
        self.plan = plan
        parts = dict(zip(blocks.inputs, blocks.body.inputs, strict=True))
        self._inputs = [(read, node.number) for read, node in parts.items()]
        self._output_axes = blocks.output_axes
        self._lengths = [cut.length for cut in blocks.cuts]
        self.thicknesses = [cut.thickness for cut in blocks.cuts]
        self._starts = [range(0, cut.length, cut.thickness) for cut in blocks.cuts]
        self.count = math.prod(map(len, self._starts))
        self.argument_count = 1 + max(read.argument for read in blocks.inputs)
        copied = [node for read, node in parts.items() if read.dense and set(read.axes) != {None}]
        # What one thread needs for a block.
        self.block_bytes = plan.working_bytes + sum(node.spec.nbytes for node in copied)

    def on(self, job: Job, arrays: Sequence[Array]) -> Callable[..., tuple[Shape, list[Array]]]:
        """A function from a start along each cut to a block that holds it: its corner and its
        outputs. Any thread may call that."""
        return functools.partial(self._compute, BlockJob(job), arrays)

    def _compute(
        self, job: Job, arrays: Sequence[Array], *starts: int
    ) -> tuple[Shape, list[Array]]:
        corner, given = self._corner(starts), {}
        spans = [slice(at, at + n) for at, n in zip(corner, self.thicknesses, strict=True)]
        for (argument, axes, dense), number in self._inputs:
            part = _spanned(arrays[argument], axes, spans)
            given[number] = np.asarray(part, order="C") if dense else part
        return corner, self.plan.run(job, given)

    def _corner(self, starts: Sequence[int]) -> Shape:
        each = zip(starts, self._lengths, self.thicknesses, strict=True)
        return tuple(min(start, length - thickness) for start, length, thickness in each)

    def _each_block(self, job: Job, task: Callable[[Shape], object]) -> None:
        blocks = list(itertools.product(*self._starts))
        job.split(len(blocks), lambda number: task(blocks[number]))

    def fill(self, job: Job, *arrays: Array) -> None:
        """Takes the whole outputs, and then the arguments."""
        wholes, compute = (
            arrays[: len(self._output_axes)],
            self.on(job, arrays[len(self._output_axes) :]),
        )

        def task(starts: Shape) -> None:
            corner, parts = compute(*starts)
            spans = [slice(at, at + n) for at, n in zip(starts, self.thicknesses, strict=True)]
            fresh = [slice(start - at, None) for start, at in zip(starts, corner, strict=True)]
            for whole, part, axes in zip(wholes, parts, self._output_axes, strict=True):
                _spanned(whole, axes, spans)[...] = _spanned(part, axes, fresh)

        self._each_block(job, task)

    def errors(self, job: Job, arrays: Sequence[Array]) -> list[TensorwireError]:
        """Each block's, as the whole would give it. Only the last step may fail."""
        compute, errors = self.on(job, arrays), []

        def task(starts: Shape) -> None:
            try:
                compute(*starts)
            except TensorwireError as error:
                if "index" not in error.context:
                    raise
                errors.append(_moved(error, self._output_axes[0], self._corner(starts)))

        self._each_block(job, task)
        return errors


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
