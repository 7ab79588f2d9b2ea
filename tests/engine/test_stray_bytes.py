"""A `bool` byte that is neither 0 nor 1 is true in a caller's array, and refused in a request."""

import numpy as np
import pytest

from tensorwire.client import Client
from tensorwire.client.messages import as_base64
from tensorwire.core.job import Job
from tensorwire.request.sources import ArraySource
from tests.support import assert_same_bits, refused

# Enough for a plan to be pinned, and for its chains to be replayed.
RUNS = 7


@pytest.mark.parametrize(
    "program",
    [
        "mask & ~other, mask == other, np.where(other, mask, ~mask), mask[::-1] * 1.5",
        "mask.sum(), mask.any(), mask.all(), mask.max(), mask.reshape(-1, 4).sum(axis=1)",
        "mask.argmax(), other.argmin(), np.packbits(mask), mask.reshape(-1, 4).argmax(axis=1)",
        "mask, ~other",
        "mask[::2], np.sort(other[:99])",
        "mask.view(np.uint8) + 1, np.cumsum(other)",
        "out = mask.copy(); out[1:-1] = mask[2:] | other[2:]; out",
        "np.flatnonzero(mask), np.unique(other)",
    ],
)
def test_any_byte_but_zero_is_true(engine, program):
    random = np.random.default_rng(0)
    given = {
        name: random.choice(np.uint8([0, 1, 2, 128, 255]), 140_004) for name in ("mask", "other")
    }
    expected = engine.evaluate(program, {name: x != 0 for name, x in given.items()})
    kept = {name: x.copy() for name, x in given.items()}
    for _ in range(RUNS):
        results = engine.evaluate(program, {name: x.view(bool) for name, x in given.items()})
        for name, got in results.items():
            assert got.tobytes() == expected[name].tobytes()
    assert_same_bits(np.stack([*given.values()]), np.stack([*kept.values()]))


def test_a_request_is_refused_at_the_first():
    source = ArraySource(np.uint8([[1, 0], [2, 3]]).view(bool), "/x")
    with refused("INVALID_TENSOR", index=[1, 0]):
        source.load(Job(), source.dtype)


def test_the_client_sends_only_zeros_and_ones(server):
    mask = np.uint8([0, 2, 255, 1]).view(bool)
    with Client(server.url) as service:
        assert service.evaluate("mask.sum()", {"mask": mask})["result"] == 3
    assert as_base64(mask) == as_base64(np.array([False, True, True, True]))
