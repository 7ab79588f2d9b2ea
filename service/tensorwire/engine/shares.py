"""Requests' parts of the memory budget, and the choice of those to revoke."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import TypeAlias

from tensorwire.engine.tenants import ANYONE, Tenant

Wake: TypeAlias = Callable[[], object]

# A revoked share that is still held after this long is not counted on.
_REVOKING_S = 1.0
_ARRIVALS = itertools.count()


class Share:
    """One request's part of the budget. Only the budget changes it."""

    nbytes = 0
    # While it waits: for how much at least, how much more it would like, how much of all that is
    # worth waiting for just now, and where the verdict goes.
    needed = spare = wanted = 0
    granted: Future[bool] | None = None
    # For a slow upload, what it will hold when its body is whole.
    upload_bytes = 0
    # The body that its request has announced.
    body_bytes = 0
    closed = False
    # Whether others' shares have been revoked for it, so that what they free is its own.
    has_priority = False
    # When it was revoked, if it was; from when it may be; and what then wakes its request.
    revoked_at = revocable_from = 0.0
    on_revoked: Wake | None = None

    def __init__(self, tenant: Tenant = ANYONE) -> None:
        self.tenant = tenant
        self.arrival = next(_ARRIVALS)


def choose_victims(
    holders: Iterable[Share],
    held_by_key: Mapping[bytes, int],
    claimant: Tenant,
    claim: int,
    missing: int,
) -> list[Share]:
    """Shares that free `missing` bytes, of tenants that hold more than `claim`; or else none."""
    now = time.monotonic()
    held: Counter[Tenant] = Counter()
    candidates = []
    for each in holders:
        if not each.revoked_at:
            held[each.tenant] += each.nbytes
            if each.tenant != claimant and each.revocable_from <= now:
                candidates.append(each)
        elif now < each.revoked_at + _REVOKING_S:
            missing -= each.nbytes

    def cheapness(each: Share) -> tuple[int, int, int]:
        """The richest key's first; then as few as may be; then the one with least work done."""
        return held_by_key[each.tenant.key], min(each.nbytes, missing), each.arrival

    victims = []
    for each in sorted(candidates, key=cheapness, reverse=True):
        if missing > 0 and held[each.tenant] > claim:
            victims.append(each)
            held[each.tenant] -= each.nbytes
            missing -= each.nbytes
    return victims if missing <= 0 else []
