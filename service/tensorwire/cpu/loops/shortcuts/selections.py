"""Reads and writes the rows that positions or a mask pick."""

from collections.abc import Iterator, Sequence

from tensorwire.core.dtypes import BOOL, INT64
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.values import UINT32, Elements, where
from tensorwire.cpu.loops.code import Held, LoopCode, Strided, any_of, wrapped
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.cpu.loops.tasks import Task
from tensorwire.ir.memory import CheckPositions, Put, Take

_LANES, _POSITION_LANES = 32, 16
# In additions, for an element that may well be in no near cache.
_GATHER_COST = 8


def _in_vectors(line: Strided) -> Elements:
    """How many of a mask's first elements can be read a vector at a time."""
    return where(line.strides[0].equals(1), line.shape[0] & -_LANES, 0)


def _bits(code: Shortcut, line: Strided, first: Elements) -> Elements:
    with code.with_lanes(_LANES):
        marks = code.load(code.advance(line.start, first), BOOL)
    return code.value(f"bitcast {code.typed(marks)} to i{_LANES}", UINT32).convert(INT64)


def _differ(first: Sequence[Elements], second: Sequence[Elements]) -> list[Elements]:
    return [~a.equals(b) for a, b in zip(first, second, strict=True)]


def _decline_unless_fits(code: Shortcut, x: Strided, mask: Strided) -> None:
    code.decline_if(any_of(_differ(mask.shape, x.shape[: len(mask.shape)])))


def _count_true(code: Shortcut, mask: Strided) -> Elements:
    count = Variable(code.integer(0))
    for index in code.each_index(mask.shape[:-1]):
        line = mask.at(*index)
        in_vectors = _in_vectors(line)
        for first in code.range(0, in_vectors, _LANES):
            count.value += code.intrinsic("ctpop", _bits(code, line, first))
        for position in code.range(in_vectors, line.shape[0]):
            count.value += line.load(position).convert(INT64)
    return count.value


def _each_true(code: Shortcut, mask: Strided) -> Iterator[tuple[Elements, ...]]:
    """A loop over the indices of the true elements. A vector of false ones takes one round."""
    for index in code.each_index(mask.shape[:-1]):
        line, first = mask.at(*index), Variable(code.integer(0))
        in_vectors = _in_vectors(line)
        with code.repeat(lambda: first.value < line.shape[0]):  # noqa: B023
            start, bits = first.value, Variable(line.load(first.value).convert(INT64))
            first.value = start + 1
            with code.if_(start < in_vectors):
                bits.value, first.value = _bits(code, line, start), start + _LANES
            with code.if_(bits.value > 0), code.repeat(lambda: bits.value > 0):  # noqa: B023
                lowest = code.intrinsic("cttz", bits.value, code.literal(False, BOOL))
                bits.value &= bits.value - 1
                yield *index, start + lowest


def _position(
    code: LoopCode, x: Strided, positions: Strided, index: Sequence[Elements]
) -> Elements:
    position, is_outside = wrapped(positions.load(*index).convert(INT64), x.shape[0])
    code.decline_if(is_outside)
    return position


def _decline_if_empty(code: Shortcut, *arrays: Strided) -> None:
    code.decline_if(any_of(length < 1 for array in arrays for length in array.shape))


@SHORTCUTS.register(CheckPositions)
def _check_positions(
    code: Shortcut, _: CheckPositions, x: Strided, picks: Strided
) -> tuple[None, Elements]:
    (length,), (count,) = x.shape, picks.shape
    in_vectors = where(code.has_gaps(picks), 0, count & -_POSITION_LANES)
    for first in code.range(0, in_vectors, _POSITION_LANES):
        start = picks.at(first).start
        with code.with_lanes(_POSITION_LANES):
            is_outside = wrapped(code.load(start, INT64), code.spread(length, INT64))[1]
        code.decline_if(code.any_lane(is_outside))
    for position in code.range(in_vectors, count):
        _position(code, x, picks, [position])
    return None, count


def _gather(code: Task, out: Strided, x: Strided, picks: Strided) -> None:
    out, picks = code.own_rows(out), code.own_rows(picks)
    for index in code.each_index(picks.shape):
        code.copy(out.at(*index), x.at(_position(code, x, picks, index)))


@SHORTCUTS.register(Take)
def _take(code: Shortcut, _: Take, x: Strided, picks: Strided) -> tuple[Held, Elements]:
    _decline_if_empty(code, x, picks)
    if picks.dtype != BOOL:
        out = code.allocate(x.dtype, picks.shape + x.shape[1:])
        size = code.size_of(out.shape)
        code.in_tasks(picks.shape[0], size * _GATHER_COST, [out, x, picks], _gather)
        return out, size
    _decline_unless_fits(code, x, picks)
    count, row = _count_true(code, picks), x.shape[len(picks.shape) :]
    out, filled = code.allocate(x.dtype, (count, *row)), Variable(code.integer(0))
    for index in _each_true(code, picks):
        code.copy(out.at(filled.value), x.at(*index))
        filled.value += 1
    return out, code.size_of(x.shape)


@SHORTCUTS.register(Put)
def _put(code: Shortcut, _: Put, x: Strided, picks: Strided, values: Held) -> tuple[None, Elements]:
    """`values` is a scalar, or has the picked rows' very shape and no memory in common."""
    _decline_if_empty(code, x, picks)
    is_mask = picks.dtype == BOOL
    row = x.shape[len(picks.shape) if is_mask else 1 :]
    picked: tuple[Elements, ...]
    if is_mask:
        _decline_unless_fits(code, x, picks)
        picked = (_count_true(code, picks),) if isinstance(values, Strided) else ()
    else:
        picked = picks.shape
        for index in code.each_index(picked):
            _position(code, x, picks, index)
    code.decline_if(picks.owner.equals(x.owner))
    if isinstance(values, Strided):
        faults = _differ(values.shape, picked + row)
        code.decline_if(any_of([values.owner.equals(x.owner), *faults]))

    def write(target: Strided, *index: Elements) -> None:
        if isinstance(values, Strided):
            code.copy(target, values.at(*index))
            return
        for within in code.each_index(row):
            target.store(values, *within)

    used = Variable(code.integer(0))
    for index in _each_true(code, picks) if is_mask else code.each_index(picks.shape):
        if is_mask:
            write(x.at(*index), used.value)
            used.value += 1
        else:
            write(x.at(_position(code, x, picks, index)), *index)
    return None, code.size_of(picks.shape + row)
