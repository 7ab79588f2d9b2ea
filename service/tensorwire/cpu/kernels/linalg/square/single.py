"""One modest float64 matrix, for native code that has its address. 1 means it is accepted."""

import numpy as np

from tensorwire.cpu.kernels.linalg.square.factoring.lane_lu import solve_group
from tensorwire.cpu.kernels.linalg.square.factoring.padded_solve import solve_padded
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.lanes import MOST_LANES, invert_group
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON
from tensorwire.cpu.numba.compiler import c_function
from tensorwire.cpu.numba.simd import on_stack, pointer_at

# Only its dtype counts.
_DOUBLES = np.zeros(1)


@c_function
def invert_one(out: int, matrix: int, n: int) -> int:
    errors = on_stack(_DOUBLES, MOST_LANES)
    target, source = pointer_at(out, errors), pointer_at(matrix, errors)
    rejected, _ = invert_group(target, errors, source, 1, n, 1.0)
    return 0 if rejected else 1


@c_function
def solve_one(
    out: int, matrix: int, rhs: int, n: int, columns: int, scratch: int, is_padded: int
) -> int:
    """The system must suit the method, and the scratch have the length that the method asks for."""
    x, a, b = pointer_at(out, _DOUBLES), pointer_at(matrix, _DOUBLES), pointer_at(rhs, _DOUBLES)
    room = pointer_at(scratch, _DOUBLES)
    if is_padded:
        return 1 if solve_padded(x, a, b, n, columns, room, EPSILON) else 0
    return 0 if solve_group(x, a, b, 1, n, columns, room, EPSILON) & 1 else 1
