"""The objects that are indexed in place of being called: `r_`, `c_`, `mgrid`, `ogrid` and `s_`."""

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from tensorwire.core.dtypes import DType, is_float, real_dtype
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import (
    as_number,
    as_operand,
    as_real,
    as_tensor,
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


def _bounds(span: slice) -> tuple[float, float, Any]:
    """An imaginary step is a number of points, which include the end."""
    start = 0 if span.start is None else as_real(span.start, "A slice's start")
    stop = as_real(span.stop, "A slice's end")
    step = 1 if span.step is None else as_number(span.step, "A slice's step")
    step_size = math.hypot(as_real(step.real, "A slice's step"), step.imag)
    if not (math.isfinite(float(stop) - start) and math.isfinite(step_size)):
        raise invalid_program("A slice's step, and the distance between its ends, must be finite.")
    return start, stop, step


def _spanned(span: slice) -> Tensor:
    start, stop, step = _bounds(span)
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


def _grid_dtype(spans: Sequence[slice]) -> DType:
    given = [x for span in spans for x in (span.start, span.stop, span.step) if x is not None]
    return real_dtype(result_type([0, *map(as_operand, given)]))


def _grid_line(span: slice, dtype: DType, may_run_backwards: bool) -> Tensor:
    """NumPy scales a count, which rounds otherwise than `arange` and `linspace` do."""
    start, stop, step = _bounds(span)
    if isinstance(step, complex):
        count = int(abs(step))
        step = (stop - start) / (count - 1) if count > 1 else 1
    else:
        if not step:
            raise raises(ZeroDivisionError, "A slice's step cannot be 0.")
        if not math.isfinite(steps := (stop - start) / step):
            raise invalid_program("A slice of a grid must have a finite length.")
        if (count := math.ceil(steps)) < 0 and not may_run_backwards:
            raise raises(ValueError, "A slice of a grid steps away from its end.")
    if not is_float(dtype):
        return arange(start, stop, step, dtype)
    return elementwise("add", elementwise("multiply", arange(count, dtype=dtype), step), start)


def _grid(is_open: bool, index: Any) -> Any:
    spans = tuple(index) if isinstance(index, list) else _as_tuple(index)
    if not (spans and all(isinstance(each, slice) for each in spans)):
        raise raises(TypeError, "A grid is indexed with slices.")
    dtype = _grid_dtype(spans)
    if isinstance(index, slice):
        is_counted = isinstance(_bounds(index)[2], complex)
        return _grid_line(index, dtype, True) if is_counted else _spanned(index)
    lines = [_grid_line(span, dtype, may_run_backwards=is_open) for span in spans]
    return meshgrid(*lines, sparse=True, indexing="ij") if is_open else dense_grid(lines)


_MAKERS: dict[str, Callable[[Any], Any]] = {
    "r_": functools.partial(_joined, (0, 1, -1)),
    "c_": functools.partial(_joined, (-1, 2, 0)),
    "mgrid": functools.partial(_grid, False),
    "ogrid": functools.partial(_grid, True),
    "s_": lambda index: index,
    "index_exp": _as_tuple,
}
MODULES["numpy"] |= {name: Indexed(name, make) for name, make in _MAKERS.items()}
