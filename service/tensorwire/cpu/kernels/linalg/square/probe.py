"""A fixed vector that stands in for a random one, where an answer is tested or a norm estimated."""

import numpy as np

from tensorwire.core.arrays import Array

PROBE_PERIOD = 64
_FRACTIONS = np.arange(1, PROBE_PERIOD + 1) ** 2 * 0.6180339887 % 1
# Sizes from 0.5 to 1, with signs that follow no pattern. Repeated once, so that a SIMD vector can
# be loaded at any phase.
PROBE = np.tile(np.where(_FRACTIONS < 0.5, _FRACTIONS - 1, _FRACTIONS), 2)
PROBE_MEAN_SQUARE = float(np.mean(PROBE**2))


def probe_of_length(n: int) -> Array:
    return PROBE[np.arange(n) % PROBE_PERIOD]
