"""The formula of SciPy's special functions."""

from collections.abc import Sequence

from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.elementwise import special
from tensorwire.cpu.lowering.formulas import FORMULAS
from tensorwire.ops.elementwise.special import FUNCTIONS, IN_FLOAT32, Special


@FORMULAS.register(Special)
def _special(op: Special, specs: Sequence[TensorSpec], *values: Elements) -> Elements:
    dtype, operands = specs[0].dtype, [each.convert(FLOAT64) for each in values]
    if dtype == FLOAT32 and op.function in IN_FLOAT32:
        slot = special.link(len(FUNCTIONS) + IN_FLOAT32.index(op.function), op.function, dtype, 1)
        return special.special_of_float32(*operands, slot).convert(dtype)
    slot = special.link([*FUNCTIONS].index(op.function), op.function, FLOAT64, len(values))
    call = special.special_of_one if len(values) == 1 else special.special_of_two
    return call(*operands, slot).convert(dtype)
