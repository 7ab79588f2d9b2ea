"""Elementwise ops that choose, or are, a special form of a row in the table."""

from collections.abc import Sequence

from tensorwire.core.dtypes import BOOL, INT64, UINT64, is_complex, is_float
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.elementwise import floats, integers
from tensorwire.cpu.kernels.elementwise.casts import round_to, widen
from tensorwire.ir import tracer
from tensorwire.ir.op import Input
from tensorwire.ops.chains import Fusable
from tensorwire.ops.elementwise.rows import Elementwise, attributes_of
from tensorwire.ops.elementwise.table import COMPARISONS, POWER
from tensorwire.ops.rules import broadcast

_POWER = attributes_of(POWER)


class _AnyPower(Elementwise):
    row = POWER
    inputs = _POWER["inputs"]

    @classmethod
    def label(cls) -> str:
        return "pow"


class _FixedPower(Fusable):
    """By multiplying, or by a square root as NumPy does for 0.5."""

    inputs = _POWER["inputs"][:1]

    exponent: float

    def infer(self, x: TensorSpec) -> TensorSpec:
        return x

    def record(self, specs: Sequence[TensorSpec], x: Elements) -> Elements:
        dtype = specs[0].dtype
        if is_float(dtype):
            return round_to(floats.FIXED_POWERS[self.exponent](widen(x, dtype)), dtype)
        return integers.multiply(x, x)


class Pow(tracer.Composite):
    __doc__ = POWER.manual

    name = "pow"
    inputs, example = _POWER["inputs"], _POWER["example"]
    untyped, errors = _POWER["untyped"], _POWER["errors"]

    def trace(self, graph: tracer.Tracer, a: tracer.Value, b: tracer.Value) -> tracer.Value:
        if b.node.constant is not None and not b.shape and not is_complex(b.dtype):
            exponent = float(b.node.constant)
            if exponent in (floats.FIXED_POWERS if is_float(a.dtype) else (2,)):
                return graph.apply(_FixedPower(exponent=exponent), a)
        return graph.apply(_AnyPower(), a, b)


class CompareAcrossSigns(Fusable):
    """Compare an int64 with a uint64, in either order, exactly. No dtype holds both."""

    inputs = tuple(
        Input(name, "An operand.", (INT64, UINT64), own_dtype=True, strided=True) for name in "ab"
    )

    # The name of a comparison op, such as `less`.
    comparison: str

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        return TensorSpec(BOOL, broadcast(self.comparison, a.shape, b.shape))

    def record(self, specs: Sequence[TensorSpec], a: Elements, b: Elements) -> Elements:
        compare = COMPARISONS[self.comparison].integers
        assert compare
        return compare(a, b) if a.dtype == b.dtype else compare(*integers.order_across_signs(a, b))
