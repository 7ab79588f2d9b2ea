"""A planned call: its tensors, their order, and when each can be freed.

A program holds no data, so it serves any inputs of the same dtypes and shapes.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.engine.calls import Step, blame
from tensorwire.errors import TensorwireError
from tensorwire.graph.sources import Source
from tensorwire.ops.base import Plan


class Value:
    """One tensor of a program: an input, in one dtype, or the result of a step."""

    __slots__ = (
        "arguments", "dtype", "input", "is_view", "last_use", "nbytes", "owner", "plan", "shape",
        "step",
    )  # fmt: skip

    def __init__(self, dtype: DType, shape: Shape, step: Step | None) -> None:
        self.dtype = dtype
        self.shape = shape
        self.nbytes = math.prod(shape) * dtype.itemsize
        # The step that makes it or, for an input, first uses it.
        self.step = step
        # An input's name; empty for a result.
        self.input = ""
        self.plan: Plan | None = None
        self.arguments: list[Value] = []
        self.is_view = False
        # For a view, the value whose memory it shares.
        self.owner: Value | None = None
        self.last_use = -1

    def blame(self, error: TensorwireError) -> TensorwireError:
        return blame(error, self.step.id, self.step.pointer) if self.step else error

    def compute(self, job: Job, arrays: list[Array]) -> Array:
        plan = self.plan
        assert plan is not None
        if self.is_view and plan.view and self.nbytes:
            return plan.view(*arrays)
        out = job.empty(self.shape, self.dtype)
        if not self.nbytes:
            if plan.check_if_empty:
                plan.check_if_empty(job, *arrays)
        elif plan.view:
            job.copy(out, plan.view(*arrays))
        elif plan.fill:
            plan.fill(job, out, *arrays)
        return out


Arrays: TypeAlias = dict[Value, Array]


class Program(NamedTuple):
    inputs: list[Value]
    steps: list[Value]
    outputs: dict[str, Value]
    # What decoding the inputs has yet to allocate.
    load_bytes: int
    # The most that results and scratch space take at any one time.
    working_bytes: int
    result_bytes: int
    work: float

    @property
    def peak_bytes(self) -> int:
        return self.working_bytes + sum(value.nbytes for value in self.inputs)

    def load(self, job: Job, sources: Mapping[str, Source], arrays: Arrays) -> None:
        """Add the inputs that `arrays` lacks."""
        for value in self.inputs:
            if value not in arrays:
                try:
                    arrays[value] = sources[value.input].load(job, value.dtype)
                except TensorwireError as error:
                    raise value.blame(error) from None

    def run(self, job: Job, arrays: Arrays) -> dict[str, Array]:
        """Takes each array out of `arrays` after its last use."""
        for position, value in enumerate(self.steps):
            job.check()
            try:
                arrays[value] = value.compute(job, [*map(arrays.__getitem__, value.arguments)])
            except TensorwireError as error:
                raise value.blame(error) from None
            for argument in value.arguments:
                if argument.last_use == position:
                    arrays.pop(argument, None)
                    if argument.owner and argument.owner.last_use == position:
                        arrays.pop(argument.owner, None)
        return {name: arrays.pop(value) for name, value in self.outputs.items()}
