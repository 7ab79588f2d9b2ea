"""Kernels that threads share, or that take a shortcut, on inputs large enough for that."""

import numpy as np
import pytest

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
        "(z.real**2 + z.imag)[::-3]",
        "z[::2].imag",
        "np.argmax(odd)",
        "vast // 3",
        "vast % -7",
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


@pytest.mark.parametrize("place", [None, 0, COUNT // 2, COUNT - 1])
def test_any_and_all_find_a_single_element(engine, place):
    marks = np.arange(COUNT) == place
    assert engine.run("any", x=marks) == (place is not None)
    assert engine.run("all", x=~marks) == (place is None)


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
