"""A compiled loop for each operation and fold, from which any chain can run at once.

They are compiled, cached and loaded a dtype at a time. A server loads them all at its start, so no
request of its ever waits for the compiler.
"""

import functools
import hashlib
import os
import threading
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, DType
from tensorwire.cpu.chains.chain import FOLDS
from tensorwire.cpu.codegen import fold_loops, loops, primitives
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.loops import Compute, Formula, Read
from tensorwire.cpu.codegen.native import LoadedCode, compile_functions, processor
from tensorwire.cpu.codegen.values import NATIVE_DTYPES, OPERATIONS

# Importing these defines their operations and folds, and ties the cached code to their source.
from tensorwire.cpu.kernels.elementwise import casts, exponential, floats, integers, trigonometric
from tensorwire.cpu.kernels.reduce import folds
from tensorwire.cpu.numba import cache
from tensorwire.cpu.numba.compiler import KERNELS

DEFINING_MODULES = primitives, casts, exponential, floats, integers, trigonometric, folds


class CopyLoop(NamedTuple):
    # Of unsigned integers, which stand for every dtype of their width.
    dtype: DType


class FoldLoop(NamedTuple):
    fold: tuple[str, DType]
    across: bool
    # If not 0, the loop is for rows of just this many terms.
    width: int = 0
    # If not 0, it prefetches what is this many bytes on in its last operand.
    ahead: int = 0
    # It takes two rows at a time.
    paired: bool = False


Loop: TypeAlias = Formula | CopyLoop | FoldLoop


def emit(name: str, loop: Loop) -> tuple[Assembler, str]:
    if isinstance(loop, Formula):
        return loops.elementwise_loop(name, loop)
    if isinstance(loop, CopyLoop):
        return loops.copy_loop(name, loop.dtype)
    if loop.width:
        return fold_loops.narrow_loop(name, FOLDS[loop.fold], loop.width)
    if loop.across:
        return fold_loops.across_loop(name, FOLDS[loop.fold])
    return fold_loops.along_loop(name, FOLDS[loop.fold], loop.ahead, loop.paired)


def _loops_of(dtype: DType) -> dict[Loop, str]:
    """With their names in the object file."""
    found: dict[Loop, str] = {CopyLoop(dtype): "move"} if dtype.kind == "u" else {}
    if dtype == BOOL:
        found[Formula((Read(BOOL), Compute(BOOL, "copy", (0,))), (), checked=(1,))] = "check"
    for name, operation in OPERATIONS.items():
        for operands, result in operation.signatures:
            if operands[0] == dtype:
                computed = Compute(result, name, tuple(range(len(operands))))
                formula = Formula((*map(Read, operands), computed), (len(operands),))
                found[formula] = f"{name}_to_{DTYPE_NAMES[result]}"
    for name in (name for name, of in FOLDS if of == dtype):
        found[FoldLoop((name, dtype), across=False)] = f"{name}_along"
        found[FoldLoop((name, dtype), across=True)] = f"{name}_across"
    return found


class _Volume:
    """The loops whose first operand has one dtype."""

    is_slow_to_compile = False

    def __init__(self, dtype: DType) -> None:
        self.name = f"{__name__}.{dtype.name}"
        self._dtype = dtype
        self._lock = threading.Lock()
        self._code: LoadedCode | None = None
        self._addresses: dict[Loop, int] = {}

    @functools.cached_property
    def loops(self) -> dict[Loop, str]:
        return _loops_of(self._dtype)

    def _path(self) -> Path:
        contents = repr((processor(), sorted(self.loops.values())))
        target = hashlib.sha256(contents.encode()).hexdigest()[:16]
        folder = cache.cache_directory() / cache.source_digest(__name__)
        return folder / f"loops-{self._dtype.name}-{target}"

    def is_cached(self) -> bool:
        return os.access(self._path(), os.R_OK)

    def compile(self) -> None:
        with self._lock:
            if self._code is not None:
                return
            if (object_file := cache.read_verified(self._path())) is None:
                object_file = compile_functions(emit(n, loop) for loop, n in self.loops.items())
                cache.write_checksummed(self._path(), object_file)
            code = LoadedCode(object_file)
            self._addresses = {loop: code.address_of(name) for loop, name in self.loops.items()}
            self._code = code

    def address_of(self, loop: Loop) -> int:
        if self._code is None:
            self.compile()
        return self._addresses[loop]


_VOLUMES = {dtype: _Volume(dtype) for dtype in NATIVE_DTYPES}
KERNELS.extend(_VOLUMES.values())


def _volume_for(loop: Loop) -> _Volume:
    if isinstance(loop, Formula):
        return _VOLUMES[loop.terms[0].dtype]
    return _VOLUMES[loop.dtype if isinstance(loop, CopyLoop) else loop.fold[1]]


def holds(loop: Loop) -> bool:
    return loop in _volume_for(loop).loops


def address_of(loop: Loop) -> int:
    return _volume_for(loop).address_of(loop)
