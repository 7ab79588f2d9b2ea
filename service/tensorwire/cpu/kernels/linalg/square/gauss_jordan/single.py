"""One small float64 matrix, for native code that has its address."""

import numpy as np

from tensorwire.cpu.kernels.linalg.square.gauss_jordan.lanes import invert_group
from tensorwire.cpu.numba.compiler import c_function
from tensorwire.cpu.numba.simd import on_stack, pointer_at

# Only its dtype counts.
_DOUBLES = np.zeros(1)
# A whole vector of errors is stored.
_ERRORS_LENGTH = 16


@c_function
def invert_one(out: int, matrix: int, n: int) -> int:
    """Returns 1 if the inverse is accepted."""
    errors = on_stack(_DOUBLES, _ERRORS_LENGTH)
    target, source = pointer_at(out, errors), pointer_at(matrix, errors)
    rejected, _ = invert_group(target, errors, source, 1, n, 1.0)
    return 0 if rejected else 1
