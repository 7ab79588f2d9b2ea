"""Elementwise ops and products as NumPy applies them: on any mix of dtypes, bool included."""

import math

from tensorwire.core.dtypes import BOOL, INTEGERS, UINT64, is_float
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.promotion import (
    cast,
    in_c_order,
    make,
    operand_type,
    result_type,
    step,
    value_of,
)
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, naming_operands, new_result
from tensorwire.ir.op import Untyped
from tensorwire.ops.elementwise.table import COMPARISONS
from tensorwire.ops.products.matmul import MixedMatmul
from tensorwire.ops.promotion import rules
from tensorwire.ops.promotion.elementwise import resolve
from tensorwire.ops.promotion.rules import OperandType, Weak
from tensorwire.ops.promotion.untyped import beside


def as_mask(operand: Operand) -> Tensor:
    """True where it is not 0."""
    mask = cast(operand, BOOL)
    return operand.standing_for(mask) if isinstance(operand, Tensor) else new_result(mask)


def elementwise(name: str, *operands: Operand) -> Tensor:
    c_order, types = in_c_order(*operands), map(operand_type, operands)
    if name in COMPARISONS:
        if any(isinstance(x, Tensor) and x.dtype in INTEGERS for x in operands):
            operands = (*map(_beyond_as_infinite, operands),)
        types = map(_comparand_type, operands)
    op, dtypes, _, adapts, _ = resolve(name, *types)
    if op is None:
        return as_mask(operands[0])
    if len(set(dtypes)) > 1:
        operands = (*map(new_result, map(cast, operands, dtypes)),)
    return new_result(step(op, *operands, dtype=None if adapts else dtypes[0])[0], c_order)


def _comparand_type(operand: Operand) -> OperandType:
    is_unsigned = isinstance(operand, int) and 2**63 <= operand < 2**64
    return Weak(UINT64) if is_unsigned else operand_type(operand)


def _beyond_as_infinite(operand: Operand) -> Operand:
    """float64 could round an integer past 64 bits to one that a tensor holds."""
    if isinstance(operand, int) and not -(2**63) <= operand < 2**64:
        return math.inf if operand > 0 else -math.inf
    return operand


def needs_65_bits(*operands: Operand) -> bool:
    return rules.needs_65_bits(value_of(each).dtype for each in operands)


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
