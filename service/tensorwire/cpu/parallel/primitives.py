"""What threads need to work together inside kernels."""

import time

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.codegen.assembler import POINTER, Assembler
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import processor
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.numba.primitive import primitive

_PAUSES = 16


@primitive
def add_atomically(code: Assembler, word: Buffer, count: Elements) -> Elements:
    """Returns what the word held before."""
    return code.value(f"atomicrmw add ptr {word.start}, i64 {count} seq_cst", INT64)


@primitive
def load_atomically(code: Assembler, word: Buffer) -> Elements:
    return code.value(f"load atomic i64, ptr {word.start} seq_cst, align 8", INT64)


@primitive
def call_address(code: Assembler, address: Elements, *arguments: Elements | Buffer) -> Elements:
    """Calls a C function that returns an int64."""
    values = [each.start if isinstance(each, Buffer) else each for each in arguments]
    return code.integer(code.call(address.convert(POINTER), "i64", *values))


@primitive
def give_way(code: Assembler, _anything: Elements) -> None:
    """In a waiting loop: to the core's other hardware thread, and to any that wants this CPU."""
    if processor().is_x86:
        for _ in range(_PAUSES):
            code.call("llvm.x86.sse2.pause", "void")
    code.call("sched_yield", "i32")


@primitive
def nanoseconds(code: Assembler, _anything: Elements) -> Elements:
    """On the monotonic clock."""
    timespec = scratch(code, INT64, 1, 2).at(0)
    code.call("clock_gettime", "i32", ("i32", time.CLOCK_MONOTONIC), timespec.start)
    return timespec.load(0) * 10**9 + timespec.load(1)
