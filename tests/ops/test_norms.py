"""Norms against NumPy, and against long decimals where powers leave float64's range."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import float_info, real_dtype
from tensorwire.ops.promotion.rules import float_result
from tests.support import any_dtype, generators, random_values, refused, shapes

quick = settings(max_examples=60)
TOP = np.finfo(float).max
ORDERS = [0, 1, 2, 3, 0.5, -0.5, -1, -2.5, 40, np.inf, -np.inf]


def draw(random, shape, dtype):
    if dtype.kind != "c":
        return random_values(random, shape, dtype)
    return np.asarray(random.normal(size=shape) + 1j * random.normal(size=shape)).astype(dtype)


def assert_as_numpy(engine, op, x, **fields):
    dtype = float_result(real_dtype(x.dtype))
    options = {"axis" if name == "axes" else name: value for name, value in fields.items()}
    try:
        with np.errstate(all="ignore"):
            wide = x.astype(complex if x.dtype.kind == "c" else float)
            expected = np.asarray(getattr(np.linalg, op)(wide, **options))
    except ValueError:
        with refused("SHAPE_MISMATCH", op):
            engine.run(op, x=x, **fields)
        return
    info = float_info(dtype)
    if (np.isfinite(expected) & (expected > float(info.max))).any():
        with refused("NUMERIC_OVERFLOW"):
            engine.run(op, x=x, **fields)
        return
    got = engine.run(op, x=x, **fields)
    assert (got.dtype, got.shape) == (dtype, expected.shape)
    least = 1e-13 if fields["ord"] == -2 else float(info.smallest_subnormal)
    np.testing.assert_allclose(got.astype(float), expected, max(float(info.eps), 1e-12), least)


@quick
@given(shapes(max_rank=3, most=150_000), any_dtype, st.sampled_from(ORDERS), generators)
def test_vector_norms(engine, shape, dtype, order, random):
    axes = tuple(axis for axis in range(len(shape)) if random.random() < 0.5) or None
    x, keepdims = draw(random, shape, dtype), bool(random.integers(2))
    assert_as_numpy(engine, "vector_norm", x, ord=order, axes=axes, keepdims=keepdims)


@pytest.mark.parametrize("order", ["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf])
def test_matrix_norms(engine, order):
    random = np.random.default_rng(5)
    for shape in [(5, 7), (2, 3, 6, 5), (0, 2, 2), (0, 3), (2, 3, 0)]:
        for dtype in map(np.dtype, ["i1", "f2", "f8", "c8"]):
            x = draw(random, shape, dtype)
            assert_as_numpy(engine, "matrix_norm", x, ord=order, keepdims=len(shape) > 2)


@pytest.mark.parametrize("order", ORDERS)
def test_special_values(engine, order):
    x = np.array([[0, 0], [0, 2], [np.inf, 2], [np.inf, -np.inf], [np.nan, 1], [np.inf, 0]])
    assert_as_numpy(engine, "vector_norm", x, ord=order, axes=(1,))


@pytest.mark.parametrize("order", [2, 3, 1000, 0.5, 0.002, -0.002, -1, -7])
def test_powers_neither_overflow_nor_underflow(engine, order):
    rows = [
        [1e300, 2e300],
        [1e-300, 3e-300],
        [1e-300, 1e150],
        [1e-310] * 9,
        [1.5e308 + 1.5e308j] * 2,
    ]
    for row in rows:
        sizes = [(Decimal(value.real) ** 2 + Decimal(value.imag) ** 2).sqrt() for value in row]
        exact = float(sum(size ** Decimal(order) for size in sizes) ** (1 / Decimal(order)))
        if exact > TOP:
            with refused("NUMERIC_OVERFLOW"):
                engine.run("vector_norm", x=np.array(row), ord=order)
        else:
            got = engine.run("vector_norm", x=np.array(row), ord=order)
            np.testing.assert_allclose(got, exact, 1e-12, 5e-324)


def test_the_least_integer_has_a_size(engine):
    x = np.array([[-(2**63), -(2**63)]])
    assert (
        engine.run("vector_norm", x=x, ord=1)
        == engine.run("matrix_norm", x=x, ord="inf")
        == 2.0**64
    )


def test_only_the_matrix_norm_itself_must_fit(engine):
    x = np.array([[TOP, 2.0**1020], [TOP, -(2.0**1020)]])
    assert engine.run("matrix_norm", x=x, ord=-1) == 2.0**1021
    np.testing.assert_allclose(engine.run("matrix_norm", x=x, ord=-2), 2**0.5 * 2.0**1020, 1e-13)
    for order in ("fro", "nuc", 1, 2, "Infinity", "-inf"):
        with refused("NUMERIC_OVERFLOW", index=[1]):
            engine.run("matrix_norm", x=np.stack([np.eye(2), x]), ord=order)
    x[0, 1] = np.inf
    assert engine.run("matrix_norm", x=x, ord=1) == np.inf
    with refused("NUMERIC_OVERFLOW"):
        engine.run("matrix_norm", x=x, ord=-1)
    with refused("NON_FINITE_INPUT"):
        engine.run("matrix_norm", x=x, ord=2)


@pytest.mark.parametrize(
    ("op", "order"), [("vector_norm", "NaN"), ("matrix_norm", 3), ("matrix_norm", 1.0000001)]
)
def test_unknown_orders(engine, op, order):
    with refused("INVALID_REQUEST", "ord"):
        engine.run(op, x=np.eye(2), ord=order)
