"""Elementwise ops and products as NumPy applies them: on any mix of dtypes, bool included."""

import math

from tensorwire.core.dtypes import BOOL, FLOAT64, INT8, INT64, INTEGERS, UINT64, is_float
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.promotion import cast, in_c_order, make, result_type, step, value_of
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, naming_operands, new_result
from tensorwire.ir.op import Untyped
from tensorwire.ops.elementwise.table import COMPARISONS
from tensorwire.ops.elementwise.variants import CompareAcrossSigns
from tensorwire.ops.products.matmul import MixedMatmul
from tensorwire.ops.untyped import beside

# What NumPy does for booleans. Where it takes them otherwise, they count as int8.
_ON_BOOLEANS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "fmax": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
    "fmin": "logical_and",
}
_KEEP_BOOLEANS = ("abs", "ceil", "floor", "trunc", "real")
_REFUSE_BOOLEANS = ("subtract", "negative", "positive", "sign")


def as_mask(operand: Operand) -> Tensor:
    """True where it is not 0."""
    mask = cast(operand, BOOL)
    return operand.standing_for(mask) if isinstance(operand, Tensor) else new_result(mask)


def elementwise(name: str, *operands: Operand) -> Tensor:
    c_order = in_c_order(*operands)
    if name.startswith("logical_"):
        operands = (*map(as_mask, operands),)
    dtype, forced = result_type(operands), None
    if dtype == BOOL:
        if name in _KEEP_BOOLEANS:
            return as_mask(operands[0])
        if name in _REFUSE_BOOLEANS:
            detail = f"NumPy has no {name} for bool; use ^ or ~, or convert with .astype(int)."
            raise TensorwireError("UNSUPPORTED_DTYPE", detail)
        name = _ON_BOOLEANS.get(name, name)
    op = make(name)
    accepted = op.inputs[0].dtypes
    if dtype not in accepted and (dtype == BOOL or dtype in INTEGERS):
        forced = INT8 if dtype == BOOL and INT8 in accepted else FLOAT64
    if name in COMPARISONS and any(isinstance(x, Tensor) and x.dtype in INTEGERS for x in operands):
        operands = (*map(_beyond_as_infinite, operands),)
    if op.untyped is Untyped.COMPARAND and needs_65_bits(*operands):
        return _compare_across_signs(name, *operands)
    return new_result(step(op, *operands, dtype=forced)[0], c_order)


def _beyond_as_infinite(operand: Operand) -> Operand:
    """float64 could round an integer past 64 bits to one that a tensor holds."""
    if isinstance(operand, int) and not -(2**63) <= operand < 2**64:
        return math.inf if operand > 0 else -math.inf
    return operand


def needs_65_bits(*operands: Operand) -> bool:
    dtypes = {value_of(each).dtype for each in operands}
    return UINT64 in dtypes and any(dtype.kind == "i" for dtype in dtypes)


def _compare_across_signs(name: str, *operands: Operand) -> Tensor:
    """float64, to which the two would be promoted, cannot tell large integers apart."""
    wide = [cast(x, UINT64 if value_of(x).dtype == UINT64 else INT64) for x in operands]
    (result,) = step(CompareAcrossSigns(comparison=name), *map(new_result, wide))
    return new_result(result, in_c_order(*operands))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """A factor that has a dtype is converted by the kernel, a block at a time."""
    session().count_step()
    dtype = inner = result_type([a, b])
    untyped = [each.value for each in (a, b) if each.untyped]
    if len(untyped) == 1 and is_float(dtype):
        inner = beside(session().tracer, Untyped.FACTOR, dtype, untyped)
    factors = [cast(each, inner) if each.untyped else each.value for each in (a, b)]
    uniform = inner != BOOL and all(each.dtype == inner for each in factors)
    op = make("matmul") if uniform else MixedMatmul(dtype=inner.name)
    with naming_operands(op, a, b):
        product = session().apply(op, *factors)
    return new_result(cast(new_result(product), dtype), len(product.shape) <= 2 or in_c_order(a, b))
