"""Those among whom the CPU, the queues and the budget are shared."""

from collections.abc import Hashable
from typing import NamedTuple


class Tenant(NamedTuple):
    """An API key or, where there are no keys, a connection."""

    key: bytes = b""
    connection: Hashable = None

    def __repr__(self) -> str:
        return "Tenant(key=...)" if self.key else f"Tenant(connection={self.connection!r})"


ANYONE = Tenant()


def may_join(places: int, taken: int, own: int, tenants: int) -> bool:
    """Whether a queue takes one more from a tenant that has `own` of its `taken` places.

    A full queue still takes a tenant that has less than an equal part. `tenants` are those in it.
    """
    return taken < places or own < places // (tenants + (own == 0))
