"""Flips, rolls, diagonals, triangles and padding move bits as NumPy does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import any_dtype, assert_same_bits, generators, random_bits, refused, shapes

quick = settings(max_examples=50)
X = np.arange(6).reshape(2, 3)


@quick
@given(shapes(most=30_000), any_dtype, generators)
def test_flip_and_roll(engine, shape, dtype, random):
    x = random_bits(random, shape, dtype)
    axes = [axis - x.ndim for axis in range(x.ndim) if random.random() < 0.5] or None
    assert_same_bits(engine.run("flip", x=x, axes=axes), np.flip(x, axes))
    axes = axes and [*axes, axes[0]]
    shift = random.integers(-70, 70, random.choice([1, len(axes or "x")])).tolist()
    assert_same_bits(engine.run("roll", x=x, shift=shift, axes=axes), np.roll(x, shift, axes))


@quick
@given(shapes(2, most=30_000), any_dtype, st.integers(-9, 9), generators)
def test_diagonals_and_triangles(engine, shape, dtype, k, random):
    x = random_bits(random, shape, dtype)
    axis1, axis2 = random.permutation(x.ndim)[:2]
    got = engine.run("diagonal", x=x, offset=k, axis1=axis1, axis2=axis2 - x.ndim)
    assert_same_bits(got, np.diagonal(x, k, axis1, axis2))
    assert_same_bits(engine.run("tril", x=x, k=k), np.tril(x, k))
    assert_same_bits(engine.run("triu", x=x, k=k), np.triu(x, k))


def test_offsets_far_outside_the_matrix(engine):
    assert engine.run("diagonal", x=X, offset=-(2**63)).shape == (0,)
    assert_same_bits(engine.run("tril", x=X, k=2**63 - 1), X)
    assert_same_bits(engine.run("triu", x=X, k=2**63 - 1), 0 * X)


@pytest.mark.parametrize("op", ["flip", "diagonal"])
def test_a_view_that_is_returned_is_writable(engine, op):
    steps = [{"id": "y", "op": "add", "a": "x", "b": "x"}, {"id": "z", "op": op, "x": "y"}]
    assert engine.pipeline({"x": np.ones((3, 1, 1))}, steps)["z"].flags.writeable


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@quick
@given(shapes(1, 3, most=10_000, empty=False), any_dtype, generators)
def test_pad_modes(engine, mode, shape, dtype, random):
    x = random_bits(random, shape, dtype)
    widths = random.choice([0, 1, 2, 5, 14], (x.ndim, 2))
    got = engine.run("pad", x=x, before=widths[:, 0], after=widths[:, 1], mode=mode)
    assert_same_bits(got, np.pad(x, widths, mode))


@pytest.mark.parametrize(
    ("op", "fields", "code", "pointer"),
    [
        ("flip", {"axes": [0, -2]}, "INVALID_AXIS", "/axes/1"),
        ("flip", {"axes": []}, "INVALID_AXIS", "/axes"),
        ("roll", {"shift": 1, "axes": [2]}, "INVALID_AXIS", "/axes/0"),
        ("roll", {"shift": [1, 2, 3], "axes": [0, 1]}, "INVALID_REQUEST", "/shift"),
        ("diagonal", {"axis1": 1}, "INVALID_AXIS", "/axis2"),
        ("diagonal", {"x": [1]}, "SHAPE_MISMATCH", "/x"),
        ("tril", {"x": [1]}, "SHAPE_MISMATCH", "/x"),
        ("pad", {"x": [], "before": 1, "after": 0, "mode": "edge"}, "SHAPE_MISMATCH", "/x"),
        (
            "pad",
            {"x": [1], "before": 1, "after": 0, "mode": "wrap", "value": 2},
            "INVALID_REQUEST",
            "/value",
        ),
    ],
)
def test_refusals(engine, op, fields, code, pointer):
    with refused(code) as caught:
        engine.run(op, **{"x": X} | fields)
    assert caught.value.pointer == pointer
