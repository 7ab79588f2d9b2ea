"""Who gets the CPU, a thread and a place in the queue, when one tenant wants them all."""

import asyncio
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tensorwire.engine import Engine, turns
from tensorwire.engine.budget import MAX_WAITING
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.engine.runners import Runners
from tensorwire.engine.scheduler import Scheduler
from tensorwire.engine.tenants import Tenant
from tensorwire.engine.turns import TIME_SLICE_S, Turns
from tests.server import wait_until
from tests.support import refused

HEAVY, OTHER = Tenant(b"heavy"), Tenant(b"other")
CONNECTIONS = [Tenant(connection=number) for number in range(40)]


class OneCpu:
    """One turn, on a clock that only its holder moves. `order` has the tenant of each slice."""

    def __init__(self, monkeypatch, threads):
        self.now, self.order, self.threads, self.jobs = 0.0, [], threads, []
        monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.turns = Turns(1, patience_s=1e6)
        self.blocker = self.turns.take(Tenant(b"blocker"))

    def add(self, tenant, slices, each_slice=lambda: None):
        def job():
            turn = self.turns.take(tenant)
            for left in reversed(range(slices)):
                self.order.append(tenant)
                self.now += TIME_SLICE_S
                each_slice()
                (self.turns.give_way if left else self.turns.end)(turn)

        waiting = self.turns.waiting
        self.jobs.append(self.threads.submit(job))
        wait_until(lambda: self.turns.waiting > waiting)

    def run(self):
        self.turns.end(self.blocker)
        for job in self.jobs:
            job.result(60)
        return self.order


@pytest.fixture
def cpu(monkeypatch):
    with ThreadPoolExecutor(64) as threads:
        yield OneCpu(monkeypatch, threads)


def test_a_key_with_one_job_gets_as_much_as_a_key_with_sixteen(cpu):
    for _ in range(16):
        cpu.add(HEAVY, 10)
    cpu.add(OTHER, 30)
    assert cpu.run()[:60] == [HEAVY, OTHER] * 30


def test_a_new_connection_goes_ahead_of_forty_busy_ones(cpu):
    new = Tenant(connection="new")
    for tenant in CONNECTIONS:
        cpu.add(tenant, 15, lambda: len(cpu.order) == 400 and cpu.add(new, 3))
    assert cpu.run()[400:403] == [new] * 3


def test_a_stream_of_newcomers_does_not_starve_a_long_job(cpu):
    numbers = itertools.count()

    def add_newcomer():
        if (number := next(numbers)) < 60:
            cpu.add(Tenant(connection=number), 1, add_newcomer)

    cpu.add(HEAVY, 60)
    add_newcomer()
    order = cpu.run()
    assert all(HEAVY in order[start : start + 10] for start in range(60))


def test_a_holder_that_cannot_give_way_keeps_only_its_own_tenant_waiting():
    one = Turns(1)
    stuck = one.take(HEAVY)
    with ThreadPoolExecutor() as threads:
        own = threads.submit(one.take, HEAVY)
        wait_until(lambda: one.waiting)
        one.end(threads.submit(one.take, OTHER).result(60))
        assert not own.done()
        one.end(stuck)
        one.end(own.result(60))
    assert one.borrow(9) == 1


def test_long_chunks_give_way_on_every_thread():
    with Engine(threads=2) as engine, ThreadPoolExecutor() as threads:
        engine.pool.turns = Turns(2, patience_s=1e6)
        both_busy, both_served, done = threading.Barrier(3), threading.Barrier(2), threading.Event()

        def long_job():
            def chunk(_):
                both_busy.wait(60)
                while not done.wait(0.001):
                    job.check()

            job = PooledJob(engine.pool, engine.buffers)
            with job:
                job.split(2, chunk)

        def newcomer():
            with PooledJob(engine.pool, engine.buffers):
                both_served.wait(60)

        running = threads.submit(long_job)
        both_busy.wait(60)
        try:
            for each in [threads.submit(newcomer) for _ in range(2)]:
                each.result()
        finally:
            done.set()
        running.result(60)


def test_a_key_that_fills_the_threads_and_the_queue_leaves_others_theirs():
    runners, done = Runners(2, lambda: None), threading.Event()
    try:
        heavy = [runners.submit(HEAVY, done.wait, True) for _ in range(2 + MAX_WAITING)]
        with refused("OVERLOADED"):
            runners.submit(HEAVY, done.wait, True)
        for tenant in (OTHER, CONNECTIONS[0]):
            assert runners.submit(tenant, lambda: 7, True).result(60) == 7
        assert heavy.pop().cancel()
        assert runners.unstarted == MAX_WAITING - 1
    finally:
        done.set()
    assert all(each.result(60) for each in heavy)
    runners.close()
    assert runners.tasks == runners.unstarted == 0


def test_connections_cannot_make_the_queue_grow_without_end():
    runners, done = Runners(2, lambda: None), threading.Event()
    try:
        for number in range(2 + MAX_WAITING):
            runners.submit(Tenant(connection=number), done.wait, True)
        with refused("OVERLOADED"):
            runners.submit(Tenant(connection="one more"), done.wait, True)
    finally:
        done.set()
        runners.close()


@pytest.mark.parametrize("behind_slow_job", [0, 5])
def test_keys_take_turns_on_the_thread_for_small_jobs(monkeypatch, behind_slow_job):
    # Each job overruns its batch's time.
    monkeypatch.setattr("tensorwire.engine.scheduler._BATCH_S", -1)
    order, began, go_on = [], threading.Event(), threading.Event()

    def start(tenant, work):
        job = scheduler.new_job(lambda: False, tenant)
        job.start_clock(small=True)
        return asyncio.ensure_future(scheduler.run(job, work))

    async def main():
        running = [start(HEAVY, lambda: (began.set(), go_on.wait(60)))]
        running += [start(HEAVY, lambda: order.append(HEAVY)) for _ in range(behind_slow_job)]
        await asyncio.to_thread(began.wait, 60)
        running += [start(t, lambda t=t: order.append(t)) for t in [HEAVY] * 200 + [OTHER]]
        # The loop hands them over in its next rounds.
        for _ in range(3):
            await asyncio.sleep(0)
        go_on.set()
        await asyncio.gather(*running)

    with Engine(threads=1) as engine:
        scheduler = Scheduler(engine, 60)
        asyncio.run(main())
        scheduler.close()
    assert order == [OTHER] + [HEAVY] * (behind_slow_job + 200)
