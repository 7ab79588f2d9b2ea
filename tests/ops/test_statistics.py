"""Running totals, counts, quantiles and interpolation, against NumPy and exact arithmetic."""

import itertools
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.casts import assign
from tensorwire.core.dtypes import BFLOAT16, REALS, is_complex, is_float
from tensorwire.engine import Engine
from tests.ops.hard_values import assert_same_values, extremes, hard_values, plain
from tests.support import (
    any_dtype,
    assert_same_bits,
    generators,
    integer_dtype,
    number_dtype,
    random_values,
    refused,
    shapes,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
fewer = settings(max_examples=50)
INF, NAN = np.inf, np.nan


def rounded_once(values, dtype):
    out = np.empty(np.shape(values), dtype)
    assign(out, np.asarray(values))
    return out


def check_running(engine, op, x, axis, initial=False):
    wide = "c16" if is_complex(x.dtype) else "f8" if is_float(x.dtype) else None
    expected = getattr(np, op)(x.astype(wide or x.dtype), axis=axis, include_initial=initial)
    got = engine.run(op, x=x, axis=axis, include_initial=initial)
    assert_same_values(got, rounded_once(expected, x.dtype if wide else expected.dtype))


@settings(max_examples=100)
@given(shapes(max_rank=4, most=5000), any_dtype, st.booleans(), generators)
def test_running_totals(engine, shape, dtype, initial, random):
    axis = int(random.integers(-len(shape), len(shape))) if shape else None
    check_running(engine, "cumulative_sum", random_values(random, shape, dtype, 1), axis, initial)
    check_running(engine, "cumulative_prod", random_values(random, shape, dtype, 1), axis, initial)


@pytest.mark.parametrize("shape", [(1, 280_000, 1), (2, 40, 4097), (1, 600, 513), (700, 100, 2)])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u8", "f2"])
def test_running_totals_carry_across_tiles(engine, shape, dtype):
    x = random_values(np.random.default_rng(0), shape, dtype)
    check_running(engine, "cumulative_sum", x, 1, initial=dtype != "f8")


@fewer
@given(integer_dtype, st.sampled_from(["sum", "prod"]), generators)
def test_running_integers_are_exact_or_refused(engine, dtype, kind, random):
    x = random.choice(np.append(extremes(dtype), np.array([2, 3], dtype)), random.integers(1, 6))
    exact = list(itertools.accumulate(x.tolist(), operator.add if kind == "sum" else operator.mul))
    limits = np.iinfo(dtype.kind + "8")
    lost = [i for i, total in enumerate(exact) if not limits.min <= total <= limits.max]
    if lost:
        with refused("NUMERIC_OVERFLOW", index=[lost[0] + 1]):
            engine.run(f"cumulative_{kind}", x=x, include_initial=True)
    else:
        assert engine.run(f"cumulative_{kind}", x=x).tolist() == exact


@pytest.mark.parametrize("lines", [1, 4, 21])
def test_an_overflow_is_seen_in_any_line_and_after_any_tile(engine, lines):
    for dtype, top in (("i8", 2**63 - 1), ("i8", -(2**63)), ("f4", 3e38), ("f8", -1.7e308)):
        for line in {0, lines - 1}:
            x = np.zeros((131_072 // lines + 1, lines), dtype)
            x[[0, -1], line] = top
            with refused("NUMERIC_OVERFLOW", index=[len(x) - 1, line]):
                engine.run("cumulative_sum", x=x, axis=0)


def test_running_floats_at_their_limits(engine):
    stalls = np.float32([2**25, 2, 2, 2, 2])
    assert engine.run("cumulative_sum", x=stalls)[-1] == 2**25 + 8
    for dtype in ("f2", "f4", "f8"):
        top = np.finfo(dtype).max
        for x in ([-0.0, -0.0, 0.0], [top, -top, top, INF, top, top, -INF], [1, NAN, top, top]):
            x = np.array(x, dtype)
            assert str(engine.run("cumulative_sum", x=x)) == str(np.cumsum(x))
        for op in ("cumulative_sum", "cumulative_prod"):
            with refused("NUMERIC_OVERFLOW", index=[1, 1]):
                engine.run(op, x=np.array([[0, top], [INF, top], [0, -top]], dtype), axis=0)
    with refused("INVALID_AXIS", "needs an axis"):
        engine.run("cumulative_sum", x=[[1]])


@fewer
@given(shapes(1, 1, 5000), integer_dtype, st.sampled_from([0, 5, 300]), generators)
def test_bincount(engine, shape, dtype, minlength, random):
    x = random.integers(0, random.integers(1, 128), shape, dtype)
    ids, weights = x.astype("i8"), random_values(random, shape, random.choice(REALS))
    assert_same_bits(
        engine.run("bincount", x=x, minlength=minlength), np.bincount(ids, None, minlength)
    )
    got = engine.run("bincount", x=x, weights=weights, minlength=minlength)
    expected = np.bincount(ids, weights.astype("f8"), minlength).astype("f8")
    assert_same_bits(got, expected)


def test_bincount_on_threads_and_its_refusals(engine):
    x = np.random.default_rng(0).integers(0, 1000, 600_000)
    assert_same_bits(engine.run("bincount", x=x), np.bincount(x))
    assert engine.run("bincount", x=[True, False, True]).tolist() == [1, 2]
    x[-1] = -1
    with refused("INVALID_TENSOR", index=[599_999]):
        engine.run("bincount", x=x)
    for vast in (2**40, 2**64 - 1):
        with refused("LIMIT_EXCEEDED"):
            engine.run("bincount", x=[vast])
    weights = [1e308, 1e308, -1e308, INF]
    assert engine.run("bincount", x=[0, 0, 0, 1], weights=weights).tolist() == [1e308, INF]
    with refused("NUMERIC_OVERFLOW", index=[1]):
        engine.run("bincount", x=[1, 1, 0, 0], weights=weights)
    with refused("SHAPE_MISMATCH", "weights"):
        engine.run("bincount", x=[1, 2], weights=[1])


def check_histogram(engine, x, bins, span=(None, None), **fields):
    counts, edges = np.histogram(plain(x), bins, None if None in span else span, **fields)
    got = engine.run("histogram", x=x, bins=bins, min=span[0], max=span[1], **fields)
    assert_same_values(got["edges"], edges)
    # NumPy rounds the bins' widths to the dtype of the edges.
    rounding = 4 * np.finfo(edges.dtype).eps if fields.get("density") else 0
    np.testing.assert_allclose(got["counts"], counts, rounding, strict=True)


@settings(max_examples=40)
@given(shapes(most=700), st.sampled_from(REALS), st.integers(1, 30), generators)
def test_equal_bins_are_numpys_even_on_their_edges(engine, shape, dtype, bins, random):
    x = random_values(random, shape, dtype)
    weights = random.integers(1, 9, shape).astype(random.choice(["i4", "f8"]))
    for span in ((None, None), (-0.7, 2.3), (1, 1)):
        edges = np.histogram_bin_edges(plain(x), bins, None if None in span else span)
        near = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9)])
        check_histogram(engine, near.clip(edges[0], edges[-1]), bins, span)
        check_histogram(engine, x, bins, span)
    check_histogram(engine, x, bins, (-2, 2), weights=weights, density=bool(bins % 2))


@fewer
@given(shapes(most=5000), number_dtype, generators)
def test_given_edges(engine, shape, dtype, random):
    x = hard_values(random, shape, dtype)
    edges = np.sort(plain(random.choice(extremes(dtype), 6)))
    edges = np.sort(np.append(edges[edges == edges], np.array([0, 2], edges.dtype)))
    check_histogram(engine, x, edges)
    check_histogram(engine, random_values(random, shape, dtype), [-1, 0.1, 2], density=True)


def test_histogram_leaves_out_or_refuses_what_has_no_bin(engine):
    x, weights = [NAN, INF, -5, 1, 2], np.int8([127, 127, 127, 3, 4])
    got = engine.run("histogram", x=x, bins=2, min=0, max=2, weights=weights)
    assert_same_bits(got["counts"], np.int8([0, 7]))
    for fields, code in (
        ({"x": x}, "NON_FINITE_INPUT"),
        ({"bins": 0}, "INVALID_TENSOR"),
        ({"bins": 2.5}, "INVALID_TENSOR"),
        ({"bins": 2**63}, "LIMIT_EXCEEDED"),
        ({"bins": [1, 0]}, "INVALID_TENSOR"),
        ({"bins": [0, NAN]}, "INVALID_TENSOR"),
        ({"bins": [1]}, "SHAPE_MISMATCH"),
        ({"bins": [0, 1], "min": 0, "max": 1}, "INVALID_REQUEST"),
        ({"min": 0}, "INVALID_REQUEST"),
        ({"min": 2, "max": 1}, "INVALID_REQUEST"),
        ({"min": 0, "max": INF}, "INVALID_REQUEST"),
        ({"x": [-1e308, 1e308]}, "INVALID_REQUEST"),
        ({"x": np.float16([1, 2]), "bins": 5000}, "INVALID_REQUEST"),
    ):
        with refused(code):
            engine.run("histogram", **{"x": [1, 2], "bins": 2} | fields)


@given(
    shapes(max_rank=4, most=5000, empty=False),
    st.sampled_from(REALS),
    st.sampled_from(["linear", "lower", "higher", "nearest", "midpoint"]),
    st.booleans(),
    generators,
)
def test_quantile_and_median(engine, shape, dtype, method, keepdims, random):
    x = random_values(random, shape, dtype, 100)
    if is_float(dtype) and random.random() < 0.3:
        x.flat[random.integers(x.size)] = NAN
    axes = random.permutation(x.ndim)[: random.integers(x.ndim + 1)].tolist() or None
    q = random.choice([0, 1, 0.5, 0.25, 0.1, random.random()], (2, 3)[: random.choice(3)])
    wide, fields = x.astype("f8"), {"x": x, "axes": axes, "keepdims": keepdims}
    floats = dtype if is_float(dtype) else np.dtype("f8")
    expected = np.median(wide, axes, keepdims=keepdims)
    assert_same_values(engine.run("median", **fields), rounded_once(expected, floats))
    got = engine.run("quantile", q=q, method=method, **fields)
    assert got.dtype == (floats if method in ("linear", "midpoint") else dtype)
    expected = np.quantile(wide, q, axes, method=method, keepdims=keepdims)
    expected = rounded_once(expected, got.dtype)
    np.testing.assert_allclose(got.astype("f8"), expected.astype("f8"), 0, 1e-13, strict=True)


def test_quantiles_where_numpy_goes_wrong(engine):
    assert engine.run("quantile", x=[2, 8, INF], q=[0.5, 0.6, 0.9, 1]).tolist() == [
        8,
        INF,
        INF,
        INF,
    ]
    assert engine.run("quantile", x=[-INF, 8, INF], q=0.5, method="midpoint") == 8
    assert engine.run("quantile", x=[-1.5e308, 1.5e308], q=0.25) == -0.75e308
    for x, median in (
        ([1.5e308, 1.5e308], 1.5e308),
        ([5e-324, 5e-324], 5e-324),
        ([-(2**63), 2**63 - 1], -0.5),
        ([2**64 - 1, 2**64 - 1], 2.0**64),
        (np.int8([-128, 127]), -0.5),
        (np.float16([65504, 65504]), 65504),
    ):
        assert engine.run("median", x=x) == median
    assert engine.run("quantile", x=[2**63 - 1, 1], q=1, method="lower").item() == 2**63 - 1


def test_quantiles_of_nothing_and_bad_fractions(engine):
    assert_same_values(
        engine.run("median", x=np.ones((0, 2), "f4"), axes=0), np.float32([NAN, NAN])
    )
    assert engine.run("median", x=np.ones((0, 2)), axes=1).shape == (0,)
    with refused("SHAPE_MISMATCH", "empty"):
        engine.run("quantile", x=np.int8([]), q=0.5, method="lower")
    for q in (50, -0.1, NAN):
        with refused("INVALID_TENSOR", "from 0 to 1"):
            engine.run("quantile", x=[1, 2], q=q)


@fewer
@given(shapes(most=5000), number_dtype, any_dtype, st.sampled_from([None, -7.5]), generators)
def test_interp(engine, shape, dtype, value_dtype, end, random):
    points = (random.integers(1, 20),)
    xp = np.sort(plain(random_values(random, points, dtype))).astype(dtype)
    fp = random_values(random, points, value_dtype)
    for x in (random.uniform(-4, 4, shape), hard_values(random, shape, BFLOAT16), xp):
        got = engine.run("interp", x=x, xp=xp, fp=fp, left=end, right=end and -end)
        expected = np.interp(plain(x), plain(xp), plain(fp), end, end and -end)
        np.testing.assert_allclose(got, expected, 0, 1e-14, strict=True)


def test_interp_where_a_slope_does_not_fit(engine):
    for x, xp, fp, expected in (
        (0.75, [0, 1], [-1.5e308, 1.5e308], 0.75e308),
        (0, [-1.5e308, 1.5e308], [0, 1], 0.5),
        (2.0**-901, [0, 2.0**-900], [0, 1e300], 0.5e300),
        (2.0**899, [0, 2.0**900], [0, 1e-300], 0.5e-300),
    ):
        assert engine.run("interp", x=x, xp=xp, fp=fp) == expected
    for xp in ([2, 1], [1, NAN]):
        with refused("INVALID_TENSOR", "rising order"):
            engine.run("interp", x=[], xp=xp, fp=[1, 2])


def test_the_thread_count_changes_no_bit(engine):
    x = np.random.default_rng(0).normal(size=(2, 150_000))
    with Engine(threads=1) as single:
        for op, fields in (
            ("cumulative_sum", {"x": x.reshape(500, 600), "axis": 0}),
            ("median", {"x": x}),
            ("bincount", {"x": (x[0] ** 2).astype("i4"), "weights": x[1]}),
        ):
            assert_same_bits(engine.run(op, **fields), single.run(op, **fields))
