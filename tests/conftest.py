import os

import pytest
from hypothesis import HealthCheck, settings

from tests.server import Server

# For the reference values: threaded, NumPy's BLAS crawls on a machine that is busy.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
# For a longer hunt: pytest --hypothesis-profile=long
settings.register_profile("long", settings.get_profile("seeded"), max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server():
    """A server with default settings, shared by the tests that leave it as they found it."""
    with Server() as running:
        yield running
        assert '"code":"INTERNAL"' not in running.log, running.log[-4000:]


def poisoned(array):
    array.reshape(-1).view("u1").fill(0x7B)
    return array


@pytest.fixture(scope="session")
def engine():
    from tensorwire.engine import Engine

    with Engine(threads=3) as running:
        # Reused buffers hold stale bytes, so a kernel that skips an element must not find zeros.
        take = running.buffers.empty
        running.buffers.empty = lambda shape, dtype: poisoned(take(shape, dtype))
        yield running
