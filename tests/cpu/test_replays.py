"""A chain that is repeated in one native call gives what its runner gives."""

import numpy as np
import pytest

from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.cpu.chains import runner
from tensorwire.cpu.chains.builder import ChainBuilder
from tests.support import assert_same_bits, refused

# Enough for a replay to be made, and then used.
RUNS = 6


@pytest.fixture(autouse=True)
def _no_new_loops(monkeypatch):
    monkeypatch.setattr(runner, "SPECIALIZE_AFTER", 2**62)


@pytest.mark.parametrize("shape", [(3, 5), (1, 150_001), (4099, 33), (33, 4099), (200, 40)])
def test_a_replay_reads_the_new_arrays(engine, shape):
    program = "x - y, x.mean(), x.std(axis=0), y.argmax(axis=1), (x > 3).any(), (y < 4).all()"
    random = np.random.default_rng(0)
    x = random.normal(size=shape)
    for _ in range(RUNS):
        engine.evaluate(program, {"x": x, "y": x})
    for scale in 0.1, 9:
        inputs = {name: scale * random.normal(size=shape) for name in "xy"}
        expected = eval(program, dict(inputs))
        for got, right in zip(engine.evaluate(program, inputs).values(), expected, strict=True):
            np.testing.assert_allclose(got, right, rtol=1e-12, atol=1e-14)


def test_arrays_that_lie_otherwise_go_to_the_runner():
    builder, axes = ChainBuilder(), (0, 1)
    chain = builder.chain([(builder.read(FLOAT64, axes) - builder.read(FLOAT64, axes), axes)])
    x = np.random.default_rng(0).normal(size=(40, 40))
    for a, b in (x, x.T), (x[:9], x[9:18]), (x, x[:1]), (x[::-1], x):
        while not chain.replay:
            chain(Job(), np.empty_like(x), x, x)
        chain(Job(), out := np.empty(a.shape), a, b)
        assert_same_bits(out, a - b)


def test_a_known_call_still_refuses_its_faults(engine):
    i = np.zeros(150_000, "i1")
    for _ in range(RUNS):
        engine.evaluate("i + 1", {"i": i})
    i[149_000] = 127
    with refused("NUMERIC_OVERFLOW", index=[149_000]):
        engine.evaluate("i + 1", {"i": i})


def test_a_known_call_tells_layouts_and_dtypes_apart(engine):
    x = np.arange(36.0).reshape(6, 6)
    unaligned = np.frombuffer(b"-" + x.tobytes(), offset=1).reshape(6, 6)
    for given in x, x.T, x[::-1], x.astype(">f8"), x.astype("i8"), unaligned, x.tolist():
        for _ in range(RUNS):
            got = engine.evaluate("np.sort(-x)", {"x": given})["result"]
            assert_same_bits(got, np.sort(np.negative(given)))
