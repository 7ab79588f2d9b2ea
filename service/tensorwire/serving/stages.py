"""The stages of a request: decode, bind, prepare, compute and encode.

`Stages` keeps none of the request's arrays, so whoever runs it decides when those are freed.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.engine.executor import Execution, Executor
from tensorwire.engine.planning.plan import Plan
from tensorwire.formats.json.outlines import KnownOutlines, Recalled
from tensorwire.frontend.program import Program
from tensorwire.ir.tracer import Call
from tensorwire.keys import Caller
from tensorwire.serving.history import Histories, History
from tensorwire.serving.outlines import CachedOutline
from tensorwire.serving.run_only import confined
from tensorwire.serving.store_session import StoreSession, uses_store
from tensorwire.serving.work import Decoded, Describer, Results, Work
from tensorwire.store.recipes import OnEntry


class _PinnedExecution:
    """An `Execution` that needed no executor."""

    # A program that prints has no plan.
    messages: Sequence[str] = ()

    def __init__(self, job: Job, plan: Plan, arrays: dict[int, Array]) -> None:
        self._job, self.plan, self._arrays = job, plan, arrays

    def run_to_search(self) -> None:
        if self.plan.main_search:
            first, self.plan = self.plan.halves()
            first.run(self._job, self._arrays)

    def finish(self) -> dict[str, Array]:
        return self.plan.results(self._job, self._arrays)


Prepared: TypeAlias = Execution | _PinnedExecution


class Stages:
    """One request's. To encode is to give the results to its route's `Writer`."""

    def __init__(
        self,
        outlines: KnownOutlines[CachedOutline],
        histories: Histories,
        work: Work,
        query: bytes,
        caller: Caller,
        open_store: Callable[[], StoreSession],
    ) -> None:
        self.work, self._query = work, query
        self._outlines, self._histories = outlines, histories
        # Spaces share no outlines, so that a quick answer tells one nothing of another's.
        # Nor may a run-only key be served by the plan of a request that it may not make.
        self._key = work.outline_key, caller.space, caller.run_only
        self._is_run_only = caller.run_only
        self._open_store = open_store
        self.store: StoreSession | None = None
        # Set if the request's outline was in the cache.
        self.outline: CachedOutline | None = None
        # Set once it is decoded, if the event loop may serve its route.
        self.history: History | None = None
        # The text that it runs, if that was sent or is the program of an entry at hand.
        self.program = ""
        self.is_decoded = self.has_plan = False
        self._caller_id: str | None = None
        self._recalled: Recalled[CachedOutline] | None = None

    def session(self) -> StoreSession:
        """Raises if the request may not use the store."""
        self.store = self.store or self._open_store()
        return self.store

    def recall(self, body: Array) -> CachedOutline | None:
        """What is known of earlier requests with this small body's outline."""
        self._recalled = self._outlines.recall(self._key, body) if self.work.outline_key else None
        return self._recalled.decoded if self._recalled else None

    def decode(self, job: Job, body: Array, is_small: bool) -> Decoded:
        key, self.outline = is_small and self.work.outline_key and self._key, None
        if recalled := self._recalled or (self._outlines.recall(key, body) if key else None):
            outline = self.outline = recalled.decoded
            self._caller_id = recalled.caller_id
            call = Call(outline.recipe, recalled.inputs(job))
            self.is_decoded, self.history = True, self._history_of(call)
            return Decoded(call, outline.write, outline.writes_text)
        decoded = self.work.decode(job, body)
        self.is_decoded = True
        if self._is_run_only:
            decoded = decoded._replace(call=confined(decoded.call))
        call, write, writes_text, self._caller_id = decoded
        if self.work.is_quick and not isinstance(write, Describer):
            self.history = self._history_of(call)
            if key:
                outline = CachedOutline(call.recipe, write, writes_text, self.history)
                self._outlines.remember(key, body, outline, call.inputs, self._caller_id)
        return decoded

    def _history_of(self, call: Call) -> History:
        recipe = call.recipe
        if isinstance(recipe, OnEntry) and recipe.runs_own:
            self.program = self.session().stored_program(recipe.entry)
        elif isinstance(recipe, Program):
            self.program = recipe.text
        # With no dtypes, since that of text changes with its length.
        shapes = [(name, source.shape) for name, source in call.inputs.items()]
        return self._histories.of(self._key, self._query, recipe, self.program, *shapes)

    def bind(self, call: Call) -> Call | None:
        """The call with its stored tensors, or None if they must be waited for."""
        return self.session().bind(call) if uses_store(call.recipe) else call

    def prepare(self, executor: Executor, job: Job, call: Call) -> Execution:
        execution = executor.prepare(job, call)
        # The room for text, if the plan itself claimed nothing.
        job.reserve(0)
        self.has_plan = execution.plan is not None
        if self.outline:
            self.outline.pin(execution, call.inputs, self.store)
        return execution

    def prepare_pinned(self, job: Job) -> Prepared | None:
        """A short cut through the three stages above, if `recall` found a pinned plan."""
        if (recalled := self._recalled) is None or (outline := recalled.decoded).pinned is None:
            return None
        plan, entries, narrowed = outline.pinned
        arrays = plan.constants.copy()
        if entries:
            if (stored := self.session().pinned_tensors(entries)) is None:
                return None
            arrays |= stored
        self.outline, self.history, self._caller_id = outline, outline.history, recalled.caller_id
        for number, name, spec, _ in plan.loads:
            arrays[number] = recalled.load(job, name, spec.dtype)
        for number in narrowed:
            if np.count_nonzero(arrays[number]) < arrays[number].size:
                return None
        if plan.main_search:
            job.expect_search()
            job.expect(plan.work, plan.result_bytes)
            job.reserve(plan.working_bytes)
        return _PinnedExecution(job, plan, arrays)

    def compute(self, job: Job, prepared: Prepared) -> Results:
        outputs = prepared.finish()
        return Results(
            job, outputs, self._caller_id, () if self._is_run_only else prepared.messages
        )
