"""Follows a stored matrix through a graph, to the scores whose formulas a sketch can bound."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tensorwire.core.axes import AxisMap
from tensorwire.core.dtypes import BOOL, FLOAT32, DType, is_float
from tensorwire.cpu.codegen.buffers import is_loadable
from tensorwire.ir.graph import Node, Step
from tensorwire.ir.op import View
from tensorwire.ops.elementwise.casts import Cast
from tensorwire.ops.elementwise.replacing import Clip
from tensorwire.ops.indexing.subscripts import Strided
from tensorwire.ops.products.distances import Cdist
from tensorwire.ops.products.matmul import MatrixProduct
from tensorwire.ops.reductions.rows import Reducing
from tensorwire.search import formula


class Query(NamedTuple):
    """A tensor of one or more queries, and the axis along which each of them lies."""

    node: Node
    axis: int


@dataclass(frozen=True, eq=False, slots=True)
class Score:
    """A value for each row, or for each row and query: a `Term` that is yet to be numbered."""

    name: str
    dtype: DType
    arguments: tuple["Score", ...] = ()
    roundings: tuple[DType, ...] = ()
    constant: float = 0
    operand: Node | None = None
    query: Query | None = None


class _Form(enum.Enum):
    ROWS = enum.auto()
    PRODUCTS = enum.auto()
    SQUARES = enum.auto()
    GAPS = enum.auto()
    SQUARED_GAPS = enum.auto()


class _Elements(NamedTuple):
    """A value for each element of the matrix: itself, or what it makes with a query's."""

    form: _Form = _Form.ROWS
    roundings: tuple[DType, ...] = ()
    divisor: Score | None = None
    query: Query | None = None


_SUMS = {
    ("sum", _Form.PRODUCTS): formula.DOT,
    ("sum", _Form.SQUARES): formula.SQUARES,
    ("sum", _Form.SQUARED_GAPS): formula.SQUARED_DISTANCE,
    ("norm", _Form.ROWS): formula.NORM,
    ("norm", _Form.GAPS): formula.DISTANCE,
}
_SQUARED = {_Form.ROWS: _Form.SQUARES, _Form.GAPS: _Form.SQUARED_GAPS}
_WITH_QUERY = {"multiply": _Form.PRODUCTS, "subtract": _Form.GAPS}


def _holds(wide: DType, narrow: DType) -> bool:
    return is_float(narrow) and (wide == narrow or wide.itemsize > narrow.itemsize)


def _name_of(step: Step) -> str:
    return "cast" if isinstance(step.op, Cast) else getattr(step.op, "name", "")


class Scores:
    """What is known of the nodes that are computed row by row from the matrix."""

    def __init__(self, matrix: Node, steps: Iterable[Step]) -> None:
        self.meanings: dict[Node, Score | _Elements] = {matrix: _Elements()}
        # The axis of each along which the matrix's rows lie.
        self.axes = {matrix: 0}
        self.makers: dict[Node, Step] = {}
        for step in steps:
            if len(step.results) == 1 and not self.axes.keys().isdisjoint(step.arguments):
                self._follow(step)

    def _follow(self, step: Step) -> None:
        (result,), op = step.results, step.op
        is_plain = isinstance(op, View | MatrixProduct | Cdist | Reducing | Clip)
        if not (is_plain or _name_of(step) in formula.ELEMENTWISE) or isinstance(op, Strided):
            return
        if not is_float(result.spec.dtype) or any(
            len(n.spec.shape) > 2 for n in (result, *step.arguments)
        ):
            return
        if not (through := op.axes_through(*step.specs)):
            return
        pairs = zip(step.arguments, through, strict=True)
        axis, *others = {axes[self.axes[node]] for node, axes in pairs if node in self.axes}
        if axis is not None and not others and (meaning := self._meaning(step, through, axis)):
            self.meanings[result], self.axes[result], self.makers[result] = meaning, axis, step

    def _meaning(
        self, step: Step, through: Sequence[AxisMap], axis: int
    ) -> Score | _Elements | None:
        first = self.meanings.get(step.arguments[0])
        if isinstance(step.op, View):
            return first if step.results[0].spec.size == step.arguments[0].spec.size else None
        if isinstance(step.op, MatrixProduct | Cdist):
            return self._contraction(step)
        if isinstance(step.op, Reducing):
            return self._reduction(step, step.op, first) if isinstance(first, _Elements) else None
        if any(isinstance(self.meanings.get(node), _Elements) for node in step.arguments):
            return self._on_elements(step, through, axis)
        return self._on_scores(step, through, axis)

    def _contraction(self, step: Step) -> Score | None:
        side = int(step.arguments[0] not in self.axes)
        rows, query = self.meanings[step.arguments[side]], step.arguments[1 - side]
        dtype, is_distance = step.results[0].spec.dtype, isinstance(step.op, Cdist)
        if not isinstance(rows, _Elements) or rows.form is not _Form.ROWS or query in self.axes:
            return None
        if (is_distance and rows.divisor) or not all(_holds(dtype, s.dtype) for s in step.specs):
            return None
        # A left factor is summed along its last axis, and a right one along its first.
        along = len(query.spec.shape) - 1 if is_distance or side else 0
        name = formula.DISTANCE if is_distance else formula.DOT
        return _summed(name, dtype, rows._replace(query=Query(query, along)))

    def _reduction(self, step: Step, op: Reducing, x: _Elements) -> Score | _Elements | None:
        dtype, name = step.results[0].spec.dtype, _name_of(step)
        if op.reduced_axes(step.specs) != (1 - self.axes[step.arguments[0]],):
            return None
        if x.divisor and x.form is not _Form.PRODUCTS:
            return None
        if name == "normalize" and x.form is _Form.ROWS:
            unit = Score(formula.UNIT, FLOAT32, roundings=(FLOAT32,))
            return x._replace(roundings=(*x.roundings, dtype), divisor=unit)
        return _summed(_SUMS[name, x.form], dtype, x) if (name, x.form) in _SUMS else None

    def _on_elements(self, step: Step, through: Sequence[AxisMap], axis: int) -> _Elements | None:
        name, dtype = _name_of(step), step.results[0].spec.dtype
        side = int(not isinstance(self.meanings.get(step.arguments[0]), _Elements))
        if name == "where" or not isinstance(x := self.meanings[step.arguments[side]], _Elements):
            return None
        if name == "cast":
            return x if _holds(dtype, step.specs[0].dtype) else None
        rounded = x._replace(roundings=(*x.roundings, dtype))
        if len(set(step.arguments)) == 1:
            is_square = name in ("square", "multiply") and x.form in _SQUARED and not x.divisor
            return rounded._replace(form=_SQUARED[x.form]) if is_square else None
        other, other_axes = step.arguments[1 - side], through[1 - side]
        if x.form is not _Form.ROWS or (x.divisor and name != "multiply"):
            return None
        if name == "divide" and side == 0 and 1 - axis not in other_axes:
            divisor = self._score_of(other, other_axes, axis)
            return rounded._replace(divisor=divisor) if divisor else None
        if name in _WITH_QUERY and axis not in other_axes and 1 - axis in other_axes:
            query = Query(other, other_axes.index(1 - axis))
            return rounded._replace(form=_WITH_QUERY[name], query=query)
        return None

    def _on_scores(self, step: Step, through: Sequence[AxisMap], axis: int) -> Score | None:
        dtype, pairs = step.results[0].spec.dtype, zip(step.arguments, through, strict=True)
        arguments = tuple(filter(None, [self._score_of(node, axes, axis) for node, axes in pairs]))
        if len(arguments) < len(step.arguments):
            return None
        if not isinstance(step.op, Clip):
            return Score(_name_of(step), dtype, arguments)
        (score,) = arguments
        for name, bound in step.op.bounds(step.specs[0]):
            score = Score(
                name, dtype, (score, Score(formula.CONSTANT, dtype, constant=float(bound)))
            )
        return score

    def _score_of(self, node: Node, axes: AxisMap, axis: int) -> Score | None:
        """`axes` lead from the node's to those of a result, in which `axis` is that of the rows."""
        if meaning := self.meanings.get(node):
            return meaning if isinstance(meaning, Score) else None
        dtype, is_column = node.spec.dtype, axis in axes
        if not ((is_float(dtype) or dtype == BOOL) and is_loadable(dtype)):
            return None
        if is_column and node.spec.size > node.spec.shape[axes.index(axis)] and axes[-1] != axis:
            # Each query's column would have gaps.
            return None
        return Score(formula.COLUMN if is_column else formula.SCALAR, dtype, operand=node)


def _summed(name: str, dtype: DType, x: _Elements) -> Score:
    divisor = (x.divisor,) if x.divisor else ()
    return Score(name, dtype, divisor, (*x.roundings, dtype), query=x.query)
