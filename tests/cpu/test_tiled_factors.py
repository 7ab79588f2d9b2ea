"""Our own LU and Cholesky factors of large matrices, at every kind of edge of a tile or a panel."""

import numpy as np
import pytest
import scipy.linalg

from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.factoring import tiled
from tensorwire.cpu.kernels.linalg.square.factoring.blocked import factor_cholesky, factor_lu
from tests.square_matrices import from_triangles
from tests.support import refused

each_side = pytest.mark.parametrize("n", [96, 129, 191, 270])


@pytest.fixture(autouse=True)
def _as_if_larger(monkeypatch):
    monkeypatch.setattr(tiled, "_WORK_BETWEEN_CHECKS", 1 << 16)
    monkeypatch.setattr(tiled, "_LARGEST_WITH_THIN_PANELS", 256)


@each_side
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_lu_factors_and_their_solutions_are_backward_stable(n, dtype):
    random, unit = np.random.default_rng(n), n * np.finfo(dtype).eps
    matrices = random.standard_normal((2, n, n)).astype(dtype)
    factors = factor_lu(Job(), matrices)
    packed = factors.packed.astype("f8")
    lower, upper = np.tril(packed, -1) + np.eye(n), np.triu(packed)
    ordered = matrices.mT[np.arange(2)[:, None], factors.order]
    assert abs(lower).max() <= 1 + np.finfo(dtype).eps
    assert (abs(lower @ upper - ordered) <= unit * abs(lower) @ abs(upper)).all()
    assert (factors.largest_entries == abs(upper).max(axis=(1, 2))).all()
    assert (factors.signs == np.linalg.det(np.eye(n)[factors.order])).all()
    for columns in 1, 2, 33:
        rhs = random.standard_normal((2, n, columns)).astype(dtype)
        found = factors.solve(Job(), rhs.copy()).astype("f8")
        assert (abs(matrices @ found - rhs) <= unit * abs(matrices) @ abs(found)).all()
    norms = np.linalg.norm(np.linalg.inv(matrices.astype("f8")), axis=(1, 2))
    assert (abs(np.log2(factors.inverse_norms() / norms)) < 2).all()


@each_side
def test_cholesky_factors_are_lapacks_unless_a_pivot_is_not_positive(n):
    x = np.random.default_rng(n).standard_normal((n, 2 * n))
    matrices = np.stack([x @ x.T] * 3)
    matrices[1, -1, -1] = -1
    matrices[2, n // 2] = matrices[2, :, n // 2] = 0
    expected = scipy.linalg.cholesky(matrices[0], lower=True)
    factors = factor_cholesky(Job(), tiled.padded_copy(Job(), np.triu(matrices)), n)
    assert factors.completed.tolist() == [True, False, False]
    assert abs(np.tril(factors.packed[0]) - expected).max() <= 1e-13 * expected.max()


def test_growing_pivots_and_singular_matrices_are_noticed(engine):
    """Each step of elimination doubles the last row of the first matrix."""
    n = 140
    growing = np.eye(n) - np.triu(np.ones((n, n)), 1)
    growing[-1] = 1
    solution = np.random.default_rng(1).integers(-9, 9, (n, 20)).astype("f8")
    assert abs(engine.run("solve", a=growing, b=growing @ solution) - solution).max() <= 1e-6
    assert engine.run("det", x=growing) == pytest.approx(2.0 ** (n - 1), rel=1e-6)
    with refused("SINGULAR_MATRIX"):
        engine.run("solve", a=from_triangles(np.random.default_rng(2), n, [0]) * 1.0, b=solution)
