"""When the answer of a fast method is trusted. B is the scaled matrix and Y its computed inverse.

The error of Y is about ‖Y‖·‖B‖·epsilon while the pivots stay small, and grows with them. That
product must be under `DOUBT_LIMIT`, and Y must also bring a probe vector back from B.

Where the scales lie far apart, they may have misled the pivoting, and undoing them magnifies the
errors of small entries. Then every entry of Y·B must be right to rounding as well. A doubt is
negated while that is still to be shown.
"""

import numpy as np

from tensorwire.kernels.jit.compiler import inlined
from tensorwire.kernels.jit.simd import Pointer, element_bytes

DOUBT_LIMIT = 5e-4
# A float32 matrix with a larger ‖B‖ is seldom within that limit, so it is not even tried.
DENSE_NORM = 32.0
# Pivots of this size are usual, and are part of the limit above.
USUAL_PIVOT = 4.0
# How many times the expected error the probe may be off.
PROBE_SLACK = 8.0
PROBE_PERIOD = 64
# Scales that differ by more than this factor lie far apart.
EVEN_SCALES = 16.0
# With n added: how many times epsilon an entry of Y·B may be off, relative to its terms.
ENTRY_SLACK = 16
# Repeated once, so that a vector can be loaded at any phase. Signs and sizes follow no pattern.
_STEPS = np.arange(1, PROBE_PERIOD + 1) ** 2 * 0.6180339887 % 1
PROBE = np.tile(np.where(_STEPS < 0.5, _STEPS - 1, _STEPS), 2)


@inlined
def limits(like: Pointer, n: int) -> tuple[float, float, float, float]:
    """Epsilon; the largest pivot; the widest spread of scales; the largest entry of the inverse."""
    if element_bytes(like) == 4:
        return 2.0**-23, 8.0 + n, 2.0**10, 2.0**126
    return 2.0**-52, 8.0 + n, 2.0**40, 2.0**1022
