"""A store in this process, which stands for one worker."""

import contextlib
import threading

import numpy as np

from tensorwire.engine.scheduler import Scheduler
from tensorwire.settings import Settings
from tensorwire.store.backend import Key
from tensorwire.store.conditions import Conditions
from tensorwire.store.entry import NewEntry
from tensorwire.store.failures import no_entry
from tensorwire.store.store import Store
from tensorwire.store.uploads import Upload

SPACE = "default"
NO_CONDITIONS = Conditions()


class SurveyedStore(Store):
    def __init__(self, settings):
        self.surveyed = threading.Event()
        super().__init__(settings)

    async def _survey(self):
        await super()._survey()
        self.surveyed.set()


class Worker:
    """Its entries hold a count `n`, and as many bytes of `padding` as are asked for."""

    def __init__(self, store, scheduler):
        self.store, self.backend, self._scheduler = store, store.backend, scheduler

    @contextlib.contextmanager
    def _job(self):
        job = self._scheduler.new_job(lambda: False)
        try:
            yield job
        finally:
            job.end()

    async def put(self, name, padding=0, program=...):
        tensors = {"n": np.array(0), "padding": np.zeros(padding, np.uint8)}
        entry = NewEntry(name, tensors, None if program is ... else program)
        with self._job() as job:
            upload = Upload(entry, keeps_program=program is ...)
            return await self.store.put(job, Key(SPACE, name), upload, NO_CONDITIONS)

    async def upload(self, name, padding=0):
        """As the binary route does, by way of a spool."""
        async with self.store.spools.open(Key(SPACE, name)) as spool:
            await spool.add(bytes(padding + 1))
            await self.put(name, padding)

    async def increment(self, name):
        async def revise(before):
            if before is None:
                raise no_entry(name)
            tensors = {**before.tensors, "n": np.array(before.tensors["n"] + 1)}
            return NewEntry(name, tensors, before.program)

        with self._job() as job:
            await self.store.change(job, Key(SPACE, name), NO_CONDITIONS, revise)

    async def delete(self, name):
        with self._job() as job:
            await self.store.delete(job, Key(SPACE, name), NO_CONDITIONS)

    async def read(self, name):
        found = await self.backend.open(Key(SPACE, name))
        return found and found.entry

    async def count(self, name):
        return (await self.read(name)).tensors["n"].item()


@contextlib.contextmanager
def workers(engine):
    """Yields what starts one from its settings. Its first listing is over, so none disturbs."""
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(contextlib.closing(Scheduler(engine, 60)))

        def start(**settings):
            store = stack.enter_context(contextlib.closing(SurveyedStore(Settings(**settings))))
            assert store.surveyed.wait(30)
            return Worker(store, scheduler)

        yield start
