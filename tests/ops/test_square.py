import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import float_info, is_float
from tests.support import assert_same_bits, generators, number_dtype, random_values, refused

quick = settings(max_examples=settings().max_examples // 3)
sides = st.sampled_from([1, 2, 3, 5, 12, 13, 40, 97, 200])
batch_pairs = st.sampled_from(
    [((), ()), ((5,), (5,)), ((2, 1), (1, 3)), ((1, 3), (2, 1)), ((), (2,)), ((0,), (1,))]
)


def assert_near(got, expected, dtype, slack):
    dtype = dtype if is_float(dtype) else np.dtype("f8")
    assert (got.dtype, got.shape) == (dtype, np.shape(expected))
    tolerance = float(float_info(dtype).eps) * (1 if dtype.itemsize == 2 else slack)
    atol = tolerance * np.abs(expected).max(initial=0) + (1e-4 if dtype.itemsize == 2 else 0)
    np.testing.assert_allclose(got.astype("f8"), expected, 0, atol)


def regular(random, batch, n, dtype):
    return (random.integers(0, 2, (*batch, n, n)) + min(2 * n, 120) * np.eye(n)).astype(dtype)


@quick
@given(batch_pairs, sides, st.sampled_from([None, 0, 1, 4, 300]), number_dtype, generators)
def test_solve(engine, batches, n, k, dtype, random):
    a = regular(random, batches[0], n, dtype)
    b = random_values(random, (n,) if k is None else (*batches[1], n, k), dtype)
    assert_near(
        engine.run("solve", a=a, b=b), np.linalg.solve(a.astype("f8"), b.astype("f8")), dtype, 50
    )


def test_solve_leaves_a_small_residual_even_when_ill_conditioned(engine):
    hilbert = 1 / (np.add.outer(range(10), range(10)) + 1)
    b = hilbert.sum(axis=1)
    assert np.abs(hilbert @ engine.run("solve", a=hilbert, b=b) - b).max() < 1e-14


def test_solve_shares_the_rule_of_inverse(engine):
    a = np.array([[[2, 0], [0, 2]], [[3, 1], [1, 0.33333334]]], "f4")
    with refused("SINGULAR_MATRIX", index=[1]):
        engine.run("solve", a=a, b=[2, 4])
    np.testing.assert_array_equal(
        engine.run("solve", a=a, b=[2, 4], on_singular="nan"), [[1, 2], [np.nan] * 2]
    )
    assert engine.run("solve", a=np.array([[1e-44]], "f4"), b=[1e-44]) == 1
    with refused("NON_FINITE_INPUT"):
        engine.run("solve", a=a[0], b=[np.nan, 1])
    with refused("NUMERIC_OVERFLOW"):
        engine.run("solve", a=np.array([[1e-30]], "f4"), b=[1e30])
    with refused("SHAPE_MISMATCH", "vectors or matrices"):
        engine.run("solve", a=a, b=np.ones((2, 2), "f4"))


@quick
@given(
    st.sampled_from([(), (0,), (3, 2)]), sides.filter(lambda n: n < 100), number_dtype, generators
)
def test_det(engine, batch, n, dtype, random):
    x = regular(random, batch, n, dtype)[..., random.permutation(n), :]
    np.testing.assert_allclose(
        engine.run("det", x=x), np.linalg.det(x.astype("f8")), 1e-11, strict=True
    )


@pytest.mark.parametrize("n", [5, 12, 13, 30, 100])
def test_det_of_a_shuffled_triangle_is_its_diagonal(engine, n):
    x = np.eye(n) + np.triu(np.arange(n * n).reshape(n, n) * 7 % 100, 1)
    order = np.random.default_rng(n).permutation(n)
    assert engine.run("det", x=[x, x.T, x[order][:, order]]).tolist() == [1, 1, 1]


@pytest.mark.parametrize("n", [12, 40, 50, 90])
def test_det_survives_pivot_growth(engine, n):
    x = np.eye(n) - np.tri(n, k=-1)
    x[:, -1], x[:, -2] = 1, np.linspace(0.5, 1, n)
    q, r = np.linalg.qr(x)
    expected = np.sign(np.linalg.det(q)) * r.diagonal().prod()
    np.testing.assert_allclose(engine.run("det", x=[x, x.T]), expected, 1e-9)


def test_det_keeps_entries_of_any_size(engine):
    large, small = 2.0**600, 2.0**-600
    assert engine.run("det", x=[[small, large, 0], [0, small, large], [0, 0, large]]) == small
    x = [[large, small, small], [large, 0, 0], [0, large, 2 * large]]
    assert engine.run("det", x=x) == -large


def test_solve_at_the_edges(engine):
    huge = 2.0**1020
    assert engine.run("solve", a=[[1, 1], [1, 1 + 2**-10]], b=[huge, huge]).tolist() == [huge, 0]
    with refused("SINGULAR_MATRIX"):
        engine.run("solve", a=np.ones((2, 2)), b=np.ones((2, 0)))


def test_one_ill_conditioned_block_excuses_no_other(engine):
    x = np.float32([[1, 0.99999, 0, 0], [0.99999, 1, 0, 0], [0, 0, 1, 0.09], [0, 0, 0, 1]])
    with refused("NOT_POSITIVE_DEFINITE", "symmetric"):
        engine.run("cholesky", x=x)


def test_det_at_the_edges(engine):
    assert engine.run("det", x=[[2, 0], [0, 3]]) == 6
    assert engine.run("det", x=[[1, 2], [2, 4]]) == engine.run("det", x=np.zeros((20, 20))) == 0
    assert engine.run("det", x=np.zeros((2, 0, 0))).tolist() == [1, 1]
    assert engine.run("det", x=np.diag([2.0**900, 2.0**900, 2.0**-900, 2.0**-899])) == 2
    for scale in (1e200, 1e-200):
        with refused("NUMERIC_OVERFLOW", index=[1]):
            engine.run("det", x=[np.eye(2), scale * np.eye(2)])
    with refused("NON_FINITE_INPUT", index=[0]):
        engine.run("det", x=[[[np.nan]]])


@quick
@given(
    st.sampled_from([(), (0,), (3, 2)]), sides.filter(lambda n: n < 100), number_dtype, generators
)
def test_cholesky(engine, batch, n, dtype, random):
    half = np.tril(random.integers(0, 2, (*batch, n, n)), -1)
    x = (half + half.mT + 100 * np.eye(n)).astype(dtype)
    assert_near(engine.run("cholesky", x=x), np.linalg.cholesky(x.astype("f8")), dtype, 20)


@quick
@given(
    sides.filter(lambda n: 1 < n < 100),
    st.sampled_from(["f4", "f8"]),
    st.floats(0, 0.7),
    generators,
)
def test_cholesky_takes_rounded_products_and_our_own_inverses(engine, n, dtype, digits, random):
    turn = np.linalg.qr(random.standard_normal((20, n, n))).Q.astype(dtype)
    spectrum = np.geomspace(1, (n * float(np.finfo(dtype).eps)) ** digits, n).astype(dtype)
    units = (2.0 ** random.integers(-10, 10, (n, 1))).astype(dtype)
    covariance = (units * turn * spectrum) @ (units * turn).mT
    for x in (covariance, engine.run("inverse", x=covariance)):
        factor, roots = engine.run("cholesky", x=x).astype("f8"), np.sqrt(x.diagonal(0, 1, 2))
        misses = (factor @ factor.mT - (x + x.mT) / 2) / roots[:, None] / roots[..., None]
        assert np.abs(misses).max() < 20 * np.finfo(dtype).eps


@pytest.mark.parametrize(
    "bad",
    [
        [[1, 2], [2, 1]],
        [[0, 0], [0, 1]],
        [[2, 0], [1, 2]],
        [[1e-12, 0], [0.5, 1e12]],
        [[1, 0.5], [0.501, 1]],
    ],
)
def test_cholesky_names_the_first_bad_matrix(engine, bad):
    x = np.tile(np.eye(2), (20_000, 1, 1))
    x[[9001, 9005, 19_999]] = bad
    with refused("NOT_POSITIVE_DEFINITE", index=[9001]):
        engine.run("cholesky", x=x)


def complex_values(random, *shape):
    return random.standard_normal(shape) + 1j * random.standard_normal(shape)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("n", [1, 2, 9, 40, 300])
def test_every_op_agrees_with_numpy(engine, dtype, n):
    random = np.random.default_rng(n)
    x, b = complex_values(random, 2, 2, n, n) / (4 * n) ** 0.5
    x, b = (x + 1.5 * np.eye(n), b) if dtype[0] == "c" else (x.real + 1.5 * np.eye(n), b.real)
    x, b, positive = (y.astype(dtype) for y in (x[:, ::-1], b, x @ x.conj().mT))
    wide, epsilon = np.result_type(dtype, "f8"), np.finfo(dtype).eps

    def assert_close(got, expected, dtype=dtype):
        assert got.dtype == dtype
        np.testing.assert_allclose(got, expected, 0, (50 + n) * epsilon * abs(expected).max())

    assert_close(engine.run("inverse", x=x), np.linalg.inv(x.astype(wide)))
    assert_close(engine.run("solve", a=x, b=b), np.linalg.solve(x.astype(wide), b))
    assert_close(engine.run("solve", a=x, b=b[0, 0]), np.linalg.solve(x.astype(wide), b[0, 0]))
    for upper in (False, True):
        expected = np.linalg.cholesky(positive.astype(wide), upper=upper)
        assert_close(engine.run("cholesky", x=positive, upper=upper), expected)
    sign, logarithm = np.linalg.slogdet(x.astype(wide))
    got = engine.run("slogdet", x=x)
    np.testing.assert_allclose(got["sign"], sign, 1e-12, strict=True)
    np.testing.assert_allclose(got["logabsdet"], logarithm, 0, 1e-11, strict=True)
    np.testing.assert_allclose(engine.run("det", x=x), sign * np.exp(logarithm), 1e-11, strict=True)


def test_complex_faults(engine):
    x = np.array([np.eye(2), [[1, 1j], [-1j, 1]]], "c8")
    for op, code in ("inverse", "SINGULAR_MATRIX"), ("cholesky", "NOT_POSITIVE_DEFINITE"):
        with refused(code, index=[1]):
            engine.run(op, x=x)
    got = engine.run("solve", a=x, b=x[0, 0], on_singular="nan")
    np.testing.assert_array_equal(got.view("f4"), [[1, 0, 0, 0], [np.nan] * 4])
    for symmetric_only in [[2, 1j], [1j, 2]], [[2 + 1j, 0], [0, 2]]:
        with refused("NOT_POSITIVE_DEFINITE", "Hermitian"):
            engine.run("cholesky", x=np.array(symmetric_only))
    for op in ("inverse", "det", "slogdet", "cholesky"):
        with refused("NON_FINITE_INPUT"):
            engine.run(op, x=np.array([[1, 0], [complex(0, np.inf), 1]]))


def test_slogdet_at_the_edges(engine):
    x = np.array([np.eye(2), [[0, 1e300], [1e300, 0]], [[1, 2], [2, 4]], 5e-324 * np.eye(2)])
    got = engine.run("slogdet", x=x)
    assert_same_bits(got["sign"], [1.0, -1.0, 0.0, 1.0])
    expected = [0, 2 * np.log(1e300), -np.inf, 2 * np.log(5e-324)]
    np.testing.assert_allclose(got["logabsdet"], expected, 1e-15)
    assert engine.run("slogdet", x=np.zeros((0, 0))) == {"sign": 1, "logabsdet": 0}


def test_det_refuses_a_subnormal_result_only_if_it_lost_digits(engine):
    assert engine.run("det", x=np.diag([2.0**-537, 2.0**-537])) == 5e-324
    with refused("NUMERIC_OVERFLOW", "slogdet"):
        engine.run("det", x=np.diag([1.1e-161, 1.1e-161]))


@pytest.mark.parametrize("n", [3, 150])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_bad_right_hand_side_spares_the_others_that_share_its_matrix(engine, n, dtype):
    a, b = np.eye(n, dtype=dtype) / 4, np.ones((2, 3, n, 2), dtype)
    for value, code in (np.nan, "NON_FINITE_INPUT"), (np.finfo(dtype).max, "NUMERIC_OVERFLOW"):
        b[1, 1, 2, 0] = value
        with refused(code, "b[1, 1]", index=[1, 1]):
            engine.run("solve", a=a, b=b)
        expected = np.full_like(b, 4)
        expected[1, 1] = np.nan
        np.testing.assert_array_equal(engine.run("solve", a=a, b=b, on_singular="nan"), expected)


@pytest.mark.parametrize("n", [2, 150])
@pytest.mark.parametrize("scale", [2.0**-1070, 2.0**-600, 2.0**1022])
def test_the_ends_of_the_range(engine, n, scale):
    core = 2 * np.eye(n)
    core[0, 1] = core[1, 0] = 1
    got = engine.run("solve", a=core * scale, b=core.sum(axis=1) * scale)
    np.testing.assert_allclose(got, 1, 1e-15)
    expected = np.linalg.cholesky(core) * scale**0.5
    np.testing.assert_allclose(engine.run("cholesky", x=core * scale), expected, 1e-15)
    expected = np.linalg.slogdet(core).logabsdet + n * np.log(scale)
    assert engine.run("slogdet", x=core * scale)["logabsdet"] == pytest.approx(expected, 1e-14)


def test_det_names_the_first_fault_of_either_kind(engine):
    x = np.array([np.eye(2), 1e200 * np.eye(2), np.full((2, 2), np.nan)])
    with refused("NUMERIC_OVERFLOW", index=[1]):
        engine.run("det", x=x)
    with refused("NON_FINITE_INPUT", index=[0]):
        engine.run("det", x=x[::-1])
