"""SciPy's special functions as steps: its very bits, at every speed, and with no helper."""

from unittest import mock

import numpy as np
import pytest
import scipy.special

from tensorwire.frontend.libraries.link import Link
from tensorwire.ops.elementwise.special import FUNCTIONS, loop_dtype
from tests.frontend.loops.speeds import at_both_speeds
from tests.frontend.speeds import eagerly, evaluate

_HARD = [
    0,
    -0.0,
    1,
    -1,
    0.5,
    2,
    -3,
    1e-310,
    1e-20,
    1 - 2**-53,
    40,
    -40,
    170,
    800,
    1e18,
    -1e18,
    1e300,
]
_RNG = np.random.default_rng(0)
X = np.r_[_HARD, np.inf, -np.inf, np.nan, _RNG.random(20), _RNG.normal(0, 9, 21)]


@pytest.fixture
def no_helper():
    with mock.patch.object(Link, "request", side_effect=AssertionError("a helper was asked")):
        yield


def assert_same(ours, theirs, name):
    np.testing.assert_array_equal(ours, theirs, name, strict=True)
    assert (np.signbit(ours) == np.signbit(theirs))[~np.isnan(theirs)].all(), name


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_each_function_gives_scipys_bits(engine, no_helper, dtype):
    with np.errstate(over="ignore"):
        x = np.arange(-9, 40) if dtype == "i8" else X.astype(dtype)
    served = [name for name, count in FUNCTIONS.items() if loop_dtype(name, [x.dtype] * count)]
    calls = [f"special.{name}({'x[:, None], ' * (FUNCTIONS[name] - 1)}x)" for name in served]
    results = evaluate(engine, f"from scipy import special\n{', '.join(calls)}", {"x": x})
    for call, ours in zip(calls, results.values(), strict=True):
        assert_same(ours, eval(call, {"special": scipy.special, "x": x}), call)


def test_they_are_native_in_a_loop(engine, no_helper):
    text = """import scipy.special
from scipy.special import digamma, expit
out = np.zeros_like(x)
for i in range(len(x)):
    out[i] = digamma(x[i]) + scipy.special.xlogy(2, x[i])
    rest = expit(x[i:].astype(np.float32))
out, rest"""
    x = X[-20:]
    with eagerly(engine):
        outcome = at_both_speeds(engine, text, {"x": x})
    assert (outcome.native_runs, outcome.refusals) == (1, ())
    assert_same(outcome.arrays[0], scipy.special.psi(x) + scipy.special.xlogy(2, x), "the sums")
    assert_same(outcome.arrays[1], scipy.special.expit(x[-1:].astype("f4")), "expit")


def test_other_calls_are_left_to_scipy(engine):
    text = "from scipy.special import erf\nerf(x * 1j), erf(x.astype(np.int8)), erf(x, out=x * 0)"
    x = np.array([0.5, 2])
    expected = [scipy.special.erf(each) for each in (x * 1j, x.astype(np.int8), x)]
    for ours, theirs in zip(engine.evaluate(text, {"x": x}).values(), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
