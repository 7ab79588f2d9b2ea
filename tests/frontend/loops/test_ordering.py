"""Sorts, quantiles and interpolation in native code have the bits of their ops."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.frontend.loops.execution import Execution
from tests.frontend.loops.speeds import assert_as_python, at_both_speeds

_TEXT = """
import numpy as np
out = []
for i in range(len(rows)):
    row = rows[i, : 1 + 3 * i]
    out.append(np.sort(row))
    out.append(row[::-1].argsort() + np.argsort(ranks[: len(row)]) * 1e3)
    out.append(np.array([np.median(row), np.percentile(row, 4 * i), np.quantile(row, 0.3)]))
    out.append(np.interp(row, points, rows[-1 - i]) + np.interp(row[-1], points, rows[i]))
np.concatenate(out)
"""
_HARD = [0.0, -0.0, 1.0, 1.0, -3.0, 5e-324, 1e-300, 1.7e308, -1.7e308]


def _inputs(draw):
    rng = np.random.default_rng(0)
    points = np.sort(draw(rng, 80))
    return {"rows": draw(rng, (26, 80)), "points": points, "ranks": rng.permutation(80)}


def test_ordinary_numbers_need_no_interpreter(engine):
    inputs = _inputs(lambda rng, shape: rng.standard_normal(shape))
    with mock.patch.object(Execution, "_interpret", side_effect=AssertionError):
        outcome = at_both_speeds(engine, _TEXT, inputs)
    assert (outcome.native_runs, outcome.refusals, outcome.restarts) == (1, (), 0)
    assert_as_python(outcome, _TEXT, inputs)


@pytest.mark.parametrize("pool", [_HARD[:5], _HARD, [*_HARD, np.inf, -np.inf]])
def test_ties_zeros_and_extremes(engine, pool):
    inputs = _inputs(lambda rng, shape: rng.choice(pool, shape))
    inputs["rows"][9, 3] = np.nan
    outcome = at_both_speeds(engine, _TEXT, inputs)
    assert (outcome.native_runs, outcome.restarts, len(outcome.arrays)) == (1, 0, 1)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("np.percentile(x, 60 * i)", "INVALID_TENSOR"),
        ("np.interp(0.5, x * (1 - i), x)", "INVALID_TENSOR"),
        ("np.interp(0.5, x, x[i:])", "SHAPE_MISMATCH"),
    ],
)
def test_an_error_is_the_interpreters(engine, call, code):
    text = f"for i in range(3):\n    t = {call}\nt"
    outcome = at_both_speeds(engine, text, {"x": np.arange(5.0)})
    assert (outcome.seen[0], outcome.native_runs) == (code, 1)
