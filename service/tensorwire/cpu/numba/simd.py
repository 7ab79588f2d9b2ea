"""Vectors and raw pointers for numba's kernels.

A vector takes `+ - * /`, `& |`, comparisons and `abs`, with a vector or a scalar on the right.
A pointer takes `p[i]` and `p + i`, counted in elements, with no bounds checks.
Of an argument called `like`, which is an array, a pointer or a vector, only the dtype counts.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from tensorwire.core.dtypes import BOOL, INT64, UINT64
from tensorwire.cpu.codegen import vectors
from tensorwire.cpu.codegen.assembler import CACHE_LINE, POINTER, Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES as VECTOR_BYTES
from tensorwire.cpu.codegen.native import processor
from tensorwire.cpu.codegen.values import Elements, signed_twin, where
from tensorwire.cpu.numba.primitive import Typed, VectorType, primitive, spliced

Pointer: TypeAlias = Any
Vector: TypeAlias = Any
_ZERO_IS_UNDEFINED = False


def _lanes(like: Buffer | Elements) -> int:
    return VECTOR_BYTES // like.dtype.itemsize


def _beside(vector: Elements, other: Elements) -> Elements:
    """A scalar as a vector of the same type."""
    return other if other.lanes > 1 else vectors.splat(other.convert(vector.dtype), vector.lanes)


# Operators


def _define_operator(
    function: Callable[..., Any], formula: Callable[..., Elements] | None = None, arity: int = 2
) -> None:
    def write(_code: Assembler, vector: Elements, *others: Elements) -> Elements:
        return (formula or function)(vector, *[_beside(vector, other) for other in others])

    def result_type(first: Any, second: Any = None) -> Any:
        kinds = (first, second)[:arity]
        return spliced(write, kinds).result(*kinds) if isinstance(first, VectorType) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return spliced(write, signature.args).call(context, builder, values)

    write.__name__ = function.__name__
    type_callable(function)(lambda _context: result_type)
    lower_builtin(function, VectorType, *[types.Any] * (arity - 1))(lower)


for _name in ("add", "sub", "mul", "truediv", "and_", "or_", "lt", "le", "gt", "ge"):
    _define_operator(getattr(operator, _name))
_define_operator(operator.eq, Elements.equals)
_define_operator(operator.ne, lambda vector, other: ~vector.equals(other))
_define_operator(abs, arity=1)


# Pointers


@type_callable(operator.add)  # type: ignore[untyped-decorator]
def _type_advance(_context: Any) -> Callable[..., Any]:
    return lambda first, _: first(first, types.int64) if isinstance(first, types.CPointer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)  # type: ignore[untyped-decorator]
def _lower_advance(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [values[1]])


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def on_stack(_context: Any, like: Any, count: Any) -> Any:
    """Aligned scratch for a constant number of elements, until the function returns.

    numba's own builder writes this, since the memory must belong to the caller.
    """

    def lower(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            scratch = builder.alloca(context.get_data_type(like.dtype), count.literal_value)
        scratch.align = CACHE_LINE
        return scratch

    return types.CPointer(like.dtype)(like, count), lower


@primitive
def start_of(_code: Assembler, array: Buffer) -> Buffer:
    """A pointer to an array's first element."""
    return array


@primitive
def pointer_at(_code: Assembler, address: Elements, like: Buffer) -> Buffer:
    return like._replace(start=address.convert(POINTER))


@primitive
def retyped(_code: Assembler, pointer: Buffer, like: Buffer) -> Buffer:
    return like._replace(start=pointer.start)


@primitive
def address_of(_code: Assembler, pointer: Buffer) -> Elements:
    return pointer.start.convert(INT64)


@primitive
def as_vectors(_code: Assembler, pointer: Buffer) -> Typed:
    """An aligned pointer, now indexed in whole vectors."""
    vector = VectorType(numba.from_dtype(pointer.dtype), _lanes(pointer))
    return Typed(pointer.start, types.CPointer(vector))


@primitive
def lane_count(code: Assembler, like: Buffer) -> Elements:
    return code.integer(_lanes(like))


@primitive
def element_bytes(code: Assembler, like: Buffer) -> Elements:
    return code.integer(like.dtype.itemsize)


# Memory


@primitive
def load(_code: Assembler, pointer: Buffer) -> Elements:
    return pointer.load(lanes=_lanes(pointer))


@primitive
def load_as(_code: Assembler, pointer: Buffer, like: Buffer) -> Elements:
    """Load as many elements as a vector of `like`'s dtype has lanes, widening each."""
    return pointer.load(lanes=_lanes(like), dtype=like.dtype)


@primitive
def load_first(code: Assembler, pointer: Buffer, count: Elements, rest: Elements) -> Elements:
    """Like `load_as`, but read at most `count` elements and take the other lanes from `rest`."""
    mask = vectors.first_lanes(count, rest.lanes)
    return where(mask, code.load_some(pointer.start, pointer.dtype, mask).convert(rest.dtype), rest)


@primitive
def store(_code: Assembler, pointer: Buffer, vector: Elements) -> None:
    pointer.store(vector)


@primitive
def store_first(code: Assembler, pointer: Buffer, count: Elements, vector: Elements) -> None:
    # AMD's masked stores cost as much as a dozen plain ones.
    with code.if_(count >= vector.lanes):
        pointer.store(vector)
    with code.else_():
        mask = vectors.first_lanes(count, vector.lanes)
        code.call("llvm.masked.store", "void", vector, pointer.start, mask)


@primitive
def stream(code: Assembler, pointer: Buffer, vector: Elements) -> None:
    """Store to an aligned address past the cache. `fence` must follow before others read."""
    code.stream_aligned(pointer.start, vector)


@primitive
def fence(code: Assembler, _anything: Elements) -> None:
    if processor().is_x86:
        code.call("llvm.x86.sse.sfence", "void")
    else:
        code.do("fence seq_cst")


@primitive
def prefetch(_code: Assembler, pointer: Buffer) -> None:
    pointer.prefetch()


@primitive
def swap_lanes(_code: Assembler, mask: Elements, first: Buffer, second: Buffer) -> None:
    """Swap the masked lanes of two vectors in memory. `select` would become a masked store."""
    bits = signed_twin(first.dtype)
    a, b = (place.load(lanes=mask.lanes).view(bits) for place in (first, second))
    difference = (a ^ b) & -mask.convert(bits)
    first.store(a ^ difference)
    second.store(b ^ difference)


@primitive
def load_bytes(code: Assembler, pointer: Buffer, count: int) -> Elements:
    """1, 2, 4 or 8 bytes at any address, as the low ones of an integer."""
    return code.load(pointer.start, np.dtype(f"u{count}")).convert(INT64)


@primitive
def store_bytes(_code: Assembler, pointer: Buffer, word: Elements, count: int) -> None:
    """The low 1, 2, 4 or 8 bytes of an integer, at any address."""
    pointer.store(word.convert(np.dtype(f"u{count}")))


@primitive
def move_bytes(code: Assembler, target: Buffer, source: Buffer, count: Elements) -> None:
    """`memcpy`. A constant count becomes a load and a store."""
    is_volatile = "i1", "false"
    code.call("llvm.memcpy", "void", target.start, source.start, count, is_volatile)


# Vectors


@primitive
def splat(_code: Assembler, scalar: Elements, like: Buffer) -> Elements:
    """A full vector of `like`'s dtype, with `scalar` in every lane."""
    return vectors.splat(scalar.convert(like.dtype), _lanes(like))


@primitive
def select(_code: Assembler, mask: Elements, chosen: Elements, other: Elements) -> Elements:
    return where(mask, _beside(other, chosen), other)


@primitive
def multiply_add(_code: Assembler, x: Elements, factor: Elements, addend: Elements) -> Elements:
    return vectors.multiply_add(x, _beside(x, factor), addend)


@primitive
def larger(_code: Assembler, x: Elements, other: Elements) -> Elements:
    return vectors.larger(x, other)


@primitive
def unit_scale(_code: Assembler, x: Elements) -> Elements:
    return vectors.unit_scale(x)


@primitive
def rotate(_code: Assembler, x: Elements, distance: int) -> Elements:
    return vectors.shuffle(x, [(lane + distance) % x.lanes for lane in range(x.lanes)])


@primitive
def sum_lanes(_code: Assembler, x: Elements) -> Elements:
    return vectors.fold_lanes(x, operator.add)


@primitive
def largest_lane(_code: Assembler, x: Elements) -> Elements:
    return vectors.fold_lanes(x, vectors.larger)


@primitive
def first_lane(_code: Assembler, x: Elements) -> Elements:
    return vectors.shuffle(x, [0])


@primitive
def mask_bits(code: Assembler, mask: Elements) -> Elements:
    """A comparison's result as an integer, with lane 0 in the lowest bit."""
    bits = code.let(f"bitcast {code.typed(mask)} to i{mask.lanes}")
    return code.integer(code.let(f"zext i{mask.lanes} {bits} to i64") if mask.lanes < 64 else bits)


# The bits of an int64. Kernels avoid uint64, which numba mixes with int64 as floats.


@primitive
def trailing_zeros(code: Assembler, bits: Elements) -> Elements:
    return code.intrinsic("cttz", bits, code.literal(_ZERO_IS_UNDEFINED, BOOL))


@primitive
def leading_zeros(code: Assembler, bits: Elements) -> Elements:
    return code.intrinsic("ctlz", bits, code.literal(_ZERO_IS_UNDEFINED, BOOL))


@primitive
def count_ones(code: Assembler, bits: Elements) -> Elements:
    return code.intrinsic("ctpop", bits)


@primitive
def shift_down(code: Assembler, bits: Elements, distance: Elements) -> Elements:
    """`>>` with zeros shifted in, by less than 64."""
    return code.integer(code.scalar("lshr", bits, distance))


@primitive
def is_below(_code: Assembler, first: Elements, second: Elements) -> Elements:
    """`<`, with both read as unsigned."""
    return first.view(UINT64) < second.view(UINT64)


@primitive
def high_product(code: Assembler, first: Elements, second: Elements) -> Elements:
    """The upper 64 bits of an unsigned product."""
    a, b = (code.let(f"zext i64 {factor} to i128") for factor in (first, second))
    upper = code.let(f"lshr i128 {code.let(f'mul i128 {a}, {b}')}, 64")
    return code.integer(code.let(f"trunc i128 {upper} to i64"))
