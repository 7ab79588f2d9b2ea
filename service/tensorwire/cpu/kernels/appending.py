"""Writes some of a vector's lanes side by side."""

from tensorwire.core.dtypes import INT64, DType
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import first_lanes, splat


def appends_quickly(dtype: DType) -> bool:
    """Only AVX-512 has an instruction for it."""
    return VECTOR_BYTES == 64 and dtype.itemsize in (4, 8)


def count_lanes(mask: Elements) -> Elements:
    code: Assembler = mask.builder
    bits = code.let(f"bitcast {code.typed(mask)} to i{mask.lanes}")
    return code.intrinsic("ctpop", code.integer(code.let(f"zext i{mask.lanes} {bits} to i64")))


def counting_from(first: Elements, lanes: int) -> Elements:
    code: Assembler = first.builder
    return splat(first, lanes) + code.lane_numbers(INT64, lanes)


def append(out: Buffer, length: Variable, values: Elements, kept: Elements) -> None:
    """After the `length` elements that `out` has. Nothing is written beyond the new ones."""
    code, count = out.code, count_lanes(kept)
    kind = code.type_of(values.dtype, values.lanes)
    packed = code.call("llvm.experimental.vector.compress", kind, values, kept, (kind, "poison"))
    first = Elements(code, values.dtype, packed, values.lanes)
    code.store_some(out.at(length.value).start, first, first_lanes(count, values.lanes))
    length.value += count
