"""Small steps that many composite ops take."""

from tensorwire.graph.tracer import Tracer, Value
from tensorwire.ops.views import Reshape, Slice


def reshaped(tracer: Tracer, x: Value, *shape: int) -> Value:
    return x if x.shape == shape else tracer.apply(Reshape(shape=list(shape)), x)


def leading(tracer: Tracer, x: Value, count: int) -> Value:
    """The first `count` positions of axis 0."""
    return tracer.apply(Slice(starts=[0], stops=[count]), x)


def length_from(tracer: Tracer, count: Value, given: Value, assumed: int) -> int:
    """A length that follows from `given`, which a plan knows too if `given` came with its data."""
    at_hand = tracer.has_data(given) or given.node.constant is not None
    return int(tracer.read(count)) if at_hand else tracer.length(count, assumed)
