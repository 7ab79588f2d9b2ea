"""A short cut for a program in process whose arrays look as some earlier ones did.

Checking the inputs, finding the plan and adding up its memory would all come out as they did then,
and together take longer than most steps on some 100,000 elements.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, is_text
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.engine.planned import cached_bytes
from tensorwire.engine.planning.plan import Plan
from tensorwire.ir.tracer import Call, NotTraceableError
from tensorwire.request.booleans import without_stray_bytes
from tensorwire.request.sources import ArraySource


def key_of(program: str, inputs: Mapping[str, Any]) -> Hashable:
    """None unless all the inputs are NumPy's own arrays."""
    key: tuple[Hashable, ...] = (program,)
    for name, x in inputs.items():
        if type(x) is not np.ndarray:
            return None
        key += name, x.dtype, x.shape, x.flags.num
    return key


class PinnedPlan(NamedTuple):
    plan: Plan
    # The number and the name of each input, and whether stray bytes in a `bool` one would matter.
    inputs: list[tuple[int, str, bool]]

    def run(self, job: Job, given: Mapping[str, Array]) -> dict[str, Array] | None:
        """None if the call must go the usual way after all."""
        plan, inputs = self
        arrays = plan.constants.copy()
        for number, name, is_checked in inputs:
            arrays[number] = without_stray_bytes(job, given[name]) if is_checked else given[name]
        try:
            return plan.results(job, arrays)
        except NotTraceableError:
            return None


def pin(
    cache: LruCache[Any], key: Hashable, plan: Plan, call: Call, results: Mapping[str, Array]
) -> None:
    """Keep a plan that has just run, if it took its inputs and gave its results as they were."""
    sources = call.inputs.values()
    is_direct = all(isinstance(each, ArraySource) and each.in_place for each in sources)
    dtypes = [each.spec.dtype for each in sources] + [each.dtype for each in results.values()]
    if is_direct and not any(map(is_text, dtypes)):
        inputs = [
            (number, name, spec.dtype == BOOL and number not in plan.read_as_truths)
            for number, name, spec, _ in plan.loads
        ]
        cache.put(key, PinnedPlan(plan, inputs), cached_bytes(call, plan))
