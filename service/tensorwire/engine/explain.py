"""Says in text what will run for a call."""

import contextlib
import functools
import time
from collections.abc import Mapping

import numpy as np

from tensorwire.core.arrays import phantom
from tensorwire.core.job import Job
from tensorwire.cpu.chains.builder import Chain
from tensorwire.cpu.chains.explain import describe
from tensorwire.cpu.lowering import lower
from tensorwire.engine.eager import EagerRunner
from tensorwire.engine.executor import Executor
from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.planning.planner import final_graph
from tensorwire.errors import TensorwireError
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.nested import Fused
from tensorwire.ir.op import View
from tensorwire.ir.printer import print_graph
from tensorwire.ir.tracer import Call, PlanNotes
from tensorwire.request.sources import ArraySource, Source

_LONGEST_REHEARSAL_S = 2


def _tiles(limits: Limits, step: Step) -> str:
    """How a chain passes over memory. Only a run knows the strides of a view."""
    reads_view = any(node.step and isinstance(node.step.op, View) for node in step.arguments)
    if not isinstance(step.op, Fused) or reads_view:
        return ""
    chain = lower(step.op, step.specs).fill
    arrays = tuple(phantom(*node.spec) for node in (*step.results, *step.arguments))
    return (
        "; then ".join(describe(chain, arrays, limits.threads)) if isinstance(chain, Chain) else ""
    )


def explain_plan(outputs: Mapping[str, Node], limits: Limits, has_assumed: bool) -> str:
    graph = final_graph(outputs.values(), (), limits)
    text = print_graph(
        graph, dict(zip(graph.outputs, outputs, strict=True)), functools.partial(_tiles, limits)
    )
    return "# A length that depends on data is shown at its greatest.\n" * has_assumed + text


class _Rehearsal(Job):
    """On one thread, for a short time."""

    def __init__(self, job: Job) -> None:
        self._job, self._ends = job, time.monotonic() + _LONGEST_REHEARSAL_S

    def reserve(self, nbytes: int) -> None:
        self._job.reserve(nbytes)

    def check(self) -> None:
        self._job.check()
        if time.monotonic() > self._ends:
            raise TensorwireError("LIMIT_EXCEEDED", "It has taken too long.")


def _or_ones(source: Source) -> Source:
    if source.has_data:
        return source
    dtype, shape = source.spec
    return ArraySource(np.broadcast_to(np.ones((), dtype), shape), source.pointer)


def explain_eager_run(executor: Executor, job: Job, call: Call, reason: str) -> str:
    """A loop is compiled for the types that reach it, so the program is rehearsed to find those.

    Ones stand in for missing data, and each loop is left after a few rounds.
    """
    rehearsal = _Rehearsal(job)
    runner = EagerRunner(rehearsal, executor.limits, executor.steps, executor.plans)
    tracer = EagerTracer(rehearsal, {n: _or_ones(s) for n, s in call.inputs.items()}, runner)
    notes = tracer.notes = PlanNotes()
    parts = [f"# {reason} So the program has no plan, and its steps run as they come."]
    with contextlib.closing(tracer):
        try:
            call.recipe.trace(tracer)
        except TensorwireError as error:
            if error.status != 422:
                raise
            parts.append(
                f"# Loops after line {tracer.origin.line} were not reached in a rehearsal."
            )
    return "\n".join([*parts, *(text for _, text in sorted(notes.loops.items()))])
