"""A planned call, ready to run: its tensors, their order, and when each can be freed."""

import math

from tensorwire.engine.calls import Step, blame
from tensorwire.errors import TensorwireError
from tensorwire.job import Job
from tensorwire.ops.base import Plan
from tensorwire.sources import Source
from tensorwire.tensor import Array, DType, Shape


class Value:
    """One tensor of a program: an input, in one dtype, or the result of a step."""

    __slots__ = (
        "arguments", "array", "dtype", "is_view", "last_use", "nbytes", "owner", "plan", "shape",
        "source", "step",
    )  # fmt: skip

    def __init__(self, dtype: DType, shape: Shape, step: Step | None) -> None:
        self.dtype = dtype
        self.shape = shape
        self.nbytes = math.prod(shape) * dtype.itemsize
        # The step that makes it or, for an input, first uses it.
        self.step = step
        self.source: Source | None = None
        self.plan: Plan | None = None
        self.arguments: list[Value] = []
        self.is_view = False
        # For a view, the value whose memory it shares.
        self.owner: Value | None = None
        self.last_use = -1
        self.array: Array | None = None

    def blame(self, error: TensorwireError) -> TensorwireError:
        return blame(error, self.step.id, self.step.pointer) if self.step else error

    def load(self, job: Job) -> Array:
        if self.array is None:
            assert self.source is not None
            self.array = self.source.load(job, self.dtype)
        return self.array

    def compute(self, job: Job) -> None:
        plan, arrays = self.plan, [argument.load(job) for argument in self.arguments]
        assert plan is not None
        if self.is_view and plan.view and self.nbytes:
            self.array = plan.view(*arrays)
            return
        self.array = out = job.empty(self.shape, self.dtype)
        if not self.nbytes:
            if plan.check_if_empty:
                plan.check_if_empty(job, *arrays)
        elif plan.view:
            job.copy(out, plan.view(*arrays))
        elif plan.fill:
            plan.fill(job, out, *arrays)


class Program:
    def __init__(
        self,
        inputs: list[Value],
        steps: list[Value],
        outputs: dict[str, Value],
        working_bytes: int,
        work: float,
    ) -> None:
        self.inputs = inputs
        self.steps = steps
        self.outputs = outputs
        # The most that results and scratch space take at any one time.
        self.working_bytes = working_bytes
        self.work = work

    @property
    def peak_bytes(self) -> int:
        return self.working_bytes + sum(value.nbytes for value in self.inputs)

    @property
    def load_bytes(self) -> int:
        """What decoding the inputs has yet to allocate."""
        return sum(
            value.nbytes
            for value in self.inputs
            if value.array is None and value.source and not value.source.in_place
        )

    def load(self, job: Job) -> None:
        for value in self.inputs:
            try:
                value.load(job)
            except TensorwireError as error:
                raise value.blame(error) from None
            value.source = None

    def run(self, job: Job) -> dict[str, Array]:
        for position, value in enumerate(self.steps):
            job.check()
            try:
                value.compute(job)
            except TensorwireError as error:
                raise value.blame(error) from None
            for argument in value.arguments:
                if argument.last_use == position:
                    argument.array = None
        return {name: value.load(job) for name, value in self.outputs.items()}
