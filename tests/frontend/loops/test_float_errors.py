import numpy as np
import pytest

from tests.frontend.loops.speeds import at_both_speeds

_INPUTS = {"x": np.array([1, 2, 0, 1e-200, 1e200, -1, np.inf])}


def raising(engine, statement):
    text = f"np.seterr(all='raise')\nfor i in range(7):\n    t = {statement}\nt, i"
    return at_both_speeds(engine, f"import numpy as np\n{text}", _INPUTS)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("1 / x[i]", "divide by zero"),
        ("x[i] * x[i]", "underflow"),
        ("x[i] - x[i]", "invalid value"),
        ("(x[:i] + 1) ** 2", "overflow"),
        ("np.sqrt(x[i:i + 1])", "invalid value"),
        ("np.exp(-x[i])", "underflow"),
    ],
)
def test_a_native_loop_raises_where_numpy_does(engine, statement, words):
    outcome = raising(engine, statement)
    assert (outcome.native_runs, outcome.restarts) == (1, 0)
    assert f"FloatingPointError: {words}" in outcome.seen[1]


def test_infinities_and_zeros_that_are_no_error_leave_a_loop_native(engine):
    outcome = raising(engine, "(x[i] * 3 + x / 2).max()")
    assert outcome.arrays
    assert (outcome.native_runs, outcome.restarts) == (1, 0)
