"""Inputs that are hard to order: ties, zeros of both signs, NaN and the ends of each dtype."""

import numpy as np

from tensorwire.core.dtypes import float_info, is_complex, is_float, real_dtype
from tests.support import random_bits, random_values


def extremes(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if not is_float(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, 0, 1, high - 1, high], dtype)
    info = float_info(dtype)
    sizes = np.array([0, info.smallest_subnormal, 1, 1 + info.eps, info.max, np.inf, np.nan], dtype)
    return np.concatenate((sizes, -sizes))


def hard_values(random, shape, dtype):
    dtype = np.dtype(dtype)
    if is_complex(dtype):
        return hard_values(random, (*shape, 2), real_dtype(dtype)).view(dtype).reshape(shape)
    kind = random.integers(4)
    values = random_values(random, shape, dtype) if kind == 0 else random_bits(random, shape, dtype)
    if kind == 1 and dtype.itemsize > 1:
        # A few clusters, within which only the last bits differ.
        unsigned = np.dtype(f"u{dtype.itemsize}")
        centres = random_bits(random, (random.choice([1, 3, 5000]),), unsigned)
        values = np.asarray(random.choice(centres, shape) ^ random_bits(random, shape, "u1"))
        values = values.view(dtype)
    special = random.random(shape) < random.choice([0, 0, 0.01, 0.5, 1])
    return np.where(special, random.choice(extremes(dtype), shape), values)


def plain(values):
    """The same numbers in a dtype that all of NumPy understands."""
    return values.astype("f4") if values.dtype.kind == "V" else values


def stable_order(x, axis=-1, descending=False):
    keys = plain(x)
    if descending:
        keys = ~keys if keys.dtype.kind in "biu" else -keys
    return np.argsort(keys, axis, stable=True)


def assert_same_values(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(plain(got), plain(expected))
