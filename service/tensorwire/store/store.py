"""The store's rules, whatever its back end: names, conditions, and changes that lose nothing."""

import asyncio
import contextlib
import random
import threading
import time
from collections.abc import Awaitable, Callable, Hashable
from pathlib import Path

from tensorwire.engine.served_job import ServedJob
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.oip import RECIPE_MODELS
from tensorwire.ops import OPS
from tensorwire.request.fields import invalid_request
from tensorwire.settings import S3_SCHEME, Settings
from tensorwire.store.backend import ANY_STAMP, Backend, Found, Key
from tensorwire.store.bucket import Bucket
from tensorwire.store.conditions import Conditions
from tensorwire.store.entry import MappedEntry, NewEntry
from tensorwire.store.failures import no_entry
from tensorwire.store.files import TIDY_S
from tensorwire.store.folder import Folder
from tensorwire.store.spool import Spools
from tensorwire.store.turns import Turns
from tensorwire.store.uploads import Upload

# A process with a queue of changes would outrun all others for good. So after this many it pauses,
# for about as long as another needs to lose one attempt and make the next.
_LONGEST_STREAK = 32
_PAUSE_IN_ATTEMPTS = 3
_SURVEY_S = 60


def open_backend(settings: Settings) -> Backend:
    quota = int(settings.max_store_bytes)
    if settings.store.startswith(S3_SCHEME):
        return Bucket(settings.store, quota, settings.store_cache, int(settings.store_cache_bytes))
    return Folder(Path(settings.store), quota)


def is_reserved(name: str) -> bool:
    return name in OPS or name in RECIPE_MODELS


class Store:
    def __init__(self, settings: Settings) -> None:
        self.backend = open_backend(settings)
        self._deadline_s = settings.deadline_s
        self._changes = Turns()
        self.spools = Spools(self.backend)
        # By space: entries that are older than the ops of their names. No request makes a new one,
        # so they are looked for seldom, and a request for an op need not ask the back end.
        self.namesakes: dict[str, frozenset[str]] = dict.fromkeys(settings.spaces, frozenset())
        self._stop = threading.Event()
        self._keeper = threading.Thread(
            target=self._keep, name="tensorwire-store-keeper", daemon=True
        )
        self._keeper.start()

    async def check_put(
        self, key: Key, conditions: Conditions, keeps_program: bool = False
    ) -> tuple[Hashable, Found | None]:
        """The stamp that a write must find, and the version that keeps that stamp from reuse.

        Unless a condition names a version, a damaged one can be replaced.
        """
        found, stamp = None, ANY_STAMP
        if conditions.name_versions:
            found = await self.backend.open(key)
            stamp = found.stamp if found else None
        elif keeps_program:
            stamp, found = await self._open_unless_damaged(key)
        elif conditions.are_given or is_reserved(key.name):
            stamp = await self.backend.stamp(key)
        conditions.check(key.name, found.entry.version if found else None if stamp is None else "")
        if stamp is None:
            _check_new_name(key.name)
        return stamp, found

    async def _open_unless_damaged(self, key: Key) -> tuple[Hashable, Found | None]:
        # The stamp comes first, so that it is never that of a sound version after a damaged one.
        if (stamp := await self.backend.stamp(key)) is None:
            return None, None
        try:
            found = await self.backend.open(key)
        except TensorwireError as error:
            if error.code != "STORE_DAMAGED":
                raise
            return stamp, None
        return found.stamp if found else None, found

    async def put(
        self, job: ServedJob, key: Key, upload: Upload, conditions: Conditions
    ) -> NewEntry:
        """Gives the version that it wrote."""
        entry = upload.entry

        async def attempt() -> bool:
            nonlocal entry
            expected, found = await self.check_put(key, conditions, upload.keeps_program)
            kept = found.entry.program if found else None
            if upload.keeps_program and kept != entry.program:
                entry = await self.backend.on_disk(NewEntry, key.name, entry.tensors, kept)
            return await self.backend.write(job, key, entry, expected)

        await self._until_done(job, key, attempt)
        return entry

    async def change(
        self,
        job: ServedJob,
        key: Key,
        conditions: Conditions,
        revise: Callable[[MappedEntry | None], Awaitable[NewEntry | None]],
    ) -> None:
        """Write what `revise` makes of the current version. If outrun, it is called again."""

        async def attempt() -> bool:
            entry, stamp = await self.backend.open(key) or (None, None)
            conditions.check(key.name, entry.version if entry else None)
            if (revised := await revise(entry)) is None:
                return True
            if entry is None:
                _check_new_name(key.name)
            return await self.backend.write(job, key, revised, stamp)

        await self._until_done(job, key, attempt)

    async def delete(self, job: ServedJob, key: Key, conditions: Conditions) -> None:
        async def attempt() -> bool:
            if conditions.are_given:
                expected, _pinned = await self.check_put(key, conditions)
                if expected is not None:
                    return await self.backend.delete(key, expected)
            elif await self.backend.delete(key, ANY_STAMP):
                return True
            raise no_entry(key.name)

        await self._until_done(job, key, attempt)
        self.namesakes[key.space] -= {key.name}

    async def _until_done(
        self, job: ServedJob, key: Key, attempt: Callable[[], Awaitable[bool]]
    ) -> None:
        """A process's own changes to an entry take turns. Those of other processes race."""
        give_up_at, claimed = time.monotonic() + self._deadline_s, job.claimed
        if contended := self._changes.is_taken(key):
            # If the back end is down, a request learns so now, and not when the turn ahead ends.
            await self.backend.stamp(key)
        try:
            async with self._changes.take(key, self._deadline_s, job.tenant) as streak:
                while (began := time.monotonic()) < give_up_at:
                    if await attempt():
                        if (streak + 1) % _LONGEST_STREAK == 0:
                            await asyncio.sleep(_PAUSE_IN_ATTEMPTS * (time.monotonic() - began))
                        return
                    contended = True
                    job.restart_as_large(claimed)
                    await asyncio.sleep(random.uniform(0, (time.monotonic() - began) / 2))
        except TimeoutError:
            pass
        except TensorwireError as error:
            if not (contended and error.code == "DEADLINE_EXCEEDED"):
                raise
        detail = (
            f"Other writes to {quote(key.name)} kept this one out for {self._deadline_s:g} s. "
            "Nothing was changed, so it may be sent again."
        )
        raise TensorwireError("CONFLICT", detail, None, {"entry": key.name})

    def _keep(self) -> None:
        survey_at = 0.0
        while True:
            # Requests report a store that fails.
            with contextlib.suppress(OSError):
                self.backend.tidy()
            # Nor can threads be started once the interpreter is ending.
            with contextlib.suppress(TensorwireError, RuntimeError):
                if time.monotonic() >= survey_at:
                    survey_at = time.monotonic() + _SURVEY_S
                    asyncio.run(self._survey())
            if self._stop.wait(TIDY_S):
                break
        self.backend.close()

    async def _survey(self) -> None:
        for space in self.namesakes:
            names = (each.name for each in await self.backend.listing(space))
            self.namesakes[space] = frozenset(filter(is_reserved, names))

    def close(self) -> None:
        self._stop.set()
        self._keeper.join()


def _check_new_name(name: str) -> None:
    if is_reserved(name):
        raise invalid_request(f"{quote(name)} is the name of an op or a model; choose another.")
