"""The refusal of a result that does not fit its dtype."""

from tensorwire.core.arrays import Array, window
from tensorwire.core.dtypes import COMPLEX128, DTYPE_NAMES, FLOAT64, INT64, UINT64, DType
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


def overflow_advice(dtype: DType) -> str:
    """There is nothing wider than 64 bits to offer."""
    if dtype in (FLOAT64, COMPLEX128):
        return "scale the numbers down"
    return "use a float dtype" if dtype in (INT64, UINT64) else "use a wider dtype"


def overflow_at(index: list[int], dtype: DType) -> TensorwireError:
    place = f" at {index}" if index else ""
    detail = f"The result{place} does not fit {DTYPE_NAMES[dtype]}; {overflow_advice(dtype)}."
    return TensorwireError("NUMERIC_OVERFLOW", detail, None, {"index": index})
