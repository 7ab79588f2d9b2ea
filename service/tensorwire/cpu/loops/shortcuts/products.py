"""Small products, and those with a vector, summed in the orders of `tiles` and `vectors`."""

import operator

from tensorwire.core.dtypes import FLOAT64
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, is_finite, where
from tensorwire.cpu.codegen.vectors import (
    any_lane,
    first_lanes,
    fold_lanes,
    larger,
    multiply_add,
    round_down,
    shuffle,
    smaller,
    splat,
    with_lane,
)
from tensorwire.cpu.kernels.linalg.products import tiles, vectors
from tensorwire.cpu.kernels.linalg.products.floats import LEAST_VECTOR_DEPTH
from tensorwire.cpu.loops.code import Held, Strided
from tensorwire.cpu.loops.shortcuts.table import SHORTCUTS, Shortcut
from tensorwire.cpu.loops.tasks import TASK_WORK, Task
from tensorwire.ir.memory import Product

# In multiply-adds. Past this, the kernels repay a call of Python, and may cut a sum into spans.
_MOST_WORK = 1 << 18
_GROUP_ROWS = vectors.FEWEST_SHARED_ROWS
_LEAST_COLUMN_PIECE = 256
_PREFETCH_BYTES = 2048
# Those kernels take so many terms in about the time of a round of a loop.
_TERMS_A_ROUND = 16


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
                    for each in (a, b) if dense else ():
                        code.prefetch(each.at(k).start, ahead=_PREFETCH_BYTES)
        for k in code.range(whole, stop):
            x, y = (splat(each.load(k), lanes) for each in (a, b))
            is_its_lane = first_lanes(k + 1 - whole, lanes) & ~first_lanes(k - whole, lanes)
            partial.value = where(is_its_lane, multiply_add(x, y, partial.value), partial.value)
        total.value += fold_lanes(partial.value, operator.add)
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


def _fill_complex(code: Shortcut, out: Strided, a: Strided, b: Strided) -> None:
    """Each part is a real sum, with two terms for each complex one."""

    def load(matrix: Strided, *index: Elements) -> Elements:
        with code.with_lanes(2):
            return code.load(matrix.at(*index).start, FLOAT64)

    for row, column in code.each_index(out.shape):
        total = Variable(code.literal(0, FLOAT64, 2))
        for k in code.range(0, a.shape[1]):
            x, y = load(a, row, k), load(b, k, column)
            with_real = multiply_add(shuffle(x, [0, 0]), y, total.value)
            total.value = multiply_add(shuffle(x, [1, 1]), shuffle(y, [3, 0], -y), with_real)
        code.decline_if(any_lane(~is_finite(total.value)))
        out.store(total.value, row, column)


def _as_stack(array: Strided) -> Buffer:
    code = array.start.builder
    shape, strides = (code.integer(1), *array.shape), (code.integer(0), *array.strides)
    return Buffer(array.start, array.dtype, shape, strides)


def _times_vector(code: Task, out: Strided, matrix: Strided, vector: Strided) -> None:
    """A task's row is a group of the matrix's. The last group has the odd ones too."""
    rows, depth = matrix.shape
    first, stop = code.first * _GROUP_ROWS, code.stop * _GROUP_ROWS
    height = where(stop + _GROUP_ROWS > rows, rows, stop) - first
    out = out._replace(start=out.at(first).start)
    matrix = matrix._replace(start=matrix.at(first).start, shape=(height, depth))
    stacks = _as_stack(out), _as_stack(matrix), _as_stack(vector)
    with code.if_(_has_gaps(matrix)):
        code.decline_if(vectors.fill_by_columns(code, *stacks))
    with code.else_():
        code.decline_if(vectors.fill_by_rows(code, *stacks))


def _leave_if_tall(code: Shortcut, matrix: Strided, vector: Strided, work: Elements) -> None:
    """Ends the shortcut if the kernels for a matrix and a vector can take them."""
    rows, depth = matrix.shape
    is_packed = ~_has_gaps(matrix) | ~_has_gaps(matrix.permuted((1, 0)))
    is_one_span = (depth <= vectors.RUN) | (work <= _MOST_WORK)
    is_tall = (rows >= vectors.FEWEST_SHARED_ROWS) & (depth >= LEAST_VECTOR_DEPTH)
    with code.if_(is_packed & is_one_span & is_tall):
        out, dense = code.allocate(matrix.dtype, (rows,)), code.dense(vector)
        groups = larger(quotient(rows, _GROUP_ROWS), 1)
        # Columns are read fastest in long pieces.
        task_work = where(_has_gaps(matrix), depth * _LEAST_COLUMN_PIECE, TASK_WORK)
        code.in_tasks(groups, work, [out, matrix, dense], _times_vector, task_work)
        code.give(out, quotient(work, _TERMS_A_ROUND))


@SHORTCUTS.register(Product)
def _product(code: Shortcut, _: Product, left: Strided, right: Strided) -> tuple[Held, Elements]:
    one, zero, ranks = code.integer(1), code.integer(0), (len(left.shape), len(right.shape))
    a, b, is_real = left, right, left.dtype.kind == "f"
    if ranks[0] == 1:
        a = a._replace(shape=(one, *a.shape), strides=(zero, *a.strides))
    if ranks[1] == 1:
        b = b._replace(shape=(*b.shape, one), strides=(*b.strides, zero))
    (rows, depth), columns = a.shape, b.shape[1]
    work = code.capped_product(code.capped_product(rows, columns), where(depth > 0, depth, 1))
    code.decline_if(~depth.equals(b.shape[0]) | (work < 1))
    if is_real and sum(ranks) == 3:
        _leave_if_tall(code, *((a, right) if ranks[0] == 2 else (b.permuted((1, 0)), left)), work)
    is_long = (rows.equals(1) | columns.equals(1)) & (depth >= LEAST_VECTOR_DEPTH)
    has_runs = ~is_long & (depth > tiles.RUN) if is_real else depth * 2 > tiles.RUN
    code.decline_if((work > _MOST_WORK) | has_runs)
    if ranks == (1, 1):
        start = code.pointer(code.on_stack(a.dtype.itemsize))
        out = Strided(a.dtype, start, start, (one, one), (zero, zero))
    else:
        out = code.allocate(a.dtype, (rows, columns))
    if is_real:
        with code.if_(is_long):
            for row, column in code.each_index(out.shape):
                total = _long_dot(code, a.at(row), b.permuted((1, 0)).at(column))
                code.decline_if(~is_finite(total))
                out.store(total, row, column)
        with code.else_():
            _fill_in_order(code, out, a, b)
    else:
        _fill_complex(code, out, a, b)
    if ranks == (1, 1):
        return out.load(), work
    return out.permuted([axis for axis in (0, 1) if ranks[axis] == 2]), work
