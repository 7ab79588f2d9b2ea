"""Compiles loops for the chains that do much work, on a thread of its own.

Until a chain's loops are ready it runs on the library's, with the same bits. So no request depends
on this thread, and what it has compiled can be dropped at any time.
"""

import logging
import threading
import weakref
from collections.abc import Callable, Hashable

from tensorwire.core.lru import LruCache
from tensorwire.cpu.chains import library
from tensorwire.cpu.chains.library import Loop
from tensorwire.cpu.chains.routine import Routine
from tensorwire.cpu.chains.sweeps import Sweep
from tensorwire.cpu.codegen.native import LoadedCode, compile_functions

CODE_CACHE_BYTES = 20 << 20
# About what LLVM keeps for one loaded object file, beyond the code itself.
_ENGINE_BYTES = 96 << 10
MOST_WAITING = 16
_LOG = logging.getLogger(__name__)


class _Batch:
    """Loops that were compiled together."""

    def __init__(self, loops: list[Loop]) -> None:
        names = {loop: f"loop{number}" for number, loop in enumerate(loops)}
        object_file = compile_functions(library.emit(name, loop) for loop, name in names.items())
        self._code = LoadedCode(object_file)
        self.addresses = {loop: self._code.address_of(name) for loop, name in names.items()}
        self.nbytes = _ENGINE_BYTES + 2 * len(object_file)


class Tailor:
    def __init__(self) -> None:
        self.routines: LruCache[Routine] = LruCache(CODE_CACHE_BYTES)
        # A loop lives for as long as some routine uses it.
        self._batches: weakref.WeakValueDictionary[Loop, _Batch] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()
        self._waiting: dict[Hashable, tuple[Sweep, threading.Event]] = {}

    def order(self, key: Hashable, whole: Sweep) -> threading.Event | None:
        """The event is set when `routines` has the key. None if too many orders are waiting."""
        with self._lock:
            if key not in self._waiting:
                if len(self._waiting) >= MOST_WAITING:
                    return None
                self._waiting[key] = whole, threading.Event()
                # Not a daemon, since a process must not exit from under LLVM. It ends when idle.
                if len(self._waiting) == 1:
                    threading.Thread(
                        target=self._work, name="tensorwire-tailor", daemon=False
                    ).start()
            return self._waiting[key][1]

    def _work(self) -> None:
        more = True
        while more:
            with self._lock:
                key, (whole, ready) = next(iter(self._waiting.items()))
            try:
                self._make(key, whole)
            except Exception:
                _LOG.exception("A chain's loops could not be compiled; it runs on the library's.")
                self.routines.put(key, Routine(whole), _ENGINE_BYTES)
            finally:
                with self._lock:
                    del self._waiting[key]
                    more = bool(self._waiting)
                ready.set()

    def _make(self, key: Hashable, whole: Sweep) -> None:
        used: dict[Loop, _Batch] = {}

        def supply(loops: set[Loop]) -> Callable[[Loop], int]:
            own = [loop for loop in loops if not library.holds(loop)]
            used.update({loop: batch for loop in own if (batch := self._batches.get(loop))})
            if missing := [loop for loop in own if loop not in used]:
                used.update(dict.fromkeys(missing, _Batch(missing)))
                self._batches.update(used)
            return lambda loop: (
                used[loop].addresses[loop] if loop in used else library.address_of(loop)
            )

        routine = Routine(whole, supply)
        code_bytes = sum(batch.nbytes for batch in set(used.values()))
        self.routines.put(key, routine, routine.nbytes + code_bytes)


TAILOR = Tailor()
