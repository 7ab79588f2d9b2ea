"""Follows one axis of a large result through the steps that read it, and chooses how to cut it."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from tensorwire.core.axes import AxisMap
from tensorwire.cpu.kernels.linalg.products.blocks import even_step
from tensorwire.ir.graph import Step
from tensorwire.ir.nested import Cut
from tensorwire.ir.op import Pattern

# A block stays in the cache, and takes long enough to hide the Python that runs its steps.
BLOCK_BYTES = 4 << 20
# With so many blocks for each thread, all those under way are well short of the whole.
_BLOCKS_TO_A_THREAD = 2
# Each block of a product packs the other factor, which this many rows or columns repay.
_LEAST_SIDE = 48
_TILE_COLUMNS = 16
# With less memory than this for each thread, sizes that were chosen for speed are quartered.
_AMPLE_BYTES = 128 << 20

# For each step, in order, the axis of its results that the followed axis has become.
Axes: TypeAlias = dict[Step, int]


class Capacity(NamedTuple):
    """What there is to run blocks with."""

    threads: int
    memory_bytes: int

    def affordable(self, nbytes: int) -> int:
        return nbytes if self.memory_bytes >= self.threads * _AMPLE_BYTES else nbytes // 4


class Path(NamedTuple):
    """A followed axis, and its cut."""

    axes: Axes
    cut: Cut


class Followed(NamedTuple):
    axes: Axes
    # The first reader that cannot be cut along the axis, if one ended the way.
    blocked_by: Step | None


def axes_through(step: Step) -> Sequence[AxisMap] | None:
    return step.op.axes_through(*step.specs)


def cuttable_axes(step: Step) -> list[int]:
    return sorted({axis for axes in axes_through(step) or () for axis in axes if axis is not None})


def follow(seed: Step, axis: int, later: Sequence[Step], claimed: Collection[Step]) -> Followed:
    """Go on through the later steps for as long as the axis stays one axis of their results."""
    axes, node_axes = {seed: axis}, {seed.results[0]: axis}
    for step in later:
        if node_axes.keys().isdisjoint(step.arguments):
            continue
        if step in claimed:
            break
        # A gather's checkpoint needs its arguments whole, so it can only start a group.
        through = None if step.op.pattern is Pattern.GATHER else axes_through(step)
        pairs = zip(step.arguments, through or (), strict=False)
        becomes = {each[node_axes[node]] for node, each in pairs if node in node_axes}
        if len(becomes) != 1 or (result_axis := becomes.pop()) is None:
            return Followed(axes, step)
        axes[step] = result_axis
        node_axes |= dict.fromkeys(step.results, result_axis)
    return Followed(axes, None)


def axis_read(step: Step, readers: Sequence[Step], axes: Axes) -> int | None:
    """The axis of a step's result along which all its readers are cut, if it can be cut there."""
    found: set[int | None] = set()
    for reader in readers:
        if reader.op.pattern is Pattern.GATHER:
            return None
        for node, through in zip(reader.arguments, axes_through(reader) or (), strict=True):
            if node is step.results[0]:
                found.add(through.index(axes[reader]) if axes[reader] in through else None)
    axis = found.pop()
    return axis if not found and axis in cuttable_axes(step) else None


def choose_cut(axes: Axes, block_bytes: int, whole_bytes: int, capacity: Capacity) -> Cut:
    """Cut further a block that earlier cuts have left at `block_bytes`."""
    seed, axis = next(iter(axes.items()))
    shape, threads = seed.results[0].spec.shape, capacity.threads
    length, blocks = shape[axis], _BLOCKS_TO_A_THREAD * threads
    most_bytes = capacity.affordable(BLOCK_BYTES)
    wanted_bytes = min(most_bytes, max(most_bytes // 8, whole_bytes // blocks))
    thickness = length * wanted_bytes // block_bytes
    if seed.op.pattern is Pattern.CONTRACTION and axis >= len(shape) - 2:
        thickest = length * whole_bytes // block_bytes // blocks
        thickness = max(thickness, min(_LEAST_SIDE, thickest))
    if block_bytes == whole_bytes and 0 < thickness < length:
        # Each thread gets as many blocks as the others.
        thickness = math.ceil(length / (math.ceil(length / (thickness * threads)) * threads))
    is_wide = axis == len(shape) - 1 and thickness >= _LEAST_SIDE
    return Cut(length, even_step(length, thickness, _TILE_COLUMNS if is_wide else 1))
