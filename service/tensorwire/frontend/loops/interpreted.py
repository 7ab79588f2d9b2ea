"""Calls that native code leaves to the interpreter, whose result's type a trial shows."""

from dataclasses import replace
from typing import Any

import numpy as np

from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.containers import CONTAINERS, OpenTuple
from tensorwire.frontend.loops.flow import Flow
from tensorwire.frontend.loops.forms import NUMBER_TYPES
from tensorwire.frontend.loops.places import Surroundings
from tensorwire.frontend.loops.types import ArrayType, NumberType, Static, TupleType, Type
from tensorwire.frontend.loops.values import (
    NotCompiledError,
    Number,
    Tuple,
    Value,
    options_of,
)
from tensorwire.frontend.numpy.objects import NamedResults
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.run import current
from tensorwire.ir.op import Primitive

# Every function takes vectors and matrices of this length.
_SIDE = 3
_MOST_RESULTS = 3
REAL_TYPES = {kind: real for real, kind in NUMBER_TYPES.items()}


def _sample_of(t: Flow, kind: Type) -> Any:
    if isinstance(kind, NumberType):
        return REAL_TYPES[kind](1)
    if isinstance(kind, ArrayType):
        # Sorted and in range as positions, and positive definite as matrices.
        elements = np.arange(_SIDE) if kind.rank == 1 else np.eye(_SIDE) + 1
        array = np.broadcast_to(elements, (_SIDE,) * kind.rank).astype(kind.dtype)
        tensor = Tensor.of(array)
        tensor.cell.value.untyped, tensor.cell.widens = kind.untyped, kind.widens
        return tensor
    if isinstance(kind, TupleType) and kind.kind not in (*CONTAINERS, OpenTuple):
        items = [_sample_of(t, union[-1]) for union in kind.items]
        return tuple(items) if kind.kind is tuple else kind.kind(*items)
    if isinstance(kind, Static):
        return kind.value
    if hasattr(kind, "family") and len(items := t.types.items_of(kind)) == 1:  # type: ignore[arg-type,assignment]
        return [_sample_of(t, items[0]) for _ in range(_SIDE)]
    raise NotCompiledError("it gives a function what native code cannot")


def _sample(t: Flow, value: Any) -> Any:
    if isinstance(value, Number) and value.node.constant is not None:
        return REAL_TYPES[value.type](value.node.constant[()])
    if isinstance(value, Tuple) and value.type.kind is tuple:
        return tuple(_sample(t, options_of(item)[-1]) for item in value.items)
    return _sample_of(t, getattr(value, "type", value))


def type_of_result(surroundings: Surroundings, result: Any) -> Type:
    if not isinstance(result, NamedResults):
        return surroundings.type_of(result)
    kind = surroundings.type_of(tuple(result))
    return replace(kind, names=tuple(result.names)) if isinstance(kind, TupleType) else kind


def _is_returnable(kind: Type) -> bool:
    if isinstance(kind, TupleType):
        simple = all(isinstance(each, NumberType | ArrayType) for (each,) in kind.items)
        return simple and len(kind.items) <= _MOST_RESULTS
    return isinstance(kind, NumberType | ArrayType)


def call(t: Flow, name: str, work: Work, shortcut: Primitive | None = None) -> Value:
    """The action changes nothing, and its result shares no memory with its operands."""

    def of_one_type(*operands: Value) -> Value:
        assert work.action
        run, samples = current(), [_sample(t, each) for each in operands]
        run.node = t.node
        try:
            kind = type_of_result(t.facts.surroundings, work.action(*samples))
        except Exception:
            if run.ended:
                raise
            raise NotCompiledError(f"what `{name}` gives is not known beforehand") from None
        if not _is_returnable(kind):
            raise NotCompiledError(f"`{name}` gives what native code cannot hold")
        return t.call(name, work._replace(operands=operands), (kind,), shortcut)

    return t.all_cases([*map(t.settled, work.operands)], of_one_type)
