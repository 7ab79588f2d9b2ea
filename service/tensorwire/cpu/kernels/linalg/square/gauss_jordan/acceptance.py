"""When a Gauss-Jordan inverse is accepted. B is the scaled matrix and Y its computed inverse.

The error of Y, relative to its largest entry, is about ‖Y‖·‖B‖·epsilon while the pivots stay small,
and grows with them. Undoing the scales can magnify it, so it is estimated both before and after.
The larger estimate must be under `Thresholds.error`, and Y must bring a probe vector back from B.

A matrix is lopsided if its scales lie far apart. They may then have misled the pivoting, so every
entry of Y·B must be right to rounding as well.
"""

from typing import NamedTuple

from tensorwire.cpu.numba.compiler import inlined
from tensorwire.cpu.numba.simd import Pointer, element_bytes

# A float32 matrix with a larger ‖B‖ is seldom accepted, so it is not even tried.
DENSE_NORM = 32.0
# Pivots of this size are usual, and add nothing to the estimate.
USUAL_PIVOT = 4.0
# With n added: the largest pivot for which the estimate is believed.
PIVOT_SLACK = 8.0
# How many times the expected error the probe may be off.
PROBE_SLACK = 8.0
# Scales that differ by more than this factor lie far apart.
EVEN_SCALES = 16.0
# With n added: how many times epsilon an entry of Y·B may be off, relative to its terms.
ENTRY_SLACK = 16


class Thresholds(NamedTuple):
    epsilon: float
    # Half of the promised error.
    error: float
    # The widest ratio of scales.
    spread: float
    # The largest entry of the inverse that is safe from overflow.
    entry: float


FLOAT32_LIMITS = Thresholds(epsilon=2.0**-23, error=5e-4, spread=2.0**10, entry=2.0**126)
FLOAT64_LIMITS = Thresholds(epsilon=2.0**-52, error=5e-7, spread=2.0**40, entry=2.0**1022)


@inlined
def limits_for(like: Pointer) -> Thresholds:
    return FLOAT32_LIMITS if element_bytes(like) == 4 else FLOAT64_LIMITS
