import math
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import BFLOAT16, REALS, is_float
from tests.support import (
    assert_same_bits,
    float_dtype,
    generators,
    integer_dtype,
    nearest,
    number_dtype,
    random_bits,
    random_values,
    refused,
    shapes,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:tests")
EXACT = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


def broadcastable(random, shape):
    return [length if random.random() < 0.7 else 1 for length in shape][random.integers(0, 2) :]


def assert_equal_floats(got, expected):
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got.astype("f8"), expected.astype("f8"), strict=True)


@given(st.sampled_from([*EXACT, "divide"]), shapes(most=300_000), float_dtype, generators)
def test_floats_follow_ieee(engine, op, shape, dtype, random):
    a, b = (random_bits(random, broadcastable(random, shape), dtype) for _ in range(2))
    expected = getattr(np, op)(a.astype("f8"), b.astype("f8")).astype(
        "f4" if dtype.itemsize < 8 else "f8"
    )
    assert_equal_floats(engine.run(op, a=a, b=b), expected.astype(dtype))


@settings(max_examples=400)
@given(st.sampled_from(sorted(EXACT)), shapes(most=12), integer_dtype, generators)
def test_integers_are_exact_or_refused(engine, op, shape, dtype, random):
    bits, limits = 8 * dtype.itemsize, np.iinfo(dtype)
    shift = int(random.integers(bits)) if op == "multiply" else 0
    a = np.asarray(random_bits(random, shape, dtype) >> shift)
    b = np.asarray(
        random_bits(random, broadcastable(random, shape), dtype)
        >> (bits - 1 - shift) * (op == "multiply")
    )
    exact = np.array(EXACT[op](a.astype(object), b.astype(object)), object)
    misfits = np.argwhere((exact < limits.min) | (exact > limits.max))
    if len(misfits):
        with refused("NUMERIC_OVERFLOW", index=misfits[0].tolist()):
            engine.run(op, a=a, b=b)
    else:
        assert_same_bits(engine.run(op, a=a, b=b), exact.astype(dtype))


def test_integers_at_the_very_edge(engine):
    assert engine.run("add", a=2**63 - 2, b=1) == 2**63 - 1
    assert engine.run("multiply", a=-(2**62), b=2) == -(2**63)
    for op, a, b in [
        ("add", 2**63 - 1, 1),
        ("multiply", -(2**63), -1),
        ("subtract", np.uint64(0), 1),
    ]:
        with refused("NUMERIC_OVERFLOW"):
            engine.run(op, a=a, b=b)
    late = np.zeros((3, 200_000), "u1")
    late[2, 150_000] = 255
    with refused("NUMERIC_OVERFLOW", index=[2, 150_000]):
        engine.run("add", a=late, b=1)


@given(shapes(most=1000), integer_dtype, generators)
def test_integers_divide_to_float64(engine, shape, dtype, random):
    a, b = random_bits(random, shape, dtype), random_values(random, shape, dtype)
    assert_equal_floats(engine.run("divide", a=a, b=b), a.astype("f8") / b.astype("f8"))


def cast_one(value, dtype):
    if dtype.kind == "b":
        return value != 0
    if is_float(dtype):
        return nearest(value, dtype)
    fits = math.isfinite(value) and np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max
    return int(value) if fits else None


@pytest.mark.parametrize("source", REALS)
def test_cast_to_every_dtype(engine, source):
    random = np.random.default_rng(4)
    edges = [
        sign * 2.0**bits + step
        for bits in (0, 7, 8, 16, 31, 32, 63, 64)
        for sign in (1, -1)
        for step in (-1, -0.5, 0)
    ]
    x = random_bits(random, (60,), source)
    if is_float(source):
        x = np.concatenate([x, np.array([*edges, np.nan, np.inf]).astype(source)])
    values = (x.astype("f8") if is_float(source) else x).tolist()
    for target in REALS:
        expected = [cast_one(value, target) for value in values]
        fits = np.array([value is not None for value in expected])
        got = engine.run("cast", x=x[fits], dtype=target)
        assert got.dtype == target
        kept = np.array(
            [value for value in expected if value is not None], "f8" if is_float(target) else target
        )
        np.testing.assert_array_equal(got.astype(kept.dtype), kept)
        for position in np.flatnonzero(~fits)[-20:]:
            with refused("NUMERIC_OVERFLOW"):
                engine.run("cast", x=x[position], dtype=target)


def test_bfloat16_is_rounded_once(engine):
    for value in (
        1 + 2.0**-8 + 2.0**-40,
        1 + 3 * 2.0**-8 - 2.0**-40,
        2**62 + 2**54 + 1,
        -(2**30) - 2**22 - 1,
    ):
        assert float(engine.run("cast", x=value, dtype="bf16")) == nearest(value, BFLOAT16)


@given(
    shapes(most=200_000),
    number_dtype,
    st.sampled_from([None, 0, 1]),
    st.sampled_from([None, 2]),
    generators,
)
def test_clip_and_round(engine, shape, dtype, low, high, random):
    x = random_values(random, shape, dtype)
    wide = x.astype("f8")
    assert_equal_floats(
        engine.run("clip", x=x, min=low, max=high), np.clip(wide, low, high).astype(dtype)
    )
    assert_equal_floats(engine.run("round", x=x), np.round(wide).astype(dtype))


def test_clip_at_the_edges(engine):
    assert engine.run("clip", x=np.array([0, 255], "u1"), min=-5, max=math.inf).tolist() == [0, 255]
    clipped = engine.run("clip", x=np.array([np.nan, np.inf, -np.inf], "f2"), min="-inf", max=1e9)
    np.testing.assert_array_equal(clipped, [np.nan, 65504, -np.inf])
    assert engine.run("round", x=[0.5, 1.5, 2.5, -0.5]).tolist() == [0, 2, 2, 0]
    for fields in ({"min": 2, "max": 1}, {"min": 0.5}, {"min": 300}, {"max": "much"}):
        with refused("INVALID_REQUEST"):
            engine.run("clip", x=np.zeros(1, "u1"), **fields)


def test_dtypes_are_taken_but_never_promoted(engine):
    assert_same_bits(engine.run("add", a=np.ones(1, "f2"), b=2), np.array([3], "f2"))
    assert_same_bits(engine.run("add", a=[1], b=0.5), [1.5])
    assert_same_bits(engine.run("multiply", a=np.ones(1, "i4"), b=0.5), [0.5])
    with refused("DTYPE_MISMATCH"):
        engine.run("add", a=np.ones(1, "f4"), b=np.ones(1, "f8"))
    with refused("SHAPE_MISMATCH", axis=0):
        engine.run("add", a=[1, 2], b=[1, 2, 3])
