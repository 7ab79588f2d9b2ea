"""Functions are within 4 units in the last place of mpmath's value, in the tails too."""

import math

import mpmath
import numpy as np
import pytest

from tests.support import random_bits

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
EVERYWHERE, POSITIVE, UNIT = (-math.inf, math.inf), (0, math.inf), (-1, 1)
# Each function, and where its value is real.
FUNCTIONS = {
    "exp": (mpmath.exp, (-800, 800)),
    "exp2": (lambda x: 2**x, (-1100, 1100)),
    "expm1": (mpmath.expm1, (-800, 800)),
    "log": (mpmath.log, POSITIVE),
    "log2": (lambda x: mpmath.log(x, 2), POSITIVE),
    "log10": (mpmath.log10, POSITIVE),
    "log1p": (mpmath.log1p, (-1, math.inf)),
    "sigmoid": (lambda x: 1 / (1 + mpmath.exp(-x)), (-800, 800)),
    "erf": (mpmath.erf, (-30, 30)),
    "cbrt": (mpmath.cbrt, POSITIVE),
    "sin": (mpmath.sin, EVERYWHERE),
    "cos": (mpmath.cos, EVERYWHERE),
    "tan": (mpmath.tan, EVERYWHERE),
    "asin": (mpmath.asin, UNIT),
    "acos": (mpmath.acos, UNIT),
    "atan": (mpmath.atan, EVERYWHERE),
    "sinh": (mpmath.sinh, (-800, 800)),
    "cosh": (mpmath.cosh, (-800, 800)),
    "tanh": (mpmath.tanh, (-800, 800)),
    "asinh": (mpmath.asinh, EVERYWHERE),
    "acosh": (mpmath.acosh, (1, math.inf)),
    "atanh": (mpmath.atanh, UNIT),
}
PAIRS = {
    "atan2": mpmath.atan2,
    "hypot": mpmath.hypot,
    "pow": lambda a, b: abs(a) ** b,
    # With the greater operand made positive, since the sum cancels where it is near 1.
    "logaddexp": lambda a, b: max(abs(a), b) + mpmath.log1p(mpmath.exp(-abs(abs(a) - b))),
}


def hard_inputs(dtype):
    random, info = np.random.default_rng(2), np.finfo(dtype)
    near_one = 1 + random.uniform(-1, 1, 40) * 2.0 ** -random.integers(1, info.nmant, 40)
    # Where exp overflows, becomes subnormal and vanishes, and where sin and cos are 0.
    ends = np.log([info.max, info.smallest_normal, info.smallest_subnormal], dtype="f8")
    turns = math.pi / 2 * np.round(2 ** random.uniform(0, 34, 60))
    parts = [random.uniform(-scale, scale, 60) for scale in (1, 6, 100, 750)]
    parts += [near_one, -near_one, turns, (ends[:, None] + random.uniform(-2, 2, 15)).ravel()]
    parts += [random_bits(random, (80,), dtype), info.smallest_subnormal * np.arange(1, 99, 31)]
    return np.concatenate(parts).astype(dtype)


def assert_within_4_ulp(got, exact, given):
    info = np.finfo(got.dtype)
    for result, value, operands in zip(got.tolist(), exact, given, strict=True):
        if abs(value) > float(info.max):
            assert abs(result) >= float(info.max), operands
            continue
        exponent = max(mpmath.frexp(value)[1] - 1, info.minexp) if value else info.minexp
        assert abs(result - value) <= mpmath.ldexp(4, exponent - info.nmant), operands


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", FUNCTIONS)
@mpmath.workprec(100)
def test_functions(engine, name, dtype):
    function, (low, high) = FUNCTIONS[name]
    x = hard_inputs(dtype)
    x = x[(low < x) & (x < high)]
    exact = [function(mpmath.mpf(each)) for each in x.tolist()]
    assert_within_4_ulp(engine.run(name, x=x), exact, x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", PAIRS)
@mpmath.workprec(100)
def test_functions_of_two(engine, name, dtype):
    a = hard_inputs(dtype)
    a = a[np.isfinite(a)]
    b = np.random.default_rng(3).permutation(a)
    if name in ("pow", "logaddexp"):
        a, b = abs(a), b.clip(-800, 800)
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    exact = [PAIRS[name](*map(mpmath.mpf, pair)) for pair in pairs]
    assert_within_4_ulp(engine.run(name, a=a, b=b), exact, pairs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@mpmath.workprec(400)
def test_softmax_and_its_logarithms_in_the_tails(engine, dtype):
    x = np.array([[0, -45, -math.inf], [0.1, -60.3, -80.7], [900.5, 870.1, 899], [3, 3, -9]], dtype)
    totals = [mpmath.log(sum(map(mpmath.exp, row))) for row in x.tolist()]
    assert_within_4_ulp(engine.run("logsumexp", x=x, axes=[1]), totals, x)
    logs = [each - total for row, total in zip(x.tolist(), totals, strict=True) for each in row]
    assert_within_4_ulp(engine.run("log_softmax", x=x).ravel(), logs, x.ravel())
    assert_within_4_ulp(engine.run("softmax", x=x).ravel(), map(mpmath.exp, logs), x.ravel())


def test_round_numbers_come_out_whole(engine):
    for dtype in ("f4", "f8"):
        exponents = np.arange(-3, 11).astype(dtype)
        assert engine.run("log2", x=2**exponents).tolist() == exponents.tolist()
        assert engine.run("log10", x=10 ** exponents[3:]).tolist() == exponents[3:].tolist()
        assert engine.run("pow", a=10, b=exponents[3:]).tolist() == [10**n for n in range(11)]
        for name in ("exp", "cos", "cosh"):
            assert engine.run(name, x=np.zeros((), dtype)) == 1
        for name in ("erf", "tanh", "sigmoid"):
            assert engine.run(name, x=np.array(50, dtype)) == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_power_or_root_that_is_a_float_is_exact(engine, dtype):
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    pairs = [(a, b) for a in range(-300, 301) for b in range(54) if abs(a) ** b < limit]
    bases, exponents = np.array(pairs, dtype).T
    assert engine.run("pow", a=bases, b=exponents).tolist() == [a**b for a, b in pairs]
    roots = np.arange(-255, 256).astype(dtype)
    assert engine.run("cbrt", x=roots * roots * roots).tolist() == roots.tolist()
    info = np.finfo(dtype)
    for shift in math.ceil((info.minexp - info.nmant) / 3), (info.maxexp - 1) // 3 - 8:
        extreme = np.ldexp(roots, shift)
        assert engine.run("cbrt", x=extreme * extreme * extreme).tolist() == extreme.tolist()
    assert engine.run("exp2", x=roots // 3).tolist() == [2.0**n for n in (roots // 3).tolist()]
    assert engine.run("hypot", a=3 * roots, b=4 * roots).tolist() == abs(5 * roots).tolist()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@mpmath.workprec(100)
def test_powers_whose_exponent_magnifies_the_logarithm(engine, dtype):
    random, widest = np.random.default_rng(4), math.log(np.finfo(dtype).max)
    a = random.uniform(0.6, 1.6, 300).astype(dtype)
    b = (random.uniform(-widest, widest, 300) / np.log(a)).astype(dtype)
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    assert_within_4_ulp(engine.run("pow", a=a, b=b), [mpmath.mpf(x) ** y for x, y in pairs], pairs)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_remainders_next_to_a_multiple_are_exact(engine, dtype):
    random = np.random.default_rng(5)
    b = random.standard_normal(3000).astype(dtype)
    multiples = (b * np.round(2 ** random.uniform(0, 60, 3000))).astype(dtype)
    for a in multiples, np.nextafter(multiples, 0), np.nextafter(multiples, np.inf):
        assert engine.run("fmod", a=a, b=b).tolist() == np.fmod(a, b).tolist()
