"""Running sums, products and extremes.

Each line is worked through from its start by one thread. Blocks summed apart would be faster on one
long line, but would round in another way than NumPy does. So only a line of integers is shared.
"""

import itertools
import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import COMPLEX128, FLOAT64, DType, is_complex
from tensorwire.core.job import TILE_ELEMENTS, Job, tile_cuts
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box, unravel
from tensorwire.cpu.kernels.statistics import extremes
from tensorwire.cpu.kernels.statistics.totals import SAFE_INTEGER, add_up_integers, run_quickly

# Lines side by side: enough for whole cache lines, and few enough for a tile to have many steps.
_FEWEST_LINES, _MOST_LINES = 256, 4096


def _accumulate(function: np.ufunc, out: Array, x: Array, totals: Array, first: bool) -> int | None:
    """Carry `totals` through a tile. Returns the first position whose result does not fit."""
    wide = x.astype(totals.dtype)
    if not first:
        function(totals, wide[:, 0], out=wide[:, 0])
    function.accumulate(wide, axis=1, out=wide)
    assign(out, wide)
    exact = out.dtype.kind in "iu"
    lost = None
    if exact or not np.isfinite(out).all():
        before = np.concatenate((totals[:, None], wide[:, :-1]), axis=1)
        if exact:
            # A result that wrapped is off by 2^64 or more, which float64's rounding cannot hide.
            lost = np.abs(function(before, x, dtype=FLOAT64) - wide) > SAFE_INTEGER
        else:
            lost = ~np.isfinite(out) & np.isfinite(before) & np.isfinite(x)
    totals[...] = wide[:, -1]
    return None if lost is None else first_true(lost)


def _wide_dtype(dtype: DType) -> DType:
    return dtype if dtype.kind in "iu" else COMPLEX128 if is_complex(dtype) else FLOAT64


def _cuts(job: Job, count: int, length: int, lines: int) -> list[list[slice]]:
    """Lines are independent, so the way that they are shared out changes no result."""
    shares = job.threads if count < job.threads and length * lines > TILE_ELEMENTS else 1
    width = min(lines, _MOST_LINES, max(_FEWEST_LINES, -(-lines // shares)))
    across = [slice(start, start + width) for start in range(0, lines, width)]
    return [*tile_cuts((count, length), TILE_ELEMENTS // width), across]


def keep_extremes(function: np.ufunc, axis: int, job: Job, out: Array, x: Array) -> None:
    shape = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    target, source = out.reshape(shape), x.reshape(shape)
    outer, along, across = _cuts(job, *shape)
    groups = list(itertools.product(outer, across))

    def task(number: int) -> None:
        rows, columns = groups[number]
        for part in along:
            job.check()
            if x.dtype in extremes.DTYPES:
                box = zip((rows, part, columns), shape, strict=True)
                bounds = [end for each, length in box for end in each.indices(length)[:2]]
                extremes.carry(target, source, function is np.maximum, *bounds)
                continue
            tile = target[rows, part, columns]
            function.accumulate(source[rows, part, columns], axis=1, out=tile)
            if part.start:
                function(target[rows, part.start - 1, None, columns], tile, out=tile)

    job.split(len(groups), task)


def run_along(function: np.ufunc, axis: int, job: Job, out: Array, x: Array) -> None:
    """`out` may be one longer than `x`, and then starts with the function's identity."""
    count, lines = math.prod(out.shape[:axis]), math.prod(out.shape[axis + 1 :])
    whole, source = out.reshape(count, -1, lines), x.reshape(count, -1, lines)
    initial = whole.shape[1] - source.shape[1]
    whole[:, :initial] = function.identity
    target = whole[:, initial:]
    is_one_sum = function is np.add and count == lines == 1
    if is_one_sum and add_up_integers(job, target[0, :, 0], source[0, :, 0]):
        return
    outer, along, across = _cuts(job, *source.shape)
    groups = list(itertools.product(outer, across))

    def refuse(position: int, box: Box) -> None:
        corner = np.add([part.start for part in box], (0, initial, 0))
        index = corner + unravel(position, source[box].shape)
        refuse_overflow(int(np.ravel_multi_index(tuple(index), whole.shape)), out)

    def task(number: int) -> None:
        rows, columns = groups[number]
        # Only -0.0 leaves every float as it is when added to it.
        start = -0.0 if function is np.add else 1
        totals = np.full(source[rows, 0, columns].shape, start, _wide_dtype(out.dtype))
        for part in along:
            job.check()
            box = rows, part, columns
            if run_quickly(function.__name__, target[box], source[box], totals):
                continue
            lost = _accumulate(function, target[box], source[box], totals, not part.start)
            if lost is not None:
                refuse(lost, box)

    job.split(len(groups) if along else 0, task)
