"""SciPy's BLAS and LAPACK, called by pointer: its own wrappers hold the GIL and copy views."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_blas, cython_lapack
from threadpoolctl import ThreadpoolController

from tensorwire.core.arrays import Array


@functools.cache
def _routine(name: str, arguments: int) -> Any:
    module = cython_blas if name in cython_blas.__pyx_capi__ else cython_lapack
    address = get_cython_function_address(module.__name__, name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _call(name: str, single: bool, *arguments: Any) -> None:
    """Pass everything by reference. A matrix is column-major and brings its leading dimension."""
    passed: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            passed.append(argument.ctypes.data)
            if argument.ndim == 2:
                leading = max(argument.strides[1] // argument.itemsize, argument.shape[0])
                passed.append(ctypes.byref(ctypes.c_int(leading)))
        elif isinstance(argument, float):
            passed.append(ctypes.byref((ctypes.c_float if single else ctypes.c_double)(argument)))
        elif isinstance(argument, int):
            passed.append(ctypes.byref(ctypes.c_int(argument)))
        else:
            passed.append(argument)
    _routine(("s" if single else "d") + name, len(passed))(*passed)


def add_product(target: Array, left: Array, right: Array) -> None:
    """`target += left @ right`, all row-major."""
    sizes = *target.T.shape, len(right)
    _call("gemm", target.itemsize == 4, b"N", b"N", *sizes, 1.0, right.T, left.T, 1.0, target.T)


def factor(panel: Array) -> Array:
    """LU with partial pivoting, in place, column-major. Returns the row swapped in at each step."""
    swaps = np.empty(min(panel.shape), np.int32)
    _call("getrf", panel.itemsize == 4, *panel.shape, panel, swaps, 0)
    return swaps - 1


class _Pin:
    lock = threading.Lock()
    users = 0
    limiter: Any = None


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """Hold the process's BLAS to one thread: threaded, its bits depend on the thread count."""
    with _Pin.lock:
        if not _Pin.users:
            _Pin.limiter = ThreadpoolController().limit(limits=1, user_api="blas")
        _Pin.users += 1
    try:
        yield
    finally:
        with _Pin.lock:
            _Pin.users -= 1
            if not _Pin.users:
                _Pin.limiter.restore_original_limits()
