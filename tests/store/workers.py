"""A store in this process, which stands for one worker."""

import contextlib
import threading
import time
from types import SimpleNamespace

import numpy as np

from tensorwire.core.job import Job
from tensorwire.engine.scheduler import Scheduler
from tensorwire.request.sources import ArraySource
from tensorwire.settings import Settings
from tensorwire.store import writes
from tensorwire.store.backend import Key
from tensorwire.store.conditions import Conditions
from tensorwire.store.failures import no_entry
from tensorwire.store.layers import Layered
from tensorwire.store.rows import RowsRequest, change_rows
from tensorwire.store.store import Store
from tensorwire.store.updates import updated
from tensorwire.store.uploads import Upload

SPACE = "default"
NO_CONDITIONS = Conditions()


class SurveyedStore(Store):
    def __init__(self, settings):
        self.surveyed = threading.Event()
        super().__init__(settings)
        # A test compacts when it chooses to.
        self.upkeep.note_commit = lambda _: None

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

    async def transact(self, name, work):
        with self._job() as job:
            return await self.store.transact(job, Key(SPACE, name), work)

    async def put_tensors(self, name, tensors, **properties):
        upload = Upload({each: Layered.of(array) for each, array in tensors.items()}, properties)
        return await self.transact(name, lambda each: writes.put(each, NO_CONDITIONS, upload))

    async def put(self, name, padding=0, **properties):
        tensors = {"n": np.array(0), "padding": np.zeros(padding, np.uint8)}
        return await self.put_tensors(name, tensors, **properties)

    async def upload(self, name, padding=0):
        """As the binary route does, by way of a spool."""
        async with self.store.spools.open(Key(SPACE, name)) as spool:
            await spool.add(bytes(padding + 1))
            await self.put(name, padding)

    async def update(self, name, revise):
        """`revise` is given the tensors, and gives those to write."""

        async def work(transaction):
            if (before := await transaction.mapped()) is None:
                raise no_entry(name)
            transaction.put(updated(name, before, revise(before.tensors)))

        await self.transact(name, work)

    async def increment(self, name):
        await self.update(name, lambda tensors: {"n": np.array(tensors["n"] + 1)})

    async def rows(self, name, upsert=None, delete=None, receipt=None):
        request = RowsRequest(
            {each: ArraySource(array, "") for each, array in (upsert or {}).items()},
            None if delete is None else ArraySource(delete, ""),
        )

        async def work(transaction):
            changed = change_rows(Job(), await writes.existing(transaction, NO_CONDITIONS), request)
            transaction.put(changed.entry)
            if receipt:
                transaction.add_receipt(receipt, changed[1:], time.time() + 900)
            return changed

        return await self.transact(name, work)

    async def copy(self, name, source):
        arguments = NO_CONDITIONS, self.store.reader, Key(SPACE, source)
        await self.transact(name, lambda each: writes.copy(each, *arguments))

    async def delete(self, name):
        await self.transact(name, lambda each: writes.delete(each, NO_CONDITIONS))

    async def compact(self, name):
        await self.store.upkeep.compact(Key(SPACE, name))

    async def sweep(self, _name):
        await self.store.upkeep.survey()

    async def read(self, name):
        return await self.store.reader.open(Key(SPACE, name))

    async def head(self, name):
        return (await self.store.reader.current(Key(SPACE, name))).head

    async def count(self, name):
        return (await self.read(name)).tensors["n"].item()


class UnscheduledWorker(Worker):
    """It starts no threads to compute on."""

    def __init__(self, store):
        super().__init__(store, None)

    def _job(self):
        job = SimpleNamespace(claimed=0, tenant=None, restart_as_large=lambda _: None)
        return contextlib.nullcontext(job)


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
