"""Gets every kernel ready ahead of its first use.

numba compiles on one thread. So other processes help to fill the cache, and each kernel is left to
the process that claims it first.
"""

import contextlib
import fcntl
import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tensorwire.core import garbage, machine
from tensorwire.kernels.jit.cache import cache_directory
from tensorwire.kernels.jit.compiler import KERNELS, Compilable

_MEMORY_FOR_EACH = 512 << 20
_MOST_PROCESSES = 4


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


@contextlib.contextmanager
def _helping_processes(kernels: Sequence[Compilable]) -> Iterator[None]:
    room = min(machine.usable_cpus(), machine.usable_memory() // _MEMORY_FOR_EACH, _MOST_PROCESSES)
    command = [sys.executable, "-P", "-m", __name__, *(kernel.name for kernel in kernels)]
    with contextlib.ExitStack() as processes:
        for _ in range(room - 1):
            process = processes.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            processes.callback(process.kill)
        yield


def compile_all(should_stop: Callable[[], bool] = lambda: False, alone: bool = False) -> None:
    """Compile, or load from the cache, every kernel that has been imported."""
    missing = [kernel for kernel in KERNELS if not kernel.is_cached()]
    with contextlib.ExitStack() as helpers:
        if missing and _cache_is_writable():
            if not alone:
                helpers.enter_context(_helping_processes(missing))
            _compile_unclaimed(missing, should_stop)
        for kernel in KERNELS:
            if not should_stop():
                kernel.compile()


def _help(names: Sequence[str]) -> None:
    garbage.collect_rarely()
    for name in names:
        importlib.import_module(_module_of(name))
    by_name = {kernel.name: kernel for kernel in KERNELS}
    _compile_unclaimed([by_name[name] for name in names], should_stop=lambda: False)


if __name__ == "__main__":
    _help(sys.argv[1:])
