"""The comparison of integers that no one dtype holds."""

from tensorwire.core.dtypes import BOOL, INT64, UINT64
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Fusable, Input
from tensorwire.ops.shape_rules import broadcast


class CompareAcrossSigns(Fusable):
    """Compare an int64 with a uint64, in either order, exactly. No dtype holds both."""

    inputs = tuple(
        Input(name, "An operand.", (INT64, UINT64), own_dtype=True, strided=True) for name in "ab"
    )

    # The name of a comparison op, such as `less`.
    comparison: str

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        return TensorSpec(BOOL, broadcast(self.comparison, a.shape, b.shape))
