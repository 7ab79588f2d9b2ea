"""Keeps compiled code on disk, and lists the code that a server gets ready at its start.

numba's kernels use this cache too. Their own fails without a writable directory, misses edits to
helpers in other files, and runs a damaged file unchecked.
"""

import contextlib
import fnmatch
import functools
import hashlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

import llvmlite
import ml_dtypes
import numba
import numpy

from tensorwire.cpu.codegen.native import LoadedCode, processor

_PACKAGE = Path(__file__).parents[2]
# Parsing would slow each start. A test checks that this misses no import.
_OWN_IMPORT = re.compile(r"from (tensorwire[\w.]*) import (\([^)]*\)|.*)")
_NAME = re.compile(r"\w+")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_directory() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path(os.environ.get("HOME", "/"), ".cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache) / "tensorwire"


class _Source(NamedTuple):
    digest: str
    # What it imports from this package, of which some are names within a module.
    imports: set[str]


def _read_source(path: Path) -> _Source:
    content, imports = path.read_bytes(), set()
    for origin, names in _OWN_IMPORT.findall(content.decode()):
        imports |= {origin, *(f"{origin}.{name}" for name in _NAME.findall(names))}
    return _Source(hashlib.sha256(content).hexdigest(), imports)


def _read_sources() -> dict[str, _Source]:
    """By module."""
    sources = {}
    for folder, _, files in os.walk(_PACKAGE):
        package = os.path.relpath(folder, _PACKAGE.parent).replace(os.sep, ".")
        for file in fnmatch.filter(files, "[!.]*.py"):
            module = f"{package}.{file.removesuffix('.py')}".removesuffix(".__init__")
            sources[module] = _read_source(Path(folder, file))
    return sources


# Read at import: after an upgrade under a running server, the files are no longer what it compiles.
_SOURCES = _read_sources()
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


class CacheEntry:
    """A file of compiled code. `modules` write the code, and `key` has all else that shapes it."""

    def __init__(self, modules: tuple[str, ...], name: str, key: object) -> None:
        digest = hashlib.sha256(repr((key, processor())).encode()).hexdigest()[:16]
        self._path = cache_directory() / source_digest(*modules) / f"{name}-{digest}"

    def exists(self) -> bool:
        return os.access(self._path, os.R_OK)

    def read(self) -> bytes | None:
        """None if the file is missing or damaged."""
        try:
            saved = self._path.read_bytes()
        except OSError:
            return None
        checksum, content = saved[:_CHECKSUM_BYTES], saved[_CHECKSUM_BYTES:]
        return content if hashlib.sha256(content).digest() == checksum else None

    def write(self, content: bytes) -> None:
        """A cache that cannot be written is only slower."""
        partial = self._path.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(hashlib.sha256(content).digest() + content)
            partial.replace(self._path)

    def load(self, build: Callable[[], bytes]) -> LoadedCode:
        """The object file that is kept here. If there is none, `build` makes it."""
        if (object_file := self.read()) is None:
            self.write(object_file := build())
        return LoadedCode(object_file)


class Compilable(Protocol):
    """Code that a server gets ready at its start."""

    name: str
    # It takes seconds, not hundredths of one.
    is_slow_to_compile: bool

    def is_cached(self) -> bool: ...

    def compile(self) -> None: ...


KERNELS: list[Compilable] = []


class ResidentCode:
    """An object file that stays loaded. A server loads it at its start, and others at first use.

    `modules` write it, and the names of its functions must tell apart all that they can write.
    """

    is_slow_to_compile = False

    def __init__(
        self,
        name: str,
        modules: tuple[str, ...],
        symbols: Callable[[], Iterable[str]],
        build: Callable[[], bytes],
    ) -> None:
        self.name, self._modules, self._symbols, self._build = name, modules, symbols, build
        self._lock = threading.Lock()
        self._addresses: dict[str, int] = {}
        KERNELS.append(self)

    def _entry(self) -> CacheEntry:
        return CacheEntry(self._modules, self.name.rpartition(".")[2], sorted(self._symbols()))

    def is_cached(self) -> bool:
        return self._entry().exists()

    def compile(self) -> None:
        with self._lock:
            if not self._addresses:
                self._code = self._entry().load(self._build)
                self._addresses = {each: self._code.address_of(each) for each in self._symbols()}

    def address_of(self, symbol: str) -> int:
        if not self._addresses:
            self.compile()
        return self._addresses[symbol]
