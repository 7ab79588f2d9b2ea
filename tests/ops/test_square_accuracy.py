"""The promises of docs/accuracy.md for square matrices, against exact arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import FLOATS, float_info
from tensorwire.cpu.kernels.linalg.square import solve
from tensorwire.cpu.kernels.linalg.square.determinants import estimates
from tensorwire.cpu.kernels.linalg.square.factoring import padded, single_solve
from tensorwire.cpu.kernels.linalg.square.factoring.vector_solve import solve_vectors
from tensorwire.cpu.kernels.linalg.square.refining import refinement
from tensorwire.errors import TensorwireError
from tests.square_matrices import (
    FAMILIES,
    eliminate_exactly,
    exact_determinant,
    fractions_of,
    from_triangles,
    gram,
    hilbert,
    low_rank,
    steep,
    with_condition,
)
from tests.support import generators, refused

SIZES = [2, 3, 4, 6, 8, 11, 12, 13, 18]
# For each family and dtype.
few = settings(max_examples=settings().max_examples // 15)
each_family = pytest.mark.parametrize("family", FAMILIES)
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def outcome(engine, op, **fields):
    try:
        return engine.run(op, **fields)
    except TensorwireError as error:
        return error.code


def rounded(values, dtype):
    largest = float(float_info(dtype).max)
    return np.clip(values, -largest, largest).astype(dtype)


def radius(matrix, inverse):
    """The spectral radius of |A⁻¹||A|. Scaling by its first power step keeps it within float64."""
    product = abs(inverse) @ abs(fractions_of(matrix))
    weights = product.sum(axis=1, keepdims=True)
    return np.abs(np.linalg.eigvals((product * weights.T / weights).astype("f8"))).max()


def assert_right_or_rightly_refused(got, matrix, inverse, answer, axis):
    info = float_info(matrix.dtype)
    bound, epsilon = (1e-6, 2.0**-52) if matrix.itemsize == 8 else (1e-3, 2.0**-23)
    if inverse is None:
        assert got == "SINGULAR_MATRIX"
    elif not isinstance(got, str):
        allowed = Fraction(bound + float(info.eps) / 2) * abs(answer).max(axis=axis)
        errors = abs(fractions_of(got) - answer).max(axis=axis)
        assert np.all(errors <= allowed + Fraction(float(info.smallest_subnormal)) / 2)
    elif got == "NUMERIC_OVERFLOW":
        assert abs(answer).max() > float(info.max) * (1 - bound)
    else:
        assert got == "SINGULAR_MATRIX"
        assert radius(matrix, inverse) * epsilon > 0.7


@each_family
@each_float
@few
@given(n=st.sampled_from(SIZES), random=generators)
def test_inverse_solve_and_det(engine, family, dtype, n, random):
    check_inverse_solve_and_det(engine, family, dtype, n, random)


def check_inverse_solve_and_det(engine, family, dtype, n, random):
    a = rounded(FAMILIES[family](random, n, float_info(dtype)), dtype)
    # Answers that are tame however ill conditioned `a` is, and one that is not.
    tame = np.stack([np.arange(1, n + 1), random.standard_normal(n)], axis=1) / 64
    b = rounded(np.hstack([a.astype("f8") @ tame, random.standard_normal((n, 1))]), dtype)
    determinant, answers = eliminate_exactly(a, np.hstack([np.eye(n), b.astype("f8")]))
    inverse, solutions = (None, None) if answers is None else np.hsplit(answers, [n])

    assert_right_or_rightly_refused(outcome(engine, "inverse", x=a), a, inverse, inverse, None)
    assert_right_or_rightly_refused(outcome(engine, "solve", a=a, b=b), a, inverse, solutions, 0)

    got, logarithm = outcome(engine, "det", x=a), engine.run("slogdet", x=a)
    if isinstance(got, str):
        assert got == "NUMERIC_OVERFLOW"
        assert determinant
        assert not 2.0**-1050 < abs(determinant) < 2**1023
    else:
        assert abs(Fraction(float(got)) - determinant) <= abs(determinant) / 10**6
    assert logarithm["sign"] == np.sign(determinant)
    size = math.log(abs(determinant.numerator)) if determinant else -math.inf
    expected = size - math.log(determinant.denominator)
    assert logarithm["logabsdet"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("family", ["hilbert", "conditioned", "gram"])
@each_float
@few
@given(n=st.sampled_from([*SIZES, 150]), random=generators)
def test_cholesky_is_right_or_refuses_what_inverse_does(engine, family, dtype, n, random):
    info = float_info(dtype)
    condition = 2 ** (random.uniform(0.3, 1.1) * info.nmant)
    made = {
        "hilbert": lambda: hilbert(n),
        "conditioned": lambda: with_condition(random, n, condition, symmetric=True),
        "gram": lambda: gram(random, n, 1 + info.nmant // 8),
    }
    x = made[family]().astype(dtype)
    got, wide = outcome(engine, "cholesky", x=x), x.astype("f8")
    if str(outcome(engine, "inverse", x=x)) == "SINGULAR_MATRIX":
        assert got == "NOT_POSITIVE_DEFINITE"
    elif isinstance(got, str):
        assert got == "NOT_POSITIVE_DEFINITE"
        assert np.linalg.eigvalsh(wide)[0] < 1e-15 * np.abs(wide).max() * n
    else:
        factor, roots = got.astype("f8"), np.sqrt(wide.diagonal())
        assert (factor == np.tril(factor)).all()
        misses = np.abs(factor @ factor.T - wide) / np.outer(roots, roots)
        assert misses.max() <= 1.01 * float(info.eps) + n * 2.0**-52


def test_hilbert_12_is_right_to_rounding(engine):
    a = hilbert(12)
    inverse, solution = np.hsplit(
        eliminate_exactly(a, np.hstack([np.eye(12), a[:, :1] + 1]))[1], [12]
    )
    np.testing.assert_allclose(engine.run("inverse", x=a), inverse.astype("f8"), 1e-14)
    np.testing.assert_allclose(
        engine.run("solve", a=a, b=a[:, :1] + 1), solution.astype("f8"), 1e-14
    )


@pytest.mark.parametrize("n", [8, 30, 70])
def test_a_steep_triangle_with_a_tame_answer(engine, n):
    """At 70, the inverse is far past float64's range. No float holds a third."""
    whole = np.arange(1, n + 1)
    got = engine.run("solve", a=3 * steep(n, 1e6), b=steep(n, 1e6) @ whole)
    np.testing.assert_allclose(got, whole / 3, 0, 1e-14 * n)


def test_an_inverse_whose_huge_terms_cancel(engine):
    large = 2.0**200
    x = np.array([[3, large, large**2], [0, 3, 3 * large], [0, 0, 7]])
    expected = eliminate_exactly(x, np.eye(3))[1].astype("f8")
    np.testing.assert_allclose(engine.run("inverse", x=x), expected, 0, 1e-14 * large)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@few
@given(n=st.sampled_from([2, 3, 14]), random=generators)
def test_64_bit_integers_are_taken_as_given(engine, dtype, n, random):
    start = np.iinfo(dtype).max - 2**40
    a, b = (start + random.integers(0, 2**24, (n, k), dtype) for k in (n, 1))
    determinant, answers = eliminate_exactly(a, np.hstack([np.eye(n, dtype=dtype), b]))
    inverse, solution = np.hsplit(answers, [n])
    assert_right_or_rightly_refused(
        outcome(engine, "inverse", x=a), a * 1.0, inverse, inverse, None
    )
    assert_right_or_rightly_refused(
        outcome(engine, "solve", a=a, b=b), a * 1.0, inverse, solution, 0
    )
    assert engine.run("det", x=a) == pytest.approx(float(determinant), 1e-6)
    a = start + np.array([[1, 0], [0, 0]], dtype) - np.array([[0, 0], [0, 1]], dtype)
    assert engine.run("det", x=a) == -1


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
@pytest.mark.parametrize("n", [2, 3, 5, 8, 14])
def test_whole_matrices_give_whole_determinants(engine, dtype, n):
    random = np.random.default_rng(n)
    largest = np.geomspace(2, min(2**23, 2 ** (62 / n)), 60).astype(int)[:, None, None]
    x = random.integers(-largest, largest, (60, n, n))
    x[::3] = [low_rank(random, n, 700) for _ in range(20)]
    expected = np.array([float(exact_determinant(matrix)) for matrix in x])
    got, exact = engine.run("det", x=x.astype(dtype)), abs(expected) <= 2**53
    assert got[exact].tolist() == expected[exact].tolist()
    np.testing.assert_allclose(got, expected, 1e-6)


@pytest.mark.parametrize("n", [3, 20, 260])
def test_large_whole_determinants(engine, n):
    random = np.random.default_rng(n)
    for diagonal in [0], [-3, 94906249, 31635421]:
        assert engine.run("det", x=from_triangles(random, n, diagonal)) == math.prod(diagonal)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("n", [2, 5, 40])
def test_complex_whole_determinants(engine, dtype, n):
    random = np.random.default_rng(n)
    for diagonal in [0j], [3 - 2j, 1j], [4001 + 77j, -900 + 5003j]:
        x = from_triangles(random, n, diagonal)
        x[0] += 1j * x[1]
        assert engine.run("det", x=x.astype(dtype)) == math.prod(diagonal)


@pytest.mark.parametrize("factor", [1, 1 + 2j])
@pytest.mark.parametrize("condition", [1e9, 1e13, 1e17])
def test_det_of_an_ill_conditioned_matrix(engine, condition, factor):
    core = with_condition(np.random.default_rng(3), 20, condition)
    expected = float(exact_determinant(core) * 2**400) * factor**20
    assert engine.run("det", x=core * factor * 2.0**20) == pytest.approx(expected, 1e-6)


def test_large_ill_conditioned_systems(engine):
    """Whole answers and few bits in the matrix make the right-hand sides exact."""
    random, n = np.random.default_rng(5), 150
    answer = random.integers(-1, 2, (n, 3)).astype("f8")
    for condition in (1e8, 1e11, 1e13):
        a = np.rint(with_condition(random, n, condition) * 2.0**48)
        np.testing.assert_allclose(engine.run("solve", a=a, b=a @ answer), answer, 0, 1e-6)


@pytest.mark.parametrize(
    ("n", "columns"), [(24, 9), (33, 17), (47, 256), (128, 40), (64, 2), (81, 8), (143, 3)]
)
def test_the_right_hand_sides_of_a_modest_system(engine, n, columns):
    """Whole numbers times powers of two, so the exact solutions are known."""
    random = np.random.default_rng(n)
    a, x = random.integers(-99, 99, (5, n, n)), random.integers(-99, 99, (5, n, columns))
    # Ill-conditioned, and with a right-hand side of zeros.
    a[1, 0], x[2, :, -1] = a[1, 1] * 2**30 + a[1, 0], 0
    rows, scales = np.ones((2, 5, n, 1))
    rows[3], scales[4] = 2.0 ** random.integers(-300, 300, (2, n, 1))
    a, b, x = a * rows * scales.mT, a @ x * rows, x / scales
    got = engine.run("solve", a=a, b=b)
    errors = abs(got - x).max(axis=1) / np.maximum(abs(x).max(axis=1), 1e-300)
    assert errors.max() < 1e-6
    assert errors[[0, 2, 3]].max() < 1e-10
    assert got[0].tobytes() == engine.run("solve", a=a[0], b=b[0]).tobytes()
    b[0, -1, -1] = np.nan
    assert outcome(engine, "solve", a=a[0], b=b[0]) == "NON_FINITE_INPUT"
    a[2, -1] = a[2, 0]
    assert outcome(engine, "solve", a=a[2], b=b[2]) == "SINGULAR_MATRIX"


@each_family
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.usefixtures("_padded_from_five")
def test_padded_matrices_keep_every_promise(engine, family, dtype):
    """The method of modest matrices, at a size at which exact arithmetic is quick."""
    for n in 5, 9:
        check_inverse_solve_and_det(engine, family, np.dtype(dtype), n, np.random.default_rng(n))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("n", [1, 3, 4, 5, 8, 19, 38])
def test_a_triangle_is_solved_exactly_and_nothing_beside_it_is_used(dtype, n):
    random = np.random.default_rng(n)
    for upper, transposed, unit in itertools.product([False, True], repeat=3):
        inside = np.tri(n, k=-1, dtype=bool).T if upper else np.tri(n, k=-1, dtype=bool)
        entries, x = random.integers(-9, 9, (n, n)), random.integers(-9, 9, n)
        diagonal = np.ones(n) if unit else random.integers(1, 9, n)
        triangle = entries * inside + np.diag(diagonal)
        stored = np.where(inside, entries, np.nan).astype(dtype)
        np.fill_diagonal(stored, np.nan if unit else diagonal)
        vector = np.array([7, *(triangle.T if transposed else triangle) @ x, 7], dtype)
        solve_vectors(stored[None], vector[None, 1:-1], upper, transposed, unit)
        assert vector.tolist() == [7, *x, 7]


@pytest.fixture
def _padded_from_five(monkeypatch):
    monkeypatch.setattr(padded, "LEAST_SIDE", 5)
    solve._native_methods.cache_clear()
    estimates.native_method.cache_clear()
    yield
    solve._native_methods.cache_clear()
    estimates.native_method.cache_clear()


@pytest.mark.parametrize("n", [64, 65, 79, 137, 416, 417])
@pytest.mark.parametrize("upper", [False, True])
def test_a_modest_cholesky_factor_and_its_faults(engine, n, upper):
    random = np.random.default_rng(n)
    factor = np.tril(random.integers(-3, 4, (n, n)), -1) + 64 * np.eye(n)
    factor *= 2.0 ** random.integers(-200, 200, (n, 1))
    x = factor @ factor.T
    got = engine.run("cholesky", x=x, upper=upper)
    assert ((got.T if upper else got) == factor).all()
    for index, value, code in [
        ((-1, -1), x[-1, -1] - factor[-1, -1] ** 2, "NOT_POSITIVE_DEFINITE"),
        ((0, -1), x[0, -1] + np.sqrt(x[0, 0]) * np.sqrt(x[-1, -1]) / 8, "NOT_POSITIVE_DEFINITE"),
        ((-1, 1), np.nan, "NON_FINITE_INPUT"),
    ]:
        faulty = x.copy()
        faulty[index] = value
        assert outcome(engine, "cholesky", x=faulty, upper=upper) == code


@pytest.mark.parametrize("n", [64, 79, 416, 418])
def test_the_determinant_of_a_modest_or_large_matrix(engine, n):
    random = np.random.default_rng(n)
    triangle = np.tril(random.integers(-3, 4, (n, n)), -1) + 64 * np.eye(n)
    powers = random.integers(-20, 20, (n, 1))
    got = engine.run("slogdet", x=(triangle @ triangle.T * 2.0**powers)[::-1])
    assert got["sign"] == (-1) ** (n // 2)
    assert got["logabsdet"] == pytest.approx((12 * n + powers.sum()) * math.log(2), abs=1e-9)


def test_refinement_alone_settles_a_large_matrix_at_the_threshold(engine, monkeypatch):
    """Exact residuals would give the same answer, a thousand times slower."""
    monkeypatch.delattr(refinement, "solve_with_exact_residuals")
    a = with_condition(np.random.default_rng(7), 200, 4e14, symmetric=True)
    np.testing.assert_allclose(engine.run("solve", a=a, b=a[:, :2]), np.eye(200, 2), 0, 1e-12)


def test_singular_gram_matrices_have_no_factor(engine):
    random = np.random.default_rng(6)
    for _ in range(60):
        with refused("NOT_POSITIVE_DEFINITE"):
            engine.run("cholesky", x=gram(random, random.integers(2, 9), 99))


@pytest.fixture
def _single_factors(monkeypatch):
    monkeypatch.setattr(single_solve, "LEAST_SIDE", 1)
    monkeypatch.setattr(solve, "_solve_by_factors", solve._solve_and_refine)


@pytest.mark.usefixtures("_single_factors")
@pytest.mark.parametrize("condition", [1e1, 1e3, 1e4, 1e5])
def test_a_large_float32_system_is_right_with_either_factors(engine, condition):
    random, n = np.random.default_rng(5), 400
    left, right = np.linalg.qr(random.standard_normal((2, n, n)))[0]
    units = 2.0 ** random.integers(-30, 30, (n, 1))
    values = np.append(np.ones(n - 1), 1 / condition)
    a = (units * (left * values @ right)).astype("f4")
    b = (units * np.stack([random.standard_normal(n), np.zeros(n)], 1)).astype("f4")
    # In float64 this is right to 1e-10, far inside what is asked.
    exact = np.linalg.solve(a / units, b / units)
    found = engine.run("solve", a=a, b=b)
    assert (abs(found - exact).max(axis=0) <= 2e-7 * abs(exact).max(axis=0)).all()


@pytest.mark.usefixtures("_single_factors")
@pytest.mark.parametrize(
    ("row_power", "column_power"), [(-135, 0), (120, 0), (60, -140), (60, -160)]
)
def test_a_large_float32_system_may_need_scales_past_float32(engine, row_power, column_power):
    random, n = np.random.default_rng(5), 200
    rows, columns = np.full((n, 1), 2.0**row_power), np.ones(n)
    columns[::7] = 2.0**column_power
    a = (rows * (random.standard_normal((n, n)) + 30 * np.eye(n)) * columns).astype("f4")
    b = (rows[:, 0] * random.standard_normal(n) * 2.0 ** (column_power / 2)).astype("f4")
    exact = np.linalg.solve(a / rows / columns, b / rows[:, 0]) / columns
    assert abs(engine.run("solve", a=a, b=b) - exact).max() <= 2e-7 * abs(exact).max()


@pytest.mark.usefixtures("_single_factors")
def test_a_large_singular_float32_system_is_refused_even_if_it_is_consistent(engine):
    a = np.random.default_rng(5).integers(-9, 9, (400, 400)).astype("f4")
    a[-1] = a[0] + a[1]
    with refused("SINGULAR_MATRIX"):
        engine.run("solve", a=a, b=a.sum(axis=1))
