"""A region: steps that run as one chain, gathered from the last to the first.

Its axes are numbered as they are found. Each tensor in it has either all of them, or all but the
reduced ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from tensorwire.core.axes import AxisMap, aligned, own_axes, result_axes
from tensorwire.core.shapes import Shape
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.nested import Fused, StepAxes
from tensorwire.ir.op import Fusable

# This bounds the time that a chain takes to compile, and its scratch space.
MOST_STEPS = 48


def source_axes(view: Step) -> AxisMap | None:
    """For a view that only moves, adds or broadcasts axes: which of its own each of its source's
    is. None for any other view."""
    # In a block, a view's fields still describe the whole, so its result is not inferred again.
    result = view.results[0].spec
    through = view.op.axis_rule(result, view.arguments[0].spec) if result.size else None
    return through[0] if through else None


def _through(inner: AxisMap, outer: AxisMap) -> AxisMap:
    return tuple(None if axis is None else outer[axis] for axis in inner)


class _Member(NamedTuple):
    step: Step
    axes: StepAxes


class Region:
    def __init__(self, shape: Shape, position: int) -> None:
        # Among the plan's steps: that of its last, which is where it runs.
        self.position = position
        self.shape = shape
        self.reduced: Shape | None = None
        self._members: list[_Member] = []
        # The ways in which members read each node.
        self.reads: dict[Node, set[AxisMap]] = {}

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def steps(self) -> list[Step]:
        return [member.step for member in reversed(self._members)]

    @property
    def gains(self) -> bool:
        """Whether it is better than its steps would be, one by one."""
        computes = any(isinstance(member.step.op, Fusable) for member in self._members)
        return computes and len(self._members) > 1

    def _missing(self, axes: AxisMap) -> Shape:
        return tuple(axis for axis in own_axes(self.shape) if axis is not None and axis not in axes)

    def add_view(self, step: Step, axes: AxisMap, source: AxisMap) -> bool:
        return self._add(step, axes, (_through(source, axes),))

    def add_elementwise(self, step: Step, axes: AxisMap, follows_reduction: bool) -> bool:
        """A step that is broadcast would be computed many times over, unless it is computed once
        for each result of a reduction."""
        missing = self._missing(axes)
        if missing and self.reduced is None and follows_reduction:
            self.reduced = missing
        if missing and set(missing) != set(self.reduced or ()):
            return False
        return self._add(step, axes, tuple(aligned(n.spec.shape, axes) for n in step.arguments))

    def add_reduction(self, step: Step, axes: AxisMap, reduced: Shape) -> bool:
        shape, result_shape = step.arguments[0].spec.shape, step.results[0].spec.shape
        found = dict(zip(result_axes(shape, reduced, result_shape), axes, strict=True))
        long_axes = [axis for axis in reduced if shape[axis] > 1]
        lengths, missing = tuple(shape[axis] for axis in long_axes), self._missing(axes)
        whole_shape = self.shape
        along: AxisMap
        wanted: Shape
        if shape == result_shape:
            along, wanted = tuple(axes[axis] for axis in long_axes), ()
        elif self.reduced is None and not missing:
            # What the region has so far are results, and these are the axes of their terms.
            along, wanted = tuple(range(len(self.shape), len(self.shape) + len(lengths))), ()
            whole_shape += lengths
        else:
            along = wanted = missing if self.reduced is None else self.reduced
        chosen = tuple(axis for axis in along if axis is not None)
        fits = set(missing) == set(wanted) and lengths == tuple(whole_shape[a] for a in chosen)
        if not fits or self.reduced not in (None, chosen):
            return False
        self.shape, self.reduced = whole_shape, chosen
        found |= zip(long_axes, chosen, strict=True)
        return self._add(step, axes, (tuple(found.get(axis) for axis in own_axes(shape)),))

    def _add(self, step: Step, axes: AxisMap, argument_axes: tuple[AxisMap, ...]) -> bool:
        self._members.append(_Member(step, StepAxes(axes, argument_axes)))
        for node, read_as in zip(step.arguments, argument_axes, strict=True):
            self.reads.setdefault(node, set()).add(read_as)
        return True

    @property
    def is_full(self) -> bool:
        return len(self._members) >= MOST_STEPS

    def as_step(self, is_wanted: Callable[[Node], bool]) -> Step:
        """`is_wanted` tells which results are needed outside."""
        members = self._members[::-1]
        made = {(member.step.results[0], member.axes.result) for member in members}
        read = dict.fromkeys(
            operand
            for step, axes in members
            for operand in zip(step.arguments, axes.arguments, strict=True)
            if operand not in made
        )
        arguments = tuple(node for node, _ in read)
        results = tuple(filter(is_wanted, (step.results[0] for step, _ in members)))
        op = Fused(
            body=Graph(arguments, tuple(self.steps), results),
            shape=self.shape,
            reduced=self.reduced,
            input_axes=tuple(axes for _, axes in read),
            step_axes=tuple(axes for _, axes in members),
        )
        return Step(op, arguments, results, members[-1].step.origin)
