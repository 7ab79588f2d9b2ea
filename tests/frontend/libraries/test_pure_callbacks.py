"""A callback that only computes runs in the helper. It must do what the interpreter would."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.errors import TensorwireError
from tensorwire.frontend.libraries import link
from tests.frontend.oracle import assert_close, in_numpy

AROUND = """
import functools, math
import numpy as np
from scipy import integrate, interpolate, optimize, sparse, special, stats
w = np.array([0.5, 1.5, 2.5])
counts = np.array([1, 2, 3])
rates = {"up": 2.0, "down": [1, 2]}
spline, frozen = interpolate.CubicSpline(counts, w), stats.norm(1, 2)
a = sparse.diags_array(w)
def half(v, by=2, *, plus=0.0):
    return v / by + plus
class Model:
    scale = 3.0
    def __init__(self):
        self.shift = w
    def inner(self, v):
        return self.scale * v + self.shift
    def __call__(self, v):
        return self.inner(v).sum()
model, third = Model(), functools.partial(half, by=3)
seen = []
def f(v):
"""
# `approx_fprime` calls it four times, with three numbers.
USE = "\noptimize.approx_fprime(w / 2, f, 0.125), len(seen), w"
PURE = [
    "return np.sum(np.exp(-v) * w) + np.linalg.norm(v, ord=1) + v @ w",
    "x, y, z = v; return math.sin(x) * y if x > 0.3 and not 0 < z < 1 else -max(y, z)",
    "return half(v[0]) + half(*v[1:]) + half(v[-1], plus=1) + model(v) + model.inner(v)[1]",
    "out = np.empty(3); out[:2] = v[::2]; out[2] = 1; out[0] += 2; out *= v; return out.sum()",
    "t = 0\n for i, u in enumerate(v):\n  if i == 1: continue\n  t += u ** i\n return t",
    "t = v[0]\n while True:\n  t *= 2\n  if t > 9: break\n return t",
    "parts = []\n for u in v: parts.append(u * u)\n return sum(p for p in parts if p > 0.1)",
    "return (counts ** 2 * v).sum() * rates['up'] + rates['down'][1] + len([v for v in w])",
    "return spline(v[0]) + frozen.pdf(v[1]) + special.gamma(v[2]) + (a @ v)[0]",
    "return stats.t.logpdf(v, 3, scale=2).sum() + np.interp(v[0], counts, w)",
    "return third(v[1]) + {'a': v[0]}['a'] + np.linalg.solve(np.diag(w) + 1, v)[0]",
    "seen.append((v[0], v * 2)); return v.sum()",
    "assert v.ndim == 1\n if v[0] < 0: raise ValueError(f'{v}')\n return exp(v[0])",
    "d = np.zeros(4); d[0] = t = d[-1] = v[0]; u = d[1:]; z = u[::2]; z += v[1:]; return d @ d + t",
    "d, e = np.ones((2, 3)), 2 * v; row = d[1, :]; row[:] = e; e[0] = 7; return (d @ e).sum()",
]
NOT_PURE = [
    "u = w[1:]; u[0] += 1; return v @ w",
    "u = v * 2; z = u[1:]; u = w; z = u[:2]; z += 1; return v @ w",
    "both = [w, v]; u = both[0]; u[0] += 1; return v @ w",
    "both = [w, v]; some = both[:1]; some[0] += 1; return v @ w",
    "d, u = np.ones(3), w; u[0] += 1; return v @ w",
    "d = u = w; u[0] += 1; return v @ d",
    "seen.append(1); return v.sum() * len(seen)",
    "seen.append(v[0]); return v.sum() + (counts // 2)[0]",
    "w[0] += 1; return v @ w",
    "u = w; u += 1; return v @ w",
    "u = np.asarray(w); u[0] = 4; return v @ w",
    "np.add(w, 1, w); return v @ w",
    "special.exp2(w / 4, out=w); return v @ w",
    "both = [w, v]; both[0] += 1; return v @ w",
    "global w; w = w + 1; return v @ w",
    "model.scale += 1; return model(v)",
    "if v[1] > 0.8: seen.append(1)\n return v.sum() + len(seen)",
]


def _run(engine, body):
    """Its results, and how often the interpreter was called back."""
    program, call_back = f"{AROUND} {body}{USE}", link._Conversation._call_back
    with mock.patch.object(link._Conversation, "_call_back", autospec=True) as spy:
        spy.side_effect = call_back
        got = engine.evaluate(program)
    for ours, theirs in zip(got.values(), in_numpy(program, {}), strict=True):
        assert_close(ours, theirs, roundings=1e3)
    return spy.call_count


@pytest.mark.parametrize("body", PURE)
def test_a_pure_callback_needs_no_interpreter(engine, body):
    assert _run(engine, body) == 0


@pytest.mark.parametrize("body", NOT_PURE)
def test_any_other_has_its_effects_once(engine, body):
    assert _run(engine, body) > 0


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("return v[0] * (counts * 2**62)[2]", "NUMERIC_OVERFLOW"),
        ("return v[0] * np.prod(counts * 2**30)", "NUMERIC_OVERFLOW"),
        ("return v[0] * sum(counts * 2**61)", "NUMERIC_OVERFLOW"),
        ("return v[0] * (counts // 0)[0]", "DIVISION_BY_ZERO"),
        ("out = counts.copy(); out[0] = v[0]; return out[0]", "DTYPE_MISMATCH"),
        ("out = np.zeros(3); out[:] = v * 1j; return out[0]", "DTYPE_MISMATCH"),
        ("return np.interp(v[0], w[::-1], w)", "INVALID_"),
        ("return np.linalg.solve(np.arange(9.0).reshape(3, 3) / 10, v)[0]", "SINGULAR_MATRIX"),
        ("return v[3]", "INDEX_OUT_OF_RANGE"),
        ("if v[0] < 0: u = 1\n return u", "INVALID_PROGRAM"),
    ],
)
def test_the_rules_of_programs_hold_in_a_callback(engine, body, code):
    with pytest.raises(TensorwireError, match=code) as raised:
        engine.evaluate(f"{AROUND} {body}{USE}")
    assert raised.value.context["line"] > AROUND.count("\n")


def test_a_log_has_each_item_once_and_in_order_before_anything_reads_it(engine):
    program = """
import numpy as np
from scipy import integrate, optimize
log, other, times = [], [], []
def cost(x):
    log.append(x.copy())
    return (x[0] - 1) ** 2 + x[1] ** 2
def by_name(x):
    other.append(len(log))
def by_argument(x, given):
    log.append(x * 2)
    return x[0] ** 2 + 1e-3 * len(given)
options = {"maxiter": 5}
optimize.minimize(cost, [3.0, 3.0], method="Powell", callback=by_name, options=options)
found = optimize.minimize(by_argument, [3.0, 3.0], (log,), "Nelder-Mead", options=options)
def slope(t, y):
    times.append(t)
    return -y
integrate.solve_ivp(slope, (0, 1), [1.0], max_step=1e-3)
np.array(log), np.array(other), found.fun, np.array(times)
"""
    for ours, theirs in zip(engine.evaluate(program).values(), in_numpy(program, {}), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)


def test_a_pure_callback_sees_what_the_program_changes_meanwhile(engine):
    program = """
import numpy as np
from scipy import optimize
from scipy.sparse.linalg import LinearOperator
goal, weights, extra = 1.0, np.ones(2), [0.0]
def move(x):
    global goal
    goal += 0.5
    weights[0] *= 2
    extra[0] += 1
def run(cost, *args):
    options = {"maxiter": 4}
    return optimize.minimize(cost, [0.0, 0.0], args, "Nelder-Mead", callback=move, options=options)
by_names = run(lambda x: weights @ (x - goal) ** 2 + extra[0])
by_arguments = run(lambda x, w, e: w @ (x - e[0]) ** 2, weights, extra)
scaling = LinearOperator((2, 2), lambda v: goal * v * weights, dtype=float)
first = scaling @ np.ones(2)
move(None)
by_names.fun, by_arguments.fun, first, scaling @ np.ones(2)
"""
    for ours, theirs in zip(engine.evaluate(program).values(), in_numpy(program, {}), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)
