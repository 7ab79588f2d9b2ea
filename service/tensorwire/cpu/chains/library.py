"""A compiled loop for each operation and fold, from which any chain can run at once.

They are compiled, cached and loaded a dtype at a time. A server loads them all at its start, so no
request of its ever waits for the compiler.
"""

import functools
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.dtypes import BOOL, COMPLEX128, DTYPE_NAMES, DType
from tensorwire.cpu.chains.chain import FOLDS
from tensorwire.cpu.codegen import fold_loops, loops, primitives
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.cache import ResidentCode
from tensorwire.cpu.codegen.loops import Compute, Formula, Read
from tensorwire.cpu.codegen.native import compile_functions
from tensorwire.cpu.codegen.values import NATIVE_DTYPES, OPERATIONS

# Importing these defines their operations and folds, and ties the cached code to their source.
from tensorwire.cpu.kernels.elementwise import (
    casts,
    complex_numbers,
    complex_parts,
    exponential,
    floats,
    hyperbolic,
    integers,
    powers,
    special,
    trigonometric,
)
from tensorwire.cpu.kernels.reduce import folds

DEFINING_MODULES = (
    primitives,
    casts,
    complex_numbers,
    complex_parts,
    exponential,
    floats,
    hyperbolic,
    integers,
    powers,
    special,
    trigonometric,
    folds,
)


class CopyLoop(NamedTuple):
    # It stands for every dtype of its width.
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


@functools.cache
def _loops_of(dtype: DType) -> dict[Loop, str]:
    """Those whose first operand has this dtype, with their names in the object file."""
    copy = copy_loop_for(dtype.itemsize)
    found: dict[Loop, str] = {copy: "move"} if copy.dtype == dtype else {}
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


def _build(dtype: DType) -> bytes:
    return compile_functions(emit(name, loop) for loop, name in _loops_of(dtype).items())


def _resident_loops(dtype: DType) -> ResidentCode:
    return ResidentCode(
        f"{__name__}.{dtype.name}",
        modules=(__name__,),
        symbols=lambda: _loops_of(dtype).values(),
        build=lambda: _build(dtype),
    )


_CODE = {dtype: _resident_loops(dtype) for dtype in (*NATIVE_DTYPES, *complex_parts.COMPLEX_DTYPES)}


def copy_loop_for(itemsize: int) -> CopyLoop:
    return CopyLoop(COMPLEX128 if itemsize == COMPLEX128.itemsize else np.dtype(f"u{itemsize}"))


def _first_dtype(loop: Loop) -> DType:
    if isinstance(loop, Formula):
        return loop.instructions[0].dtype
    return loop.dtype if isinstance(loop, CopyLoop) else loop.fold[1]


def holds(loop: Loop) -> bool:
    return loop in _loops_of(_first_dtype(loop))


def address_of(loop: Loop) -> int:
    dtype = _first_dtype(loop)
    return _CODE[dtype].address_of(_loops_of(dtype)[loop])
