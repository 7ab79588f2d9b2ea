"""Sets a helper's heap up for a short life, in which faults on new pages are the main cost."""

import contextlib
import ctypes
import mmap
from pathlib import Path

_LIBC = ctypes.CDLL(None)
_LIBC.malloc.restype, _LIBC.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
_LIBC.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_HAS_OPTIONS = hasattr(_LIBC, "mallopt")
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
# The largest that the C library allows. A larger array gets a mapping of its own.
_LARGEST_IN_HEAP = 32 << 20
_HEAP_BYTES = 128 << 20
_HUGE_PAGE = 2 << 20
_MADV_POPULATE_READ, _MADV_COLLAPSE = 22, 25


def use_huge_pages() -> None:
    """Extend the heap with room that is faulted in by huge pages, and reused once freed."""
    if not _HAS_OPTIONS:
        return
    _LIBC.mallopt(_M_MMAP_THRESHOLD, _LARGEST_IN_HEAP)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _HEAP_BYTES)
    _LIBC.mallopt(_M_TOP_PAD, _HEAP_BYTES)
    if block := _LIBC.malloc(_LARGEST_IN_HEAP // 2):
        _LIBC.madvise(block + -block % _HUGE_PAGE, _HEAP_BYTES, mmap.MADV_HUGEPAGE)
        _LIBC.free(block)
    _LIBC.mallopt(_M_TOP_PAD, _HUGE_PAGE)


def gather_into_huge_pages() -> None:
    """Of the fork server. A fork and an exit then handle one entry for each, and not 512.

    A write still copies only a small page. Linux has it from 6.1.
    """
    with contextlib.suppress(OSError):
        for mapping in Path("/proc/self/maps").read_bytes().splitlines():
            addresses, mode, _, _, inode, *_ = mapping.split()
            start, end = (int(each, 16) for each in addresses.split(b"-"))
            start, end = start + -start % _HUGE_PAGE, end - end % _HUGE_PAGE
            if mode == b"rw-p" and inode == b"0" and start < end:
                _LIBC.madvise(start, end - start, _MADV_COLLAPSE)


def map_at_once(mapping: mmap.mmap) -> None:
    """One system call in place of a fault for every few pages. Linux has it from 5.14."""
    with contextlib.suppress(OSError):
        mapping.madvise(_MADV_POPULATE_READ)
