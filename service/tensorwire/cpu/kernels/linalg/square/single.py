"""One small float64 matrix, for native code that has its address. 1 means it is accepted."""

import numpy as np

from tensorwire.cpu.kernels.linalg.square.factoring.lane_lu import scratch_length, solve_group
from tensorwire.cpu.kernels.linalg.square.gauss_jordan.lanes import MOST_LANES, invert_group
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON
from tensorwire.cpu.numba.compiler import c_function
from tensorwire.cpu.numba.simd import on_stack, pointer_at

# In unknowns and in right-hand sides. A batch of such systems is solved in lanes too.
LARGEST_SYSTEM = 12
_SCRATCH_LENGTH = scratch_length(LARGEST_SYSTEM, LARGEST_SYSTEM)
# Only its dtype counts.
_DOUBLES = np.zeros(1)


@c_function
def invert_one(out: int, matrix: int, n: int) -> int:
    errors = on_stack(_DOUBLES, MOST_LANES)
    target, source = pointer_at(out, errors), pointer_at(matrix, errors)
    rejected, _ = invert_group(target, errors, source, 1, n, 1.0)
    return 0 if rejected else 1


@c_function
def solve_one(out: int, matrix: int, rhs: int, n: int, columns: int) -> int:
    scratch = on_stack(_DOUBLES, _SCRATCH_LENGTH)
    x, a, b = pointer_at(out, scratch), pointer_at(matrix, scratch), pointer_at(rhs, scratch)
    return 0 if solve_group(x, a, b, 1, n, columns, scratch, EPSILON) & 1 else 1
