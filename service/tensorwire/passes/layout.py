"""Decides which results get memory of their own: the others are views, or overwrite an input."""

from collections.abc import Collection, Sequence

from tensorwire.core.arrays import phantom
from tensorwire.core.shapes import Shape
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.op import View


def view_strides(op: View, source: Node, strides: Shape | None, shape: Shape) -> Shape | None:
    """The strides of a view of a node, in bytes. None stands for C order, in and out."""
    seen = op.view(phantom(*source.spec, strides), shape)
    return None if seen.flags.c_contiguous else seen.strides


class Layout:
    """Of `steps`, after which the `kept` nodes are still needed and `returned` are handed out."""

    def __init__(
        self, steps: Sequence[Step], kept: Collection[Node], returned: Collection[Node]
    ) -> None:
        # The position of the last step that reads each node.
        self.last_read: dict[Node, int] = {}
        # For each view, the node whose memory it shares.
        self.owners: dict[Node, Node] = {}
        # The steps that change their first argument in place.
        self.in_place: set[Step] = set()
        self._computed = {node for step in steps for node in step.results}
        self._returned = set(returned)
        self._dense = {*kept, *returned}
        self._overwritten_at: dict[Node, int] = {}
        self._strides: dict[Node, Shape | None] = {}
        for position, step in enumerate(steps):
            self._note_reads(position, step)
        self.last_read |= dict.fromkeys((*kept, *returned), len(steps))

        # The position of the last step that reads each owner's memory, through any view.
        self.last_use = dict(self.last_read)
        for position, step in enumerate(steps):
            if isinstance(step.op, View):
                self._place_view(step.op, step.arguments[0], step.results[0])
            elif step.op.overwrites and self._may_overwrite(position, *step.arguments):
                self.in_place.add(step)

    def owner(self, node: Node) -> Node:
        return self.owners.get(node, node)

    def _note_reads(self, position: int, step: Step) -> None:
        places = step.op.places(len(step.arguments))
        for (input_, _), node in zip(places, step.arguments, strict=True):
            self.last_read[node] = position
            if not input_.strided:
                self._dense.add(node)
        if step.op.overwrites:
            self._overwritten_at[step.arguments[0]] = position

    def _place_view(self, op: View, source: Node, result: Node) -> None:
        if not result.spec.size:
            return
        owner, last_read = self.owner(source), self.last_read[result]
        strides = view_strides(op, source, self._strides.get(source), result.spec.shape)
        if strides is not None and result in self._dense:
            return
        smaller = result.spec.nbytes < owner.spec.nbytes
        # A copy of the part spares a copy of the whole.
        if smaller and last_read >= self._overwritten_at.get(owner, last_read + 1):
            return
        if result in self._returned:
            # What is returned must not share memory with an input or another output, or pin more.
            if smaller or owner not in self._computed or owner in self._returned:
                return
            self._returned.add(owner)
        self.owners[result], self._strides[result] = owner, strides
        self.last_use[owner] = max(self.last_use[owner], last_read)

    def _may_overwrite(self, position: int, target: Node, *others: Node) -> bool:
        owner = self.owner(target)
        return (
            owner in self._computed
            and self.last_use[owner] == position
            and self._strides.get(target) is None
            and 0 < target.spec.nbytes == owner.spec.nbytes
            and owner not in map(self.owner, others)
        )
