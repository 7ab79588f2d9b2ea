"""Sorts a short vector, and reads values between its sorted elements or between given points."""

from tensorwire.core.dtypes import FLOAT64, INT64, float_info
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.values import Elements, is_finite, is_nan, where
from tensorwire.cpu.codegen.vectors import smaller
from tensorwire.cpu.kernels.statistics.interpolating import on_line
from tensorwire.cpu.loops.code import Held, Strided
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.cpu.loops.shortcuts.vectors import each_sought, place_among
from tensorwire.ops.ordering.sorting import Argsort, Sort
from tensorwire.ops.statistics.interpolation import Interp, SelectedQuantiles

# For more, NumPy's vector code repays a call of Python.
_MOST_SORTED = 1 << 10
_WORK_PER_ELEMENT = 16


def _merge(code: Shortcut, x: Strided, out: Strided, order: Strided, width: Elements) -> None:
    """Each pair of sorted runs in `order` becomes one in `out`. A tie goes to the earlier."""
    length = x.shape[0]
    for start in code.range(0, length, width * 2):
        middle, stop = smaller(start + width, length), smaller(start + width * 2, length)
        left, right = Variable(start), Variable(middle)
        for position in code.range(start, stop):
            first, second = (order.load(smaller(each.value, stop - 1)) for each in (left, right))
            is_less = (right.value < stop) & (x.load(second) < x.load(first))
            takes_second = is_less | (left.value >= middle)
            out.store(where(takes_second, second, first), position)
            right.value += takes_second.convert(INT64)
            left.value += (~takes_second).convert(INT64)


def _order_of(code: Shortcut, x: Strided) -> Strided:
    """A stable merge sort."""
    code.decline_if(x.shape[0] > _MOST_SORTED)
    order, spare = (code.allocate(INT64, x.shape) for _ in range(2))
    for position in code.range(0, x.shape[0]):
        if x.dtype.kind == "f":
            code.decline_if(is_nan(x.load(position)))
        order.store(position, position)
    width = Variable(code.integer(1))
    with code.repeat(while_=lambda: width.value < x.shape[0]):
        _merge(code, x, spare, order, width.value)
        _merge(code, x, order, spare, width.value * 2)
        width.value *= 4
    return order


@SHORTCUTS.register(Argsort)
def _argsort(code: Shortcut, _: Argsort, x: Strided) -> tuple[Held, Elements]:
    return _order_of(code, x), x.shape[0] * _WORK_PER_ELEMENT


@SHORTCUTS.register(Sort)
def _sort(code: Shortcut, _: Sort, x: Strided) -> tuple[Held, Elements]:
    order, out = _order_of(code, x), code.allocate(x.dtype, x.shape)
    for position in code.range(0, x.shape[0]):
        out.store(x.load(order.load(position)), position)
    return out, x.shape[0] * _WORK_PER_ELEMENT


@SHORTCUTS.register(SelectedQuantiles)
def _quantile(
    code: Shortcut, _: SelectedQuantiles, x: Strided, fraction: Elements
) -> tuple[Held, Elements]:
    """Of `float64`, by the linear method."""
    code.decline_if((x.shape[0] < 1) | ~((fraction >= 0) & (fraction <= 1)))
    order, position = _order_of(code, x), fraction * (x.shape[0] - 1).convert(FLOAT64)
    below = position.convert(INT64)
    share = position - below.convert(FLOAT64)
    low, high = (x.load(order.load(at)) for at in (below, below + (share > 0).convert(INT64)))
    between = where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    result = where(share.equals(0), low, where(share.equals(0.5), (low + high) / 2, between))
    code.decline_if(~is_finite(result))
    return result, x.shape[0] * _WORK_PER_ELEMENT


@SHORTCUTS.register(Interp)
def _interp(code: Shortcut, _: Interp, x: Held, xp: Strided, fp: Strided) -> tuple[Held, Elements]:
    def value_at(point: Elements) -> Elements:
        result, slope, rise = on_line(xp, fp, point, place_among(code, xp, point, from_right=True))
        # The kernel has a careful way for a slope that float64 cannot hold.
        is_held = is_finite(slope) & (abs(slope) >= float(float_info(FLOAT64).smallest_normal))
        code.decline_if(is_nan(result) | ~(is_held | rise.equals(0)))
        return result

    code.decline_if(~xp.shape[0].equals(fp.shape[0]))
    return each_sought(code, xp, x, FLOAT64, value_at)
