"""When the factors of a scaled matrix B are good enough to answer with.

Norms are Frobenius's. ‖B⁻¹‖ is estimated by solving for a probe vector three times over, with B,
its transpose and B again. These functions take NumPy arrays or SIMD vectors, and NaN passes none.
"""

from typing import Any

from tensorwire.cpu.kernels.linalg.square.probe import PROBE_MEAN_SQUARE
from tensorwire.cpu.kernels.linalg.square.stacks import EPSILON

# A tenth of the promised 1e-6, and under float32's epsilon.
ERROR_LIMIT = 1e-7
# So few right-hand sides cost little to refine beside the factoring, even if they need not be.
ALWAYS_REFINED = 8
# With a larger error the factors are not known to be near B's, nor refinement to converge.
_LARGEST_REFINABLE = 1e-2
# ‖B⁻¹‖·‖B‖ is above the radius that makes a matrix singular, but its estimate may be too low.
ESTIMATE_SLACK = 4.0
# Scales up to here cannot bring back to notice what underflowed in scaling the rows.
LARGEST_COLUMN_SCALE = 2.0**500
# Nor can a scaled solution of this size have lost anything to underflow.
SMALLEST_SOLUTION = 2.0**-900


def squared_inverse_norm(first: Any, second: Any, third: Any) -> Any:
    """From the sums of squares of the probe's three images.

    The first measures many singular values of like size. The other two find one that stands out,
    even if the probe all but misses it.
    """
    return first / PROBE_MEAN_SQUARE + third / second


def rounding_error(inverse_norm: Any, largest_entry: Any, n: int) -> Any:
    """The relative error of a determinant or a scaled solution. `largest_entry` is U's."""
    return inverse_norm * largest_entry * (n * EPSILON)


def clearly_regular(inverse_norm: Any, norm: Any, error: Any, epsilon: float) -> Any:
    """Whether `inverse` is sure not to call the matrix singular to precision `epsilon`."""
    return (inverse_norm * norm * (ESTIMATE_SLACK * epsilon) < 1) & (error < _LARGEST_REFINABLE)
