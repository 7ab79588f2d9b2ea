"""Running totals of a vector, the positions of its true elements, and searches in a sorted one."""

from collections.abc import Callable

from tensorwire.core.dtypes import FLOAT64, INT64, DType
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, is_finite, is_nan, where
from tensorwire.cpu.codegen.vectors import larger, smaller
from tensorwire.cpu.kernels.statistics.totals import SAFE_INTEGER
from tensorwire.cpu.loops import layout
from tensorwire.cpu.loops.code import Held, Strided
from tensorwire.cpu.loops.shortcuts import masks
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.ir.memory import Bisect, RunningExtreme, RunningSum, TruePositions

# For more, the kernel's threads repay a call of Python.
_MOST_SOUGHT = 1 << 12
_MINUS_ZERO_BITS = -(1 << 63)


@SHORTCUTS.register(RunningSum)
def _running_sum(code: Shortcut, _: RunningSum, x: Strided) -> tuple[Held, Elements]:
    is_float = x.dtype.kind == "f"
    out = code.allocate(x.dtype if is_float else INT64, x.shape)
    # Only -0.0 leaves every float as it is when added to it.
    total = Variable(code.literal(-0.0, FLOAT64) if is_float else code.integer(0))
    for position in code.range(0, x.shape[0]):
        total.value += x.load(position).convert(FLOAT64 if is_float else INT64)
        result = total.value.convert(out.dtype)
        code.decline_if(~is_finite(result) if is_float else result + SAFE_INTEGER < 0)
        out.store(result, position)
    return out, x.shape[0]


@SHORTCUTS.register(RunningExtreme)
def _running_extreme(code: Shortcut, op: RunningExtreme, x: Strided) -> tuple[Held, Elements]:
    code.decline_if(x.shape[0] < 1)
    out, best = code.allocate(x.dtype, x.shape), Variable(x.load(code.integer(0)))
    for position in code.range(0, x.shape[0]):
        element = x.load(position)
        if x.dtype == FLOAT64:
            # The kernel decides what becomes of NaN, and between the two zeros.
            code.decline_if(is_nan(element) | element.view(INT64).equals(_MINUS_ZERO_BITS))
        best.value = (larger if op.is_maximum else smaller)(element, best.value)
        out.store(best.value, position)
    return out, x.shape[0]


@SHORTCUTS.register(TruePositions)
def _true_positions(code: Shortcut, _: TruePositions, mask: Strided) -> tuple[Held, Elements]:
    out, found = code.allocate(INT64, [masks.count_true(code, mask)]), Variable(code.integer(0))
    for (position,) in masks.each_true(code, mask):
        out.store(position, found.value)
        found.value += 1
    return out, mask.shape[0]


def _decline_unless_rising(code: Shortcut, x: Strided) -> None:
    """So also if it has NaN, or fewer than two elements."""
    pairs, lanes = x.shape[0] - 1, VECTOR_BYTES // x.dtype.itemsize
    code.decline_if(pairs < 1)
    in_vectors = where(code.has_gaps(x), 0, pairs & -lanes)
    for first, stop, count in ((0, in_vectors, lanes), (in_vectors, pairs, 1)):
        for position in code.range(first, stop, count):
            starts = [x.at(position + ahead).start for ahead in (0, 1)]
            with code.with_lanes(count):
                earlier, later = (code.load(start, x.dtype) for start in starts)
            code.decline_if(code.any_lane(~(earlier <= later)))


def _check_order(code: Shortcut, x: Strided) -> Elements:
    """Once, for elements that do not change. Returns the work."""
    start, length = x.start.convert(INT64), x.shape[0]
    is_dense = x.strides[0].equals(x.dtype.itemsize)
    may_keep = is_dense & (code.field(x.owner, layout.IS_FIXED) > 0)
    is_known = (
        may_keep
        & code.field(x.owner, layout.RISING_START).equals(start)
        & code.field(x.owner, layout.RISING_LENGTH).equals(length)
    )
    with code.if_(~is_known):
        _decline_unless_rising(code, x)
        with code.if_(may_keep):
            code.set_field(x.owner, layout.RISING_START, start)
            code.set_field(x.owner, layout.RISING_LENGTH, length)
    return where(is_known, 1, length)


def place_among(code: Shortcut, x: Strided, value: Elements, from_right: bool) -> Elements:
    if value.dtype.kind == "f":
        code.decline_if(is_nan(value))
    low, high = Variable(code.integer(0)), Variable(x.shape[0])
    with code.repeat(while_=lambda: low.value < high.value):
        middle = (low.value + high.value) >> 1
        is_later = x.load(middle) <= value if from_right else x.load(middle) < value
        low.value = where(is_later, middle + 1, low.value)
        high.value = where(is_later, high.value, middle)
    return low.value


def each_sought(
    code: Shortcut, x: Strided, sought: Held, dtype: DType, find: Callable[[Elements], Elements]
) -> tuple[Held, Elements]:
    """What `find` gives for a number or for each of a vector's, if `x` is sorted. And the work."""
    if not isinstance(sought, Strided):
        work = _check_order(code, x)
        return find(sought), work
    code.decline_if(sought.shape[0] > _MOST_SOUGHT)
    work = _check_order(code, x)
    out = code.allocate(dtype, sought.shape)
    for position in code.range(0, sought.shape[0]):
        out.store(find(sought.load(position)), position)
    return out, work + sought.shape[0]


@SHORTCUTS.register(Bisect)
def _bisect(code: Shortcut, op: Bisect, x: Strided, sought: Held) -> tuple[Held, Elements]:
    return each_sought(code, x, sought, INT64, lambda one: place_among(code, x, one, op.from_right))
