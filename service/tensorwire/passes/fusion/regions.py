"""A region: steps that run as one chain, gathered from the last to the first.

Its axes are numbered as they are found. Each tensor in it has either all of them, or all but the
reduced ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from pydantic import SkipValidation

from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.kernel import AxisMap
from tensorwire.cpu.chains.sweeps import dense_strides
from tensorwire.cpu.codegen.values import Elements
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.op import Input, Kernel, Primitive, View
from tensorwire.ops.chains import ChainBuilder, Fusable, aligned, own_axes, result_axes
from tensorwire.passes.layout import view_strides
from tensorwire.request.fields import TENSOR_LIST

# This bounds the time that a chain takes to compile, and its scratch space.
MOST_STEPS = 48


class Fused(Primitive):
    """The steps of a region, as one."""

    inputs = (Input(TENSOR_LIST, "What the steps read.", strided=True),)

    kernel: SkipValidation[Kernel]

    def lower(self, *_specs: object) -> Kernel:
        return self.kernel


def source_axes(view: Step) -> AxisMap | None:
    """For a view that only moves, adds or broadcasts axes: which of its own each of its source's
    is. None for any other view."""
    assert isinstance(view.op, View)
    (source,), (dtype, shape) = view.arguments, view.results[0].spec
    if dtype != source.spec.dtype or not math.prod(shape):
        return None
    strides = view_strides(view.op, source, None, shape) or dense_strides(shape, dtype.itemsize)
    own = [(each, axis) for axis, each in enumerate(zip(shape, strides, strict=True))]
    moving = [(each, axis) for each, axis in own if each[0] > 1 and each[1]]
    theirs = [
        *zip(source.spec.shape, dense_strides(source.spec.shape, dtype.itemsize), strict=True)
    ]
    if sorted(each for each, _ in moving) != sorted(each for each in theirs if each[0] > 1):
        return None
    return tuple(map(dict(moving).get, theirs))


def _through(inner: AxisMap, outer: AxisMap) -> AxisMap:
    return tuple(None if axis is None else outer[axis] for axis in inner)


class _Member(NamedTuple):
    step: Step
    axes: AxisMap
    argument_axes: tuple[AxisMap, ...]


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
        self._members.append(_Member(step, axes, argument_axes))
        for node, read_as in zip(step.arguments, argument_axes, strict=True):
            self.reads.setdefault(node, set()).add(read_as)
        return True

    @property
    def is_full(self) -> bool:
        return len(self._members) >= MOST_STEPS

    def as_step(self, is_wanted: Callable[[Node], bool]) -> Step:
        """`is_wanted` tells which results are needed outside."""
        builder = ChainBuilder(self.shape, self.reduced)
        values: dict[tuple[Node, AxisMap], Elements] = {}
        arguments, results, outputs = [], [], []
        for step, axes, argument_axes in reversed(self._members):
            operands = list(zip(step.arguments, argument_axes, strict=True))
            for node, read_as in operands:
                if (node, read_as) not in values:
                    values[node, read_as] = builder.read(node.spec.dtype, read_as)
                    arguments.append(node)
            (result,), given = step.results, [values[each] for each in operands]
            if isinstance(step.op, Fusable):
                builder.begin_step(result.spec.dtype, axes, step.origin)
                given[0] = step.op.record([node.spec for node in step.arguments], *given)
            values[result, axes] = given[0]
            if is_wanted(result):
                results.append(result)
                outputs.append((given[0], axes))
        op = Fused.model_construct(kernel=builder.finish(outputs))
        return Step(op, tuple(arguments), tuple(results), self._members[0].step.origin)
