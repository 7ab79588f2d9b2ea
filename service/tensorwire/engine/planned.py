"""Runs a call by a plan: trace, plan, admit, load, run.

Where tracing needs to know something of the data, such as how many elements a mask picks, the
steps behind that run first, as a stage, and tracing goes on with the answer. The cache is keyed by
the recipe, the inputs' dtypes and shapes, and the answers so far. So it holds what comes next:
another question, or the plan that ends the call.
"""

import hashlib
import math
from collections.abc import Hashable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.lru import LruCache
from tensorwire.engine.planning.limits import Limits
from tensorwire.engine.planning.plan import Arrays, Plan
from tensorwire.engine.planning.planner import Stage, plan_outputs, plan_stage
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Node, Origin
from tensorwire.ir.tracer import STEP_BYTES, Call, NotTraceableError, Tracer
from tensorwire.request.sources import Probe

PLAN_CACHE_BYTES = 32 << 20
# About what an item of the cache takes, apart from its steps and inputs.
PLAN_ITEM_BYTES = 4 << 10
# A long run of answers seldom comes again, and would push out the plans that do.
_MOST_CACHED_ANSWERS = 32
_LONGEST_KEYED_ANSWER = 64


def cached_bytes(call: Call, plan: Plan | None) -> int:
    parts = len(call.inputs) + (plan.step_count if plan else 0)
    constants = sum(array.nbytes for array in plan.constants.values()) if plan else 0
    return PLAN_ITEM_BYTES + STEP_BYTES * parts + constants + call.recipe.nbytes


def _as_key(answer: Hashable) -> Hashable:
    """An answer may be a long text, and the cache does not count the bytes of its keys."""
    if isinstance(answer, bytes) and len(answer) > _LONGEST_KEYED_ANSWER:
        return hashlib.sha256(answer).digest()
    return answer


class _Question(NamedTuple):
    input: str
    probe: Probe
    origin: Origin


class PlannedRun:
    """It is the oracle of its own tracer."""

    def __init__(self, cache: LruCache[Any], limits: Limits, job: Job, call: Call) -> None:
        self._cache, self._limits, self._job, self._call = cache, limits, job, call
        specs = [(name, s.dtype, s.shape, s.typed, s.is_quoted) for name, s in call.inputs.items()]
        # In the cache, before any answer.
        self.first_key: tuple[Hashable, ...] = ((call.recipe, *specs),)
        # And after the answers so far.
        self.key: tuple[Hashable, ...] = self.first_key
        self._answers: list[Hashable] = []
        # What each answer was to.
        self._asked: list[Stage | _Question] = []
        # How many of the answers the tracer has been given.
        self._told = 0
        self._arrays: Arrays = {}
        self.claimed = 0
        self.stage_work = 0.0

    @property
    def _key_for_any_table(self) -> Hashable:
        inputs = self._call.inputs.items()
        return "search", self._call.recipe, *[(name, s.shape[s.is_stored :]) for name, s in inputs]

    @property
    def _key_for_any_answers(self) -> Hashable:
        return "answered", *self.first_key

    @property
    def is_known_search(self) -> bool:
        """Whether it had a plan with a search while its table had another length."""
        is_stored = any(source.is_stored for source in self._call.inputs.values())
        return is_stored and self._cache.get(self._key_for_any_table) is not None

    @property
    def has_answers(self) -> bool:
        return bool(self._answers)

    @property
    def lacks_first_plan(self) -> bool:
        """Whether the trace that left its questions in the cache is under way, or was cut short."""
        return self.has_answers and self._cache.get(self._key_for_any_answers) is None

    def answered_stages(self) -> list[tuple[Stage, Hashable]] | None:
        """Each with its answer. None if anything else was asked, or too much."""
        pairs = zip(self._asked, self._answers, strict=True)
        stages = [(asked, answer) for asked, answer in pairs if isinstance(asked, Stage)]
        return stages if len(stages) == len(self._asked) and not self.has_too_many_answers else None

    def assumed_to_fit(self, plan: Plan) -> set[str] | None:
        """The inputs of which it was asked whether they fit the dtypes that `plan` loads them in.

        None if any other question was asked, or any answer was no.
        """
        names = set()
        for asked, answer in zip(self._asked, self._answers, strict=True):
            if not (isinstance(asked, _Question) and answer):
                return None
            dtypes = [load.spec.dtype for load in plan.loads if load.input == asked.input]
            if not (dtypes and all(map(asked.probe.is_settled_by, dtypes))):
                return None
            names.add(asked.input)
        return names

    @property
    def has_too_many_answers(self) -> bool:
        """For its plan to be kept."""
        return len(self._answers) > _MOST_CACHED_ANSWERS

    def recall(self) -> Any:
        """Follow the cache as far as it goes, and give what stands there, if anything does."""
        while (known := self._cache.get(self.key)) is not None:
            plan = known.plan if isinstance(known, Stage) else known
            # The stage before may have been planned again since, to keep other arrays.
            if isinstance(plan, Plan) and not plan.carried <= self._arrays.keys():
                break
            if not isinstance(known, Stage | _Question):
                return known
            self._ask(known)
        return None

    @property
    def _planning_limits(self) -> Limits:
        return self._limits._replace(check_job=self._job.check)

    def trace(self, most_effort: float = math.inf) -> Plan:
        self._job.begin_computing()
        with closing(Tracer(self._job, self._call.inputs, self)) as tracer:
            tracer.most_effort = most_effort
            try:
                outputs = self._call.recipe.trace(tracer)
            except NotTraceableError:
                self._note_ended_trace()
                raise
        nodes = {name: value.node for name, value in outputs.items()}
        plan = plan_outputs(nodes, self._arrays, self._planning_limits)
        self._remember(plan, plan)
        self._note_ended_trace()
        return plan

    def _note_ended_trace(self) -> None:
        if self.has_answers:
            self._cache.put(self._key_for_any_answers, True, cached_bytes(self._call, None))

    def run(self, plan: Plan) -> dict[str, Array]:
        self._job.begin_computing()
        try:
            return plan.results(self._job, self._arrays)
        finally:
            self._arrays.clear()

    def run_to_search(self, plan: Plan) -> Plan:
        """Gives what is left of the plan."""
        self._job.begin_computing()
        first, rest = plan.halves()
        first.run(self._job, self._arrays)
        return rest

    def forget_arrays(self) -> None:
        self._arrays.clear()

    def _remember(self, item: Plan | Stage | _Question, plan: Plan | None) -> None:
        if self.has_too_many_answers:
            return
        self._cache.put(self.key, item, cached_bytes(self._call, plan))
        if plan and plan.has_search:
            self._cache.put(
                self._key_for_any_table, True, PLAN_ITEM_BYTES + self._call.recipe.nbytes
            )

    def load(self, plan: Plan) -> None:
        sources, arrays = self._call.inputs, self._arrays
        needed = plan.working_bytes + sum([array.nbytes for array in arrays.values()])
        for number, name, spec, _ in plan.loads:
            if not (number in arrays or sources[name].in_place):
                self._job.begin_decoding()
                needed += spec.nbytes
        if plan.main_search:
            self._job.expect_search()
        self._job.expect(plan.work, plan.result_bytes)
        if needed > self.claimed:
            self._limits.check_memory(needed)
            self._job.reserve(needed - self.claimed)
            self.claimed = needed
        plan.load(self._job, sources, arrays)

    def _ask(self, asked: Stage | _Question) -> None:
        answer = self._answer(asked)
        if not self.has_too_many_answers:
            self.key = *self.key, _as_key(answer)
        self._answers.append(answer)
        self._asked.append(asked)

    def _answer(self, asked: Stage | _Question) -> Hashable:
        if isinstance(asked, _Question):
            self._job.begin_decoding()
            try:
                return asked.probe(self._job, self._call.inputs[asked.input])
            except TensorwireError as error:
                raise asked.origin.blame(error) from None
        self.load(asked.plan)
        self.stage_work += asked.plan.work
        self._job.begin_computing()
        answer, *_ = asked.plan.run(self._job, self._arrays)
        sources = self._call.inputs
        borrowed = {load.number for load in asked.plan.loads if sources[load.input].in_place}
        kept = (asked.keeps - borrowed) & self._arrays.keys()
        self._arrays = {number: self._arrays[number] for number in kept}
        return answer.tobytes()

    def _tell(self, asked: Stage | _Question | None) -> Hashable:
        """The next answer. None is asked where following the cache has given it already."""
        if asked is not None:
            self._remember(asked, asked.plan if isinstance(asked, Stage) else None)
            self._ask(asked)
            self._job.begin_computing()
        self._told += 1
        return self._answers[self._told - 1]

    @property
    def _answered(self) -> bool:
        return self._told < len(self._answers)

    def probe(self, input_name: str, probe: Probe, origin: Origin) -> bool:
        return bool(self._tell(None if self._answered else _Question(input_name, probe, origin)))

    def read(self, node: Node, held: Sequence[Node]) -> Array:
        answer = self._tell(
            None if self._answered else plan_stage(node, held, self._arrays, self._planning_limits)
        )
        assert isinstance(answer, bytes)
        return np.frombuffer(answer, node.spec.dtype).reshape(node.spec.shape)

    def length(self, node: Node, held: Sequence[Node], most: int) -> int:
        return int(self.read(node, held))
