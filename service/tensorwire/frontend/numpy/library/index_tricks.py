"""The objects that are indexed in place of being called: `r_`, `c_`, `mgrid`, `ogrid` and `s_`."""

import functools
import re
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.numpy.conversions import (
    as_number,
    as_operand,
    as_real,
    as_tensor,
    converted,
    typed,
)
from tensorwire.frontend.numpy.library.creation import arange, dense_grid, linspace, meshgrid
from tensorwire.frontend.numpy.library.joining import concatenate
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.library.shapes import atleast_1d, expand_dims
from tensorwire.frontend.numpy.objects import Namespace, Operand
from tensorwire.frontend.numpy.promotion import result_type
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.tensors import Tensor


def _spanned(span: slice) -> Tensor:
    """An imaginary step is a number of points, which include the end."""
    start = 0 if span.start is None else as_real(span.start, "A slice's start")
    stop = as_real(span.stop, "A slice's end")
    step = 1 if span.step is None else as_number(span.step, "A slice's step")
    if isinstance(step, complex):
        points: Tensor = linspace(start, stop, int(abs(step)))
        return points
    return arange(start, stop, step)


def _part(item: Any) -> Operand:
    return _spanned(item) if isinstance(item, slice) else as_operand(item)


class Indexed(Namespace):
    def __init__(self, name: str, make: Callable[[Any], Any]) -> None:
        super().__init__(name, {})
        self._make = make

    def item(self, name: Any) -> Any:
        return self._make(name)


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _joined(directive: tuple[int, int, int], index: Any) -> Tensor:
    """The axis to join along, the least rank, and where the axes go of a part that has fewer."""
    items = _as_tuple(index)
    if items and isinstance(items[0], str):
        if not re.fullmatch(r" *-?\d{1,2} *(, *-?\d{1,2} *){0,2}", items[0]):
            raise invalid_program("A directive is up to three integers here, as in '0,2,-1'.")
        numbers = [*map(int, items[0].split(","))]
        directive, items = (*numbers, *directive[len(numbers) :]), items[1:]  # type: ignore[assignment]
    if not items:
        raise invalid_program("There is nothing to join.")
    (axis, rank, place), parts = directive, [*map(_part, items)]
    dtype = result_type(parts)
    raised = []
    for part in (atleast_1d(typed(as_tensor(each, dtype))) for each in parts):
        added = max(rank - part.ndim, 0)
        first = min(place + added + 1 if place < 0 else place, added)
        raised.append(
            expand_dims(part, (*range(first), *range(first + part.ndim, part.ndim + added)))
        )
    return concatenate(raised, axis)


def _grid(is_open: bool, index: Any) -> Any:
    index = tuple(index) if isinstance(index, list) else index
    if not all(isinstance(each, slice) for each in _as_tuple(index)) or index == ():
        raise raises(TypeError, "A grid is indexed with slices.")
    if isinstance(index, slice):
        return _spanned(index)
    lines = [*map(_spanned, index)]
    if not is_open:
        return dense_grid(lines)
    dtype = result_type(lines)
    return meshgrid(*(converted(x, dtype) for x in lines), sparse=True, indexing="ij")


_MAKERS: dict[str, Callable[[Any], Any]] = {
    "r_": functools.partial(_joined, (0, 1, -1)),
    "c_": functools.partial(_joined, (-1, 2, 0)),
    "mgrid": functools.partial(_grid, False),
    "ogrid": functools.partial(_grid, True),
    "s_": lambda index: index,
    "index_exp": _as_tuple,
}
MODULES["numpy"] |= {name: Indexed(name, make) for name, make in _MAKERS.items()}
