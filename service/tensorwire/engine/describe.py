"""Plans a call without running it, for `/v1/plan`.

A length that depends on data is assumed. The call is traced under several assumptions, and a
dimension on which they disagree is reported as unknown. A program that branches on such a length
could go a way that no assumption shows, so it has no plan.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.engine.executor import Execution, Executor
from tensorwire.engine.planning.planner import plan_outputs
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Node
from tensorwire.ir.tracer import Call, Tracer
from tensorwire.request.sources import Probe

# From the most that a length can be. The first is the worst case, which gives the memory.
_ASSUMPTIONS: tuple[Callable[[int], int], ...] = (
    lambda most: most,
    lambda most: max(most - 1, 0),
    lambda most: min(most, 1),
    lambda most: 0,
)
# A dtype and a shape, in which None is a length that depends on data.
Outline = tuple[DType, tuple[int | None, ...]]


class Description(NamedTuple):
    tensors: dict[str, Outline]
    # For a program, the tensors that each line gives.
    lines: dict[int, dict[str, Outline]]
    peak_bytes: int

    def as_json(self) -> dict[str, Any]:
        lines = {str(line): _as_json(outlines) for line, outlines in self.lines.items()}
        plan = {"tensors": _as_json(self.tensors), "peak_bytes": self.peak_bytes}
        return plan | {"lines": lines} if lines else plan


def _as_json(outlines: Mapping[str, Outline]) -> dict[str, Any]:
    return {
        name: {"dtype": DTYPE_NAMES[dtype], "shape": shape}
        for name, (dtype, shape) in outlines.items()
    }


class _Assumer:
    """An oracle that assumes lengths, and reads the rest from the inputs that came with data."""

    def __init__(self, execution: Execution, assume: Callable[[int], int]) -> None:
        self._execution = execution
        self._assume = assume
        self.assumed = False

    def probe(self, input_name: str, probe: Probe) -> bool:
        return self._execution.probe(input_name, probe)

    def read(self, node: Node, held: Sequence[Node]) -> Array:
        return self._execution.read(node, held)

    def length(self, node: Node, held: Sequence[Node], most: int) -> int:
        self.assumed = True
        return self._assume(most)


def _outlines(traces: Sequence[Mapping[str, TensorSpec]]) -> dict[str, Outline]:
    outlines: dict[str, Outline] = {}
    for name, (dtype, shape) in traces[0].items():
        specs = [trace[name] for trace in traces if name in trace]
        if any((spec.dtype, len(spec.shape)) != (dtype, len(shape)) for spec in specs):
            # A length decides what it is, as it does for `squeeze`.
            continue
        shapes = [spec.shape for spec in specs]
        agreed = [
            all(other[axis : axis + 1] == (n,) for other in shapes) for axis, n in enumerate(shape)
        ]
        outlines[name] = (
            dtype,
            tuple(n if ok else None for n, ok in zip(shape, agreed, strict=True)),
        )
    return outlines


def _refuse_assumed_choices(first: Tracer, other: Tracer) -> None:
    for (origin, numbers), (_, others) in zip(first.choices, other.choices, strict=False):
        # As text, NaN equals itself.
        if repr(numbers) != repr(others):
            detail = (
                "This choice turns on a length that only the data gives, so the program cannot be "
                "planned. It can still be run."
            )
            raise origin.blame(TensorwireError("INVALID_PROGRAM", detail))


def describe(executor: Executor, job: Job, call: Call) -> Description:
    tracers, failures, peak_bytes = [], [], 0
    first: Tracer | None = None
    for assume in _ASSUMPTIONS:
        # Answers that follow an assumption are not to be cached as true ones.
        oracle = _Assumer(Execution(Executor(executor.limits), job, call), assume)
        tracer = Tracer(job, call.inputs, oracle)
        try:
            outputs = {name: value.node for name, value in call.recipe.trace(tracer).items()}
            plan = plan_outputs(outputs, (), executor.limits)
            mapped = sum(
                each.spec.nbytes for each in plan.loads if call.inputs[each.input].is_stored
            )
            peak_bytes = max(peak_bytes, plan.peak_bytes - mapped)
            tracers.append(tracer)
        except TensorwireError as error:
            if not oracle.assumed or error.status != 422:
                raise
            failures.append(error)
        if not oracle.assumed:
            break
        first = first or tracer
        _refuse_assumed_choices(first, tracer)
    if failures and tracers in ([], [tracer]):
        # If only the last assumption fits, that tells nothing: empty tensors fit nearly anything.
        failures[0].detail += " A length that depends on data was assumed, so a run may succeed."
        raise failures[0]
    inputs = {name: tracers[0].input(name).spec for name in call.inputs}
    # Tensors that a step spells out have no name to show.
    named = [
        {n: s for n, s in (inputs | each.named).items() if n.isprintable()} for each in tracers
    ]
    lines = {
        line: _outlines([each.lines.get(line, {}) for each in tracers]) for line in tracers[0].lines
    }
    return Description(_outlines(named), lines, peak_bytes)
