"""Steps of elimination on one tile of a row-major matrix, which stays in registers meanwhile."""

from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.vectors import first_lanes, multiply_add, shuffle, splat
from tensorwire.cpu.numba.primitive import primitive

# A tile is two vectors wide, and takes half of the registers. Its height divides its width.
TILE_BYTES = 2 * VECTOR_BYTES
TILE_ROWS = VECTOR_BYTES // 8


@primitive
def subtract_from_tile(
    code: Assembler,
    tile: Buffer,
    pitch: Elements,
    left: Buffer,
    left_strides: list[Elements],
    right: Buffer,
    depth: Elements,
) -> None:
    """`tile -= left @ right`. The rows of `right` are `pitch` apart, as the tile's are."""
    width, (down, across) = TILE_BYTES // tile.dtype.itemsize, left_strides
    rows = [tile.starting(pitch * row) for row in range(TILE_ROWS)]
    lines = [left.starting(down * row) for row in range(TILE_ROWS)]
    sums = [Variable(code.literal(0, tile.dtype, width)) for _ in rows]
    for row in rows:
        code.prefetch(row.start, TILE_BYTES)
    for k in code.range(0, depth):
        factors = right.load(pitch * k, lanes=width)
        for line, total in zip(lines, sums, strict=True):
            total.value = multiply_add(splat(line.load(across * k), width), factors, total.value)
    for row, total in zip(rows, sums, strict=True):
        row.store(row.load(lanes=width) - total.value)


@primitive
def solve_tile(code: Assembler, tile: Buffer, pitch: Elements, square: Buffer) -> None:
    """`tile = tile @ inv(U)`, where U is the upper triangle of `square` with a diagonal of ones."""
    width = TILE_BYTES // tile.dtype.itemsize
    rows = [tile.load(pitch * row, lanes=width) for row in range(TILE_ROWS)]
    for k in range(width - 1):
        is_solved = first_lanes(code.integer(k + 1), width)
        factors = where(~is_solved, -square.load(pitch * k, lanes=width), 0)
        rows = [multiply_add(shuffle(row, [k] * width), factors, row) for row in rows]
    for number, row in enumerate(rows):
        tile.store(row, pitch * number)
