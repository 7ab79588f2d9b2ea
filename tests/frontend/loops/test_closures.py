import numpy as np
import pytest

from tests.frontend.loops.speeds import assert_as_python, at_both_speeds

_WITHIN = """
def twice(f, x):
    return f(f(x))
def scaled(scale):
    calls = 0
    def step(x):
        nonlocal calls
        calls += 1
        return x * scale + calls
    first = twice(step, 1)
    scale += 1
    return first + twice(lambda x: step(x) - first, 2)
total = 0
for i in range(4):
    def shifted(x):
        return x + i
    negated = lambda x: -shifted(x)
    total += scaled(i) + twice(negated, i)
i = 10
total, shifted(1), negated(2)
"""


def test_a_function_that_native_code_defines_is_written_out(engine):
    outcome = at_both_speeds(engine, _WITHIN, {})
    assert (outcome.native_runs, outcome.refusals, outcome.restarts) == (1, (), 0)
    assert_as_python(outcome, _WITHIN, {})


@pytest.mark.parametrize(
    "escape", ["return lambda: n", "kept[0] = lambda: n", "global last; last = lambda: n"]
)
def test_a_function_that_outlives_its_call_keeps_its_own_variables(engine, escape):
    text = f"""
def make(n):
    {escape}
kept, last, total = [None], None, 0
for i in range(3):
    made = make(i)
    if i == 0:
        first = made or kept[0] or last
    total += first() + 1
total
"""
    outcome = at_both_speeds(engine, text, {})
    assert (outcome.native_runs, outcome.arrays[0]) == (0, 3)


def test_an_array_that_waits_for_a_call_outlasts_the_rebinding_of_its_name(engine):
    text = """
def total_of(a):
    def double():
        nonlocal a
        for _ in range(4):
            a = a * 2
        return 1
    total = a * 0
    for _ in range(3):
        total += a + double()
    return total
for i in range(2):
    y = total_of(x + i)
y
"""
    outcome = at_both_speeds(engine, text, inputs := {"x": np.arange(3.0)})
    assert (outcome.native_runs, outcome.restarts) == (1, 0)
    assert_as_python(outcome, text, inputs)


def test_a_lambda_in_a_class_body_does_not_see_its_names(engine):
    text = "x = 5\nclass A:\n    x = 1\n    for i in range(3):\n        y = (lambda: x)()\nA.y"
    assert at_both_speeds(engine, text, {}).arrays[0] == 5
