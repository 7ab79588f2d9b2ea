"""Resizing and non-maximum suppression, against their definitions in exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tensorwire.core.dtypes import REALS, float_info, is_float
from tests.ops.hard_values import hard_values, stable_order
from tests.support import assert_same_bits, generators, number_dtype, random_values, refused

HALF = Fraction(1, 2)
sides = st.tuples(st.integers(1, 6), st.integers(1, 6))


def centres(old, new):
    return [min(max((i + HALF) * old / new - HALF, 0), old - 1) for i in range(new)]


def exactly_resized(x, size):
    values = np.vectorize(Fraction, [object])(x.astype("f8"))
    for axis, new in zip((-3, -2), size, strict=True):
        lines = np.moveaxis(values, axis, 0)
        blends = [
            lines[math.floor(at)] * (1 - at % 1) + lines[math.ceil(at)] * (at % 1)
            for at in centres(len(lines), new)
        ]
        values = np.stack(blends, axis)
    return values


@settings(max_examples=60)
@given(sides, sides, st.sampled_from([1, 3, 17]), st.sampled_from(REALS), generators)
def test_linear_resize(engine, old, new, channels, dtype, random):
    x = random_values(
        random, (*random.integers(1, 3, random.integers(2)), *old, channels), dtype, 127
    )
    got, exact = engine.run("resize_image", x=x, size=new), exactly_resized(x, new)
    assert got.dtype == dtype
    if is_float(dtype):
        bound = float(float_info(dtype).eps) / 2
        np.testing.assert_allclose(got.astype("f8"), exact.astype("f8"), bound, 1e-13, strict=True)
    else:
        assert got.shape == exact.shape
        assert np.abs(got.astype("f8") - exact).max() <= 0.5 + 1e-4


@settings(max_examples=60)
@given(sides, sides, st.sampled_from(REALS), generators)
def test_nearest_resize(engine, old, new, dtype, random):
    x = hard_values(random, (2, *old, 3), dtype)
    rows, columns = (
        [math.ceil(at - HALF) for at in centres(*p)] for p in zip(old, new, strict=True)
    )
    assert_same_bits(
        engine.run("resize_image", x=x, size=new, mode="nearest"), x[:, rows][:, :, columns]
    )


@pytest.mark.parametrize("dtype", ["u1", "f4", "i2"])
@pytest.mark.parametrize("shape", [(1, 700, 600, 3), (900, 20, 18, 2)])
def test_halving_large_images_averages_each_square(engine, shape, dtype):
    x = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    size = shape[1] // 2, shape[2] // 2
    means = x.reshape(len(x), size[0], 2, size[1], 2, -1).mean((2, 4))
    expected = means if dtype == "f4" else np.floor(means + 0.5)
    assert_same_bits(engine.run("resize_image", x=x, size=size), expected.astype(dtype))


def test_resizing_hard_values(engine):
    x = np.array([[1, np.inf, 1.7e308], [np.nan, 2, -1.7e308]])[..., None]
    np.testing.assert_array_equal(engine.run("resize_image", x=x, size=[2, 3]), x)
    for dtype in ("i8", "u8", "i4"):
        top = np.full((2, 2, 1), np.iinfo(dtype).max, dtype)
        assert (engine.run("resize_image", x=top, size=[3, 5]) > top.max() * 0.999).all()
    assert engine.run("resize_image", x=[[[0], [1]]], size=[1, 1]).tolist() == [[[0.5]]]
    assert engine.run("resize_image", x=np.ones((0, 2, 2, 3)), size=[1, 4]).shape == (0, 1, 4, 3)
    for shape in ((2, 2), (0, 2, 1)):
        with refused("SHAPE_MISMATCH"):
            engine.run("resize_image", x=np.ones(shape), size=[1, 1])
    for size in ([2], [0, 2]):
        with refused("INVALID_REQUEST", "size"):
            engine.run("resize_image", x=x, size=size)


def survivors(boxes, scores, threshold):
    corners = boxes.astype("i8").reshape(-1, 2, 2)
    low, high = corners.min(1), corners.max(1)
    areas, kept = (high - low).prod(1), []
    for box in stable_order(scores, descending=True):
        sides = np.minimum(high[kept], high[box]) - np.maximum(low[kept], low[box])
        shared = sides.clip(0).prod(1)
        union = areas[kept] + areas[box] - shared
        if not (shared * threshold.denominator > union * threshold.numerator).any():
            kept.append(box)
    return np.int64(kept)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=40)
@given(st.integers(0, 100), number_dtype, number_dtype, st.integers(0, 10), generators)
def test_non_max_suppression(engine, count, dtype, score_dtype, tenths, random):
    boxes = random.integers(0, 12, (count, 4)).astype(dtype)
    scores = hard_values(random, (count,), score_dtype)
    got = engine.run("non_max_suppression", boxes=boxes, scores=scores, iou_threshold=tenths / 10)
    assert_same_bits(got, survivors(boxes, scores, Fraction(tenths, 10)))


def test_suppression_of_many_boxes_at_any_scale(engine):
    random = np.random.default_rng(0)
    boxes = random.integers(0, 60, (4500, 1, 2)) + random.integers(10, 30, (4500, 1, 2)) * [
        [0],
        [1],
    ]
    boxes, scores = boxes.reshape(-1, 4), random.random(4500)
    expected = survivors(boxes, scores, HALF)
    for scale in (1, 2.0**900, -(2.0**-900)):
        got = engine.run(
            "non_max_suppression", boxes=boxes * scale, scores=scores, iou_threshold=0.5
        )
        assert_same_bits(got, expected)


def test_suppression_of_no_boxes_or_bad_ones(engine):
    good = {"boxes": [[0, 0, 1, 1]], "scores": [1], "iou_threshold": 0.5}
    assert engine.run("non_max_suppression", **good | {"boxes": [], "scores": []}).shape == (0,)
    for fields, code in (
        ({"boxes": [[0, 0, np.nan, 1]]}, "NON_FINITE_INPUT"),
        ({"scores": [1, 2]}, "SHAPE_MISMATCH"),
        ({"iou_threshold": 50}, "INVALID_REQUEST"),
        ({"iou_threshold": np.nan}, "INVALID_REQUEST"),
    ):
        with refused(code):
            engine.run("non_max_suppression", **good | fields)


any_sides = st.tuples(st.integers(1, 40), st.integers(1, 40))


def by_pillow(x, size, mode):
    """An axis at a time, since from release 13 on Pillow takes the height first for some sizes."""
    chosen = Image.Resampling["BICUBIC" if mode == "cubic" else "BILINEAR"]
    return np.array(Image.fromarray(x).resize((size[1], len(x)), chosen).resize(size[::-1], chosen))


@settings(max_examples=60)
@given(any_sides, any_sides, st.sampled_from(["linear", "cubic"]), st.booleans(), generators)
def test_antialiasing_is_pillows(engine, old, new, mode, is_harsh, random):
    x = random.integers(0, 256, (2, *old, 3), np.uint8)
    x = (x > 127) * np.uint8(255) if is_harsh else x
    options = {"size": new, "mode": mode, "antialias": True}
    got = engine.run("resize_image", x=x, **options)
    assert got.dtype == np.uint8
    assert np.abs(got.astype(int) - [by_pillow(each, new, mode) for each in x]).max() <= 1
    grey = x[0, :, :, 0].astype("f4")
    got = engine.run("resize_image", x=grey[..., None], **options)[..., 0]
    np.testing.assert_allclose(got, by_pillow(grey, new, mode), atol=1e-4, strict=True)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize(("old", "new"), [(1, 2), (2, 1), (259, 31), (31, 259)])
def test_each_channel_of_bytes_is_resized_as_pillow_does_it(engine, channels, old, new):
    x = np.random.default_rng(0).choice(np.uint8([0, 1, 254, 255]), (19, old, channels))
    got = engine.run("resize_image", x=x, size=[19, new], mode="cubic", antialias=True)
    planes = [by_pillow(x[..., each], (19, new), "cubic") for each in range(channels)]
    assert_same_bits(got, np.stack(planes, axis=-1))


def cubic_weights(old, new):
    """Keys's filter with the coefficient -3/4, and the edge pixels repeated."""
    weights = np.zeros((new, old))
    for row in range(new):
        at = (row + HALF) * old / new - HALF
        for position in range(math.floor(at) - 1, math.floor(at) + 3):
            d = abs(at - position)
            weight = 5 * d**3 / 4 - 9 * d**2 / 4 + 1 if d < 1 else -3 * (d - 1) * (d - 2) ** 2 / 4
            weights[row, min(max(position, 0), old - 1)] += weight
    return weights


@settings(max_examples=40)
@given(sides, sides, st.sampled_from([1, 3, 17]), st.sampled_from(REALS), generators)
def test_cubic_resize(engine, old, new, channels, dtype, random):
    x = random_values(random, (*old, channels), dtype, 127)
    got = engine.run("resize_image", x=x, size=new, mode="cubic")
    exact = np.einsum("hy,wx,yxc->hwc", *map(cubic_weights, old, new), x.astype("f8"))
    assert (got.dtype, got.shape) == (dtype, exact.shape)
    if is_float(dtype):
        assert np.abs(got.astype("f8") - exact).max() <= 16 * 127 * float(float_info(dtype).eps)
    else:
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        assert np.abs(got.astype("f8") - exact.clip(*limits)).max() <= 0.5 + 1e-9


def test_filters_on_large_and_odd_images(engine):
    x = np.random.default_rng(0).integers(0, 256, (700, 500, 3), np.uint8)
    expected = by_pillow(x, (224, 333), "linear")
    for dtype in ("uint8", "int32"):
        got = engine.run("resize_image", x=x.astype(dtype), size=[224, 333], antialias=True)
        assert np.abs(got.astype(int) - expected).max() <= 1
    spike = np.float32([[[1], [np.inf], [3]]])
    assert_same_bits(engine.run("resize_image", x=spike, size=[1, 3], mode="cubic"), spike)
    with refused("INVALID_REQUEST", "antialias"):
        engine.run("resize_image", x=x, size=[2, 2], mode="nearest", antialias=True)
