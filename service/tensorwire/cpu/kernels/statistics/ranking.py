"""A few quantiles of long rows, for which only the elements near each are sorted."""

import math

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.ordering.sorting import sort
from tensorwire.cpu.kernels.ordering.splitting import Split, bounds_around, can_split, sample_of
from tensorwire.cpu.kernels.statistics.interpolating import Method, check_fractions, pick_quantiles

# Many ties can put more than this share of a row between two bounds, and it is then sorted whole.
MOST_SHARE = 1 / 4


def _sort_near(job: Job, ordered: Array, row: Array, fractions: list[float]) -> bool:
    """Fill the places that the quantiles read. Returns False if the whole row must be sorted."""
    # The last place is read too, to see whether the row has NaN.
    ordered[-1] = 0
    sample = sample_of(row)
    for fraction in fractions:
        split = Split(job, row, bounds_around(sample, fraction))
        position, target = fraction * (len(row) - 1), ordered[split.middle]
        is_near = split.encloses(math.floor(position), math.ceil(position))
        if split.nans or not is_near or len(target) > MOST_SHARE * len(row):
            return False
        middle = job.empty(target.shape, target.dtype)
        split.write_middle(middle)
        sort(False, job, target[None], middle[None])
    return True


def select_quantiles(method: Method, job: Job, out: Array, rows: Array, q: Array) -> None:
    """With the bits that `pick_quantiles` gives for the sorted rows."""
    check_fractions(job, rows, q)
    ordered, fractions = job.empty(rows.shape, rows.dtype), q.astype(FLOAT64).tolist()
    pairs = zip(ordered, rows, strict=True)
    if not (can_split(rows) and all(_sort_near(job, *pair, fractions) for pair in pairs)):
        sort(False, job, ordered, rows)
    pick_quantiles(method, job, out, ordered, q)
