import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import float_info, is_float
from tests.support import (
    assert_same_bits,
    float_dtype,
    generators,
    integer_dtype,
    number_dtype,
    random_bits,
    random_values,
    refused,
)

lengths = st.sampled_from([0, 1, 2, 3, 17, 257, 530])
sides = st.sampled_from([1, 2, 3, 5, 12, 13, 40, 200])
batch_pairs = st.sampled_from([((), ()), ((2,), (2,)), ((2, 1), (1, 3)), ((), (2,)), ((0,), (1,))])


def assert_near(got, expected, dtype, slack):
    dtype = dtype if is_float(dtype) else np.dtype("f8")
    assert (got.dtype, got.shape) == (dtype, np.shape(expected))
    tolerance = float(float_info(dtype).eps) * (1 if dtype.itemsize == 2 else slack)
    atol = tolerance * np.abs(expected).max(initial=0) + (1e-4 if dtype.itemsize == 2 else 0)
    np.testing.assert_allclose(got.astype("f8"), expected, 0, atol)


@settings(max_examples=100)
@given(batch_pairs, lengths, lengths, lengths, float_dtype, st.integers(0, 7), generators)
def test_float_matmul(engine, batches, m, k, n, dtype, form, random):
    a = random_values(random, (k,) if form in (0, 2) else (*batches[0], m, k), dtype)
    b = random_values(random, (k,) if form in (1, 2) else (*batches[1], k, n), dtype)
    assert_near(engine.run("matmul", a=a, b=b), a.astype("f8") @ b.astype("f8"), dtype, 300)


@settings(max_examples=400)
@given(batch_pairs, st.sampled_from([0, 1, 3, 600]), integer_dtype, generators)
def test_integer_matmul_is_exact_or_refused(engine, batches, k, dtype, random):
    bits, limits = 8 * dtype.itemsize, np.iinfo(dtype)
    shift = int(random.integers(bits))
    a = random_bits(random, (*batches[0], 2, k), dtype) >> shift
    b = random_bits(random, (*batches[1], k, 3), dtype) >> min(
        bits - 1, bits - shift + int(random.integers(9))
    )
    exact = a.astype(object) @ b.astype(object)
    misfits = np.argwhere((exact < limits.min) | (exact > limits.max))
    if len(misfits):
        with refused("NUMERIC_OVERFLOW", index=misfits[0].tolist()):
            engine.run("matmul", a=a, b=b)
    else:
        assert_same_bits(engine.run("matmul", a=a, b=b), exact.astype(dtype))


def test_matmul_at_the_edges(engine):
    big = 2**63 - 1
    assert engine.run("matmul", a=[big, -big, 5], b=[big, big, 1]) == 5
    assert engine.run("matmul", a=[np.inf, 1], b=[1, 1]) == np.inf
    assert engine.run("matmul", a=np.ones(4096, "f2"), b=np.ones(4096, "f2")) == 4096
    for a in ([2**32], np.array([300], "f2"), [1e200]):
        with refused("NUMERIC_OVERFLOW"):
            engine.run("matmul", a=a, b=a)
    for a, b in [(1, [1]), ([[1, 2]], [[1, 2]]), (np.ones((2, 1, 1)), np.ones((3, 1, 1)))]:
        with refused("SHAPE_MISMATCH"):
            engine.run("matmul", a=a, b=b)


def regular(random, batch, n, dtype):
    return (random.integers(0, 2, (*batch, n, n)) + min(2 * n, 120) * np.eye(n)).astype(dtype)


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


@given(
    st.sampled_from([(), (0,), (3, 2)]), sides.filter(lambda n: n < 100), number_dtype, generators
)
def test_cholesky(engine, batch, n, dtype, random):
    half = np.tril(random.integers(0, 2, (*batch, n, n)), -1)
    x = (half + half.mT + 100 * np.eye(n)).astype(dtype)
    assert_near(engine.run("cholesky", x=x), np.linalg.cholesky(x.astype("f8")), dtype, 20)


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
