"""The process that forks a helper for each call, and signals helpers for the server.

It has one thread, so it can fork safely. It learns nothing of a call but the function's name, so
each helper starts clean. A helper is reaped only when the server ends it, so its id is not reused.
"""

import faulthandler
import gc
import importlib
import json
import os
import resource
import select
import signal
import socket
import sys
from collections.abc import Container

import numpy as np

from tensorwire.cpu.kernels.library_calls import ALLOWED, helper
from tensorwire.cpu.kernels.linalg import blas, blas_library

_MOST_MESSAGE_BYTES = 1 << 10
_DESCRIPTORS = 3
_WATCH_S = 1.0


def _prepare() -> None:
    # A service manager may signal every process, while the server still has requests to finish.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # A host may have left this ignored, which reaps children unasked.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # A core file would hold a request's tensors.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    np.seterr(all="ignore")
    blas_library.claim_process()
    # BLAS maps a vast buffer at its first large product, and would do so past a helper's cap.
    blas.multiply(*np.zeros((3, 256, 256)))
    gc.freeze()


def _fork(control: socket.socket, function_name: str, descriptors: list[int]) -> int:
    module, _, name = function_name.partition(":")
    function, parent = getattr(importlib.import_module(module), name), os.getpid()
    if not (child := os.fork()):
        control.close()
        helper.run(parent, function, descriptors)
    return child


def serve(allowed: Container[str] = ALLOWED) -> None:
    """Until the server closes the socket that is the standard input, or is gone."""
    control, server = socket.socket(fileno=sys.stdin.fileno()), int(sys.argv[1])
    _prepare()
    helpers: dict[int, int] = {}
    # A fork of the server would keep the socket open.
    while os.getppid() == server:
        if not select.select([control], [], [], _WATCH_S)[0]:
            continue
        text, descriptors, _, _ = socket.recv_fds(control, _MOST_MESSAGE_BYTES, _DESCRIPTORS)
        if not text:
            break
        message = json.loads(text)
        number = message["number"]
        if message.get("function") in allowed:
            try:
                helpers[number] = _fork(control, message["function"], descriptors)
            except OSError as error:
                print(f"A helper process could not start: {error}", file=sys.stderr)
        elif number in helpers:
            os.kill(helpers[number], message["signal"])
            if message["signal"] == signal.SIGKILL:
                os.waitpid(helpers.pop(number), 0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    serve()
