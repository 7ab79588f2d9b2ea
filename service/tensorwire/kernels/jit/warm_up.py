"""Gets every kernel ready ahead of its first use.

numba compiles on one thread. So a second process fills the cache from the other end of the list,
and this one finds half of its work done.
"""

import contextlib
import gc
import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator

from tensorwire.core import machine
from tensorwire.kernels.jit.cache import cache_directory
from tensorwire.kernels.jit.compiler import KERNELS

_MEMORY_FOR_TWO = 1 << 30
# numba makes millions of objects, and frequent collections would only slow it down.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _help_would_count() -> bool:
    if all(kernel.is_cached() for kernel in KERNELS):
        return False
    with contextlib.suppress(OSError):
        cache_directory().mkdir(parents=True, exist_ok=True)
    roomy = machine.usable_cpus() > 1 and machine.usable_memory() >= _MEMORY_FOR_TWO
    return roomy and os.access(cache_directory(), os.W_OK)


@contextlib.contextmanager
def _second_process() -> Iterator[None]:
    command = [sys.executable, "-P", "-m", __name__, *(kernel.name for kernel in KERNELS)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()


def compile_all(should_stop: Callable[[], bool] = lambda: False, alone: bool = False) -> None:
    """Compile, or load from the cache, every kernel that has been imported."""
    with _second_process() if not alone and _help_would_count() else contextlib.nullcontext():
        for kernel in KERNELS:
            if not should_stop():
                kernel.compile()


if __name__ == "__main__":
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    for name in reversed(sys.argv[1:]):
        importlib.import_module(name.rpartition(".")[0])
        next(kernel for kernel in KERNELS if kernel.name == name).compile()
