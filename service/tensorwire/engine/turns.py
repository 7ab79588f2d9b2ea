"""Shares a fixed number of turns on the CPU equally among tenants.

This is fair queueing. Each tenant has a virtual time, which grows with the CPU that it uses, and a
free turn goes to the tenant whose time is least. A newcomer starts behind a common clock, so a
brief request goes ahead of the long ones. The clock moves on, so newcomers cannot starve them.
"""

import threading
import time
from operator import attrgetter

from tensorwire.engine.tenants import Tenant

# How long a thread keeps its turn while others wait for one.
TIME_SLICE_S = 0.02
# How far a tenant's virtual time may be behind the clock, or ahead of it.
_CREDIT_S = 0.1
# If no turn has changed hands for this long, their holders are in calls that cannot give way. A
# tenant that holds none then gets an extra one, and the system shares the CPU.
_PATIENCE_S = 0.1
_BY_VIRTUAL_TIME = attrgetter("virtual_time")


class _Account:
    __slots__ = ("held", "virtual_time", "waiting")

    def __init__(self, virtual_time: float) -> None:
        self.virtual_time = virtual_time
        self.held = 0
        self.waiting: list[threading.Lock] = []


class Turn:
    """One thread's right to compute."""

    __slots__ = ("account", "began", "tenant")

    def __init__(self, tenant: Tenant, account: _Account) -> None:
        self.tenant, self.account = tenant, account
        self.began = time.monotonic()


class Turns:
    def __init__(self, count: int, patience_s: float = _PATIENCE_S) -> None:
        # Threads that wait for a turn.
        self.waiting = 0
        self._patience_s = patience_s
        self._lock = threading.Lock()
        # Negative while there are extra turns.
        self._free = count
        self._accounts: dict[Tenant, _Account] = {}
        self._clock = self._last_granted = 0.0

    def take(self, tenant: Tenant) -> Turn:
        with self._lock:
            account = self._account_of(tenant)
            turn = Turn(tenant, account)
            if self._free > 0:
                self._free -= 1
                account.held += 1
                self._last_granted = turn.began
                return turn
            signal = self._enqueue(account)
        self._wait(turn, signal)
        return turn

    def end(self, turn: Turn) -> None:
        with self._lock:
            self._close(turn)
            self._free += 1
            if self.waiting:
                self._grant_free()

    def give_way(self, turn: Turn) -> None:
        """End a turn, and wait for the tenant's next."""
        with self._lock:
            signal = self._enqueue(turn.account)
            self._close(turn)
            if self._free < 0 and time.monotonic() - turn.began < self._patience_s:
                # An extra turn is passed on, until a holder that caused it pays it back.
                self._grant(self._next_in_line())
            else:
                self._free += 1
                self._grant_free()
        self._wait(turn, signal)

    def borrow(self, most: int) -> int:
        """Take up to `most` turns that nobody wants. Each is given back, or `adopt`ed."""
        with self._lock:
            count = most if most <= self._free else max(0, self._free)
            self._free -= count
            return count

    def give_back(self, count: int) -> None:
        with self._lock:
            self._free += count
            if self.waiting:
                self._grant_free()

    def adopt(self, tenant: Tenant) -> Turn:
        """Make a borrowed turn the tenant's, as if it had been taken."""
        with self._lock:
            account = self._account_of(tenant)
            account.held += 1
        return Turn(tenant, account)

    def _account_of(self, tenant: Tenant) -> _Account:
        if (account := self._accounts.get(tenant)) is None:
            account = self._accounts[tenant] = _Account(self._clock - _CREDIT_S)
        return account

    def _enqueue(self, account: _Account) -> threading.Lock:
        signal = threading.Lock()
        signal.acquire()
        account.waiting.append(signal)
        self.waiting += 1
        return signal

    def _wait(self, turn: Turn, signal: threading.Lock) -> None:
        account = turn.account
        while not signal.acquire(timeout=self._patience_s):
            with self._lock:
                # Each extra turn doubles the wait for the next: holders of the GIL gain nothing.
                patience_s = self._patience_s * 2 ** max(0, -self._free)
                is_stuck = time.monotonic() - self._last_granted >= patience_s
                if is_stuck and not account.held and account is self._next_without_turn():
                    self._free -= 1
                    self._grant(account)
        turn.began = time.monotonic()

    def _close(self, turn: Turn) -> None:
        account = turn.account
        account.held -= 1
        if self.waiting:
            used = time.monotonic() - turn.began
            # At half the pace of an equal share, so that those who keep busy get ahead of it.
            self._clock += used / (2 * len(self._accounts))
            charged = max(account.virtual_time, self._clock - _CREDIT_S) + used
            account.virtual_time = min(charged, self._clock + _CREDIT_S)
        if not (account.held or account.waiting):
            del self._accounts[turn.tenant]

    def _next_in_line(self) -> _Account:
        return min((each for each in self._accounts.values() if each.waiting), key=_BY_VIRTUAL_TIME)

    def _next_without_turn(self) -> _Account:
        """An account that holds no turn is one that waits."""
        without = (each for each in self._accounts.values() if not each.held)
        return min(without, key=_BY_VIRTUAL_TIME)

    def _grant_free(self) -> None:
        while self.waiting and self._free > 0:
            self._free -= 1
            self._grant(self._next_in_line())

    def _grant(self, account: _Account) -> None:
        self.waiting -= 1
        account.held += 1
        self._last_granted = time.monotonic()
        account.waiting.pop(0).release()
