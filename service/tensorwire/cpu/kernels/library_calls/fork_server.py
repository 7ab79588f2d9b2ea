"""The process that forks a helper for each call, and signals helpers for the server.

It has one thread, so it can fork safely. It learns nothing of a call but what it must import, so
each helper starts clean. A helper is reaped only when the server ends it, so its id is not reused.
"""

import faulthandler
import functools
import gc
import importlib
import json
import os
import resource
import select
import signal
import socket
import sys
from collections.abc import Callable, Container
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tensorwire.cpu.kernels.library_calls import ALLOWED, helper
from tensorwire.cpu.kernels.linalg import blas, blas_library

# A helper's whole life. It is given its parent's id, and the descriptors that came with the order.
Life: TypeAlias = Callable[[int, list[int]], NoReturn]

MOST_ORDER_BYTES = 1 << 16
_DESCRIPTORS = 3
_WATCH_S, _REAP_S = 1.0, 0.02


def _prepare() -> None:
    # A service manager may signal every process, while the server still has requests to finish.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A host may have left this ignored, which reaps children unasked.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # A core file would hold a request's tensors.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    gc.freeze()


def _fork(control: socket.socket, life: Life, descriptors: list[int]) -> int:
    parent = os.getpid()
    if not (child := os.fork()):
        control.close()
        life(parent, descriptors)
    return child


def serve_orders(life_for: Callable[[dict[str, Any]], Life | None]) -> None:
    """Until the server closes the socket that is the standard input, or is gone."""
    control, server = socket.socket(fileno=sys.stdin.fileno()), int(sys.argv[1])
    _prepare()
    helpers: dict[int, int] = {}
    ending: list[int] = []
    # A fork of the server would keep the socket open.
    while os.getppid() == server:
        # A helper takes some milliseconds to end, which the next order need not wait for.
        ending = [child for child in ending if not os.waitpid(child, os.WNOHANG)[0]]
        if not select.select([control], [], [], _REAP_S if ending else _WATCH_S)[0]:
            continue
        text, descriptors, _, _ = socket.recv_fds(control, MOST_ORDER_BYTES, _DESCRIPTORS)
        if not text:
            break
        order = json.loads(text)
        number = order["number"]
        if "signal" not in order:
            try:
                if life := life_for(order):
                    helpers[number] = _fork(control, life, descriptors)
            except OSError as error:
                print(f"A helper process could not start: {error}", file=sys.stderr)
        elif number in helpers:
            os.kill(helpers[number], order["signal"])
            if order["signal"] == signal.SIGKILL:
                ending.append(helpers.pop(number))
        for descriptor in descriptors:
            os.close(descriptor)


def serve(allowed: Container[str] = ALLOWED) -> None:
    """Each helper makes one call of a kernel's."""

    def life_for(order: dict[str, Any]) -> Life | None:
        if order["function"] not in allowed:
            return None
        module, _, name = order["function"].partition(":")
        return functools.partial(helper.run, getattr(importlib.import_module(module), name))

    np.seterr(all="ignore")
    blas_library.claim_process()
    # BLAS maps a vast buffer at its first large product, and would do so past a helper's cap.
    blas.multiply(*np.zeros((3, 256, 256)))
    serve_orders(life_for)


if __name__ == "__main__":
    serve()
