"""The quick calls of SciPy need no helper, and give the very bits that one would."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.engine.pooled_job import PooledJob
from tensorwire.errors import TensorwireError
from tests.frontend.oracle import in_numpy
from tests.support import assert_same_bits

IMPORTS = "from scipy import fft, integrate, ndimage, signal, stats\n"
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
]
NOT_QUICK = [
    "fft.fft(x, 64)",
    "ndimage.gaussian_filter(x, 1e5)",
    "ndimage.binary_dilation(m > 1, iterations=0)",
    "ndimage.uniform_filter(x, 3, x)",
    "integrate.trapezoid(m, m[0])",
    "signal.find_peaks(x, prominence=1)[0]",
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


def test_the_helper_words_the_error_of_a_quick_call(engine):
    with pytest.raises(TensorwireError, match=r"PROGRAM_RAISED.*sosfiltfilt raised ValueError"):
        engine.evaluate(IMPORTS + "signal.sosfiltfilt(sos, x[:3])", INPUTS)
