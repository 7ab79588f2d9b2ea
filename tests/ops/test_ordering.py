"""Sorting, selecting, searching and picking, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import REALS
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.ordering import quicksort
from tests.engine.test_pipelines import assert_within_plan, step
from tests.ops.hard_values import assert_same_values, hard_values, plain, stable_order
from tests.support import any_dtype, assert_same_bits, generators, integer_dtype, refused, shapes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
real_dtype = st.sampled_from(REALS)
small_shapes = shapes(min_rank=1, max_rank=3, most=5000)
fewer = settings(max_examples=60)


def check_sorts(engine, x, axis, descending):
    order = stable_order(x, axis, descending)
    assert_same_bits(engine.run("argsort", x=x, axis=axis, descending=descending), order)
    got = engine.run("sort", x=x, axis=axis, descending=descending)
    assert_same_bits(got, np.take_along_axis(x, order, axis))


def check_top_k(engine, x, k, axis, mode):
    order = stable_order(x, axis, mode == "largest").take(range(k), axis)
    got = engine.run("top_k", x=x, k=k, axis=axis, mode=mode)
    assert_same_bits(got["indices"], order)
    assert_same_bits(got["values"], np.take_along_axis(x, order, axis))


@given(small_shapes, any_dtype, st.booleans(), generators)
def test_sorts_are_stable_to_the_bit(engine, shape, dtype, descending, random):
    axis = int(random.integers(-len(shape), len(shape)))
    check_sorts(engine, hard_values(random, shape, dtype), axis, descending)


@settings(max_examples=12)
@given(
    st.sampled_from([(1, 270_001), (2, 131_073), (900, 200)]),
    st.sampled_from(["f8", "f8", "i8", "u8", "f4", "f2", "i1", "c8"]),
    st.booleans(),
    generators,
)
def test_sorts_of_more_than_a_tile(engine, shape, dtype, descending, random):
    check_sorts(engine, hard_values(random, shape, dtype), 1, descending)


@pytest.mark.parametrize("clusters", [1, 3, 5000])
def test_long_rows_whose_elements_differ_only_in_their_last_bits(engine, clusters):
    random = np.random.default_rng(clusters)
    x = random.integers(1, clusters + 1, 280_000) * (1 + random.integers(0, 99, 280_000) * 2.0**-52)
    assert_same_bits(engine.run("argsort", x=x), stable_order(x))


def test_a_long_sort_is_cut_into_short_tasks(monkeypatch):
    class Counting(Job):
        def split(self, count, task):
            counts.append(count)
            super().split(count, task)

    monkeypatch.setattr(quicksort, "_LONGEST_PIECE", 40_000)
    counts, block = [], np.random.default_rng(0).permutation(200_000)[None]
    quicksort.sort_in_place(Counting(), block)
    assert counts[-1] == 8
    assert_same_bits(block[0], np.arange(200_000))


@given(small_shapes, real_dtype, st.sampled_from(["largest", "smallest"]), generators)
def test_top_k(engine, shape, dtype, mode, random):
    axis = int(random.integers(len(shape)))
    k = min(shape[axis], int(random.choice([0, 1, 2, 3, 5, 10, 17, 40, 300])))
    check_top_k(engine, hard_values(random, shape, dtype), k, axis, mode)


@fewer
@given(small_shapes, real_dtype, st.sampled_from(["largest", "smallest"]), generators)
def test_top_k_takes_only_what_a_mask_picks(engine, shape, dtype, mode, random):
    x, axis = hard_values(random, shape, dtype), int(random.integers(len(shape)))
    k = int(random.choice([0, 1, 3, 17, 300]))
    mask = random.random(shape[axis]) < random.choice([0, 0.05, 0.5, 1])
    positions = np.flatnonzero(mask)
    order = stable_order(x.take(positions, axis), axis, mode == "largest")
    expected = positions[order.take(range(min(k, len(positions))), axis)]
    got = engine.run("top_k", x=x, k=k, axis=axis, mode=mode, where=mask)
    assert_same_bits(got["indices"], np.ascontiguousarray(expected))
    assert_same_bits(got["values"], np.take_along_axis(x, expected, axis))


def test_a_program_gets_as_many_as_each_mask_picks(engine):
    program = "values, rows = top_k(x, 2, where=tenant == wanted)"
    given = {"x": np.array([9, np.nan, 7, 8, -np.inf]), "tenant": [1, 2, 1, 1, 3]}
    for wanted, rows in [(1, [0, 3]), (2, [1]), (3, [4]), (4, []), (1, [0, 3])]:
        assert engine.evaluate(program, given | {"wanted": wanted})["rows"].tolist() == rows


def test_a_mask_is_one_vector_of_truth_values(engine):
    x = np.ones((2, 3))
    for mask in (np.ones((2, 3), bool), np.ones(2, bool), np.True_):
        with refused("SHAPE_MISMATCH", "where of shape [3]"):
            engine.run("top_k", x=x, k=1, where=mask)
    with refused("UNSUPPORTED_DTYPE", "use one of bool"):
        engine.evaluate("top_k(x, 1, where=x[0])", {"x": x})
    with refused("SHAPE_MISMATCH", "k is -1"):
        engine.run("top_k", x=x, k=-1, where=np.ones(3, bool))


@pytest.mark.parametrize(("dtype", "k"), [("f4", 10), ("f8", 3000), ("i8", 5), ("u1", 40)])
def test_top_k_of_a_row_in_pieces(engine, dtype, k):
    x = hard_values(np.random.default_rng(k), (530_000,), dtype)
    check_top_k(engine, x, k, 0, "smallest" if k == 40 else "largest")


@fewer
@given(real_dtype, st.integers(1, 120), st.sampled_from(["largest", "smallest"]), generators)
def test_top_k_of_a_lone_row(engine, dtype, k, mode, random):
    check_top_k(engine, hard_values(random, (2000,), dtype), k, 0, mode)


@pytest.mark.parametrize("mode", ["largest", "smallest"])
def test_top_k_of_rows_in_order_or_mostly_nan(engine, mode):
    rising = np.arange(100.0) // 2
    sparse = np.where(rising == 20, -np.inf, np.nan)
    check_top_k(engine, np.stack([rising, -rising, sparse, -sparse, 0 * rising]), 5, 1, mode)


@fewer
@given(shapes(1, 1, 5000), shapes(most=5000), real_dtype, st.booleans(), generators)
def test_searchsorted(engine, length, shape, dtype, right, random):
    a, b = hard_values(random, length, dtype), hard_values(random, shape, dtype)
    a, side = a[stable_order(a)], "right" if right else "left"
    expected = np.searchsorted(plain(a), plain(b), side)
    assert_same_bits(engine.run("searchsorted", a=a, b=b, side=side), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_many_needles_in_a_short_haystack(engine, dtype, side):
    random, dtype = np.random.default_rng(4), np.dtype(dtype)
    for length in (1, 7, 48):
        a = np.sort(hard_values(random, (length,), dtype))
        b = np.concatenate([a, hard_values(random, (40_000,), dtype)])
        for haystack in (a, a[a == a]):
            got = engine.run("searchsorted", a=haystack, b=b, side=side)
            assert_same_bits(got, np.searchsorted(haystack, b, side))


def test_an_unsorted_haystack_is_refused(engine):
    late = np.arange(140_000)
    late[131_072] = 0
    for a, index in (([1, 3, 2], 2), ([1, np.nan, 2], 2), (late, 131_072)):
        for b in (1, []):
            with refused("INVALID_TENSOR", "sort it first", index=[index]):
                engine.run("searchsorted", a=a, b=b)
    with refused("SHAPE_MISMATCH"):
        engine.run("searchsorted", a=[[1, 2]], b=1)


def test_numbers_with_no_dtype_are_looked_up_undamaged(engine):
    a = np.uint8([1, 2, 3, 255])
    assert engine.run("searchsorted", a=a, b=[2.5, -1, 256]).tolist() == [2, 0, 4]
    assert engine.run("searchsorted", a=np.float16([0, 1]), b=1e-9) == 1
    assert engine.run("isin", a=a, b=[2.5, 3, -1]).tolist() == [False, False, True, False]
    assert engine.run("isin", a=np.int64([2**53, 2**53 + 1]), b=2**53 + 1).tolist() == [False, True]
    ids = np.uint64([2**63, 2**63 + 1])
    assert engine.run("searchsorted", a=[-1, 0.5, np.inf], b=ids).tolist() == [2, 2]
    with refused("INVALID_TENSOR", "would round them"):
        engine.run("isin", a=ids, b=[-1, 2**63])


@fewer
@given(shapes(most=5000), shapes(most=300), any_dtype, st.booleans(), generators)
def test_isin(engine, shape, set_shape, dtype, invert, random):
    a, b = hard_values(random, shape, dtype), hard_values(random, set_shape, dtype)
    expected = (plain(a)[..., None] == plain(b).ravel()).any(-1) ^ invert
    assert_same_bits(engine.run("isin", a=a, b=b, invert=invert), expected)


def check_unique(engine, x, **fields):
    names = ("values", "indices", "inverse_indices", "counts")
    found = np.unique(plain(x), True, True, True, **{"equal_nan": False} | fields)
    expected = dict(zip(names, found, strict=True))
    expected["values"] = x.take(expected["indices"], fields.get("axis"))
    assert_same_values(expected["values"], found[0].astype(x.dtype))
    assert_same_bits(engine.run("unique_values", x=x, **fields), expected["values"])
    for op in ("unique_counts", "unique_inverse", "unique_all"):
        for name, got in engine.run(op, x=x, **fields).items():
            assert_same_bits(got, expected[name])


@fewer
@given(shapes(most=5000), any_dtype, st.booleans(), generators)
def test_unique_elements(engine, shape, dtype, equal_nan, random):
    check_unique(engine, hard_values(random, shape, dtype), equal_nan=equal_nan)


def test_unique_elements_across_tiles(engine):
    check_unique(engine, np.random.default_rng(0).integers(0, 99, 140_000, "i2"))


@settings(max_examples=40)
@given(
    st.sampled_from([(0, 2), (3, 0), (1, 3), (30, 1), (50, 2, 2), (9, 70), (4100, 2)]),
    any_dtype,
    st.booleans(),
    generators,
)
def test_unique_slices(engine, shape, dtype, equal_nan, random):
    rows = hard_values(random, shape, dtype)
    x = rows[random.integers(0, len(rows), len(rows))]
    axis = int(random.integers(x.ndim))
    check_unique(engine, np.moveaxis(x, 0, axis), axis=axis, equal_nan=equal_nan)


def positions(random, shape, length, dtype):
    limits = np.iinfo(dtype)
    return random.integers(max(-length, limits.min), min(length, limits.max), shape, dtype)


@fewer
@given(shapes(1, 4, 20_000, empty=False), any_dtype, integer_dtype, generators)
def test_take_along_axis(engine, shape, dtype, index_dtype, random):
    axis = int(random.integers(len(shape)))
    x = hard_values(random, [n if random.random() < 0.8 else 1 for n in shape], dtype)
    picked = [n if random.random() < 0.8 else 1 for n in shape]
    indices = positions(random, picked, x.shape[axis], index_dtype)
    expected = np.take_along_axis(x, indices.astype("i8"), axis)
    assert_same_bits(engine.run("take_along_axis", x=x, indices=indices, axis=axis), expected)


@pytest.mark.parametrize("op", ["gather", "take_along_axis"])
def test_indices_are_checked(engine, op):
    assert engine.run(op, x=np.arange(300), indices=np.int8([-1, 1])).tolist() == [299, 1]
    with refused("INDEX_OUT_OF_RANGE"):
        engine.run(op, x=[], indices=[0])
    for x in (np.ones((1, 3)), np.ones((0, 3))):
        for bad in (np.int8(3), np.int64(-4), np.uint64(2**64 - 1), np.int64(-(2**63))):
            with refused("INDEX_OUT_OF_RANGE", got=int(bad), index=[0, 1]):
                engine.run(op, x=x, indices=np.array([[0, bad]], bad.dtype), axis=1)


@pytest.mark.parametrize("shape", [(5, 300_001), (300_001, 1), (70, 3, 9), (9, 2)])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8", "c16"])
def test_gather_of_any_width(engine, shape, dtype):
    random = np.random.default_rng(1)
    x = np.arange(np.prod(shape)).astype(dtype).reshape(shape)
    for axis in range(x.ndim):
        indices = positions(random, 400_000 * shape[axis] // x.size + 2, shape[axis], "i4")
        assert_same_bits(
            engine.run("gather", x=x, indices=indices, axis=axis), x.take(indices, axis)
        )


@fewer
@given(shapes(most=3000), any_dtype, integer_dtype, generators)
def test_repeat(engine, shape, dtype, count_dtype, random):
    x = hard_values(random, shape, dtype)
    axis = random.choice([None, *range(-x.ndim, x.ndim)])
    for counted in ((), 1, x.size if axis is None else shape[axis]):
        repeats = np.asarray(random.integers(0, 4, counted, count_dtype))
        got = engine.run("repeat", x=x, repeats=repeats, axis=axis)
        assert_same_bits(got, np.repeat(x, repeats.astype("i8"), axis))


def test_repeat_across_tiles_and_its_refusals(engine):
    x, repeats = np.arange(300_000), np.zeros(300_000, "i4")
    repeats[[3, 200_000, -2]] = 5, 270_000, 1
    assert_same_bits(engine.run("repeat", x=x, repeats=repeats), x.repeat(repeats))
    for bad, code in (
        (-1, "INVALID_TENSOR"),
        ([1, -1], "INVALID_TENSOR"),
        ([1, 2, 3], "SHAPE_MISMATCH"),
        ([2**63, 2**63], "LIMIT_EXCEEDED"),
        ([2**40, 1], "LIMIT_EXCEEDED"),
        (2**63, "LIMIT_EXCEEDED"),
        (1.5, "UNSUPPORTED_DTYPE"),
    ):
        with refused(code):
            engine.run("repeat", x=[1, 2], repeats=bad)


def test_the_stride_of_an_axis_of_length_one_is_not_trusted(engine):
    x = np.arange(10, dtype="f4").reshape(2, 5, 1).transpose(0, 2, 1)
    assert_same_bits(engine.run("gather", x=x, indices=[0] * 9, axis=1), x.take([0] * 9, 1))
    assert_same_bits(engine.run("cumulative_sum", x=x, axis=1), x.copy())


@pytest.mark.parametrize(
    ("op", "dtype", "fields"),
    [
        ("sort", "f2", {}),
        ("argsort", "u1", {}),
        ("argsort", "c8", {}),
        ("top_k", "f4", {"k": 10}),
        ("top_k", "f8", {"k": 1000}),
        ("top_k", "f8", {"k": 100_000}),
    ],
)
def test_a_long_row_stays_within_its_plan(monkeypatch, op, dtype, fields):
    x = np.random.default_rng(0).choice(np.array([-0.0, 1, np.nan]).astype(dtype), 530_000)
    assert_within_plan(monkeypatch, {"x": x}, [step("out", op, x="x", **fields)])


@pytest.mark.parametrize(("k", "share"), [(10, 1), (1000, 0.9), (100_000, 0.5)])
def test_a_masked_row_stays_within_its_plan(monkeypatch, k, share):
    random = np.random.default_rng(0)
    inputs = {"x": random.random(530_000), "mask": random.random(530_000) < share}
    assert_within_plan(monkeypatch, inputs, [step("out", "top_k", x="x", where="mask", k=k)])
