"""Functions that take a shorter way for their usual arguments give what the long way gives."""

from unittest import mock

import numpy as np
import pytest

from tensorwire.frontend.loops import Loops
from tensorwire.frontend.numpy.library.applying import NumberMapper
from tests.frontend.oracle import in_numpy
from tests.frontend.speeds import eagerly
from tests.ops.hard_values import hard_values
from tests.support import assert_same_bits, refused

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def _assert_as_numpy(engine, program, **inputs):
    got = engine.evaluate(program, inputs).values()
    for ours, theirs in zip(got, in_numpy(program, inputs), strict=True):
        assert_same_bits(ours, np.asarray(theirs))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "uint64", "float32", "float64"])
def test_a_small_median_has_the_bits_of_the_op(engine, dtype):
    random = np.random.default_rng(0)
    for length in [1, 2, 3, 4, 9, 10] * 3:
        usual = random.uniform(0, 99, length).astype(dtype)
        for x in (usual, hard_values(random, (length,), np.dtype(dtype))):
            with eagerly(engine):
                (got,) = engine.evaluate("np.median(x)", {"x": x}).values()
            assert_same_bits(got, engine.run("median", x=x.astype("i8") if dtype == "bool" else x))


@pytest.mark.parametrize("name", ["maximum", "minimum", "fmax", "fmin"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_extremes_at_repeated_positions(engine, name, dtype):
    random, program = np.random.default_rng(1), f"t = a.copy()\nnp.{name}.at(t, at, x)\nt"
    at, usual = random.integers(-50, 50, 300), random.normal(0, 9, 350).astype(dtype)
    zeros = random.choice([0.0, -0.0], 350).astype(dtype)
    for values in (usual, zeros, hard_values(random, (350,), np.dtype(dtype))):
        _assert_as_numpy(engine, program, a=values[:50], at=at, x=values[50:])


def test_sums_of_integers_are_refused_only_if_they_wrap(engine):
    x = np.full(8, 2**61)
    _assert_as_numpy(engine, "np.add.reduceat(x, [0, 3, 6]), np.subtract.reduce(x[:3])", x=x)
    for program in ("np.add.reduceat(x, [0, 1, 2])", "np.subtract.reduce(x)"):
        with refused("NUMERIC_OVERFLOW"):
            engine.evaluate(program, {"x": x})
    with refused("NUMERIC_OVERFLOW"):
        engine.evaluate("np.subtract.reduce(x)", {"x": np.uint8([1, 2])})


def test_a_large_gradient_has_numpys_bits(engine):
    m = np.random.default_rng(3).normal(size=(300, 500)).astype("f4")
    m[0, 1], m[-1, -1] = np.nan, np.inf
    got = engine.evaluate("np.gradient(m.ravel()), *np.gradient(m, 0.3)", {"m": m}).values()
    for ours, numpys in zip(got, (np.gradient(m.ravel()), *np.gradient(m, 0.3)), strict=True):
        np.testing.assert_array_equal(ours, numpys, strict=True)


def test_a_native_vectorized_function_fills_its_result_and_cuts_no_fraction(engine):
    program = "np.vectorize(lambda a: a // 2 if a < n else a / 2)(np.arange(66_000))"
    fill = mock.patch.object(NumberMapper, "fill", autospec=True, side_effect=NumberMapper.fill)
    with mock.patch.object(Loops, "at_once", True), fill as spy:
        _assert_as_numpy(engine, program, n=66_000)
        with refused("DTYPE_MISMATCH"):
            engine.evaluate(program, {"n": 65_999})
    assert spy.call_count >= 2


def test_a_native_vectorized_functions_none_is_nan(engine):
    program = "np.vectorize(lambda a: a / 2 if a < 65_990 else None, [float])(np.arange(66_000))"
    with mock.patch.object(Loops, "at_once", True):
        _assert_as_numpy(engine, program)


def test_a_vectorized_function_gets_pythons_own_numbers(engine):
    program = """
kinds = np.vectorize(lambda a, b: type(a) is float and type(b) is int)(x[:9], n[:9])
kinds, np.vectorize(lambda a, b: a * 0.1 if b * b > 2**48 else 0.0)(x, n)
"""
    random = np.random.default_rng(2)
    x, n = random.normal(size=70_000).astype("f4"), random.integers(0, 2**25, 70_000, np.int32)
    # NumPy makes one more call first, on its own scalars.
    n[0] = 1
    _assert_as_numpy(engine, program, x=x, n=n)
