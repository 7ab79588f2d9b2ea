"""A program runs eagerly until its shapes keep coming, and gives the same either way."""

import gc
import weakref
from unittest import mock

import numpy as np
import pytest

from tensorwire.core.job import Job
from tensorwire.engine import calls
from tensorwire.engine.executor import Executor
from tensorwire.frontend.loops import Loops
from tests.frontend.speeds import evaluate
from tests.support import refused

X = np.float64([3, -1, 4])


@pytest.fixture
def run(engine):
    """Gives each execution, from an executor with the default settings."""
    executor = Executor(engine.limits)

    def execute(program, **inputs):
        execution = executor.prepare(Job(), calls.program({"program": program, "inputs": inputs}))
        execution.finish()
        return execution

    return execute


def test_only_a_length_that_keeps_coming_gets_a_plan(run):
    assert [bool(run("x * 2", x=X).plan) for _ in range(4)] == [False, False, True, True]
    assert not any(run("x * 2", x=np.ones(n)).plan for n in range(4, 10))


def test_a_computed_length_of_a_new_array_can_be_planned(run, engine):
    program = "np.ones(ids.max() + 1)"
    assert [run(program, ids=np.array([0, 2])).plan for _ in range(9)][-1]
    for last in 2, 5:
        assert evaluate(engine, program, {"ids": np.array([0, last])})["result"].shape == (
            last + 1,
        )


@pytest.mark.parametrize("program", ["x if x.sum() > 0 else -x", "print(1)\nx"])
def test_a_program_that_looks_at_data_or_prints_never_does(run, program):
    assert not any(run(program, x=X).plan for _ in range(5))


def test_messages_are_kept_within_their_limits(run):
    assert run("print('sum', x.sum())\nprint(x)\nx", x=X).messages == ["sum 6.0", "[ 3. -1.  4.]"]
    many = run("for n in range(500): print(n)\nx", x=X).messages
    assert (len(many), many[98], many[-1]) == (100, "98", "(Further messages were dropped.)")
    long = run("print('é' * 9000)\nx", x=X).messages
    assert 8000 < sum(len(line.encode()) for line in long) <= 8192


def test_a_step_that_nothing_needs_cannot_fail_a_program_that_can_be_planned(engine):
    assert evaluate(engine, "unused = inv(np.ones((2, 2)))\nx", {"x": X})["result"][0] == 3


def test_a_refusal_that_numpy_would_not_raise_cannot_be_caught(engine):
    with refused("NUMERIC_OVERFLOW"):
        evaluate(
            engine, "try:\n    u = u * 2\nexcept Exception:\n    pass\nu", {"u": np.uint8([200])}
        )


def test_names(engine):
    inputs = {"fc.weight": X, "layer.0.bias": X[:1], "n": 2}
    program = (
        "{'y': fc.weight * n, 'z': {'b': tensors[f'layer.{n - 2}.bias']}, 'all': len(tensors)}"
    )
    got = {name: each.tolist() for name, each in evaluate(engine, program, inputs).items()}
    assert got == {"y": [6, -2, 8], "z.b": [3], "all": 3}


def test_an_exception_that_is_not_caught(engine):
    with refused("PROGRAM_RAISED", "is -1.0", exception="ValueError", line=2):
        evaluate(engine, "if x.min() < 0:\n    raise ValueError(f'it is {x.min()}')\nx", {"x": X})


@pytest.mark.parametrize(
    "program",
    [
        "big.sum()",
        "rest = big[2:]\ndef f(): return rest.sum()\nf()",
        "rest = big[2:]\nprint(rest[0])\nrest.max()",
        "t = 0\nfor i in range(50_000): t += int(big[i])\nt",
    ],
)
def test_a_run_does_not_hold_its_inputs_until_a_collection(run, program):
    gc.disable()
    try:
        for number in range(5):
            big = np.zeros(100_000, np.int64)
            held = weakref.ref(big)
            run(program, big=big)
            del big
            assert held() is None, number
    finally:
        gc.enable()


@pytest.mark.parametrize(("rounds", "gets_plan"), [(3, True), (5000, False)])
def test_a_native_loop_gives_way_to_a_plan_only_if_it_has_few_steps(run, rounds, gets_plan):
    program = f"for i in range({rounds}):\n    x = x * 0.5 + 1\nx"
    with (
        mock.patch.object(Loops, "at_once", True),
        mock.patch("tensorwire.engine.executor._SECONDS_A_STEP", 1e-9),
    ):
        assert [bool(run(program, x=X).plan) for _ in range(4)] == [False] * 2 + [gets_plan] * 2


def test_a_needless_step_is_skipped_in_the_run_that_gives_up_a_plan(run):
    program = "for i in range(20):\n    x = x * 0.5 + 1\nunused = k * 2**62\nx"
    with (
        mock.patch.object(Loops, "at_once", True),
        mock.patch("tensorwire.engine.executor._SECONDS_A_STEP", 1e9),
    ):
        for k in (1, 1, 4):
            assert run(program, x=X, k=np.array([k])).plan is None
