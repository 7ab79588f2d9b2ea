"""Runs the application on uvicorn."""

import contextlib
import ctypes
import os
import signal
import sys
import tempfile
from pathlib import Path

import uvicorn

from tensorwire.api.app import Service, create_app
from tensorwire.api.connection import Connection
from tensorwire.api.log import CONFIG
from tensorwire.api.metrics import SHARED_DIRECTORY
from tensorwire.settings import Settings

# Longer than the 600 s of Google's load balancer, and the 60 s of nginx's and Amazon's: a proxy
# must never reuse a connection that is being closed.
_KEEP_ALIVE_S = 620
# After SIGTERM, readiness fails and replies close their connections for this long before the
# port closes.
_LAME_DUCK_S = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def _tune_malloc() -> None:
    """Let glibc reuse megabyte-sized blocks, but in few arenas so that it cannot hoard them."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        mallopt(_M_ARENA_MAX, 2)


def start_worker() -> Service:
    _tune_malloc()
    return create_app()


def serve(settings: Settings) -> None:
    """Workers read their settings from the environment, so `settings` must have come from it."""
    # uvicorn raises the signal again after a clean shutdown, which should end with status 0.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with contextlib.ExitStack() as cleanup:
        if settings.workers > 1:
            in_memory = "/dev/shm" if os.access(Path("/dev/shm"), os.W_OK) else None
            directory = tempfile.TemporaryDirectory(prefix="tensorwire-", dir=in_memory)
            os.environ[SHARED_DIRECTORY] = cleanup.enter_context(directory)
        uvicorn.run(
            f"{__name__}:start_worker",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            http=Connection,  # type: ignore[arg-type]
            ws="none",
            lifespan="on",
            log_config=CONFIG,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_lame_duck=_LAME_DUCK_S,
            timeout_worker_healthcheck=30,
        )
