"""Functions that call a program's own function."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, is_float
from tensorwire.core.shapes import Shape, resolve_axis
from tensorwire.frontend import python
from tensorwire.frontend.numpy.arithmetic import as_mask, elementwise
from tensorwire.frontend.numpy.boundary import inward, outward
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    as_tensor,
    items_of,
)
from tensorwire.frontend.numpy.indexing import get_item, set_item
from tensorwire.frontend.numpy.library.creation import full, full_like, indices
from tensorwire.frontend.numpy.library.registry import MODULES, Family, Ints
from tensorwire.frontend.numpy.library.shapes import (
    expand_dims,
    moveaxis,
)
from tensorwire.frontend.numpy.library.sorting import nonzero
from tensorwire.frontend.numpy.promotion import compute
from tensorwire.frontend.numpy.refusals import raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.generated import function_of
from tensorwire.frontend.python.values.grids import Grid
from tensorwire.frontend.python.values.objects import BUILTINS
from tensorwire.ir.tracer import NotTraceableError

family = Family("Applying functions")
_MOST_COMPILED_OPERANDS = 8
_CASTS = {BOOL: "bool", FLOAT32: "float", FLOAT64: "float", INT32: "int", INT64: "int"}
_FILLING_BUILTINS = ("range", "bool", "float", "int")
_ALONG_ANY_AXIS = """
    all any argmax argmin argsort count_nonzero cumprod cumsum diff max mean median min nanmax
    nanmean nanmin nanstd nansum prod ptp sort std sum var
"""


def call_back(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    named = {key: outward(value) for key, value in kwargs.items()}
    result = python.as_callable(function)(*map(outward, args), **named)
    session().locate()
    return inward(result)


def positions_in(shape: Shape) -> Iterator[tuple[int, ...]]:
    """In row-major order."""
    return Grid(tuple(map(range, shape)))


def _takes_an_axis(function: Any) -> bool:
    return any(function is MODULES["numpy"][name] for name in _ALONG_ANY_AXIS.split())


def _may_compile(function: Any, columns: Sequence[Any]) -> bool:
    return isinstance(function, python.Function) and len(columns) <= _MOST_COMPILED_OPERANDS


def map_compiled(function: Any, columns: Sequence[Any]) -> list[Any]:
    """As a comprehension, which becomes native code with the function if it is hot."""
    if not _may_compile(function, columns):
        return [*map(python.as_callable(function), *columns)]
    lists, items = (", ".join(f"{name}{at}" for at in range(len(columns))) for name in "ax")
    text = f"lambda f, zip, {lists}: [f({items}) for {items}, in zip({lists})]"
    made: list[Any] = python.as_callable(function_of(text))(function, BUILTINS["zip"], *columns)
    return made


class NumberMapper:
    """Calls a function with Python's own numbers, from one batch of vectors after another.

    The interpreter is quicker with lists than with tensors, and native code far quicker with
    tensors. `converts` if results are converted to their dtype, and not only assigned.
    """

    def __init__(self, function: Any, converts: bool) -> None:
        self._function, self._converts, self._is_native = function, converts, False

    def _noting_speed(self, action: Callable[..., Any], *args: Any) -> Any:
        host: Any = session().run.host
        ran_before, host.loops.ran = host.loops.ran, False
        try:
            return action(*args)
        finally:
            self._is_native = host.loops.ran
            host.loops.ran |= ran_before

    def listed(self, vectors: Sequence[Tensor]) -> list[Any]:
        lists = [each.as_python().tolist() for each in vectors]
        made: list[Any] = self._noting_speed(map_compiled, self._function, lists)
        return made

    def can_fill(self, result: Tensor, vectors: Sequence[Tensor]) -> bool:
        are_plain = all(each.dtype in _CASTS for each in (result, *vectors))
        return self._is_native and are_plain and _may_compile(self._function, vectors)

    def fill(self, result: Tensor, vectors: Sequence[Tensor]) -> None:
        names = [f"a{at}" for at in range(len(vectors))]
        given = (f"{_CASTS[x.dtype]}({name}[i])" for x, name in zip(vectors, names, strict=True))
        stored = f"{_CASTS[result.dtype] * self._converts}(y)"
        if self._converts and is_float(result.dtype):
            stored = f"nan if y is None else {stored}"
        header = f"def fill(f, nan, out, n, {', '.join((*_FILLING_BUILTINS, *names))}):"
        body = f"y = f({', '.join(given)}); out[i] = {stored}"
        loop = function_of(f"{header}\n for i in range(n): {body}")
        operands = [result, result.size, *map(BUILTINS.get, _FILLING_BUILTINS), *vectors]
        self._noting_speed(python.as_callable(loop), self._function, math.nan, *operands)


@family.add("apply_along_axis")
def apply_along_axis(func1d: Any, axis: int, arr: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    axis = resolve_axis(axis, arr.ndim)
    if not (args or kwargs) and arr.size and arr.ndim > 1 and _takes_an_axis(func1d):
        whole: Tensor = func1d.call([arr], {"axis": axis})
        return whole
    if not session().eager:
        raise NotTraceableError("it applies a function to each line")
    lines = moveaxis(arr, (axis,), (-1,))
    if 0 in lines.shape[:-1]:
        raise raises(ValueError, "apply_along_axis has no line to apply the function to.")
    planes, results = lines if arr.ndim > 1 else expand_dims(lines, (0,)), None
    for position in positions_in(planes.shape[:-2]):
        plane, done = get_item(planes, (*position, ...)), 0
        if results is None:
            first, done = as_tensor(call_back(func1d, plane.row(0), *args, **kwargs)), 1
            results = full_like(first, 0, None, "C", shape=(*planes.shape[:-1], *first.shape))
            set_item(results, (*position, 0, ...), first)
        if first.ndim or args or kwargs:
            for at in range(done, plane.shape[0]):
                set_item(
                    results, (*position, at, ...), call_back(func1d, plane.row(at), *args, **kwargs)
                )
        elif done < plane.shape[0]:
            numbers = map_compiled(func1d, [get_item(plane, slice(done, None))])
            session().locate()
            set_item(results, (*position, slice(done, None)), numbers)
    assert results is not None
    results = results if arr.ndim > 1 else get_item(results, (0, ...))
    own_axes = range(arr.ndim - 1, results.ndim)
    return moveaxis(results, tuple(own_axes), tuple(range(axis, axis + len(own_axes))))


@family.add("apply_over_axes")
def apply_over_axes(func: Any, a: Tensor, axes: Ints) -> Tensor:
    for axis in (resolve_axis(each, a.ndim) for each in axes):
        made = as_tensor(call_back(func, a, axis))
        if made.ndim not in (a.ndim, a.ndim - 1):
            raise wrong_shape(
                "apply_over_axes's function may remove only the axis that it is given."
            )
        a = made if made.ndim == a.ndim else expand_dims(made, (axis,))
    return a


@family.add("fromfunction")
def fromfunction(
    function: Any, shape: Ints, *, dtype: DType | None = None, like: Any = None, **kwargs: Any
) -> Any:
    return call_back(function, *indices(shape, dtype or FLOAT64), **kwargs)


@family.add("mask_indices")
def mask_indices(n: int, mask_func: Any, k: Any = 0) -> tuple[Tensor, ...]:
    return nonzero(as_tensor(call_back(mask_func, full((n, n), 1), k)))


def is_data(value: Any) -> bool:
    return isinstance(value, (Tensor, bool, int, float, complex, *SEQUENCES))


@family.add("piecewise")
def piecewise(x: Tensor, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tensor:
    masks, pieces = as_mask(as_tensor(condlist)), items_of(funclist)
    if not masks.ndim or (masks.ndim == 1 and x.ndim):
        masks = expand_dims(masks, (0,))
    conditions = items_of(masks)
    if len(pieces) == len(conditions) + 1:
        conditions.append(elementwise("logical_not", compute("any", masks, axes=(0,))))
    if len(pieces) != len(conditions):
        raise wrong_shape("piecewise needs a piece for each condition, and perhaps one more.")
    result = full_like(x, 0)
    for condition, piece in zip(conditions, pieces, strict=True):
        if is_data(piece):
            set_item(result, condition, piece)
        elif (values := get_item(x, condition)).size:
            set_item(result, condition, call_back(piece, values, *args, **kw))
    return result
