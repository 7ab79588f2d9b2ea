"""What the passes made of a program's large steps serves other lengths too."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.engine.planning import deferred
from tests.frontend.speeds import eagerly, outcome_of


def _inputs(rows, columns):
    rng = np.random.default_rng(rows)
    return {"x": rng.normal(size=(rows, columns)), "k": rng.integers(0, 99, (rows, columns))}


@pytest.mark.parametrize(
    "program",
    [
        "c = x - x.mean(axis=1, keepdims=True)\nc / np.sqrt((c * c).sum(axis=1, keepdims=True))",
        "(x.T * 2 + x[:, 0]).max(axis=0), np.sort(x + 1)",
        "np.tanh(x @ x.T + 1)[:, None].sum(axis=-1)",
        "y = x * 2\ny[0] = 1\n(y + k).var(ddof=1)",
        "(k * 2**56 + k * 2**56).sum(axis=0)",
    ],
)
def test_a_new_length_skips_the_passes_and_changes_no_bit_or_error(engine, program):
    shapes = [(17, 5), (18, 6), (31, 7), (20, 4)]
    expected = [outcome_of(lambda: engine.evaluate(program, _inputs(*s)))[1] for s in shapes]  # noqa: B023
    spy = mock.patch.object(deferred, "optimized", wraps=deferred.optimized)
    with eagerly(engine, defers=True), spy as optimized:
        for number, (shape, wanted) in enumerate(zip(shapes, expected, strict=True)):
            optimized.reset_mock()
            assert outcome_of(lambda: engine.evaluate(program, _inputs(*shape)))[1] == wanted  # noqa: B023
            assert optimized.called == (number == 0)


@pytest.mark.parametrize(
    "program",
    [
        "(x * 2)[:5].sum(axis=0)",
        "(x + 1).reshape(-1, 2) * 3",
        "np.broadcast_to(x[0] * 2, x.shape).sum(axis=0)",
        "y = x + 1\ny[1:-1] = y[2:] * 2\ny",
        "(x + 1).sum(axis=0) + x[0]",
    ],
)
def test_lengths_that_a_step_holds_or_that_coincide_are_not_mixed_up(engine, program):
    for shape in [(5, 6), (6, 6), (7, 6), (6, 4), (4, 4), (5, 4)]:
        inputs = _inputs(*shape)
        expected = engine.evaluate(program, inputs)["result"]
        with eagerly(engine, defers=True):
            np.testing.assert_array_equal(engine.evaluate(program, inputs)["result"], expected)
