"""Reads and writes the rows that positions or a mask pick."""

from collections.abc import Sequence
from typing import Any

from tensorwire.core.dtypes import BOOL, INT64
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.loops.code import Held, LoopCode, Strided, any_of, wrapped
from tensorwire.cpu.loops.shortcuts import masks
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.cpu.loops.tasks import Task
from tensorwire.ir.memory import CheckPositions, Put, Take

_POSITION_LANES = 16
# In additions, for an element that may well be in no near cache.
_GATHER_COST = 8


def _differ(first: Sequence[Elements], second: Sequence[Elements]) -> list[Elements]:
    return [~a.equals(b) for a, b in zip(first, second, strict=True)]


def _decline_if_empty(code: Shortcut, x: Strided, picks: Strided) -> None:
    """An empty vector of positions is no trouble."""
    lengths = x.shape + (picks.shape if len(picks.shape) > 1 else ())
    code.decline_if(any_of(length < 1 for length in lengths))


def _position(code: LoopCode, length: Elements, given: Elements) -> Elements:
    position, is_outside = wrapped(given.convert(INT64), length)
    code.decline_if(is_outside)
    return position


def _picked(
    code: LoopCode, x: Strided, picks: Sequence[Strided], index: Sequence[Elements]
) -> Strided:
    """`picks` has positions for each of the first axes."""
    pairs = zip(x.shape, picks, strict=False)
    return x.at(*[_position(code, length, each.load(*index)) for length, each in pairs])


def _decline_unless_fit(code: Shortcut, x: Strided, picks: Sequence[Strided]) -> None:
    first, *others = picks
    _decline_if_empty(code, x, first)
    if first.dtype == BOOL:
        code.decline_if(any_of(_differ(first.shape, x.shape[: len(first.shape)])))
    for other in others:
        code.decline_if(any_of(_differ(first.shape, other.shape)))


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
        _position(code, length, picks.load(position))
    return None, count


def _gather(code: Task, out: Strided, x: Strided, *picks: Strided) -> None:
    out, own = code.own_rows(out), [*map(code.own_rows, picks)]
    for index in code.each_index(own[0].shape):
        code.copy(out.at(*index), _picked(code, x, own, index))


@SHORTCUTS.register(Take)
def _take(code: Shortcut, _: Take, x: Strided, *picks: Strided) -> tuple[Held, Elements]:
    _decline_unless_fit(code, x, picks)
    if (first := picks[0]).dtype == BOOL:
        shape = masks.count_true(code, first), *x.shape[len(first.shape) :]
        masks.take(code, out := code.allocate(x.dtype, shape), x, first)
        return out, code.size_of(x.shape)
    out = code.allocate(x.dtype, first.shape + x.shape[len(picks) :])
    size = code.size_of(out.shape)
    code.in_tasks(first.shape[0], size * _GATHER_COST, [out, x, *picks], _gather)
    return out, size


@SHORTCUTS.register(Put)
def _put(code: Shortcut, _: Put, x: Strided, *operands: Any) -> tuple[None, Elements]:
    """The last is a scalar, or has the picked rows' very shape and no memory in common."""
    *picks, values = operands
    _decline_unless_fit(code, x, picks)
    first, is_mask = picks[0], picks[0].dtype == BOOL
    row = x.shape[len(first.shape) if is_mask else len(picks) :]
    code.decline_if(any_of(each.owner.equals(x.owner) for each in picks))
    if isinstance(values, Strided):
        picked = (masks.count_true(code, first),) if is_mask else first.shape
        faults = _differ(values.shape, picked + row)
        code.decline_if(any_of([values.owner.equals(x.owner), *faults]))
    if is_mask:
        masks.put(code, x, first, values)
    else:
        # Every position is checked before anything is written.
        for index in code.each_index(first.shape):
            _picked(code, x, picks, index)
        for index in code.each_index(first.shape):
            given = values.at(*index) if isinstance(values, Strided) else values
            code.copy(_picked(code, x, picks, index), given)
    return None, code.size_of(first.shape + row)
