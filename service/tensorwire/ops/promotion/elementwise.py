"""What a program's elementwise function does with operands of any mix of dtypes."""

import functools
from typing import NamedTuple

from tensorwire.core.dtypes import BOOL, INT8, INT64, UINT64, DType
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import OPS, Op
from tensorwire.ops.elementwise.across_signs import CompareAcrossSigns
from tensorwire.ops.elementwise.power import AnyPower
from tensorwire.ops.elementwise.table import COMPARISONS, ELEMENTWISE, LOGICAL
from tensorwire.ops.promotion import rules
from tensorwire.ops.promotion.rules import OperandType, Weak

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


class Resolution(NamedTuple):
    # None where the result is the operand itself. For `pow`, see `power.power_by`.
    op: Op | None
    # To which each operand is converted before the op runs.
    dtypes: tuple[DType, ...]
    # If the op gives a wider float than this, `Narrow` follows. None if it refuses the dtypes.
    result: DType | None
    # Whether the values of weak operands have a say. If `dtypes` would damage one, the op runs in
    # the first of `wider` that does not, or else in the last.
    adapts: bool = False
    wider: tuple[DType, ...] = ()


@functools.lru_cache(4096, typed=True)
def resolve(name: str, *operands: OperandType) -> Resolution:
    """A Python number is given as `rules.WEAK_TYPES[type(number)]`."""
    dtypes = [rules.dtype_of(each) for each in operands]
    if name in COMPARISONS and rules.needs_65_bits(dtypes):
        wide = tuple(UINT64 if dtype == UINT64 else INT64 for dtype in dtypes)
        return Resolution(CompareAcrossSigns(comparison=name), wide, BOOL)
    dtype = BOOL if name in LOGICAL else rules.common_dtype(frozenset(operands))
    if dtype == BOOL:
        if name in _KEEP_BOOLEANS:
            return Resolution(None, (BOOL,), BOOL)
        if name in _REFUSE_BOOLEANS:
            detail = f"NumPy has no {name} for bool; use ^ or ~, or convert with .astype(int)."
            raise TensorwireError("UNSUPPORTED_DTYPE", detail)
        name = _ON_BOOLEANS.get(name, name)
    row = (AnyPower if name == AnyPower.label() else ELEMENTWISE[name]).row
    weak = [each for each in operands if isinstance(each, Weak)]
    has_numbers = any(each.dtype != BOOL for each in weak)
    adapts = has_numbers and len(weak) < len(operands) and rules.may_widen(row.untyped, dtype)
    if dtype == BOOL and BOOL not in row.dtypes:
        dtype = INT8
    choices: tuple[DType, ...] = (dtype,)
    if adapts:
        having_a_say = [each.dtype for each in weak if not each.is_empty]
        choices = rules.candidates(row.untyped, dtype, rules.suggested_dtype(having_a_say, dtype))
    result = row.gives(dtype) if dtype in row.dtypes else None
    return Resolution(OPS[name](), choices[:1] * len(operands), result, adapts, choices[1:])
