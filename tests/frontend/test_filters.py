"""The filters that run in process, against the libraries' own."""

import itertools
from unittest import mock

import numpy as np
import pytest
from scipy import ndimage, signal

from tensorwire.cpu.codegen.native import processor
from tensorwire.frontend.libraries.link import Link
from tests.frontend.speeds import evaluate

_IMPORTS = "from scipy import ndimage, signal\n"
_RNG = np.random.default_rng(0)
# Each is longer than a tile.
_SHAPES = {"x": 1100, "k": 4, "k5": 5, "im": (35, 520), "w": (4, 7), "w2": (1, 2), "tiny": (2, 3)}
_MODES = ("full", "same", "valid")
_NAMES = ("convolve", "correlate")
_OF_NDIMAGE = ("reflect", "mirror", "nearest", "wrap", "constant")
TO_ROUNDING = [
    *(
        f"{module}.{name}({operands}, '{mode}')"
        for module, operands in [
            ("np", "x, k"),
            ("np", "x, k5"),
            ("np", "k, k"),
            ("signal", "x, k"),
            ("signal", "im, w"),
        ]
        for name, mode in itertools.product(_NAMES, _MODES)
    ),
    *(
        f"signal.{name}2d(im, w, '{mode}', '{boundary}', 0.5)"
        for name, mode, boundary in itertools.product(_NAMES, _MODES, ("fill", "symm", "wrap"))
    ),
    "signal.lfilter([0.5, 0.25, 2], 2, x)",
    "signal.lfilter([1.0, 2], [4], im)",
]
TO_THE_BIT = [
    *(
        f"ndimage.{name}({operands}, mode='{mode}', cval=2)"
        for operands in ("im, w", "x, k", "tiny, w2")
        for name, mode in itertools.product(_NAMES, _OF_NDIMAGE)
    ),
    *(
        f"ndimage.gaussian_filter({operand}, 1.7, mode='{mode}', cval=2)"
        for operand, mode in itertools.product(("im", "x", "tiny"), _OF_NDIMAGE)
    ),
    "signal.lfilter([0.3], [2, -1], x)",
    "signal.lfilter([0.1, 0.2, 0.1], [1.5, -0.9, 0.3], im)",
    "signal.lfilter(k5, [1, 0.5], np.tile(x, 99))",
]


def inputs_in(dtype):
    return {name: _RNG.normal(size=shape).astype(dtype) for name, shape in _SHAPES.items()}


def pairs(engine, calls, inputs):
    with mock.patch.object(Link, "request", side_effect=AssertionError("a helper was asked")):
        results = evaluate(engine, f"{_IMPORTS}{', '.join(calls)},", inputs).values()
    names = {"np": np, "ndimage": ndimage, "signal": signal, **inputs}
    return [(call, ours, eval(call, names)) for call, ours in zip(calls, results, strict=True)]


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-13), ("f4", 1e-5)])
def test_they_give_what_the_libraries_give(engine, dtype, tolerance):
    for call, ours, theirs in pairs(engine, TO_ROUNDING + TO_THE_BIT, inputs_in(dtype)):
        # Another processor's SciPy may fuse its products with its sums.
        is_exact = call in TO_THE_BIT and processor().is_x86
        np.testing.assert_allclose(
            ours, theirs, 0, 0 if is_exact else tolerance, err_msg=call, strict=True
        )


def test_nan_and_infinity_spread_as_far_as_in_the_libraries(engine):
    inputs = inputs_in("f8")
    inputs["k"][0], inputs["im"][9, 9], inputs["w"][1, 2] = np.inf, np.nan, 0
    calls = ["np.convolve(x, k)", "ndimage.correlate(im, w)", "signal.convolve2d(im, w)"]
    for call, ours, theirs in pairs(engine, calls, inputs):
        np.testing.assert_allclose(ours, theirs, 0, 1e-13, err_msg=call)


def test_other_calls_are_left_to_the_libraries(engine):
    inputs = {"k": np.array([1.0, 2, 3]), "n": np.array([1, 2])}
    calls = "np.convolve(n, n), np.correlate(n, k, 'full'), ndimage.gaussian_filter(k, 1, order=1)"
    expected = eval(calls, {"np": np, "ndimage": ndimage, **inputs})
    for ours, theirs in zip(
        engine.evaluate(_IMPORTS + calls, inputs).values(), expected, strict=True
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)
