"""A stored tensor with no axes, in an update."""

import numpy as np
import pytest

from tensorwire.client import Client
from tests.support import refused


@pytest.fixture
def store(server):
    with Client(server.url) as client:
        client.store.put("running", {"n": np.array(1), "mean": np.array(4, np.float32)})
        yield client.store


def test_a_running_mean_reads_the_count_as_it_was(store):
    store.update("running", "seen = n\nn += 1\nmean = (mean * int(seen) + x) / int(n)", {"x": 6})
    store.update("running", "mean += np.float64(0.5)")
    assert store.get("running") == {"n": 2, "mean": 5.5}
    assert store.get("running")["mean"].dtype == np.float32


@pytest.mark.parametrize(
    "program",
    ["m = n\nm += 1", "def bump(m):\n    m += 1\nbump(n)", "m = load('running/n')\nm += 1"],
)
def test_a_change_that_would_be_lost_is_refused(store, program):
    with refused("INVALID_PROGRAM", "would stay as it was", line=2):
        store.update("running", program)


@pytest.mark.parametrize("program", ["m = n\nm += 1\nn = m", "m = n\nm[...] += 1", "n.fill(2)"])
def test_a_change_that_reaches_it_is_stored(store, program):
    store.update("running", program)
    assert store.get("running")["n"] == 2
