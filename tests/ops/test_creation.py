"""Tensors made from parameters, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import ALL_DTYPES
from tests.support import any_dtype, assert_same_bits, refused

quick = settings(max_examples=50)
ends = st.floats(-1e300, 1e300) | st.integers(-100, 100)


@pytest.mark.parametrize("shape", [(), (0, 2), (70, 90)])
def test_full(engine, shape):
    for dtype in ALL_DTYPES:
        got = engine.run("full", shape=shape, fill_value=1, dtype=dtype)
        assert_same_bits(got, np.ones(shape, dtype))
    for value in (True, -3, 2**63, -0.0, np.inf):
        got = engine.run("full", shape=shape, fill_value=value)
        assert_same_bits(got, np.full(shape, value))
        assert got.flags.writeable


@quick
@given(st.integers(0, 90), st.none() | st.integers(0, 90), st.integers(-95, 95), any_dtype)
def test_eye(engine, rows, columns, k, dtype):
    got = engine.run("eye", n_rows=rows, n_cols=columns, k=k, dtype=dtype)
    assert_same_bits(got, np.eye(rows, columns, k, dtype))


@quick
@given(ends, ends, st.sampled_from([0, 1, 2, 3, 50, 140_001]), st.booleans())
def test_linspace(engine, start, stop, num, endpoint):
    got = engine.run("linspace", start=start, stop=stop, num=num, endpoint=endpoint)
    np.testing.assert_array_equal(got, np.linspace(start, stop, num, endpoint), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "float32", "complex64"])
def test_linspace_in_other_dtypes(engine, dtype):
    got = engine.run("linspace", start=-7.5, stop=128, num=23, endpoint=False, dtype=dtype)
    assert_same_bits(got, np.linspace(-7.5, 128, 23, endpoint=False, dtype=dtype))


def test_linspace_spans_all_of_float64(engine):
    top = np.finfo(float).max
    got = engine.run("linspace", start=-top, stop=top, num=3)
    assert got.tolist() == [-top, 0, top]


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(engine, name):
    for n in (1, 2, 7, 8, 300_001):
        for d in (1, 0.1, -3.7):
            assert_same_bits(engine.run(name, n=n, d=d), getattr(np.fft, name)(n, d))
    assert engine.run(name, n=4, d=2.0**1023)[1] == 2.0**-1025
    with refused("NUMERIC_OVERFLOW", index=[1]):
        engine.run(name, n=4, d=1e-6, dtype="float16")


@pytest.mark.parametrize(
    ("op", "fields", "pointer"),
    [
        ("full", {"shape": [2, -1], "fill_value": 0}, "/shape/1"),
        ("full", {"shape": [2], "fill_value": 0.5, "dtype": "int8"}, "/fill_value"),
        ("eye", {"n_rows": -1}, "/n_rows"),
        ("eye", {"n_rows": 1, "n_cols": -1}, "/n_cols"),
        ("linspace", {"start": 0, "stop": 1, "num": -1}, "/num"),
        ("linspace", {"start": 0, "stop": "Infinity", "num": 2}, "/stop"),
        ("linspace", {"start": 0, "stop": 128, "num": 2, "dtype": "int8"}, "/stop"),
        ("linspace", {"start": 1e5, "stop": 0, "num": 2, "dtype": "float16"}, "/start"),
        ("linspace", {"start": 2**53 + 1, "stop": 0, "num": 2, "dtype": "int64"}, "/start"),
        ("fftfreq", {"n": 0}, "/n"),
        ("rfftfreq", {"n": 4, "d": 0}, "/d"),
        ("rfftfreq", {"n": 4, "d": 1e-320}, "/d"),
    ],
)
def test_refusals(engine, op, fields, pointer):
    with refused("INVALID_REQUEST") as caught:
        engine.run(op, **fields)
    assert caught.value.pointer == pointer
