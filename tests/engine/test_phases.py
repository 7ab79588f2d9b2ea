"""Which phase each part of a call is timed in."""

import numpy as np
import pytest

from tensorwire.engine import calls
from tensorwire.engine.executor import Executor
from tensorwire.engine.phases import COMPUTE, DECODE, ENCODE, UNTIMED, Timeline
from tensorwire.engine.planning.plan import Plan
from tensorwire.engine.scheduler import Scheduler
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.tracer import Tracer


@pytest.fixture
def job(engine):
    scheduler = Scheduler(engine, 60)
    job = scheduler.new_job(lambda: False)
    yield job
    job.end()
    scheduler.close()


def test_planning_and_its_stages_are_compute_and_reading_inputs_is_decode(engine, job, monkeypatch):
    seen = set()

    def watch(owner, method):
        original = getattr(owner, method)

        def watched(*arguments, **options):
            job.phases.enter(phase := job.phases.enter(UNTIMED))
            seen.add((method, phase))
            return original(*arguments, **options)

        monkeypatch.setattr(owner, method, watched)

    executor = Executor(engine.limits._replace(runs_before_plan=0))
    fields = {"program": "y = x[x > 1]\nsoftmax((y * z)[y > 2] + 1)"}
    for traces in (True, False):
        call = calls.program(fields | {"inputs": {"x": [1.5, 2.5], "z": np.ones(2, ">f8")}})
        if traces:
            watch(Tracer, "apply_all"), watch(Plan, "run"), watch(type(call.inputs["x"]), "load")
        seen.clear()
        job.phases.enter(DECODE)
        executor.prepare(job, call)
        assert seen == {("load", DECODE), ("run", COMPUTE)} | (
            {("apply_all", COMPUTE)} if traces else set()
        )
    watch(EagerTracer, "adopt")
    seen.clear()
    job.phases.enter(DECODE)
    Executor(engine.limits).run(job, call)
    assert seen == {("load", DECODE), ("adopt", COMPUTE), ("apply_all", COMPUTE)}


def test_a_trace_keeps_every_phase_however_often_they_alternate():
    timeline = Timeline()
    for phase in [DECODE, COMPUTE] * 100 + [ENCODE, UNTIMED]:
        timeline.enter(phase)
    assert len(timeline.intervals) < 40
    assert timeline.intervals[-1].phase == ENCODE
    assert max(each.end for each in timeline.intervals[:-1]) == timeline.intervals[-1].start
