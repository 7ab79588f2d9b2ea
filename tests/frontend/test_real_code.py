"""Habits of numeric Python as people publish it, each against real Python and NumPy."""

import numpy as np
import pytest

from tests.frontend.oracle import assert_as_numpy


def assert_on_every_run(engine, program, **inputs):
    """The third run may use a cached plan."""
    for _ in range(3):
        assert_as_numpy(engine, program, inputs)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((7,), 0), ((0, 3), 0), ((3, 4, 5), -2), ((200_000,), 0), ((300, 700), 0)]
)
def test_running_extremes(engine, dtype, shape, axis):
    x = np.random.default_rng(0).uniform(0, 200, shape).round().astype(dtype)
    if x.dtype.kind == "f" and x.size:
        x.flat[x.size // 3] = np.nan
    program = f"np.maximum.accumulate(x, {axis}), np.minimum.accumulate(x.T, axis={axis})"
    assert_on_every_run(engine, program, x=x)
