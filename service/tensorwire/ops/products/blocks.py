"""Contractions, and the blocks into which a large one is cut."""

from tensorwire.core.overflow import overflow_at
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Input, Pattern, Primitive


class Contraction(Primitive):
    pattern = Pattern.CONTRACTION

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        raise NotImplementedError

    def overflow_in(self, result: TensorSpec, index: list[int]) -> TensorwireError:
        """The refusal of an element of the whole result."""
        return overflow_at(index, result.dtype)


class ContractionBlock(Primitive):
    """A block of the contraction of the `wholes`. It sums in the order that the whole would."""

    inputs = tuple(
        Input(name, "A part of a factor.", own_dtype=True, strided=True) for name in "ab"
    )

    op: Primitive
    wholes: tuple[TensorSpec, ...]

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        assert isinstance(self.op, Contraction)
        return self.op.infer(a, b)

    def __repr__(self) -> str:
        return repr(self.op)

    def overflow_in_whole(self, index: list[int]) -> TensorwireError:
        assert isinstance(self.op, Contraction)
        return self.op.overflow_in(self.op.infer(*self.wholes), index)
