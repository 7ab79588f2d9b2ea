"""`argmax` and `argmin` of a long vector, with less work than a fold that carries positions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.folding import CHUNK_TERMS

# NumPy's `argmax` or `argmin`.
Find: TypeAlias = Callable[[Array], Any]

BLOCK = CHUNK_TERMS
_SEARCHED_AT_ONCE = 1 << 23


def first_hit(find: Find, wanted: bool, job: Job, mask: Array) -> int:
    """The search of a mask ends there."""
    for start in range(0, len(mask), _SEARCHED_AT_ONCE):
        first = start + int(find(mask[start : start + _SEARCHED_AT_ONCE]))
        if bool(mask[first]) == wanted:
            return first
        job.check()
    return 0


def first_extreme(find: Find, fill_extremes: Callable[..., None], job: Job, x: Array) -> int:
    """Only the block with the best extreme is searched. The last block overlaps the one before."""
    count, last = len(x) // BLOCK, x[-BLOCK:]
    extremes = np.empty(count + 1, x.dtype)
    fill_extremes(job, extremes[:count], x[: count * BLOCK].reshape(count, BLOCK))
    extremes[count] = last[find(last)]
    start = min(int(find(extremes)) * BLOCK, len(x) - BLOCK)
    return start + int(find(x[start : start + BLOCK]))
