"""The shape rules that many ops share."""

from collections.abc import Sequence
from typing import Any

from tensorwire.core.shapes import Shape, TensorSpec, resolve_axes
from tensorwire.errors import TensorwireError, operand


def shape_mismatch(detail: str, pointer: str, **context: Any) -> TensorwireError:
    return TensorwireError("SHAPE_MISMATCH", detail, pointer, context)


def _keepdims_advice(a: Shape, b: Shape) -> str:
    """For where one shape is the other without some of its axes, as a reduction's result is."""
    shorter, longer = sorted((a, b), key=len)
    lengths = iter(longer)
    if len(shorter) == len(longer) or not all(length in lengths for length in shorter):
        return ""
    return f" If {list(shorter)} is a reduction's result, give that reduction keepdims=True."


def broadcast(
    op: str, a: Shape, b: Shape, what: str = "shapes", names: tuple[str, str] = ("a", "b")
) -> Shape:
    if a == b or not b:
        return a
    if not a:
        return b
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    for axis, (left, right) in enumerate(pairs):
        if left != right and 1 not in (left, right):
            detail = (
                f"{op}: {' and '.join(map(operand, names))} have the {what} {list(a)} and "
                f"{list(b)}. Aligned from the right, each pair must be equal or hold a 1, but "
                f"axis {axis} has {left} and {right}.{_keepdims_advice(a, b)}"
            )
            raise shape_mismatch(detail, f"/{names[1]}", axis=axis, expected=left, got=right)
    return tuple(right if left == 1 else left for left, right in pairs)


def axes_or_all(axes: Sequence[int] | None, rank: int) -> Shape:
    if axes is not None and not axes:
        detail = "axes is empty, on which libraries disagree; name some, or leave it out for all."
        raise TensorwireError("INVALID_AXIS", detail, "/axes")
    return resolve_axes(axes or range(rank), rank, "/axes")


def check_matrices(op: str, x: Shape) -> None:
    if len(x) < 2:
        detail = f"{op} needs matrices, [..., m, n], but {operand('x')} has shape {list(x)}."
        raise shape_mismatch(detail, "/x", got=list(x))


def both_shapes(op: str, a: TensorSpec, b: TensorSpec) -> str:
    """How a refusal of the inputs `a` and `b` begins."""
    return f"{op}: {operand('a')} has shape {list(a.shape)} and {operand('b')} has {list(b.shape)}"
