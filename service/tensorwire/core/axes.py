"""Maps from one tensor's axes to another's."""

from typing import TypeAlias

from tensorwire.core.shapes import Shape

# For each axis of a tensor, the other's axis that it is; None if it is none, or has length 1.
AxisMap: TypeAlias = tuple[int | None, ...]


def own_axes(shape: Shape) -> AxisMap:
    return tuple(axis if length > 1 else None for axis, length in enumerate(shape))


def aligned(shape: Shape, axes: AxisMap) -> AxisMap:
    """The axes of a tensor that is broadcast to one with the given `axes`."""
    last = axes[len(axes) - len(shape) :]
    return tuple(axis if length > 1 else None for axis, length in zip(last, shape, strict=True))


def result_axes(shape: Shape, reduced: Shape, result: Shape) -> AxisMap:
    """Which axis of an op's input each of its result's is, whether it drops reduced ones or not."""
    if len(result) == len(shape):
        return own_axes(result)
    return tuple(axis for number, axis in enumerate(own_axes(shape)) if number not in reduced)
