"""Forks a helper for each program. It imports what earlier helpers had to, and sees no request.

Whatever can be done once is done here, since each page that a helper then writes must be copied.
"""

import contextlib
import functools
import gc
import importlib
import os
import socket
import sys
import warnings
from typing import Any, NoReturn

import numpy as np

from tensorwire.cpu.kernels.library_calls import fork_server, helper
from tensorwire.library_host import heap, names, rehearsals
from tensorwire.library_host.confinement import confine
from tensorwire.library_host.conversation import Conversation

# Address space that is mapped and hardly touched: the buffers of two BLAS, and libraries' code.
_SLACK_BYTES = 512 << 20
_SEED_BYTES = 16


def _live(
    conversation: Conversation, order: dict[str, Any], parent: int, descriptors: list[int]
) -> NoReturn:
    try:
        helper.die_with(parent)
        helper.limit_growth(order["memory_bytes"] + _SLACK_BYTES)
        # What a library says of a program's data must not reach the server's log.
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
        heap.use_huge_pages()
        confine()
        np.random.seed(np.frombuffer(os.urandom(_SEED_BYTES), np.uint32))
        line = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptors[0])
        line.setblocking(True)
        conversation.serve(line, rehearsals.of_modules(order["likely"]))
    finally:
        os._exit(0)


def _settle(new_modules: list[str]) -> None:
    # What a library sets up at its first call is then there for every helper.
    for rehearsal in rehearsals.of_modules(new_modules):
        rehearsal()
    # A collection in a helper would otherwise copy every page that these objects lie on.
    gc.freeze()
    heap.gather_into_huge_pages()


def _life_for(conversation: Conversation, order: dict[str, Any]) -> fork_server.Life:
    if missing := [name for name in order["modules"] if name not in sys.modules]:
        for name in missing:
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                importlib.import_module(name)
        _settle(missing)
    return functools.partial(_live, conversation, order)


def serve() -> None:
    names.table()
    importlib.import_module("numpy.ma")
    _settle([])
    # It is yet to begin, and each helper has a copy of its own.
    fork_server.serve_orders(functools.partial(_life_for, Conversation()))


if __name__ == "__main__":
    serve()
