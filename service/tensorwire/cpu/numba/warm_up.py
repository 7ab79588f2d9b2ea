"""Gets every kernel ready ahead of its first use.

numba compiles on one thread. So other processes help to fill the cache, and each kernel is left to
the process that claims it first.
"""

import contextlib
import fcntl
import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from tensorwire.core import machine
from tensorwire.cpu.numba.cache import cache_directory
from tensorwire.cpu.numba.compiler import KERNELS, Compilable

_MEMORY_FOR_EACH = 512 << 20
_MOST_PROCESSES = 4
# A fork has everything imported already.
_FORKING = multiprocessing.get_context("fork")


def _claims_directory() -> Path:
    return cache_directory() / "claims"


def _cache_is_writable() -> bool:
    with contextlib.suppress(OSError):
        _claims_directory().mkdir(parents=True, exist_ok=True)
    return os.access(_claims_directory(), os.W_OK)


def _module_of(name: str) -> str:
    return name.rpartition(".")[0]


def _shares(kernels: Sequence[Compilable]) -> dict[str, list[Compilable]]:
    """What one claim covers. A module's numba kernels go together, since they share helpers.

    The quick ones come last, so that all the processes end at about the same time.
    """
    shares: dict[str, list[Compilable]] = {}
    for kernel in kernels:
        if kernel.is_slow_to_compile:
            shares.setdefault(_module_of(kernel.name), []).append(kernel)
    return shares | {kernel.name: [kernel] for kernel in kernels if not kernel.is_slow_to_compile}


def _compile_unclaimed(kernels: Sequence[Compilable], should_stop: Callable[[], bool]) -> None:
    """A claim is a lock, so it ends with its process."""
    for name, share in _shares(kernels).items():
        with contextlib.suppress(OSError), (_claims_directory() / name).open("w") as claim:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for kernel in share:
                if not (should_stop() or kernel.is_cached()):
                    kernel.compile()


def _uncached_kernels() -> list[Compilable]:
    """None count if the cache cannot be written, since then no process can help another."""
    missing = [kernel for kernel in KERNELS if not kernel.is_cached()]
    return missing if missing and _cache_is_writable() else []


def _fill_cache(kernels: Sequence[Compilable], parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # It ends in seconds, and makes little garbage.
    gc.disable()
    # The parent meets the same failure, and reports it.
    with contextlib.suppress(Exception):
        _compile_unclaimed(kernels, should_stop=lambda: os.getppid() != parent)


def fork_compilers() -> None:
    """Start processes that fill the cache beside `compile_all`. No thread may have been started."""
    room = min(machine.usable_cpus(), machine.usable_memory() // _MEMORY_FOR_EACH, _MOST_PROCESSES)
    if missing := _uncached_kernels():
        for _ in range(room - 1):
            _FORKING.Process(target=_fill_cache, args=(missing, os.getpid()), daemon=True).start()


def end_compilers() -> None:
    for process in _FORKING.active_children():
        process.kill()
        process.join()


def compile_all(should_stop: Callable[[], bool] = lambda: False) -> None:
    """Compile, or load from the cache, every kernel that has been imported."""
    _compile_unclaimed(_uncached_kernels(), should_stop)
    for kernel in KERNELS:
        if not should_stop():
            kernel.compile()
