"""The trace and the powers of a matrix."""

import math

from pydantic import Field

from tensorwire.core.dtypes import COMPLEXES, NUMBERS, widest_of_kind
from tensorwire.cpu.kernels.linalg.chains import Link
from tensorwire.cpu.kernels.linalg.products import Sizes
from tensorwire.ir.op import Input
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import apply_named
from tensorwire.ops.creation.ranges import Eye
from tensorwire.ops.elementwise.basic import Cast
from tensorwire.ops.linalg.inverse import Inverse, OnSingular, square_side
from tensorwire.ops.products.contraction import ChainProduct
from tensorwire.ops.rules import check_matrices, example_tensor, float_result
from tensorwire.ops.shapes.views import Diagonal, Expand
from tensorwire.request.validation import Int

_MATRIX = example_tensor("float32", [2, 2], [1, 2, 3, 4])


class Trace(Composite):
    """Add up a diagonal of a matrix, or of each matrix of a batch.

    Dtypes and overflow are as in `sum`.
    """

    name = "trace"
    inputs = (Input("x", "Matrices, of shape `[..., m, n]`."),)
    example = {"x": _MATRIX}
    errors = ("SHAPE_MISMATCH", "NUMERIC_OVERFLOW")

    offset: Int = Field(0, description="How far above the main diagonal; below it if negative.")

    def trace(self, tracer: Tracer, x: Value) -> Value:
        check_matrices(self.name, x.shape)
        return apply_named(tracer, "sum", tracer.apply(Diagonal(offset=self.offset), x), axes=[-1])


def _squarings(exponent: int, x: Value) -> tuple[Link, ...]:
    """For each bit after the exponent's first: square, and multiply by `x` if the bit is set."""
    side, axes = x.shape[-1], tuple(range(len(x.shape)))
    sizes = Sizes(math.prod(x.shape[:-2]), side, side, side)
    links: list[Link] = []
    for bit in f"{exponent:b}"[1:]:
        links.append(Link(len(links), len(links), axes, axes, sizes, x.shape))
        if bit == "1":
            links.append(Link(len(links), 0, axes, axes, sizes, x.shape))
    return tuple(links)


def _bits_that_prove_overflow(exponent: int, side: int) -> int:
    """By Schur's form, a power this large, and all later, has an eigenvalue past `side * 2^64`."""
    return (side + 2) * (exponent.bit_length() + side.bit_length() + 64)


class MatrixPower(Composite):
    """Raise a matrix, or each matrix of a batch, to a whole power.

    Power 0 is the identity. A negative power starts from `inverse`, so integers give `float64`.
    Otherwise the dtype is kept, and integers are exact. Only the result has to fit the dtype.
    """

    name = "matrix_power"
    inputs = (Input("x", "Matrices, of shape `[..., m, m]`.", NUMBERS + COMPLEXES),)
    example = {"x": _MATRIX, "n": 3}
    errors = Inverse.errors

    n: Int = Field(description="The exponent; may be negative.")
    on_singular: OnSingular = Field("error", description="For a negative `n`: as in `inverse`.")

    def trace(self, tracer: Tracer, x: Value) -> Value:
        side, dtype, exponent = square_side(self.name, x.spec), x.dtype, abs(self.n)
        if self.n < 0:
            dtype = float_result(dtype)
            if exponent > 1:
                x = tracer.apply(Cast(dtype=widest_of_kind(dtype).name), x)
            x = tracer.apply(Inverse(on_singular=self.on_singular), x)
        if exponent == 1 or not x.spec.size:
            return tracer.apply(Cast(dtype=dtype.name), x)
        if not exponent:
            identity = tracer.apply(Eye(n_rows=side, dtype=dtype.name))
            return tracer.apply(Expand(shape=list(x.shape)), identity)
        power = ChainProduct(
            links=_squarings(exponent, x),
            order=tuple(range(len(x.shape))),
            shape=x.shape,
            dtype=dtype.name,
            most_bits=_bits_that_prove_overflow(exponent, side),
        )
        return tracer.apply(power, x)
