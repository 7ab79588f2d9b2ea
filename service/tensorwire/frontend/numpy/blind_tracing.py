"""Traces a call that keeps coming in an eager run, on stand-ins for its tensors."""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy import scalars
from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.session import Session, in_session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ir.graph import Graph, Node, graph_behind
from tensorwire.ir.parameters import exact
from tensorwire.ir.tracer import NotTraceableError, Tracer

Traced = TypeVar("Traced")
# A `StandIn`'s fields, as a plain tuple since that is quicker to make. For an option, the first
# is None and the second is its value.
Description: TypeAlias = tuple[Any, ...]

# NumPy's scalars that can be operands.
SCALARS = frozenset(
    {np.bool_, np.int32, np.int64, np.uint8, np.float32, np.float64, np.complex64, np.complex128}
    | {scalars.LooseInt, scalars.LooseFloat}
)
MOST_ARGUMENTS = 6


class StandIn(NamedTuple):
    """What a trace may know of a tensor or a scalar."""

    dtype: DType
    shape: Shape
    in_c_order: bool
    untyped: bool


def describe_operand(value: Any, dtype: DType, shape: Shape) -> Description:
    if type(value) is Tensor:
        return dtype, shape, value.in_c_order, value.cell.value.untyped
    return dtype, shape, True, type(value) in scalars.LOOSE_TYPES


def describe_option(value: Any) -> Description:
    return None, ((list, *map(exact, value)) if type(value) is list else exact(value))


class DescribedCall(NamedTuple):
    function: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    # For each of the arguments, named ones last. None is for an option.
    operands: list[StandIn | None]


class _Entry(Generic[Traced]):
    sightings = 0
    traced: Traced | None = None


class TraceCache(Generic[Traced]):
    """Keeps what `trace` makes of calls that are alike, once `due` of them have come."""

    def __init__(
        self, trace: Callable[[Session, DescribedCall], Traced | None], due: int, most: int
    ) -> None:
        self._trace, self.due = trace, due
        self._entry_for = functools.lru_cache(most)(self._new_entry)

    def _new_entry(self, _key: Hashable) -> _Entry[Traced]:
        return _Entry()

    def find(
        self,
        current: Session,
        function: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        described: Sequence[Description],
    ) -> Traced | None:
        entry = self._entry_for((function, *kwargs, *described))
        if entry.sightings < self.due:
            entry.sightings += 1
            if entry.sightings == self.due:
                operands = [None if each[0] is None else StandIn(*each) for each in described]
                entry.traced = self._trace(current, DescribedCall(function, args, kwargs, operands))
        return entry.traced

    def clear(self) -> None:
        self._entry_for.cache_clear()


class _NoLibraries:
    def __getattr__(self, name: str) -> NoReturn:
        raise NotTraceableError("it calls a library")


class _BlindSession(Session):
    """A trace serves within a `try` too, since a call that fails is made again in the usual way."""

    errors_can_be_seen = False


class BlindTracer(Tracer):
    """It has no data, so a call that looks at any is not traced."""

    def __init__(self, current: Session) -> None:
        super().__init__(current.tracer.job, {})
        self._run = current.run
        self._operands: list[Node] = []
        self._cells: list[Cell] = []

    def _stand_in(self, operand: StandIn) -> Tensor:
        self._operands.append(node := self._node(TensorSpec(operand.dtype, operand.shape)))
        self._cells.append(cell := Cell(self.handle(node, operand.untyped), operand.in_c_order))
        return Tensor(cell, scalar=not operand.shape)

    def arguments_of(self, call: DescribedCall) -> tuple[list[Any], dict[str, Any]]:
        """Positional and named ones, with a stand-in for each operand."""
        pairs = zip((*call.args, *call.kwargs.values()), call.operands, strict=True)
        given = [self._stand_in(operand) if operand else value for value, operand in pairs]
        count = len(call.args)
        return given[:count], dict(zip(call.kwargs, given[count:], strict=True))

    def trace(self, action: Callable[..., Any], *args: Any) -> Any:
        """What it gives. None if it is refused, needs data, or changes a stand-in."""
        blind = _BlindSession(self)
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
