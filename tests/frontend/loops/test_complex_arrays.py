"""The shortcuts for complex arrays give the interpreter's bits, or leave the step to it."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.frontend.loops.execution import Execution
from tests.frontend.loops.speeds import assert_as_python, at_both_speeds, native

_PROGRAM = """
import numpy as np
for i in range(2):
    results = z + w, z - w, z * w, z + c, z - c, z * c, z ** 2
    results += 2.5 * z, z / w, c / z, -z, abs(z), np.exp(z), abs(w) * c - z
    marks = abs(z) > limit, np.abs(z) >= limit, np.abs(z) < 2, abs(z) <= limit
(*results, *marks)
"""
_TEXT = f"c = complex(0.3, -0.7){_PROGRAM}"
_HARD = [0.0, -0.0, 2, -2, 1.2, 1.6, 5e-324, 1e-170, 1e154, 1.4e154, 1e308, np.inf, np.nan]


def normal(shape, seed):
    return np.random.default_rng(seed).normal(0, 2, (*shape, 2)).view(complex)[..., 0]


def both(engine, z, w, limit=2.0, view=""):
    text = f"{view}\nlimit = float(limit)\n{_TEXT}"
    outcome = at_both_speeds(engine, text, {"z": z, "w": w, "limit": np.array(limit, float)})
    assert (outcome.refusals, outcome.restarts) == ((), 0)
    assert outcome.native_runs
    return outcome


@pytest.mark.parametrize("shape", [(0,), (1,), (2,), (7,), (1, 1), (9, 13), (2**17 + 1,)])
def test_ordinary_numbers(engine, shape):
    z, w = normal(shape, 0), normal(shape, 1)
    arrays = both(engine, z, w).arrays
    np.testing.assert_allclose(arrays[2], z * w)
    np.testing.assert_array_equal(arrays[14], abs(z) > 2)


def test_sums_and_comparisons_do_not_call_the_interpreter(engine):
    text = "for i in range(2):\n    far = abs(z) > 2\n    z = z * abs(z) - 1j\nz, far"
    with mock.patch.object(Execution, "_interpret") as interpret:
        assert native(engine, text, {"z": normal((5, 7), 0)}).native_runs
    interpret.assert_not_called()


def test_hard_numbers_beside_ordinary_ones(engine):
    # One run for all: a step is left to the interpreter whole, so each needs an array of its own.
    rows = normal((len(_HARD) ** 2, 5), 0)
    hard = [complex(real, imaginary) for real in _HARD for imaginary in _HARD]
    rows[np.arange(len(rows)), np.arange(len(rows)) % 5] = hard
    text = """
import numpy as np
sums, products, squares = rows.copy(), rows.copy(), rows.copy()
above, below = np.zeros(rows.shape, bool), np.zeros(rows.shape, bool)
for i in range(len(rows)):
    z = rows[i]
    sums[i] = z - rows[i - 5] + complex(-0.0, -0.0)
    products[i] = z * rows[i - 5]
    squares[i] = z ** 2
    above[i] = abs(z) > 2
    below[i] = abs(z) <= 2
sums, products, squares, above, below
"""
    outcome = at_both_speeds(engine, text, {"rows": rows})
    assert (outcome.refusals, outcome.restarts) == ((), 0)
    assert outcome.native_runs
    assert outcome.arrays


@pytest.mark.parametrize("limit", [0, -2, 1e-200, 1e200, np.inf, np.nan])
def test_hard_limits(engine, limit):
    z = normal((6,), 0) * [1, 1e-190, 1e-210, 1e190, 1e210, 0]
    assert both(engine, z, z, limit).arrays


@pytest.mark.parametrize("view", ["z, w = z.T, w.T", "w = w[::-1]", "w = w[:1]", "w = w[:2]"])
def test_other_layouts_and_shapes(engine, view):
    both(engine, normal((4, 6), 0), normal((4, 6), 1), view=view)


@pytest.mark.parametrize("index", ["abs(z) > 2", "np.arange(len(z))[::2]"])
@pytest.mark.parametrize("length", [0, 37])
def test_a_number_goes_only_where_an_index_picks(engine, index, length):
    text = f"import numpy as np\nfor i in range(2):\n    z[{index}] = 1\nz"
    inputs = {"z": normal((length,), 0)}
    assert_as_python(at_both_speeds(engine, text, inputs), text, inputs)
