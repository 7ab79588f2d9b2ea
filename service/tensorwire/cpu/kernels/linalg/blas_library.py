"""Finds BLAS and LAPACK routines that run on one thread, and leaves the host's NumPy its own.

Threaded, BLAS gives bits that depend on the thread count. OpenBLAS, which PyPI's wheels bring, has
one count for the whole process: even `openblas_set_num_threads_local` sets that one. So on Linux a
second instance of SciPy's library is loaded, which no one else can see. Where that cannot be done,
SciPy's own instance is limited for the length of each call.
"""

import contextlib
import ctypes
import functools
import itertools
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from threadpoolctl import ThreadpoolController

from tensorwire.core.dtypes import DType
from tensorwire.core.memory_files import memory_file

# Every routine gets this many, and ignores the surplus. Those are all 1, which is right for the
# hidden arguments in which Fortran expects the length of each flag.
ARGUMENTS = 20
# What `openblas_get_parallel` says of a build whose threads are OpenMP's, and so not its own.
_OPENMP = 2


class Library:
    def address(self, routine: str) -> int:
        raise NotImplementedError

    def one_thread(self) -> AbstractContextManager[None]:
        """Every call is made inside this."""
        return contextlib.nullcontext()

    @functools.cached_property
    def integer(self) -> DType:
        """The dtype of the library's integers, seen by how much of a wide one it overwrites."""
        version = [ctypes.c_int64(-1) for _ in range(3)]
        report = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(self.address("ilaver"))
        report(*map(ctypes.byref, version))
        return np.dtype("int64" if 0 <= version[0].value < 2**31 else "int32")


class _OpenBlas:
    """An OpenBLAS, whose builds differ in how they spell its names."""

    def __init__(self, handle: ctypes.CDLL) -> None:
        self.handle = handle
        for self._prefix, self._suffix in itertools.product(("scipy_", ""), ("", "64_", "_64")):
            if hasattr(handle, f"{self._prefix}openblas_get_parallel{self._suffix}"):
                return
        raise AttributeError("This library is not OpenBLAS.")

    def function(self, name: str) -> Any:
        return getattr(self.handle, f"{self._prefix}{name}{self._suffix}")


class _Origin(ctypes.Structure):
    """`Dl_info`."""

    _fields_ = [("path", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]


def _load_again(function: Any) -> ctypes.CDLL:
    """The library that holds `function`. The loader shares a file's instance, but not a copy's."""
    origin = _Origin()
    if not ctypes.CDLL(None).dladdr(function, ctypes.byref(origin)):
        raise OSError("The library's file is unknown.")
    # Its symbols must resolve to the copy, even if the host has made another BLAS global.
    mode = os.RTLD_LOCAL | os.RTLD_DEEPBIND
    with (
        Path(os.fsdecode(origin.path)).open("rb") as original,
        os.fdopen(memory_file("tensorwire-blas"), "wb") as copy,
    ):
        shutil.copyfileobj(original, copy)
        copy.flush()
        # The loader knows the copy by this name, so the number stays taken.
        return ctypes.CDLL(f"/proc/self/fd/{os.dup(copy.fileno())}", mode)


def _scipy_extension() -> str:
    """A file that is linked with SciPy's BLAS. Importing it would add 0.2 s to every start."""
    found = PathFinder.find_spec("cython_blas", [str(Path(scipy.__file__).with_name("linalg"))])
    if not (found and found.origin):
        raise OSError("SciPy's BLAS module is not a file.")
    return found.origin


class PrivateLibrary(Library):
    """Raises `AttributeError` or `OSError` where the system or the BLAS does not allow one."""

    def __init__(self, linked_file: str, copied: bool = True) -> None:
        original = _OpenBlas(ctypes.CDLL(linked_file))
        threading_model = original.function("openblas_get_parallel")
        if threading_model() == _OPENMP:
            raise OSError("A copy would share OpenMP's threads.")
        self._blas = _OpenBlas(_load_again(threading_model)) if copied else original
        # Some builds leave LAPACK to another library, which would call the shared instance.
        self.address("ilaver")
        self._blas.function("openblas_set_num_threads")(1)
        if end_idle_threads := getattr(self._blas.handle, "blas_thread_shutdown_", None):
            end_idle_threads()

    def address(self, routine: str) -> int:
        return ctypes.cast(self._blas.function(f"{routine}_"), ctypes.c_void_p).value or 0


class SharedLibrary(Library):
    """MKL and OpenMP have a limit for each thread. The rest have one, lifted by the last call."""

    def __init__(self) -> None:
        from scipy.linalg import cython_blas, cython_lapack

        self._modules = cython_blas, cython_lapack
        self._lock = threading.Lock()
        self._calls = 0
        self._host_counts: list[int] = []
        self._per_thread: list[Any] = []
        self._process_wide: list[Any] = []
        for found in ThreadpoolController().select(user_api="blas").lib_controllers:
            layer = getattr(found, "threading_layer", None)
            per_thread = found.internal_api == "mkl" or layer == "openmp"
            (self._per_thread if per_thread else self._process_wide).append(found)

    def address(self, routine: str) -> int:
        from numba.extending import get_cython_function_address

        module = next(module for module in self._modules if routine in module.__pyx_capi__)
        return int(get_cython_function_address(module.__name__, routine))

    @contextlib.contextmanager
    def one_thread(self) -> Iterator[None]:
        own_counts = _limit(self._per_thread)
        with self._lock:
            if not self._calls:
                self._host_counts = _limit(self._process_wide)
            self._calls += 1
        try:
            yield
        finally:
            _set_threads(self._per_thread, own_counts)
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    _set_threads(self._process_wide, self._host_counts)


def _limit(controllers: list[Any]) -> list[int]:
    """Returns the counts that they had."""
    counts = [controller.get_num_threads() for controller in controllers]
    _set_threads(controllers, [1] * len(counts))
    return counts


def _set_threads(controllers: list[Any], counts: list[int]) -> None:
    for controller, count in zip(controllers, counts, strict=True):
        if controller.internal_api == "openblas" and controller.threading_layer != "openmp":
            # threadpoolctl would ignore every thread but the first that asked.
            _OpenBlas(controller.dynlib).function("openblas_set_num_threads")(count)
        else:
            controller.set_num_threads(count)


_loading = threading.Lock()
_has_host = True


def claim_process() -> None:
    """Say, before the first call, that nobody else here uses BLAS, so that it needs no copy."""
    global _has_host
    _has_host = False


@functools.cache
def _load() -> Library:
    try:
        return PrivateLibrary(_scipy_extension(), copied=_has_host)
    except (AttributeError, OSError):
        return SharedLibrary()


def library() -> Library:
    """Loaded at its first use."""
    with _loading:
        return _load()
