"""How soon a new server answers its probes."""

import math
import os
import tempfile
import time
from collections.abc import Iterator
from unittest import mock

from benchmarks import servers
from benchmarks.stress import Finding

_LIVE_S = 3
_READY_S = {"an empty": 30, "a full": 5}


def run(threads: int) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        for state, limit in _READY_S.items():
            began = time.monotonic()
            with servers.tensorwire(threads, probe="/health/live") as server:
                live = time.monotonic() - began
                ready = time.monotonic() - began if server.wait_for("/health/ready") else math.inf
            yield Finding(
                f"Start with {state} kernel cache",
                f"live in {live:.1f} s, ready in {ready:.1f} s",
                f"{_LIVE_S} s and {limit} s",
                live <= _LIVE_S and ready <= limit,
            )
