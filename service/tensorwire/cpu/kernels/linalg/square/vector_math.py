"""The SIMD primitives that only square matrices need."""

from typing import Any

from llvmlite import ir

from tensorwire.cpu.numba.compiler import inlined
from tensorwire.cpu.numba.simd import I32, I64, Emitter, Vector, VectorType, call_llvm, primitive


@primitive
def square_root(vector: VectorType) -> Emitter:
    name = f"llvm.sqrt.v{vector.lanes}f64"
    return vector, lambda _, builder, value: call_llvm(builder, name, value.type, value)


@primitive
def binary_exponent(vector: VectorType) -> Emitter:
    """⌊log₂⌋ of each lane, which must be a positive normal float64."""

    def emit(_context: Any, builder: Any, value: Any) -> Any:
        wide, narrow = ir.VectorType(I64, vector.lanes), ir.VectorType(I32, vector.lanes)
        biased = builder.lshr(builder.bitcast(value, wide), wide([52] * vector.lanes))
        exponent = builder.sub(builder.trunc(biased, narrow), narrow([1023] * vector.lanes))
        return builder.sitofp(exponent, value.type)

    return vector, emit


@primitive
def power_of_two(vector: VectorType) -> Emitter:
    """The reverse of `binary_exponent`, for whole numbers from -1022 to 1023."""

    def emit(_context: Any, builder: Any, value: Any) -> Any:
        wide = ir.VectorType(I64, vector.lanes)
        # Beside 2⁵², a small whole number is the low bits of the sum.
        biased = builder.fadd(value, value.type([2.0**52 + 1023] * vector.lanes))
        field = builder.shl(builder.bitcast(biased, wide), wide([52] * vector.lanes))
        return builder.bitcast(field, value.type)

    return vector, emit


@primitive
def _product_error(vector: VectorType, _second: Any, _product: Any) -> Emitter:
    """What rounding took from a product. Unlike `multiply_add`, this is fused on every CPU."""

    def emit(_context: Any, builder: Any, first: Any, second: Any, product: Any) -> Any:
        name = f"llvm.fma.v{vector.lanes}f64"
        return call_llvm(builder, name, first.type, first, second, builder.fneg(product))

    return vector, emit


@inlined
def subtract_product(
    total: Vector, lost: Vector, first: Vector, second: Vector
) -> tuple[Vector, Vector]:
    """One step of a sum in twice float64's precision, whose value is `total + lost`.

    This is Dot2, from Ogita, Rump and Oishi's "Accurate sum and dot product".
    """
    product = first * second
    difference = total - product
    taken = total - difference
    difference_error = (total - (difference + taken)) + (taken - product)
    return difference, lost + (difference_error - _product_error(first, second, product))
