"""The reductions beyond sums and extremes, against NumPy and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.special

from tensorwire.core.dtypes import ALL_DTYPES, COMPLEXES, FLOATS, float_info, is_float
from tensorwire.ops import OPS
from tests.support import assert_same_bits, nearest, random_values, refused

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAMES = ("sum", "mean", "nansum", "nanmean", "var", "std", "any", "all", "count_nonzero")
REFERENCES = {name: getattr(np, name) for name in NAMES} | {
    "logsumexp": scipy.special.logsumexp,
    "norm": lambda x, axis: np.sqrt((abs(x) ** 2).sum(axis)),
}
# Whole rows in a tile, columns over several tiles, and several chunks of scattered terms.
CASES = [((40, 5), (1,)), ((150, 35), (0,)), ((70, 2, 67), (0, 2))]


@pytest.mark.parametrize("name", REFERENCES)
def test_against_numpy(engine, name):
    random = np.random.default_rng(1)
    for dtype in OPS[name].inputs[0].dtypes:
        for shape, axes in CASES:
            x = random_values(random, shape, dtype)
            if name.startswith("nan") and dtype.kind in "fVc":
                x[x.real > 1] = np.nan
            got = engine.run(name, x=x, axes=axes)
            expected = REFERENCES[name](x.astype("c16" if dtype in COMPLEXES else "f8"), axis=axes)
            eps = 0 if got.dtype.kind in "biu" else float(float_info(got.dtype).eps)
            assert got.dtype.kind.replace("V", "f").replace("u", "i") == (
                "i" if name.endswith("sum") and dtype.kind in "biu" else expected.dtype.kind
            )
            np.testing.assert_allclose(got.astype(expected.dtype), expected, 2 * eps, 1e-11)


@pytest.mark.parametrize("dtype", [each for each in ALL_DTYPES if each not in COMPLEXES])
def test_argmin_takes_the_first_of_equals(engine, dtype):
    random = np.random.default_rng(2)
    for shape, axis in ((50, 7), 1), ((150, 35), 0), ((2, 9000), 1), ((9000, 6), 0):
        x = random_values(random, shape, dtype, largest=100)
        if is_float(dtype):
            x[x > 99.9] = np.nan
        assert_same_bits(engine.run("argmin", x=x, axis=axis), x.astype("f8").argmin(axis))


def exact_variance(values, correction):
    values = [Fraction(each) for each in values]
    mean = sum(values) / len(values)
    return sum((each - mean) ** 2 for each in values) / (len(values) - correction)


@pytest.mark.parametrize("correction", [0, 1])
@pytest.mark.parametrize(
    "x",
    [
        np.array([3000000004, 3000000006, 3000000011], "f8"),
        np.array([0.1] * 300 + [np.nextafter(0.1, 1)]),
        np.array([2**24 - 1] * 5000 + [2**24], "f4"),
        np.array([2**62, 2**62 + 1, 2**62 + 5]),
        np.array([0, 2**64 - 1], "u8"),
        np.array([1.3e154, -1.3e154] + [0] * 50),
    ],
)
def test_variance_does_not_cancel(engine, x, correction):
    got = engine.run("var", x=x, correction=correction)
    exact = float(exact_variance(x.tolist(), correction))
    np.testing.assert_allclose(got, exact, max(np.finfo(got.dtype).eps, 1e-13))


@pytest.mark.parametrize("dtype", FLOATS)
def test_spread_at_the_edges(engine, dtype):
    info = float_info(dtype)
    top, tiny = float(info.max), float(info.smallest_subnormal)
    for value in 0.1, top, 7 * tiny:
        for shape in (3,), (5001, 2):
            assert not engine.run("std", x=np.full(shape, value, dtype), axes=[0]).any()
    for size in top, 3 * tiny:
        assert float(engine.run("std", x=np.array([size, -size]).astype(dtype))) == size
    with refused("NUMERIC_OVERFLOW"):
        engine.run("var", x=np.array([top, -top]).astype(dtype))
    assert np.isnan(engine.run("var", x=np.array([1, np.inf], dtype)))
    assert np.isnan(engine.run("var", x=np.ones(1, dtype), correction=1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_product_may_pass_the_ends_on_its_way(engine, dtype):
    large = 2.0 ** (float_info(dtype).maxexp - 2)
    for count in 3, 5000:
        x = np.array([large] * count + [-3] + [1 / large] * count).astype(dtype)
        for each in x, x[::-1], x.astype("c16"):
            assert engine.run("prod", x=each) == -3
    x = np.random.default_rng(3).uniform(0.7, 1.4, 40).astype(dtype)
    exact = math.prod(map(Fraction, x.astype("f8").tolist()))
    assert float(engine.run("prod", x=x)) == pytest.approx(nearest(exact, dtype), 1e-14)
    with refused("NUMERIC_OVERFLOW", index=[1]):
        engine.run("prod", x=np.array([[large, 0], [large, large]]).astype(dtype), axes=[1])
    assert np.isnan(engine.run("prod", x=np.array([np.inf, 0], dtype)))


def test_integer_products_are_exact_or_refused(engine):
    for x in [3] * 39, [-2] * 63, [2**62, 2**62, 0], np.array([2**32 + 1, 2**32 - 1], "u8"):
        assert engine.run("prod", x=x).item() == math.prod(map(int, x))
    for x in [3] * 40, [2] * 63, [-1, -(2**63)], [2] * 9000, np.array([2**32, 2**32], "u8"):
        with refused("NUMERIC_OVERFLOW"):
            engine.run("prod", x=x)


def test_rows_with_no_finite_maximum(engine):
    x = np.array([[-np.inf, -np.inf], [np.inf, 0], [np.nan, 0]], "f4")
    assert np.isnan([engine.run("softmax", x=x), engine.run("log_softmax", x=x)]).all()
    np.testing.assert_array_equal(engine.run("logsumexp", x=x, axes=[1]), x[:, 0])


def test_reductions_of_nothing(engine):
    names = ("prod", "all", "any", "count_nonzero", "nansum", "logsumexp", "var", "nanmean")
    got = [float(engine.run(name, x=np.zeros(0))) for name in names]
    np.testing.assert_array_equal(got, [1, 1, 0, 0, 0, -np.inf, np.nan, np.nan])
