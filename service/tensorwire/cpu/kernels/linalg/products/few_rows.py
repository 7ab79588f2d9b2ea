"""A complex product with few rows, for which making `right` real would cost more than the sums.

It has the bits of the real product that `tiles` makes of it.
"""

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import real_dtype
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.variants import emitted
from tensorwire.cpu.codegen.vectors import first_lanes, multiply_add, round_down, shuffle
from tensorwire.cpu.kernels.linalg.products.tile_loops import is_poisoned, poison_with

_MOST_ROWS, _MOST_DEPTH = 4, 16


def suits(left: Array, right: Array) -> bool:
    _, rows, depth = left.shape
    return rows <= _MOST_ROWS and depth <= _MOST_DEPTH and right.strides[2] == right.itemsize


@emitted
def multiply(code: Assembler, out: Buffer, left: Buffer, right: Buffer) -> Elements:
    """For stacks. False means that every result is finite."""
    dtype, (count, rows, depth) = real_dtype(out.dtype), left.shape
    lanes, columns = VECTOR_BYTES // dtype.itemsize, out.shape[2]
    poison = Variable(code.literal(0, dtype, lanes))
    # Each real part comes from the negated imaginary one, and each imaginary one from the real.
    times_i = [lane - 1 if lane % 2 else lanes + lane + 1 for lane in range(lanes)]

    def fill(column: Elements, mask: Elements | None) -> None:
        for row in code.range(0, rows):
            total = Variable(code.literal(0, dtype, lanes))
            for k in code.range(0, depth):
                factor = left.at(member, row, k)._replace(dtype=dtype).load(lanes=2)
                line = right.dense().at(member, k, column)._replace(dtype=dtype)
                z = code.load_some(line.start, dtype, mask) if mask else line.load(lanes=lanes)
                for part, values in enumerate([z, shuffle(z, times_i, -z)]):
                    total.value = multiply_add(shuffle(factor, [part] * lanes), values, total.value)
            target = out.dense().at(member, row, column).start
            if mask:
                code.store_some(target, total.value, mask)
            else:
                code.store(target, total.value)
            poison_with(poison, [total.value])

    whole = round_down(columns, lanes // 2)
    for member in code.range(0, count):  # noqa: B007
        for column in code.range(0, whole, lanes // 2):
            fill(column, None)
        with code.if_(whole < columns):
            fill(whole, first_lanes((columns - whole) * 2, lanes))
    return is_poisoned(poison)
