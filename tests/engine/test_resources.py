"""The pool, the buffers, the budget and the engine's own life."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorwire.core import machine
from tensorwire.core.dtypes import UINT8
from tensorwire.engine import Engine
from tensorwire.engine.budget import MAX_WAITING, Budget
from tensorwire.engine.buffers import BufferPool
from tensorwire.engine.pool import Pool
from tensorwire.engine.shares import Share
from tests.support import assert_same_bits, refused

MIB = 1 << 20


@pytest.fixture
def pool():
    pool = Pool(3)
    pool.take_turn()
    yield pool
    pool.close()


def test_chunks_run_on_several_threads_at_once(pool):
    meeting, threads = threading.Barrier(3, timeout=30), set()
    pool.split(3, lambda _: threads.add((meeting.wait(), threading.get_ident())[1]))
    assert len(threads) == 3


def test_nested_splits_do_every_chunk_once(pool):
    done = []
    pool.split(20, lambda i: pool.split(20, lambda j: done.append(20 * i + j)))
    assert sorted(done) == list(range(400))


def test_the_earliest_failure_is_raised_even_if_it_comes_last(pool):
    later_failed = threading.Event()

    def task(index):
        if index == 0:
            later_failed.wait(30)
        later_failed.set()
        raise ValueError(index)

    with pytest.raises(ValueError, match=r"^0$"):
        pool.split(100, task)


def test_a_buffer_is_reused_only_once_every_view_is_gone():
    buffers = BufferPool(100 * MIB)
    first = buffers.empty((MIB,), UINT8)
    address, survivor = first.ctypes.data, memoryview(first[5:].reshape(1, -1).T)
    del first
    second = buffers.empty((MIB,), UINT8)
    assert second.ctypes.data != address
    del survivor
    assert buffers.empty((MIB - 100,), UINT8).ctypes.data == address


def test_idle_buffers_make_way():
    buffers = BufferPool(10 * MIB)
    for size in range(1, 9):
        buffers.empty((size * MIB,), UINT8)
    buffers.trim(100 * MIB)
    assert buffers.idle_bytes == 8 * MIB
    buffers.make_way(7 * MIB)
    assert buffers.idle_bytes == 0


def test_results_stay_the_callers_across_calls_and_closing():
    inputs = [np.full((600, 500), value, "f4") for value in range(8)]
    with Engine(threads=2) as engine, ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda x: engine.run("transpose", x=x), inputs * 4))
    for x, result in zip(inputs * 4, results, strict=True):
        assert_same_bits(result, x.T)
        assert result.flags.writeable
    with pytest.raises(RuntimeError, match="closed"):
        engine.run("transpose", x=[1])


def test_inputs_in_any_layout_are_read_and_left_unchanged(engine):
    x = np.random.default_rng(8).standard_normal((300, 5, 5)) + 9 * np.eye(5)
    expected = engine.run("inverse", x=x)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), "f8", offset=1).reshape(x.shape)
    for variant in (
        unaligned,
        x.astype(">f8"),
        np.asfortranarray(x),
        x.repeat(2, 2)[..., ::2],
        x.tolist(),
    ):
        assert_same_bits(engine.run("inverse", x=variant), expected)
        assert (np.asarray(variant) == x).all()
    for bad in (
        [[1, 2], [3]],
        [1, None],
        [1, True],
        ["1", 1],
        [2**1024],
        np.ma.masked_invalid([np.nan]),
    ):
        with refused("INVALID_TENSOR"):
            engine.run("transpose", x=bad)
    with refused("UNSUPPORTED_DTYPE"):
        engine.run("transpose", x=np.zeros(1, "datetime64[s]"))


def holding(budget, mebibytes):
    share = Share()
    assert budget.try_grow(share, int(mebibytes * MIB))
    return share


@pytest.fixture
def budget():
    return Budget(160 * MIB, lambda room: None)


def test_small_requests_pass_waiting_large_ones(budget):
    first, second = holding(budget, 100), holding(budget, 50)
    waiting = budget.enqueue(Share(), 60 * MIB)
    assert not budget.try_grow(Share(), 4 * MIB + 1)
    holding(budget, 4)
    budget.shrink(second, 0)
    assert not waiting.done()
    assert not budget.try_grow(Share(), 20 * MIB)
    budget.shrink(first, 0)
    assert waiting.result(0)
    assert budget.reserved == 64 * MIB


def test_holders_that_wait_on_each_other_do_not_deadlock(budget):
    older, younger = holding(budget, 70), holding(budget, 70)
    older_turn, younger_turn = (budget.enqueue(share, 140 * MIB) for share in (older, younger))
    assert younger_turn.result(0) is False
    with refused("OVERLOADED"):
        budget.leave_queue(younger)
    budget.shrink(younger, 0)
    assert older_turn.result(0)


def test_one_request_may_have_it_all_and_the_queue_is_bounded(budget):
    with refused("LIMIT_EXCEEDED"):
        budget.try_grow(Share(), 161 * MIB)
    holding(budget, 160)
    for _ in range(MAX_WAITING):
        budget.enqueue(Share(), MIB)
    with refused("OVERLOADED"):
        budget.enqueue(Share(), MIB)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/box",
            {
                "pod/cpu.max": "50000 100000",
                "pod/box/cpu.max": "max 100000",
                "pod/box/memory.max": "1048576",
                "memory.max": "max",
            },
        ),
        (
            "3:cpu,cpuacct:/box\n2:memory:/box",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/box/memory.limit_in_bytes": "1048576",
            },
        ),
        ("0::/", {"cpu.max": "1 1", "memory.max": "2097152", "memory.high": "1048576"}),
        (
            "3:cpu:/task/box\n2:memory:/task/box",
            {
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "9223372036854771712",
                "memory/memory.stat": "cache 4096\nhierarchical_memory_limit 1048576\nrss 1",
            },
        ),
    ],
    ids=["v2", "v1", "v2 throttled", "v1 with a hidden parent"],
)
def test_cgroup_limits_are_seen(tmp_path, membership, files):
    for name, text in (
        {f"sys/fs/cgroup/{k}": v for k, v in files.items()} | {"proc/self/cgroup": membership}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine.usable_cpus(tmp_path), machine.usable_memory(tmp_path)) == (1, MIB)
