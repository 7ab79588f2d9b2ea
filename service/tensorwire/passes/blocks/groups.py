"""Finds the steps that are better run a block at a time, and the shape of the blocks.

A group starts at a seed: a product, `cdist` or `gather` with a large result. One axis of that is
followed through the steps that read it, for as long as they can be cut along it. The group ends
where its results are smallest, or in a drain, which takes the blocks one by one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tensorwire.cpu.kernels.linalg.products.blocks import even_step
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.op import View
from tensorwire.ops.products.distances import Cdist
from tensorwire.ops.products.matmul import MatrixProduct
from tensorwire.ops.shapes.shaping import Gather
from tensorwire.passes.blocks.axes import axes_through
from tensorwire.passes.blocks.drains import Drain, drain_for

# A block stays in the cache, and takes long enough to hide the Python that runs its steps.
BLOCK_BYTES = 2 << 20
# A smaller result is as well made whole.
SMALLEST_CUT_BYTES = 4 << 20
# Each block of a product packs the other factor, which this many rows or columns repay.
_LEAST_SIDE = 48
_TILE_COLUMNS = 16
# How many steps on from its seed a group may reach. This bounds the time to plan.
_REACH = 64

# For each step, the axis of its results along which it is cut.
Axes: TypeAlias = dict[Step, int]


class Cut(NamedTuple):
    axes: Axes
    length: int
    # Of a block, along this cut.
    thickness: int


class Group(NamedTuple):
    members: list[Step]
    cuts: list[Cut]
    # The members' results that other steps read. Where there is a drain, that is its one input.
    outputs: list[Node]
    drain: Drain | None
    saved_bytes: float


def find_groups(steps: Sequence[Step], wanted: Collection[Node], threads: int) -> Iterator[Group]:
    seeds = [position for position, step in enumerate(steps) if _is_seed(step)]
    if seeds:
        finder = _Finder(steps, set(wanted), threads)
        yield from filter(None, map(finder.claim_from, seeds))


def _is_seed(step: Step) -> bool:
    is_source = isinstance(step.op, MatrixProduct | Cdist | Gather)
    return is_source and step.results[0].spec.nbytes > SMALLEST_CUT_BYTES


def _largest_bytes(members: Sequence[Step]) -> int:
    return max(step.results[0].spec.nbytes for step in members if not isinstance(step.op, View))


class _Finder:
    def __init__(self, steps: Sequence[Step], wanted: set[Node], threads: int) -> None:
        self._steps, self._wanted, self._threads = steps, wanted, threads
        self._claimed: set[Step] = set()
        self._readers: defaultdict[Node, list[Step]] = defaultdict(list)
        for step in steps:
            for node in step.arguments:
                self._readers[node].append(step)

    def claim_from(self, position: int) -> Group | None:
        """The group that saves the most memory, among those with this seed."""
        seed, *later = self._steps[position : position + _REACH]
        through = None if seed in self._claimed else axes_through(seed)
        cuttable = sorted({axis for axes in through or () for axis in axes if axis is not None})
        followed = [self._follow(seed, axis, later) for axis in cuttable]
        every_cut = [axes for axes, _ in followed]
        groups = [self._with_small_results(axes, every_cut) for axes in every_cut]
        groups += [self._with_drain(axes, last) for axes, last in followed if last]
        best = max(filter(None, groups), key=lambda group: group.saved_bytes, default=None)
        if best is None:
            return None
        best = self._with_other_sources(best, later)
        self._claimed.update(best.members, best.drain.steps if best.drain else ())
        return best

    def _follow(self, seed: Step, axis: int, later: Sequence[Step]) -> tuple[Axes, Step | None]:
        """The steps that can be cut along the seed's axis, and the first reader that cannot."""
        axes, inside = {seed: axis}, {seed.results[0]: axis}
        for step in later:
            if inside.keys().isdisjoint(step.arguments):
                continue
            if step in self._claimed:
                break
            through = None if isinstance(step.op, Gather) else axes_through(step)
            pairs = zip(step.arguments, through or (), strict=False)
            becomes = {each[inside[node]] for node, each in pairs if node in inside}
            if len(becomes) != 1 or (own := becomes.pop()) is None:
                return axes, step
            axes[step] = own
            inside |= dict.fromkeys(step.results, own)
        return axes, None

    def _outputs(self, members: Sequence[Step], drained_by: Collection[Step] = ()) -> list[Node]:
        own = {*members, *drained_by}
        results = (node for step in members for node in step.results)
        return [n for n in results if n in self._wanted or not own.issuperset(self._readers[n])]

    def _with_small_results(self, axes: Axes, every_cut: Sequence[Axes]) -> Group | None:
        reached = list(axes)
        starts = (reached[: count + 1] for count in range(len(reached)))
        members = min(starts, key=lambda some: sum(n.spec.nbytes for n in self._outputs(some)))
        outputs, whole_bytes = self._outputs(members), _largest_bytes(members)
        kept_bytes = sum(node.spec.nbytes for node in outputs)
        cuts, block_bytes = [], whole_bytes
        for each in every_cut:
            if each.keys() >= set(members):
                cut = self._cut(each, block_bytes, whole_bytes)
                block_bytes = block_bytes // cut.length * cut.thickness
                cuts += [cut] if cut.thickness < cut.length else []
        if not cuts or 2 * kept_bytes > whole_bytes:
            return None
        return Group(members, cuts, outputs, None, whole_bytes - block_bytes - kept_bytes)

    def _with_drain(self, axes: Axes, reader: Step) -> Group | None:
        members, x = list(axes), reader.arguments[0]
        if x.step not in axes or self._outputs(members, [reader]):
            return None
        if any(node.step in axes for node in reader.arguments[1:]):
            return None
        whole_bytes = _largest_bytes(members)
        cut = self._cut(axes, whole_bytes, whole_bytes)
        # A drain may flatten its input first, if the very next step takes all of that.
        following = self._steps[self._steps.index(reader) + 1 :][:1]
        is_private = following and not self._outputs([reader], following)
        drain = drain_for(reader, following[0] if is_private else None, axes[x.step], cut.thickness)
        if drain is None or drain.thickness >= cut.length or self._claimed & {*drain.steps}:
            return None
        kept_bytes = drain.kept_bytes + sum(node.spec.nbytes for node in drain.steps[-1].results)
        if 2 * kept_bytes > whole_bytes:
            return None
        # Counting the block twice leaves a drain for where it is clearly the smaller.
        saved_bytes = whole_bytes * (1 - 2 * drain.thickness / cut.length) - kept_bytes
        return Group(members, [cut._replace(thickness=drain.thickness)], [x], drain, saved_bytes)

    def _cut(self, axes: Axes, block_bytes: int, whole_bytes: int) -> Cut:
        """Cut a block further, so that those of all threads are well short of the whole."""
        seed, axis = next(iter(axes.items()))
        shape, shares = seed.results[0].spec.shape, 2 * self._threads
        wanted_bytes = min(BLOCK_BYTES, max(BLOCK_BYTES // 8, whole_bytes // shares))
        length = shape[axis]
        thickness = length * wanted_bytes // block_bytes
        if not isinstance(seed.op, Gather) and axis >= len(shape) - 2:
            thickness = max(
                thickness, min(_LEAST_SIDE, length * whole_bytes // block_bytes // shares)
            )
        multiple = _TILE_COLUMNS if axis == len(shape) - 1 and thickness >= _LEAST_SIDE else 1
        return Cut(axes, length, even_step(length, thickness, multiple))

    def _with_other_sources(self, group: Group, later: Sequence[Step]) -> Group:
        """Take in large results that only members read, such as `x[j]` in `x[i] * x[j]`."""
        seed, members = group.members[0], set(group.members)
        for step in reversed(later):
            result = step.results[0]
            is_free = step not in members and step not in self._claimed and len(step.results) == 1
            if not is_free or result in self._wanted or result.spec.nbytes <= SMALLEST_CUT_BYTES:
                continue
            readers = self._readers[result]
            if isinstance(step.op, View) or not members.issuperset(readers):
                continue
            found = [_axis_read(step, readers, cut.axes) for cut in group.cuts]
            if None not in found:
                members.add(step)
                for cut, axis in zip(group.cuts, found, strict=True):
                    cut.axes[step] = axis or 0
        return group._replace(members=[step for step in (seed, *later) if step in members])


def _axis_read(step: Step, readers: Sequence[Step], axes: Axes) -> int | None:
    """The axis of a step's result along which all its readers are cut, if it can be cut there."""
    found: set[int | None] = set()
    for reader in readers:
        if isinstance(reader.op, Gather):
            return None
        for node, through in zip(reader.arguments, axes_through(reader) or (), strict=True):
            if node is step.results[0]:
                found.add(through.index(axes[reader]) if axes[reader] in through else None)
    axis = found.pop()
    return axis if not found and any(axis in each for each in axes_through(step) or ()) else None
