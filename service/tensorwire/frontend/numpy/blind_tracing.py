"""Traces one call in the midst of an eager run, on stand-ins for its tensors."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from tensorwire.core.arrays import Array
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.session import Session, in_session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ir.graph import Graph, Node, graph_behind
from tensorwire.ir.tracer import NotTraceableError, Tracer


class _NoLibraries:
    def __getattr__(self, name: str) -> NoReturn:
        raise NotTraceableError("it calls a library")


class BlindTracer(Tracer):
    """It has no data, so a call that looks at any is not traced."""

    def __init__(self, current: Session) -> None:
        super().__init__(current.tracer.job, {})
        self._run = current.run
        self._operands: list[Node] = []
        self._cells: list[Cell] = []

    def stand_in(self, spec: TensorSpec, in_c_order: bool, untyped: bool = False) -> Tensor:
        self._operands.append(node := self._node(spec))
        self._cells.append(cell := Cell(self.handle(node, untyped), in_c_order))
        return Tensor(cell, scalar=not spec.shape)

    def trace(self, action: Callable[..., Any], *args: Any) -> Any:
        """What it gives. None if it is refused, needs data, or changes a stand-in."""
        blind = Session(self)
        blind.run, blind.libraries = self._run, _NoLibraries()
        try:
            with in_session(blind):
                result = action(*args)
        except (TensorwireError, NotTraceableError):
            return None
        nodes = [cell.value.node for cell in self._cells]
        return result if nodes == self._operands else None

    def is_new(self, result: Any) -> bool:
        """Whether it is a tensor with its own dtype and memory, or a scalar if it has no axes."""
        if type(result) is not Tensor or result.cell in self._cells or result.cell.aliases:
            return False
        has_dtype = result.python_number or not (result.untyped or result.cell.widens)
        return has_dtype and result.scalar == (not result.shape)

    def reads_of(self, nodes: Sequence[Node]) -> tuple[int | Array, ...]:
        """For each of a graph's inputs: the number of its stand-in, or its constant."""
        return tuple(
            self._operands.index(node) if node.constant is None else node.constant for node in nodes
        )

    def graph_of(self, *results: Tensor) -> Graph | None:
        """None if that would leave out a step, which may check something."""
        graph = graph_behind([result.value.node for result in results])
        return graph if len(graph.steps) == len(self.steps) else None
