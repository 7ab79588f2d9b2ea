"""Runs calls, for `Engine` and the server alike.

An op or a pipeline is traced, planned and run. A program is first run eagerly, which costs no
planning. It gets a plan once the same dtypes and shapes keep coming, if it can have one.
"""

import math
import time
from collections.abc import Hashable
from typing import Any, NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.engine.eager import STEP_CACHE_BYTES, EagerRunner, PreparedStep
from tensorwire.engine.planned import PLAN_CACHE_BYTES, PLAN_ITEM_BYTES, PlannedRun
from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.planning.plan import Plan
from tensorwire.engine.planning.planner import Stage
from tensorwire.errors import TensorwireError
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.tracer import Call, NotTraceableError

# In steps. The plan of a longer program takes too long to make, and too much of the cache.
MOST_EFFORT_TO_PLAN = 3_000
# Beside native loops, a plan pays only if the run has this many seconds for each of its steps.
_SECONDS_A_STEP = 25e-6
# Stages that do more work than this are not worth running just to find a plan.
_MOST_WASTED_WORK = 1e6


class _Unplanned(NamedTuple):
    """Stands in the cache where a plan might be."""

    runs: int = 0
    is_for_good: bool = False
    # A trace is given up after this many steps.
    most_effort: float = math.inf


class Executor:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.plans: LruCache[Any] = LruCache(PLAN_CACHE_BYTES)
        self.steps: LruCache[PreparedStep] = LruCache(STEP_CACHE_BYTES)
        # Their other requests run eagerly meanwhile, or a crowd would each make the same plan.
        self.keys_being_planned: set[Hashable] = set()

    def prepare(self, job: Job, call: Call) -> "Execution":
        """If the call is to have a plan: find or make it, claim its memory and load its inputs."""
        execution = Execution(self, job, call)
        execution.prepare()
        return execution

    def run(self, job: Job, call: Call) -> dict[str, Array]:
        return self.prepare(job, call).finish()


class Execution:
    """One call on its way through the executor."""

    # None for an eager run.
    plan: Plan | None = None
    # What its program printed.
    messages: list[str] = []
    _seen = _Unplanned()

    def __init__(self, executor: Executor, job: Job, call: Call) -> None:
        self._executor, self._job, self._call = executor, job, call
        self._planned = PlannedRun(executor.plans, executor.limits, job, call)
        self._may_be_traceable = True

    def answered_stages(self) -> list[tuple[Stage, Hashable]] | None:
        """None unless it has a plan that follows from the recipe, dtypes and shapes, and from
        nothing in the data but what these stages answered."""
        return self._planned.answered_stages() if self.plan else None

    def assumed_to_fit(self) -> set[str] | None:
        """None unless it has a plan that follows from the recipe, dtypes and shapes, and from
        nothing in the data but that these inputs fit their dtypes."""
        return self._planned.assumed_to_fit(self.plan) if self.plan else None

    def prepare(self) -> None:
        planned = self._planned
        try:
            found = planned.recall()
            if isinstance(found, Plan):
                self.plan = found
            elif not self._call.recipe.runs_eagerly or self._is_due(found or _Unplanned()):
                self.plan = self._make_plan()
                if planned.has_too_many_answers and self._call.recipe.runs_eagerly:
                    self._note(planned.first_key, _Unplanned(is_for_good=True))
        except NotTraceableError:
            # A trace that was cut short might have ended in a plan.
            self._may_be_traceable = self._seen.most_effort < math.inf
            # It is then not worth running stages only to learn that there is no plan.
            key = planned.first_key if self._may_be_traceable else planned.key
            self._note(key, _Unplanned(is_for_good=True))
        if self.plan:
            planned.load(self.plan)

    def _make_plan(self) -> Plan:
        self._job.expect_tracing(is_eager=False)
        key, being_planned = self._planned.key, self._executor.keys_being_planned
        being_planned.add(key)
        try:
            return self._planned.trace(self._seen.most_effort)
        finally:
            being_planned.discard(key)

    def _is_due(self, seen: _Unplanned) -> bool:
        """Whether to make a plan now. If not, the run is counted."""
        planned, self._seen = self._planned, seen
        if seen.is_for_good:
            return False
        if planned.is_known_search:
            return True
        if planned.lacks_first_plan:
            return self._executor.keys_being_planned.isdisjoint((planned.first_key, planned.key))
        if seen.runs >= self._executor.limits.runs_before_plan:
            return planned.key not in self._executor.keys_being_planned
        if planned.stage_work > _MOST_WASTED_WORK:
            # Its lengths vary with its data.
            self._note(planned.first_key, _Unplanned(is_for_good=True))
        else:
            self._note(planned.key, seen._replace(runs=seen.runs + 1))
        return False

    def _note(self, key: Hashable, seen: _Unplanned) -> None:
        self._seen = seen
        self._executor.plans.put(key, seen, PLAN_ITEM_BYTES + self._call.recipe.nbytes)

    def run_to_search(self) -> None:
        """If its plan is mostly a search, run it until that is announced. `finish` must follow."""
        if not (self.plan and self.plan.main_search):
            return
        try:
            self.plan = self._planned.run_to_search(self.plan)
        except NotTraceableError:
            self.plan, self._may_be_traceable = None, False

    def finish(self) -> dict[str, Array]:
        if self.plan:
            try:
                return self._planned.run(self.plan)
            except NotTraceableError:
                self.plan, self._may_be_traceable = None, False
        self._planned.forget_arrays()
        try:
            return self._run_eagerly()
        except TensorwireError as error:
            if error.status != 422 or not self._may_be_traceable:
                raise
            refusal = error.with_traceback(None)
        return self._run_by_plan_after(refusal)

    def _run_eagerly(self) -> dict[str, Array]:
        executor, job, call = self._executor, self._job, self._call
        job.expect_tracing(is_eager=True)
        job.begin_computing()
        runner = EagerRunner(job, executor.limits, executor.steps, executor.plans)
        tracer, started = EagerTracer(job, call.inputs, runner), time.perf_counter()
        try:
            results = runner.results(tracer, call.recipe.trace(tracer))
        except TensorwireError as error:
            error.messages = tracer.messages.lines()
            raise
        finally:
            tracer.close()
            self._planned.claimed += runner.claimed
        self.messages = tracer.messages.lines()
        if tracer.effort > MOST_EFFORT_TO_PLAN:
            self._note(self._planned.first_key, _Unplanned(is_for_good=True))
        elif tracer.ran_native_loops and not self._seen.is_for_good:
            repaid = min((time.perf_counter() - started) / _SECONDS_A_STEP, MOST_EFFORT_TO_PLAN)
            most_effort = min(repaid, self._seen.most_effort)
            self._note(self._planned.key, self._seen._replace(most_effort=most_effort))
        return results

    def _run_by_plan_after(self, refusal: TensorwireError) -> dict[str, Array]:
        """A plan skips what no output needs, and may take less memory. So a program that can have
        one gives what its plan gives, whether or not it has come before."""
        planned = self._planned
        try:
            plan = planned.trace()
            planned.load(plan)
            return planned.run(plan)
        except NotTraceableError:
            raise refusal from None
