"""cov and corrcoef against NumPy, and against exact arithmetic where NumPy cancels."""

import warnings
from fractions import Fraction

import numpy as np
import pytest

from tensorwire.core.dtypes import ALL_DTYPES
from tests.support import random_values, refused


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_as_numpy(engine, dtype):
    random = np.random.default_rng(2)
    for shape in [(), (9,), (1, 5), (4, 30), (0, 3), (2, 0)]:
        x = random_values(random, shape, dtype)
        if dtype.kind == "c":
            x.imag = random.normal(size=shape)
        wide = x.astype(complex if dtype.kind == "c" else float)
        for rowvar in (True, False):
            with warnings.catch_warnings(action="ignore"):
                cases = [
                    ("cov", {}, np.cov(wide, rowvar=rowvar)),
                    ("cov", {"correction": 0}, np.cov(wide, rowvar=rowvar, ddof=0)),
                    ("corrcoef", {}, np.corrcoef(wide, rowvar=rowvar)),
                ]
            for op, fields, expected in cases:
                got = engine.run(op, x=x, rowvar=rowvar, **fields)
                assert got.dtype == wide.dtype
                assert got.shape == expected.shape
                np.testing.assert_allclose(got, expected, 1e-12, 1e-14)
                np.testing.assert_array_equal(got, got.conj().T)


def test_many_variables(engine):
    x = np.random.default_rng(6).normal(size=(261, 9))
    np.testing.assert_allclose(engine.run("cov", x=x), np.cov(x), 0, 1e-14)
    x[:100], x[-1] = np.outer(np.arange(-49.5, 50), x[100]), 0.1
    got = engine.run("corrcoef", x=x)
    np.testing.assert_allclose(got[:-1, :-1], np.corrcoef(x[:-1]), 0, 1e-14)
    assert abs(got[:-1, :-1]).max() == 1
    assert np.isnan([got[-1], got[:, -1]]).all()


@pytest.mark.parametrize("variables", [2, 3])
def test_a_few_long_variables_are_symmetric_in_any_layout(engine, variables):
    x = np.random.default_rng(4).normal(1e6, 2, (variables, 20_011))
    got = engine.run("cov", x=x)
    np.testing.assert_allclose(got, np.cov(x - 1e6), 0, 1e-13)
    np.testing.assert_array_equal(got, got.T)
    np.testing.assert_array_equal(got, engine.run("cov", x=x.T.copy(), rowvar=False))


def test_variables_longer_than_a_tile(engine):
    x = np.random.default_rng(3).normal(5, 2, (3, 140_001))
    np.testing.assert_allclose(engine.run("cov", x=x), np.cov(x), 0, 1e-12)
    np.testing.assert_allclose(engine.run("cov", x=x.T, rowvar=False), np.cov(x), 0, 1e-12)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("f4", 2**23), ("f8", 2**52), ("i8", -(2**63)), ("u8", 2**64 - 10)]
)
def test_values_far_from_zero(engine, dtype, offset):
    small = np.random.default_rng(4).integers(0, 9, (3, 7)).astype(object)
    deviations = small - small.sum(axis=1, keepdims=True) * Fraction(1, 7)
    exact = (deviations @ deviations.T / 6).astype(float)
    x = (small + offset).astype(dtype)
    np.testing.assert_allclose(engine.run("cov", x=x), exact, 0, 1e-13)
    spreads = np.sqrt(exact.diagonal())
    np.testing.assert_allclose(
        engine.run("corrcoef", x=x), exact / np.outer(spreads, spreads), 0, 1e-14
    )


def test_constants_have_no_variance(engine):
    x = np.repeat([[0.1], [1e308], [-7e-320]], 1001, axis=1)
    assert not engine.run("cov", x=x).any()
    assert np.isnan(engine.run("corrcoef", x=x)).all()


def test_only_the_result_must_fit(engine):
    signs = np.resize([1.0, -1.0], 100)
    assert engine.run("cov", x=signs * 2.0**511, correction=0) == 2.0**1022
    x = np.outer([-1e-320, 1e308], signs)
    np.testing.assert_allclose(engine.run("corrcoef", x=x), [[1, -1], [-1, 1]], 1e-15)
    with refused("NUMERIC_OVERFLOW", index=[1, 1]):
        engine.run("cov", x=x)
    with refused("SHAPE_MISMATCH", "corrcoef"):
        engine.run("corrcoef", x=x[None])


def test_small_deviations_count_beside_a_vast_variable(engine):
    x = np.array([[1, -1, 1e-300, -1e-300, 0, 0], [0, 0, 1e-5, -1e-5, 1e150, -1e150]])
    assert engine.run("cov", x=x)[0, 1] == pytest.approx(4e-306, rel=1e-12, abs=0)


@pytest.mark.parametrize("unit", [1, 1j])
def test_small_deviations_of_two_vast_variables_count(engine, unit):
    vast, small = 1e153, 1e-150
    x = unit * np.array([[vast, -vast, 0, 0, small, -small], [0, 0, vast, -vast, small, -small]])
    expected = np.array([[4e305, 4e-301], [4e-301, 4e305]])
    np.testing.assert_allclose(engine.run("cov", x=x), expected, 1e-12)


@pytest.mark.parametrize("unit", [1, 1 + 1j])
@pytest.mark.parametrize("powers", [(-1070, 500), (-600, -300), (-45, 0), (505, 506), (0, 506)])
def test_scaling_by_powers_of_two_changes_no_digit(engine, unit, powers):
    x = np.random.default_rng(5).integers(-9, 9, (2, 300)) * (1.0 * unit)
    factors = np.ldexp(1.0, powers)[:, None]
    expected = np.cov(x) * (factors * factors.T)
    np.testing.assert_allclose(engine.run("cov", x=x * factors), expected, 1e-12)
    np.testing.assert_allclose(engine.run("corrcoef", x=x * factors), np.corrcoef(x), 1e-12)


def test_a_vast_constant_part_leaves_the_other_its_variance(engine):
    assert engine.run("cov", x=2.0**1000 + np.array([1e-100j, -1e-100j])) == 2 * 1e-100**2
