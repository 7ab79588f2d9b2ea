"""Keeps compiled code on disk.

numba's own cache fails without a writable directory, misses edits to helpers in other files, and
runs a damaged file unchecked.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

_SOURCE_ROOT = Path(__file__).parents[3]
_KERNEL_IMPORT = re.compile(
    r"^from (tensorwire[\w.]*\.kernels[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE
)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_directory() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path(os.environ.get("HOME", "/"), ".cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache) / "tensorwire"


def read_verified(path: Path) -> bytes | None:
    """What `write_checksummed` wrote; None if the file is missing or damaged."""
    try:
        saved = path.read_bytes()
    except OSError:
        return None
    checksum, content = saved[:_CHECKSUM_BYTES], saved[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write_checksummed(path: Path, content: bytes) -> None:
    """A cache that cannot be written is only slower."""
    partial = path.with_suffix(f".{os.getpid()}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(hashlib.sha256(content).digest() + content)
        partial.replace(path)


@functools.cache
def _source_of(module: str) -> str:
    """Empty for a package, or for a name that is no module."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text("utf-8") if path.is_file() else ""


@functools.cache
def source_digest(module: str) -> str:
    """Changes with the module, and with every kernel module that it imports, however indirectly."""
    found, unread = {module}, [module]
    while unread:
        for origin, names in _KERNEL_IMPORT.findall(_source_of(unread.pop())):
            imported = {origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))}
            unread += imported - found
            found |= imported
    sources = [sys.version, numba.__version__, module, *map(_source_of, sorted(found))]
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:16]


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, module: str, name: str) -> None:
        self._module = module
        self._name = name

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(f"{signature} {codegen.magic_tuple()}".encode()).hexdigest()[:16]
        return cache_directory() / source_digest(self._module) / f"{self._name}-{key}"

    def holds(self, signature: Any, codegen: Any) -> bool:
        return os.access(self._path(signature, codegen), os.R_OK)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if (saved := read_verified(self._path(sig, target_context.codegen()))) is None:
            return None
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(saved))

    def save_overload(self, sig: Any, cres: Any) -> None:
        write_checksummed(self._path(sig, cres.codegen), serialize.dumps(cres._reduce()))
