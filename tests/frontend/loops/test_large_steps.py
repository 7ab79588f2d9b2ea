"""Threads share the large steps of a native loop, with the interpreter's bits and errors."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.cpu.loops import queue, tasks
from tensorwire.engine import Engine
from tests.frontend.loops.speeds import at_both_speeds, native, queued_at_once
from tests.frontend.speeds import eagerly

_RNG, _LENGTH = np.random.default_rng(0), 200_003
INPUTS = {
    "x": _RNG.normal(size=_LENGTH),
    "m": _RNG.normal(size=(40_001, 5)),
    "k": _RNG.integers(-_LENGTH, _LENGTH, _LENGTH),
    "z": _RNG.normal(size=70_001) * (1 + 2j),
}


@pytest.fixture
def shared():
    with (
        queued_at_once(),
        mock.patch.object(tasks, "ParallelLoop", wraps=tasks.ParallelLoop) as share,
        mock.patch.object(queue, "ParallelLoop", share),
    ):
        yield share


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("x[1:] = x[:-1] * 0.5 + x[1:]; m = m * m[0] + m[:, :1]", None),
        ("x[:] = x[k]; x = x[k[::-1]] - x; k[:] = k[k]", None),
        ("x = m[k[:30_001] // 5].sum(axis=1) + m.argmax(axis=1)[0]", None),
        ("z = z * z + 1j; x = abs(z) > 2", None),
        ("m[:, 1] = np.exp(-m[:, 0] ** 2) + x[k[:40_001]]", None),
        ("k = k * 2**14 + 1", "NUMERIC_OVERFLOW"),
        ("x = x[k] * x[k]; k[-70] = i * 70_000", "INDEX_OUT_OF_RANGE"),
        ("x = m[k // 5]; k[99] = i * -70_000", "INDEX_OUT_OF_RANGE"),
    ],
)
def test_a_large_step_is_shared(engine, shared, statement, code):
    outcome = at_both_speeds(engine, f"for i in range(5):\n    {statement}\nx, m, k, z", INPUTS)
    assert (outcome.native_runs > 0, outcome.refusals, shared.called) == (True, (), True)
    assert outcome.seen[0] == code if code else outcome.arrays


_PRODUCTS = "for i in range(40):\n    v = v[k] @ a / 400\n    k[0] = (i > 30) * last\nv"


def _product_inputs(last):
    a = np.random.default_rng(1).random((400, 400))
    return {"a": a, "v": a[0].copy(), "k": np.arange(400), "last": np.array(last)}


def test_steps_between_two_polls_need_no_python(shared):
    """With one thread, since it depends on timing whether a worker is still awake."""
    with Engine(threads=1) as engine, eagerly(engine):
        assert at_both_speeds(engine, _PRODUCTS, _product_inputs(0)).native_runs == 1
    assert 0 < shared.call_count < 10


def test_a_long_round_of_shared_steps_looks_at_the_deadline(shared):
    """Its products come to more than a slice of work, with no poll between them."""
    text = "for i in range({}):\n    v = a @ (a @ (a @ (a @ (a @ (a @ v))))) / 1e19\nv"
    inputs = {"a": np.ones((2000, 2000), np.float32), "v": np.ones(2000, np.float32)}
    calls = []
    with Engine(threads=1) as engine, eagerly(engine):
        for rounds in 4, 6:
            shared.reset_mock()
            assert native(engine, text.format(rounds), inputs).native_runs == 1
            calls.append(shared.call_count)
    # More than the one call that follows each round's poll.
    assert calls[1] - calls[0] > 2


@pytest.mark.parametrize("last", [0, 400])
def test_the_team_is_given_back_however_a_loop_ends(engine, last):
    pool = engine.pool
    with mock.patch.object(pool, "borrow_workers", wraps=pool.borrow_workers) as borrow:
        outcome = at_both_speeds(engine, _PRODUCTS, _product_inputs(last))
    assert outcome.seen[0] == "INDEX_OUT_OF_RANGE" if last else outcome.arrays
    assert borrow.called
    assert not pool._team_lock.locked()
