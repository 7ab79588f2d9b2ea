"""What threads need to work together inside kernels."""

import time
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from tensorwire.cpu.numba.simd import I32, I64, Emitter, call_llvm, primitive

_PAUSES = 16


@primitive
def add_atomically(_word: Any, _count: Any) -> Emitter:
    """Returns what the word held before."""
    return types.int64, lambda _, b, word, count: b.atomic_rmw("add", word, count, "seq_cst")


@primitive
def load_atomically(_word: Any) -> Emitter:
    return types.int64, lambda _, b, word: b.load_atomic(word, "seq_cst", 8, typ=I64)


@primitive
def call_address(*_arguments: Any) -> Emitter:
    """(a C function's address, its arguments). It must return an int64."""

    def emit(_context: Any, builder: Any, address: Any, *values: Any) -> Any:
        kind = ir.FunctionType(I64, [value.type for value in values])
        return builder.call(builder.inttoptr(address, kind.as_pointer()), values)

    return types.int64, emit


@primitive
def give_way(_anything: Any) -> Emitter:
    """In a waiting loop: to the core's other hardware thread, and to any that wants this CPU."""

    def emit(_context: Any, builder: Any, _value: Any) -> None:
        if binding.get_process_triple().startswith("x86"):
            for _ in range(_PAUSES):
                call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())
        call_llvm(builder, "sched_yield", I32)

    return types.void, emit


@primitive
def nanoseconds(_anything: Any) -> Emitter:
    """On the monotonic clock."""

    def emit(_context: Any, builder: Any, _value: Any) -> Any:
        parts = cgutils.alloca_once(builder, I64, size=2)
        call_llvm(builder, "clock_gettime", I32, I32(time.CLOCK_MONOTONIC), parts)
        seconds, rest = (builder.load(builder.gep(parts, [I64(part)])) for part in (0, 1))
        return builder.add(builder.mul(seconds, I64(10**9)), rest)

    return types.int64, emit
