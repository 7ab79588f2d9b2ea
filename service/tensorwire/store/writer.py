"""Runs each write on the entry's latest version, and commits those that arrive together as one.

A process's writes to an entry hold its lock one after another. If others are waiting, a write joins
the open batch and queues again. The first to come round again commits the batch for them all.
Those of other processes race, and a batch that is outrun is run again.
"""

import asyncio
import contextlib
import random
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from tensorwire.engine.served_job import ServedJob
from tensorwire.errors import TensorwireError, quote
from tensorwire.store.backend import Key
from tensorwire.store.commits import Committer
from tensorwire.store.failures import OutageError, outage, uncertain
from tensorwire.store.gathering import Gathering
from tensorwire.store.keyed_locks import KeyedLocks
from tensorwire.store.reader import OutdatedError, Reader
from tensorwire.store.transaction import Batch, Transaction

Result = TypeVar("Result")

# A process with a queue of writes would outrun all others for good. So after this many commits it
# pauses, for about as long as another needs to lose one attempt and make the next.
_LONGEST_STREAK = 32
_PAUSE_IN_ATTEMPTS = 3
_LONGEST_PAUSE_S = 2


class _Attempt(Generic[Result]):
    result: Result
    # It stands only if the writes ahead of it do.
    refusal: TensorwireError | None = None
    # The batch that it rests on, if any.
    batch: Batch | None = None
    has_written = False

    def __init__(self, work: Callable[[Transaction], Awaitable[Result]], is_alone: bool) -> None:
        self.work, self.is_alone = work, is_alone


class Writer:
    """`on_commit` is given the last transaction of each batch that has been committed."""

    def __init__(
        self, reader: Reader, deadline_s: float, on_commit: Callable[[Transaction], None]
    ) -> None:
        self._reader, self._deadline_s, self._on_commit = reader, deadline_s, on_commit
        self.locks = KeyedLocks()
        self._batches: dict[Key, Batch] = {}
        self._streaks: dict[Key, int] = {}
        self._gathering = Gathering()

    async def transact(
        self, job: ServedJob, key: Key, work: Callable[[Transaction], Awaitable[Result]]
    ) -> Result:
        """Gives what `work` gives, once that is committed. If outrun, `work` is called again."""
        give_up_at, claimed = time.monotonic() + self._deadline_s, job.claimed
        if contended := self.locks.is_held(key):
            # If the back end is down, a request learns so now, and not when the one ahead ends.
            await self._reader.backend.stamp(key)
        attempt = _Attempt(work, is_alone=False)
        async with Committer.open(self._reader, key) as committer:
            while (patience_s := give_up_at - time.monotonic()) > 0:
                try:
                    outcome = await self._try(job, key, attempt, committer, patience_s)
                except TimeoutError:
                    break
                if outcome is True and attempt.refusal is None:
                    return attempt.result
                if outcome is True:
                    assert attempt.refusal
                    if contended and attempt.refusal.code == "DEADLINE_EXCEEDED":
                        break
                    raise attempt.refusal
                if isinstance(outcome, TensorwireError):
                    _raise_unless_shared(attempt, outcome)
                attempt, contended = _Attempt(work, attempt.is_alone or bool(outcome)), True
                job.restart_as_large(claimed)
        detail = (
            f"Other writes to {quote(key.name)} kept this one out for {self._deadline_s:g} s. "
            "Nothing was changed, so it may be sent again."
        )
        raise TensorwireError("CONFLICT", detail, None, {"entry": key.name})

    async def _try(
        self,
        job: ServedJob,
        key: Key,
        attempt: _Attempt[Result],
        committer: Committer,
        patience_s: float,
    ) -> bool | TensorwireError:
        """The outcome of the batch that it joins."""
        try:
            async with self.locks.hold(key, patience_s, job.tenant):
                await self._join(key, attempt, committer)
            if (batch := attempt.batch) and not await self._ends_meanwhile(key, batch):
                with contextlib.suppress(TimeoutError):
                    async with self.locks.hold(key, None, job.tenant, unless=batch.outcome):
                        await self._commit(key, batch, committer)
        except OutdatedError:
            return False
        except OutageError:
            if not attempt.batch or attempt.batch.outcome.cancel():
                raise
        finally:
            # If this request is cancelled, no later one may commit what it wrote.
            if attempt.batch and attempt.batch.outcome.cancel():
                self._close(key, attempt.batch)
        if attempt.batch is None:
            return True
        if attempt.batch.outcome.cancelled():
            return False
        outcome = attempt.batch.outcome
        return outcome.result() if outcome.done() else await asyncio.wrap_future(outcome)

    async def _ends_meanwhile(self, key: Key, batch: Batch) -> bool:
        """Waits for as long as the batch is to stay open for other writes."""
        if not batch.outcome.done() and (patience_s := self._gathering.patience_s(key, batch)):
            await asyncio.wait([asyncio.wrap_future(batch.outcome)], timeout=patience_s)
            if self._batches.get(key) is batch and not self.locks.is_held(key):
                self._gathering.pause(key)
        return batch.outcome.done()

    def _close(self, key: Key, batch: Batch) -> None:
        if self._batches.get(key) is batch:
            self._batches.pop(key, None)

    async def _join(self, key: Key, attempt: _Attempt[Result], committer: Committer) -> None:
        batch = self._batches.get(key)
        if batch and (attempt.is_alone or batch.is_full or batch.outcome.cancelled()):
            await self.flush(key)
            batch = None
        base = batch.last.base if batch else await self._reader.current(key)
        transaction = Transaction(self._reader, base, batch.last if batch else None)
        try:
            attempt.result = await attempt.work(transaction)
        except OutageError:
            raise
        except TensorwireError as error:
            attempt.refusal = error
        attempt.has_written = transaction.has_written and attempt.refusal is None
        if attempt.has_written and batch:
            batch.add(transaction)
        elif attempt.has_written:
            batch = self._batches[key] = Batch(transaction)
        attempt.batch = batch
        if batch and (attempt.is_alone or batch.is_full or not self._expects_more(key, batch)):
            await self._commit(key, batch, committer)

    def _expects_more(self, key: Key, batch: Batch) -> bool:
        return self.locks.is_awaited(key) or self._gathering.patience_s(key, batch) > 0

    async def flush(self, key: Key) -> None:
        """For the holder of its lock: commit the entry's open batch."""
        if batch := self._batches.get(key):
            async with Committer.open(self._reader, key) as committer:
                await self._commit(key, batch, committer)

    async def _commit(self, key: Key, batch: Batch, committer: Committer) -> None:
        if self._batches.get(key) is not batch:
            return
        self._close(key, batch)
        if not batch.outcome.set_running_or_notify_cancel():
            return
        last = batch.last
        outcome: bool | TensorwireError | None = None
        try:
            outcome = await committer.commit(last.base, await last.entry(), last.receipts)
        except OutdatedError:
            outcome = False
        except TensorwireError as error:
            outcome = error
        finally:
            batch.outcome.set_result(uncertain(key.name) if outcome is None else outcome)
        if isinstance(outcome, OutageError):
            raise outage()
        if outcome is True:
            self._on_commit(last)
            self._gathering.note_commit(key, batch)
        else:
            self._gathering.pause(key)
        await self._give_way(key, outcome is True, time.monotonic() - batch.began)

    async def _give_way(self, key: Key, has_won: bool, attempt_s: float) -> None:
        streak = self._streaks.pop(key, 0) + 1
        if not has_won:
            await asyncio.sleep(random.uniform(0, min(attempt_s, _LONGEST_PAUSE_S) / 2))
        elif streak == _LONGEST_STREAK:
            await asyncio.sleep(min(_PAUSE_IN_ATTEMPTS * attempt_s, _LONGEST_PAUSE_S))
        elif self.locks.is_awaited(key):
            self._streaks[key] = streak


def _raise_unless_shared(attempt: _Attempt[Result], failure: TensorwireError) -> None:
    """Another write of its batch may be the cause of a refusal, so it is then tried alone."""
    assert attempt.batch
    if isinstance(failure, OutageError):
        raise failure if attempt.has_written else outage()
    if attempt.has_written and attempt.batch.writes == 1:
        raise failure
