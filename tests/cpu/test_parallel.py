"""Errands, with a function in Python standing in for the native one."""

import collections
import contextlib
import ctypes
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorwire.cpu.parallel.errands import Errand, Errands
from tensorwire.engine import Engine
from tensorwire.engine.pooled_job import PooledJob
from tests.server import wait_until
from tests.support import assert_same_bits

FRAME = np.zeros(1, np.int64)
ROUND = 1 << 24


def run(job, piece_function, *shapes):
    """Each shape is an errand's pieces and work. Its argument is its number."""
    kind = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)
    function = kind(
        lambda _frame, piece, number, _room, first: piece_function(number, piece, first)
    )
    address = ctypes.cast(function, ctypes.c_void_p).value
    return Errands([Errand(address, n, *shape) for n, shape in enumerate(shapes)]).run(job, FRAME)


@pytest.fixture
def job():
    with Engine(4) as engine:
        job = PooledJob(engine.pool, engine.buffers)
        with job:
            yield job


@pytest.mark.parametrize("pieces", [1, 2, 3, 5, 64, 1001])
@pytest.mark.parametrize("work", [1, 50 * ROUND])
def test_each_piece_is_done_once_and_errands_in_order(job, pieces, work):
    done = []
    assert not run(job, lambda *call: done.append(call) or 0, (pieces, work), (1, 1), (7, work))
    expected = [(n, piece) for n, count in enumerate([pieces, 1, 7]) for piece in range(count)]
    assert sorted(call[:2] for call in done) == expected
    assert [call[0] for call in done] == [number for number, _ in expected]


def test_all_the_threads_take_part_and_each_is_told_of_its_first_piece(job):
    def firsts_by_thread():
        meeting, firsts = threading.Barrier(4, timeout=0.2), collections.defaultdict(list)

        def piece_function(_number, _piece, is_first):
            firsts[threading.get_ident()].append(is_first)
            with contextlib.suppress(threading.BrokenBarrierError):
                if is_first:
                    meeting.wait()
            return 0

        run(job, piece_function, (40, 1))
        return len(firsts) == 4 and firsts

    # On a busy machine, a helper may come and go before the errand is posted.
    for each in wait_until(firsts_by_thread).values():
        assert each[0] == 1 == sum(each)


def test_an_errand_that_ends_early_is_the_last(job):
    done = []
    assert run(job, lambda n, piece, _: done.append(n) or int(piece == 3), (9, 1), (9, 1))
    assert set(done) == {0}
    assert not run(job, lambda *_: 0, (9, 1))


def test_long_work_can_be_stopped_between_rounds(job, monkeypatch):
    done = []

    def check():
        if done:
            raise TimeoutError

    monkeypatch.setattr(job, "check", check)
    with pytest.raises(TimeoutError):
        run(job, lambda *call: done.append(call) or 0, (1000, 1000 * ROUND))
    assert len(done) == 4


def test_lingering_helpers_are_there_for_a_split(job):
    for _ in range(20):
        run(job, lambda *_: 0, (9, 1))
    meeting = threading.Barrier(4, timeout=30)
    job.split(4, lambda _: meeting.wait())
    assert not meeting.broken


def test_callers_that_share_an_engine_get_their_own_results():
    x = np.random.default_rng(0).normal(size=(600, 1000)).astype("f4")
    programs = ["x.sum()", "x.max(1)", "x * 2 + 1", "x @ x[0]", "x.T.copy()"]
    with Engine(1) as alone:
        expected = [alone.evaluate(text, {"x": x})["result"] for text in programs]
    with Engine(4) as engine, ThreadPoolExecutor(3) as callers:

        def call(number):
            number %= len(programs)
            got = engine.evaluate(programs[number], {"x": x})["result"]
            assert_same_bits(got, expected[number])

        list(callers.map(call, range(500)))


LOADED_BY = """
import threading
import numpy as np
from tensorwire.engine import Engine
from tensorwire.cpu.numba import compiler

adjusted = compiler.adjusted_numba
compiler.adjusted_numba = lambda: print(threading.current_thread().name) or adjusted()
with Engine(2) as engine:
    engine.run("transpose", x=np.ones((600, 600)))
"""


def test_no_helper_takes_the_compilers_lock():
    """It might still hold that when the caller forks, or waits for it to end."""
    names = subprocess.check_output([sys.executable, "-c", LOADED_BY], text=True)
    assert set(names.split()) == {"MainThread"}
