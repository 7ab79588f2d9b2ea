"""Reads and writes the rows that positions or a mask pick."""

from collections.abc import Sequence

from tensorwire.core.dtypes import BOOL, INT64
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.loops.code import Held, Strided, any_of, wrapped
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.ir.memory import Put, Take


def _differ(first: Sequence[Elements], second: Sequence[Elements]) -> list[Elements]:
    return [~a.equals(b) for a, b in zip(first, second, strict=True)]


def _count_true(code: Shortcut, x: Strided, mask: Strided) -> Elements:
    code.decline_if(any_of(_differ(mask.shape, x.shape[: len(mask.shape)])))
    count = Variable(code.integer(0))
    for index in code.each_index(mask.shape):
        count.value += mask.load(*index).convert(INT64)
    return count.value


def _position(
    code: Shortcut, x: Strided, positions: Strided, index: Sequence[Elements]
) -> Elements:
    position, is_outside = wrapped(positions.load(*index).convert(INT64), x.shape[0])
    code.decline_if(is_outside)
    return position


def _decline_if_empty(code: Shortcut, *arrays: Strided) -> None:
    code.decline_if(any_of(length < 1 for array in arrays for length in array.shape))


@SHORTCUTS.register(Take)
def _take(code: Shortcut, _: Take, x: Strided, picks: Strided) -> tuple[Held, Elements]:
    _decline_if_empty(code, x, picks)
    if picks.dtype != BOOL:
        out = code.allocate(x.dtype, picks.shape + x.shape[1:])
        for index in code.each_index(picks.shape):
            code.copy(out.at(*index), x.at(_position(code, x, picks, index)))
        return out, code.size_of(out.shape)
    count, row = _count_true(code, x, picks), x.shape[len(picks.shape) :]
    out, filled = code.allocate(x.dtype, (count + 1, *row)), Variable(code.integer(0))
    for index in code.each_index(picks.shape):
        is_picked = picks.load(*index)
        # A lone element is copied in any case, to the spare place at worst, which saves a branch.
        with code.if_(is_picked if row else "true"):
            code.copy(out.at(filled.value), x.at(*index))
        filled.value += is_picked.convert(INT64)
    return out._replace(shape=(count, *row)), code.size_of(x.shape)


@SHORTCUTS.register(Put)
def _put(code: Shortcut, _: Put, x: Strided, picks: Strided, values: Held) -> tuple[None, Elements]:
    """`values` is a scalar, or has the picked rows' very shape and no memory in common."""
    _decline_if_empty(code, x, picks)
    is_mask = picks.dtype == BOOL
    row = x.shape[len(picks.shape) if is_mask else 1 :]
    if is_mask:
        picked = (_count_true(code, x, picks),)
    else:
        picked = picks.shape  # type: ignore[assignment]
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
    for index in code.each_index(picks.shape):
        if is_mask:
            with code.if_(picks.load(*index)):
                write(x.at(*index), used.value)
                used.value += 1
        else:
            write(x.at(_position(code, x, picks, index)), *index)
    return None, code.size_of(picks.shape + row)
