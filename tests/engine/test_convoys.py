"""Searches that arrive together run on one thread, and a slow one holds up no other for long."""

import asyncio
import contextlib
import threading

import pytest

from tensorwire.engine import convoys
from tensorwire.engine.convoys import Paused
from tensorwire.engine.scheduler import Scheduler
from tensorwire.errors import TensorwireError

PATIENCE_S = 60


@pytest.fixture
def send(engine, monkeypatch):
    """Runs `work(job)` as a search."""
    monkeypatch.setattr(convoys, "PATIENCE_S", PATIENCE_S)

    async def send(work, convoy="table"):
        job = scheduler.new_job(lambda: False)
        job.is_search = True
        try:
            return await scheduler.run(job, lambda: work(job), convoy=convoy)
        finally:
            job.end()

    with contextlib.closing(Scheduler(engine, PATIENCE_S)) as scheduler:
        yield send
        assert (scheduler.queue_depth, scheduler.has_large_jobs) == (0, False)


def together(*requests):
    async def gather():
        return await asyncio.gather(*requests, return_exceptions=True)

    return asyncio.run(gather())


def test_all_pause_before_any_goes_on_and_each_has_its_own_outcome(send):
    steps, threads = [], set()

    def work_of(number):
        def step(name):
            steps.append(f"{name} {number}")
            threads.add(threading.get_ident())
            if name == "finish" and number == 1:
                raise TensorwireError("NUMERIC_OVERFLOW", "")
            return number

        return lambda _: (step("begin"), Paused(lambda: step("finish")))[1]

    first, refused, last = together(*[send(work_of(number)) for number in range(3)])
    assert (first, refused.code, last, len(threads)) == (0, "NUMERIC_OVERFLOW", 2, 1)
    assert steps == [f"{name} {number}" for name in ("begin", "finish") for number in range(3)]


def test_only_a_search_of_the_same_entries_is_company(send):
    def look(job):
        return job.has_company

    assert together(send(look), send(look, "other"), send(look)) == [True, False, False]


def test_more_than_a_line_holds_are_all_served(send, monkeypatch):
    monkeypatch.setattr(convoys, "_MOST_JOBS", 2)
    monkeypatch.setattr(convoys, "MAX_WAITING", 5)
    assert together(*[send(lambda _, n=n: n) for n in range(8)]) == [*range(8)]


def test_a_convoy_that_is_held_up_is_broken_up(send, monkeypatch):
    """The second job ends only after the others: one paused, one unstarted, and one in line."""
    monkeypatch.setattr(convoys, "PATIENCE_S", 0.01)
    monkeypatch.setattr(convoys, "_MOST_JOBS", 3)
    ended = threading.Semaphore(0)

    def quick(_):
        return ended.release() or True

    def slow(job):
        with job.without_turn():
            return all(ended.acquire(timeout=PATIENCE_S) for _ in range(3))

    def pausing(job):
        return Paused(lambda: quick(job)) if job.has_company else quick(job)

    assert together(*map(send, (pausing, slow, quick, quick))) == [True] * 4
