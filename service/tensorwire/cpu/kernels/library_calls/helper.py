"""A helper process: it makes one call, answers on its socket, and ends."""

import contextlib
import ctypes
import json
import mmap
import os
import resource
import signal
import socket
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.library_calls import PROCESS_BYTES, shared_arrays

_PR_SET_PDEATHSIG = 1
_PRCTL = ctypes.CDLL(None).prctl


def die_with(parent: int) -> None:
    _PRCTL(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def limit_growth(nbytes: int) -> None:
    # Python's own files would touch many more pages, each of which a new process must copy.
    sizes = os.open("/proc/self/statm", os.O_RDONLY)
    mapped = int(os.read(sizes, 256).split()[0]) * mmap.PAGESIZE
    os.close(sizes)
    inherited = resource.getrlimit(resource.RLIMIT_AS)[0]
    limit = mapped + nbytes + PROCESS_BYTES
    if inherited == resource.RLIM_INFINITY or limit < inherited:
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    # If the machine still runs out, it is a helper that should go.
    with contextlib.suppress(OSError):
        score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
        os.write(score, b"1000")
        os.close(score)


def _answer(
    function: Callable[..., tuple[Array, ...]], call: dict[str, Any], arguments: int, results: int
) -> dict[str, Any]:
    arrays = shared_arrays.read(arguments, call["arrays"], writable=False)
    limit_growth(call["memory_bytes"])
    try:
        found = function(*arrays, **call["options"])
    except MemoryError:
        return {"out_of_memory": True}
    try:
        return {"arrays": shared_arrays.write(results, found, np.copyto)}
    except OSError:
        return {"out_of_memory": True}


def run(
    function: Callable[..., tuple[Array, ...]], parent: int, descriptors: list[int]
) -> NoReturn:
    """The call's description comes on the first descriptor, and the answer goes back on it."""
    try:
        die_with(parent)
        # Only the process's end closes it, by which time its memory is free.
        line = socket.socket(fileno=descriptors[0])
        line.setblocking(True)
        call = json.load(line.makefile("rb"))
        line.sendall(json.dumps(_answer(function, call, *descriptors[1:])).encode())
    except ConnectionError:
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
