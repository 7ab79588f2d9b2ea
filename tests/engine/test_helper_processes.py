"""Library calls in helper processes: their bits, their failures, and how they end."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tensorwire.core.dtypes import ALL_DTYPES
from tensorwire.cpu.kernels import fourier
from tensorwire.cpu.kernels.linalg.decompositions import batches
from tensorwire.cpu.kernels.ordering import runs
from tensorwire.engine import Engine, helper_processes
from tensorwire.engine.helper_processes import HelperProcesses
from tensorwire.engine.pooled_job import PooledJob
from tensorwire.engine.turns import Turns
from tests.engine import library_functions as functions
from tests.processes import children_of, helper_processes_of, state_of
from tests.server import wait_until
from tests.support import assert_same_bits, random_bits, refused

MIB = 1 << 20


@pytest.fixture(scope="module")
def misbehaving():
    with Engine(threads=1) as engine, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORWIRE_API_KEYS", "a-secret")
        patch.syspath_prepend(Path(__file__).parents[2])
        engine.pool.processes = HelperProcesses(functions.__name__)
        engine.pool.turns = Turns(1, patience_s=1e6)
        call(engine, functions.echo)
        yield engine


def call(engine, function, *arrays, job_type=PooledJob, **options):
    job = job_type(engine.pool, engine.buffers)
    with job:
        return job.call_library(function, 32 * MIB, *arrays, **options)


def fork_server_of(engine):
    return engine.pool.processes._server._process.pid


def test_arrays_of_any_dtype_and_layout_cross_both_ways(misbehaving):
    random = np.random.default_rng(0)
    arrays = [random_bits(random, (30, 20, 10), dtype).transpose(1, 2, 0) for dtype in ALL_DTYPES]
    others = [arrays[3][::-2], np.broadcast_to(7, (3, 2)), np.array(1.5), np.zeros((0, 4))]
    echoed = call(misbehaving, functions.echo, *arrays, *others)
    for found, given in zip(echoed, arrays + others, strict=True):
        assert_same_bits(found.copy(), given.copy())
    assert [each.strides for each in echoed[: len(arrays)]] == [each.strides for each in arrays]


def test_a_helper_has_nothing_of_earlier_calls_and_no_secrets(misbehaving):
    for _ in range(3):
        assert call(misbehaving, functions.count_calls) == (1, False)


@pytest.mark.parametrize(
    ("function", "arrays"),
    [
        (functions.crash, []),
        (functions.overwrite, [np.ones(3)]),
        (functions.return_objects, []),
        (functions.unlisted, []),
    ],
)
def test_a_failure_costs_one_call_and_leaks_no_file(misbehaving, function, arrays):
    server, files = fork_server_of(misbehaving), set(Path("/proc/self/fd").iterdir())
    with refused("INTERNAL", "helper process"):
        call(misbehaving, function, *arrays)
    assert call(misbehaving, functions.echo, np.array(2)) == (2,)
    assert fork_server_of(misbehaving) == server
    assert len(list(Path("/proc/self/fd").iterdir())) <= len(files)
    wait_until(lambda: not children_of(server))


def test_memory_is_capped(misbehaving):
    call(misbehaving, functions.allocate, nbytes=30 * MIB)
    with refused("LIMIT_EXCEEDED", "library call"):
        call(misbehaving, functions.allocate, nbytes=60 * MIB)


def test_a_helper_is_paused_while_its_turn_is_anothers_and_killed_when_its_job_stops(misbehaving):
    stop, server = threading.Event(), fork_server_of(misbehaving)

    class Stoppable(PooledJob):
        def check(self):
            if stop.is_set():
                raise TimeoutError
            super().check()

    wait_until(lambda: not children_of(server))
    with ThreadPoolExecutor() as threads:
        running = threads.submit(call, misbehaving, functions.never_end, job_type=Stoppable)
        try:
            (helper,) = wait_until(lambda: children_of(server))
            with PooledJob(misbehaving.pool, misbehaving.buffers):
                wait_until(lambda: state_of(helper) == "T")
            wait_until(lambda: state_of(helper) == "S")
        finally:
            stop.set()
        with pytest.raises(TimeoutError):
            running.result()
    wait_until(lambda: not children_of(server))


def test_a_fork_server_that_dies_takes_its_helpers_and_is_replaced(misbehaving):
    server = fork_server_of(misbehaving)
    wait_until(lambda: not children_of(server))
    with ThreadPoolExecutor() as threads:
        running = threads.submit(call, misbehaving, functions.never_end)
        wait_until(lambda: children_of(server))
        os.kill(server, signal.SIGKILL)
        with refused("INTERNAL", "helper process"):
            running.result(60)
    wait_until(lambda: state_of(server) == "Z")
    assert call(misbehaving, functions.echo, np.array(2)) == (2,)


def test_a_host_is_not_imported_again_and_its_helpers_die_with_it(tmp_path):
    (tmp_path / "host.py").write_text(
        "import numpy as np\n"
        "from tensorwire.engine import Engine\n"
        "open('runs', 'a').write('x')\n"
        "Engine(1).run('eigvals', x=np.random.default_rng(0).random((5000, 5000)))\n"
    )
    with subprocess.Popen([sys.executable, "host.py"], cwd=tmp_path) as host:
        try:
            started = wait_until(lambda: helper_processes_of(host.pid), 120) + children_of(host.pid)
        finally:
            host.kill()
    wait_until(lambda: all(state_of(pid) == "Z" for pid in started))
    assert (tmp_path / "runs").read_text() == "x"


def test_small_calls_start_no_process_and_closing_ends_it():
    before = set(children_of(os.getpid()))
    with Engine(threads=1) as engine:
        engine.run("svd", x=np.eye(200))
        engine.run("fft", x=np.ones(1 << 18))
        assert set(children_of(os.getpid())) <= before
        engine.run("eigvals", x=np.eye(500))
        (server,) = set(children_of(os.getpid())) - before
    assert state_of(server) == "Z"


def assert_same_in_a_helper(engine, monkeypatch, program, x):
    started, start = [], engine.pool.processes.start
    monkeypatch.setattr(engine.pool.processes, "start", lambda *a: started.append(a) or start(*a))
    found = engine.evaluate(program, {"x": x})
    assert started
    monkeypatch.setattr(helper_processes, "AVAILABLE", False)
    for name, expected in engine.evaluate(program, {"x": x}).items():
        assert_same_bits(found[name], expected)


def noise(shape, dtype):
    real, imaginary = np.random.default_rng(0).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize(
    ("shape", "program"),
    [
        ((3, 90, 70), "np.linalg.svd(x)"),
        ((60, 400), "np.linalg.svd(x, full_matrices=False)"),
        ((300, 70), "np.linalg.svdvals(x), np.linalg.matrix_rank(x), np.linalg.pinv(x)"),
        ((300, 70), "np.linalg.lstsq(x[:, 3:], x[:, :3])"),
        ((2, 90, 90), "np.linalg.eigh(x + x.conj().mT)"),
        ((90, 90), "np.linalg.eigvalsh(x + x.conj().mT), np.linalg.eigvals(x)"),
        ((2, 90, 90), "np.linalg.eig(x)"),
        ((1009, 3), "np.fft.fftn(x), np.fft.ifft(x, 2000, axis=0), np.fft.hfft(x, axis=0)"),
        ((1001,), "np.fft.rfft(x.real), np.fft.irfft(x), np.fft.ihfft(x.real)"),
        ((50, 40), "np.unique(np.round(x / 5), axis=0, return_index=True)"),
    ],
)
def test_the_bits_are_those_of_the_call_in_process(engine, monkeypatch, shape, program, dtype):
    monkeypatch.setattr(batches.CallCost, "is_long", True)
    monkeypatch.setattr(fourier.Pass, "is_long", True)
    monkeypatch.setattr(runs, "_LONG_CALL_BYTES", 0)
    assert_same_in_a_helper(engine, monkeypatch, program, noise(shape, dtype))


@pytest.mark.parametrize(
    "program",
    [
        "np.linalg.svd(np.eye(1100, 900) * x)",
        "np.linalg.eigh(np.eye(1100) * x.real)",
        "np.linalg.eig(np.eye(1100) * x)",
        "np.fft.fft(np.full(7 << 20, x))",
        "np.fft.irfft(np.full(5, x), 1_500_007)",
    ],
)
def test_large_calls_go_to_a_helper_and_fit_its_cap(engine, monkeypatch, program):
    assert_same_in_a_helper(engine, monkeypatch, program, np.array(2 + 1j))
