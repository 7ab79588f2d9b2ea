import pytest

from tests.server import Server


@pytest.fixture(scope="session")
def server():
    """A server with default settings, shared by the tests that leave it as they found it."""
    with Server() as running:
        yield running
        assert '"code":"INTERNAL"' not in running.log, running.log[-4000:]


@pytest.fixture(scope="session")
def engine():
    from tensorwire.engine import Engine

    with Engine(threads=3) as running:
        yield running
