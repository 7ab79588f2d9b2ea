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
from typing import Any, NamedTuple

import llvmlite
import ml_dtypes
import numba
import numpy
from numba.core import caching, compiler, serialize

_PACKAGE = Path(__file__).parents[2]
# Parsing would slow each start. A test checks that this misses no import.
_OWN_IMPORT = re.compile(r"^ *from (tensorwire[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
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


class _Source(NamedTuple):
    digest: str
    # What it imports from this package, of which some are names within a module.
    imports: set[str]


def _read_source(path: Path) -> _Source:
    text = path.read_text("utf-8")
    imports = set()
    for origin, names in _OWN_IMPORT.findall(text):
        imports |= {origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))}
    return _Source(hashlib.sha256(text.encode()).hexdigest(), imports)


def _module_at(path: Path) -> str:
    parts = path.relative_to(_PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


# Read at import: after an upgrade under a running server, the files are no longer what it compiles.
_SOURCES = {_module_at(path): _read_source(path) for path in _PACKAGE.rglob("[!.]*.py")}
# Compiled code never raises, so a new wording need not compile every kernel again.
del _SOURCES["tensorwire.errors"]


def modules_behind(*modules: str) -> set[str]:
    """Those of this package that are among `modules` or imported by them, however indirectly."""
    found: set[str] = set()
    unread = set(modules)
    while unread := (unread & _SOURCES.keys()) - found:
        found |= unread
        unread = {name for module in unread for name in _SOURCES[module].imports}
    return found


@functools.cache
def source_digest(*modules: str) -> str:
    """Changes with whatever can change the code that `modules` compile."""
    versions = [library.__version__ for library in (llvmlite, ml_dtypes, numba, numpy)]
    sources = [_SOURCES[module].digest for module in sorted(modules_behind(*modules))]
    return hashlib.sha256(repr((sys.version, versions, modules, sources)).encode()).hexdigest()[:16]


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
