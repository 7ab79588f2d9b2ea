"""Small steps that many composite ops take."""

from typing import Any

from tensorwire.core.dtypes import is_complex
from tensorwire.ir.op import OPS
from tensorwire.ir.tracer import Tracer, Value
from tensorwire.ops.shapes.views import Reshape, Slice


def reshaped(tracer: Tracer, x: Value, *shape: int) -> Value:
    return x if x.shape == shape else tracer.apply(Reshape(shape=list(shape)), x)


def leading(tracer: Tracer, x: Value, count: int) -> Value:
    """The first `count` positions of axis 0."""
    return tracer.apply(Slice(starts=[0], stops=[count]), x)


def length_from(tracer: Tracer, count: Value, given: Value, assumed: int) -> int:
    """A length that follows from `given`, which a plan knows too if `given` came with its data."""
    at_hand = tracer.has_data(given) or given.node.constant is not None
    return int(tracer.read(count)) if at_hand else tracer.length(count, assumed)


def apply_named(tracer: Tracer, name: str, *values: Value, **parameters: Any) -> Value:
    """For the ops that are rows of a table, and so have no class to import."""
    return tracer.apply(OPS[name](**parameters), *values)


def conjugate(tracer: Tracer, x: Value) -> Value:
    return apply_named(tracer, "conj", x) if is_complex(x.dtype) else x
