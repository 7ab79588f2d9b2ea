"""Every row of the table, in every dtype that it takes, against NumPy and exact arithmetic."""

import itertools
import math
import operator

import numpy as np
import pytest
import scipy.special

from tensorwire.core.dtypes import COMPLEXES, FLOATS, INTEGERS, float_info, is_float
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.lowering import lower
from tensorwire.ops import OPS
from tensorwire.ops.elementwise.across_signs import CompareAcrossSigns
from tensorwire.ops.elementwise.table import COMPARISONS, ELEMENTWISE
from tests.support import assert_same_bits, random_bits, refused

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
NAMES = sorted([*ELEMENTWISE, "pow"])
NOT_NUMPYS = {"sigmoid": scipy.special.expit, "erf": scipy.special.erf}
WHOLE = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "fmod": lambda a, b: abs(a) % abs(b) * (1 if a > 0 else -1),
    "pow": lambda a, b: None if b < 0 or (abs(a) > 1 and b > 64) else a ** min(b, 64 + b % 2),
    "negative": operator.neg,
    "abs": abs,
    "square": lambda x: x * x,
}
# The others are within 4 units in the last place.
EXACT = {
    *WHOLE.keys() - {"pow", "floor_divide"},
    *("divide", "reciprocal", "sqrt", "ceil", "floor", "trunc", "round", "copysign", "sign"),
    *("maximum", "minimum", "fmax", "fmin", "positive", "conj", "real", "imag"),
}


def numpys(name):
    return NOT_NUMPYS.get(name) or getattr(np, name)


def taking(dtypes):
    return [name for name in NAMES if dtypes[0] in OPS[name].inputs[0].dtypes]


def every_pairing(name, values):
    fields = [each.name for each in OPS[name].inputs]
    return dict(zip(fields, np.meshgrid(*[values] * len(fields)), strict=True))


def special_floats(dtype):
    info = float_info(dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal, info.eps, 0.4, 0.5, 1, 1.5, 2, 2.5]
    sizes += [3, 10, 88, 100, 710, info.max, math.inf]
    return np.array([math.nan, *(sign * float(n) for n in sizes for sign in (1, -1))]).astype(dtype)


def edge_integers(dtype):
    low, high, root = np.iinfo(dtype).min, np.iinfo(dtype).max, math.isqrt(np.iinfo(dtype).max)
    values = {low, low + 1, -root - 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 63, 65, root, root + 1, high}
    return np.array([value for value in sorted(values) if value >= low], dtype)


@pytest.mark.parametrize("name", taking(FLOATS))
def test_special_floats(engine, name):
    for dtype in FLOATS:
        given = every_pairing(name, special_floats(dtype))
        got = engine.run(name, **given)
        if name == "nextafter":
            expected = np.nextafter(*given.values())
        else:
            expected = numpys(name)(*(each.astype("f8") for each in given.values()))
        if expected.dtype == bool:
            assert_same_bits(got, expected)
            continue
        assert got.dtype == dtype
        got, expected, info = (
            got.astype("f8"),
            expected.astype(dtype).astype("f8"),
            float_info(dtype),
        )
        if name in EXACT or name == "nextafter":
            np.testing.assert_array_equal(got, expected, f"{dtype}")
        else:
            # SciPy's sigmoid rounds subnormal results to 0.
            least = info.smallest_normal if name == "sigmoid" else 4 * info.smallest_subnormal
            np.testing.assert_allclose(got, expected, 4 * float(info.eps), float(least))
        # Which of two zeros is the greater depends on NumPy's build.
        if name not in ("maximum", "minimum", "fmax", "fmin", "nextafter"):
            assert (np.signbit(got) == np.signbit(expected))[~np.isnan(got)].all(), dtype


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_arithmetic_is_exact_or_refused(engine, dtype):
    limits, random = np.iinfo(dtype), np.random.default_rng(1)
    values = np.concatenate([edge_integers(dtype), random_bits(random, (6,), dtype)])
    for name, exact in WHOLE.items():
        given = {field: each.ravel() for field, each in every_pairing(name, values).items()}
        results, codes = [], []
        for operands in zip(*(each.tolist() for each in given.values()), strict=True):
            by_zero = name in ("floor_divide", "remainder", "fmod") and operands[1] == 0
            results.append(None if by_zero else exact(*operands))
            fits = results[-1] is not None and limits.min <= results[-1] <= limits.max
            codes.append("" if fits else "DIVISION_BY_ZERO" if by_zero else "NUMERIC_OVERFLOW")
        fits = np.array(codes) == ""
        got = engine.run(name, **{field: each[fits] for field, each in given.items()})
        assert_same_bits(got, np.array(list(itertools.compress(results, fits)), dtype))
        # Of those that are refused, the nearest to fitting.
        misses = [abs(result) if result else 0 for result in results]
        beyond = sorted(np.flatnonzero(~fits), key=misses.__getitem__)
        with_result = [at for at in beyond if results[at] is not None]
        for at in {*beyond[:2], *with_result[:4], *beyond[-1:]}:
            with refused(codes[at], index=[]):
                engine.run(name, **{field: each[at] for field, each in given.items()})


@pytest.mark.parametrize("name", sorted({*taking(INTEGERS)} - WHOLE.keys()))
def test_other_ops_on_integers(engine, name):
    for dtype in (each for each in OPS[name].inputs[0].dtypes if each.kind in "biu"):
        values = np.array([False, True]) if dtype.kind == "b" else edge_integers(dtype)
        given = every_pairing(name, values)
        got = engine.run(name, **given)
        if is_float(got.dtype):
            as_floats = {field: each.astype("f8") for field, each in given.items()}
            assert_same_bits(got, engine.run(name, **as_floats))
        else:
            assert_same_bits(got, numpys(name)(*given.values()))


@pytest.mark.parametrize("name", taking(COMPLEXES))
def test_complex_numbers(engine, name):
    for dtype in COMPLEXES:
        given = every_pairing(name, np.array([0.5 + 2j, -1.25, 3j, -0.25 - 0.125j], dtype))
        expected, got = numpys(name)(*given.values()), engine.run(name, **given)
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(got, expected, 32 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", taking(COMPLEXES))
def test_complex_infinities_zeros_and_nans_are_numpys(engine, name):
    parts = [0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan]
    given = every_pairing(name, np.array([complex(x, y) for x in parts for y in parts]))
    with np.errstate(all="ignore"):
        expected, got = numpys(name)(*given.values()), engine.run(name, **given)
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(got), part(expected), rtol=1e-15, atol=1e-15)
        # The sign of a zero decides the side of a branch cut.
        zeros = part(expected) == 0
        assert (np.signbit(part(got)) == np.signbit(part(expected)))[zeros].all()


def test_complex_quotients_of_every_size_are_right_to_rounding(engine):
    a, b, exponents = 1.25 - 0.5j, -0.75 + 1.5j, np.arange(-1070, 1023, 23)
    sizes = np.ldexp(1.0, exponents)
    got = engine.run("divide", a=a * sizes[:, None], b=b * sizes)
    for part in (np.real, np.imag):
        with np.errstate(all="ignore"):
            expected = np.ldexp(part(a / b), exponents[:, None] - exponents)
        np.testing.assert_allclose(part(got), expected, rtol=1e-15, atol=1e-323)


def test_complex_intermediates_neither_overflow_nor_cancel(engine):
    large = np.array([1e308 + 1e308j])
    assert engine.run("divide", a=large, b=large).tolist() == [1]
    z = np.array([1.4e154 + 0.55e154j])
    np.testing.assert_allclose(engine.run("square", x=z) / 4, (z / 2) ** 2, 1e-15)
    assert engine.run("log1p", x=np.array([1e-20 + 1e-30j])).tolist() == [1e-20 + 1e-30j]


@pytest.mark.parametrize("name", COMPARISONS)
def test_int64_and_uint64_compare_exactly(name):
    for a, b in itertools.permutations([edge_integers("i8"), edge_integers("u8")]):
        a, out = a[:, None], np.empty((len(a), len(b)), bool)
        specs = [TensorSpec(each.dtype, each.shape) for each in (a, b)]
        lower(CompareAcrossSigns(comparison=name), specs).fill(Job(), out, a, b)
        assert_same_bits(out, numpys(name)(a.astype(object), b.astype(object)))
