"""Plans a call without running it, for `/v1/plan`.

A length that depends on data is assumed. The call is traced under several assumptions, and a
dimension on which they disagree is reported as unknown. A trace stops where its program looks at
a computed value, or branches on an assumed length, and all that would follow is unknown.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, DType
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.core.shapes import TensorSpec
from tensorwire.engine.executor import MOST_EFFORT_TO_PLAN, Executor
from tensorwire.engine.explain import explain_eager_run, explain_plan
from tensorwire.engine.planned import PlannedRun
from tensorwire.engine.planning.planner import plan_outputs
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Node, Origin
from tensorwire.ir.tracer import Call, NotTraceableError, PlanNotes, Tracer
from tensorwire.request.sources import Probe

# From the most that a length can be. The first is the worst case, which gives the memory.
_ASSUMPTIONS: tuple[Callable[[int], int], ...] = (
    lambda most: most,
    lambda most: max(most - 1, 0),
    lambda most: min(most, 1),
    lambda most: 0,
)
# A dtype and a shape. None stands for whatever depends on data: a length, or all of it.
Outline = tuple[DType, tuple[int | None, ...]] | tuple[None, None]
_UNKNOWN: Outline = None, None


class Description(NamedTuple):
    tensors: dict[str, Outline]
    # For a program, the tensors that each line gives.
    lines: dict[int, dict[str, Outline]]
    peak_bytes: int | None
    explanation: str | None = None

    def as_json(self) -> dict[str, Any]:
        lines = {str(line): _as_json(outlines) for line, outlines in self.lines.items()}
        optional = {"lines": lines, "explanation": self.explanation}
        plan = {"tensors": _as_json(self.tensors), "peak_bytes": self.peak_bytes}
        return plan | {name: value for name, value in optional.items() if value}


def _as_json(outlines: Mapping[str, Outline]) -> dict[str, Any]:
    return {
        name: {"dtype": None if dtype is None else DTYPE_NAMES[dtype], "shape": shape}
        for name, (dtype, shape) in outlines.items()
    }


class _Assumer:
    """An oracle that assumes lengths, and reads the rest from the inputs that came with data."""

    def __init__(self, run: PlannedRun, assume: Callable[[int], int]) -> None:
        self._run = run
        self._assume = assume
        self.assumed = False

    def probe(self, input_name: str, probe: Probe, origin: Origin) -> bool:
        return self._run.probe(input_name, probe, origin)

    def read(self, node: Node, held: Sequence[Node]) -> Array:
        return self._run.read(node, held)

    def length(self, node: Node, held: Sequence[Node], most: int) -> int:
        self.assumed = True
        return self._assume(most)


class _Trace(NamedTuple):
    """Under one assumption."""

    notes: PlanNotes
    has_assumed: bool
    # Only one of the three is set: it was planned, it was refused, or it could not go on.
    outputs: dict[str, Node] | None = None
    refusal: TensorwireError | None = None
    stopped: str | None = None
    peak_bytes: int = 0
    effort: int = 0


def _trace(
    executor: Executor,
    job: Job,
    call: Call,
    assume: Callable[[int], int],
    doubtful: Mapping[Origin, Collection[int]],
) -> _Trace:
    # Answers that follow an assumption are not to be cached as true ones.
    oracle = _Assumer(PlannedRun(LruCache(0), executor.limits, job, call), assume)
    tracer = Tracer(job, call.inputs, oracle)
    notes = tracer.notes = PlanNotes(doubtful=doubtful)
    try:
        outputs = {name: value.node for name, value in call.recipe.trace(tracer).items()}
        plan = plan_outputs(outputs, (), executor.limits)
    except NotTraceableError as reason:
        return _Trace(notes, oracle.assumed, stopped=f"At line {tracer.origin.line}, {reason}.")
    except TensorwireError as error:
        if not oracle.assumed or error.status != 422:
            raise
        return _Trace(notes, True, refusal=error)
    mapped = sum(each.spec.nbytes for each in plan.loads if call.inputs[each.input].is_stored)
    return _Trace(
        notes, oracle.assumed, outputs, None, None, plan.peak_bytes - mapped, tracer.effort
    )


def _traces(
    executor: Executor, job: Job, call: Call, doubtful: Mapping[Origin, Collection[int]]
) -> list[_Trace]:
    first, *others = _ASSUMPTIONS
    traces = [_trace(executor, job, call, first, doubtful)]
    if traces[0].has_assumed:
        traces += [_trace(executor, job, call, assume, doubtful) for assume in others]
    return traces


def _doubtful_lengths(traces: Sequence[_Trace]) -> dict[Origin, set[int]]:
    """Those that the program was given, on which the traces disagree."""
    doubtful: defaultdict[Origin, set[int]] = defaultdict(set)
    first, *others = (trace.notes.lengths_shown for trace in traces)
    for shown in others:
        for (origin, lengths), (_, other) in zip(first, shown, strict=False):
            for axis, length in enumerate(lengths):
                if other[axis : axis + 1] != (length,):
                    doubtful[origin].add(axis)
    return doubtful


def _outlines(traces: Sequence[Mapping[str, TensorSpec]]) -> dict[str, Outline]:
    outlines: dict[str, Outline] = {}
    for name, (dtype, shape) in traces[0].items():
        specs = [trace[name] for trace in traces if name in trace]
        # A length may decide what it is, as it does for `squeeze`.
        if all((spec.dtype, len(spec.shape)) == (dtype, len(shape)) for spec in specs):
            lengths = zip(*(spec.shape for spec in specs), strict=True)
            outlines[name] = dtype, tuple(n[0] if len(set(n)) == 1 else None for n in lengths)
    return outlines


def describe(executor: Executor, job: Job, call: Call, explains: bool = False) -> Description:
    traces = _traces(executor, job, call, {})
    if doubtful := _doubtful_lengths(traces):
        traces = _traces(executor, job, call, doubtful)
    planned = [trace for trace in traces if trace.outputs is not None]
    stopped = next((trace.stopped for trace in traces if trace.stopped), None)
    if traces[0].refusal and not stopped and planned in ([], traces[-1:]):
        # If only the last assumption fits, that tells nothing: empty tensors fit nearly anything.
        stopped = "A length that depends on data decides whether the program runs."
    notes = [trace.notes for trace in (traces if stopped else planned)]
    inputs = {name: source.spec for name, source in call.inputs.items()}
    # Tensors that a step spells out have no name to show.
    named = [{n: s for n, s in (inputs | each.named).items() if n.isprintable()} for each in notes]
    lines = {
        line: _outlines([each.lines.get(line, {}) for each in notes]) for line in notes[0].lines
    }
    if stopped:
        unknown = dict.fromkeys(call.recipe.output_names, _UNKNOWN)
        explanation = explain_eager_run(executor, job, call, stopped) if explains else None
        return Description(_outlines(named) | unknown, lines, None, explanation)
    outputs = planned[0].outputs or {}
    explanation = None
    if explains and planned[0].effort > MOST_EFFORT_TO_PLAN:
        explanation = explain_eager_run(executor, job, call, "Its loops are too long to unroll.")
    elif explains:
        explanation = explain_plan(outputs, executor.limits, len(traces) > 1)
    peak_bytes = max(trace.peak_bytes for trace in planned)
    return Description(_outlines(named), lines, peak_bytes, explanation)
