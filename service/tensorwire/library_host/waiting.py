"""How either end waits for the other's next message."""

import ctypes
import select
import socket
import time

# To wake a core that has gone to sleep takes longer than a small call does.
_SPIN_S = 0.0003
# Python's own `os.sched_yield` may keep the GIL.
_GIVE_WAY = ctypes.CDLL(None).sched_yield


def spin_until_readable(line: socket.socket) -> None:
    """Or for a moment, if that is sooner. Whatever else wants this core goes first."""
    (incoming := select.poll()).register(line, select.POLLIN)
    end = time.perf_counter() + _SPIN_S
    while not incoming.poll(0) and time.perf_counter() < end:
        _GIVE_WAY()
