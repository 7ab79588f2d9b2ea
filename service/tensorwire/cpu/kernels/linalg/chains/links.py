"""A chain of matrix products, as data, and the walk along it in any arithmetic."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job, tile_cuts
from tensorwire.core.shapes import Box, Shape
from tensorwire.cpu.kernels.linalg.products import Sizes


class Link(NamedTuple):
    """One product. Its factors are numbered: first the operands, then earlier links' results."""

    left: int
    right: int
    # The orders in which the factors' axes merge into stacks of matrices.
    left_axes: Shape
    right_axes: Shape
    sizes: Sizes
    shape: Shape


def _spent(links: Sequence[Link]) -> list[set[int]]:
    """For each link, the factors that no later one needs."""
    last = {number: i for i, link in enumerate(links) for number in (link.left, link.right)}
    return [{n for n in (link.left, link.right) if last[n] == i} for i, link in enumerate(links)]


def peak_elements(links: Sequence[Link], operand_count: int) -> int:
    """The most that `follow` holds at once, if it has to copy every factor."""
    held: dict[int, int] = {}
    live = peak = 0
    for number, (link, spent) in enumerate(zip(links, _spent(links), strict=True), operand_count):
        held[number] = math.prod(link.shape)
        live += held[number]
        peak = max(peak, live + link.sizes.factor_elements)
        live -= sum(held.pop(factor, 0) for factor in spent)
    return peak


def _stack(job: Job, factor: Array, axes: Shape, shape: Shape) -> Array:
    moved = factor.transpose(axes)
    try:
        return moved.reshape(shape, copy=False)
    except ValueError:
        if factor.dtype.hasobject:
            return moved.reshape(shape)
    dense = job.empty(moved.shape, moved.dtype)
    job.copy(dense, moved)
    return dense.reshape(shape)


def follow(
    job: Job,
    links: Sequence[Link],
    operands: Sequence[Array],
    multiply: Callable[[Array, Array], Array],
) -> Array:
    """The last link's result. `multiply` takes and gives stacks of matrices."""
    held = dict(enumerate(operands))
    for number, (link, spent) in enumerate(zip(links, _spent(links), strict=True), len(operands)):
        job.check()
        members, rows, depth, columns = link.sizes
        held[number] = multiply(
            _stack(job, held[link.left], link.left_axes, (members, rows, depth)),
            _stack(job, held[link.right], link.right_axes, (members, depth, columns)),
        ).reshape(link.shape)
        for factor in spent:
            del held[factor]
    return held[number]


def term_boxes(job: Job, left: Array, right: Array, terms: int) -> Iterator[Box]:
    """Slices of members, rows, columns and depth, each with at most so many terms."""
    shape = *left.shape[:2], right.shape[2], left.shape[2]
    for box in itertools.product(*tile_cuts(shape, terms)):
        job.check()
        yield box
