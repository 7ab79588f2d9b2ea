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
