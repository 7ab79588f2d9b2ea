"""Reads numbers. For each, it starts a write and kills it at that line of the back end's code.

It answers `killed`, or `done` if the write had fewer lines. The entry's tensors hold the number.
"""

import asyncio
import itertools
import os
import signal
import sys
import threading

import numpy as np

from tensorwire.engine import Engine
from tensorwire.engine.scheduler import Scheduler
from tensorwire.settings import load_settings
from tensorwire.store.backend import ANY_STAMP, Key
from tensorwire.store.entry import NewEntry
from tensorwire.store.store import open_backend

_WRITING = {"_write", "_upload", "_put", "changing", "write_to", "_make_lasting", "keep", "new"}


def write_until(line):
    backend, lines = open_backend(load_settings()), itertools.count(1)
    job = Scheduler(Engine(1), 60).new_job(lambda: False)
    entry = NewEntry("killed", {name: np.full(150_000, line) for name in "xy"}, None)

    def count(frame, event, _):
        if event == "line" and next(lines) == line:
            os.kill(os.getpid(), signal.SIGKILL)
        return count

    def follow(frame, *_):
        code = frame.f_code
        return count if "/store/" in code.co_filename and code.co_name in _WRITING else None

    threading.settrace(follow)
    sys.settrace(follow)
    assert asyncio.run(backend.write(job, Key("main", "killed"), entry, ANY_STAMP))


for given in sys.stdin:
    if not (child := os.fork()):
        write_until(int(given))
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    print({0: "done", -signal.SIGKILL: "killed"}[status], flush=True)
