"""Replaces runs of elementwise steps, reductions and views with steps that make one pass.

Steps are visited from the last to the first. Each joins the region that first reads its result, or
one that reads the same tensor as it does, or else starts a region. No step is computed twice.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

from tensorwire.core.axes import AxisMap, own_axes, result_axes
from tensorwire.cpu.lowering import may_refuse
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.op import Fusable, View, can_fuse
from tensorwire.passes.fusion.assignments import fuse_assignments
from tensorwire.passes.fusion.regions import Region, source_axes
from tensorwire.passes.fusion.slices import slice_first


def fuse(graph: Graph, check_job: Callable[[], None] = lambda: None) -> Graph:
    if len(graph.steps) < 2:
        return graph
    graph = slice_first(graph)
    return fuse_assignments(graph.with_steps(_Fuser(graph, check_job).fused_steps()))


def _reduced_axes(step: Step) -> tuple[int, ...] | None:
    assert isinstance(step.op, Fusable)
    return step.op.reduced_axes(step.specs)


class _Fuser:
    def __init__(self, graph: Graph, check_job: Callable[[], None]) -> None:
        self._steps = steps = graph.steps
        self._wanted = set(graph.outputs)
        self._readers = graph.readers()
        self._views: dict[Step, AxisMap] = {}
        # The results of steps that can fuse, even seen through views; and of those, the ones that
        # are a reduction's results or are made from them one for one.
        self._from_formulas: set[Node] = set()
        self._from_reductions: set[Node] = set()
        for step in steps:
            self._survey(step)

        self._regions: dict[Step, Region] = {}
        self._read_by: defaultdict[Node, list[Region]] = defaultdict(list)
        self._runs_at: dict[Step, int] = {}
        # The steps visited so far that may fail, with their positions.
        self._fallible: list[tuple[int, Step]] = []
        for position, step in reversed(list(enumerate(steps))):
            check_job()
            self._place(position, step)

    def _survey(self, step: Step) -> None:
        result = step.results[0]
        if not can_fuse(step.op, [node.spec for node in (*step.arguments, result)]):
            return
        if isinstance(step.op, View) and step.arguments[0] in self._from_formulas:
            if (axes := source_axes(step)) is None:
                return
            self._views[step] = axes
        elif not isinstance(step.op, Fusable):
            return
        self._from_formulas.add(result)
        reduces = step not in self._views and _reduced_axes(step) is not None
        alike = [node for node in step.arguments if node.spec.size == result.spec.size]
        if (reduces and not alike) or not self._from_reductions.isdisjoint(alike):
            self._from_reductions.add(result)

    def _place(self, position: int, step: Step) -> None:
        may_fail = may_refuse(step.op, step.specs)
        region = None
        if step.results[0] in self._from_formulas:
            region = self._join(step, may_fail) or self._start(position, step)
        if region:
            self._regions[step] = region
        self._runs_at[step] = region.position if region else position
        if may_fail:
            self._fallible.append((position, step))

    def _join(self, step: Step, may_fail: bool) -> Region | None:
        (result,) = step.results
        needed_at = min((self._runs_at[each] for each in self._readers[result]), default=None)
        for region, axes in self._openings(step):
            in_time = needed_at is None or region.position <= needed_at
            in_order = not (may_fail and self._overtaken_in(region))
            # A view that is read elsewhere too would become a copy.
            costless = step not in self._views or not self._is_wanted_outside(result, region)
            if (
                in_time
                and in_order
                and costless
                and not region.is_full
                and self._add(region, step, axes)
            ):
                return region
        return None

    def _openings(self, step: Step) -> Iterator[tuple[Region, AxisMap]]:
        """The regions that a step might join, each with the axes that its result would have."""
        (result,) = step.results
        for region in self._regions_reading(result):
            if len(region.reads[result]) == 1:
                yield region, next(iter(region.reads[result]))
        if step in self._views:
            return
        reduced = _reduced_axes(step)
        for node in step.arguments:
            if reduced is None and node.spec.shape != result.spec.shape:
                continue
            own = result_axes(node.spec.shape, reduced or (), result.spec.shape)
            for region in self._regions_reading(node):
                if result not in region.reads and node.spec.size == region.size:
                    axes = min(region.reads[node], key=repr)
                    yield region, tuple(None if axis is None else axes[axis] for axis in own)

    def _regions_reading(self, node: Node) -> list[Region]:
        """The few that run first, which keeps planning quick for a node with many readers."""
        return self._read_by[node][:-5:-1]

    def _overtaken_in(self, region: Region) -> bool:
        """Whether a later step could fail before the region runs, and hide this step's error."""
        for position, later in reversed(self._fallible):
            if position > region.position:
                break
            if self._regions.get(later) is not region:
                return True
        return False

    def _start(self, position: int, step: Step) -> Region | None:
        (result,) = step.results
        # A view is worth computing only in place of a copy.
        if step in self._views and not self._is_copied(result):
            return None
        region = Region(result.spec.shape, position)
        self._add(region, step, own_axes(result.spec.shape))
        return region

    def _is_copied(self, view: Node) -> bool:
        return view in self._wanted or any(
            node is view and not input_.strided
            for reader in self._readers[view]
            for node, (input_, _) in zip(
                reader.arguments, reader.op.places(len(reader.arguments)), strict=True
            )
        )

    def _add(self, region: Region, step: Step, axes: AxisMap) -> bool:
        if step in self._views:
            added = region.add_view(step, axes, self._views[step])
        elif (reduced := _reduced_axes(step)) is None:
            added = region.add_elementwise(step, axes, step.results[0] in self._from_reductions)
        else:
            added = region.add_reduction(step, axes, reduced)
        for node in step.arguments if added else ():
            if region not in self._regions_reading(node):
                self._read_by[node].append(region)
        return added

    def _is_wanted_outside(self, node: Node, region: Region) -> bool:
        readers = self._readers[node]
        return node in self._wanted or any(self._regions.get(r) is not region for r in readers)

    def fused_steps(self) -> Iterator[Step]:
        for position, step in enumerate(self._steps):
            region = self._regions.get(step)
            if region is None:
                yield step
            elif position == region.position and not region.gains:
                yield from region.steps
            elif position == region.position:
                yield region.as_step(functools.partial(self._is_wanted_outside, region=region))
