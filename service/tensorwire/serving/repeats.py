"""Applies a write once, however often it comes with the same `Idempotency-Key`.

The write's reply is saved as a receipt in the very commit that applies it, so every replica that
can see the write can also see that it was made.
"""

import base64
import re
import time
import zlib
from collections.abc import Awaitable, Callable
from typing import Any

from blake3 import blake3

from tensorwire.errors import TensorwireError, quote
from tensorwire.request.fields import invalid_request
from tensorwire.serving.work import Answer
from tensorwire.store.transaction import Transaction

WINDOW_S = 15 * 60
# For the time that a commit takes, and for replicas whose clocks differ.
_MARGIN_S = 60
MOST_REPLY_BYTES = 64 << 10
_PLAIN_KEY = re.compile(rb"[!-~]{1,255}")
_REPLAYED = (b"idempotent-replayed", b"true")
_DIGEST_BYTES = 16


def _hasher_of(*parts: bytes) -> blake3:
    return blake3(b"".join(b"%d:%b" % (len(part), part) for part in parts))


class Repeatable:
    """A write that has a key. All of its body must be given to `add_body` before it is made."""

    def __init__(self, api_key: bytes, key: bytes, method: str, path: str, query: bytes) -> None:
        if not _PLAIN_KEY.fullmatch(key):
            raise invalid_request(
                "Idempotency-Key must be 1 to 255 visible ASCII characters, such as a UUID."
            )
        self._id = _hasher_of(api_key, key).hexdigest(_DIGEST_BYTES)
        self._request = _hasher_of(method.encode(), path.encode(), query)
        # These may mend a damaged entry.
        self._replaces = method in ("PUT", "DELETE") and not path.endswith("/program")

    def add_body(self, piece: bytes | memoryview) -> None:
        self._request.update(piece)

    async def receipt(self, transaction: Transaction) -> Any:
        """None unless a write with this key has been applied."""
        return await transaction.receipt(self._id, ignores_damage=self._replaces)

    def replay(self, name: str, receipt: Any) -> Answer:
        if receipt["request"] != self._request.hexdigest(_DIGEST_BYTES):
            raise invalid_request(
                "This Idempotency-Key came with another request to the entry in the last "
                f"{WINDOW_S // 60} minutes. Give each write a key of its own."
            )
        headers = tuple((field.encode(), text.encode()) for field, text in receipt["headers"])
        if "body" not in receipt:
            detail = (
                f"This write to {quote(name)} was applied, and has not been applied again. Its "
                f"reply was over {MOST_REPLY_BYTES >> 10} KiB, and so was not kept."
            )
            context = {"entry": name, "version": dict(receipt["headers"])["etag"].strip('"')}
            raise TensorwireError("ALREADY_APPLIED", detail, None, context)
        body = zlib.decompress(base64.b64decode(receipt["body"]))
        return Answer(receipt["type"], (*headers, _REPLAYED), [body], None)

    async def once(
        self, transaction: Transaction, write: Callable[[Transaction], Awaitable[Answer]]
    ) -> Answer:
        """A write that changes nothing is remembered too, since its repeat might."""
        if receipt := await self.receipt(transaction):
            return self.replay(transaction.key.name, receipt)
        answer = await write(transaction)
        receipt = {
            "request": self._request.hexdigest(_DIGEST_BYTES),
            "type": answer.media_type,
            "headers": [[field.decode(), text.decode()] for field, text in answer.headers],
        }
        if answer.rest is None and sum(map(len, answer.ready)) <= MOST_REPLY_BYTES:
            receipt["body"] = base64.b64encode(zlib.compress(b"".join(answer.ready), 1)).decode()
        transaction.add_receipt(self._id, receipt, time.time() + WINDOW_S + _MARGIN_S)
        return answer
