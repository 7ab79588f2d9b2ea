"""Writes loops over matrices straight to LLVM, with vectors of any length.

numba would take half a second for each size and dtype, and this takes a tenth of that. The
Python function runs once, to emit the code: its own loops are unrolled and its lists are registers.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

from tensorwire.core.dtypes import BFLOAT16, FLOAT16, DType, is_float
from tensorwire.cpu.codegen.native import processor
from tensorwire.cpu.numba.shuffles import emit_transposed
from tensorwire.cpu.numba.simd import (
    I32,
    I64,
    call_llvm,
    emit_load,
    emit_store,
    emit_unit_scale,
    shuffle,
)

Operand: TypeAlias = "Register | float"

_FLOAT_TYPES = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
_BYTE = ir.IntType(8)
# In NumPy's binary interface, the words of an array that point to its elements, shape and strides.
_ARRAY_FIELDS = [object.__basicsize__ // 8 + word for word in (0, 2, 3)]
_HAS_HALVES = not processor().is_x86 or processor().has("f16c", 3)


def is_loadable(dtype: DType) -> bool:
    return dtype.kind != "c" and (dtype != FLOAT16 or _HAS_HALVES)


def _stored_type(dtype: DType) -> Any:
    return _FLOAT_TYPES[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)


def _operator(on_floats: str, on_integers: str) -> Callable[["Register", Operand], "Register"]:
    def apply(left: "Register", right: Operand) -> "Register":
        builder, pair = left.builder, (left.raw, left.like(right).raw)
        if on_floats.rstrip("_").isalpha():
            return left.new(getattr(builder, on_floats if left.is_float else on_integers)(*pair))
        compare = builder.fcmp_ordered if left.is_float else builder.icmp_signed
        return left.new(compare(on_floats, *pair))

    return apply


class Register:
    """An integer, or a vector of floats or of truth values. A number may stand to its right."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder = builder
        self.raw = raw

    __add__, __sub__ = _operator("fadd", "add"), _operator("fsub", "sub")
    __mul__, __truediv__ = _operator("fmul", "mul"), _operator("fdiv", "sdiv")
    __and__, __or__ = _operator("and_", "and_"), _operator("or_", "or_")
    __lt__, __le__ = _operator("<", "<"), _operator("<=", "<=")
    __gt__, __ge__ = _operator(">", ">"), _operator(">=", ">=")

    @property
    def is_float(self) -> bool:
        return not isinstance(getattr(self.raw.type, "element", I64), ir.IntType)

    def new(self, raw: Any) -> "Register":
        return Register(self.builder, raw)

    def like(self, other: Operand) -> "Register":
        """A number as a constant of this type."""
        if isinstance(other, Register):
            return other
        kind = self.raw.type
        return self.new(kind([other] * kind.count if isinstance(kind, ir.VectorType) else other))

    def _intrinsic(self, name: str, *others: "Register") -> "Register":
        kind, values = self.raw.type, [value.raw for value in (self, *others)]
        name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        return self.new(call_llvm(self.builder, name, kind, *values))

    def __neg__(self) -> "Register":
        return self.new(self.builder.fneg(self.raw))

    def __invert__(self) -> "Register":
        return self.new(self.builder.not_(self.raw))

    def __abs__(self) -> "Register":
        return self._intrinsic("fabs")

    def sqrt(self) -> "Register":
        return self._intrinsic("sqrt")

    def unit_scale(self) -> "Register":
        """The power of two that brings each lane into [1, 2); the largest one for a subnormal."""
        return self.new(emit_unit_scale(self.builder, self.raw))

    def times_plus(self, factor: "Register", addend: "Register") -> "Register":
        return self._intrinsic("fmuladd", factor, addend)

    def where(self, mask: "Register", other: Operand) -> "Register":
        """This where `mask` holds, and `other` elsewhere."""
        return self.new(self.builder.select(mask.raw, self.raw, self.like(other).raw))

    def at_most(self, other: Operand) -> "Register":
        return self.where(self < other, other)

    def at_least(self, other: Operand) -> "Register":
        return self.where(self > other, other)

    def lanes(self, order: list[int]) -> "Register":
        return self.new(shuffle(self.builder, self.raw, self.raw, order))

    def first_lanes(self, lanes: int) -> "Register":
        """A mask of as many of the first lanes as this integer says."""
        kind = ir.VectorType(I32, lanes)
        counts = self.builder.insert_element(kind(None), self.builder.trunc(self.raw, I32), I32(0))
        return self.new(kind(list(range(lanes)))) < self.new(counts).lanes([0] * lanes)

    def with_lane(self, lane: int, single: "Register") -> "Register":
        element = self.builder.extract_element(single.raw, I32(0))
        return self.new(self.builder.insert_element(self.raw, element, I32(lane)))

    def any(self) -> "Register":
        bits = self.builder.bitcast(self.raw, ir.IntType(self.raw.type.count))
        return self.new(self.builder.icmp_unsigned("!=", bits, bits.type(0)))


def transposed(rows: list[Register], dtype: DType) -> list[Register]:
    """The columns of a square of whole vectors."""
    raws = emit_transposed(rows[0].builder, [row.raw for row in rows], dtype.itemsize)
    return [*map(rows[0].new, raws)]


class Variable:
    """A value that a loop or a branch changes."""

    def __init__(self, initial: Register) -> None:
        self._builder = initial.builder
        with self._builder.goto_entry_block():
            self._slot = self._builder.alloca(initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Register:
        return Register(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, new: Register) -> None:
        self._builder.store(new.raw, self._slot)


class Buffer(NamedTuple):
    """An array, with no bounds checks. A vector's lanes lie side by side in memory."""

    start: Register
    dtype: DType
    shape: tuple[Register, ...]
    strides: tuple[Register, ...]

    def at(self, *index: Operand) -> "Buffer":
        """What is left once the first axes are indexed."""
        address = self.start.raw
        for stride, position in zip(self.strides, index, strict=False):
            if isinstance(position, Register) or position:
                address = self.start.builder.gep(address, [(stride * position).raw])
        used = len(index)
        return Buffer(self.start.new(address), self.dtype, self.shape[used:], self.strides[used:])

    def starting(self, *index: Operand) -> "Buffer":
        """The same axes, counted from `index`."""
        return self._replace(start=self.at(*index).start)

    def dense(self, axis: int = -1) -> "Buffer":
        """The same, with the promise that one axis has no gaps."""
        strides = list(self.strides)
        strides[axis] = strides[axis].like(self.dtype.itemsize)
        return self._replace(strides=tuple(strides))

    def load(self, *index: Operand, lanes: int = 1, dtype: DType | None = None) -> Register:
        """`dtype`, if given, is float32 or float64, and holds this array's values."""
        builder = self.start.builder
        raw = emit_load(
            builder, self.at(*index).start.raw, ir.VectorType(_stored_type(self.dtype), lanes)
        )
        wanted = ir.VectorType(_stored_type(dtype or self.dtype), lanes)
        if self.dtype == BFLOAT16:
            words = ir.VectorType(I32, lanes)
            raw = builder.shl(builder.zext(raw, words), words([16] * lanes))
            raw = builder.bitcast(raw, ir.VectorType(ir.FloatType(), lanes))
        if raw.type != wanted:
            from_integers = builder.sitofp if self.dtype.kind == "i" else builder.uitofp
            raw = (builder.fpext if is_float(self.dtype) else from_integers)(raw, wanted)
        return self.start.new(raw)

    def load_integer(self, *index: Operand) -> Register:
        """An element of an int64 array, to count or to index with."""
        return self.start.new(self.start.builder.extract_element(self.load(*index).raw, I32(0)))

    def store(self, value: Register, *index: Operand) -> None:
        emit_store(self.start.builder, self.at(*index).start.raw, value.raw)

    def prefetch(self, *index: Operand) -> None:
        arguments = self.at(*index).start.raw, I32(0), I32(3), I32(1)
        call_llvm(self.start.builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)


class Code:
    """The function that is being written."""

    def __init__(self, name: str) -> None:
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(I64, [I64] * 3), name)
        self.builder = ir.IRBuilder(function.append_basic_block())
        # What it is given as an errand. Both are 0 in a plain call.
        self.piece, self.argument = (Register(self.builder, each) for each in function.args[1:])
        self._arguments_read = 0

    def _word(self, address: Any, position: int) -> Any:
        words = self.builder.inttoptr(address, I64.as_pointer())
        return self.builder.load(self.builder.gep(words, [I64(position)]))

    def next_argument(self, dtype: DType, rank: int) -> Buffer:
        """The caller gives each array's `id`, since `ctypes` takes longer than a small kernel."""
        array = self._word(self.builder.function.args[0], self._arguments_read)
        self._arguments_read += 1
        data, *lists = (self._word(array, field) for field in _ARRAY_FIELDS)
        shape, strides = (
            tuple(Register(self.builder, self._word(each, axis)) for axis in range(rank))
            for each in lists
        )
        start = self.builder.inttoptr(data, _BYTE.as_pointer())
        return Buffer(Register(self.builder, start), dtype, shape, strides)

    def integer(self, value: int) -> Register:
        return Register(self.builder, I64(value))

    def zeros(self, dtype: DType, lanes: int) -> Register:
        return Register(self.builder, ir.VectorType(_stored_type(dtype), lanes)(None))

    def room(self, dtype: DType, rows: int, columns: int) -> Buffer:
        """A row-major matrix on the stack."""
        with self.builder.goto_entry_block():
            start = self.builder.alloca(_BYTE, rows * columns * dtype.itemsize)
        start.align = 64
        shape = self.integer(rows), self.integer(columns)
        strides = self.integer(columns * dtype.itemsize), self.integer(dtype.itemsize)
        return Buffer(Register(self.builder, start), dtype, shape, strides)

    @contextlib.contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        with self.builder.if_then(condition.raw):
            yield

    def range(
        self, start: Operand, stop: "Operand | Variable", step: Operand = 1
    ) -> Iterator[Register]:
        """A loop in the emitted code, which may move its `stop`. Python runs the body once."""
        index = Variable(self.integer(0).like(start))
        body, done = self.builder.append_basic_block(), self.builder.append_basic_block()

        def branch() -> None:
            goes_on = index.value < (stop.value if isinstance(stop, Variable) else stop)
            self.builder.cbranch(goes_on.raw, body, done)

        branch()
        self.builder.position_at_end(body)
        yield index.value
        index.value += step
        branch()
        self.builder.position_at_end(done)

    def finish(self, result: Register | None) -> str:
        """LLVM's text, for a function that returns `result`, a truth value."""
        self.builder.ret(self.builder.zext(result.raw, I64) if result else I64(0))
        return str(self.module)
