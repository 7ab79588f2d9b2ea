"""Unsigned arithmetic that wraps, as hashes need."""

from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Fusable, Input

# The ops that wrap as NumPy's do, once their check is dropped.
WRAPPING = ("add", "subtract", "multiply", "negative", "square")


class Wrapping(Fusable):
    """An elementwise op or a cast, whose result is taken modulo its dtype's range."""

    inputs = (Input("tensors", "The op's own.", own_dtype=True, strided=True),)

    op: Fusable

    def infer(self, *specs: TensorSpec) -> TensorSpec:
        return self.op.infer(*specs)
