"""Arithmetic on dense `complex128` arrays, and comparisons of their magnitudes."""

import functools
import operator
from typing import Any

from tensorwire.core.dtypes import BOOL, FLOAT64
from tensorwire.cpu.codegen.values import Elements, is_finite
from tensorwire.cpu.loops.code import Held, LoopCode, Strided, any_of
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.cpu.loops.tasks import Task
from tensorwire.ir.memory import CompareMagnitude, ComplexArithmetic

Parts = tuple[Elements, Elements]

_LANES = 8
# In additions, for each element.
_COST = 4
_PREFETCH_BYTES = 2048
# A square this close to the limit's, relatively, could be rounded to either side of it.
_TOO_CLOSE = 1e-12
# The square of a limit between these is a normal number.
_LEAST_LIMIT, _GREATEST_LIMIT = 1e-140, 1e140


def _size_if_dense(code: Shortcut, z: Strided) -> Elements:
    size = code.size_of(z.shape)
    code.decline_if(code.has_gaps(z) | (size < 1))
    return size


def _load(code: LoopCode, z: Strided, position: Elements) -> Parts:
    count = 2 * code.lanes
    with code.with_lanes(count):
        both = code.load(code.advance(z.start, position, z.dtype.itemsize), FLOAT64)

    def every_other(first: int) -> Elements:
        part = code.shuffle(code.type_of(FLOAT64, count), str(both), range(first, count, 2))
        return Elements(code, FLOAT64, part, code.lanes)

    return every_other(0), every_other(1)


def _combined(code: LoopCode, operation: str, a: Parts, b: Parts) -> Parts:
    if operation in ("add", "subtract"):
        combine = operator.add if operation == "add" else operator.sub
        return combine(a[0], b[0]), combine(a[1], b[1])
    real = code.intrinsic("fma", a[0], b[0], -(a[1] * b[1]))
    return real, code.intrinsic("fma", a[0], b[1], a[1] * b[0])


@SHORTCUTS.register(ComplexArithmetic)
def _arithmetic(
    code: Shortcut, op: ComplexArithmetic, z: Strided, *others: Held
) -> tuple[Held, Elements]:
    size, other = _size_if_dense(code, z), others[0]
    if isinstance(other, Strided):
        differ = [~a.equals(b) for a, b in zip(z.shape, other.shape, strict=True)]
        code.decline_if(any_of([code.has_gaps(other), *differ]))

    def write(code: Task, out: Strided, z: Strided, *others: Any) -> None:
        for position in code.range(code.first, code.stop):
            a = b = _load(code, z, position)
            if op.operation != "square":
                b = _load(code, others[0], position) if isinstance(other, Strided) else others
            real, imaginary = _combined(code, op.operation, a, b)
            # The kernel mends overflows, and decides the bits of a NaN.
            code.decline_if(~is_finite(real + imaginary))
            code.store(at := code.advance(out.start, position, z.dtype.itemsize), real)
            code.store(code.advance(at, FLOAT64.itemsize), imaginary)

    out = code.allocate(z.dtype, z.shape)
    code.in_tasks(size, size * _COST, [out, z, *others], write)
    return out, size


def _compare(is_greater: bool, code: Task, out: Strided, z: Strided, limit: Elements) -> None:
    """By squares, which needs neither a division nor a root."""
    low, high = limit * limit * (1 - _TOO_CLOSE), limit * limit * (1 + _TOO_CLOSE)

    def compare(position: Elements, low: Elements, high: Elements) -> None:
        real, imaginary = _load(code, z, position)
        square = real * real + imaginary * imaginary
        is_below, is_above = square < low, square > high
        code.decline_if(code.any_lane(~(is_below | is_above)))
        code.store(code.advance(out.start, position), is_above if is_greater else is_below)

    in_vectors, size = code.first + ((code.stop - code.first) & -_LANES), z.dtype.itemsize
    for position in code.range(code.first, in_vectors, _LANES):
        code.prefetch(code.advance(z.start, position, size), _LANES * size, _PREFETCH_BYTES)
        with code.with_lanes(_LANES):
            compare(position, code.spread(low, FLOAT64), code.spread(high, FLOAT64))
    for position in code.range(in_vectors, code.stop):
        compare(position, low, high)


@SHORTCUTS.register(CompareMagnitude)
def _compare_magnitude(
    code: Shortcut, op: CompareMagnitude, z: Strided, limit: Elements
) -> tuple[Held, Elements]:
    size, limit = _size_if_dense(code, z), limit.convert(FLOAT64)
    code.decline_if(~((limit > _LEAST_LIMIT) & (limit < _GREATEST_LIMIT)))
    out = code.allocate(BOOL, z.shape)
    code.in_tasks(size, size * _COST, [out, z, limit], functools.partial(_compare, op.is_greater))
    return out, size
