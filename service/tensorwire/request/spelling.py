"""What to offer in place of a function that is not here."""

import builtins
import math
from collections.abc import Iterable

import numpy as np

from tensorwire.errors import suggest

_REAL_NAMES = frozenset(
    name for holder in (np, np.linalg, np.fft, np.ndarray, math, builtins) for name in dir(holder)
)


def suggest_function(name: str, known: Iterable[str]) -> str:
    """A name that NumPy or Python has is no misspelling, and a near one computes something else."""
    return suggest(name, known, may_be_misspelt=name not in _REAL_NAMES)
