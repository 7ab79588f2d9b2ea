"""Runs the app on uvicorn, over our own connection, in one process or several."""

import contextlib
import ctypes
import functools
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NoReturn

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from tensorwire.api.app import Service
from tensorwire.api.observability.log import CONFIG, OUTPUT
from tensorwire.api.runtime import Hosting
from tensorwire.api.transport.connection import Connection
from tensorwire.core import garbage
from tensorwire.cpu.codegen import warm_up
from tensorwire.settings import Settings

_logger = logging.getLogger("tensorwire")
# Longer than the 600 s of Google's load balancer, and the 60 s of nginx's and Amazon's: a proxy
# must never reuse a connection that is being closed.
_KEEP_ALIVE_S = 620
# After SIGTERM, readiness fails and replies close their connections for this long before the
# port closes.
_LAME_DUCK_S = 1
# How long a worker whose parent was killed may take over the requests that it has begun.
_ORPHAN_S = 5
_USUAL_SWITCH_S, _QUICK_SWITCH_S = sys.getswitchinterval(), 0.0002
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# FastAPI would look for a tracer at every request.
_NO_TELEMETRY = {"tracing": False, "metrics": False, "logs": False}


def _tune_malloc() -> None:
    """Let glibc reuse megabyte-sized blocks, but in few arenas so that it cannot hoard them."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 4 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)
        mallopt(_M_ARENA_MAX, 2)


def _share_gil(has_long_jobs: bool) -> None:
    """Planning holds the GIL, and others wait out the interval after each of their system calls.

    With only brief requests, the usual one is quicker.
    """
    sys.setswitchinterval(_QUICK_SWITCH_S if has_long_jobs else _USUAL_SWITCH_S)


def _exit_now(status: int) -> NoReturn:
    OUTPUT.flush()
    os._exit(status)


def _end_with(parent: BaseProcess, metrics_folder: Path) -> None:
    parent.join()
    _logger.error("The parent process has gone, so this worker stops")
    os.kill(os.getpid(), signal.SIGTERM)
    shutil.rmtree(metrics_folder, ignore_errors=True)
    time.sleep(_ORPHAN_S)
    _exit_now(1)


def _end_start() -> None:
    warm_up.end_compilers()
    garbage.settle()


def _start_worker(settings: Settings, metrics_folder: Path | None) -> Service:
    _tune_malloc()
    logging.captureWarnings(True)
    if metrics_folder and (parent := multiprocessing.parent_process()):
        threading.Thread(target=_end_with, args=(parent, metrics_folder), daemon=True).start()
    garbage.collect_rarely()
    hosting = Hosting(
        on_ready=_end_start,
        # This status also tells the parent not to start another worker.
        on_failure=functools.partial(_exit_now, STARTUP_FAILURE),
        on_load=_share_gil,
        metrics_folder=metrics_folder,
        takes_shortcuts=True,
    )
    return Service(settings, hosting, telemetry=_NO_TELEMETRY)


def _config(settings: Settings, metrics_folder: Path | None) -> uvicorn.Config:
    return uvicorn.Config(
        functools.partial(_start_worker, settings, metrics_folder),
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


def _supervise(settings: Settings) -> None:
    in_memory = "/dev/shm" if os.access(Path("/dev/shm"), os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="tensorwire-", dir=in_memory) as folder:
        config = _config(settings, Path(folder))
        supervisor = Multiprocess(config, sockets=[config.bind_socket()])
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        sys.exit(STARTUP_FAILURE)


def serve(settings: Settings) -> None:
    if settings.workers == 1:
        warm_up.fork_compilers()
    # uvicorn raises the signal again after a clean shutdown, which should end with status 0.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with contextlib.suppress(KeyboardInterrupt):
        if settings.workers > 1:
            _supervise(settings)
        else:
            uvicorn.Server(_config(settings, None)).run()
