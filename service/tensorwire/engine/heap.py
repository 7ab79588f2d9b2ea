"""Hands the C library's free memory back to the system.

Arrays that are too small for the buffer pool come from `malloc`. glibc keeps what they free, if
anything above it is still in use, and neither large buffers nor other threads' arenas can use that.
"""

import ctypes

_MALLOC_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_free_memory() -> None:
    if _MALLOC_TRIM:
        _MALLOC_TRIM(ctypes.c_size_t(0))
