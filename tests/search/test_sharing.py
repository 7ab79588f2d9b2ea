"""Requests that wait for one pass share it, and each can still be stopped alone."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorwire.core.job import Job
from tensorwire.engine import Engine, calls
from tensorwire.engine.executor import Executor
from tensorwire.search import scan, sharing
from tensorwire.search.sharing import Request, SharedPasses
from tests.search.tables import Stored, comes_to_use_a_sketch
from tests.support import assert_same_bits

PATIENCE_S = 60


class StoppedError(Exception):
    pass


class Requests:
    """Each pass says what it was asked, and then waits to be let go."""

    def __init__(self, threads):
        self.passes, self.stopped = SharedPasses(4), set()
        self.begun, self.let_go, self._asleep = (queue.SimpleQueue() for _ in range(3))
        self._threads = threads

    def _make_pass(self, job, questions):
        self.begun.put(list(questions))
        self.let_go.get(timeout=PATIENCE_S)
        job.check()
        return [-question for question in questions]

    def send(self, number, waits=True, key="key"):
        requests = self

        class Stoppable(Job):
            def check(self):
                if number in requests.stopped:
                    raise StoppedError

            def without_turn(self):
                requests._asleep.put(number)
                return super().without_turn()

        future = self._threads.submit(
            self.passes.run, Stoppable(), Request(key, [number]), self._make_pass
        )
        if waits:
            while self._asleep.get(timeout=PATIENCE_S) != number:
                pass
        else:
            assert self.begun.get(timeout=PATIENCE_S) == [number]
        return future

    def next_pass(self):
        self.let_go.put(None)
        return self.begun.get(timeout=PATIENCE_S)


@pytest.fixture
def requests(monkeypatch):
    monkeypatch.setattr(sharing, "WATCH_S", 0.001)
    with ThreadPoolExecutor(8) as threads:
        requests = Requests(threads)
        yield requests
    assert not requests.passes._lines


def test_the_first_goes_at_once_and_those_that_wait_go_together(requests):
    futures = [requests.send(1, waits=False), *map(requests.send, range(2, 8))]
    assert requests.next_pass() == [2, 3, 4, 5]
    assert requests.next_pass() == [6, 7]
    requests.let_go.put(None)
    assert [future.result() for future in futures] == [[-number] for number in range(1, 8)]


def test_a_pass_serves_those_that_are_announced_and_still_there(requests):
    announced = [Request("key", [2]), Request("other", [3]), Request("key", [4])]
    for each in [*announced, Request("key", [5])]:
        requests.passes.announce(each)
    del each
    requests.let_go.put(None)
    answers = [requests.passes.run(Job(), each, requests._make_pass) for each in announced[::2]]
    assert (answers, requests.begun.get_nowait()) == ([[-2], [-4]], [2, 4])
    assert announced[1].answers is None


def test_another_version_has_its_own_pass(requests):
    futures = [requests.send(1, waits=False), requests.send(2, waits=False, key="other")]
    for _ in futures:
        requests.let_go.put(None)
    assert [future.result() for future in futures] == [[-1], [-2]]


def test_one_that_waits_can_be_stopped(requests):
    first, second, third = requests.send(1, waits=False), requests.send(2), requests.send(3)
    requests.stopped.add(2)
    assert isinstance(second.exception(PATIENCE_S), StoppedError)
    assert requests.next_pass() == [3]
    requests.let_go.put(None)
    assert (first.result(), third.result()) == ([-1], [-3])


def test_those_in_a_pass_outlive_its_maker(requests):
    futures = [requests.send(1, waits=False), *map(requests.send, range(2, 5))]
    assert requests.next_pass() == [2, 3, 4]
    requests.stopped.add(2)
    assert requests.next_pass() == [3, 4]
    requests.let_go.put(None)
    assert isinstance(futures.pop(1).exception(), StoppedError)
    assert [future.result() for future in futures] == [[-1], [-3], [-4]]


def test_searches_with_their_own_filters_share_a_pass_and_wait_without_a_turn(monkeypatch):
    random, program = np.random.default_rng(0), "top_k(v @ q * scale, 5, where=picked)"
    v, sizes, run_pass = Stored(random.normal(size=(7000, 20))), [], scan._run_pass
    asked = [
        {"v": v, "q": random.normal(size=20), "scale": scale, "picked": random.random(7000) < 0.5}
        for scale in random.normal(size=7)
    ]
    began, all_wait, sleep = threading.Event(), threading.Semaphore(0), Request.sleep

    def slow_pass(*given):
        sizes.append(len(given[-1]))
        began.set()
        assert len(sizes) > 1 or all(all_wait.acquire(timeout=PATIENCE_S) for _ in asked[1:])
        return run_pass(*given)

    with Engine(threads=2) as engine, ThreadPoolExecutor(len(asked)) as threads:
        assert comes_to_use_a_sketch(engine, program, asked[0])
        expected = [engine.evaluate(program + "\n", each | {"v": v.array}) for each in asked]
        monkeypatch.setattr(scan, "_run_pass", slow_pass)
        monkeypatch.setattr(Request, "sleep", lambda *x: all_wait.release() or sleep(*x))
        futures = [threads.submit(engine.evaluate, program, asked[0])]
        # Any that came sooner might join the first pass.
        assert began.wait(PATIENCE_S)
        futures += [threads.submit(engine.evaluate, program, each) for each in asked[1:]]
        replies = [future.result() for future in futures]
    assert sizes == [1, 6]
    for reply, right in zip(replies, expected, strict=True):
        for name, array in right.items():
            assert_same_bits(reply[name], array)


def test_searches_that_pause_on_one_thread_share_a_pass(engine, monkeypatch):
    random = np.random.default_rng(0)
    program = "s, i = top_k(v @ normalize(q), 5, where=v[:, 0] > least)\ns * 2, i"
    v, sizes, run_pass = Stored(random.normal(size=(7000, 20))), [], scan._run_pass
    asked = [{"v": v, "q": random.normal(size=20), "least": np.float64(n)} for n in (-1, 0, 0, 1)]
    # No sketch serves this one.
    asked[2]["q"] *= 0
    assert comes_to_use_a_sketch(engine, program, asked[0])
    expected = [engine.evaluate(program + "\n", each | {"v": v.array}) for each in asked]
    monkeypatch.setattr(scan, "_run_pass", lambda *x: sizes.append(len(x[-1])) or run_pass(*x))
    executor = Executor(engine.limits._replace(runs_before_plan=0))
    fields = [{"program": program, "inputs": each} for each in asked]
    executions = [executor.prepare(Job(), calls.program(each)) for each in fields]
    for execution in executions:
        execution.run_to_search()
    for execution, right in zip(executions, expected, strict=True):
        for name, array in execution.finish().items():
            assert_same_bits(array, right[name])
    assert sizes == [3]
