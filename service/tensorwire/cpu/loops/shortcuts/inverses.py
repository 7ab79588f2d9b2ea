"""The inverse of one small float64 matrix, if plain elimination is accepted for it."""

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.linalg.square.gauss_jordan import lanes, single
from tensorwire.cpu.loops.code import Held, Strided
from tensorwire.cpu.loops.shortcuts.table import KERNELS, SHORTCUTS, Shortcut
from tensorwire.ir.memory import Inverse

KERNELS[Inverse] = single.invert_one


@SHORTCUTS.register(Inverse)
def _inverse(code: Shortcut, _: Inverse, x: Strided) -> tuple[Held, Elements]:
    side = x.shape[0]
    code.decline_if(~side.equals(x.shape[1]) | (side < 1) | (side > lanes.LARGEST))
    source, out = code.dense(x), code.allocate(x.dtype, x.shape)
    addresses = [each.start.convert(INT64) for each in (out, source)]
    is_accepted = code.integer(code.call(code.pointer("%kernel"), "i64", *addresses, side))
    code.decline_if(is_accepted.equals(0))
    return out, side * side * side
