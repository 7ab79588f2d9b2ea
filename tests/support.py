"""Arrays, strategies and assertions that many tests share."""

import contextlib
import io
import math
import tracemalloc
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from hypothesis import strategies as st

from tensorwire.core.arrays import from_pairs
from tensorwire.core.dtypes import (
    ALL_DTYPES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    float_info,
    is_complex,
    is_float,
    real_dtype,
)
from tensorwire.errors import TensorwireError

any_dtype = st.sampled_from(ALL_DTYPES)
real_or_bool_dtype = st.sampled_from(REALS)
number_dtype = st.sampled_from(NUMBERS)
float_dtype = st.sampled_from(FLOATS)
integer_dtype = st.sampled_from(INTEGERS)
generators = st.integers(0, 2**32).map(np.random.default_rng)

# On both sides of every lane count, tile and task size.
_LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 64, 65, 129, 257, 700, 1025, 4099, 140_001)


@st.composite
def shapes(draw, min_rank=0, max_rank=5, most=600_000, empty=True):
    random = draw(generators)
    lengths = []
    for _ in range(draw(st.integers(min_rank, max_rank))):
        lengths.append(int(random.choice([n for n in _LENGTHS if n * math.prod(lengths) <= most])))
    if empty and lengths and random.random() < 0.05:
        lengths[0] = 0
    return tuple(int(length) for length in random.permutation(lengths))


def random_bits(random, shape, dtype):
    """Any values at all, NaNs and subnormals included."""
    dtype = np.dtype(dtype)
    raw = random.integers(
        0, 2 if dtype.kind == "b" else 256, math.prod(shape) * dtype.itemsize, "u1"
    )
    return raw.view(dtype).reshape(shape)


def random_values(random, shape, dtype, largest=3):
    """Small values, whose sums and products fit."""
    dtype = np.dtype(dtype)
    if is_complex(dtype):
        return from_pairs(random_values(random, (*shape, 2), real_dtype(dtype), largest)).copy()
    if is_float(dtype):
        return np.asarray(random.uniform(-largest, largest, shape)).astype(dtype)
    low = -largest if dtype.kind == "i" else 0
    return np.asarray(random.integers(low, largest + 1, shape)).astype(dtype)


def nearest(value, dtype):
    """Round a number to a float dtype by exact arithmetic; None if it overflows."""
    if not value or (isinstance(value, float) and not math.isfinite(value)):
        return float(value)
    value, info = Fraction(value), float_info(dtype)
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(value / unit) * unit
    return float(rounded) if abs(rounded) <= float(info.max) else None


def assert_same_bits(got, expected):
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.flags.c_contiguous
    same = got.tobytes() == expected.tobytes()
    assert same, f"{got!r}\nis not\n{expected!r}"


@contextlib.contextmanager
def refused(code, mentions="", **context):
    with pytest.raises(TensorwireError) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert mentions in caught.value.detail
    assert caught.value.context.items() >= context.items(), caught.value.context


def assert_problem(reply, status, code, mentions=""):
    problem = reply.json()
    assert (reply.status_code, problem.get("code")) == (status, code), problem
    assert reply.headers["content-type"] == "application/problem+json"
    assert problem["request_id"] == reply.headers["x-request-id"]
    assert mentions in problem["detail"], problem
    assert len(reply.content) < 4096
    return problem


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz_bytes(compressed=False, **arrays):
    file = io.BytesIO()
    (np.savez_compressed if compressed else np.savez)(file, **arrays)
    return file.getvalue()


def from_npy(data):
    return np.load(io.BytesIO(data))


def as_body(data):
    return np.frombuffer(data.encode() if isinstance(data, str) else data, np.uint8)


def damage(original, random, alphabet):
    """Bytes with a few cuts, insertions and replacements. `random` is a `random.Random`."""
    data = bytearray(original)
    for _ in range(random.randint(1, 3)):
        at = random.randint(0, len(data))
        stop = len(data) if random.random() < 0.1 else at + random.randint(0, 2)
        data[at:stop] = random.choices(alphabet, k=random.randint(0, 2))
    return bytes(data)


def damaged(originals, alphabet=bytes(range(256))):
    randoms = st.integers(0, 2**32).map(Random)
    return st.builds(damage, originals, randoms, st.just(alphabet))


def example_array(tensor):
    """A tensor in JSON's full form, as an array."""
    dtype = np.dtype(tensor["dtype"])
    parts = np.array(tensor["data"], object).astype(
        np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    )
    return parts.view(dtype).reshape(tensor["shape"]).copy()


def results_of(runner, op, fields):
    """All of an op's results by name, from an engine or a client."""
    results = runner.run(op.name, **fields)
    return results if len(op.outputs) > 1 else {"result": results}


@contextlib.contextmanager
def traced_memory():
    """Gives a function for the peak so far. No code is compiled meanwhile, as all threads count."""
    from tensorwire.cpu.chains import runner
    from tensorwire.cpu.codegen import variants
    from tensorwire.cpu.codegen.background import COMPILER

    COMPILER.wait_until_idle()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "SPECIALIZE_AFTER", 2**62)
        patch.setattr(variants, "WORTH_COMPILING", 2**80)
        tracemalloc.start()
        try:
            yield lambda: tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
