"""The rules for dtypes, as pure functions of dtypes. None looks at a value or a graph."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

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
    complex_dtype,
    is_complex,
    is_float,
    is_text,
    real_dtype,
    text_mismatch,
)
from tensorwire.ir.op import Untyped

PYTHON_DTYPES: dict[type, DType] = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}
_RANKS = {"bool": 0, "signed": 1, "unsigned": 1, "float": 2, "complex": 3, "text": 4}
_SUGGESTION_ORDER = (BOOL, INT64, UINT64, FLOAT64)


class Weak(NamedTuple):
    """Numbers that have no dtype of their own, with the one that they suggest."""

    dtype: DType
    # Written as `[]`, so that it has no say beside anything else.
    is_empty: bool = False


OperandType: TypeAlias = DType | Weak
# Of Python's own numbers.
WEAK_TYPES = {kind: Weak(dtype) for kind, dtype in PYTHON_DTYPES.items()}


def dtype_of(operand: OperandType) -> DType:
    return operand.dtype if isinstance(operand, Weak) else operand


def same_dtype(dtype: DType) -> DType:
    return dtype


def bool_result(_: DType) -> DType:
    return BOOL


def float_result(dtype: DType) -> DType:
    """Floats and complex numbers keep their dtype; integers give float64."""
    return FLOAT64 if dtype.kind in "biu" else dtype


def real_result(dtype: DType) -> DType:
    """The dtype of a length or a spread."""
    return real_dtype(float_result(dtype))


def sum_result(dtype: DType) -> DType:
    """Integers and bool are added up in 64 bits."""
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def kind_rank(dtype: DType) -> int:
    """From 0 for bool, by way of integers and floats, to 3 for complex, and 4 for text."""
    return _RANKS[DTYPES[dtype].kind]


def promote_types(dtypes: Sequence[DType]) -> DType:
    """bfloat16, which NumPy lacks, is promoted as float16 is. The two together give float32."""
    if any(map(is_text, dtypes)) and not all(map(is_text, dtypes)):
        raise text_mismatch(next(dtype for dtype in dtypes if not is_text(dtype)))
    if BFLOAT16 not in dtypes:
        return dtypes[0] if len(set(dtypes)) == 1 else np.result_type(*set(dtypes))
    stand_in = FLOAT32 if FLOAT16 in dtypes else FLOAT16
    promoted = promote_types([stand_in if dtype == BFLOAT16 else dtype for dtype in dtypes])
    return BFLOAT16 if promoted == FLOAT16 else promoted


@functools.lru_cache(4096)
def common_dtype(operands: frozenset[OperandType]) -> DType:
    """NumPy 2's promotion: weak numbers take the others' dtype, unless that is of a lower kind."""
    typed = [each for each in operands if not isinstance(each, Weak)]
    weak = [each for each in operands if isinstance(each, Weak)]
    weak = [each for each in weak if not each.is_empty] or ([] if typed else weak)
    if not weak:
        return promote_types(typed)
    # Beside uint64, whole numbers stay whole: float64 would round them.
    suggested = max(map(dtype_of, weak), key=lambda dtype: (kind_rank(dtype), dtype == UINT64))
    if not typed:
        return suggested
    dtype = promote_types(typed)
    if kind_rank(suggested) <= kind_rank(dtype):
        return dtype
    return promote_types([dtype, COMPLEX64]) if is_float(dtype) else suggested


def needs_65_bits(dtypes: Iterable[DType]) -> bool:
    """Whether uint64 meets a signed integer. Their common dtype, float64, would round both."""
    found = set(dtypes)
    return UINT64 in found and any(dtype.kind == "i" for dtype in found)


def suggested_dtype(dtypes: Sequence[DType], default: DType) -> DType:
    """What several tensors of weak numbers suggest together."""
    unusual = [dtype for dtype in dtypes if dtype not in _SUGGESTION_ORDER]
    return unusual[0] if unusual else max(dtypes, key=_SUGGESTION_ORDER.index, default=default)


@functools.cache
def candidates(role: Untyped, typed: DType, suggested: DType) -> tuple[DType, ...]:
    """The dtypes in which a tensor of dtype `typed` may meet weak numbers.

    The op runs in the first that does not damage those, or else in the last.
    """
    if role is Untyped.ELEMENT or BOOL in (typed, suggested):
        return (typed,)
    choices: list[DType]
    if is_complex(typed) or is_complex(suggested):
        choices = [complex_dtype(typed), COMPLEX128]
    elif is_float(typed):
        # No integer is too large or too small for float32.
        wide = [FLOAT32, FLOAT64] if suggested == FLOAT64 else [FLOAT32]
        wide = [FLOAT64] if typed == FLOAT64 else wide
        # Rounding a number to a half first would round the result twice.
        choices = [typed, *wide] if role is Untyped.COMPARAND else wide
    elif role is Untyped.FLOAT_OPERAND:
        choices = [FLOAT64]
    elif role is Untyped.COMPARAND:
        choices = [typed, UINT64 if typed == UINT64 else INT64, FLOAT64]
    else:
        choices = [typed, FLOAT64] if suggested == FLOAT64 else [typed]
    return tuple(dict.fromkeys(choices))


def narrowed_to(typed: DType, widened: DType) -> DType | None:
    """The dtype to which results are rounded, if an op ran in a wider one for weak numbers."""
    if is_complex(widened):
        return complex_dtype(typed)
    return typed if is_float(typed) else None


def may_widen(role: Untyped, dtype: DType) -> bool:
    """Whether a program's op, promoted to `dtype`, chooses among `candidates` for weak numbers."""
    if dtype == BOOL or is_complex(dtype) or role is Untyped.ELEMENT:
        return False
    return is_float(dtype) or role in (Untyped.FLOAT_OPERAND, Untyped.COMPARAND)
