"""Arithmetic on dense `complex128` arrays, and comparisons of their magnitudes."""

import functools
import itertools
from collections.abc import Sequence

from tensorwire.core.dtypes import BOOL, COMPLEX128, FLOAT64
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.elementwise.complex_formulas import FORMULAS, fill_span
from tensorwire.cpu.loops.code import Held, LoopCode, Strided, any_of
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.cpu.loops.tasks import Task
from tensorwire.cpu.parallel.spans import Span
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


def _as_vector(code: LoopCode, words: Sequence[Held]) -> Buffer:
    """A dense array's elements, or the one or two parts of a number."""
    if isinstance(first := words[0], Strided):
        return Buffer(first.start, first.dtype, (code.size_of(first.shape),), first.strides[-1:])
    number = scratch(code, FLOAT64, 1, len(words)).at(0)
    for position, part in enumerate(words):
        assert isinstance(part, Elements)
        number.store(part.convert(FLOAT64), position)
    return number._replace(dtype=COMPLEX128 if len(words) > 1 else FLOAT64)


@SHORTCUTS.register(ComplexArithmetic)
def _arithmetic(code: Shortcut, op: ComplexArithmetic, *given: Held) -> tuple[Held, Elements]:
    z, *others = (each for each in given if isinstance(each, Strided))
    size = _size_if_dense(code, z)
    for other in others:
        differ = [~a.equals(b) for a, b in zip(z.shape, other.shape, strict=True)]
        code.decline_if(any_of([code.has_gaps(other), *differ]))

    def write(code: Task, out: Strided, *given: Held) -> None:
        parts = iter(given)
        operands = [[*itertools.islice(parts, count)] for count in op.part_counts]
        target, inputs = _as_vector(code, [out]), [_as_vector(code, each) for each in operands]
        are_single = [not isinstance(each[0], Strided) for each in operands]
        span = Span(code.first, code.stop)
        # The kernel mends overflows, and decides the bits of a NaN.
        code.decline_if(fill_span(span, target, inputs, op.operation, are_single))

    out = code.allocate(FLOAT64 if op.operation == "abs" else COMPLEX128, z.shape)
    code.in_tasks(size, size * FORMULAS[op.operation].cost, [out, *given], write)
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
