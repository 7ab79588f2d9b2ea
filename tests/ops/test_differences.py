"""diff and nan_to_num."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import ALL_DTYPES, BFLOAT16, INTEGERS, float_info
from tests.support import (
    any_dtype,
    assert_same_bits,
    generators,
    random_bits,
    random_values,
    refused,
    shapes,
)


@settings(max_examples=80)
@given(shapes(1, 3, most=150_000), any_dtype, st.integers(0, 5), generators)
def test_diff(engine, shape, dtype, n, random):
    x, axis = random_values(random, shape, "i1").astype(dtype), int(random.integers(len(shape)))
    if dtype.kind == "u":
        x = np.sort(x % 4, axis)
    expected = np.diff(x.astype("i8") if dtype in INTEGERS else x, n, axis)
    if dtype.kind == "u" and (expected < 0).any():
        with refused("NUMERIC_OVERFLOW") as caught:
            engine.run("diff", x=x, n=n, axis=axis)
        assert expected[tuple(caught.value.context["index"])] < 0
    else:
        assert_same_bits(engine.run("diff", x=x, n=n, axis=axis), expected.astype(dtype))


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("u1", [9, 5, 2], 1),
        ("u8", [2**64 - 1, 2**63, 2], 1),
        ("i8", [-(2**63), 2**61, 2**63 - 1], -(2**62) - 1),
        ("f2", [-49152, 32768, 57344], -57344),
        ("f8", [-1.5 * 2.0**1023, 2.0**1023, 1.75 * 2.0**1023], -1.75 * 2.0**1023),
    ],
)
def test_only_the_last_difference_must_fit(engine, dtype, values, expected):
    assert engine.run("diff", x=np.array(values, dtype), n=2).tolist() == [expected]


def test_high_orders(engine):
    x = np.arange(200) ** 3
    assert engine.run("diff", x=x, n=198).tolist() == [0, 0]
    assert engine.run("diff", x=x, n=2**63 - 1).shape == (0,)
    with refused("INVALID_REQUEST", "0 or more"):
        engine.run("diff", x=x, n=-1)


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_nan_to_num(engine, dtype):
    x = random_bits(np.random.default_rng(1), (70, 2001), dtype)
    if dtype.kind in "fVc":
        x[0, :3] = np.nan, np.inf, -np.inf
    top = float(float_info(dtype).max) if dtype == BFLOAT16 else None
    for given_x in (x, x[0, 1, ...]):
        with np.errstate(invalid="ignore"):
            expected = np.nan_to_num(given_x.astype("f4") if top else given_x, True, 2.5, top, -7)
        got = engine.run("nan_to_num", x=given_x, nan=2.5, neginf=-7)
        assert_same_bits(got, np.asarray(expected).astype(dtype))


def test_a_replacement_must_fit(engine):
    with refused("INVALID_REQUEST", "posinf"):
        engine.run("nan_to_num", x=np.ones(1, "f2"), posinf=1e9)
