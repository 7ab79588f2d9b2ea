"""Powers, of which the commonest have a formula of their own."""

from tensorwire.core.dtypes import DType, is_complex, is_float
from tensorwire.core.shapes import TensorSpec
from tensorwire.ir.op import Fusable
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.elementwise.rows import Elementwise, attributes_of
from tensorwire.ops.elementwise.table import POWER

_POWER = attributes_of(POWER)
FIXED_EXPONENTS = (-1, 0.5, 2, 3, 4)
# What NumPy's `**` takes for a complex array, by the exponent's Python type and value. They differ
# from `pow` at zeros and infinities.
COMPLEX_ARRAY_POWERS: dict[tuple[type, float], str] = {
    (int, -1): "reciprocal",
    (float, 0.5): "sqrt",
}


class AnyPower(Elementwise):
    row = POWER
    inputs = _POWER["inputs"]

    @classmethod
    def label(cls) -> str:
        return "pow"


class FixedPower(Fusable):
    """By multiplying, or by a square root as NumPy does for 0.5."""

    inputs = _POWER["inputs"][:1]

    exponent: float

    def infer(self, x: TensorSpec) -> TensorSpec:
        return x


def has_fixed_power(exponent: complex) -> bool:
    return exponent in FIXED_EXPONENTS


def power_by(exponent: float, dtype: DType) -> FixedPower | None:
    """The op for an exponent that a recipe spells out, if it has one. Its bits are its own."""
    is_fixed = exponent in (FIXED_EXPONENTS if is_float(dtype) else (2,))
    return FixedPower(exponent=exponent) if is_fixed else None


class Pow(Composite):
    __doc__ = POWER.manual

    name = "pow"
    inputs, example = _POWER["inputs"], _POWER["example"]
    untyped, errors = _POWER["untyped"], _POWER["errors"]

    def trace(self, tracer: Tracer, a: Value, b: Value) -> Value:
        exponent = None if b.shape or is_complex(b.dtype) else b.node.constant
        if exponent is not None and (fixed := power_by(float(exponent), a.dtype)):
            return tracer.apply(fixed, a)
        return tracer.apply(AnyPower(), a, b)
