import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorwire.core.dtypes import FLOATS, float_info, is_float
from tensorwire.engine import Engine
from tests.support import (
    assert_same_bits,
    generators,
    integer_dtype,
    number_dtype,
    random_bits,
    random_values,
    real_or_bool_dtype,
    refused,
    shapes,
)

full_shapes = shapes(most=400_000, empty=False)


def random_axes(random, rank):
    count = random.integers(0, rank + 1)
    return tuple(random.permutation(rank)[:count].tolist()) or None


def assert_close(got, expected, source):
    dtype = source if is_float(source) else np.dtype("f8")
    assert (got.dtype, got.shape) == (dtype, np.shape(expected))
    info = float_info(dtype)
    slack = 1e-9 + float(info.smallest_subnormal)
    np.testing.assert_allclose(
        got.astype("f8"), expected, max(float(info.eps), 1e-6 * (dtype == "f4")), slack
    )


@given(full_shapes, real_or_bool_dtype, st.booleans(), generators)
def test_against_numpy(engine, shape, dtype, keepdims, random):
    x, axes = random_values(random, shape, dtype), random_axes(random, len(shape))
    wide, options = x.astype("f8"), {"keepdims": keepdims}

    def run(op):
        return engine.run(op, x=x, axes=axes, **options)

    if is_float(dtype):
        assert_close(run("sum"), wide.sum(axes, **options), dtype)
    else:
        assert_same_bits(run("sum"), x.sum(axes, **options))
    assert_close(run("mean"), wide.mean(axes, **options), dtype)
    assert_same_bits(run("min"), wide.min(axes, **options).astype(dtype))
    assert_same_bits(run("max"), wide.max(axes, **options).astype(dtype))
    if dtype.kind != "b":
        assert_close(run("norm"), np.sqrt((wide * wide).sum(axes, **options)), dtype)


@given(shapes(min_rank=1, most=400_000, empty=False), number_dtype, st.booleans(), generators)
def test_along_an_axis(engine, shape, dtype, keepdims, random):
    x, axis = random_values(random, shape, dtype), int(random.integers(-len(shape), len(shape)))
    wide = x.astype("f8")
    got = engine.run("argmax", x=x, axis=axis, keepdims=keepdims)
    assert_same_bits(got, wide.argmax(axis, keepdims=keepdims))
    weights, lengths = np.exp(wide), np.linalg.norm(wide, axis=axis, keepdims=True)
    assert_close(
        engine.run("softmax", x=x, axis=axis), weights / weights.sum(axis, keepdims=True), dtype
    )
    assert_close(
        engine.run("normalize", x=x, axis=axis), wide / np.where(lengths, lengths, 1), dtype
    )


@given(shapes(most=40), integer_dtype, generators)
def test_integer_sums_are_exact_or_refused(engine, shape, dtype, random):
    x = np.asarray(random_bits(random, shape, dtype) >> int(random.integers(4)))
    axes, wide = random_axes(random, len(shape)), np.dtype(f"{dtype.kind}8")
    exact = np.array(x.astype(object).sum(axes), object)
    misfits = np.argwhere((exact < np.iinfo(wide).min) | (exact > np.iinfo(wide).max))
    if len(misfits):
        with refused("NUMERIC_OVERFLOW", index=misfits[0].tolist()):
            engine.run("sum", x=x, axes=axes)
    else:
        assert_same_bits(engine.run("sum", x=x, axes=axes), exact.astype(wide))


@pytest.mark.parametrize("dtype", FLOATS)
def test_large_and_tiny_values(engine, dtype):
    info = float_info(dtype)
    top, tiny = float(info.max), float(info.smallest_subnormal)

    def run(op, *values):
        return engine.run(op, x=np.array(values).astype(dtype)).astype("f8").tolist()

    assert run("mean", top, top) == run("sum", top, top, -top) == run("norm", top, 0) == top
    assert run("norm", 3 * tiny, 4 * tiny) == 5 * tiny
    assert run("softmax", top, top, -top, -math.inf) == [0.5, 0.5, 0, 0]
    assert run("normalize", *[top] * 4) == run("normalize", *[tiny] * 4) == [0.5] * 4
    assert run("sum", math.inf, 1) == run("norm", -math.inf, 1) == math.inf
    for op in ("sum", "norm"):
        with refused("NUMERIC_OVERFLOW"):
            run(op, top, top)


def test_softmax_tells_large_integers_apart(engine):
    got = engine.run("softmax", x=[2**62, 2**62 + 1, -(2**63)])
    np.testing.assert_allclose(got, [1 / (1 + math.e), 1 / (1 + 1 / math.e), 0])


def test_nan_wins_and_then_the_first(engine):
    x = np.zeros((3, 400_000), "f4")
    x[0, [200_000, 399_999]] = 1
    x[1, [5, 150_000, 390_000]] = [9, np.nan, np.nan]
    assert engine.run("argmax", x=x).tolist() == [200_000, 150_000, 0]
    np.testing.assert_array_equal(engine.run("max", x=x, axes=[1]), [1, np.nan, 0])


def test_empty_axes(engine):
    nothing = np.zeros((2, 0), "f4")
    assert engine.run("sum", x=nothing, axes=[1]).tolist() == [0, 0]
    assert np.isnan(engine.run("mean", x=nothing))
    assert engine.run("max", x=nothing, axes=[0]).shape == (0,)
    assert engine.run("softmax", x=nothing).shape == (2, 0)
    for op in ("min", "max", "argmax"):
        with refused("SHAPE_MISMATCH", axis=1):
            engine.run(op, x=nothing)
    for axes in ([], [0, 0], [2]):
        with refused("INVALID_AXIS"):
            engine.run("sum", x=nothing, axes=axes)


@pytest.mark.parametrize("axes", [None, [0], [1]])
def test_the_thread_count_does_not_show(engine, axes):
    x = np.random.default_rng(5).standard_normal((900, 1100))
    with Engine(threads=1) as single:
        assert_same_bits(single.run("sum", x=x, axes=axes), engine.run("sum", x=x, axes=axes))
