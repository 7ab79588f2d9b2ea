import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import any_dtype, assert_same_bits, generators, random_bits, refused, shapes

X = np.arange(6).reshape(2, 3)


@given(shapes(min_rank=1, empty=False), any_dtype, generators)
def test_reshape(engine, shape, dtype, random):
    x, new = random_bits(random, shape, dtype), [-1, *random.permutation(shape)[1:], 1]
    got = engine.run("reshape", x=x, shape=new)
    assert_same_bits(got, x.reshape(new))
    assert not np.shares_memory(got, x)


@given(shapes(min_rank=1), any_dtype, generators)
def test_slice_alone_and_as_a_view(engine, shape, dtype, random):
    x = random_bits(random, shape, dtype)
    axes = random.permutation(x.ndim)[: random.integers(1, x.ndim + 1)].tolist()
    index = [slice(None)] * x.ndim
    for axis in axes:
        step, n = int(random.choice([1, 1, 1, 2, -1, -3])), shape[axis]
        ends = sorted(random.integers(-1, n + 3, 2).tolist())[:: 1 if step > 0 else -1]
        index[axis] = slice(*(end - n * int(random.integers(2)) for end in ends), step)
    bounds = {
        name + "s": [getattr(index[a], name) for a in axes] for name in ("start", "stop", "step")
    }
    steps = [
        {"id": "part", "op": "slice", "x": "x", "axes": axes, **bounds},
        {"id": "twice", "op": "concat", "tensors": ["part", "part"]},
    ]
    expected = x[tuple(index)]
    assert_same_bits(engine.run("slice", x=x, axes=axes, **bounds), expected)
    assert_same_bits(engine.pipeline({"x": x}, steps)["twice"], np.concatenate([expected] * 2))


@given(shapes(min_rank=1, empty=False), any_dtype, st.sampled_from(["i1", "i8", "u2"]), generators)
def test_gather(engine, shape, dtype, index_dtype, random):
    x, axis = random_bits(random, shape, dtype), int(random.integers(len(shape)))
    reach, picks = min(shape[axis], 127), [(), (0,), (1,), (3,), (2, 2)][random.integers(5)]
    indices = np.asarray(
        random.integers(0 if index_dtype == "u2" else -reach, reach, picks, index_dtype)
    )
    assert_same_bits(
        engine.run("gather", x=x, indices=indices, axis=axis), np.take(x, indices, axis)
    )


@given(shapes(most=100_000), any_dtype, st.integers(1, 5), generators)
def test_stack(engine, shape, dtype, count, random):
    parts = [random_bits(random, shape, dtype) for _ in range(count)]
    axis = int(random.integers(-len(shape) - 1, len(shape) + 1))
    assert_same_bits(engine.run("stack", tensors=parts, axis=axis), np.stack(parts, axis))


@given(shapes(most=10_000), any_dtype, st.lists(st.integers(0, 4), max_size=3), generators)
def test_tile(engine, shape, dtype, repeats, random):
    x = random_bits(random, shape, dtype)
    assert_same_bits(engine.run("tile", x=x, repeats=repeats), np.tile(x, repeats))


@given(shapes(min_rank=1, max_rank=4, most=20_000), any_dtype, generators)
def test_pad(engine, shape, dtype, random):
    x, widths = random_bits(random, shape, dtype), random.integers(0, 4, (len(shape), 2))
    got = engine.run("pad", x=x, before=widths[:, 0], after=widths[:, 1], value=1)
    assert_same_bits(got, np.pad(x, widths, constant_values=1))


def test_pad_values_are_exact(engine):
    def padding(dtype, value):
        return engine.run("pad", x=np.zeros(0, dtype), before=[1], after=[0], value=value).item()

    assert padding("u8", 2**64 - 1) == 2**64 - 1
    assert padding("i8", -(2**53) - 1) == -(2**53) - 1
    assert padding("f4", 2**60 + 2**36 + 1) == 2**60 + 2**37
    assert padding("f2", "-Infinity") == -np.inf
    assert padding("?", True) is True
    for dtype, value in [
        ("u1", 256),
        ("i4", 0.5),
        ("i4", "NaN"),
        ("f2", 1e5),
        ("f8", 10**400),
        ("?", 2),
    ]:
        with refused("INVALID_REQUEST", "cannot hold"):
            padding(dtype, value)


@pytest.mark.parametrize(
    ("op", "fields", "code"),
    [
        ("reshape", {"shape": [-1, -1]}, "SHAPE_MISMATCH"),
        ("reshape", {"shape": [4, -1]}, "SHAPE_MISMATCH"),
        ("reshape", {"shape": [0, -1]}, "SHAPE_MISMATCH"),
        ("reshape", {"shape": [-2, -3]}, "SHAPE_MISMATCH"),
        ("slice", {"starts": [0], "stops": [1], "steps": [0]}, "INVALID_REQUEST"),
        ("slice", {"starts": [0], "stops": [1, 1]}, "INVALID_REQUEST"),
        ("slice", {"starts": [0, 0], "stops": [1, 1], "axes": [0, -2]}, "INVALID_AXIS"),
        ("slice", {"starts": [0] * 3, "stops": [1] * 3}, "INVALID_AXIS"),
        ("gather", {"indices": [0, 2]}, "INDEX_OUT_OF_RANGE"),
        ("gather", {"indices": [-3]}, "INDEX_OUT_OF_RANGE"),
        ("gather", {"indices": np.array([2**64 - 1], "u8")}, "INDEX_OUT_OF_RANGE"),
        ("gather", {"x": np.zeros((2, 0)), "indices": [2]}, "INDEX_OUT_OF_RANGE"),
        ("gather", {"x": np.zeros((0, 2)), "indices": [0]}, "INDEX_OUT_OF_RANGE"),
        ("tile", {"repeats": [-1]}, "INVALID_REQUEST"),
        ("tile", {"repeats": [10**6, 10**6]}, "LIMIT_EXCEEDED"),
        ("pad", {"before": [1], "after": [1]}, "SHAPE_MISMATCH"),
        ("pad", {"before": [1, -1], "after": [1, 1]}, "INVALID_REQUEST"),
        ("expand", {"shape": [-1, 2, 3]}, "SHAPE_MISMATCH"),
        ("expand", {"shape": [3]}, "SHAPE_MISMATCH"),
        ("transpose", {"perm": [0, 1, 2]}, "INVALID_AXIS"),
        ("transpose", {"perm": [0, -2]}, "INVALID_AXIS"),
        ("transpose", {"perm": [True, False]}, "INVALID_REQUEST"),
        ("transpose", {"perm": np.array([1.0, 0.0])}, "INVALID_REQUEST"),
    ],
)
def test_refusals(engine, op, fields, code):
    with refused(code):
        engine.run(op, **{"x": X} | fields)
