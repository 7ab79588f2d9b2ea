"""Kernels over NumPy's arrays that the assembler writes, one variant for each size and dtype.

numba would take half a second for each, and this takes a tenth of that.
"""

import abc
import ctypes
import functools
import hashlib
import struct
from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, DType
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.codegen.buffers import of_array
from tensorwire.cpu.codegen.cache import CacheEntry, ResidentCode
from tensorwire.cpu.codegen.native import LoadedCode, compile_functions
from tensorwire.cpu.codegen.values import Elements

# `write(code, *arrays, **constants)`, which may return a truth value.
Writer: TypeAlias = Callable[..., Elements | None]

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)
# In multiply-adds: what a slower kernel does in place of a variant, before that is compiled.
WORTH_COMPILING = 1 << 21
_MOST_REMEMBERED = 1024
# What a variant is given when threads share it. Both are 0 in a plain call.
PIECE, ARGUMENT = "%piece", "%argument"
# Its first words are the `id` of each array.
FRAME = "%ids"


class Variant:
    """What to compile: a writer, its arrays' dtypes and ranks, and its constants."""

    def __init__(self, write: Writer, *kinds: tuple[DType, int], **constants: Hashable) -> None:
        self._write, self._kinds, self._constants = write, kinds, constants
        digest = hashlib.sha256(f"{kinds} {constants}".encode()).hexdigest()[:16]
        self.symbol = f"{write.__name__}_{digest}"
        self.name = f"{write.__module__}.{self.symbol}"
        # A writer's module need not import this one, which compiles what it writes.
        self.modules = write.__module__, __name__
        self.work_missed = 0

    def build(self) -> bytes:
        # The caller gives each array's `id`, since `ctypes` takes longer than a small kernel.
        code = Assembler(self.symbol, f"ptr {FRAME}, i64 {PIECE}, i64 {ARGUMENT}")
        arrays = [
            of_array(code.pointer(code.word(FRAME, number, "ptr")), *kind)
            for number, kind in enumerate(self._kinds)
        ]
        result = self._write(code, *arrays, **self._constants)
        return compile_functions([(code, code.finish(result.convert(INT64) if result else 0))])


class Compiled(abc.ABC):
    """A compiled variant. It runs without the GIL."""

    @property
    @abc.abstractmethod
    def address(self) -> int:
        """For threads to share it. Their frame holds each array's `id`."""

    @functools.cached_property
    def _function(self) -> Callable[[bytes, int, int], int]:
        return _SIGNATURE(self.address)

    def __call__(self, *arrays: Array) -> bool:
        return bool(self._function(struct.pack(f"{len(arrays)}q", *map(id, arrays)), 0, 0))

    def run_only_piece(self, frame: Sequence[int], argument: int) -> bool:
        """As threads that share it would, if there is one piece."""
        return bool(self._function(struct.pack(f"{len(frame)}q", *frame), 0, argument))


class _Resident(Compiled):
    def __init__(self, variant: Variant) -> None:
        self._symbol = variant.symbol
        self._code = ResidentCode(
            variant.name, variant.modules, lambda: [variant.symbol], variant.build
        )

    @property
    def address(self) -> int:
        return self._code.address_of(self._symbol)


class Loaded(Compiled):
    """One that the compiler's cache may drop, to be loaded from the disk or compiled again."""

    def __init__(self, variant: Variant, on_disk: bool = True) -> None:
        entry = CacheEntry(variant.modules, variant.symbol, key=None)
        self._code = entry.load(variant.build) if on_disk else LoadedCode(variant.build())
        self._address, self.nbytes = self._code.address_of(variant.symbol), self._code.nbytes

    @property
    def address(self) -> int:
        return self._address


_variant = functools.lru_cache(_MOST_REMEMBERED)(Variant)


def _variant_for(write: Writer, arrays: Sequence[Array], constants: dict[str, Hashable]) -> Variant:
    return _variant(write, *[(array.dtype, array.ndim) for array in arrays], **constants)


def at_start(write: Writer, *kinds: tuple[DType, int], **constants: Hashable) -> _Resident:
    """A variant that a server compiles before it is ready."""
    return _Resident(Variant(write, *kinds, **constants))


def load_now(write: Writer, arrays: Sequence[Array], constants: dict[str, Hashable]) -> Loaded:
    """Waits for the variant to be compiled, if it is new."""
    variant = _variant_for(write, arrays, constants)
    return COMPILER.build_now(variant.name, lambda: Loaded(variant))


def emitted(write: Writer) -> Callable[..., bool]:
    """Makes `kernel(*arrays, **constants)`, which waits for each new variant to be compiled."""

    def run(*arrays: Array, **constants: Hashable) -> bool:
        return load_now(write, arrays, constants)(*arrays)

    return run


def in_background(variant: Variant) -> Loaded | None:
    """None until it has been compiled, which this asks for.

    It is for code that a request shapes, of which the disk could not hold every kind.
    """
    loaded: Loaded | None = COMPILER.get(variant.name)
    if loaded is None:
        COMPILER.submit(variant.name, lambda: Loaded(variant, on_disk=False))
    return loaded


def once_worthwhile(
    write: Writer, arrays: Sequence[Array], work: int, **constants: Hashable
) -> Compiled | None:
    """A variant that no request waits for. Until it is ready, the caller uses a slower one."""
    variant = _variant_for(write, arrays, constants)
    loaded: Loaded | None = COMPILER.get(variant.name)
    if loaded is None:
        variant.work_missed += work
        if variant.work_missed >= WORTH_COMPILING:
            variant.work_missed = 0
            COMPILER.submit(variant.name, lambda: Loaded(variant))
    return loaded
