"""Binary search for generated code. It never branches on the data, which would go at random."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.codegen.assembler import POINTER, Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import smaller

Side: TypeAlias = Literal["left", "right"]

# Each step of a search waits for a load, so this many searches run side by side.
_AT_ONCE = 8


def count_before(haystack: Buffer, needles: Sequence[Elements], side: Side) -> list[Elements]:
    """As NumPy's `searchsorted`. The haystack is contiguous, is not empty and has no NaN."""
    code, size = haystack.code, haystack.dtype.itemsize

    def passes(needle: Elements, place: Elements) -> Elements:
        element = haystack._replace(start=place).load()
        return ~(needle <= element if side == "left" else needle < element)

    places, length = [Variable(haystack.start) for _ in needles], Variable(haystack.shape[0])
    with code.repeat(while_=lambda: length.value > 1):
        half = length.value >> 1
        for needle, place in zip(needles, places, strict=True):
            middle = code.pointer(code.advance(place.value, half, size))
            choices = ", ".join(map(code.typed, (passes(needle, middle), middle, place.value)))
            place.value = code.value(f"select {choices}, !unpredictable !{{}}", POINTER)
        length.value -= half
    start, shift = haystack.start.convert(INT64), size.bit_length() - 1
    return [
        (place.value.convert(INT64) - start >> shift) + passes(needle, place.value).convert(INT64)
        for needle, place in zip(needles, places, strict=True)
    ]


def look_up(
    code: Assembler, haystack: Buffer, needles: Buffer, side: Side
) -> Iterator[tuple[Elements, Elements, Elements]]:
    """A loop in the code, over each needle's position, value and count. The last may come twice."""
    for first in code.range(0, needles.shape[0], _AT_ONCE):
        positions = [smaller(first + offset, needles.shape[0] - 1) for offset in range(_AT_ONCE)]
        values = [needles.load(each, dtype=haystack.dtype) for each in positions]
        yield from zip(positions, values, count_before(haystack, values, side), strict=True)
