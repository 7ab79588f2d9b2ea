"""Inverts or solves with one small float64 matrix, if plain elimination is accepted for it."""

from collections.abc import Sequence

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.linalg.square import single
from tensorwire.cpu.kernels.linalg.square.gauss_jordan import lanes
from tensorwire.cpu.loops.code import Held, Strided
from tensorwire.cpu.loops.shortcuts.table import KERNELS, SHORTCUTS, Shortcut
from tensorwire.ir.memory import Inverse, Solve

KERNELS[Inverse], KERNELS[Solve] = single.invert_one, single.solve_one


def _side_of(code: Shortcut, matrix: Strided, largest: int) -> Elements:
    side = matrix.shape[0]
    code.decline_if(~side.equals(matrix.shape[1]) | (side < 1) | (side > largest))
    return side


def _call_kernel(code: Shortcut, operands: Sequence[Strided], *sizes: Elements) -> Strided:
    """The result has the last operand's shape."""
    out = code.allocate(operands[-1].dtype, operands[-1].shape)
    addresses = [each.start.convert(INT64) for each in (out, *map(code.dense, operands))]
    is_accepted = code.integer(code.call(code.pointer("%kernel"), "i64", *addresses, *sizes))
    code.decline_if(is_accepted.equals(0))
    return out


@SHORTCUTS.register(Inverse)
def _inverse(code: Shortcut, _: Inverse, x: Strided) -> tuple[Held, Elements]:
    side = _side_of(code, x, lanes.LARGEST)
    return _call_kernel(code, [x], side), side * side * side


@SHORTCUTS.register(Solve)
def _solve(code: Shortcut, _: Solve, a: Strided, b: Strided) -> tuple[Held, Elements]:
    side, columns = _side_of(code, a, single.LARGEST_SYSTEM), code.size_of(b.shape[1:])
    code.decline_if(~side.equals(b.shape[0]) | (columns < 1) | (columns > single.LARGEST_SYSTEM))
    return _call_kernel(code, [a, b], side, columns), side * side * (side + columns)
