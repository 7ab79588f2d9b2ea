"""Makes writes that are killed, or fail, at a chosen step. Each runs in a process of its own.

It reads lines of JSON: an entry's name, a write of `model`, a fault and a step's number. It answers
`killed`, `done`, an error's code, or `unharmed` if the write had fewer steps. A step is a call that
changes a file, or either side of a request that changes the bucket.
"""

import asyncio
import errno
import itertools
import json
import logging
import os
import signal
import sys

from tensorwire.errors import TensorwireError
from tensorwire.settings import load_settings
from tensorwire.store import drafts, s3, upkeep
from tensorwire.store.store import Store
from tests.store.model import apply
from tests.store.workers import UnscheduledWorker

# Those that take room fail for good once the disk is full.
TAKE_ROOM = [(drafts._PatientFile, "write"), (drafts.tempfile, "mkstemp"), (os, "pwrite")]
CALLS = [*TAKE_ROOM, *[(os, name) for name in ("fsync", "replace", "unlink", "link")]]


class Faults:
    has_struck = False

    def __init__(self, fault, step):
        self._fault, self._step, self._steps = fault, step, itertools.count(1)

    def take_step(self, takes_room=False):
        is_due = next(self._steps) == self._step
        self.has_struck |= is_due
        if is_due and self._fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if is_due or (self.has_struck and takes_room and self._fault == "ENOSPC"):
            raise OSError(code := getattr(errno, self._fault), os.strerror(code))

    def wrap_call(self, owner, name):
        call, takes_room = getattr(owner, name), (owner, name) in TAKE_ROOM

        def faulty(*arguments, **options):
            self.take_step(takes_room)
            return call(*arguments, **options)

        setattr(owner, name, faulty)

    def wrap_requests(self):
        write = s3._write

        def faulty(send, *arguments, **options):
            async def send_with_faults():
                self.take_step()
                result = await send()
                self.take_step()
                return result

            return write(send_with_faults, *arguments, **options)

        s3._write = faulty


class QuietStore(Store):
    def _keep(self):
        """Its own calls would be counted as steps."""


async def attempt(name, write, fault, step):
    worker, faults = UnscheduledWorker(QuietStore(SETTINGS)), Faults(fault, step)
    worker.store.upkeep.note_commit = lambda _: None
    await worker.backend.check_writable("default")
    await worker.read(name)
    for call in CALLS:
        faults.wrap_call(*call)
    faults.wrap_requests()
    try:
        await apply(worker, name, write)
    except TensorwireError as error:
        return error.code
    return "done" if faults.has_struck else "unharmed"


SETTINGS = load_settings()
# Nothing is waited for.
drafts._RELEASE_S, s3._FIRST_PAUSE_S, upkeep._STRAY_AFTER_S = 0, 0.001, -60
logging.disable()
for line in sys.stdin:
    if not (child := os.fork()):
        print(asyncio.run(attempt(*json.loads(line))), flush=True)
        os._exit(0)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        print("killed" if status == -signal.SIGKILL else "crashed", flush=True)
