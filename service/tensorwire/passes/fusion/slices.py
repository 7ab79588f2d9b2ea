"""Moves a slice or a reshape ahead of the elementwise steps that it looks at.

`(2 * x + y)[::2]` becomes `2 * x[::2] + y[::2]`, which can join the steps after it. Steps that may
fail stay as they are, since an element that the slice drops must still be checked.
"""

from collections.abc import Iterator, Sequence

from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.lowering import may_refuse
from tensorwire.ir.graph import Graph, Node, Step, new_node
from tensorwire.ir.op import Fusable, View, can_fuse
from tensorwire.ops.shapes.views import Expand
from tensorwire.passes.fusion.regions import MOST_STEPS, source_axes

# Under this many elements, the planning would take longer than the pass that it saves.
SMALLEST_MOVED = 1 << 14


def slice_first(graph: Graph) -> Graph:
    if not any(isinstance(step.op, View) and _looks_at_much(step) for step in graph.steps):
        return graph
    mover = _Mover(graph)
    for step in reversed(graph.steps):
        if isinstance(step.op, View) and step not in mover.replaced:
            mover.move(step)
    return graph.with_steps(new for step in graph.steps for new in mover.replaced.get(step, [step]))


def _looks_at_much(view: Step) -> bool:
    return view.arguments[0].spec.size >= SMALLEST_MOVED


def _takes_any_layout(view: Step) -> bool:
    return view.op.inputs[0].strided


class _Mover:
    def __init__(self, graph: Graph) -> None:
        self._wanted = set(graph.outputs)
        self._makers = {node: step for step in graph.steps for node in step.results}
        self._positions = {step: position for position, step in enumerate(graph.steps)}
        self._readers = graph.readers()
        self.replaced: dict[Step, list[Step]] = {}

    def move(self, last_view: Step) -> None:
        views = self._views_up_to(last_view)
        if not views or not _looks_at_much(views[0]):
            return
        formulas = self._formulas_behind(views[0])
        # A chain follows by itself the views that only move axes.
        if not formulas or all(source_axes(view) is not None for view in views):
            return
        made = {step.results[0] for step in formulas}
        read = [node for step in formulas for node in step.arguments if node not in made]
        if _takes_any_layout(last_view) or all(self._reshapes_freely(n, last_view) for n in read):
            self.replaced |= {step: [] for step in (*formulas, *views)}
            self.replaced[formulas[-1]] = self._seen_through(views, formulas)

    def _maker_for(self, node: Node, readers: set[Step]) -> Step | None:
        """The step that makes a node, if it does so for these readers alone."""
        is_theirs = node not in self._wanted and readers.issuperset(self._readers[node])
        return self._makers.get(node) if is_theirs else None

    def _views_up_to(self, last: Step) -> list[Step]:
        """Views of views, none larger than the one before. A reshape stands alone."""
        views: list[Step] = []
        step: Step | None = last
        while step and isinstance(step.op, View) and len(views) < MOST_STEPS:
            (source,), (result,) = step.arguments, step.results
            if (
                not 0 < result.spec.size <= source.spec.size
                or result.spec.dtype != source.spec.dtype
            ):
                break
            if not _takes_any_layout(step):
                return views[::-1] or [step]
            views.append(step)
            step = self._maker_for(source, {step})
        return views[::-1]

    def _formulas_behind(self, view: Step) -> list[Step]:
        """The steps that compute a view's source from tensors that are in memory anyway, in order.

        There are none unless every one of them can be moved.
        """
        shape, found = view.arguments[0].spec.shape, [view]
        unseen = {view.arguments[0]}
        while unseen := {node for node in unseen if self._is_formula_of(node, shape)}:
            node = max(unseen, key=lambda each: self._positions[self._makers[each]])
            step = self._maker_for(node, set(found))
            if step is None or not _is_movable(step) or len(found) > MOST_STEPS:
                return []
            found.append(step)
            unseen = unseen - {node} | set(step.arguments)
        return found[:0:-1]

    def _is_formula_of(self, node: Node, shape: Shape) -> bool:
        step = self._makers.get(node)
        return step is not None and isinstance(step.op, Fusable) and node.spec.shape == shape

    def _reshapes_freely(self, node: Node, reshape: Step) -> bool:
        maker = self._makers.get(node)
        is_dense = not (maker and isinstance(maker.op, View))
        return not node.spec.shape or (is_dense and node.spec.size == reshape.results[0].spec.size)

    def _same_views_of(self, node: Node, views: Sequence[Step]) -> Iterator[Step]:
        """The node is first broadcast to the shape that the views look at."""
        looks = [(view.op, view.results[0].spec.shape, view.origin) for view in views]
        if node.spec.shape != (whole := views[0].arguments[0].spec.shape):
            looks.insert(0, (Expand(shape=list(whole)), whole, views[0].origin))
        for op, shape, origin in looks:
            source, node = node, new_node(TensorSpec(node.spec.dtype, shape), origin)
            yield Step(op, (source,), (node,), origin)

    def _seen_through(self, views: Sequence[Step], formulas: Sequence[Step]) -> list[Step]:
        """Steps that give the last view's result."""
        (result,) = views[-1].results
        steps: list[Step] = []
        parts: dict[Node, Node] = {}
        for formula in formulas:
            for node in formula.arguments:
                if node.spec.shape and node not in parts:
                    steps += self._same_views_of(node, views)
                    parts[node] = steps[-1].results[0]
            arguments = tuple(parts.get(node, node) for node in formula.arguments)
            (whole,) = formula.results
            if formula is formulas[-1]:
                parts[whole] = result
            else:
                parts[whole] = new_node(
                    whole.spec._replace(shape=result.spec.shape), formula.origin
                )
            steps.append(Step(formula.op, arguments, (parts[whole],), formula.origin))
        return steps


def _is_movable(step: Step) -> bool:
    assert isinstance(step.op, Fusable)
    specs = step.specs
    is_elementwise = step.op.reduced_axes(specs) is None
    fuses = is_elementwise and can_fuse(step.op, [*specs, step.results[0].spec])
    return fuses and not may_refuse(step.op, specs)
