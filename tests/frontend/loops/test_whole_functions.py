"""A function that is compiled whole gives the interpreter's bits and errors."""

import itertools
from unittest import mock

import numpy as np
import pytest

from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.frontend.loops import Loops, execution, whole_functions
from tests.frontend.loops.random_loops import inputs_for
from tests.frontend.loops.speeds import assert_as_python, at_both_speeds

_SMOOTH = """
import numpy as np
def smooth(x, rounds=3):
    edges = np.ndarray(2)
    edges[0], edges[1] = x[0], x[-1]
    for _ in range(rounds):
        x[1:-1] = (x[2:] + x[:-2]) / 2
    return x, edges
"""


@pytest.mark.parametrize(
    "text",
    [
        f"{_SMOOTH}y, edges = smooth(a[::-1])\nsmooth(y, rounds=1)\ny[0] = 7\na, y, edges",
        "calls = 0\ndef count(items):\n    global calls\n    calls += 1\n    items.append(calls)\n"
        "seen = [5]\nresults = count(seen), count(seen)\ncalls, seen[2], results[0] is None",
        "import numpy as np\ndef parts(x):\n    return np.linalg.slogdet(x[:2, :2])\n"
        "parts(m).logabsdet, parts(m)[0]",
    ],
)
def test_results_and_effects_are_the_interpreters(engine, text):
    outcome = at_both_speeds(engine, text, inputs_for(0), whole_functions=True)
    assert (outcome.native_runs, outcome.refusals, outcome.restarts) == (2, (), 0)
    assert_as_python(outcome, text, inputs_for(0))


def test_an_error_is_left_to_the_interpreter_which_may_never_meet_it(engine):
    text = "def f(k, at):\n    unused = k * 2**62\n    return k[at]\nf(k, int(at))"
    inputs = {"k": np.full(2**17, 4), "at": np.array(1)}
    assert at_both_speeds(engine, text, inputs, whole_functions=True).arrays == [4]
    inputs = {"k": np.arange(2), "at": np.array(2)}
    assert (
        at_both_speeds(engine, text, inputs, whole_functions=True).seen[0] == "INDEX_OUT_OF_RANGE"
    )


def test_one_that_would_hold_much_memory_is_left_to_the_interpreter(engine):
    with mock.patch.object(whole_functions, "_MOST_BYTES", 100):
        outcome = at_both_speeds(engine, f"{_SMOOTH}smooth(a)", inputs_for(0), whole_functions=True)
    assert (outcome.restarts, len(outcome.arrays)) == (1, 2)


@pytest.mark.parametrize("is_quicker", [True, False])
def test_it_is_compiled_once_it_keeps_coming_and_kept_only_if_it_is_quicker(engine, is_quicker):
    text, ran, ticks = f"{_SMOOTH}smooth(a) # {is_quicker}", [], itertools.count()
    finish = execution.Execution.finish_loop

    def timed(self, node, native):
        ran.append(type(node).__name__)
        if (ran[-1] == "For") == is_quicker:
            next(ticks)
        return finish(self, node, native)

    with (
        mock.patch.object(Loops, "at_once", True),
        mock.patch.object(execution.Execution, "finish_loop", timed),
        mock.patch.object(whole_functions, "time", perf_counter=lambda: next(ticks)),
    ):
        for _ in range(5 + whole_functions._TRIALS):
            engine.evaluate(text, inputs_for(0))
            COMPILER.wait_until_idle()
    assert ran[:2] == ["For", "For"]
    assert "FunctionDef" in ran
    assert ran[-1] == ("FunctionDef" if is_quicker else "For")


def test_one_that_lost_its_first_trials_is_kept_once_it_is_quicker(engine):
    text, ran, ticks = f"{_SMOOTH}smooth(a) # late", [], itertools.count()
    finish = execution.Execution.finish_loop

    def timed(self, node, native):
        ran.append(type(node).__name__)
        is_early = ran.count("FunctionDef") <= whole_functions._TRIALS
        for _ in range(2 if ran[-1] == "For" else 9 * is_early):
            next(ticks)
        return finish(self, node, native)

    with (
        mock.patch.object(Loops, "at_once", True),
        mock.patch.object(execution.Execution, "finish_loop", timed),
        mock.patch.object(whole_functions, "time", perf_counter=lambda: next(ticks)),
    ):
        for _ in range(16):
            engine.evaluate(text, inputs_for(0))
            COMPILER.wait_until_idle()
    trials = ["FunctionDef"] * whole_functions._TRIALS
    assert " ".join([*trials, "For", "For", "For", "FunctionDef", "FunctionDef"]) in " ".join(ran)
    assert ran[-1] == "FunctionDef"
