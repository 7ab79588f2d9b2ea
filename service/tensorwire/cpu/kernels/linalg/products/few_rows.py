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
# The loops over rows and terms are so short that one vector would not repay them.
_STRIP_VECTORS = 8


def suits(left: Array, right: Array) -> bool:
    _, rows, depth = left.shape
    return rows <= _MOST_ROWS and depth <= _MOST_DEPTH and right.strides[2] == right.itemsize


@emitted
def multiply(code: Assembler, out: Buffer, left: Buffer, right: Buffer) -> Elements:
    """For stacks. False means that every result is finite."""
    dtype, (count, rows, depth) = real_dtype(out.dtype), left.shape
    lanes, columns = VECTOR_BYTES // dtype.itemsize, out.shape[2]
    zero, step = code.literal(0, dtype, lanes), lanes // 2
    poison = Variable(zero)
    # Each real part comes from the negated imaginary one, and each imaginary one from the real.
    times_i = [lane - 1 if lane % 2 else lanes + lane + 1 for lane in range(lanes)]

    def fill(column: Elements, vectors: int, mask: Elements | None = None) -> None:
        for row in code.range(0, rows):
            totals = [Variable(zero) for _ in range(vectors)]
            for k in code.range(0, depth):
                factor = left.at(member, row, k)._replace(dtype=dtype).load(lanes=2)
                real, imag = (shuffle(factor, [part] * lanes) for part in (0, 1))
                line = right.dense().at(member, k).starting(column)._replace(dtype=dtype)
                for number, total in enumerate(totals):
                    part = line.at(number * step)
                    z = code.load_some(part.start, dtype, mask) if mask else part.load(lanes=lanes)
                    with_real = multiply_add(real, z, total.value)
                    total.value = multiply_add(imag, shuffle(z, times_i, -z), with_real)
            target = out.dense().at(member, row).starting(column)
            for number, total in enumerate(totals):
                if mask:
                    code.store_some(target.start, total.value, mask)
                else:
                    target.store(total.value, number * step)
            poison_with(poison, [total.value for total in totals])

    in_strips, whole = round_down(columns, _STRIP_VECTORS * step), round_down(columns, step)
    for member in code.range(0, count):  # noqa: B007
        for column in code.range(0, in_strips, _STRIP_VECTORS * step):
            fill(column, _STRIP_VECTORS)
        for column in code.range(in_strips, whole, step):
            fill(column, 1)
        with code.if_(whole < columns):
            fill(whole, 1, first_lanes((columns - whole) * 2, lanes))
    return is_poisoned(poison)
