import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import FLOATS, INTEGERS, float_info, is_float
from tensorwire.engine import Engine
from tests.support import (
    assert_same_bits,
    float_dtype,
    generators,
    integer_dtype,
    number_dtype,
    random_bits,
    random_values,
    refused,
    shapes,
)

row_shapes = shapes(min_rank=1, max_rank=3, most=700_000)


def random_ids(random, rows, ordered):
    ids = random.integers(0, random.choice([1, 3, rows // 50 + 1, rows + 1]), rows)
    return np.sort(ids) if ordered else ids


def reference(function, x, ids, start):
    count = int(ids.max(initial=-1)) + 1
    totals = np.full((count, *x.shape[1:]), start, x.dtype)
    with np.errstate(invalid="ignore"):
        function.at(totals, ids, x)
    sizes = np.bincount(ids, minlength=count).reshape(-1, *[1] * (x.ndim - 1))
    return np.where(sizes > 0, totals, 0), sizes


@given(row_shapes, float_dtype, st.booleans(), generators)
def test_float_sums_and_means(engine, shape, dtype, ordered, random):
    x, ids = random_values(random, shape, dtype), random_ids(random, shape[0], ordered)
    sums, sizes = reference(np.add, x.astype("f8"), ids, 0)
    for op, expected in (("segment_sum", sums), ("segment_mean", sums / np.maximum(sizes, 1))):
        got, info = engine.run(op, x=x, segment_ids=ids), float_info(dtype)
        assert (got.dtype, got.shape) == (dtype, expected.shape)
        slack = 1e-9 + float(info.smallest_subnormal)
        np.testing.assert_allclose(got.astype("f8"), expected, float(info.eps) / 2, slack)


@given(shapes(1, 3, 150_000), integer_dtype, st.booleans(), st.floats(0, 1), generators)
def test_integer_sums_are_exact_or_refused(engine, shape, dtype, ordered, smallness, random):
    x = random_bits(random, shape, dtype) >> int(smallness * (8 * dtype.itemsize - 1))
    ids = random_ids(random, shape[0], ordered)
    sums, sizes = reference(np.add, x.astype(object), ids, 0)
    means = engine.run("segment_mean", x=x, segment_ids=ids)
    np.testing.assert_allclose(means, sums.astype("f8") / np.maximum(sizes, 1), 1e-15, strict=True)
    misfits = np.argwhere((sums < np.iinfo(dtype).min) | (sums > np.iinfo(dtype).max))
    if len(misfits):
        with refused("NUMERIC_OVERFLOW", index=misfits[0].tolist()):
            engine.run("segment_sum", x=x, segment_ids=ids)
    else:
        assert_same_bits(engine.run("segment_sum", x=x, segment_ids=ids), sums.astype(dtype))


@settings(max_examples=100)
@given(shapes(1, 3, 300_000), number_dtype, st.booleans(), generators)
def test_extremes(engine, shape, dtype, ordered, random):
    x, ids = random_bits(random, shape, dtype), random_ids(random, shape[0], ordered)
    with np.errstate(invalid="ignore"):
        wide = x.astype("f8") if is_float(dtype) else x
        ends = (np.inf, -np.inf) if is_float(dtype) else (np.iinfo(dtype).max, np.iinfo(dtype).min)
        for op, function, start in zip(("min", "max"), (np.minimum, np.maximum), ends, strict=True):
            got = engine.run(f"segment_{op}", x=x, segment_ids=ids)
            assert got.dtype == dtype
            np.testing.assert_array_equal(
                got.astype(wide.dtype), reference(function, wide, ids, start)[0]
            )


@pytest.mark.parametrize("shape", [(3_000_000,), (150_000, 17), (1300, 2049)])
@pytest.mark.parametrize("segments", [1, 1000, 100_000])
@pytest.mark.parametrize("ordered", [True, False])
def test_the_thread_count_does_not_show(engine, shape, segments, ordered):
    random = np.random.default_rng(3)
    x, ids = random.standard_normal(shape), random.integers(0, min(segments, shape[0]), shape[0])
    ids = np.sort(ids) if ordered else ids
    got = engine.run("segment_sum", x=x, segment_ids=ids)
    with Engine(threads=1) as single:
        assert_same_bits(single.run("segment_sum", x=x, segment_ids=ids), got)
    last_column = x.reshape(len(x), -1)[:, -1]
    np.testing.assert_allclose(
        got.reshape(len(got), -1)[:, -1], np.bincount(ids, last_column), atol=1e-8
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_running_total_may_leave_the_range(engine, dtype):
    limits = np.iinfo(dtype)
    x = np.array(
        [limits.max, limits.max, limits.min, limits.min] if limits.min else [limits.max, 0], dtype
    )
    got = engine.run("segment_sum", x=x, segment_ids=np.zeros(len(x), dtype))
    assert got.tolist() == [sum(x.tolist())]


@pytest.mark.parametrize("dtype", FLOATS)
def test_overflow_is_told_from_infinite_input(engine, dtype):
    top, inf = 1.5 * 2.0 ** (float_info(dtype).maxexp - 1), math.inf

    def total(*values):
        x = np.array(values).astype(dtype)
        return float(engine.run("segment_sum", x=x, segment_ids=[0] * len(x))[0])

    assert total(top, top, top, -top, -top) == total(top, -top, top, -top, top) == top
    assert total(top, top, -inf) == -inf
    assert total(1, inf) == inf
    assert math.isnan(total(inf, -inf))
    assert math.isnan(total(1, math.nan))
    with refused("NUMERIC_OVERFLOW", index=[1]):
        engine.run("segment_sum", x=np.array([inf, top, top]).astype(dtype), segment_ids=[0, 1, 1])


@pytest.mark.parametrize("position", [1, 63, 64, 8192, 262_144, 299_999])
@pytest.mark.parametrize("width", [1, 0])
def test_the_first_bad_id_is_named(engine, position, width):
    x, good = np.ones((300_000, width), "f4"), np.arange(300_000) // 3
    for bad, options in [
        (-1, {}),
        (10**6, {"num_segments": 10**6}),
        (good[position] + 2, {"strict": True}),
    ]:
        ids = good.copy()
        ids[[position, -1]] = bad
        with refused("INVALID_SEGMENT_IDS", position=position):
            engine.run("segment_sum", x=x, segment_ids=ids, **options)


def test_ids_against_no_segments_or_past_int64(engine):
    with refused("INVALID_SEGMENT_IDS", position=0):
        engine.run("segment_sum", x=[1], segment_ids=[0], num_segments=0)
    with refused("INVALID_SEGMENT_IDS", str(2**63)):
        engine.run("segment_sum", x=[1], segment_ids=np.array([2**63], "u8"))
    with refused("LIMIT_EXCEEDED"):
        engine.run("segment_sum", x=[1], segment_ids=[2**63 - 1])
    with refused("INVALID_REQUEST"):
        engine.run("segment_sum", x=[1], segment_ids=[0], num_segments=-1)
    with refused("UNSUPPORTED_DTYPE"):
        engine.run("segment_sum", x=[1], segment_ids=[0.0])
    with refused("UNSUPPORTED_DTYPE"):
        engine.run("segment_sum", x=[True], segment_ids=[0])
