"""What a library call may not do, and the errors that say so."""

import numpy as np
import pytest

from tensorwire.errors import TensorwireError

IMPORTS = """\
import math, warnings
import numpy as np
import scipy
from scipy import cluster, fft, integrate, linalg, ndimage, optimize, signal, sparse, spatial, stats
from scipy.sparse.linalg import spsolve
u = np.array([[200, 3, 250], [7, 255, 90]], np.uint8)
points = np.array([[0, 0], [1, 0], [0, 1], [1, 1.5]])
"""
REFUSED = {
    "NOT_CONVERGED": [
        "integrate.quad(lambda t: math.sin(1 / t), 0, 1, limit=3)",
        "optimize.fsolve(lambda t: t * t + 1, 1.0)",
        "optimize.newton(lambda t: t * t + 1, 1.0, maxiter=3)",
        "optimize.curve_fit(lambda t, a: np.exp(a * t), [1, 2, 3], [5, 1, 9], maxfev=2)",
        "integrate.odeint(lambda y, t: y * y, 1.0, [0, 5])",
    ],
    "SINGULAR_MATRIX": [
        "linalg.inv(np.zeros((2, 2)))",
        "linalg.solve(linalg.hilbert(14), np.ones(14), assume_a='gen')",
        "linalg.lu_factor(np.ones((2, 2)))",
        "spsolve(sparse.csc_array(np.ones((2, 2))), np.ones(2))",
        "optimize.curve_fit(lambda t, a, b: a + 0 * t, [1, 2, 3], [5, 1, 9])",
    ],
    "DTYPE_MISMATCH": [
        "a = sparse.lil_array([[1, 2]]); a[0, 0] = 0.5; a.toarray()",
        "a = sparse.csr_array([[1, 2]]); a.setdiag(0.5); a.toarray()",
        "p = np.poly1d([1, 2]); p[0] = 0.5; p(1)",
        "ndimage.shift([1, 2, 3], 1, cval=np.nan)",
        "optimize.minimize(lambda x: np.array(x * 1j + x, dtype=float).sum() ** 2, [1.0]).x",
    ],
    "LIMIT_EXCEEDED": ["ndimage.uniform_filter(u, 2**62)"],
    "NOT_POSITIVE_DEFINITE": ["linalg.cho_factor(-np.eye(2))"],
    "NON_FINITE_INPUT": [
        "linalg.lu(np.full((2, 2), np.nan))",
        "scipy.special.mathieu_modcem2(2, np.nan, 1)",
    ],
    "NUMERIC_OVERFLOW": [
        "ndimage.sobel(u)",
        "ndimage.labeled_comprehension(u, u > 0, [1], lambda v: v.sum(), np.uint8, 0)",
        "ndimage.generic_gradient_magnitude(u, ndimage.sobel)",
        "ndimage.maximum_filter(u, 3, mode='constant', cval=300)",
        "ndimage.gaussian_filter(u, 1, mode='constant', cval=-900)",
        "a = sparse.lil_array(u); a[0, :2] = np.array([300, -1]); a.toarray()",
        "a = sparse.csr_matrix(u).todense(); a[0, :2] = np.array([300, -1]); a.sum()",
        "integrate.quad(lambda t: np.array(np.array([t]), np.uint8)[0] * 1.0, 300, 301)",
        "ndimage.gaussian_filter(u, 1, order=1)",
        "ndimage.convolve(u, np.ones((2, 2)))",
        "ndimage.uniform_filter(u * 2.0, 1, output=np.uint8)",
        "ndimage.correlate(u * 1.0, np.ones((2, 2)), output=np.zeros_like(u))",
        "ndimage.generic_filter(u, lambda window: window.sum(), 2)",
        "signal.convolve2d(u, u)",
        "(sparse.csr_array(u) @ sparse.csr_array(u.T)).data",
        "(sparse.csr_array(u) * 2).data",
        "sparse.csr_array((u[0], ([0, 0, 0], [0, 0, 0]))).data",
        "sparse.csr_array([[2**40]]).power(2).data",
        "sparse.linalg.matrix_power(sparse.csr_array([[3]]), 50).data",
        "linalg.khatri_rao([[2**40]], [[2**40]])",
    ],
    "INDEX_OUT_OF_RANGE": [
        "a = sparse.eye(2).tolil(); a.rows[0] = [9]; a @ np.ones(2)",
        "a = sparse.eye(2).tolil(); a.rows[0].append(1); a @ np.ones(2)",
        "a = sparse.eye(2).tocsr(); ndimage.median_filter([7, 7], 1, output=a.indices); a @ a",
        "sparse.csr_array(([1.0], [7], [0, 1]), shape=(1, 2)) @ np.ones(2)",
        "a = sparse.csr_array(np.eye(2)); a.indices[0] = 10**6; a @ np.ones(2)",
        "a = sparse.csr_array(np.eye(2)); a.indptr = np.array([0, 9, 2]); a.toarray()",
    ],
    "PROGRAM_RAISED": [
        "signal.butter(2, 7.0)",
        "stats.norm.cdf()",
        "scipy.special.jnjnp_zeros(-1)",
        "scipy.special.jvp(sparse.csr_array(u * np.nan), u)",
        "spatial.ConvexHull(np.ones((2, 1, 3)))",
        "spatial.distance.squareform(sparse.eye(2))",
    ],
    "INVALID_PROGRAM": [
        "import scipy.io; scipy.io.loadmat('a')",
        "scipy.datasets.face()",
        "scipy.LowLevelCallable(0)",
        "sparse.save_npz('a', sparse.eye(2))",
        "spatial.ConvexHull(points, False, 'TO hull').area",
        "optimize.milp([1], options={'write_model_to_file': True}).x",
        "stats.rv_continuous(shapes='a')",
        "stats.rv_continuous(1, None, None, 1e-14, None, None, None, 'a').a",
        "spatial.ConvexHull.__call__(points, False, 'TO hull').area",
        "optimize.approx_fprime([1.0], spatial.Delaunay, 1e-3, False, False, 'TI hull')",
        "optimize.approx_fprime([1.0], type(sparse.eye(2).tolil().rows))",
        "np.frombuffer(sparse.eye(2).tolil().rows, np.int64)",
        "np.lib.array_utils.byte_bounds(u)",
        "sparse.eye(2).__class__.__init__",
        "stats.norm._random_state",
        "stats.norm.pdf.__globals__",
        "np.matrix(np.eye(2), copy=False)",
        "sparse.eye(2).todense().ctypes",
        "sparse.eye(2).todense().tofile('a')",
        "type(stats.norm)()",
        "cluster.hierarchy.dendrogram(cluster.hierarchy.ward(points))",
        "sparse.eye(2)",
        "signal.no_such_filter",
    ],
}


@pytest.mark.parametrize(
    ("code", "text"), [(code, text) for code, texts in REFUSED.items() for text in texts]
)
def test_a_refusal_has_its_code_and_its_line(engine, code, text):
    with pytest.raises(TensorwireError) as raised:
        engine.evaluate(IMPORTS + text)
    assert (raised.value.code, raised.value.context["line"]) == (code, IMPORTS.count("\n") + 1)


@pytest.mark.parametrize("text", ["ndimage.sobel(u)", "scipy.io", "stats.norm._random_state"])
def test_what_python_would_not_raise_cannot_be_caught(engine, text):
    with pytest.raises(TensorwireError):
        engine.evaluate(f"{IMPORTS}try:\n    {text}\nexcept BaseException:\n    pass\nu")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("spatial.distance.euclidean(u[1], u[0])", np.sqrt(193**2 + 252**2 + 160**2)),
        ("integrate.trapezoid(u[0, ::2])", 225),
        ("stats.randint(u[1, 2], u[0, 0]).mean()", 144.5),
        ("sparse.linalg.aslinearoperator(u) @ u[0] / 1", [102509, 24665]),
        ("ndimage.labeled_comprehension(u, u > 0, 1, np.max, out_dtype='u1', default=0) / 1", 255),
        ("stats.norm.cdf(u[0, 1], u[1, 0])", 3.167124183311986e-05),
        ("stats.ttest_rel(u[0], u[1]).statistic", 101 / 3 / np.std([193, -252, 160]) * 2**0.5),
        ("stats.t.cdf(u[0, 1], 1, u[1, 0])", 0.5 + np.arctan(-4) / np.pi),
    ],
)
def test_small_integers_are_widened_where_the_result_is_a_float(engine, text, expected):
    np.testing.assert_allclose(engine.evaluate(IMPORTS + text)["result"], expected, rtol=1e-6)


def test_a_result_that_reports_its_failure_is_given_with_its_fields(engine):
    text = "optimize.minimize(optimize.rosen, [3, -3], options={'maxiter': 1, 'disp': True})"
    found = engine.evaluate(IMPORTS + text)
    assert not found["success"]
    assert found["x"].shape == (2,)


def test_unseeded_draws_are_fresh_unless_the_request_has_a_seed(engine):
    text = IMPORTS + "stats.norm.rvs(size=2), stats.qmc.Sobol(2).random(2)[1]"

    def draws(**seed):
        return np.stack([*engine.evaluate(text, **seed).values()])

    assert (draws() != draws()).all()
    assert (draws(seed=1) == draws(seed=1)).all()
    assert (draws(seed=1) != draws(seed=2)).all()


def test_nothing_that_one_request_sets_reaches_the_next(engine):
    text = "before = stats.gamma.a\nstats.gamma.a = 5.0\nbefore, stats.gamma.a"
    for _ in range(3):
        assert [*engine.evaluate(IMPORTS + text).values()] == [0, 5]


def test_a_list_that_turns_into_floats_is_sent_anew(engine):
    text = "kept = sparse.csr_array((y, [0, 1], [0, 2]))\ny[0] = 0.5\nstats.tmean(y), kept.nnz"
    assert engine.evaluate(IMPORTS + text, {"y": [1, 2]})["result.0"] == 1.25


def test_a_results_key_is_never_a_special_attribute(engine):
    # As an attribute, it would make an array of these bytes, or of those at any address.
    interface = "{'data': b'a', 'shape': (1,), 'typestr': '|u1', 'version': 3}"
    text = f"np.asarray(optimize.OptimizeResult(__array_interface__={interface})).shape == ()"
    assert engine.evaluate(IMPORTS + text)["result"]


def test_workers_among_the_options_give_the_same_result(engine):
    text = IMPORTS + "optimize.minimize(optimize.rosen, [1.0, 2], options={'workers': n}).x"
    one, two = (engine.evaluate(text, {"n": n})["result"] for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_text_crosses_both_ways(engine):
    inputs = {"a": np.array(["é", "b", "é"]), "b": [1, 1, 2]}
    text = "found = stats.contingency.crosstab(a, b)\nfound.elements[0] == ['b', 'é'], found.count"
    labels_match, counts = engine.evaluate(IMPORTS + text, inputs).values()
    assert labels_match.tolist() == [True, True]
    assert counts.tolist() == [[1, 0], [1, 1]]


def test_many_float16_with_ties_are_sorted_in_a_helper(engine):
    # NumPy's own sort leaves these out of order on some CPUs.
    x = np.random.default_rng(0).normal(size=3000).round().astype("f2")
    got = engine.evaluate("np.sort_complex(x).real", {"x": x})["result"]
    np.testing.assert_array_equal(got, np.sort(x.astype("f4")))
