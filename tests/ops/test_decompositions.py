import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import BFLOAT16, float_info
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernels.linalg import blas
from tensorwire.engine import Engine
from tensorwire.ops.linalg.least_squares import MatrixRankEach, PinvEach
from tests.support import assert_same_bits, generators, refused

dtypes = st.sampled_from(["f4", "f8", "c8", "c16", "f2", BFLOAT16, "i2"]).map(np.dtype)
batches = st.sampled_from([(), (), (3,), (2, 2), (0,)])
sides = st.sampled_from([0, 1, 2, 3, 4, 5, 17])


def noise(random, shape, dtype):
    values = random.standard_normal(shape) * 8
    if np.dtype(dtype).kind == "c":
        values = values + 8j * random.standard_normal(shape)
    return values.astype(dtype)


def wide(x):
    return x.astype("c16" if x.dtype.kind == "c" else "f8")


def adjoint(x):
    return wide(x).conj().mT


def assert_close(got, expected, dtype, scale=None, units=40):
    """Within some units of rounding of each matrix's largest entry."""
    assert got.shape == expected.shape
    if scale is None:
        scale = abs(expected).max(axis=(-2, -1), keepdims=True, initial=0)
    limits = float_info(np.dtype(dtype))
    relative = float(limits.eps) * (4 if limits.bits == 16 else units)
    assert (
        abs(wide(got) - expected) <= relative * scale + 4 * float(limits.smallest_subnormal)
    ).all()


def assert_orthonormal(columns):
    gram = adjoint(columns) @ wide(columns)
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape), columns.dtype)


def assert_signs_fixed(columns):
    """Rounding may move an entry across the line between tied and not."""
    sizes = abs(wide(columns))
    slack = 4 * float(float_info(columns.dtype).eps)
    line = sizes.max(axis=-2, keepdims=True, initial=0) * (1 - 1e-4)
    clearly_tied = sizes > line * (1 + slack)
    allowed = (sizes >= line * (1 - slack)) & (clearly_tied.cumsum(-2) - clearly_tied == 0)
    assert (allowed & (wide(columns) == sizes)).any(axis=-2).all()


def check_svd(engine, x, full=True):
    u, s, vh = engine.run("svd", x=x, full_matrices=full).values()
    (m, n), k = x.shape[-2:], min(x.shape[-2:])
    assert (u.shape[-2:], vh.shape[-2:]) == (((m, m), (n, n)) if full else ((m, k), (k, n)))
    assert u.dtype == vh.dtype == (np.float64 if x.dtype.kind == "i" else x.dtype)
    assert s.dtype == u.real.dtype
    assert (wide(s)[..., :-1] >= wide(s)[..., 1:]).all()
    assert not np.signbit(s).any()
    norm = wide(s)[..., None, :1].max(-1, keepdims=True, initial=0)
    rebuilt = wide(u[..., :k]) * wide(s)[..., None, :] @ wide(vh[..., :k, :])
    # LAPACK's iteration stops at about 50 epsilons in float64.
    assert_close(rebuilt, wide(x), s.dtype, norm, units=40 if m == n <= 4 else 100)
    assert_close(engine.run("svdvals", x=x)[..., None, :], wide(s)[..., None, :], s.dtype)
    assert_orthonormal(u)
    assert_orthonormal(vh.mT)
    assert_signs_fixed(u)


def check_eigh(engine, x):
    values, vectors = engine.run("eigh", x=x).values()
    assert (values.shape, values.dtype) == (x.shape[:-1], vectors.real.dtype)
    row = wide(values)[..., None, :]
    assert (row[..., :-1] <= row[..., 1:]).all()
    norm = abs(row).max(-1, keepdims=True, initial=0)
    assert_close(wide(vectors) * row @ adjoint(vectors), wide(x), values.dtype, norm)
    assert_close(engine.run("eigvalsh", x=x)[..., None, :], row, values.dtype)
    assert_orthonormal(vectors)
    assert_signs_fixed(vectors)


def check_qr(engine, x, mode="reduced"):
    q, r = engine.run("qr", x=x, mode=mode).values()
    expected = np.linalg.qr(wide(x), mode)
    assert_close(r, expected.R, r.dtype, units=400)
    assert_close(q, expected.Q, q.dtype, 1, units=4000)
    assert not np.tril(r, -1).any()
    assert_orthonormal(q)


@settings(max_examples=50)
@given(batches, sides, sides, dtypes, st.booleans(), generators)
def test_svd_and_qr(engine, batch, m, n, dtype, full, random):
    x = noise(random, (*batch, m, n), dtype)
    check_svd(engine, x, full)
    if dtype.kind != "i":
        check_qr(engine, x, "complete" if full else "reduced")


@settings(max_examples=40)
@given(batches, sides, dtypes, generators)
def test_eigh_and_eig(engine, batch, n, dtype, random):
    x = noise(random, (*batch, n, n), dtype)
    check_eigh(engine, (wide(x) + adjoint(x)).astype(dtype))
    values, vectors = engine.run("eig", x=x).values()
    assert values.dtype == vectors.dtype == ("c8" if dtype.char in "efFE" else "c16")
    scaled = wide(vectors) * values[..., None, :]
    assert_close(wide(x) @ wide(vectors), scaled, values.dtype, 40 * n)
    assert_signs_fixed(vectors)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=-2), 1, 1e-6)
    np.testing.assert_allclose(engine.run("eigvals", x=x), np.linalg.eigvals(wide(x)), 1e-6, 1e-9)


def hard_matrices(n, dtype):
    """Singular, repeated, graded, sparse, tiny and huge."""
    random, limits = np.random.default_rng(n), np.finfo(dtype)
    q = np.linalg.qr(random.standard_normal((2, 600, n, n))).Q
    spectra = random.choice([0, 1, 1, -1, 1 + limits.eps, 1e-3, limits.eps, 1e-20], (600, 1, n))
    grades = 10.0 ** random.integers(-9, 9, (2, 600, n, 1))
    whole = random.integers(-1, 2, (600, n, n))
    kinds = [q[0] * spectra @ q[1], q[0] * spectra @ q[0].mT, q[0] * grades[0] * grades[1].mT]
    kinds += [whole * scale for scale in (1, 0, float(limits.tiny) / 64, float(limits.max) / 16)]
    return np.concatenate(kinds).astype(dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_hard_small_matrices(engine, n, dtype):
    x = hard_matrices(n, dtype)
    check_svd(engine, x)
    check_eigh(engine, x + x.mT)
    for op, stack in ("svd", x), ("eigh", x + x.mT):
        whole, alone = engine.run(op, x=stack), engine.run(op, x=stack[3::301])
        for name, result in alone.items():
            assert_same_bits(result, whole[name][3::301].copy())


@pytest.mark.parametrize(
    ("shape", "dtype", "full"),
    [
        ((280, 260), "f8", True),
        ((140, 330), "c8", True),
        ((30_000, 7), "f4", False),
        ((2, 2400, 66), "f8", False),
        ((5, 30_000), "c16", False),
    ],
)
def test_large_matrices_are_split_without_changing_a_bit(engine, shape, dtype, full):
    x = noise(np.random.default_rng(5), shape, dtype)
    check_qr(engine, x, "complete" if full else "reduced")
    check_svd(engine, x, full)
    with Engine(threads=1) as alone:
        for op, fields in ("qr", {}), ("svd", {"full_matrices": False}):
            for name, result in alone.run(op, x=x, **fields).items():
                assert_same_bits(engine.run(op, x=x, **fields)[name], result)


def test_a_tall_triangle_keeps_numpys_signs(engine):
    check_qr(engine, np.eye(50_000, 3) * [1, -2, 3])


@settings(max_examples=50)
@given(batches, sides | st.just(300), sides, st.sampled_from([None, 0, 1, 9]), dtypes, generators)
def test_least_squares(engine, batch, m, n, k, dtype, random):
    a = noise(random, (*batch, m, n), dtype)
    if n > 1 and random.random() < 0.5:
        a[..., 0] = a[..., 1]
    b = noise(random, (m,) if k is None else (*batch, m, k), dtype)
    solution, residuals, rank, values = engine.run("lstsq", a=a, b=b).values()
    inverses, ranks = engine.run("pinv", x=a, rtol=1e-9), engine.run("matrix_rank", x=a, rtol=1e-9)
    assert (solution.shape[: len(batch)], rank.dtype) == (batch, np.int64)
    for index in np.ndindex(batch):
        matrix, target = wide(a[index]), wide(b if k is None else b[index])
        expected = np.linalg.lstsq(matrix, target)
        assert rank[index] == ranks[index] == expected[2]
        squares = (abs(target - matrix @ expected[0]) ** 2).sum(axis=0)
        for got, wanted in (
            (solution[index], expected[0]),
            (residuals[index], squares * (expected[2] < m)),
            (values[index], expected[3]),
            (inverses[index], np.linalg.pinv(matrix, 1e-9)),
        ):
            assert_close(got, wanted, got.dtype, abs(wanted).max(initial=0), units=4000)


def test_rank_is_judged_in_the_inputs_precision(engine):
    x = np.diag([1, 1e-9])
    assert engine.run("matrix_rank", x=x) == 2
    assert engine.run("matrix_rank", x=x.astype("f4")) == 1
    assert engine.run("pinv", x=x.astype("f4")).tolist() == [[1, 0], [0, 0]]
    assert engine.run("lstsq", a=x, b=[1, 1], rtol=1e-6)["solution"].tolist() == [1, 0]
    for rtol in -1, "NaN", "Infinity":
        with refused("INVALID_REQUEST", "rtol"):
            engine.run("pinv", x=x, rtol=rtol)


EVERY_OP = ["svd", "svdvals", "eigh", "eigvalsh", "eig", "eigvals", "qr", "pinv", "matrix_rank"]


@pytest.mark.parametrize("op", EVERY_OP)
@pytest.mark.parametrize("n", [3, 5])
def test_refusals(engine, op, n):
    for dtype, value in ("f8", np.nan), ("f2", np.inf), ("c8", complex(1, -np.inf)):
        x = np.tile(np.eye(n, dtype=dtype), (2, 3, 1, 1))
        x[1, 2, 2, 1] = value
        with refused("NON_FINITE_INPUT", index=[1, 2]):
            engine.run(op, x=x)
    with refused("SHAPE_MISMATCH"):
        engine.run(op, x=[1, 2])


def test_lstsq_refusals(engine):
    with refused("NON_FINITE_INPUT", "b holds"):
        engine.run("lstsq", a=[[1.0]], b=[np.nan])
    for a, b in ((3, 2), (2,)), ((3, 3, 2), (3, 3)), ((3, 2), ()), ((2, 3, 2), (4, 3, 1)):
        with refused("SHAPE_MISMATCH"):
            engine.run("lstsq", a=np.ones(a), b=np.ones(b))


@pytest.mark.parametrize("n", [2, 6])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_overflow_is_only_for_a_result_that_does_not_fit(engine, n, dtype):
    largest = float(np.finfo(dtype).max)
    fits = np.kron(np.eye(n // 2), [[0.6, 0.7], [0.7, -0.6]]) * largest
    x = fits.astype(dtype)
    length = np.hypot(0.6, 0.7) * largest
    for got in (
        engine.run("svd", x=x)["S"],
        engine.run("eigh", x=x)["eigenvalues"],
        engine.run("qr", x=x)["R"].diagonal(),
    ):
        np.testing.assert_allclose(abs(wide(got)), length, 2e-3)
    np.testing.assert_allclose(
        engine.run("lstsq", a=x, b=x[0])["solution"], np.eye(n)[0], atol=1e-6
    )
    too_large = np.stack([x, np.full((n, n), largest, dtype)])
    assert engine.run("matrix_rank", x=too_large).tolist() == [n, 1]
    for op in "svd", "svdvals", "eigh", "qr":
        with refused("NUMERIC_OVERFLOW", index=[1]):
            engine.run(op, x=too_large)
    with refused("NUMERIC_OVERFLOW"):
        engine.run("pinv", x=np.eye(n, dtype=dtype) * np.finfo(dtype).smallest_subnormal)


@pytest.mark.parametrize("n", [3, 30])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_only_asymmetry_beyond_rounding_is_refused(engine, n, dtype):
    x = noise(np.random.default_rng(6), (50, 2 * n, n), dtype)
    rounded = x.conj().mT * x.real[:, None, :, 0] @ x
    assert (rounded != adjoint(rounded)).any()
    averaged = (rounded + rounded.conj().mT) / 2
    assert_same_bits(engine.run("eigvalsh", x=rounded), engine.run("eigvalsh", x=averaged))
    # A large entry elsewhere is no excuse.
    lower = np.diag([1e5] + [5] * (n - 1)).astype(dtype)
    lower[2, 1] = 4
    with refused("NOT_SYMMETRIC", "[1, 2]", index=[1]):
        engine.run("eigh", x=np.stack([averaged[0], lower]))


def test_a_complex_matrix_must_be_hermitian(engine):
    with refused("NOT_SYMMETRIC", "conjugate"):
        engine.run("eigh", x=np.array([[1, 2j], [2j, 1]]))


def test_svd_survives_a_failure_to_converge(engine, monkeypatch):
    def failing(routine, dtype, *arguments):
        if routine == "gesdd":
            arguments[-1].stack[:] = 1
        else:
            call(routine, dtype, *arguments)

    call = blas.call
    monkeypatch.setattr(blas, "call", failing)
    for dtype in "f8", "c8":
        check_svd(engine, noise(np.random.default_rng(7), (2, 9, 6), dtype))


def test_programs_may_give_a_tolerance_for_each_matrix():
    x, tolerances = np.tile(np.diag([8.0, 2.0]), (2, 1, 1)), np.array([0.1, 0.5])

    def run(op):
        specs = [TensorSpec(each.dtype, each.shape) for each in (x, tolerances)]
        dtype, shape = op.infer(*specs)
        op.lower(*specs).fill(Job(), out := np.empty(shape, dtype), x, tolerances)
        return out

    assert run(MatrixRankEach()).tolist() == [2, 1]
    assert run(MatrixRankEach(absolute=True)).tolist() == [2, 2]
    assert run(PinvEach())[:, 1, 1].tolist() == [0.5, 0]
