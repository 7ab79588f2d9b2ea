"""Kernels that threads share, or that take a shortcut, on inputs large enough for that."""

import math

import numpy as np
import pytest

from tests.ops.hard_values import assert_same_values, extremes, hard_values, stable_order
from tests.support import assert_same_bits, refused

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
COUNT = 300_007
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal(COUNT)
IDS = RANDOM.integers(-900, 900, COUNT)
EDGES = np.sort(RANDOM.standard_normal(301)).round(2)
INPUTS = {
    "x": X,
    "z": X[1:].view(complex),
    "ids": IDS,
    "edges": EDGES,
    "odd": np.concatenate([X[:999], EDGES, [np.nan, np.inf, -np.inf, -0.0]]),
    "a": X[:300_000].reshape(1000, 300),
    "vast": np.array([2**52 - 1, 2**52 + 1, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -5] * 9),
    "top": np.iinfo("u8").max - abs(IDS).astype("u8"),
}


@pytest.mark.parametrize(
    "text",
    [
        "x[ids]",
        "a[ids[:3000]]",
        "a[:, :3].copy()[ids]",
        "a[:, ids[:500] // 3]",
        "np.stack([x, -x])[[1, 0, -1]]",
        "np.take_along_axis(a, ids[:7000].reshape(1000, 7) // 3, 1)",
        "x[x > 1]",
        "np.argwhere(a.reshape(10, 100, 300) > 0)",
        "np.repeat(x, ids % 3 * (ids % 7) ** 2 // 4)",
        "np.sort(ids)",
        "np.sort(top)",
        "np.sort((ids // 8).astype(np.int8))",
        "np.lexsort((x[:9000], ids[:9000] // 99))",
        "np.isin(ids, ids[:40])",
        "np.isin(top, top[:40], invert=True)",
        "np.isin(odd, edges)",
        "np.searchsorted(edges, odd)",
        "np.searchsorted(edges, odd, side='right')",
        "np.histogram(odd, edges)[0]",
        "np.interp(odd, edges, edges * edges, right=7.0)",
        "np.gradient(a, 0.3, axis=1)",
        "np.diff(a, 3, axis=0)",
        "np.cumprod(a, axis=1)",
        "np.maximum.accumulate(odd)",
        "a[ids[:70000], ids[-70000:].astype(np.int16) // 3]",
        "a[ids[:70003], ids[:140006:2] // 3]",
        "np.histogram(x.astype(np.float16), edges)[0]",
        "np.histogram(x, edges)[0]",
        "(z.real**2 + z.imag)[::-3]",
        "z[::2].imag",
        "np.argmax(odd)",
        "vast // 3",
        "vast % -7",
        "np.linspace(-3.3, 1e9, len(x), dtype=np.float32)",
        "np.arange(0.1, 9000, 0.7)",
        "np.arange(len(x), -999, -7, dtype=np.int32)",
        "np.cumsum(ids)",
        "np.cumsum(x[:20001] > 0)",
        "np.cumsum((top >> 32).astype(np.uint32))",
        "np.cumulative_sum(ids.astype(np.int16), include_initial=True)",
        "np.cumsum(a > 0, axis=1)",
        "np.cumsum(a[:, :13], axis=1)",
        "np.delete(a, 7, axis=1)",
        "np.concatenate([a.T, a[:9].reshape(300, 9)[::-1]], axis=1)",
        "np.unique(ids, return_inverse=True)[1]",
        "np.unique(ids * 999 + np.arange(len(x)), return_inverse=True)[1]",
        "np.bincount(ids + 900, x.astype(np.float32))",
        "np.histogram(x.astype(np.float32), 50)[0]",
        "np.partition(a, 7, axis=0)",
        "np.argpartition(x, -10)",
    ],
)
def test_the_bits_are_numpys(engine, text):
    names = compile(text, "", "eval").co_names
    inputs = {name: each for name, each in INPUTS.items() if name in names}
    (got,) = engine.evaluate(text, inputs).values()
    assert_same_bits(got, eval(text, {"np": np}, inputs))


def test_the_first_index_out_of_range_is_named(engine):
    indices = IDS.copy()
    indices[[200_000, 290_000]] = -COUNT - 1, COUNT
    with refused("INDEX_OUT_OF_RANGE", position=200_000):
        engine.run("gather", x=X, indices=indices)


@pytest.mark.parametrize("values", ["x", "x[::-1]", "2.5"])
@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_the_last_write_to_a_position_wins(engine, dtype, values):
    at = np.random.default_rng(0).integers(-COUNT, COUNT, COUNT)
    at[-4:] = 0, COUNT // 2, COUNT // 2 + 1, -1
    text, inputs = f"y = -x; y[at] = {values}", {"x": X.astype(dtype), "at": at}
    got = engine.evaluate(text, inputs, ["y"])["y"]
    exec(text, {}, inputs)
    assert_same_bits(got, inputs["y"])


@pytest.mark.parametrize("place", [0, 200_003, COUNT - 1])
@pytest.mark.parametrize("bad", [1000, -1001, -(2**63)])
def test_each_of_several_indices_is_checked(engine, place, bad):
    rows = IDS.copy()
    rows[place] = bad
    with refused("INDEX_OUT_OF_RANGE", got=bad):
        engine.evaluate("a[rows, ids]", {"a": np.ones((1000, 901), "u1"), "rows": rows, "ids": IDS})


@pytest.mark.parametrize("place", [None, 0, COUNT // 2, COUNT - 1])
def test_any_and_all_find_a_single_element(engine, place):
    marks = np.arange(COUNT) == place
    assert engine.run("any", x=marks) == (place is not None)
    assert engine.run("all", x=~marks) == (place is None)


@pytest.mark.parametrize("share", [0, 0.001, 0.05, 0.6, 1])
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
def test_what_a_mask_picks(engine, dtype, share):
    random = np.random.default_rng(1)
    shape = 3, 211, 223
    inputs = {"x": hard_values(random, shape, dtype), "mask": random.random(shape) < share}
    text = """(
        x[mask], x.T[mask.T], np.argwhere(mask), mask.argmax(), mask.argmin(),
        np.packbits(mask), np.packbits(mask[0, :9, :7], bitorder="little"),
    )"""
    results = engine.evaluate(text, inputs).values()
    for got, expected in zip(results, eval(text, {"np": np}, inputs), strict=True):
        assert_same_bits(got, expected)
    x, mask = inputs.values()
    changed = engine.evaluate("y = np.zeros_like(x); y[mask] = x[mask]; y", inputs)["result"]
    assert_same_bits(changed, np.where(mask, x, x.dtype.type(0)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
def test_a_long_row_is_sorted_and_ranked(engine, dtype, seed):
    x = hard_values(np.random.default_rng(seed), (140_001,), dtype)
    for row in x, np.where(x == x, x, -x.dtype.type(0)):
        assert_same_bits(engine.run("sort", x=row), row[stable_order(row)])
        # So many are read from the sorted row.
        fractions = [0, 0.001, 0.5, 0.77, 1] * 2
        whole = engine.run("quantile", x=row, q=fractions)
        for first in range(0, 5, 2):
            few = engine.run("quantile", x=row, q=fractions[first : first + 2])
            assert_same_bits(few, whole[first : first + 2])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u8", "i1"])
def test_many_needles_are_found(engine, dtype, seed):
    random = np.random.default_rng(seed)
    values = hard_values(random, (random.choice([1, 2, 50, 2000]),), dtype)
    haystack = np.sort(np.append(values[values == values], 1).astype(dtype))
    needles = np.concatenate(
        [hard_values(random, (9000,), dtype), haystack, extremes(values.dtype)]
    )
    for side in "left", "right":
        got = engine.run("searchsorted", a=haystack, b=needles, side=side)
        assert_same_bits(got, haystack.searchsorted(needles, side))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_elements_fall_in_equal_bins(engine, dtype):
    edges = np.linspace(-1.1, 2.3, 38, dtype=dtype)
    near = [np.nextafter(edges, edges.dtype.type(end)) for end in (-9, 9)]
    x = np.concatenate([X[:9001], edges, *near, extremes(edges.dtype)], dtype=dtype)
    x = np.random.default_rng(0).permutation(x)
    assert_same_bits(engine.run("histogram", x=x, bins=edges)["counts"], np.histogram(x, edges)[0])


@pytest.mark.parametrize("shape", [(3, 5), (40, 33), (2, 9001)])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_extremes_pass_over_nan(engine, dtype, shape):
    x = hard_values(np.random.default_rng(shape), shape, dtype)
    # NumPy's own loops let a signalling NaN through.
    x[np.isnan(x)] = x[0] = x[:, 1] = np.nan
    x[1, 2:], x[1, 0] = np.nan, -np.inf
    text = "np.nanmax(x), np.nanmin(x, 0), np.nanmax(x, 1, keepdims=True), np.nanmin(x.T[::-1], 1)"
    results = engine.evaluate(text, {"x": x}).values()
    for got, expected in zip(results, eval(text, {"np": np, "x": x}), strict=True):
        assert_same_values(got, expected)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8"])
def test_greatest_common_divisors(engine, dtype):
    random = np.random.default_rng(0)
    ends = extremes(np.dtype(dtype))[1:]
    a, b = (np.append(hard_values(random, (60,), dtype) | 2, ends) for _ in "ab")
    got = engine.evaluate("np.gcd(a[:, None], b[::-1])", {"a": a, "b": b})["result"]
    assert got.tolist() == [[math.gcd(i, j) for j in b[::-1].tolist()] for i in a.tolist()]


@pytest.mark.parametrize("place", [9, COUNT // 3 + 1, COUNT - 1])
def test_a_shared_running_total_names_its_first_overflow(engine, place):
    x = np.ones(COUNT, "i8")
    x[0] = 2**63 - place
    with refused("NUMERIC_OVERFLOW", index=[place]):
        engine.run("cumulative_sum", x=x)


def test_an_early_hit_hides_no_later_error(engine):
    x = np.ones(COUNT, "i4")
    x[-1] = 2**31 - 1
    with refused("NUMERIC_OVERFLOW"):
        engine.evaluate("(x + 1 > 0).any()", {"x": x})


@pytest.mark.parametrize("name", ["add", "multiply", "divide"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_complex_result_depends_on_neither_layout_nor_neighbours(engine, name, dtype):
    a, b = X[:280_000].view(complex).astype(dtype).reshape(2, -1, 7)
    b = np.tile(b[0], (len(a), 1))
    whole = engine.run(name, a=a, b=b)
    np.testing.assert_allclose(whole, getattr(np, name)(a, b), 4 * np.finfo(dtype).eps)
    assert_same_bits(engine.run(name, a=a, b=b[0]), whole)
    a[-1] = np.inf
    assert_same_bits(engine.run(name, a=a, b=b)[:-1], whole[:-1])


@pytest.mark.parametrize("dtype", ["u1", "i4", "u8", "f4", "f8"])
def test_the_first_extreme_of_a_long_vector(engine, dtype):
    random = np.random.default_rng(0)
    for places in [], [0], [4095, 4096], [70_000, 9], [139_263, 139_264], [139_999, 140_000]:
        for value in (0, 9, np.nan) if dtype[0] == "f" else (0, 9):
            x = random.integers(1, 9, 140_001).astype(dtype)
            x[places] = value
            assert engine.run("argmax", x=x) == x.argmax()
            assert engine.run("argmin", x=x) == x.argmin()


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16"])
def test_arrays_that_are_read_backwards(engine, dtype):
    for length in 6, 66, 300:
        x = np.random.default_rng(length).integers(0, 99, (3, length)).astype(dtype)
        program = "x[:, ::2] + x[:, ::-2], x + x[:, ::-1]"
        results = engine.evaluate(program, {"x": x}).values()
        for got, expected in zip(results, eval(program, {"x": x}), strict=True):
            assert_same_bits(got, expected)


@pytest.mark.parametrize("place", [0, 63, 64, 191, 192, 200])
def test_an_overflow_anywhere_in_a_row_of_bytes(engine, place):
    x = np.ones(201, "u1")
    x[place] = 128
    with refused("NUMERIC_OVERFLOW", index=[place]):
        engine.run("add", a=x, b=x)
