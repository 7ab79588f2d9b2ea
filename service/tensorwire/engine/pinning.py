"""A short cut for a program in process whose arrays look as some earlier ones did.

Checking the inputs, finding the plan and adding up its memory would all come out as they did then,
and together take longer than most steps on some 100,000 elements.
"""

import sys
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, is_text
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.engine.executor import Execution
from tensorwire.engine.planned import PLAN_ITEM_BYTES, cached_bytes
from tensorwire.engine.planning.plan import Arrays, Plan
from tensorwire.engine.planning.planner import Stage
from tensorwire.ir.tracer import Call, NotTraceableError
from tensorwire.request.booleans import without_stray_bytes
from tensorwire.request.sources import ArraySource

# Stands in the cache for a pinned plan that a call could not use. Its work was then done twice.
_UNPINNED = False


def key_of(program: str, inputs: Mapping[str, Any]) -> Hashable:
    """None unless all the inputs are NumPy's own arrays."""
    key: tuple[Hashable, ...] = (program,)
    for name, x in inputs.items():
        if type(x) is not np.ndarray:
            return None
        key += name, x.dtype, x.shape, x.flags.num
    return key


class _Loader(NamedTuple):
    """Gives a plan its constants and its inputs."""

    constants: Arrays
    # The number and the name of each input, and whether stray bytes in a `bool` one would matter.
    inputs: list[tuple[int, str, bool]]

    @staticmethod
    def of(plan: Plan) -> "_Loader":
        inputs = [
            (number, name, spec.dtype == BOOL and number not in plan.read_as_truths)
            for number, name, spec, _ in plan.loads
        ]
        return _Loader(plan.constants, inputs)

    def load(self, job: Job, given: Mapping[str, Array], arrays: Arrays) -> Arrays:
        arrays |= self.constants
        for number, name, is_checked in self.inputs:
            arrays[number] = without_stray_bytes(job, given[name]) if is_checked else given[name]
        return arrays


class PinnedPlan(NamedTuple):
    # Those that run first, each with the answer that the rest depends on.
    stages: list[tuple[Stage, _Loader, Hashable]]
    plan: Plan
    loader: _Loader

    def run(self, job: Job, given: Mapping[str, Array]) -> dict[str, Array] | None:
        """None if the call must go the usual way after all."""
        stages, plan, last_loader = self
        arrays: Arrays = {}
        try:
            for (first, keeps), loader, answer in stages:
                if first.run(job, loader.load(job, given, arrays))[0].tobytes() != answer:
                    return None
                arrays = {number: arrays[number] for number in keeps & arrays.keys()}
            return plan.results(job, last_loader.load(job, given, arrays))
        except NotTraceableError:
            return None


def pin(
    cache: LruCache[Any],
    key: Hashable,
    execution: Execution,
    call: Call,
    results: Mapping[str, Array],
) -> None:
    """Keep a plan that has just run, if it took its inputs and gave its results as they were."""
    plan, stages, sources = execution.plan, execution.answered_stages(), call.inputs.values()
    if plan is None or stages is None or cache.get(key) is _UNPINNED:
        return
    is_direct = all(isinstance(each, ArraySource) and each.in_place for each in sources)
    dtypes = [each.spec.dtype for each in sources] + [each.dtype for each in results.values()]
    if is_direct and not any(map(is_text, dtypes)):
        pinned = [(stage, _Loader.of(stage.plan), answer) for stage, answer in stages]
        nbytes = cached_bytes(call, plan)
        nbytes += sum(cached_bytes(call, s.plan) + sys.getsizeof(answer) for s, answer in stages)
        cache.put(key, PinnedPlan(pinned, plan, _Loader.of(plan)), nbytes)


def unpin(cache: LruCache[Any], key: Hashable, program: str) -> None:
    cache.put(key, _UNPINNED, PLAN_ITEM_BYTES + sys.getsizeof(program))
