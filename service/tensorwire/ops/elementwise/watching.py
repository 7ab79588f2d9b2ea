"""A check that stands in for the processor's floating-point flags, which kernels do not set."""

from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Fusable, Input


class Watch(Fusable):
    """Takes a function's result and its operands, and gives the result.

    It fails wherever NumPy may have flagged an error, and in some other places.
    """

    inputs = (Input("tensors", "Floats of one dtype.", own_dtype=True, strided=True),)

    # An infinity is no error if an operand is infinite too.
    passes_infinity: bool
    underflows: bool

    def infer(self, *specs: TensorSpec) -> TensorSpec:
        return specs[0]
