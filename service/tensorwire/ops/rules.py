"""The shape, dtype and cost rules that many ops share."""

from collections.abc import Callable
from typing import Any

from tensorwire.core.dtypes import FLOAT64, DType, is_complex, is_float
from tensorwire.core.job import TILE_ELEMENTS
from tensorwire.core.shapes import Shape, resolve_axes
from tensorwire.errors import TensorwireError, operand, quote
from tensorwire.ir.op import Kernel
from tensorwire.request.fields import invalid_request
from tensorwire.request.sources import label_of

# What NumPy's temporary arrays may take for each element of a tile.
_TEMPORARY_BYTES = 64


def float_result(dtype: DType) -> DType:
    """Floats and complex numbers keep their dtype; integers give float64."""
    return dtype if is_float(dtype) or is_complex(dtype) else FLOAT64


def shape_mismatch(detail: str, pointer: str, **context: Any) -> TensorwireError:
    return TensorwireError("SHAPE_MISMATCH", detail, pointer, context)


def broadcast(
    op: str, a: Shape, b: Shape, what: str = "shapes", names: tuple[str, str] = ("a", "b")
) -> Shape:
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    for axis, (left, right) in enumerate(pairs):
        if left != right and 1 not in (left, right):
            detail = (
                f"{op}: {' and '.join(map(operand, names))} have the {what} {list(a)} and "
                f"{list(b)}. Aligned from the right, each pair must be equal or hold a 1, but "
                f"axis {axis} has {left} and {right}."
            )
            raise shape_mismatch(detail, f"/{names[1]}", axis=axis, expected=left, got=right)
    return tuple(right if left == 1 else left for left, right in pairs)


def axes_or_all(axes: list[int] | None, rank: int) -> Shape:
    if axes == []:
        detail = "axes is empty, on which libraries disagree; name some, or leave it out for all."
        raise TensorwireError("INVALID_AXIS", detail, "/axes")
    return resolve_axes(axes or range(rank), rank, "/axes")


def check_at_least(least: int, value: float, pointer: str) -> None:
    if not value >= least:
        detail = f"{label_of(pointer)} is {quote(value)}; it must be {least} or more."
        raise invalid_request(detail, pointer)


def check_matrices(op: str, x: Shape) -> None:
    if len(x) < 2:
        detail = f"{op} needs matrices, [..., m, n], but {operand('x')} has shape {list(x)}."
        raise shape_mismatch(detail, "/x", got=list(x))


def tiled_kernel(fill: Callable[..., None], elements: int) -> Kernel:
    """For NumPy code that works through `elements` a tile at a time."""
    return Kernel(
        fill,
        task_bytes=_TEMPORARY_BYTES * min(elements, TILE_ELEMENTS),
        tasks=2 * elements // TILE_ELEMENTS + 1,
        work=8 * elements,
    )


def example_tensor(dtype: str, shape: list[int], data: list[Any]) -> dict[str, Any]:
    """The full form, which is the one that the published schema shows."""
    return {"dtype": dtype, "shape": shape, "data": data}
