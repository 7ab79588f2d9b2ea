"""The quick calls of NumPy and SciPy need no helper, and give the very bits that one would."""

import inspect
import warnings
from unittest import mock

import numpy as np
import pytest

from tensorwire.engine.pooled_job import PooledJob
from tensorwire.errors import TensorwireError
from tensorwire.frontend.libraries import formulas
from tests.frontend.oracle import in_numpy
from tests.support import assert_same_bits, refused

IMPORTS = "from scipy import fft, integrate, linalg, ndimage, optimize, signal, stats\n"
IMPORTS += "from scipy import spatial, special\nimport math\n"
_RNG = np.random.default_rng(2)
INPUTS = {
    "x": _RNG.normal(size=50),
    "m": _RNG.normal(size=(9, 7)).astype("f4"),
    "u": _RNG.integers(0, 256, (9, 7), np.uint8),
    "sos": np.array([[0.2, 0.4, 0.2, 1, -0.4, 0.2]]),
}
QUICK = [
    "fft.dct(m, 3, norm='ortho'), fft.rfft(x), fft.fftn(m.T, axes=(1, 0))",
    "integrate.cumulative_trapezoid(x, x**2, initial=0), integrate.simpson(m, dx=0.5, axis=0)",
    "ndimage.gaussian_filter(u, (1, 2)), ndimage.gaussian_filter1d(x, 2.0, order=1)",
    "ndimage.maximum_filter(u, 3), ndimage.sobel(m, 0), ndimage.binary_opening(m > 0)",
    "ndimage.label(m > 0, np.ones((3, 3)))",
    "signal.sosfiltfilt(sos, x), signal.find_peaks(x, height=0, distance=3)[1]['peak_heights']",
    "stats.norm.cdf(0.3), stats.lognorm.pdf(x, 0.5, scale=2), stats.norm.ppf([0.1, 0.5], 1)",
    "signal.filtfilt(*signal.butter(3, 0.2), x), signal.savgol_filter(x, 7, 2, deriv=1)",
    "signal.argrelmax(x, order=2)[0], spatial.distance.cdist(m, m[:2], 'cityblock')",
    "signal.welch(x, 2.0, nperseg=16)",
    "ndimage.center_of_mass(m)[1], ndimage.mean(m, u % 3, [0, 2]), special.softmax(m, axis=1)",
    "stats.zscore(m, ddof=1), stats.skew(x), stats.entropy(x * x, base=2), special.logsumexp(x)",
    "fft.fftshift(m), fft.ifftshift(x[1:]), fft.rfftfreq(8, d=0.5), linalg.toeplitz(x, x[:3])",
    "optimize.curve_fit(lambda t, a, b: a * np.exp(-t / 2) + b, x, np.abs(x), maxfev=99)",
    "def f(t, k):\n u = math.sin(k * t); return 1 / 3 - u**2\noptimize.brentq(f, 0, 1, (1.5,))",
    "integrate.quad(lambda t: np.exp(-abs(t)), -np.inf, 1)",
    "np.geomspace(1, 9, 5), np.kaiser(9, 5), np.blackman(8)",
    "np.polyfit(range(50), x, 2), np.roots([1, 0, 2]), np.bartlett(5)",
]
NOT_QUICK = [
    "fft.fft(x, 64)",
    "np.polyfit(np.arange(9000), np.resize(x, 9000), 1).round(6)",
    "np.geomspace(1, x[:3] ** 2, 4)",
    "ndimage.gaussian_filter(x, 1e5)",
    "ndimage.binary_dilation(m > 1, iterations=0)",
    "ndimage.uniform_filter(x, 3, x)",
    "integrate.trapezoid(m, m[0])",
    "signal.find_peaks(x, prominence=1)[0]",
    "stats.skew(np.where(m > 1, np.nan, m))",
    "signal.savgol_filter(m, 5, 2)",
    # A pivot may be mere rounding, and only SciPy can say whether its own is 0.
    "a = np.eye(100)\na[60, 60] = 1e-15\nlinalg.lu_factor(a)",
    # It gives back its argument.
    "c = x + 0\ny = fft.fftn(c, axes=())\ny[0] = 7\nc",
    # With integers, any of these could take any time.
    "signal.savgol_filter(x, 5, 2, deriv=20, delta=3)",
    "integrate.quad(lambda t: t * 2**3, 0, 1)",
    "integrate.quad(lambda t, n: t * n**n, 0, 1, (2,))",
    "integrate.quad(lambda t: math.floor(t) ** 2, 0, 1)",
    "def f(t):\n n = 2; return t * n**n\nintegrate.quad(f, 0, 1)",
    "optimize.curve_fit(lambda t, a: a * t * x, x, np.abs(x))",
]


def _helpers_for(engine, text):
    start = PooledJob.start_helper
    with mock.patch.object(PooledJob, "start_helper", autospec=True, side_effect=start) as spy:
        got = engine.evaluate(IMPORTS + text, INPUTS)
    for ours, theirs in zip(got.values(), in_numpy(IMPORTS + text, INPUTS), strict=True):
        assert_same_bits(ours, np.asarray(theirs, order="C"))
    return spy.call_count


@pytest.mark.parametrize("text", QUICK)
def test_a_quick_call_needs_no_helper(engine, text):
    assert _helpers_for(engine, text) == 0


@pytest.mark.parametrize("text", NOT_QUICK)
def test_any_other_is_left_to_the_helper(engine, text):
    assert _helpers_for(engine, text) == 1


def test_a_quick_calls_warning_is_the_programs_and_spares_the_hosts(engine):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with pytest.raises(TensorwireError, match="NOT_CONVERGED"):
            engine.evaluate(IMPORTS + "integrate.quad(lambda t: 1 / t, 0, 1)")
        warnings.warn("The host's own.", stacklevel=1)
    assert [str(each.message) for each in caught] == ["The host's own."]


def test_a_solver_in_process_stops_at_the_deadline(engine):
    def check(job):
        if inspect.stack(0)[1].filename == formulas.__file__:
            raise TensorwireError("DEADLINE_EXCEEDED", "It is time.")

    with (
        mock.patch.object(PooledJob, "check", check),
        pytest.raises(TensorwireError, match="DEADLINE_EXCEEDED"),
    ):
        engine.evaluate(IMPORTS + "optimize.curve_fit(lambda t, a: a * t, x, x)", INPUTS)


def test_a_long_transform_is_our_own(engine):
    x = _RNG.normal(size=70_000).astype("f4")
    ours, numpys = engine.evaluate(IMPORTS + "fft.rfft(x), np.fft.rfft(x)", {"x": x}).values()
    assert_same_bits(ours, numpys)


def test_a_large_result_in_fortran_order_keeps_its_elements(engine):
    text = "from scipy import linalg\nlinalg.lu_factor(a)[0]"
    inputs = {"a": _RNG.normal(size=(100, 400))}
    (got,) = engine.evaluate(text, inputs).values()
    np.testing.assert_allclose(got, *in_numpy(text, inputs), atol=1e-9)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "text",
    [
        "linalg.lu_factor(a[::-1])",
        "f = linalg.lu_factor(a[::-1])\nlinalg.lu_solve(f, b), linalg.lu_solve(f, b[:, 0])",
        "linalg.solve_triangular(a, b), linalg.solve_triangular(a.T, b[:, :1], lower=True)",
        "linalg.solve_triangular(a, b[:, 0], 'T')",
        "linalg.solve_triangular(a / 99, b, 1, True, True)",
        "linalg.norm(a), linalg.norm(a.ravel()), linalg.norm(a, axis=-1, keepdims=True)",
    ],
)
def test_large_linear_algebra_is_our_own(engine, text, dtype):
    random = np.random.default_rng(3)
    a, b = random.normal(size=(101, 101)) + 40 * np.eye(101), random.normal(size=(101, 70))
    inputs = {"a": a.astype(dtype), "b": b.astype(dtype)}
    with mock.patch.object(PooledJob, "start_helper", side_effect=AssertionError):
        got = engine.evaluate(IMPORTS + text, inputs)
    tolerance = 50 * np.finfo(dtype).eps
    for ours, theirs in zip(got.values(), in_numpy(IMPORTS + text, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("call", ["lu_factor(a)", "norm(a)", "solve_triangular(a, a[0])"])
def test_scipy_refuses_large_matrices_that_are_not_finite(engine, call):
    a = np.eye(100)
    a[99, 0] = np.inf
    with pytest.raises(TensorwireError, match="infs or NaNs"):
        engine.evaluate(f"{IMPORTS}linalg.{call}", {"a": a})


def test_the_helper_words_the_error_of_a_quick_call(engine):
    with pytest.raises(TensorwireError, match=r"PROGRAM_RAISED.*sosfiltfilt raised ValueError"):
        engine.evaluate(IMPORTS + "signal.sosfiltfilt(sos, x[:3])", INPUTS)


@pytest.mark.parametrize("points", ["x * 1e-100, x", "x * 1e100, x", "x * 0, x", "x, x / 0"])
def test_a_fit_on_which_lapack_may_never_return_is_left_to_a_helper(engine, monkeypatch, points):
    monkeypatch.setattr(np, "polyfit", lambda *_: pytest.fail("Nothing could interrupt it."))
    too_late = TensorwireError("DEADLINE_EXCEEDED", "Too late.")
    monkeypatch.setattr(PooledJob, "start_helper", mock.Mock(side_effect=too_late))
    with refused("DEADLINE_EXCEEDED"):
        engine.evaluate(f"np.polyfit({points}, 2)", {"x": np.arange(1.0, 4)})
