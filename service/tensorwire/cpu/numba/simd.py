"""Vectors and raw pointers for numba, written in portable LLVM IR.

A vector takes `+ - * /`, `& |`, comparisons and `abs`, with a vector or a scalar on the right.
A pointer takes `p[i]` and `p + i`, counted in elements, with no bounds checks.
"""

import operator
import os
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

Pointer: TypeAlias = Any
Vector: TypeAlias = Any
# A primitive's result type, and the function that emits it from (context, builder, *values).
Emitter: TypeAlias = tuple[Any, Callable[..., Any]]


def _has_avx512() -> bool:
    if target := os.environ.get("NUMBA_CPU_NAME"):
        return target == "x86-64-v4"
    return bool(binding.get_host_cpu_features().get("avx512bw"))


VECTOR_BYTES = 64 if _has_avx512() else 32
I32 = ir.IntType(32)
I64 = ir.IntType(64)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def primitive(define: Callable[..., Emitter]) -> Callable[..., Any]:
    """Make `define`, which maps argument types to an `Emitter`, callable from kernels."""

    def typer(_context: Any, *arguments: Any) -> Any:
        result, emit = define(*arguments)

        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            value = emit(context, builder, *cgutils.unpack_tuple(builder, values[0]))
            return context.get_dummy_value() if result is types.void else value

        return result(types.StarArgTuple.from_types(arguments)), lower

    typer.__name__ = define.__name__
    return cast("Callable[..., Any]", intrinsic(prefer_literal=True)(typer))


def _suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(order)), order))


def emit_load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1, typ=kind)


def emit_store(builder: Any, pointer: Any, value: Any, align: int = 1) -> Any:
    return builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=align)


def _spread(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, single, single, [0] * count)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    if isinstance(kind, VectorType):
        return value
    return _spread(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _full_vector(dtype: Any) -> VectorType:
    return VectorType(dtype, VECTOR_BYTES * 8 // dtype.bitwidth)


def _define_operator(function: Any, on_floats: str, on_integers: str) -> None:
    compares = not on_floats.isalpha()

    @infer_global(function)
    class _Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, _keywords: Any) -> Any:
            if not isinstance(args[0], VectorType):
                return None
            return (VectorType(types.boolean, args[0].lanes) if compares else args[0])(*args)

    @lower_builtin(function, VectorType, types.Any)  # type: ignore[untyped-decorator]
    def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.args[0]
        pair = values[0], _as_vector(context, builder, values[1], signature.args[1], vector)
        floats = isinstance(vector.dtype, types.Float)
        if not compares:
            return getattr(builder, on_floats if floats else on_integers)(*pair)
        if floats:
            compare = builder.fcmp_unordered if on_floats == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if vector.dtype.signed else builder.icmp_unsigned
        return compare(on_floats, *pair)


for _function, _on_floats, _on_integers in (
    (operator.add, "fadd", "add"),
    (operator.sub, "fsub", "sub"),
    (operator.mul, "fmul", "mul"),
    (operator.truediv, "fdiv", "sdiv"),
    (operator.and_, "and", "and_"),
    (operator.or_, "or", "or_"),
    (operator.lt, "<", "<"),
    (operator.le, "<=", "<="),
    (operator.gt, ">", ">"),
    (operator.ge, ">=", ">="),
    (operator.eq, "==", "=="),
    (operator.ne, "!=", "!="),
):
    _define_operator(_function, _on_floats, _on_integers)


@infer_global(abs)
class _AbsTemplate(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, _keywords: Any) -> Any:
        return args[0](args[0]) if isinstance(args[0], VectorType) else None


@lower_builtin(abs, VectorType)  # type: ignore[untyped-decorator]
def _lower_abs(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    kind = values[0].type
    return call_llvm(builder, f"llvm.fabs.{_suffix(kind)}", kind, *values)


@infer_global(operator.add)
class _AdvanceTemplate(AbstractTemplate):  # type: ignore[misc]
    def generic(self, args: Any, _keywords: Any) -> Any:
        return args[0](args[0], types.int64) if isinstance(args[0], types.CPointer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)  # type: ignore[untyped-decorator]
def _lower_advance(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [values[1]])


@primitive
def start_of(array: Any) -> Emitter:
    """A pointer to an array's first element."""
    return types.CPointer(array.dtype), lambda c, b, value: c.make_array(array)(c, b, value).data


@primitive
def pointer_at(_address: Any, like: Any) -> Emitter:
    """A pointer to an integer address, with the element type of `like`."""
    kind = types.CPointer(like.dtype)
    return kind, lambda c, b, address, _: b.inttoptr(address, c.get_value_type(kind))


@primitive
def address_of(_pointer: Any) -> Emitter:
    return types.int64, lambda _, b, pointer: b.ptrtoint(pointer, I64)


@primitive
def lane_count(like: Any) -> Emitter:
    return types.int64, lambda *_: I64(_full_vector(like.dtype).lanes)


@primitive
def element_bytes(like: Any) -> Emitter:
    return types.int64, lambda *_: I64(like.dtype.bitwidth // 8)


@primitive
def on_stack(like: Any, count: Any) -> Emitter:
    """Aligned room for a constant number of elements like `like`'s, until the function returns."""
    kind = types.CPointer(like.dtype)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(context.get_data_type(like.dtype), count.literal_value)
        room.align = 64
        return room

    return kind, emit


@primitive
def as_vectors(pointer: Any) -> Emitter:
    """An aligned pointer, now indexed in whole vectors."""
    kind = types.CPointer(_full_vector(pointer.dtype))
    return kind, lambda c, b, value: b.bitcast(value, c.get_value_type(kind))


@primitive
def splat(scalar: Any, like: Any) -> Emitter:
    """A full vector of `like`'s element type, with `scalar` in every lane."""
    vector = _full_vector(like.dtype)
    return vector, lambda c, b, value, _: _as_vector(c, b, value, scalar, vector)


@primitive
def load(pointer: Any) -> Emitter:
    vector = _full_vector(pointer.dtype)
    return vector, lambda c, b, value: emit_load(b, value, c.get_value_type(vector))


@primitive
def store(_pointer: Any, _vector: Any) -> Emitter:
    return types.void, lambda _, b, pointer, value: emit_store(b, pointer, value)


def emit_stream(builder: Any, pointer: Any, value: Any) -> None:
    written = emit_store(builder, pointer, value, align=VECTOR_BYTES)
    written.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


@primitive
def stream(_pointer: Any, _vector: Any) -> Emitter:
    """Store to an aligned address past the cache. `fence` must follow before others read."""
    return types.void, lambda _, b, pointer, value: emit_stream(b, pointer, value)


@primitive
def fence(_anything: Any) -> Emitter:
    def emit(_context: Any, builder: Any, _value: Any) -> None:
        if binding.get_process_triple().startswith("x86"):
            call_llvm(builder, "llvm.x86.sse.sfence", ir.VoidType())
        else:
            builder.fence("seq_cst")

    return types.void, emit


@primitive
def prefetch(_pointer: Any) -> Emitter:
    def emit(_context: Any, builder: Any, pointer: Any) -> None:
        address = builder.bitcast(pointer, cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.void, emit


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    limit = builder.select(builder.icmp_signed("<", count, I64(lanes)), count, I64(lanes))
    numbers = ir.VectorType(I32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, _spread(builder, builder.trunc(limit, I32), lanes))


def _widen(context: Any, builder: Any, value: Any, vector: VectorType) -> Any:
    wide = context.get_value_type(vector)
    return value if value.type == wide else builder.fpext(value, wide)


@primitive
def load_as(pointer: Any, like: Any) -> Emitter:
    """Load as many elements as a vector of `like`'s type has lanes, widening floats."""
    vector = _full_vector(like.dtype)

    def emit(context: Any, builder: Any, address: Any, _like: Any) -> Any:
        narrow = context.get_value_type(VectorType(pointer.dtype, vector.lanes))
        return _widen(context, builder, emit_load(builder, address, narrow), vector)

    return vector, emit


@primitive
def load_first(pointer: Any, _count: Any, rest: VectorType) -> Emitter:
    """Like `load_as`, but read at most `count` elements and take the other lanes from `rest`."""

    def emit(context: Any, builder: Any, address: Any, count: Any, others: Any) -> Any:
        narrow = context.get_value_type(VectorType(pointer.dtype, rest.lanes))
        mask = _first_lanes(builder, count, rest.lanes)
        name = f"llvm.masked.load.{_suffix(narrow)}.p0"
        address = builder.bitcast(address, narrow.as_pointer())
        value = call_llvm(builder, name, narrow, address, I32(1), mask, narrow(None))
        return builder.select(mask, _widen(context, builder, value, rest), others)

    return rest, emit


@primitive
def store_first(_pointer: Any, _count: Any, vector: VectorType) -> Emitter:
    def emit(_context: Any, builder: Any, address: Any, count: Any, value: Any) -> None:
        # AMD's masked stores cost as much as a dozen plain ones.
        with builder.if_else(builder.icmp_signed(">=", count, I64(vector.lanes))) as (whole, part):
            with whole:
                emit_store(builder, address, value)
            with part:
                mask = _first_lanes(builder, count, vector.lanes)
                name = f"llvm.masked.store.{_suffix(value.type)}.p0"
                place = builder.bitcast(address, value.type.as_pointer())
                call_llvm(builder, name, ir.VoidType(), value, place, I32(1), mask)

    return types.void, emit


@primitive
def select(_mask: Any, chosen: Any, other: VectorType) -> Emitter:
    def emit(context: Any, builder: Any, mask: Any, first: Any, second: Any) -> Any:
        return builder.select(mask, _as_vector(context, builder, first, chosen, other), second)

    return other, emit


@primitive
def swap_lanes(mask: VectorType, first: Any, _second: Any) -> Emitter:
    """Swap the masked lanes of two vectors in memory. `select` would become a masked store."""
    bits = ir.VectorType(ir.IntType(first.dtype.dtype.bitwidth), mask.lanes)

    def emit(_context: Any, builder: Any, chosen: Any, *places: Any) -> None:
        values = [emit_load(builder, place, bits) for place in places]
        difference = builder.and_(builder.xor(*values), builder.sext(chosen, bits))
        for place, value in zip(places, values, strict=True):
            emit_store(builder, place, builder.xor(value, difference))

    return types.void, emit


@primitive
def multiply_add(vector: VectorType, factor: Any, _addend: Any) -> Emitter:
    def emit(context: Any, builder: Any, first: Any, second: Any, addend: Any) -> Any:
        second = _as_vector(context, builder, second, factor, vector)
        name = f"llvm.fmuladd.{_suffix(first.type)}"
        return call_llvm(builder, name, first.type, first, second, addend)

    return vector, emit


@primitive
def larger(vector: VectorType, _other: Any) -> Emitter:
    """The larger float in each lane; the second where either is NaN."""
    return vector, lambda _, b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y)


@primitive
def rotate(vector: VectorType, distance: Any) -> Emitter:
    order = [(lane + distance.literal_value) % vector.lanes for lane in range(vector.lanes)]
    return vector, lambda _, b, value, __: shuffle(b, value, value, order)


def _fold_lanes(vector: VectorType, combine: Callable[[Any, Any, Any], Any]) -> Emitter:
    def emit(_context: Any, builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            low = shuffle(builder, value, value, list(range(half)))
            high = shuffle(builder, value, value, list(range(half, 2 * half)))
            value = combine(builder, low, high)
        return builder.extract_element(value, I32(0))

    return vector.dtype, emit


@primitive
def sum_lanes(vector: VectorType) -> Emitter:
    return _fold_lanes(vector, lambda b, x, y: b.fadd(x, y))


@primitive
def largest_lane(vector: VectorType) -> Emitter:
    return _fold_lanes(vector, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@primitive
def first_lane(vector: VectorType) -> Emitter:
    return vector.dtype, lambda _, b, value: b.extract_element(value, I32(0))


@primitive
def mask_bits(mask: VectorType) -> Emitter:
    """A comparison's result as an integer, with lane 0 in the lowest bit."""

    def emit(_context: Any, builder: Any, value: Any) -> Any:
        bits = builder.bitcast(value, ir.IntType(mask.lanes))
        return builder.zext(bits, I64) if mask.lanes < 64 else bits

    return types.int64, emit


def emit_unit_scale(builder: Any, value: Any) -> Any:
    width, lanes = 32 if value.type.element == ir.FloatType() else 64, value.type.count
    exponent_field, twice_bias = {32: (0xFF << 23, 254 << 23), 64: (0x7FF << 52, 2046 << 52)}[width]
    bits = ir.VectorType(ir.IntType(width), lanes)
    exponent = builder.and_(builder.bitcast(value, bits), bits([exponent_field] * lanes))
    return builder.bitcast(builder.sub(bits([twice_bias] * lanes), exponent), value.type)


@primitive
def unit_scale(vector: VectorType) -> Emitter:
    """The power of two that brings each positive lane into [1, 2); 0 or infinite if none does."""
    return vector, lambda _, builder, value: emit_unit_scale(builder, value)


@primitive
def trailing_zeros(_bits: Any) -> Emitter:
    return types.int64, lambda _, b, bits: b.cttz(bits, cgutils.false_bit)


@primitive
def leading_zeros(_bits: Any) -> Emitter:
    return types.int64, lambda _, b, bits: b.ctlz(bits, cgutils.false_bit)


@primitive
def count_ones(_bits: Any) -> Emitter:
    return types.int64, lambda _, b, bits: b.ctpop(bits)


@primitive
def shift_down(_bits: Any, _distance: Any) -> Emitter:
    """`>>` with zeros shifted in. Kernels avoid uint64, which numba mixes with int64 as floats."""
    return types.int64, lambda _, b, bits, distance: b.lshr(bits, distance)


@primitive
def high_product(_first: Any, _second: Any) -> Emitter:
    """The upper 64 bits of an unsigned product."""

    def emit(_context: Any, builder: Any, first: Any, second: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(first, wide), builder.zext(second, wide))
        return builder.trunc(builder.lshr(product, wide(64)), I64)

    return types.int64, emit


@primitive
def load_bytes(_pointer: Any, count: Any) -> Emitter:
    """`count` bytes at any address, as the low ones of an integer."""
    kind = ir.IntType(8 * count.literal_value)
    return types.int64, lambda _, b, pointer, __: b.zext(emit_load(b, pointer, kind), I64)


@primitive
def store_bytes(_pointer: Any, _word: Any, count: Any) -> Emitter:
    """The low `count` bytes of an integer, at any address."""
    kind = ir.IntType(8 * count.literal_value)
    return types.void, lambda _, b, pointer, word, __: emit_store(b, pointer, b.trunc(word, kind))


@primitive
def move_bytes(_target: Any, _source: Any, _count: Any) -> Emitter:
    """`memcpy`. A constant count becomes a load and a store."""

    def emit(_context: Any, builder: Any, target: Any, source: Any, count: Any) -> None:
        target, source = (builder.bitcast(end, cgutils.voidptr_t) for end in (target, source))
        cgutils.raw_memcpy(builder, target, source, count, 1)

    return types.void, emit
