"""The step behind a program's `decode_image`."""

from tensorwire.core.dtypes import UINT8, UINT16
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.ir.op import Input, Primitive
from tensorwire.request.images import Mode


class DecodeImage(Primitive):
    """All but `mode` comes from the header of the very file that it is given."""

    inputs = (Input("raw", "The file's bytes.", (UINT8,)),)

    mode: Mode
    shape: Shape
    is_deep: bool
    scratch_bytes: int
    work: int

    def infer(self, raw: TensorSpec) -> TensorSpec:
        return TensorSpec(UINT16 if self.is_deep else UINT8, self.shape)
