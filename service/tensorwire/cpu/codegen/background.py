"""Code that is made while the service runs: the one thread that compiles it, and its cache.

No request depends on this thread. A caller goes on in a slower way, with the same bits, until its
code is ready, and so what has been compiled can be dropped at any time.
"""

import logging
import threading
from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar

from tensorwire.core.lru import LruCache

CODE_CACHE_BYTES = 44 << 20
MOST_WAITING = 16
THREAD_NAME = "tensorwire-compiler"
# What a failure counts for in the cache, where it stays so that it is not tried again.
_FAILURE_BYTES = 4 << 10
_FAILED = object()
_LOG = logging.getLogger(__name__)


class Compiled(Protocol):
    """Anything that holds loaded code, which is freed once nothing refers to it."""

    @property
    def nbytes(self) -> int: ...


Built = TypeVar("Built", bound=Compiled)


class NotCompiledError(Exception):
    """The code is not in the cache, and the calling thread may not stop to build it."""


class _Caller(threading.local):
    may_build = True


class BackgroundCompiler:
    """All callers share one space of keys, so a key should say whose it is."""

    def __init__(self, most_bytes: int = CODE_CACHE_BYTES) -> None:
        self._cache: LruCache[object] = LruCache(most_bytes)
        self._changed = threading.Condition()
        # An event loop turns its `may_build` off while it runs requests.
        self.caller = _Caller()
        # In order of arrival. The first is being built.
        self._waiting: dict[Hashable, Callable[[], Compiled]] = {}

    def get(self, key: Hashable) -> Any:
        """What was built for `key`, or None if that is not ready."""
        found = self._cache.get(key)
        return None if found is _FAILED else found

    def submit(self, key: Hashable, build: Callable[[], Compiled]) -> None:
        """Have `build` called, unless the key is known already or too many others are waiting."""
        with self._changed:
            is_known = key in self._waiting or self._cache.get(key) is not None
            if is_known or len(self._waiting) >= MOST_WAITING:
                return
            self._waiting[key] = build
            if len(self._waiting) == 1:
                # Not a daemon, since a process must not exit from under LLVM. It ends when idle.
                threading.Thread(target=self._work, name=THREAD_NAME, daemon=False).start()

    def wait(self, key: Hashable, seconds: float) -> Any:
        """As `get`, after waiting up to `seconds` for a key that was submitted."""
        with self._changed:
            self._changed.wait_for(lambda: key not in self._waiting, seconds)
        return self.get(key)

    def is_waiting(self, key: Hashable) -> bool:
        return key in self._waiting

    def waiting_keys(self) -> list[Hashable]:
        with self._changed:
            return [*self._waiting]

    def wait_until_idle(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting)

    def build_now(self, key: Hashable, build: Callable[[], Built]) -> Built:
        """For a caller with no slower way: what is cached, or else built on the caller's thread."""
        built: Built | None = self.get(key)
        if built is None:
            if not self.caller.may_build:
                raise NotCompiledError
            built = build()
            self._cache.put(key, built, built.nbytes)
        return built

    def _work(self) -> None:
        more = True
        while more:
            with self._changed:
                key, build = next(iter(self._waiting.items()))
            try:
                self.build_now(key, build)
            except Exception:
                _LOG.exception("Some code could not be compiled, so slower code runs in its place.")
                self._cache.put(key, _FAILED, _FAILURE_BYTES)
            finally:
                with self._changed:
                    del self._waiting[key]
                    more = bool(self._waiting)
                    self._changed.notify_all()


COMPILER = BackgroundCompiler()
