import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import assert_same_bits, refused

numbers = st.integers(-50, 50) | st.floats(-50, 50).map(lambda x: round(x, 2))


@given(numbers, numbers, numbers.filter(bool))
def test_arange_is_numpys(engine, start, stop, step):
    got = engine.run("arange", start=start, stop=stop, step=step)
    np.testing.assert_array_equal(got, np.arange(start, stop, step), strict=True)


def test_arange_is_exact_at_the_ends_of_64_bits(engine):
    top = engine.run("arange", start=2**64 - 1, stop=2**64 - 4, step=-2, dtype="uint64")
    assert top.tolist() == [2**64 - 1, 2**64 - 3]
    wide = engine.run("arange", start=-(2**63), stop=2**63, step=2**63 + 1)
    assert wide.tolist() == [-(2**63), 1]
    assert_same_bits(
        engine.run("arange", stop=300_000, dtype="int32"), np.arange(300_000, dtype="i4")
    )


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "INVALID_REQUEST"),
        ({"stop": 5, "step": 0}, "INVALID_REQUEST"),
        ({"stop": float("inf")}, "INVALID_REQUEST"),
        ({"stop": 300, "dtype": "int8"}, "INVALID_REQUEST"),
        ({"stop": 3, "step": 0.5, "dtype": "int8"}, "INVALID_REQUEST"),
        ({"stop": 10**30}, "LIMIT_EXCEEDED"),
        ({"start": -1e308, "stop": 1e308}, "LIMIT_EXCEEDED"),
    ],
)
def test_arange_refuses(engine, fields, code):
    with refused(code):
        engine.run("arange", **fields)
