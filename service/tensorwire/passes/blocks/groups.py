"""Finds the groups of steps that are better run a block at a time.

A group starts at a seed: a product, `cdist` or `gather` with a large result, or a step that makes a
large factor. Each axis of that is followed through the steps that read it, which gives two kinds of
candidate:

- One that ends where its results are smallest, as `(a @ b).max(axis=1)` does when rows are cut.
- One that ends in a consumer, as the same does when columns are cut. A consumer is a step that
  works along the very axis that is cut, and so takes the blocks one after another.

The candidate that saves the most memory wins, and no step is in two groups.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.nested import Consumer, Cut
from tensorwire.ir.op import Fusable, Pattern, View
from tensorwire.passes.blocks.consumers import consumer_for, stream_of
from tensorwire.passes.blocks.paths import (
    Axes,
    Capacity,
    Path,
    axis_read,
    choose_cut,
    cuttable_axes,
    follow,
)

# A smaller result stays in the last cache, and is made whole in less time than its blocks take.
SMALLEST_CUT_BYTES = 16 << 20
# Blocks are not worth it if what is kept of them is more than this share of the whole.
_MOST_KEPT = 0.5
# A factor is made in blocks if it is so many times as large as its product.
_LEAST_SHRINKING = 8
# How many steps on from its seed a group may reach. This bounds the time to plan.
_REACH = 64


class Group(NamedTuple):
    # The steps that run on each block, in order, from the seed on.
    members: list[Step]
    # One for each axis that is cut.
    paths: list[Path]
    # The members' results that other steps read. Where there is a consumer, that is its one input.
    outputs: list[Node]
    consumer: Consumer | None
    saved_bytes: float


def find_groups(graph: Graph, capacity: Capacity, check_job: Callable[[], None]) -> Iterator[Group]:
    factors = set(_computed_factors(graph, capacity))
    seeds = [
        at for at, step in enumerate(graph.steps) if _is_seed(step, capacity) or step in factors
    ]
    if not seeds:
        return
    finder = _Finder(graph, capacity)
    for position in seeds:
        check_job()
        if group := finder.claim_from(position):
            yield group


def _is_large(step: Step, capacity: Capacity) -> bool:
    return step.results[0].spec.nbytes > capacity.affordable(SMALLEST_CUT_BYTES)


def _is_seed(step: Step, capacity: Capacity) -> bool:
    return step.op.pattern in (Pattern.CONTRACTION, Pattern.GATHER) and _is_large(step, capacity)


def _computed_factors(graph: Graph, capacity: Capacity) -> Iterator[Step]:
    """The first of the steps that make a large factor of a small product: `normalize(v) @ q`."""
    # For each large result of formulas, the first of the steps that lead up to it.
    firsts: dict[Node, Step] = {}
    for step in graph.steps:
        earlier = [firsts[node] for node in step.arguments if node in firsts]
        if isinstance(step.op, Fusable) and _is_large(step, capacity):
            firsts[step.results[0]] = earlier[0] if earlier else step
        elif isinstance(step.op, View) and earlier:
            firsts[step.results[0]] = earlier[0]
        elif step.op.pattern is Pattern.CONTRACTION:
            least_bytes = _LEAST_SHRINKING * step.results[0].spec.nbytes
            yield from (each for each in earlier if each.results[0].spec.nbytes >= least_bytes)


def _largest_bytes(members: Sequence[Step]) -> int:
    return max(step.results[0].spec.nbytes for step in members if not isinstance(step.op, View))


def _total_bytes(nodes: Iterable[Node]) -> int:
    return sum(node.spec.nbytes for node in nodes)


class _Finder:
    def __init__(self, graph: Graph, capacity: Capacity) -> None:
        self._steps, self._capacity = graph.steps, capacity
        self._wanted, self._readers = set(graph.outputs), graph.readers()
        self._claimed: set[Step] = set()

    def claim_from(self, position: int) -> Group | None:
        """The best group with this seed."""
        seed, *later = self._steps[position : position + _REACH]
        if seed in self._claimed:
            return None
        followed = [follow(seed, axis, later, self._claimed) for axis in cuttable_axes(seed)]
        every_axis = [each.axes for each in followed]
        candidates = [self._ending_small(axes, every_axis) for axes in every_axis]
        candidates += [self._ending_in(reader, axes) for axes, reader in followed if reader]
        best = max(filter(None, candidates), key=lambda group: group.saved_bytes, default=None)
        if best is None:
            return None
        best = self._with_other_sources(best, later)
        self._claimed.update(best.members, best.consumer.graph.steps if best.consumer else ())
        return best

    def _outputs(self, members: Sequence[Step], other_readers: Collection[Step] = ()) -> list[Node]:
        """The members' results that are needed beyond them and the other readers."""
        inside = {*members, *other_readers}
        results = (node for step in members for node in step.results)
        return [n for n in results if n in self._wanted or not inside.issuperset(self._readers[n])]

    def _ending_small(self, axes: Axes, every_axis: Sequence[Axes]) -> Group | None:
        """It is cut along each of the seed's axes that reaches its end, until a block is small."""
        # The steps that the axis passes through. The group ends where the least is kept of them.
        reached = list(axes)
        prefixes = (reached[:count] for count in range(1, len(reached) + 1))
        members = min(prefixes, key=lambda steps: _total_bytes(self._outputs(steps)))
        outputs, whole_bytes = self._outputs(members), _largest_bytes(members)
        paths, block_bytes = [], whole_bytes
        for each in every_axis:
            if each.keys() >= set(members):
                cut = choose_cut(each, block_bytes, whole_bytes, self._capacity)
                block_bytes = block_bytes // cut.length * cut.thickness
                if cut.thickness < cut.length:
                    paths.append(Path(each, cut))
        kept_bytes = _total_bytes(outputs)
        if not paths or kept_bytes > _MOST_KEPT * whole_bytes:
            return None
        return Group(members, paths, outputs, None, whole_bytes - block_bytes - kept_bytes)

    def _ending_in(self, reader: Step, axes: Axes) -> Group | None:
        """With `reader` as its consumer. Only that reads the group, and as its first argument."""
        members, (streamed, *others) = list(axes), reader.arguments
        if streamed.step not in axes or any(node.step in axes for node in others):
            return None
        if self._outputs(members, [reader]):
            return None
        whole_bytes = _largest_bytes(members)
        length, offered = choose_cut(axes, whole_bytes, whole_bytes, self._capacity)
        consumer = consumer_for(reader, self._sole_reader(reader), axes[streamed.step], offered)
        if consumer is None or not self._claimed.isdisjoint(consumer.graph.steps):
            return None
        stream = stream_of(consumer)
        kept_bytes = stream.kept_bytes + _total_bytes(consumer.graph.outputs)
        if stream.thickness >= length or kept_bytes > _MOST_KEPT * whole_bytes:
            return None
        # Counting the block twice leaves a consumer for where it is clearly the smaller.
        saved_bytes = whole_bytes * (1 - 2 * stream.thickness / length) - kept_bytes
        path = Path(axes, Cut(length, stream.thickness))
        return Group(members, [path], [streamed], consumer, saved_bytes)

    def _sole_reader(self, step: Step) -> Step | None:
        """The very next step, if nothing else needs this one's results."""
        following = self._steps[self._steps.index(step) + 1 :][:1]
        return following[0] if following and not self._outputs([step], following) else None

    def _with_other_sources(self, group: Group, later: Sequence[Step]) -> Group:
        """Take in large results that only members read, such as `x[j]` in `x[i] * x[j]`."""
        seed, members = group.members[0], set(group.members)
        for step in reversed(later):
            if step in members or step in self._claimed or isinstance(step.op, View):
                continue
            is_large = _is_large(step, self._capacity)
            if len(step.results) > 1 or not is_large or self._outputs([step], members):
                continue
            readers = self._readers[step.results[0]]
            found = [axis_read(step, readers, path.axes) for path in group.paths]
            if None not in found:
                members.add(step)
                for path, axis in zip(group.paths, found, strict=True):
                    path.axes[step] = axis or 0
        return group._replace(members=[step for step in (seed, *later) if step in members])
