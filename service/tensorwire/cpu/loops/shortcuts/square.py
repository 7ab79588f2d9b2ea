"""Inverts or solves with one modest matrix, if plain elimination is accepted for it.

A complex one becomes a real one of twice the size, as it does in `square.stacks`.
"""

from collections.abc import Sequence

from tensorwire.core.dtypes import FLOAT64, INT64, is_complex
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.kernels.elementwise.complex_parts import from_parts, parts_of
from tensorwire.cpu.kernels.linalg.square import single
from tensorwire.cpu.kernels.linalg.square.factoring import lane_lu, padded, padded_solve
from tensorwire.cpu.kernels.linalg.square.gauss_jordan import lanes
from tensorwire.cpu.loops.code import Held, Strided
from tensorwire.cpu.loops.shortcuts.table import KERNELS, SHORTCUTS, Shortcut
from tensorwire.ir.memory import Inverse, Solve

KERNELS[Inverse], KERNELS[Solve] = single.invert_one, single.solve_one


# Far more than any method here takes, and few enough that no product of sizes wraps.
_MOST_LENGTH = 1 << 12


def _real_side(code: Shortcut, matrix: Strided) -> Elements:
    side = matrix.shape[0]
    code.decline_if(~side.equals(matrix.shape[1]) | (side < 1) | (side > _MOST_LENGTH))
    return side * 2 if is_complex(matrix.dtype) else side


def _as_real(code: Shortcut, x: Strided, is_matrix: bool) -> Strided:
    """Dense. Each complex element of a matrix becomes a square, and any other a column."""
    if not is_complex(x.dtype):
        return code.dense(x)
    (rows, columns), width = x.shape, 2 if is_matrix else 1
    out = code.allocate(FLOAT64, (rows * 2, columns * width))
    for row, column in code.each_index(x.shape):
        real, imag = parts_of(x.load(row, column))
        for down, line in enumerate([(real, -imag), (imag, real)]):
            for across in range(width):
                out.store(line[across], row * 2 + down, column * width + across)
    return out


def _in_dtype(code: Shortcut, real: Strided, like: Strided, is_matrix: bool) -> Strided:
    """The reverse of `_as_real`."""
    if not is_complex(like.dtype):
        return real
    out, width = code.allocate(like.dtype, like.shape), 2 if is_matrix else 1
    for row, column in code.each_index(like.shape):
        parts = [real.load(row * 2 + down, column * width) for down in (0, 1)]
        out.store(from_parts(*parts), row, column)
    return out


def _call_kernel(code: Shortcut, operands: Sequence[Strided], *words: Elements) -> Strided:
    """The result has the last operand's shape."""
    out = code.allocate(FLOAT64, operands[-1].shape)
    given = [each.convert(INT64) for each in (*[x.start for x in (out, *operands)], *words)]
    code.decline_if(code.integer(code.call(code.pointer("%kernel"), "i64", *given)).equals(0))
    return out


@SHORTCUTS.register(Inverse)
def _inverse(code: Shortcut, _: Inverse, x: Strided) -> tuple[Held, Elements]:
    side = _real_side(code, x)
    code.decline_if(side > lanes.LARGEST)
    inverse = _call_kernel(code, [_as_real(code, x, is_matrix=True)], side)
    return _in_dtype(code, inverse, x, is_matrix=True), side * side * side


@SHORTCUTS.register(Solve)
def _solve(code: Shortcut, _: Solve, a: Strided, given: Strided) -> tuple[Held, Elements]:
    n, rank, b = _real_side(code, a), len(given.shape), given
    if rank == 1:
        b = b._replace(shape=(*b.shape, code.integer(1)), strides=(*b.strides, code.integer(0)))
    rows, columns = b.shape
    code.decline_if(~rows.equals(a.shape[0]) | (columns < 1) | (columns > _MOST_LENGTH))
    is_padded = padded_solve.suits(n, columns)
    code.decline_if(~(is_padded | lane_lu.suits(n, columns)))
    lengths = (method.scratch_length(n, columns) for method in (padded, lane_lu))
    scratch = code.allocate(FLOAT64, [where(is_padded, *lengths)])
    system = _as_real(code, a, is_matrix=True), _as_real(code, b, is_matrix=False)
    real = _call_kernel(code, system, n, columns, scratch.start, is_padded)
    solution = _in_dtype(code, real, b, is_matrix=False)
    return solution.permuted(range(rank)), n * n * (n + columns)
