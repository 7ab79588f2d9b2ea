"""The store's refusals. None shows a path, a bucket or a space: those go to the log."""

import contextlib
import errno
import logging
from collections.abc import Awaitable, Iterator
from typing import TypeVar

from tensorwire.errors import TensorwireError, quote

Result = TypeVar("Result")

logger = logging.getLogger("tensorwire")


class OutageError(TensorwireError):
    """The back end is failing, so whatever waits behind this request would fail too."""


def no_entry(name: str) -> TensorwireError:
    detail = f"There is no entry {quote(name)}; GET /v1/store lists them."
    return TensorwireError("NOT_FOUND", detail, None, {"entry": name})


def damaged(name: str, problem: str) -> TensorwireError:
    detail = f"The entry {quote(name)} {problem}. Put it again, or restore it from a backup."
    return TensorwireError("STORE_DAMAGED", detail, None, {"entry": name})


def unavailable(problem: str) -> TensorwireError:
    return TensorwireError("STORE_UNAVAILABLE", f"{problem}. Nothing was changed.")


def outage() -> OutageError:
    detail = "The store is silent or failing; the server's log has the cause. Nothing was changed."
    return OutageError("STORE_UNAVAILABLE", detail)


def uncertain(name: str) -> OutageError:
    detail = (
        f"The store did not confirm the write to {quote(name)}, so it may or may not have been "
        "applied. Read the entry before you send it again."
    )
    return OutageError("WRITE_UNCERTAIN", detail, None, {"entry": name})


def over_quota(limit: int) -> TensorwireError:
    detail = (
        f"This would take the store past its limit of {limit:,} bytes. Delete an entry, or raise "
        "MAX_STORE_BYTES."
    )
    return TensorwireError("STORE_FULL", detail, None, {"limit": limit})


def disk_full() -> TensorwireError:
    return TensorwireError("STORE_FULL", "The store's disk is full. Nothing was changed.")


@contextlib.contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        logger.error("The store's disk failed: %s", error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise disk_full() from None
        raise unavailable(f"The store's folder cannot be used: {error.strerror}") from None


async def unless_damaged(reading: Awaitable[Result]) -> Result | None:
    try:
        return await reading
    except TensorwireError as error:
        if error.code != "STORE_DAMAGED":
            raise
        return None
