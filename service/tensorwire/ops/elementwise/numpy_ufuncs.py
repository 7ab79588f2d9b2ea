"""The elementwise functions that programs seldom call, which NumPy's own loops compute."""

import numpy as np

from tensorwire.core.dtypes import parse_dtype
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Input, Primitive


class NumpyUfunc(Primitive):
    inputs = (Input("tensors", "In the dtypes of one of its loops.", own_dtype=True, strided=True),)
    may_fail = False

    ufunc: str
    result_dtypes: tuple[str, ...]

    def infer(self, *operands: TensorSpec) -> tuple[TensorSpec, ...]:
        shapes = [each.shape for each in operands]
        try:
            shape = np.broadcast_shapes(*shapes)
        except ValueError:
            detail = f"{self.ufunc}: the shapes {[*map(list, shapes)]} do not broadcast."
            raise TensorwireError("SHAPE_MISMATCH", detail) from None
        return tuple(TensorSpec(parse_dtype(name), shape) for name in self.result_dtypes)
