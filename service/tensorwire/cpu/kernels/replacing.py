"""Puts numbers in place of NaN and the infinities."""

import numpy as np

from tensorwire.core.arrays import Array, as_pairs, window
from tensorwire.core.job import Job
from tensorwire.core.shapes import Box


def replace_non_finite(replacements: list[Array], job: Job, out: Array, x: Array) -> None:
    nan, posinf, neginf = replacements

    def task(box: Box) -> None:
        window(out, box)[...] = window(x, box)
        parts = as_pairs(window(out, box)).reshape(-1, copy=False)
        places = np.flatnonzero(~np.isfinite(parts))
        found = parts[places]
        parts[places] = np.where(np.isnan(found), nan, np.where(found > 0, posinf, neginf))

    job.split_tiles(x.shape, task)
