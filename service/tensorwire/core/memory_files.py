"""Files that lie in memory and have no path, which even a read-only machine can make."""

import ctypes
import os

_CLOSE_ON_EXEC = 1
# Some builds of Python lack `os.memfd_create`, though their C library has it.
_CREATE = getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None)
AVAILABLE = _CREATE is not None


def memory_file(name: str) -> int:
    """Its descriptor."""
    if _CREATE is None:
        raise OSError("This system has no memfd_create.")
    if (descriptor := int(_CREATE(name.encode(), _CLOSE_ON_EXEC))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
