"""Binary search for generated code. It never branches on the data, which would go at random.

For many needles, a guide cuts the haystack's range into equal cells. A needle's cell takes one
product to find, and only as many elements as the fullest cell has are then left to search.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, INT64
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import larger, smaller, unpredictably

Side: TypeAlias = Literal["left", "right"]

# Each step of a search waits for a load, so this many searches run side by side.
_AT_ONCE = 8
_FEWEST_GUIDED, _LONGEST_GUIDED = 1 << 13, 1 << 17
# For each element of the haystack. Making a guide takes as long as looking up a few needles each.
_CELLS, _NEEDLES, _GUIDE_BYTES = 4, 4, 128


class Guide(NamedTuple):
    # For each cell, where its search starts.
    starts: Array
    # The start of the first cell, the cells to a unit, and the length of every search.
    scaling: Array


def _pays(length: int, needles: int) -> bool:
    return needles >= max(_FEWEST_GUIDED, _NEEDLES * length) and length <= _LONGEST_GUIDED


def guide_bytes(length: int, needles: int) -> int:
    return _GUIDE_BYTES * length * _pays(length, needles)


def guide_for(haystack: Array, needles: int) -> Guide:
    """For a sorted haystack with no NaN. Where more would not pay, it has one cell."""
    length = len(haystack)
    values = haystack.astype(FLOAT64) if _pays(length, needles) else np.zeros(0)
    finite, count = values[np.isfinite(values)], _CELLS * length
    span = float(finite[-1]) - float(finite[0]) if len(finite) else 0
    if not (span and 0 < count / span < math.inf):
        return Guide(np.zeros(1, np.int32), np.array([0.0, 0.0, length]))
    # Rounded just as in `look_up`, so a needle's cell follows that of every lesser element.
    cells = ((values - finite[0]) * (count / span)).clip(0, count - 1).astype(INT64)
    sizes = np.bincount(cells, minlength=count)
    starts = np.minimum(sizes.cumsum() - sizes, length - sizes.max())
    return Guide(starts.astype(np.int32), np.array([finite[0], count / span, sizes.max()]))


def count_before(
    haystack: Buffer,
    needles: Sequence[Elements],
    side: Side,
    firsts: Sequence[Elements | int] = (0,),
) -> list[Elements]:
    """As NumPy's `searchsorted`. The haystack is contiguous, is not empty and has no NaN.

    Each needle's search begins at one of `firsts`, and is of as many elements as the shape says.
    """
    code, size = haystack.code, haystack.dtype.itemsize

    def passes(needle: Elements, place: Elements) -> Elements:
        element = haystack._replace(start=place).load()
        return ~(needle <= element if side == "left" else needle < element)

    places = [Variable(haystack.dense().at(first).start) for first in firsts]
    length = Variable(haystack.shape[0])
    with code.repeat(while_=lambda: length.value > 1):
        half = length.value >> 1
        for needle, place in zip(needles, places, strict=True):
            middle = code.pointer(code.advance(place.value, half, size))
            place.value = unpredictably(passes(needle, middle), middle, place.value)
        length.value -= half
    start, shift = haystack.start.convert(INT64), size.bit_length() - 1
    return [
        (place.value.convert(INT64) - start >> shift) + passes(needle, place.value).convert(INT64)
        for needle, place in zip(needles, places, strict=True)
    ]


def look_up(
    code: Assembler, haystack: Buffer, guide: Sequence[Buffer], needles: Buffer, side: Side
) -> Iterator[tuple[Elements, Elements, Elements]]:
    """A loop in the code, over each needle's position, value and count. The last may come twice."""
    starts, scaling = (each.dense() for each in guide)
    origin, scale, length = (scaling.load(number) for number in range(3))
    last_cell = (starts.shape[0] - 1).convert(FLOAT64)
    searched = haystack._replace(shape=(length.convert(INT64),))

    def start_for(needle: Elements) -> Elements:
        # NaN goes to the last cell.
        cell = larger(smaller((needle.convert(FLOAT64) - origin) * scale, last_cell), 0)
        return starts.load(cell.convert(INT64), dtype=INT64)

    for first in code.range(0, needles.shape[0], _AT_ONCE):
        positions = [smaller(first + offset, needles.shape[0] - 1) for offset in range(_AT_ONCE)]
        values = [needles.load(each, dtype=haystack.dtype) for each in positions]
        counts = count_before(searched, values, side, [*map(start_for, values)])
        yield from zip(positions, values, counts, strict=True)
