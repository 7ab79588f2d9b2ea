"""The store, whatever its back end: its reader, its writer, and the threads that look after it."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from tensorwire.engine.served_job import ServedJob
from tensorwire.errors import TensorwireError
from tensorwire.settings import S3_SCHEME, Settings
from tensorwire.store.backend import Backend, Key
from tensorwire.store.bucket import Bucket
from tensorwire.store.files import TIDY_S
from tensorwire.store.folder import Folder
from tensorwire.store.listings import Lister
from tensorwire.store.reader import OutdatedError, Reader
from tensorwire.store.spool import Spools
from tensorwire.store.transaction import Transaction, is_reserved
from tensorwire.store.upkeep import SURVEY_S, Upkeep
from tensorwire.store.writer import Writer

Result = TypeVar("Result")


def open_backend(settings: Settings) -> Backend:
    quota = int(settings.max_store_bytes)
    if settings.store.startswith(S3_SCHEME):
        return Bucket(settings.store, quota, settings.store_cache, int(settings.store_cache_bytes))
    return Folder(Path(settings.store), quota)


class Store:
    def __init__(self, settings: Settings) -> None:
        self.backend = open_backend(settings)
        self.reader, self.lister = Reader(self.backend), Lister(self.backend)
        self.spools = Spools(self.reader)
        self.upkeep = Upkeep(self.reader, sorted(settings.spaces))
        self.writer = Writer(self.reader, settings.deadline_s, self._note_commit)
        # By space: entries that are older than the ops of their names. No request makes a new one,
        # so they are looked for seldom, and a request for an op need not ask the back end.
        self.namesakes: dict[str, frozenset[str]] = dict.fromkeys(settings.spaces, frozenset())
        self._stop = threading.Event()
        self._keeper = threading.Thread(
            target=self._keep, name="tensorwire-store-keeper", daemon=True
        )
        self._keeper.start()
        self.upkeep.start(self.writer)

    async def transact(
        self, job: ServedJob, key: Key, work: Callable[[Transaction], Awaitable[Result]]
    ) -> Result:
        """Gives what `work` gives, once that is committed. If outrun, `work` is called again."""
        return await self.writer.transact(job, key, work)

    async def look_ahead(
        self, key: Key, look: Callable[[Transaction], Awaitable[Result]]
    ) -> Result:
        """Shows `look` what a write would now find. Nothing is committed."""
        while True:
            with contextlib.suppress(OutdatedError):
                return await look(Transaction(self.reader, await self.reader.current(key)))

    def _note_commit(self, last: Transaction) -> None:
        self.upkeep.note_commit(last)
        if not last.exists:
            self.namesakes[last.key.space] -= {last.key.name}

    def _keep(self) -> None:
        survey_at = 0.0
        while True:
            # Requests report a store that fails.
            with contextlib.suppress(OSError):
                self.reader.drop_stale()
                self.backend.drafts.sweep()
            # Nor can threads be started once the interpreter is ending.
            with contextlib.suppress(TensorwireError, RuntimeError):
                if time.monotonic() >= survey_at:
                    survey_at = time.monotonic() + SURVEY_S
                    asyncio.run(self._survey())
            if self._stop.wait(TIDY_S):
                break
        self.upkeep.close()
        self.backend.close()
        self.reader.close()

    async def _survey(self) -> None:
        for space in self.namesakes:
            files = await self.backend.listing(space)
            heads = [each for each in files if each.part_id is None and is_reserved(each.name)]
            listed = await self.lister.with_sizes(space, heads)
            self.namesakes[space] = frozenset(each.name for each in listed)

    def close(self) -> None:
        self._stop.set()
        self._keeper.join()
