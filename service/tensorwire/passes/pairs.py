"""Joins `m @ x` and `y @ m`, so that a large matrix is read once. `y` may be the first's result."""

from typing import NamedTuple

from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.cpu.kernels.linalg.products import pairs
from tensorwire.cpu.lowering import may_refuse
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.nested import ProductPair
from tensorwire.ir.op import View
from tensorwire.ops.products.matmul import Matmul
from tensorwire.passes.fusion.regions import source_axes

# How far ahead a product's partner is looked for.
_MOST_STEPS_APART = 32


class _Product(NamedTuple):
    """Of a matrix, or of its transpose, with a vector."""

    step: Step
    transposes: list[Step]
    matrix: Node
    vector: Node
    # It has a result for each of the matrix's rows.
    by_rows: bool


def pair_products(graph: Graph) -> Graph:
    makers = {node: step for step in graph.steps for node in step.results}
    products = {step: each for step in graph.steps if (each := _as_product(step, makers))}
    if len(products) < 2:
        return graph
    steps, position = [*graph.steps], 0
    while position < len(steps):
        later = steps[position + 1 : position + _MOST_STEPS_APART]
        first = products.get(steps[position])
        if first and (second := _partner(first, later, products)):
            steps[position] = _paired(first, second)
            steps.remove(second.step)
        position += 1
    read = {*graph.outputs, *(node for step in steps for node in step.arguments)}
    transposes = {step for each in products.values() for step in each.transposes}
    return graph.with_steps(s for s in steps if s not in transposes or s.results[0] in read)


def _as_product(step: Step, makers: dict[Node, Step]) -> _Product | None:
    if type(step.op) is not Matmul or sorted(len(spec.shape) for spec in step.specs) != [1, 2]:
        return None
    by_rows = len(step.specs[0].shape) == 2
    matrix, vector = step.arguments if by_rows else step.arguments[::-1]
    transposes = []
    if (view := makers.get(matrix)) and isinstance(view.op, View) and source_axes(view) == (1, 0):
        transposes, (matrix,), by_rows = [view], view.arguments, not by_rows
    is_taken = matrix.spec.dtype in (FLOAT32, FLOAT64) and pairs.suits(matrix.spec)
    return _Product(step, transposes, matrix, vector, by_rows) if is_taken else None


def _partner(first: _Product, later: list[Step], products: dict[Step, _Product]) -> _Product | None:
    """It is moved up, so it must not need the steps between, nor hide an error of theirs."""
    not_ready = set() if first.by_rows else {*first.step.results}
    for step in later:
        other = products.get(step)
        is_opposite = other and other.matrix is first.matrix and other.by_rows != first.by_rows
        if other and is_opposite and other.vector not in not_ready:
            return other
        if may_refuse(step.op, step.specs):
            return None
        not_ready.update(step.results)
    return None


def _paired(first: _Product, second: _Product) -> Step:
    by_rows, by_columns = (first, second) if first.by_rows else (second, first)
    results = *by_rows.step.results, *by_columns.step.results
    vectors = [each.vector for each in (by_rows, by_columns) if each.vector not in results]
    steps = *first.transposes, first.step, *second.transposes, second.step
    body = Graph((first.matrix, *vectors), steps, results)
    return Step(ProductPair(body=body), body.inputs, results, first.step.origin)
