"""Cuts a stack of products into blocks, by its shape alone."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job, tile_cuts
from tensorwire.core.products import Sizes as Sizes
from tensorwire.core.shapes import Box, Shape, unravel

Index: TypeAlias = tuple[int, ...]
# `(out, left, right)`, three stacks of one length. Returns the first index that does not fit.
BlockTask: TypeAlias = Callable[[Array, Array, Array], Index | None]


def sizes_of(out: Array, left: Array) -> Sizes:
    return Sizes(math.prod(out.shape[:-2]), out.shape[-2], left.shape[-1], out.shape[-1])


def even_step(length: int, most: int, multiple: int = 1) -> int:
    """Cuts `length` into parts of about one size. Only `multiple` may take it past `most`."""
    parts = max(1, -(-length // max(1, most)))
    return max(1, min(length, -(-length // (parts * multiple)) * multiple))


def with_members(whole: Sizes, block: Sizes, elements: int, work: int) -> Sizes:
    """Where a block of one member is a whole product, take as many as the two bounds allow."""
    if block[1:] != whole[1:]:
        return block
    most = min(
        elements // (block.factor_elements + block.result_elements),
        work // (block.result_elements * block.depth),
    )
    return block._replace(members=even_step(whole.members, most))


def small_block(whole: Sizes) -> Sizes:
    """For the methods that keep many temporary arrays."""
    rows, columns = even_step(whole.rows, 256), even_step(whole.columns, 256)
    block = Sizes(1, rows, even_step(whole.depth, max(256, 2**17 // (rows + columns))), columns)
    return with_members(whole, block, 2**17, 2**24)


def stack_boxes(batch: Shape, members: int, *axes: tuple[int, int]) -> list[Box]:
    """Boxes of at most `members` matrices, cut further along each (length, step) of `axes`."""
    cuts = [tile_cuts((length,), step)[0] for length, step in axes]
    return list(itertools.product(*tile_cuts(batch, max(1, members)), *cuts))


def _as_stack(matrices: Array) -> Array:
    """Copies only several small matrices, whose batch axes cannot be read as one."""
    return matrices if matrices.ndim == 3 else matrices.reshape(-1, *matrices.shape[-2:])


def as_stacks(*arrays: Array) -> list[Array] | None:
    """Views with one batch axis, or None if that would take a copy."""
    if arrays[0].ndim == 3:
        return list(arrays)
    try:
        return [each.reshape(-1, *each.shape[-2:], copy=False) for each in arrays]
    except ValueError:
        return None


def split_blocks(
    job: Job, block: Sizes, task: BlockTask, out: Array, left: Array, right: Array
) -> Index | None:
    """Run `task` on each block, at full depth. Returns the row-major first index that it gave."""
    *batch, rows, columns = out.shape
    found: list[Index] = []

    def run(part: Array, a: Array, b: Array, corner: Index) -> None:
        if found and min(found) < corner:
            return
        if (index := task(_as_stack(part), _as_stack(a), _as_stack(b))) is not None:
            within = *unravel(index[0], part.shape[:-2]), *index[1:]
            found.append(tuple(map(operator.add, corner, within)))

    def run_box(number: int) -> None:
        *members, down, across = box = boxes[number]
        corner = tuple([axis.start for axis in box])
        run(out[box], left[*members, down], right[*members, :, across], corner)

    if math.prod(batch) <= block.members and rows <= block.rows and columns <= block.columns:
        run(out, left, right, (0,) * out.ndim)
    else:
        boxes = stack_boxes(
            tuple(batch), block.members, (rows, block.rows), (columns, block.columns)
        )
        job.split(len(boxes), run_box)
    return min(found, default=None)


def depth_slices(job: Job, left: Array, right: Array, step: int) -> Iterator[tuple[Array, Array]]:
    for start in range(0, left.shape[-1], step):
        job.check()
        yield left[..., start : start + step], right[..., start : start + step, :]


def add_spans(
    job: Job, span: int, fill: Callable[[Array, Array, Array], bool], *stacks: Array
) -> bool:
    """Fill `out` from `(out, left, right)`, a `span` of the depth at a time.

    The spans are added in pairs, so rounding grows only with the logarithm of their number.
    Passes on what `fill` returns: False if every result is sure to be finite.
    """
    out, left, right = stacks
    if (depth := left.shape[2]) <= span:
        return fill(out, left, right)
    middle = -(-depth // span) // 2 * span
    halves = (out, slice(0, middle)), (job.empty(out.shape, out.dtype), slice(middle, depth))

    def fill_half(number: int) -> None:
        target, terms = halves[number]
        add_spans(job, span, fill, target, left[..., terms], right[:, terms])

    job.split(2, fill_half)
    out += halves[1][0]
    return True


def pending_sums(whole: Sizes, block: Sizes) -> int:
    """The most partial results that one thread holds in `add_spans`."""
    return (-(-whole.depth // block.depth) - 1).bit_length()
