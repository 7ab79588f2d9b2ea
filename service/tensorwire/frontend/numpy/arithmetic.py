"""Elementwise ops and products as NumPy applies them: on any mix of dtypes, bool included."""

import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, INTEGERS, UINT64, is_complex, is_float
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.numpy.deferred import in_python, may_ask_type, plain_type
from tensorwire.frontend.numpy.float_errors import check_float_errors
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.promotion import (
    cast,
    in_c_order,
    is_text_tensor,
    make,
    operand_type,
    result_type,
    step,
    value_of,
)
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, naming_operands, new_result
from tensorwire.ir.op import Fusable, Untyped
from tensorwire.ir.tracer import NotTraceableError
from tensorwire.ops.elementwise.power import COMPLEX_ARRAY_POWERS, AnyPower, has_fixed_power
from tensorwire.ops.elementwise.table import COMPARISONS
from tensorwire.ops.elementwise.wrapping import WRAPPING, Wrapping
from tensorwire.ops.products.matmul import MixedMatmul
from tensorwire.ops.promotion import rules
from tensorwire.ops.promotion.elementwise import resolve
from tensorwire.ops.promotion.rules import OperandType, Weak
from tensorwire.ops.promotion.untyped import beside


def as_mask(operand: Operand) -> Tensor:
    """True where it is not 0."""
    mask = cast(operand, BOOL)
    return operand.standing_for(mask) if isinstance(operand, Tensor) else new_result(mask)


def _as_written(exponent: Operand) -> Operand:
    """Some exponents have formulas of their own, which a plain number must get in a plan too."""
    if not (isinstance(exponent, Tensor) and exponent.python_number):
        return exponent
    if may_ask_type(exponent) and in_python("pow", has_fixed_power, exponent):
        return exponent.as_python()  # type: ignore[no-any-return]
    return in_python("pow", _unless_fixed, exponent, gives=plain_type(exponent))  # type: ignore[no-any-return]


def _unless_fixed(exponent: Any) -> Any:
    if has_fixed_power(exponent):
        raise NotTraceableError("an exponent has a formula of its own")
    return exponent


def _shortcut_for_power(base: Operand, exponent: Operand) -> str | None:
    """The function that NumPy's `**` takes in place of `pow`, where the difference shows."""
    if type(exponent) is int and exponent == 2:
        # It shows in the dtype that booleans give.
        return "square"
    is_complex_array = isinstance(base, Tensor) and base.ndim and is_complex(base.dtype)
    if is_complex_array and isinstance(exponent, int | float):
        return COMPLEX_ARRAY_POWERS.get((type(exponent), exponent))
    return None


def elementwise(name: str, *operands: Operand, is_operator: bool = False) -> Tensor:
    try:
        return _elementwise(name, operands, is_operator)
    except TensorwireError as error:
        if error.code == "UNSUPPORTED_DTYPE" and isinstance(
            real := getattr(np, name, None), np.ufunc
        ):
            try:
                real.resolve_dtypes((*map(numpy_type, operands), None))
            except TypeError:
                python.stands_for(error, TypeError)
        raise


def numpy_type(operand: Operand) -> Any:
    """As `resolve_dtypes` takes it: a dtype, or Python's class for numbers that have none."""
    kind = operand_type(operand)
    if not isinstance(kind, Weak):
        return kind
    return (BOOL, int, float, complex)[rules.kind_rank(kind.dtype)]


def _elementwise(name: str, operands: tuple[Operand, ...], is_operator: bool) -> Tensor:
    if any(map(is_text_tensor, operands)):
        return new_result(step(make(name), *operands)[0], in_c_order(*operands))
    if name == "pow":
        operands = operands[0], _as_written(operands[1])
        if is_operator and (shortcut := _shortcut_for_power(*operands)):
            name, operands = shortcut, operands[:1]
    if session().raises_float_errors:
        check_float_errors(name, operands)
    c_order, types = in_c_order(*operands), map(operand_type, operands)
    if name in COMPARISONS:
        if any(isinstance(x, Tensor) and x.dtype in INTEGERS for x in operands):
            operands = (*map(_beyond_as_infinite, operands),)
        types = map(_comparand_type, operands)
    op, dtypes, _, adapts, _ = resolve(name, *types)
    if op is None:
        return as_mask(operands[0])
    if name == "pow" and isinstance(operands[1], Tensor):
        # Whether a tensor is a constant depends on how the program is run.
        op = AnyPower()
    if dtypes[0].kind == "u" and name in WRAPPING and session().wraps_unsigned:
        assert isinstance(op, Fusable)
        unsigned = [new_result(cast(each, dtypes[0])) for each in operands]
        return new_result(step(Wrapping(op=op), *unsigned)[0], c_order)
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
    product = naming_operands(op, (a, b), session().apply, op, *factors)
    return new_result(cast(new_result(product), dtype), len(product.shape) <= 2 or in_c_order(a, b))
