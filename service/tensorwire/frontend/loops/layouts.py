"""Native code lays every new array out in C order, where NumPy follows the operands' order.

A program can tell the two apart, as by whether `reshape` gives a view. So once a loop has met an
array that may be in another order, the matrices that it makes have no known layout, and from then
on it may not reshape them.
"""

from collections.abc import Iterator

from tensorwire.ir import control, memory
from tensorwire.ir.graph import Graph, Step
from tensorwire.ir.nested import Nested


def _steps_in(graph: Graph) -> Iterator[Step]:
    for step in graph.steps:
        yield step
        for _, inner in step.op.graphs() if isinstance(step.op, Nested) else ():
            yield from _steps_in(inner)


def _is_product(step: Step) -> bool:
    return isinstance(step.op, control.Call) and isinstance(step.op.shortcut, memory.Product)


def _transposing_steps(graph: Graph) -> set[Step]:
    """A factor does not count, since a product is in C order whatever its factors are in."""
    steps = [*_steps_in(graph)]
    used = {node for step in steps if not _is_product(step) for node in step.arguments}
    permuting = [step for step in steps if isinstance(step.op, memory.Permute)]
    return {step for step in permuting if step.results[0] in used}


def transposes(graph: Graph) -> bool:
    return bool(_transposing_steps(graph))


def may_reshape_after_transposing(graph: Graph) -> bool:
    """Within a loop, any step may follow any other."""
    transposing, is_after = _transposing_steps(graph), False
    for step in _steps_in(graph):
        reached = _steps_in(step.op.body) if isinstance(step.op, control.Loop) else [step]
        is_after = is_after or not transposing.isdisjoint(reached)
        if is_after and isinstance(step.op, memory.Reshape):
            return True
    return False
