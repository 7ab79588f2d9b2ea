import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.job import Job
from tensorwire.cpu.kernels.copy import copying
from tests.support import any_dtype, assert_same_bits, generators, random_bits, refused, shapes


@given(shapes(), any_dtype, generators)
def test_transpose(engine, shape, dtype, random):
    x, perm = random_bits(random, shape, dtype), random.permutation(len(shape))
    assert_same_bits(engine.run("transpose", x=x, perm=perm - len(shape)), x.transpose(perm))


@given(shapes(), any_dtype, generators)
def test_expand(engine, shape, dtype, random):
    kept = [length if random.random() < 0.5 else 1 for length in shape][random.integers(0, 2) :]
    x = random_bits(random, kept, dtype)
    assert_same_bits(engine.run("expand", x=x, shape=shape), np.broadcast_to(x, shape))


@given(st.lists(st.sampled_from([1, 3]), max_size=3), st.lists(st.sampled_from([1, 3]), max_size=3))
def test_bidirectional_expand_is_broadcasting(engine, shape, other):
    x = np.arange(math.prod(shape)).reshape(shape)
    got = engine.run("expand", x=x, shape=other, mode="bidirectional")
    assert_same_bits(got, x * np.ones(other, int))


@given(shapes(min_rank=1, most=200_000), any_dtype, st.integers(1, 6), st.booleans(), generators)
def test_concat(engine, shape, dtype, count, equal, random):
    axis = int(random.integers(len(shape)))
    lengths = [shape[axis] if equal else random.integers(shape[axis] + 1) for _ in range(count)]
    parts = [random_bits(random, (*shape[:axis], n, *shape[axis + 1 :]), dtype) for n in lengths]
    assert_same_bits(engine.run("concat", tensors=parts, axis=axis), np.concatenate(parts, axis))


def fenced(shape, dtype, offset):
    """A target between bytes that must stay as they are."""
    nbytes = math.prod(shape) * dtype.itemsize
    room = np.full(nbytes + 512, 0xA5, np.uint8)
    start = 128 + -room.ctypes.data % 64 + offset * dtype.itemsize
    fences = room[:start], room[start + nbytes :]
    return room[start : start + nbytes].view(dtype).reshape(shape), fences


@settings(max_examples=500)
@given(
    shapes(min_rank=1, most=150_000),
    any_dtype,
    st.sampled_from([0, 1, 5]),
    st.booleans(),
    generators,
)
def test_any_view_is_copied_and_nothing_else_written(shape, dtype, offset, streaming, random):
    view = random_bits(random, shape, dtype)
    if random.random() < 0.4:
        view = view[tuple(slice(None, None, random.choice([1, 1, -1, 2])) for _ in shape)]
    if random.random() < 0.3:
        view = np.broadcast_to(view[..., :1], view.shape)
    if random.random() < 0.6:
        view = view.transpose(random.permutation(view.ndim))
    target, fences = fenced(view.shape, dtype, offset)
    with mock.patch.object(copying, "_STREAM_BYTES", 0 if streaming else 1 << 40):
        copying.copy(Job(), target, view)
    assert_same_bits(target, view)
    assert all((fence == 0xA5).all() for fence in fences)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("channels", [2, 3, 4, 5])
@pytest.mark.parametrize("pixels", [4096, 4099])
def test_narrow_axes_past_the_cache(monkeypatch, dtype, channels, pixels):
    monkeypatch.setattr(copying, "_STREAM_BYTES", 0)
    x = random_bits(np.random.default_rng(0), (channels, pixels), dtype)
    for view in (x.T, x.T.copy().T, np.broadcast_to(x[0, :, None], x.T.shape)):
        target, fences = fenced(view.shape, x.dtype, 0)
        copying.copy(Job(), target, view)
        assert_same_bits(target, view)
        assert all((fence == 0xA5).all() for fence in fences)
    target, fences = fenced(x.T.shape, x.dtype, 0)
    copying.join(Job(), target, list(x[..., None]), 1)
    assert_same_bits(target, x.T)
    assert all((fence == 0xA5).all() for fence in fences)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 2_000_003), 1), ((3, 700_001), 1), ((1500, 1501), 0)]
)
def test_large_concat(engine, shape, axis):
    parts = [random_bits(np.random.default_rng(seed), shape, "f4") for seed in range(2)]
    assert_same_bits(engine.run("concat", tensors=parts, axis=axis), np.concatenate(parts, axis))


def test_the_limits_of_rank_and_count(engine):
    x = np.arange(2**14).reshape([2] * 14 + [1] * 18)
    assert_same_bits(engine.run("transpose", x=x), x.T)
    with refused("LIMIT_EXCEEDED", "rank 33"):
        engine.run("expand", x=x, shape=[1, *x.shape])
    parts = list(np.arange(10_001).reshape(-1, 1))
    assert_same_bits(engine.run("concat", tensors=parts[:-1]), np.arange(10_000))
    with refused("LIMIT_EXCEEDED", "10000"):
        engine.run("concat", tensors=parts)
    with refused("LIMIT_EXCEEDED"):
        engine.run("expand", x=[1], shape=[0, 2**62, 2**62])
