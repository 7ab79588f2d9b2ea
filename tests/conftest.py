import contextlib
import functools
import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.server import ACCELERATED, PLAIN, TRANSPORTS, Server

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


def pytest_configure(config):
    config.addinivalue_line("markers", "accelerator_only: tests what plain ASGI does not give")


@pytest.fixture(scope="session", autouse=True)
def _own_data_folder(tmp_path_factory):
    """So that no app with default settings finds the store of the user who runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.delenv("TENSORWIRE_STORE", raising=False)
        yield


def pytest_collection_modifyitems(items):
    def applies(item):
        is_plain = hasattr(item, "callspec") and item.callspec.params.get("transport") == PLAIN
        return not (is_plain and item.get_closest_marker("accelerator_only"))

    items[:] = filter(applies, items)
    # Collecting garbage among all that has been imported would take a tenth of the run.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="module", params=TRANSPORTS)
def transport(request):
    return request.param


@pytest.fixture(scope="session")
def shared_server():
    """Gives a transport's server with default settings, for tests that leave it as it was."""

    @functools.cache
    def start(transport):
        running = stack.enter_context(Server(transport=transport))
        stack.callback(check_log, running)
        return running

    def check_log(running):
        assert '"code":"INTERNAL"' not in running.log, running.log[-4000:]

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="session")
def server(shared_server):
    return shared_server(ACCELERATED)


@pytest.fixture(scope="module")
def each_server(shared_server, transport):
    """Runs a test on both transports."""
    return shared_server(transport)


def poisoned(array):
    array.reshape(-1).view("u1").fill(0x7B)
    return array


@pytest.fixture(scope="session")
def engine():
    """It plans a program at its first run. `tests/frontend/speeds.py` has the other ways."""
    from tensorwire.engine import Engine
    from tensorwire.engine.executor import Executor

    with Engine(threads=3) as running:
        running.executor = Executor(running.limits._replace(runs_before_plan=0))
        # Reused buffers hold stale bytes, so a kernel that skips an element must not find zeros.
        take = running.buffers.empty
        running.buffers.empty = lambda shape, dtype: poisoned(take(shape, dtype))
        yield running
