"""Carries out the rules of `ops/promotion/` by casts, and applies the steps that follow them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import (
    BOOL,
    DType,
    is_text,
)
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.scalars import number_array
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, naming_operands, new_result
from tensorwire.ir.op import OPS, Op
from tensorwire.ir.tracer import Value
from tensorwire.ops.promotion.rules import (
    WEAK_TYPES,
    OperandType,
    Weak,
    common_dtype,
    dtype_of,
    kind_rank,
    may_widen,
)
from tensorwire.ops.promotion.untyped import apply_to_untyped, in_dtype, is_empty_list

# The ops whose results NumPy lays out in C order if their operands are.
_KEEP_C_ORDER = frozenset(
    """
    all any argmax argmin argsort cholesky concat count_nonzero cross cumulative_prod cumulative_sum
    diff eigh gather inverse kron max mean min nan_to_num nanmean nansum outer pad prod repeat roll
    searchsorted solve sort stack std sum svd tile tril triu var vector_norm where
    """.split()  # noqa: SIM905
)


def _is_untyped(operand: Operand | DType) -> bool:
    return operand.untyped if isinstance(operand, Tensor) else not isinstance(operand, np.dtype)


def is_text_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and is_text(value.dtype)


def has_no_kind(operand: Operand | DType) -> bool:
    """Whether it is an input that was written as `[]`."""
    if not isinstance(operand, Tensor) or operand.size or not operand.untyped:
        return False
    return is_empty_list(operand.cell.value)


def operand_type(operand: Operand | DType) -> OperandType:
    if isinstance(operand, Tensor):
        return Weak(operand.dtype, has_no_kind(operand)) if operand.untyped else operand.dtype
    return operand if isinstance(operand, np.dtype) else WEAK_TYPES[type(operand)]


def result_type(operands: Sequence[Operand | DType]) -> DType:
    return common_dtype(frozenset(map(operand_type, operands)))


def value_of(operand: Operand) -> Value:
    if isinstance(operand, Tensor):
        return operand.value
    return session().tracer.constant(number_array(operand), untyped=True)


def cast(operand: Operand, dtype: DType) -> Value:
    """The operand's value with a dtype, refusing what does not fit."""
    value, tracer = value_of(operand), session().tracer
    # Text is read straight into a dtype only where nothing is converted but its precision.
    if value.untyped and not (0 < kind_rank(value.dtype) <= kind_rank(dtype) < 3):
        value = tracer.handle(value.node)
    return in_dtype(tracer, value, dtype)


def make(name: str, **parameters: Any) -> Op:
    """A served op. A parameter of None is left out."""
    return OPS[name](**{key: value for key, value in parameters.items() if value is not None})


def step(op: Op, *operands: Operand, dtype: DType | None = None) -> Any:
    """Apply an op, with the inputs that must share a dtype promoted to one, or to `dtype`."""
    session().count_step()
    return naming_operands(op, operands, _promote_and_apply, op, operands, dtype)


def _promote_and_apply(
    op: Op, operands: Sequence[Operand], dtype: DType | None
) -> tuple[Value, ...]:
    shares = [not input_.own_dtype for input_, _ in op.places(len(operands))]
    sharing = [operand for operand, shared in zip(operands, shares, strict=True) if shared]
    if not sharing or any(map(is_text_tensor, sharing)):
        return apply_to_untyped(session().tracer, op, [*map(value_of, operands)])
    target = dtype or result_type(sharing)
    # The op's own rule gives untyped numbers a wider dtype where this one would damage them.
    adaptable = (
        dtype is None and may_widen(op.untyped, target) and not all(map(_is_untyped, sharing))
    )

    def settle(operand: Operand, shared: bool) -> Value:
        if not shared or (
            adaptable and _is_untyped(operand) and dtype_of(operand_type(operand)) != BOOL
        ):
            return value_of(operand)
        return cast(operand, target)

    return apply_to_untyped(session().tracer, op, [*map(settle, operands, shares)])


def compute(name: str, *operands: Operand, **parameters: Any) -> Tensor:
    """The one result of a served op."""
    (result,) = compute_all(name, *operands, **parameters)
    return result


def compute_all(name: str, *operands: Operand, **parameters: Any) -> list[Tensor]:
    c_order = name in _KEEP_C_ORDER and in_c_order(*operands)
    return [new_result(each, c_order) for each in step(make(name, **parameters), *operands)]


def in_c_order(*operands: Operand) -> bool:
    return all(each.in_c_order for each in operands if isinstance(each, Tensor))


def rearrange(name: str, x: Tensor, *others: Operand, **parameters: Any) -> Tensor:
    """For an op that only moves the elements of `x`, which stay untyped if they were."""
    typed = x.standing_for(session().tracer.handle(x.value.node))
    result = compute(name, typed, *others, **parameters)
    result.cell.value.untyped = x.untyped
    return result
