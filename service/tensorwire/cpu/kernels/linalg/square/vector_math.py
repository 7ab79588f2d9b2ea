"""The SIMD primitives that only square matrices need."""

import numpy as np

from tensorwire.core.dtypes import FLOAT64, UINT64
from tensorwire.cpu.codegen import primitives
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.values import INT32, Elements
from tensorwire.cpu.numba.compiler import inlined
from tensorwire.cpu.numba.primitive import primitive
from tensorwire.cpu.numba.simd import Vector, unit_scale

_FRACTION_BITS, _BIAS = np.finfo(FLOAT64).nmant, np.finfo(FLOAT64).maxexp - 1
# Of a normal float64, in either direction.
LARGEST_POWER = 1022


@primitive
def square_root(_code: Assembler, x: Elements) -> Elements:
    return primitives.square_root(x)


@primitive
def binary_exponent(_code: Assembler, x: Elements) -> Elements:
    """⌊log₂⌋ of each lane, which must be a positive normal float64."""
    biased = x.view(UINT64) >> _FRACTION_BITS
    return (biased.convert(INT32) - _BIAS).convert(FLOAT64)


@primitive
def power_of_two(_code: Assembler, exponent: Elements) -> Elements:
    """The reverse of `binary_exponent`, for whole numbers from -1022 to 1023."""
    # Beside 2⁵², a small whole number is the low bits of the sum.
    biased = exponent + (2.0**_FRACTION_BITS + _BIAS)
    return (biased.view(UINT64) << _FRACTION_BITS).view(FLOAT64)


@inlined
def times_pivot(
    fraction: Vector, power: Vector, pivot: Vector, row_scale: Vector, column_scale: Vector
) -> tuple[Vector, Vector]:
    """One step of a determinant, `fraction * 2**power`, which also undoes two of the scales."""
    product = fraction * pivot
    scales = binary_exponent(row_scale) + binary_exponent(column_scale)
    return product * unit_scale(abs(product)), power + (binary_exponent(abs(product)) - scales)


@primitive
def _product_error(
    _code: Assembler, first: Elements, second: Elements, product: Elements
) -> Elements:
    """What rounding took from a product. Unlike `multiply_add`, this is fused on every CPU."""
    return primitives.fma(first, second, -product)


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
