"""Calls one routine of BLAS for each member of a batch, from compiled code."""

from typing import Any

from llvmlite import ir
from numba import int64, types

from tensorwire.core.arrays import Array
from tensorwire.cpu.kernels.linalg.blas_library import ARGUMENTS
from tensorwire.cpu.numba.compiler import kernel, writes
from tensorwire.cpu.numba.simd import I64, Emitter, primitive, start_of


@primitive
def _call_address(_address: Any, _arguments: Any) -> Emitter:
    routine = ir.FunctionType(ir.VoidType(), [I64] * ARGUMENTS).as_pointer()

    def emit(_context: Any, builder: Any, address: Any, arguments: Any) -> None:
        values = [builder.load(builder.gep(arguments, [I64(i)])) for i in range(ARGUMENTS)]
        builder.call(builder.inttoptr(address, routine), values)

    return types.void, emit


@kernel((int64, writes(int64), writes(int64), int64))
def call_repeatedly(address: int, arguments: Array, steps: Array, count: int) -> None:
    for _ in range(count):
        _call_address(address, start_of(arguments))
        for index in range(ARGUMENTS):
            arguments[index] += steps[index]
