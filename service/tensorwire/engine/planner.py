"""Plans a whole call before any step runs: dtypes, shapes, views, memory and work."""

import functools
import math
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, FLOAT64, INT64, DType, list_dtypes
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec, check_shape
from tensorwire.engine.calls import Argument, Call, Step, blame
from tensorwire.engine.program import Arrays, Program, Value
from tensorwire.errors import TensorwireError
from tensorwire.graph.sources import label_of
from tensorwire.ops.base import Operand, Plan

# Generous for one thread, so that only work which cannot finish in time is refused.
_WORK_PER_SECOND = 8e10
_WORK_PER_BYTE = 2
_INFERRED_ORDER = (BOOL, INT64, FLOAT64)


class Limits(NamedTuple):
    result_bytes: int
    memory_bytes: int
    deadline_s: float = math.inf


def memory_exceeded(needed: int, limit: int) -> TensorwireError:
    detail = (
        f"The request needs {needed:,} bytes of memory, more than the whole budget of {limit:,}. "
        "Send less at a time, or raise MEMORY_BUDGET_BYTES."
    )
    return TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": limit, "got": needed})


class Planner:
    def __init__(self, job: Job, call: Call, limits: Limits) -> None:
        self._job = job
        self._call = call
        self._limits = limits
        self._inputs: dict[tuple[str, DType], Value] = {}
        self._results: dict[str, Value] = {}
        self._outputs = set(call.outputs)
        # Results that some step reads as C-contiguous, or that are returned.
        self._dense = set(call.outputs)
        self._needed = set(call.outputs)
        for step in reversed(call.steps):
            if step.id in self._needed:
                for argument in step.arguments:
                    self._needed.add(argument.name)
                    if not argument.input.strided:
                        self._dense.add(argument.name)
        self._returned: list[Value] = []
        # Inputs whose elements decided a shape, and so have been read already.
        self.loaded: Arrays = {}

    def plan(self) -> Program:
        steps = []
        for step in self._call.steps:
            self._job.check()
            try:
                value = self._results[step.id] = self._plan_step(step)
            except TensorwireError as error:
                raise blame(error, step.id, step.pointer) from None
            if step.id in self._needed:
                steps.append(value)
        outputs = {}
        for name in self._call.outputs:
            if name not in self._results:
                steps.append(self._copy_of_input(name))
            outputs[name] = self._results.get(name) or steps[-1]
        return self._schedule(steps, outputs)

    def specs(self) -> dict[str, TensorSpec]:
        """Every input and result. An untyped input shows the dtype of its first use."""
        first_use = dict(reversed(self._inputs.keys()))
        return {
            name: TensorSpec(first_use.get(name) or source.dtype or FLOAT64, source.shape)
            for name, source in self._call.inputs.items()
        } | {name: TensorSpec(value.dtype, value.shape) for name, value in self._results.items()}

    def _input(self, name: str, dtype: DType, step: Step | None) -> Value:
        value = self._inputs.get((name, dtype))
        if value is None:
            value = self._inputs[name, dtype] = Value(dtype, self._call.inputs[name].shape, step)
            value.input = name
        return value

    def _copy_of_input(self, name: str) -> Value:
        given = self._input(name, self._call.inputs[name].dtype or FLOAT64, None)
        value = Value(given.dtype, given.shape, None)
        value.plan, value.arguments = Plan(given.dtype, given.shape, view=lambda x: x), [given]
        return value

    def _own_dtype(self, argument: Argument) -> tuple[DType | None, bool]:
        """The dtype that an argument has or suggests, and whether it is fixed."""
        if result := self._results.get(argument.name):
            return result.dtype, True
        source = self._call.inputs[argument.name]
        return source.dtype, source.typed

    def _shared_dtype(self, step: Step) -> DType:
        shared, setter, inferred = None, "", -1
        for argument in step.arguments:
            dtype, typed = self._own_dtype(argument)
            if argument.input.indices or dtype is None:
                continue
            if not typed:
                inferred = max(inferred, _INFERRED_ORDER.index(dtype))
            elif shared is None:
                shared, setter = dtype, argument.pointer
            elif dtype != shared:
                expected, got = DTYPE_NAMES[shared], DTYPE_NAMES[dtype]
                raise TensorwireError(
                    "DTYPE_MISMATCH",
                    f"{step.op.name}: {label_of(argument.pointer)} is {got} but {label_of(setter)} "
                    f"is {expected}. Dtypes are never promoted; cast one to the other's.",
                    argument.pointer,
                    {"expected": expected, "got": got},
                )
        return _INFERRED_ORDER[inferred] if shared is None else shared

    def _load_early(self, value: Value) -> Array:
        if value not in self.loaded:
            source = self._call.inputs[value.input]
            if not source.in_place:
                if value.nbytes > self._limits.memory_bytes:
                    raise memory_exceeded(value.nbytes, self._limits.memory_bytes)
                self._job.reserve(value.nbytes)
            self.loaded[value] = source.load(self._job, value.dtype)
        return self.loaded[value]

    def _plan_step(self, step: Step) -> Value:
        shared = self._shared_dtype(step)
        arguments, operands = [], []
        for argument in step.arguments:
            dtype = (self._own_dtype(argument)[0] or INT64) if argument.input.indices else shared
            if dtype not in argument.input.dtypes:
                raise _unsupported(step, argument, dtype)
            value = self._results.get(argument.name) or self._input(argument.name, dtype, step)
            source = self._call.inputs.get(value.input)
            at_hand = argument.input.indices and source and source.has_data
            load = functools.partial(self._load_early, value) if at_hand else None
            contiguous = not (value.is_view and value.plan and not value.plan.view_is_contiguous)
            arguments.append(value)
            operands.append(Operand(dtype, value.shape, contiguous, self._job, load))

        plan = step.op.plan(*operands)
        value = Value(plan.dtype, check_shape(plan.shape), step)
        value.plan, value.arguments = plan, arguments
        if plan.view and (plan.view_is_contiguous or step.id not in self._dense):
            self._make_view(value, returned=step.id in self._outputs)
        if step.id in self._outputs:
            self._returned.append(value.owner or value)
        return value

    def _make_view(self, value: Value, returned: bool) -> None:
        owner = value.arguments[0].owner or value.arguments[0]
        # What is returned must not share memory with an input or another output, or pin more.
        if returned and (owner.input or owner.nbytes != value.nbytes or owner in self._returned):
            return
        value.is_view, value.owner = True, owner

    def _schedule(self, steps: list[Value], outputs: dict[str, Value]) -> Program:
        inputs: dict[Value, None] = {}
        for position, value in enumerate(steps):
            for argument in value.arguments:
                argument.last_use = (argument.owner or argument).last_use = position
                if argument.input:
                    inputs[argument] = None
        for value in outputs.values():
            value.last_use = (value.owner or value).last_use = len(steps)
        result_bytes = self._checked_result_size(outputs)
        load_bytes = sum(
            value.nbytes
            for value in inputs
            if not (value in self.loaded or self._call.inputs[value.input].in_place)
        )

        freed = [0] * (len(steps) + 1)
        live = peak = 0
        total_work = 0.0
        for position, value in enumerate(steps):
            if value.plan and not value.is_view:
                plan = value.plan
                live += value.nbytes
                freed[value.last_use] += value.nbytes
                scratch = plan.scratch_bytes + plan.task_bytes * min(plan.tasks, self._job.threads)
                peak = max(peak, live + scratch)
                touched = value.nbytes + sum([argument.nbytes for argument in value.arguments])
                work = plan.work + _WORK_PER_BYTE * touched
                self._check_step(value, live + scratch, work)
                total_work += work
            live -= freed[position]
        return Program(list(inputs), steps, outputs, load_bytes, peak, result_bytes, total_work)

    def _checked_result_size(self, outputs: dict[str, Value]) -> int:
        limit, total = self._limits.result_bytes, 0
        for value in outputs.values():
            total += value.nbytes
            if total > limit:
                detail = (
                    f"A {DTYPE_NAMES[value.dtype]} result of shape {list(value.shape)} makes the "
                    f"reply {total:,} bytes, over the limit of {limit:,}. Ask for less at a time."
                )
                context = {"limit": limit, "got": total}
                raise value.blame(TensorwireError("LIMIT_EXCEEDED", detail, None, context))
        return total

    def _check_step(self, value: Value, nbytes: int, work: float) -> None:
        if nbytes > self._limits.memory_bytes:
            raise value.blame(memory_exceeded(nbytes, self._limits.memory_bytes))
        seconds = work / (_WORK_PER_SECOND * self._job.threads)
        if seconds > self._limits.deadline_s:
            detail = (
                f"The work would take at least {seconds:.3g} s, over the deadline of "
                f"{self._limits.deadline_s:g} s. Send less at a time, or raise DEADLINE_S."
            )
            raise value.blame(TensorwireError("LIMIT_EXCEEDED", detail))


def _unsupported(step: Step, argument: Argument, dtype: DType) -> TensorwireError:
    return TensorwireError(
        "UNSUPPORTED_DTYPE",
        f"{step.op.name} does not take {DTYPE_NAMES[dtype]} for {label_of(argument.pointer)}; "
        f"use one of {list_dtypes(argument.input.dtypes)}.",
        argument.pointer,
        {"got": DTYPE_NAMES[dtype], "supported": [DTYPE_NAMES[d] for d in argument.input.dtypes]},
    )
