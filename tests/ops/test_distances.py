import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import BFLOAT16, float_info
from tests.support import generators, random_values, refused


@settings(max_examples=60)
@given(
    st.sampled_from([((), ()), ((2,), ()), ((2, 1), (1, 3)), ((0,), (1,))]),
    st.sampled_from([(0, 3, 2), (2, 0, 3), (1, 1, 1), (13, 3, 19), (900, 33, 16), (7, 3000, 3)]),
    st.sampled_from(["f2", BFLOAT16, "f4", "f8", "u1", "c8"]).map(np.dtype),
    generators,
)
def test_cdist(engine, batches, sizes, dtype, random):
    (m, k, n), real = sizes, "f4" if dtype.kind == "c" else dtype
    a, b = (
        random_values(random, (*batch, rows, k * (1 + (dtype.kind == "c"))), real)
        for batch, rows in zip(batches, (m, n), strict=True)
    )
    got = engine.run("cdist", a=a.view(dtype), b=b.view(dtype))
    gaps = a.astype("f8")[..., None, :] - b.astype("f8")[..., None, :, :]
    assert got.dtype == (np.float64 if dtype.kind == "u" else real)
    units = 1 if got.itemsize == 2 else 16
    rtol = units * float(float_info(got.dtype).eps)
    np.testing.assert_allclose(got.astype("f8"), np.linalg.norm(gaps, axis=-1), rtol, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_no_scale_cancels_overflows_or_underflows(engine, dtype):
    limits = np.finfo(dtype)
    powers = [limits.minexp - 9, limits.minexp // 2 - 3, 0, limits.maxexp // 2, limits.maxexp - 20]
    for unit in np.ldexp(1.0, powers):
        a = (np.array([[50_000, 50_000], [50_003, 50_004]]) * unit).astype(dtype)
        assert engine.run("cdist", a=a, b=a).tolist() == [[0, 5 * unit], [5 * unit, 0]]
    mixed = np.array([[limits.max, limits.tiny], [limits.max, 0], [np.nan, 0], [0, np.inf]], dtype)
    got = engine.run("cdist", a=mixed[:1], b=mixed)
    np.testing.assert_array_equal(got, [[0, limits.tiny, np.nan, np.inf]])
    with refused("NUMERIC_OVERFLOW", index=[0, 0]):
        engine.run("cdist", a=mixed, b=-mixed)


def test_large_integers_are_subtracted_exactly(engine):
    a, b = [[2**62 + 3, 4], [-(2**63), 0]], [[2**62, 0]]
    expected = [[5], [math.sqrt(Fraction(2**63 + 2**62) ** 2)]]
    assert engine.run("cdist", a=a, b=b).tolist() == expected


def test_shapes(engine):
    for a, b in ([1, 2], [[1, 2]]), ([[1, 2]], [[1]]), (np.ones((2, 1, 1)), np.ones((3, 1, 1))):
        with refused("SHAPE_MISMATCH"):
            engine.run("cdist", a=a, b=b)
