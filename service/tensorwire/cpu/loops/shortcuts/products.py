"""Small products. The orders of summation are those of `tiles` and `vectors`."""

import operator

from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, is_finite, where
from tensorwire.cpu.codegen.vectors import (
    any_lane,
    fold_lanes,
    multiply_add,
    round_down,
    smaller,
    splat,
    with_lane,
)
from tensorwire.cpu.kernels.linalg.products import tiles, vectors
from tensorwire.cpu.kernels.linalg.products.floats import LEAST_VECTOR_DEPTH
from tensorwire.cpu.loops.code import Held, Strided
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.ir.memory import Product

# In multiply-adds. Past this, the kernels repay a call of Python, and may cut a sum into spans.
_MOST_WORK = 1 << 18


def _load_lanes(
    code: Shortcut, line: Strided, first: Elements, lanes: int, dense: bool
) -> Elements:
    if dense:
        with code.with_lanes(lanes):
            return code.load(code.advance(line.start, first, line.dtype.itemsize), line.dtype)
    values = splat(line.load(first), lanes)
    for lane in range(1, lanes):
        values = with_lane(values, lane, line.load(first + lane))
    return values


def _has_gaps(line: Strided) -> Elements:
    return ~line.strides[-1].equals(line.dtype.itemsize)


def _long_dot(code: Shortcut, a: Strided, b: Strided) -> Elements:
    (depth,), lanes = a.shape, VECTOR_BYTES // a.dtype.itemsize
    total = Variable(code.literal(0, a.dtype))
    for start in code.range(0, depth, vectors.RUN):
        stop = smaller(start + vectors.RUN, depth)
        whole, partial = round_down(stop, lanes), Variable(code.literal(0, a.dtype, lanes))
        has_gaps = _has_gaps(a) | _has_gaps(b)
        for dense in (True, False):
            with code.if_(~has_gaps if dense else has_gaps):
                for k in code.range(start, whole, lanes):
                    x, y = (_load_lanes(code, each, k, lanes, dense) for each in (a, b))
                    partial.value = multiply_add(x, y, partial.value)
        run = Variable(fold_lanes(partial.value, operator.add))
        for k in code.range(whole, stop):
            run.value = multiply_add(a.load(k), b.load(k), run.value)
        total.value += run.value
    return total.value


def _fill_in_order(code: Shortcut, out: Strided, a: Strided, b: Strided) -> None:
    """Each sum from its first term to its last, for some columns at a time."""
    (rows, depth), columns, lanes = a.shape, b.shape[1], VECTOR_BYTES // a.dtype.itemsize

    def fill(row: Elements, column: Elements, lanes: int, dense: bool) -> None:
        total, line = Variable(code.literal(0, a.dtype, lanes)), a.at(row)
        for k in code.range(0, depth):
            if lanes == 1:
                x, y = line.load(k), b.load(k, column)
            else:
                x, y = splat(line.load(k), lanes), _load_lanes(code, b.at(k), column, lanes, dense)
            total.value = multiply_add(x, y, total.value)
        code.decline_if(any_lane(~is_finite(total.value)))
        out.store(total.value, row, column)

    whole = round_down(columns, lanes)
    for row in code.range(0, rows):
        for column in code.range(0, where(_has_gaps(b), 0, whole), lanes):
            fill(row, column, lanes, True)
        for column in code.range(0, where(_has_gaps(b), whole, 0), lanes):
            fill(row, column, lanes, False)
        for column in code.range(whole, columns):
            fill(row, column, 1, True)


@SHORTCUTS.register(Product)
def _product(code: Shortcut, _: Product, a: Strided, b: Strided) -> tuple[Held, Elements]:
    one, zero, ranks = code.integer(1), code.integer(0), (len(a.shape), len(b.shape))
    if ranks[0] == 1:
        a = a._replace(shape=(one, *a.shape), strides=(zero, *a.strides))
    if ranks[1] == 1:
        b = b._replace(shape=(*b.shape, one), strides=(*b.strides, zero))
    (rows, depth), columns = a.shape, b.shape[1]
    work = code.capped_product(code.capped_product(rows, columns), where(depth > 0, depth, 1))
    is_long = (rows.equals(1) | columns.equals(1)) & (depth >= LEAST_VECTOR_DEPTH)
    has_runs = ~is_long & (depth > tiles.RUN)
    code.decline_if(~depth.equals(b.shape[0]) | (work < 1) | (work > _MOST_WORK) | has_runs)
    if ranks == (1, 1):
        start = code.pointer(code.on_stack(a.dtype.itemsize))
        out = Strided(a.dtype, start, start, (one, one), (zero, zero))
    else:
        out = code.allocate(a.dtype, (rows, columns))
    with code.if_(is_long):
        for row, column in code.each_index(out.shape):
            total = _long_dot(code, a.at(row), b.permuted((1, 0)).at(column))
            code.decline_if(~is_finite(total))
            out.store(total, row, column)
    with code.else_():
        _fill_in_order(code, out, a, b)
    if ranks == (1, 1):
        return out.load(), work
    return out.permuted([axis for axis in (0, 1) if ranks[axis] == 2]), work
