import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.engine import Engine
from tests.support import assert_same_bits, generators, refused

ALONG_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
ALONG_AXES = ["fftn", "ifftn", "rfftn", "irfftn"]


def assert_as_numpy(engine, op, x, **fields):
    got, transform = engine.run(op, x=x, **fields), getattr(np.fft, op)
    assert got.dtype == transform(x, **fields).dtype
    exact = transform(x.astype("G" if x.dtype.kind == "c" else "g"), **fields)
    assert got.shape == exact.shape
    allowed = 16 * np.finfo(got.dtype).eps * abs(exact).max(initial=0)
    assert abs(got - exact).max(initial=0) <= allowed


@settings(max_examples=200)
@given(
    st.sampled_from(ALONG_AXIS + ALONG_AXES),
    st.sampled_from(["f2", "f4", "f8", "i1", "?", "c8", "c16"]),
    st.sampled_from(["backward", "ortho", "forward"]),
    generators,
)
def test_against_numpy_in_extended_precision(engine, op, dtype, norm, random):
    shape = random.choice([2, 3, 8, 13], random.integers(1, 4))
    x = random.uniform(-3, 3, shape).astype(dtype)
    if x.dtype.kind == "c":
        if op in ("rfft", "rfftn", "ihfft"):
            with refused("UNSUPPORTED_DTYPE"):
                engine.run(op, x=x)
            return
        x.imag = random.uniform(-3, 3, shape)
    axes = (random.permutation(x.ndim)[: random.integers(1, 4)] - x.ndim).tolist()
    lengths = random.integers(1, 20, len(axes)).tolist() if random.random() < 0.6 else None
    if op in ALONG_AXES:
        assert_as_numpy(engine, op, x, s=lengths, axes=axes, norm=norm)
    else:
        assert_as_numpy(engine, op, x, n=lengths and lengths[0], axis=axes[0], norm=norm)


@pytest.mark.parametrize(
    ("op", "shape"),
    [
        ("fftn", (300, 301)),
        ("irfftn", (9, 70, 130)),
        ("rfft", (3, 40_009)),
        ("fftn", (5, 128, 256)),
        ("ifftn", (20, 9000)),
        ("rfft", (150_000,)),
        ("rfftn", (600, 512)),
    ],
)
def test_large_transforms_are_split_without_changing_a_bit(engine, op, shape):
    x = np.random.default_rng(1).standard_normal(shape, "f4")
    assert_as_numpy(engine, op, x)
    transposed = [{"id": "t", "op": "transpose", "x": "x"}, {"id": "out", "op": op, "x": "t"}]
    with Engine(threads=1) as alone:
        assert_same_bits(alone.pipeline({"x": x.T.copy()}, transposed)["out"], engine.run(op, x=x))


@pytest.mark.parametrize("op", ["fft", "ifft", "rfft"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [2**power for power in range(3, 14)])
def test_powers_of_two(engine, op, dtype, length):
    random = np.random.default_rng(length)
    x = random.standard_normal((19, 2 * length), dtype)
    x = x[:, :length] if op == "rfft" else x.view(np.result_type(dtype, "c8"))
    for norm in "backward", "ortho", "forward":
        assert_as_numpy(engine, op, x, norm=norm)
    whole = engine.run(op, x=x)
    assert_same_bits(engine.run(op, x=x[17]), whole[17])
    assert not engine.run(op, x=np.ones(length, dtype))[1:].any()
    x[3, 5] = np.nan
    spoilt = engine.run(op, x=x)
    assert np.isnan(spoilt[3]).all()
    assert_same_bits(spoilt[4:], whole[4:])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [9, 18, 45, 77, 254, 1000, 3 * 251, 4200, 8190, 3**9])
def test_lengths_of_small_factors_along_any_axis(engine, dtype, length):
    random = np.random.default_rng(length)
    reals = random.standard_normal((2, length, 18 if length < 2000 else 2), dtype)
    pairs = reals.view(np.result_type(dtype, "c8"))
    for op, x in ("fft", reals), ("ifft", pairs), ("rfft", reals), ("irfft", pairs):
        rows = x.transpose(0, 2, 1).copy()
        assert_as_numpy(engine, op, x, n=length, axis=1)
        assert_as_numpy(engine, op, rows, n=length, norm="ortho")
        whole = engine.run(op, x=rows, n=length)
        rows[0, 0, 2] = np.nan
        spoilt = engine.run(op, x=rows, n=length)
        assert np.isnan(spoilt[0, 0]).all()
        assert_same_bits(spoilt[1], whole[1])
        assert_same_bits(engine.run(op, x=rows[1, -1], n=length), whole[1, -1])


def test_a_power_of_two_overflows_only_if_its_result_does(engine):
    x = np.zeros((3, 64), "f4")
    x[2, 0] = 3e38
    assert (engine.run("rfft", x=x)[2] == x[2, 0]).all()
    x[2, 32] = -3e38
    with refused("NUMERIC_OVERFLOW", index=[2, 1]):
        engine.run("rfft", x=x)


def test_lengths_and_axes(engine):
    x = np.arange(24.0).reshape(2, 3, 4)
    np.testing.assert_allclose(engine.run("fftn", x=x, s=[-1, 5]), np.fft.fft2(x, (3, 5)), 0, 1e-12)
    assert engine.run("fft", x=np.ones((2, 0)), n=2).tolist() == [[0, 0], [0, 0]]
    assert engine.run("rfft", x=np.ones((0, 4))).shape == (0, 3)
    for code, op, fields in (
        ("SHAPE_MISMATCH", "fft", {"x": []}),
        ("SHAPE_MISMATCH", "irfft", {"x": [1]}),
        ("INVALID_REQUEST", "fft", {"n": 0}),
        ("INVALID_REQUEST", "fftn", {"s": [0]}),
        ("INVALID_REQUEST", "fftn", {"s": [2], "axes": [0, 1]}),
        ("INVALID_AXIS", "fftn", {"axes": [0, 0]}),
        ("INVALID_AXIS", "fftn", {"x": 1}),
        ("INVALID_AXIS", "fft", {"axis": 3}),
        ("LIMIT_EXCEEDED", "fft", {"n": 2**62}),
    ):
        with refused(code):
            engine.run(op, **{"x": x} | fields)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_overflow_is_only_for_a_result_that_does_not_fit(engine, dtype):
    largest, tiny = np.finfo(dtype).max, np.finfo(dtype).tiny
    x = np.array([[np.nan] * 4, [tiny] * 4, [largest] * 4], dtype)
    for op in "ifft", "irfft":
        got = engine.run(op, x=x, n=4)
        assert np.isnan(got[0]).all()
        assert got[1:].tolist() == [[tiny, 0, 0, 0], [largest, 0, 0, 0]]
    assert engine.run("ifftn", x=x[[2, 2]]).tolist() == [[largest, 0, 0, 0], [0] * 4]
    with refused("NUMERIC_OVERFLOW", index=[2, 0]):
        engine.run("fft", x=x)
    with refused("NUMERIC_OVERFLOW"):
        engine.run("hfft", x=np.full(3, 60_000, "f2"))
