"""Proof, on an object of no worth, that a bucket honours the conditions that guard each update."""

import contextlib
import os
import time
from typing import NamedTuple

from tensorwire.errors import TensorwireError
from tensorwire.store.failures import OutageError, logger, unavailable
from tensorwire.store.keyed_locks import KeyedLocks
from tensorwire.store.s3 import S3, ObjectHead

# A bucket that failed may be upgraded, so it is tried again after this long.
_FAILURE_LASTS_S = 60


class Verdict(NamedTuple):
    # What it gets wrong; empty if it can be written safely.
    fault: str = ""


class Probe:
    def __init__(self, s3: S3) -> None:
        self._s3 = s3
        self._probing = KeyedLocks()
        self._verdict: Verdict | None = None
        self._probed_at = 0.0

    def _known(self) -> Verdict | None:
        is_old = time.monotonic() > self._probed_at + _FAILURE_LASTS_S
        return None if self._verdict and self._verdict.fault and is_old else self._verdict

    async def require(self, space: str) -> None:
        """Refuse a write to a bucket that could lose it."""
        if (verdict := self._known()) is None:
            async with self._probing.hold(None):
                verdict = self._known() or await self._probe(space)
        if verdict.fault:
            raise unavailable(
                f"The store's bucket {verdict.fault}, so it could lose updates and is not written. "
                "Use a provider that supports conditional writes"
            )

    async def _probe(self, space: str) -> Verdict:
        # Within a space, where the server surely may write. No entry's name begins with a dot.
        path = f"{space}/.probe-{os.urandom(8).hex()}"
        try:
            verdict = await self._judge(path)
        except TensorwireError as error:
            # A bucket that is down would only make the request wait again.
            if not isinstance(error, OutageError):
                await self._remove(path)
            raise
        await self._remove(path)
        if verdict.fault:
            logger.error("The store's bucket %s, so writes are refused", verdict.fault)
        self._verdict, self._probed_at = verdict, time.monotonic()
        return verdict

    async def _remove(self, path: str) -> None:
        with contextlib.suppress(TensorwireError):
            await self._s3.delete(path)

    async def _accepts(self, path: str, over: ObjectHead) -> bool:
        tag = await self._s3.put(path, os.urandom(16), over, is_sole_writer=True)
        return tag is not None

    async def _judge(self, path: str) -> Verdict:
        if not await self._accepts(path, ObjectHead()):
            return Verdict("refuses If-None-Match for a new object")
        if await self._accepts(path, ObjectHead()):
            return Verdict("ignores If-None-Match")
        fault = "refuses If-Match with an object's own ETag"
        for unquotes_tags in (False, True):
            self._s3.unquotes_tags = unquotes_tags
            head = await self._s3.head(path)
            if not await self._accepts(path, head):
                continue
            if await self._accepts(path, head):
                fault = "ignores If-Match"
                continue
            return Verdict()
        return Verdict(fault)
