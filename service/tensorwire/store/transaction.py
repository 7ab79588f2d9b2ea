"""One write's view of its entry, and the batch of writes that are committed as one."""

import time
from concurrent.futures import Future
from typing import Any

from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.oip import RECIPE_MODELS
from tensorwire.ops import OPS
from tensorwire.request.fields import invalid_request
from tensorwire.store.conditions import Conditions
from tensorwire.store.entry import Entry, MappedEntry
from tensorwire.store.failures import unless_damaged
from tensorwire.store.manifest import Properties
from tensorwire.store.reader import Reader
from tensorwire.store.receipts import find_receipt
from tensorwire.store.versions import Version

# A batch takes no more writes once it is this old, or holds this much.
_LONGEST_BATCH_S = 0.05
_LARGEST_BATCH_BYTES = 4 << 20


def is_reserved(name: str) -> bool:
    return name in OPS or name in RECIPE_MODELS


class Transaction:
    """It reads the entry as the writes ahead of it have left it. Nothing is saved if it raises."""

    def __init__(self, reader: Reader, base: Version, ahead: "Transaction | None" = None) -> None:
        self._reader, self.base, self.key = reader, base, base.key
        # Whether `written` stands in for the entry of `base`. It is None after a delete.
        self.is_replaced: bool = ahead.is_replaced if ahead else False
        self.written: Entry | None = ahead.written if ahead else None
        self.receipts: dict[str, tuple[float, Any]] = dict(ahead.receipts) if ahead else {}
        self.has_written, self.began = False, time.monotonic()
        self.on_thread = reader.backend.on_disk

    @property
    def exists(self) -> bool:
        """A damaged entry does."""
        return self.written is not None if self.is_replaced else self.base.head.has_entry

    def check(self, conditions: Conditions) -> None:
        """Unless a condition names a version, a damaged entry can be replaced or deleted."""
        head = self.base.head
        if self.is_replaced:
            version = self.written.version if self.written else None
        elif head.damage and conditions.name_versions:
            raise head.damage
        else:
            version = "" if head.damage else head.manifest.version
        conditions.check(self.key.name, version)

    def check_name(self) -> None:
        if not self.exists and is_reserved(name := self.key.name):
            detail = f"{quote(name)} is the name of an op or a model; choose another."
            raise invalid_request(detail)

    async def properties(self) -> Properties:
        """It reads no tensor. A missing entry has none, and nor has a damaged one."""
        if self.is_replaced:
            return self.written.properties if self.written else {}
        return await unless_damaged(self._reader.properties(self.base)) or {}

    async def entry(self) -> Entry | None:
        return self.written if self.is_replaced else await self._reader.entry(self.base)

    async def mapped(self) -> MappedEntry | None:
        entry = await self.entry()
        return await self._reader.with_arrays(self.base, entry) if entry else None

    async def receipt(self, receipt_id: str, ignores_damage: bool = False) -> Any:
        """None if there is none. A write that may mend a damaged entry `ignores_damage`."""
        if receipt_id in self.receipts:
            return self.receipts[receipt_id][1]
        return await find_receipt(self._reader, self.base, receipt_id, ignores_damage)

    def put(self, entry: Entry) -> None:
        self.check_name()
        self.written, self.is_replaced, self.has_written = entry, True, True

    def delete(self) -> None:
        self.written, self.is_replaced, self.has_written = None, True, True

    def add_receipt(self, receipt_id: str, value: Any, expires: float) -> None:
        """`value` is anything that JSON holds, and `expires` is in Unix time."""
        self.receipts[receipt_id], self.has_written = (expires, value), True


class Batch:
    """Writes that follow one another on one version, and are yet to be committed."""

    def __init__(self, first: Transaction) -> None:
        self.last, self.writes, self.began = first, 1, first.began
        # It runs while the batch is being committed, and is cancelled if the batch is given up.
        # True once it is committed, and False if it was outrun.
        self.outcome: Future[bool | TensorwireError] = Future()

    def add(self, transaction: Transaction) -> None:
        self.last = transaction
        self.writes += 1

    @property
    def is_full(self) -> bool:
        tensors = self.last.written.layered.values() if self.last.written else ()
        nbytes = sum(s.values.nbytes for each in tensors for s in each.segments if not s.layer)
        return nbytes > _LARGEST_BATCH_BYTES or time.monotonic() > self.began + _LONGEST_BATCH_S
