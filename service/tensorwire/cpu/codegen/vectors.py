"""Functions of an assembler's values, for kernels that are not chains."""

from collections.abc import Callable, Sequence

import numpy as np

from tensorwire.cpu.codegen import primitives
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.values import INT32, Elements, Operand, signed_twin, where

# Processors shuffle most freely within each group of this many bytes.
_GROUP_BYTES = 16


def larger(x: Elements, other: Operand) -> Elements:
    """`other` where either is NaN."""
    return where(x > other, x, other)


def smaller(x: Elements, other: Operand) -> Elements:
    """`other` where either is NaN."""
    return where(x < other, x, other)


def unpredictably(condition: Elements, chosen: Elements, other: Elements) -> Elements:
    """As `where` for single values, and the compiler makes no branch of it."""
    code: Assembler = condition.builder
    choices = ", ".join(map(code.typed, (condition, chosen, other)))
    return code.value(f"select {choices}, !unpredictable !{{}}", chosen.dtype, 1)


def multiply_add(x: Elements, factor: Elements, addend: Elements) -> Elements:
    """Rounded once on processors that have an instruction for it, and twice on others."""
    code: Assembler = x.builder
    return code.intrinsic("fmuladd", x, factor, addend)


def ceil_divide(count: Elements, step: int) -> Elements:
    """How many steps cover a count."""
    return primitives.quotient(count + (step - 1), step)


def round_down(count: Elements, power_of_two: int) -> Elements:
    return count & -power_of_two


def unit_scale(x: Elements) -> Elements:
    """The power of two that brings each lane's size into [1, 2); the largest for a subnormal."""
    info = np.finfo(x.dtype)
    exponent_field: int = (2**info.nexp - 1) << info.nmant
    bias: int = (info.maxexp - 1) << info.nmant
    exponent = x.view(signed_twin(x.dtype)) & exponent_field
    return (2 * bias - exponent).view(x.dtype)


def any_lane(mask: Elements) -> Elements:
    code: Assembler = mask.builder
    return code.any_lane(mask)


def shuffle(x: Elements, order: Sequence[int], second: Elements | None = None) -> Elements:
    """The lanes in `order`. Those of `second` are numbered on from those of `x`."""
    code: Assembler = x.builder
    picked = code.shuffle(code.type_of(x.dtype, x.lanes), x.handle, order, str(second or "poison"))
    return Elements(code, x.dtype, picked, len(order))


def splat(scalar: Elements, lanes: int) -> Elements:
    return shuffle(scalar, [0] * lanes)


def with_lane(x: Elements, lane: int, scalar: Elements) -> Elements:
    code: Assembler = x.builder
    inserted = f"insertelement {code.typed(x)}, {code.typed(scalar)}, i32 {lane}"
    return code.value(inserted, x.dtype, x.lanes)


def first_lanes(count: Elements, lanes: int) -> Elements:
    """A mask of the lanes whose numbers are less than `count`."""
    code: Assembler = count.builder
    return code.lane_numbers(INT32, lanes) < splat(smaller(count, lanes).convert(INT32), lanes)


def fold_lanes(x: Elements, combine: Callable[[Elements, Elements], Elements]) -> Elements:
    """Combines the lower half of the lanes with the upper, until one is left."""
    while half := x.lanes // 2:
        x = combine(shuffle(x, range(half)), shuffle(x, range(half, 2 * half)))
    return x


def transposed(rows: list[Elements]) -> list[Elements]:
    """The columns of a square: first within each group of lanes, and then the groups."""
    side = len(rows)
    per_group = min(side, _GROUP_BYTES // rows[0].dtype.itemsize)
    half = per_group // 2
    zips = [
        [
            group + offset + index + second
            for group in range(0, side, per_group)
            for index in range(half)
            for second in (0, side)
        ]
        for offset in (0, half)
    ]
    for _ in range(per_group.bit_length() - 1):
        rows = [
            shuffle(rows[first + index], order, rows[first + index + half])
            for first in range(0, side, per_group)
            for index in range(half)
            for order in zips
        ]
    unzips = [
        [
            group + index
            for group in range(offset, 2 * side, 2 * per_group)
            for index in range(per_group)
        ]
        for offset in (0, per_group)
    ]
    for _ in range((side // per_group).bit_length() - 1):
        rows = [
            shuffle(rows[first + index], order, rows[first + index + per_group])
            for order in unzips
            for first in range(0, side, 2 * per_group)
            for index in range(per_group)
        ]
    return rows
