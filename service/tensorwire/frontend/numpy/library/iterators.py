"""`.flat`, `nditer`, `ndindex`, `ndenumerate` and `broadcast`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorwire.core.shapes import Shape, check_shape, unravel
from tensorwire.frontend.numpy.conversions import (
    ArrayLike,
    as_dtype,
    as_integer,
    as_integers,
    as_tensor,
    check_casting,
    converted,
    items_of,
)
from tensorwire.frontend.numpy.indexing import get_item, overwrite
from tensorwire.frontend.numpy.layouts import checked_order, layout_of, unknown_layout
from tensorwire.frontend.numpy.library.applying import positions_in
from tensorwire.frontend.numpy.library.creation import full
from tensorwire.frontend.numpy.library.positions import set_flat
from tensorwire.frontend.numpy.library.registry import Family, serve
from tensorwire.frontend.numpy.library.shapes import broadcast_shapes, broadcast_to, copy, flatten
from tensorwire.frontend.numpy.objects import Namespace
from tensorwire.frontend.numpy.promotion import result_type
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, element_of
from tensorwire.frontend.python.values.iteration import Stream

family = Family("Iterators")
_MOST_OPERANDS = 32
_TAKEN_FLAGS = {
    "multi_index",
    "c_index",
    "f_index",
    "zerosize_ok",
    "refs_ok",
    "buffered",
    "reduce_ok",
}
_TAKEN_OPERAND_FLAGS = {"readonly", "readwrite", "writeonly", "allocate", "copy", "no_broadcast"}


def _element(x: Tensor, position: Sequence[int]) -> Any:
    if session().eager:
        return element_of(x, tuple(position))
    session().locate()
    return get_item(x, tuple(position))


class FlatIterator(ArrayLike):
    def __init__(self, x: Tensor) -> None:
        self.name, self._x, self._index = "a flat iterator", x, 0

    @property
    def members(self) -> dict[str, Any]:  # type: ignore[override]
        coords = (
            tuple(unravel(self._index % max(self._x.size, 1), self._x.shape))
            if self._x.size
            else ()
        )
        copier = serve("copy", self.as_array)
        return {"base": self._x, "index": self._index, "coords": coords, "copy": copier}

    def as_array(self) -> Tensor:
        return flatten(self._x)

    def item(self, name: Any) -> Any:
        if type(name) is int and -self._x.size <= name < self._x.size:
            return _element(self._x, unravel(name % self._x.size, self._x.shape))
        part = get_item(flatten(self._x), name)
        return copy(part) if part.ndim else part

    def set_item(self, name: Any, value: Any) -> None:
        set_flat(self._x, name, value)

    def __len__(self) -> int:
        return self._x.size

    def __iter__(self) -> "FlatIterator":
        return self

    def __next__(self) -> Any:
        if self._index >= self._x.size:
            raise StopIteration
        self._index += 1
        return self.item(self._index - 1)


@family.add("ndindex")
def ndindex(*shape: Any) -> Stream:
    lengths = as_integers(shape[0] if len(shape) == 1 else shape, "ndindex's shape")
    if min(lengths, default=0) < 0:
        raise wrong_shape("A shape's lengths must be 0 or more.")
    return Stream(positions_in(check_shape(lengths)))


@family.add("ndenumerate")
def ndenumerate(arr: Tensor) -> Stream:
    return Stream((position, _element(arr, position)) for position in positions_in(arr.shape))


class Broadcast(Namespace):
    def __init__(self, arrays: Sequence[Tensor]) -> None:
        self.name, self._shape = "a broadcast", broadcast_shapes(*(each.shape for each in arrays))
        self._arrays, self._index = [broadcast_to(each, self._shape) for each in arrays], 0
        self._iterators = tuple(map(FlatIterator, self._arrays))

    @property
    def members(self) -> dict[str, Any]:  # type: ignore[override]
        return {
            "shape": self._shape, "size": math.prod(self._shape), "index": self._index,
            "ndim": len(self._shape), "nd": len(self._shape), "numiter": len(self._arrays),
            "iters": self._iterators, "reset": serve("reset", self._reset),
        }  # fmt: skip

    def _reset(self) -> None:
        self._index = 0

    def __iter__(self) -> "Broadcast":
        return self

    def __next__(self) -> tuple[Any, ...]:
        if self._index >= math.prod(self._shape):
            raise StopIteration
        position, self._index = unravel(self._index, self._shape), self._index + 1
        return tuple(_element(each, position) for each in self._arrays)


@family.add("broadcast")
def broadcast(*arrays: Tensor) -> Broadcast:
    return Broadcast(arrays)


class MultiIterator(Namespace):
    """NumPy's own iterator, over arrays with no memory, says in which order the places come."""

    def __init__(
        self, operands: list[Tensor], writes: list[bool], flags: set[str], places: Any
    ) -> None:
        self.name = "an nditer"
        self._operands, self._writes, self._flags, self._places = operands, writes, flags, places
        self._shape: Shape = broadcast_shapes(*(each.shape for each in operands))
        self._has_started = False
        methods = {"iternext": self._advance, "reset": self._reset, "close": lambda: None}
        self._methods = {name: serve(name, method) for name, method in methods.items()}

    @property
    def members(self) -> dict[str, Any]:  # type: ignore[override]
        is_finished = self._places.finished
        known = self._methods | {
            "finished": is_finished, "operands": tuple(self._operands), "nop": len(self._operands),
            "itersize": math.prod(self._shape), "dtypes": tuple(x.dtype for x in self._operands),
            "has_multi_index": "multi_index" in self._flags,
            "has_index": bool(self._flags & {"c_index", "f_index"}),
        }  # fmt: skip
        if "multi_index" in self._flags:
            known |= {"shape": self._shape, "ndim": len(self._shape)}
        if is_finished:
            return known
        if "multi_index" in self._flags:
            known["multi_index"] = self._places.multi_index
        if known["has_index"]:
            known["index"] = self._places.index
        return known | {"iterindex": self._places.iterindex, "value": self._value()}

    def _advance(self) -> bool:
        return not self._places.finished and bool(self._places.iternext())

    def _reset(self) -> None:
        self._places.reset()
        self._has_started = False

    def item(self, name: Any) -> Tensor:
        number = as_integer(name, "An operand's number")
        if self._places.finished or not -len(self._operands) <= number < len(self._operands):
            raise raises(IndexError, "The iterator has no such operand, or is past its end.")
        x = self._operands[number]
        position = self._places.multi_index[len(self._shape) - x.ndim :]
        element = get_item(x, (*(at % n for at, n in zip(position, x.shape, strict=True)), ...))
        element.locked |= not self._writes[number]
        return element

    def set_item(self, name: Any, value: Any) -> None:
        overwrite(self.item(name), value)

    def _value(self) -> Any:
        elements = tuple(map(self.item, range(len(self._operands))))
        return elements if len(elements) > 1 else elements[0]

    def __iter__(self) -> "MultiIterator":
        return self

    def __next__(self) -> Any:
        if self._has_started:
            self._advance()
        if self._places.finished:
            raise StopIteration
        self._has_started = True
        session().locate()
        return self._value()

    def __enter__(self) -> "MultiIterator":
        return self

    def __exit__(self, *_: Any) -> None:
        """Every write has gone straight to its array."""


def _words(given: Any, taken: set[str]) -> set[str]:
    words = items_of(given or ())
    if not all(isinstance(each, str) and each in taken for each in words):
        raise invalid_program(f"nditer's flags here are {', '.join(sorted(taken))}.")
    return set(words)


def _for_each(given: Any, count: int, is_one: bool) -> list[Any]:
    items = [given] * count if is_one else items_of(given)
    if len(items) != count:
        raise raises(ValueError, "nditer needs flags and a dtype for each operand.")
    return items


@family.add("nditer")
def nditer(
    op: Any,
    flags: Any = None,
    op_flags: Any = None,
    op_dtypes: Any = None,
    order: str | None = "K",
    casting: str = "safe",
) -> MultiIterator:
    given, flags = (
        items_of(op) if isinstance(op, list | tuple) else [op],
        _words(flags, _TAKEN_FLAGS),
    )
    is_one = not op_flags or isinstance(items_of(op_flags)[0], str)
    uses = [_words(each, _TAKEN_OPERAND_FLAGS) for each in _for_each(op_flags, len(given), is_one)]
    dtypes = _for_each(op_dtypes, len(given), not isinstance(op_dtypes, list | tuple))
    dtypes = [each and as_dtype(each, "An operand's dtype") for each in dtypes]
    inputs = [as_tensor(each) for each in given if each is not None]
    if not 0 < len(inputs) <= len(given) <= _MOST_OPERANDS:
        raise raises(ValueError, f"nditer takes from 1 to {_MOST_OPERANDS} operands.")
    shape, order = broadcast_shapes(*(each.shape for each in inputs)), checked_order(order, "KCFA")
    if order in "KA" and not all(x.cell.c_order for x in inputs):
        raise unknown_layout("The order in which nditer goes")
    operands, writes = [], []
    for each, use, dtype in zip(given, uses, dtypes, strict=True):
        x = full(shape, 0, dtype or result_type(inputs)) if each is None else as_tensor(each)
        writes.append(each is None or bool(use & {"readwrite", "writeonly"}))
        may_broadcast = "no_broadcast" not in use and (not writes[-1] or "reduce_ok" in flags)
        if x.shape != shape and not may_broadcast:
            raise wrong_shape(f"An operand of shape {list(x.shape)} may not be broadcast.")
        if dtype is not None and dtype != x.dtype:
            if writes[-1]:
                raise invalid_program("nditer cannot write through another dtype here.")
            check_casting(x.dtype, dtype, casting)
            x = converted(x, dtype)
        operands.append(x)
    kept: Any = sorted(flags & {"c_index", "f_index", "zerosize_ok"} | {"multi_index"})
    try:
        places = np.nditer([layout_of(each).array for each in inputs], kept, order=order)  # type: ignore[call-overload]
    except ValueError as error:
        raise raises(ValueError, f"{error}.") from None
    return MultiIterator(operands, writes, flags, places)
