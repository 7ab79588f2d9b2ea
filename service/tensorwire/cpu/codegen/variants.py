"""Compiles and calls kernels that `emitting` writes, one variant for each size and dtype."""

import ctypes
import functools
import hashlib
import os
import struct
import threading
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.cpu.codegen.emitting import Code, Register
from tensorwire.cpu.codegen.native import LoadedCode, compile_module, processor
from tensorwire.cpu.numba import cache
from tensorwire.cpu.numba.compiler import KERNELS

# `write(code, *views, **constants)`, which may return a truth value.
Writer: TypeAlias = Callable[..., Register | None]

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)
# Each takes about 250 kB. One that is dropped is loaded from the disk again.
_MOST_LOADED = 96
# In multiply-adds: what a slower kernel does in place of a variant, before that is compiled.
WORTH_COMPILING = 1 << 21
_ONE_AT_A_TIME = threading.Lock()


class Variant:
    """A kernel for arrays of some dtypes and ranks. It runs without the GIL."""

    is_slow_to_compile = False

    def __init__(self, write: Writer, *kinds: tuple[DType, int], **constants: Hashable) -> None:
        self._write, self._kinds, self._constants = write, kinds, constants
        digest = hashlib.sha256(f"{kinds} {constants} {processor()}".encode()).hexdigest()[:16]
        self._symbol = f"{write.__name__}_{digest}"
        self.name = f"{write.__module__}.{self._symbol}"
        self._lock = threading.Lock()
        self._function: Callable[[bytes, int, int], int] | None = None
        self._work_missed = 0

    def _path(self) -> Path:
        # A writer's module need not import this one, which compiles what it writes.
        sources = cache.source_digest(self._write.__module__, __name__)
        return cache.cache_directory() / sources / self._symbol

    def is_cached(self) -> bool:
        return os.access(self._path(), os.R_OK)

    def _object_file(self) -> bytes:
        if (object_file := cache.read_verified(self._path())) is None:
            code = Code(self._symbol)
            views = [code.next_argument(*kind) for kind in self._kinds]
            source = code.finish(self._write(code, *views, **self._constants))
            object_file = compile_module(source, has_variables=True)
            cache.write_checksummed(self._path(), object_file)
        return object_file

    def compile(self) -> None:
        with self._lock:
            if self._function is None:
                self._code = LoadedCode(self._object_file())
                self._function = _SIGNATURE(self._code.address_of(self._symbol))

    @functools.cached_property
    def address(self) -> int:
        """As an errand's function, whose frame has each array's `id`."""
        self.compile()
        return self._code.address_of(self._symbol)

    def is_ready_for(self, work: int) -> bool:
        """If it is not, and has missed enough work, it is compiled in the background."""
        if self._function is None and self._work_missed < WORTH_COMPILING:
            self._work_missed += work
            if self._work_missed >= WORTH_COMPILING:
                # Not a daemon, since a process must not exit from under LLVM.
                threading.Thread(
                    target=self._compile_in_turn, name="tensorwire-variant", daemon=False
                ).start()
        return self._function is not None

    def _compile_in_turn(self) -> None:
        with _ONE_AT_A_TIME:
            self.compile()

    def __call__(self, *arrays: Array) -> bool:
        if self._function is None:
            self.compile()
            assert self._function is not None
        return bool(self._function(struct.pack(f"{len(arrays)}q", *map(id, arrays)), 0, 0))


_variant = functools.lru_cache(_MOST_LOADED)(Variant)


def emitted(write: Writer) -> Callable[..., bool]:
    """Makes `kernel(*arrays, **constants)`, which compiles each variant at its first use."""

    def run(*arrays: Array, **constants: Hashable) -> bool:
        kinds = [(array.dtype, array.ndim) for array in arrays]
        return _variant(write, *kinds, **constants)(*arrays)

    return run


def at_start(write: Writer, *kinds: tuple[DType, int], **constants: Hashable) -> Variant:
    """A variant that a server compiles before it is ready."""
    KERNELS.append(variant := Variant(write, *kinds, **constants))
    return variant


def once_worthwhile(
    write: Writer, arrays: Sequence[Array], work: int, **constants: Hashable
) -> Variant | None:
    """A variant that no request waits for. Until it is ready, the caller uses a slower one."""
    variant = _variant(write, *[(array.dtype, array.ndim) for array in arrays], **constants)
    return variant if variant.is_ready_for(work) else None
