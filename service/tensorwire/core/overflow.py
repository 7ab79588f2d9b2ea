"""The refusal of a result that does not fit its dtype."""

from tensorwire.core.arrays import Array, window
from tensorwire.core.dtypes import DTYPE_NAMES, DType
from tensorwire.core.shapes import Box, unravel
from tensorwire.errors import TensorwireError


def refuse_overflow(position: int | None, out: Array, box: Box = ()) -> None:
    """Raise for the element at row-major `position`, if there is one, within `out[box]`."""
    if position is not None:
        within = unravel(position, window(out, box).shape)
        index = [i + (part.start or 0) for i, part in zip(within, box, strict=False)] + within[
            len(box) :
        ]
        raise overflow_at(index, out.dtype)


def overflow_at(index: list[int], dtype: DType) -> TensorwireError:
    place = f" at {index}" if index else ""
    detail = f"The result{place} does not fit {DTYPE_NAMES[dtype]}; use a wider dtype."
    return TensorwireError("NUMERIC_OVERFLOW", detail, None, {"index": index})
