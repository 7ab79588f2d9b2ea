"""NumPy 2's promotion of dtypes, carried out by casts, and the steps that follow it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    DTYPES,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    is_complex,
    is_float,
)
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.objects import Number, Operand
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, naming_operands, new_result
from tensorwire.ir.op import OPS, Op, Untyped
from tensorwire.ir.tracer import Value
from tensorwire.ops.untyped import apply_to_untyped, in_dtype, is_empty_list

_RANKS = {"bool": 0, "signed": 1, "unsigned": 1, "float": 2, "complex": 3}
PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
# The ops whose results NumPy lays out in C order if their operands are.
_KEEP_C_ORDER = frozenset(
    """
    all any argmax argmin argsort cholesky concat count_nonzero cross cumulative_prod cumulative_sum
    diff eigh gather inverse kron max mean min nan_to_num nanmean nansum outer pad prod repeat roll
    searchsorted solve sort stack std sum svd tile tril triu var vector_norm where
    """.split()  # noqa: SIM905
)


def kind_rank(dtype: DType) -> int:
    """From 0 for bool, by way of integers and floats, to 3 for complex."""
    return _RANKS[DTYPES[dtype].kind]


def promote_types(dtypes: Sequence[DType]) -> DType:
    """bfloat16, which NumPy lacks, is promoted as float16 is. The two together give float32."""
    if BFLOAT16 not in dtypes:
        return dtypes[0] if len(set(dtypes)) == 1 else np.result_type(*set(dtypes))
    stand_in = FLOAT32 if FLOAT16 in dtypes else FLOAT16
    promoted = promote_types([stand_in if dtype == BFLOAT16 else dtype for dtype in dtypes])
    return BFLOAT16 if promoted == FLOAT16 else promoted


def _is_untyped(operand: Operand | DType) -> bool:
    return operand.untyped if isinstance(operand, Tensor) else not isinstance(operand, np.dtype)


def has_no_kind(operand: Operand | DType) -> bool:
    """Whether it is an input that was written as `[]`."""
    if not isinstance(operand, Tensor) or operand.size or not operand.untyped:
        return False
    return is_empty_list(operand.cell.value)


def _own_dtype(operand: Operand | DType) -> DType:
    if isinstance(operand, np.dtype):
        return operand
    return operand.dtype if isinstance(operand, Tensor) else PYTHON_DTYPES[type(operand)]


def result_type(operands: Sequence[Operand | DType]) -> DType:
    """What has no dtype takes the others', unless that is of a lower kind."""
    typed = [_own_dtype(each) for each in operands if not _is_untyped(each)]
    untyped = [each for each in operands if _is_untyped(each)]
    # An empty list has no say.
    untyped = [each for each in untyped if not has_no_kind(each)] or ([] if typed else untyped)
    if not untyped:
        return promote_types(typed)
    # Beside uint64, whole numbers stay whole: float64 would round them.
    suggested = max(map(_own_dtype, untyped), key=lambda dtype: (kind_rank(dtype), dtype == UINT64))
    if not typed:
        return suggested
    dtype = promote_types(typed)
    if kind_rank(suggested) <= kind_rank(dtype):
        return dtype
    return promote_types([dtype, COMPLEX64]) if is_float(dtype) else suggested


def number_array(number: Number) -> Any:
    """In the dtype that NumPy gives it, or float64 for an integer past 64 bits."""
    dtype = PYTHON_DTYPES[type(number)]
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        dtype = UINT64 if 0 <= number < 2**64 else FLOAT64
    try:
        return np.array(number, dtype)
    except OverflowError:
        detail = "An integer is too large even for float64."
        raise TensorwireError("NUMERIC_OVERFLOW", detail) from None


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
    """A served op. A parameter of None is left out, and a tuple is a list."""
    given = {key: list(v) if isinstance(v, tuple) else v for key, v in parameters.items()}
    return OPS[name](**{key: value for key, value in given.items() if value is not None})


def step(op: Op, *operands: Operand, dtype: DType | None = None) -> tuple[Value, ...]:
    """Apply an op, with the inputs that must share a dtype promoted to one, or to `dtype`."""
    session().count_step()
    with naming_operands(op, *operands):
        return _promote_and_apply(op, operands, dtype)


def _promote_and_apply(
    op: Op, operands: Sequence[Operand], dtype: DType | None
) -> tuple[Value, ...]:
    shares = [not input_.own_dtype for input_, _ in op.places(len(operands))]
    sharing = [operand for operand, shared in zip(operands, shares, strict=True) if shared]
    if not sharing:
        return apply_to_untyped(session().tracer, op, [*map(value_of, operands)])
    target = dtype or result_type(sharing)
    # The op's own rule gives untyped numbers a wider dtype where this one would damage them.
    adaptable = dtype is None and _may_adapt(op, target) and not all(map(_is_untyped, sharing))

    def settle(operand: Operand, shared: bool) -> Value:
        if not shared or (adaptable and _is_untyped(operand) and _own_dtype(operand) != BOOL):
            return value_of(operand)
        return cast(operand, target)

    return apply_to_untyped(session().tracer, op, [*map(settle, operands, shares)])


def _may_adapt(op: Op, dtype: DType) -> bool:
    if dtype == BOOL or is_complex(dtype) or op.untyped is Untyped.ELEMENT:
        return False
    return is_float(dtype) or op.untyped in (Untyped.FLOAT_OPERAND, Untyped.COMPARAND)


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
