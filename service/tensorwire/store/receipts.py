"""Receipts: small records that are saved with a write, and outlast the entry until they expire.

The latest are in the head. Older ones move to parts, so a write never rewrites many.
"""

import time
from typing import Any, NamedTuple

import orjson

from tensorwire.store.failures import unless_damaged
from tensorwire.store.manifest import PartRef, Receipts
from tensorwire.store.reader import Reader
from tensorwire.store.versions import Version

_MOST_IN_HEAD_BYTES = 16 << 10
# Parts are merged up to this size, so that there are few.
_FULL_PART_BYTES = 1 << 20


class KeptReceipts(NamedTuple):
    in_head: Receipts
    parts: list[PartRef]
    # For one more part.
    to_write: Receipts


def _live(receipts: Receipts) -> dict[str, tuple[float, Any]]:
    now = time.time()
    return {name: (each[0], each[1]) for name, each in receipts.items() if each[0] > now}


def _live_parts(version: Version) -> list[PartRef]:
    now = time.time()
    return [ref for ref in version.head.manifest.receipt_parts if ref.expires > now]


async def find_receipt(
    reader: Reader, version: Version, receipt_id: str, ignores_damage: bool
) -> Any:
    found = version.head.manifest.receipts.get(receipt_id)
    for ref in _live_parts(version)[::-1]:
        if found:
            break
        reading = reader.part(version, ref)
        if part := await (unless_damaged(reading) if ignores_damage else reading):
            found = part.document.get(receipt_id)
    return found[1] if found and found[0] > time.time() else None


async def kept_receipts(reader: Reader, version: Version, added: Receipts) -> KeptReceipts:
    """What the head after this one is to have."""
    latest, parts = _live({**version.head.manifest.receipts, **added}), _live_parts(version)
    if (nbytes := len(orjson.dumps(latest))) <= _MOST_IN_HEAD_BYTES:
        return KeptReceipts(latest, parts, {})
    while parts and parts[-1].nbytes <= min(2 * nbytes, _FULL_PART_BYTES - nbytes):
        if (last := await unless_damaged(reader.part(version, parts[-1]))) is None:
            break
        latest, nbytes = _live(last.document) | latest, nbytes + parts.pop().nbytes
    return KeptReceipts({}, parts, latest)
