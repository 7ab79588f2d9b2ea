import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import float_info, is_float
from tests.support import (
    assert_same_bits,
    float_dtype,
    generators,
    integer_dtype,
    random_bits,
    random_values,
    refused,
)

lengths = st.sampled_from([0, 1, 2, 3, 17, 257, 530])
batch_pairs = st.sampled_from([((), ()), ((2,), (2,)), ((2, 1), (1, 3)), ((), (2,)), ((0,), (1,))])


def assert_near(got, expected, dtype, slack):
    dtype = dtype if is_float(dtype) else np.dtype("f8")
    assert (got.dtype, got.shape) == (dtype, np.shape(expected))
    tolerance = float(float_info(dtype).eps) * (1 if dtype.itemsize == 2 else slack)
    atol = tolerance * np.abs(expected).max(initial=0) + (1e-4 if dtype.itemsize == 2 else 0)
    np.testing.assert_allclose(got.astype("f8"), expected, 0, atol)


@settings(max_examples=100)
@given(batch_pairs, lengths, lengths, lengths, float_dtype, st.integers(0, 7), generators)
def test_float_matmul(engine, batches, m, k, n, dtype, form, random):
    a = random_values(random, (k,) if form in (0, 2) else (*batches[0], m, k), dtype)
    b = random_values(random, (k,) if form in (1, 2) else (*batches[1], k, n), dtype)
    assert_near(engine.run("matmul", a=a, b=b), a.astype("f8") @ b.astype("f8"), dtype, 300)


@settings(max_examples=400)
@given(batch_pairs, st.sampled_from([0, 1, 3, 600]), integer_dtype, generators)
def test_integer_matmul_is_exact_or_refused(engine, batches, k, dtype, random):
    bits, limits = 8 * dtype.itemsize, np.iinfo(dtype)
    shift = int(random.integers(bits))
    a = random_bits(random, (*batches[0], 2, k), dtype) >> shift
    b = random_bits(random, (*batches[1], k, 3), dtype) >> min(
        bits - 1, bits - shift + int(random.integers(9))
    )
    exact = a.astype(object) @ b.astype(object)
    misfits = np.argwhere((exact < limits.min) | (exact > limits.max))
    if len(misfits):
        with refused("NUMERIC_OVERFLOW", index=misfits[0].tolist()):
            engine.run("matmul", a=a, b=b)
    else:
        assert_same_bits(engine.run("matmul", a=a, b=b), exact.astype(dtype))


def test_matmul_at_the_edges(engine):
    big = 2**63 - 1
    assert engine.run("matmul", a=[big, -big, 5], b=[big, big, 1]) == 5
    assert engine.run("matmul", a=[np.inf, 1], b=[1, 1]) == np.inf
    assert engine.run("matmul", a=np.ones(4096, "f2"), b=np.ones(4096, "f2")) == 4096
    for a in ([2**32], np.array([300], "f2"), [1e200]):
        with refused("NUMERIC_OVERFLOW"):
            engine.run("matmul", a=a, b=a)
    for a, b in [(1, [1]), ([[1, 2]], [[1, 2]]), (np.ones((2, 1, 1)), np.ones((3, 1, 1)))]:
        with refused("SHAPE_MISMATCH"):
            engine.run("matmul", a=a, b=b)
