"""Walks a tensor for a reduction: threads share the results, and tiles bound the memory."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job, tile_cuts
from tensorwire.core.shapes import Box, Shape


class TileGroup(NamedTuple):
    """The tiles of `x` that reduce to one box of the result, whose reduced axes have length 1."""

    job: Job
    x: Array
    axes: Shape
    box: Box
    tiles: list[Box]

    def fold(self, function: np.ufunc, terms: Callable[[Array], Array], dtype: Any = None) -> Array:
        """Reduce `terms(tile)` over the group's axes and all of its tiles."""

        def part(tile: Box) -> Array:
            self.job.check()
            values = terms(self.x[tile])
            return np.asarray(function.reduce(values, self.axes, dtype, keepdims=True))

        return functools.reduce(function, map(part, self.tiles))


def each_group(job: Job, x: Array, axes: Shape, task: Callable[[TileGroup], object]) -> None:
    """Run `task` on each group of a tensor that has at least one axis and one element."""
    cuts = tile_cuts(x.shape)
    boxes = list(
        itertools.product(
            *([slice(0, 1)] if axis in axes else cut for axis, cut in enumerate(cuts))
        )
    )

    def run(index: int) -> None:
        box = boxes[index]
        choices = (cut if axis in axes else [box[axis]] for axis, cut in enumerate(cuts))
        task(TileGroup(job, x, axes, box, list(itertools.product(*choices))))

    job.split(len(boxes), run)
