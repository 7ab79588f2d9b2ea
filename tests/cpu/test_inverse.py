from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import BFLOAT16, float_info, is_float
from tensorwire.engine import Engine
from tests.support import assert_same_bits, generators, number_dtype, refused

# Each method's sizes, and those on both sides of each change of method.
SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 40, 41, 65, 100, 193, 384, 385]
sizes = st.sampled_from(SIZES)
quick = settings(max_examples=settings().max_examples // 3)
wide_float = st.sampled_from([np.dtype("f4"), np.dtype("f8")])


def batch_of(random, n):
    return int(random.integers(1, max(2, min(70, 20_000 // n**2))))


def by_qr(matrices):
    q, r = np.linalg.qr(matrices.astype("f8"))
    return np.linalg.solve(r, q.mT)


def errors(got, expected):
    return np.abs(got.astype("f8") - expected).max((-2, -1)) / np.abs(expected).max((-2, -1))


def assert_accurate(got, matrices, epsilon):
    condition = np.linalg.cond(matrices.astype("f8"), np.inf)
    limit = 20 * condition * epsilon
    assert (
        errors(got, by_qr(matrices)) <= (np.minimum(limit, 1e-3) if epsilon > 1e-10 else limit)
    ).all()


@quick
@given(sizes, number_dtype, generators)
def test_every_dtype(engine, n, dtype, random):
    x = (random.integers(0, 2, (batch_of(random, n), n, n)) * (n < 100) + 120 * np.eye(n)).astype(
        dtype
    )
    x = x[:, random.permutation(n)]
    got = engine.run("inverse", x=x)
    assert (got.dtype, got.shape) == (dtype if is_float(dtype) else np.float64, x.shape)
    rounding = float(float_info(got.dtype).eps)
    assert errors(got, by_qr(x)).max() <= rounding * (0.51 if got.itemsize == 2 else 30)


@quick
@given(sizes, wide_float, generators)
def test_gaussian(engine, n, dtype, random):
    x = random.standard_normal((batch_of(random, n), n, n)).astype(dtype)
    x = x[np.linalg.cond(x.astype("f8"), np.inf) < 8e6]
    assert_accurate(engine.run("inverse", x=x), x, np.finfo(dtype).eps)


@quick
@given(sizes.filter(lambda n: 1 < n <= 100), wide_float, st.floats(0.2, 0.85), generators)
def test_ill_conditioned(engine, n, dtype, share_of_digits, random):
    epsilon = float(np.finfo(dtype).eps)
    left, right = np.linalg.qr(random.standard_normal((2, batch_of(random, n), n, n))).Q
    x = ((left * np.geomspace(1, (n * epsilon) ** share_of_digits, n)) @ right).astype(dtype)
    assert_accurate(engine.run("inverse", x=x), x, epsilon)


@quick
@given(sizes.filter(lambda n: 1 < n < 200), wide_float, st.floats(0, 0.6), generators)
def test_pivot_growth(engine, n, dtype, looseness, random):
    shape = (batch_of(random, n), n, n)
    x = np.eye(n) - np.tril(1 - looseness * random.random(shape), -1)
    x[..., -1] = 1 + 0.1 * random.random(shape[:2])
    x = x.astype(dtype)
    assert_accurate(engine.run("inverse", x=x), x, np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pivot_growth_in_a_large_matrix(engine, dtype):
    x, corner = np.eye(400, dtype=dtype), np.s_[-60:, -60:]
    x[corner] -= np.tri(60, k=-1, dtype=dtype)
    x[-60:, -1] = 1 + 0.1 * np.random.default_rng(3).random(60)
    assert_accurate(engine.run("inverse", x=x), x, np.finfo(dtype).eps)


PATTERNS = {
    "dense": lambda n, random: np.ones((n, n)),
    "tridiagonal": lambda n, random: abs(np.subtract.outer(range(n), range(n))) <= 1,
    "lower": lambda n, random: np.tri(n),
    "upper": lambda n, random: np.tri(n).T,
    "sparse": lambda n, random: random.random((n, n)) < 2 / n,
}


@quick
@given(sizes, wide_float, st.sampled_from(sorted(PATTERNS)), st.floats(0, 1), generators)
def test_scaling_rows_and_columns_changes_nothing(engine, n, dtype, pattern, spread, random):
    count = batch_of(random, n)
    core = random.uniform(-1, 1, (count, n, n)) * PATTERNS[pattern](n, random)
    core = (core + (2 + n**0.5) * np.eye(n))[:, random.permutation(n)].astype(dtype).astype("f8")
    most = int(spread * (40 if dtype == "f4" else 400)) + 1
    rows, columns = 2.0 ** random.integers(-most, most, (2, count, n, 1))
    got = engine.run("inverse", x=(core * rows * columns.mT).astype(dtype))
    unscaled = got.astype("f8") * columns * rows.mT
    assert_accurate(unscaled, core, 10 * np.finfo(dtype).eps)


@quick
@given(sizes.filter(lambda n: 1 < n <= 100), wide_float, st.integers(1, 45), generators)
def test_one_large_column_does_not_mislead_the_pivoting(engine, n, dtype, power, random):
    shape = batch_of(random, n), n, n
    core = np.eye(n) + random.uniform(-1, 1, shape) * 2.0 ** -random.integers(4, 50, shape) / n
    core = core[:, random.permutation(n)].astype(dtype).astype("f8")
    columns = np.where(np.arange(n) == random.integers(n), 2.0**power, 1)
    got = engine.run("inverse", x=(core * columns).astype(dtype))
    assert_accurate(got * columns[:, None], core, np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [12, 40, 120])
@pytest.mark.parametrize("flip", [False, True])
def test_a_triangle_is_regular_however_large_its_inverse(engine, n, flip):
    x = np.eye(n) - 3 * np.tri(n, k=-1)
    steps = np.subtract.outer(range(n), range(n))
    expected = np.eye(n) + np.tri(n, k=-1) * 3 * 4.0 ** (steps - 1)
    got = engine.run("inverse", x=x.T if flip else x)
    assert errors(got.T if flip else got, expected) < 1e-9


@quick
@given(sizes.filter(lambda n: n > 1), wide_float, generators)
def test_rank_deficient_matrices_are_all_caught(engine, n, dtype, random):
    count, rank = batch_of(random, n), random.integers(max(1, n - 2), n)
    x = random.integers(-9, 10, (count, n, rank)) @ random.integers(-9, 10, (count, rank, n))
    x = x * 2.0 ** random.integers(-9, 9, (count, n, 1))
    assert np.isnan(engine.run("inverse", x=x.astype(dtype), on_singular="nan")).all()


@pytest.mark.parametrize(("dtype", "digits"), [("f4", 23), ("f8", 52)])
def test_the_rule_at_its_threshold(engine, dtype, digits):
    """For [[1, 1], [1, 1 + d]] the spectral radius is about 4 / d."""
    gap = 2.0 ** (4 - digits)
    exact = [[1 + 1 / Fraction(gap), -1 / Fraction(gap)], [-1 / Fraction(gap), 1 / Fraction(gap)]]
    got = engine.run("inverse", x=np.array([[1, 1], [1, 1 + gap]], dtype))
    np.testing.assert_allclose(got, np.array(exact, "f8"), rtol=1e-6)
    with refused("SINGULAR_MATRIX", "float64"):
        engine.run("inverse", x=np.array([[1, 1], [1, 1 + gap / 8]], dtype))


@pytest.mark.parametrize("translation", [[1e7, 0, 0], [1e7, -3e6, 1], [1e30, 1e-20, 5]])
def test_poses_far_from_the_origin(engine, translation):
    pose = np.eye(4)
    pose[:3, :3] = np.linalg.qr(np.random.default_rng(1).standard_normal((3, 3))).Q
    pose[:3, 3] = translation
    pose = pose.astype("f4")
    expected = np.eye(4)
    expected[:3, :3] = np.linalg.inv(pose[:3, :3].astype("f8"))
    expected[:3, 3] = -expected[:3, :3] @ pose[:3, 3]
    np.testing.assert_allclose(engine.run("inverse", x=pose), expected, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-300, 1e300, 1.7e308, 6e-309])
def test_the_ends_of_the_range(engine, scale):
    x = np.array([[0, scale], [scale, 0]])
    np.testing.assert_allclose(engine.run("inverse", x=x), [[0, 1 / scale], [1 / scale, 0]], 1e-14)


@pytest.mark.parametrize("n", [2, 20, 200])
@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "f8"])
def test_each_fault_is_named_and_spares_the_rest(engine, n, dtype):
    tiny = float_info(np.dtype(dtype)).smallest_subnormal
    for value, code in [
        (0, "SINGULAR_MATRIX"),
        (np.nan, "NON_FINITE_INPUT"),
        (-np.inf, "NON_FINITE_INPUT"),
        (tiny, "NUMERIC_OVERFLOW"),
    ]:
        x = np.broadcast_to(2 * np.eye(n), (2, 2, n, n)).astype(dtype)
        x[1, :, 1, 1] = value
        with refused(code, "x[1, 0]", index=[1, 0]):
            engine.run("inverse", x=x)
        got = engine.run("inverse", x=x, on_singular="nan").astype("f8")
        assert np.isnan(got[1]).all()
        assert (got[0] == np.eye(n) / 2).all()


def test_the_first_fault_of_a_long_batch_is_the_one_named(engine):
    x = np.tile(np.eye(3, dtype="f4"), (150_000, 1, 1))
    x[[149_999, 70_001, 70_002]] = 0
    with refused("SINGULAR_MATRIX", index=[70_001]):
        engine.run("inverse", x=x)


@pytest.mark.parametrize("shape", [(60_001, 3, 3), (300, 33, 33), (3, 200, 200), (450, 450)])
def test_the_thread_count_and_the_batch_do_not_show(engine, shape):
    x = np.random.default_rng(2).standard_normal(shape).astype("f4")
    got = engine.run("inverse", x=x, on_singular="nan")
    with Engine(threads=1) as single:
        assert_same_bits(single.run("inverse", x=x, on_singular="nan"), got)
        if x.ndim == 3:
            assert_same_bits(single.run("inverse", x=x[-1]), got[-1])
    last = (-1,) * (x.ndim - 2)
    assert_accurate(got[last], x[last], 2.0**-23)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [17, 22, 31, 40])
def test_a_lone_matrix_has_the_bits_that_it_has_in_lanes(engine, n, dtype):
    x = np.random.default_rng(n).standard_normal((12, n, n))
    x[:6] -= 9 * np.eye(n)
    # Zeros in the inverse, ties among the pivots, uneven scales and a poor condition.
    x[1], x[2], x[3] = np.triu(x[1]), np.tril(x[2])[::-1], -np.eye(n)
    x[6] = np.sign(x[6])
    x[4] *= np.logspace(0, 2, n)
    x[7, 0] = x[7, 1] + 1e-3 * x[7, 0]
    x = x.astype(dtype)
    alone = np.stack([engine.run("inverse", x=each) for each in x])
    assert alone.tobytes() == engine.run("inverse", x=x).tobytes()


@pytest.mark.parametrize("shape", [(0, 0), (3, 0, 0), (0, 500, 500)])
def test_empty(engine, shape):
    assert_same_bits(engine.run("inverse", x=np.zeros(shape, "i2")), np.zeros(shape))
