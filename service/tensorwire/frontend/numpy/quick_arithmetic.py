"""In an eager run, the commonest operators on small float arrays, with nothing traced or lowered.

Each gives the bits that its step would. For any other case it gives None.
"""

import ast
import math
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.cpu.kernels.linalg.products.blocks import Sizes
from tensorwire.cpu.kernels.linalg.products.floats import float_product
from tensorwire.frontend.numpy import scalars
from tensorwire.frontend.numpy.quick_indexing import at_hand, new_small_array
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ir.eager import LARGE, EagerTracer

# IEEE 754 fixes their results, but for the bits of a NaN.
_UFUNCS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
# Past this, a chain's one pass is quicker than NumPy's and the search for a NaN.
_MOST_ELEMENTS = 1 << 11
_MOST_MULTIPLY_ADDS = 1 << 20


def _small_floats(x: Any, most: int) -> Array | None:
    is_small = type(x) is Tensor and (shape := x.shape) and math.prod(shape) < min(most, LARGE)
    array = at_hand(x) if is_small else None
    return array if array is not None and array.dtype in (FLOAT64, FLOAT32) else None


def _beside(array: Array, other: Any) -> Any:
    """The other operand, if it has the array's dtype or simply takes it."""
    is_wide = type(other) in scalars.WIDE_TYPES and array.dtype == FLOAT64
    if is_wide or type(other) in (int, float, array.dtype.type):
        return array.dtype.type(other) if scalars.goes_straight_into(other, array.dtype) else None
    elements = _small_floats(other, _MOST_ELEMENTS)
    return elements if elements is not None and elements.dtype == array.dtype else None


def has_nan(array: Array) -> bool:
    """`argmax` stops at a NaN, and is called in a fraction of the time of `max`."""
    return array.dtype.kind == "f" and math.isnan(array.item(array.argmax()))


def binary(eager: EagerTracer, op: type, left: Any, right: Any) -> Any:
    if op is ast.MatMult:
        return product(eager, left, right)
    if op is ast.Pow and type(right) is int and right == 2:
        op, right = ast.Mult, left
    first, second = (left, right) if type(left) is Tensor else (right, left)
    if op not in _UFUNCS or (array := _small_floats(first, _MOST_ELEMENTS)) is None:
        return None
    if (other := _beside(array, second)) is None:
        return None
    a, b = (array, other) if first is left else (other, array)
    try:
        if b.shape and a.shape != b.shape and np.broadcast(a, b).size > _MOST_ELEMENTS:
            return None
        result = _UFUNCS[op](a, b, order="C")
    except ValueError:
        return None
    if has_nan(result):
        return None
    c_order = first.in_c_order and (type(second) is not Tensor or second.in_c_order)
    return new_small_array(eager, result, c_order)


def product(eager: EagerTracer, left: Any, right: Any) -> Any:
    """Of matrices and vectors. That of two vectors is NumPy's scalar."""
    if (a := _small_floats(left, LARGE)) is None or (b := _small_floats(right, LARGE)) is None:
        return None
    if a.dtype != b.dtype or max(a.ndim, b.ndim) > 2 or a.shape[-1] != len(b):
        return None
    shape, depth = a.shape[:-1] + b.shape[1:], len(b)
    sizes = Sizes(1, a.size // depth, depth, b.size // depth)
    if math.prod(sizes) > _MOST_MULTIPLY_ADDS or math.prod(shape) >= LARGE:
        return None
    out = np.empty((sizes.rows, sizes.columns), a.dtype)
    factors = a if a.ndim == 2 else a[None], b if b.ndim == 2 else b[:, None]
    if not float_product(sizes, a.dtype).fill_at_once(eager.job, out, *factors):
        return None
    return new_small_array(eager, out.reshape(shape)) if shape else out[0, 0]
