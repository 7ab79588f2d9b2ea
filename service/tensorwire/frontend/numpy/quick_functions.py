"""In an eager run, leaves to NumPy the calls on small arrays that make, join or order elements.

They round nothing, or just as their steps do, so the bits are ours. Each takes only its usual
arguments. Any other call, and any error, is left to the usual way, with nothing changed.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType
from tensorwire.frontend.numpy import scalars
from tensorwire.frontend.numpy.library.arguments import NotTakenError, take_only_if
from tensorwire.frontend.numpy.library.registry import MODULES
from tensorwire.frontend.numpy.objects import Function
from tensorwire.frontend.numpy.quick_arithmetic import has_nan
from tensorwire.frontend.numpy.quick_indexing import INDEX_TYPES, at_hand, new_small_array
from tensorwire.frontend.numpy.stacking import stacked
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.ir.eager import EagerTracer
from tensorwire.ops.promotion.rules import PYTHON_DTYPES

Quick = TypeVar("Quick", bound=Callable[..., Any])

# Past this, the usual way's fixed cost is small beside the work, and its kernels are quicker.
_MOST_ELEMENTS = 1 << 12
_MOST_SORTED = 1 << 10
_MOST_AXES = 4
# Joining so many takes NumPy some tens of milliseconds.
_MOST_PARTS, _MOST_JOINED = 1 << 16, 1 << 21
_DTYPES = frozenset({BOOL, UINT8, INT32, INT64, FLOAT32, FLOAT64})
_NUMBER_DTYPES: dict[type, DType] = {
    **{kind: PYTHON_DTYPES[kind] for kind in (bool, int, float)},
    **{dtype.type: dtype for dtype in _DTYPES},
    scalars.LooseInt: INT64,
    scalars.LooseFloat: FLOAT64,
}
# A `TypeError` is for arguments that a function here lacks.
_LEFT_TO_THE_USUAL_WAY = (NotTakenError, IndexError, OverflowError, TypeError, ValueError)
FUNCTIONS: dict[Function, Callable[..., Any]] = {}


def call(
    eager: EagerTracer, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """The result of one of `FUNCTIONS`. None leaves the call undone."""
    try:
        made = FUNCTIONS[function](*args, **kwargs)
    except _LEFT_TO_THE_USUAL_WAY:
        return None
    if type(made) is tuple:
        return tuple([new_small_array(eager, each) for each in made])
    return new_small_array(eager, made) if type(made) is np.ndarray else made


def list_as_tensor(eager: EagerTracer, items: list[Any]) -> Tensor | None:
    return call(eager, MODULES["numpy"]["array"], (items,), {})  # type: ignore[no-any-return]


def _serves(names: str) -> Callable[[Quick], Quick]:
    def register(quick: Quick) -> Quick:
        FUNCTIONS.update({MODULES["numpy"][name]: quick for name in names.split()})
        return quick

    return register


def _integer(value: Any) -> int:
    take_only_if(type(value) in INDEX_TYPES and abs(int(value)) <= _MOST_ELEMENTS)
    return int(value)


def _axis(value: Any) -> int | None:
    return None if value is None else _integer(value)


def _shape(value: Any) -> tuple[int, ...]:
    lengths = value if type(value) is tuple else (value,)
    take_only_if(0 < len(lengths) <= _MOST_AXES)
    shape = tuple(map(_integer, lengths))
    take_only_if(0 < math.prod(shape) <= _MOST_ELEMENTS)
    return shape


def _dtype(value: Any, default: DType) -> DType:
    if value is None:
        return default
    kind = value.type if isinstance(value, np.dtype) else value
    take_only_if(type(kind) is type and kind in _NUMBER_DTYPES)
    return _NUMBER_DTYPES[kind]


def _elements(x: Any) -> Array:
    if type(x) is list:
        return _from_numbers([x], x)
    take_only_if(type(x) is Tensor and x.size <= _MOST_ELEMENTS and x.in_c_order)
    if (array := at_hand(x)) is None:
        raise NotTakenError
    take_only_if(array.dtype in _DTYPES and 0 < array.ndim <= _MOST_AXES)
    return array


def _typed_elements(x: Any) -> Array:
    """For a function whose result would have no dtype if its argument had none."""
    array = _elements(x)
    take_only_if(type(x) is list or not (x.untyped or x.cell.widens))
    return array


def _ordered_elements(x: Any) -> Array:
    """The ops have rules of their own for the bits of a NaN."""
    take_only_if(not has_nan(array := _elements(x)))
    return array


def _elements_to_sort(x: Any) -> Array:
    take_only_if((array := _ordered_elements(x)).size <= _MOST_SORTED)
    return array


def _number_beside(array: Array, number: Any) -> Any:
    """One that has the array's dtype, or would give it to a list."""
    take_only_if(type(number) in _NUMBER_DTYPES and _NUMBER_DTYPES[type(number)] == array.dtype)
    return array.dtype.type(number)


def _parts(tensors: Any) -> list[Array]:
    take_only_if(type(tensors) in (list, tuple) and 0 < len(tensors) <= _MOST_PARTS)
    parts = [_elements(tensors[0])]
    take_only_if(len(tensors) * parts[0].size <= _MOST_JOINED)
    if (stack := stacked(tensors)) is not None:
        return [*stack]
    size = parts[0].size
    for tensor in polled(tensors[1:]):
        parts.append(part := _elements(tensor))
        size += part.size
        take_only_if(part.dtype == parts[0].dtype and size <= _MOST_JOINED)
    return parts


def _from_numbers(rows: Sequence[Any], nest: Any) -> Array:
    """The numbers must have one dtype, or be integers among floats."""
    take_only_if(all(type(row) in (list, tuple) for row in rows))
    take_only_if(0 < sum(map(len, rows)) <= _MOST_ELEMENTS)
    kinds = set(map(type, itertools.chain.from_iterable(rows)))
    take_only_if(kinds <= _NUMBER_DTYPES.keys())
    dtypes = {_NUMBER_DTYPES[kind] for kind in kinds}
    if dtypes == {INT64, FLOAT64}:
        return np.array(nest, FLOAT64)
    take_only_if(len(dtypes) == 1)
    return np.array(nest, dtypes.pop())


@_serves("array asarray")
def _array(items: Any, /, dtype: Any = None) -> Array:
    made = _from_list(items)
    dtype = _dtype(dtype, made.dtype)
    # An input with no dtype would be read straight into the floats.
    is_widened = (made.dtype, dtype) == (INT64, FLOAT64) and type(items[0]) is not Tensor
    take_only_if(dtype == made.dtype or is_widened)
    return made.astype(dtype, copy=False)


def _from_list(items: Any) -> Array:
    take_only_if(type(items) in (list, tuple) and 0 < len(items) <= _MOST_ELEMENTS)
    if type(items[0]) is Tensor:
        stack = stacked(items)
        return np.array(_parts(items)) if stack is None else stack
    return _from_numbers(items if type(items[0]) in (list, tuple) else [items], items)


def _add_filled(names: str, fill_value: int) -> None:
    @_serves(names)
    def filled(shape: Any, dtype: Any = None) -> Array:
        return np.full(_shape(shape), fill_value, _dtype(dtype, FLOAT64))

    @_serves(" ".join(f"{name}_like" for name in names.split()))
    def filled_like(a: Any, dtype: Any = None) -> Array:
        array = _typed_elements(a)
        return np.full(array.shape, fill_value, _dtype(dtype, array.dtype))


_add_filled("zeros empty", 0)
_add_filled("ones", 1)


@_serves("full")
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    take_only_if(type(fill_value) in _NUMBER_DTYPES)
    dtype = _dtype(dtype, _NUMBER_DTYPES[type(fill_value)])
    take_only_if(scalars.goes_straight_into(fill_value, dtype))
    return np.full(_shape(shape), fill_value, dtype)


@_serves("eye identity")
def _eye(n: Any, /) -> Array:
    return np.eye(_shape((n, n))[0])


@_serves("arange")
def _arange(*bounds: Any) -> Array:
    span = range(*map(_integer, bounds))
    return np.arange(span.start, span.stop, span.step)


@_serves("spacing")
def _spacing(x: Any, /) -> Any:
    take_only_if(type(x) in scalars.FLOAT_TYPES or type(x) in (int, float))
    take_only_if(abs(x) <= scalars.EXACT_IN_FLOAT64 and x)
    return np.spacing(x)


@_serves("cross")
def _cross(a: Any, b: Any, /) -> Array:
    u, v = _parts((a, b))
    take_only_if(u.dtype == FLOAT64 and u.shape == v.shape and u.shape in ((2,), (3,)))
    x, y = u.tolist(), v.tolist()
    pairs = ((1, 2), (2, 0), (0, 1)) if len(x) == 3 else ((0, 1),)
    terms = [x[j] * y[k] - x[k] * y[j] for j, k in pairs]
    take_only_if(all(map(math.isfinite, terms)))
    return np.array(terms if len(x) == 3 else terms[0])


@_serves("diag")
def _diag(v: Any, /) -> Array:
    array = _elements(v)
    take_only_if(array.ndim == 1 and array.size**2 <= _MOST_ELEMENTS)
    return np.diag(array)


@_serves("concatenate concat")
def _concatenate(arrays: Any, /, axis: Any = 0) -> Array:
    return np.concatenate(_parts(arrays), _axis(axis))


@_serves("stack")
def _stack(arrays: Any, axis: Any = 0) -> Array:
    return np.stack(_parts(arrays), _integer(axis))


def _add_stacking(name: str) -> None:
    _serves(name)(lambda tup: getattr(np, name)(_parts(tup)))


for _name in ("vstack", "hstack", "column_stack"):
    _add_stacking(_name)


@_serves("append")
def _append(arr: Any, values: Any, axis: Any = None) -> Array:
    if type(values) is Tensor:
        return _concatenate((arr, values), axis)
    array = _elements(arr)
    return np.append(array, _number_beside(array, values), _axis(axis))


@_serves("delete")
def _delete(arr: Any, obj: Any, axis: Any = None) -> Array:
    return np.delete(_typed_elements(arr), _integer(obj), _axis(axis))


@_serves("roll")
def _roll(a: Any, shift: Any, axis: Any = None) -> Array:
    return np.roll(_typed_elements(a), _integer(shift), _axis(axis))


@_serves("sort")
def _sort(a: Any, axis: Any = -1) -> Array:
    return np.sort(_elements_to_sort(a), _axis(axis), stable=True)


@_serves("argsort")
def _argsort(a: Any, axis: Any = -1, kind: Any = None) -> Array:
    take_only_if(kind is None or (type(kind) is str and kind == "stable"))
    return np.argsort(_elements_to_sort(a), _axis(axis), stable=True)


@_serves("argmax")
def _argmax(a: Any, axis: Any = None) -> Any:
    return _ordered_elements(a).argmax(_axis(axis))


@_serves("argmin")
def _argmin(a: Any, axis: Any = None) -> Any:
    return _ordered_elements(a).argmin(_axis(axis))


@_serves("searchsorted")
def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    array = _ordered_elements(a)
    take_only_if(type(side) is str and side in ("left", "right"))
    take_only_if(array.ndim == 1 and not (array[1:] < array[:-1]).any())
    sought = _ordered_elements(v) if type(v) is Tensor else _number_beside(array, v)
    take_only_if(sought.dtype == array.dtype and not has_nan(sought))
    return array.searchsorted(sought, side)


@_serves("unique")
def _unique(ar: Any, *, return_inverse: Any = False, return_counts: Any = False) -> Any:
    array = _elements_to_sort(ar)
    take_only_if(array.ndim == 1 and type(return_inverse) is type(return_counts) is bool)
    # Of 0 and -0, NumPy may keep either.
    take_only_if(array.dtype.kind != "f" or not np.signbit(array[array == 0]).any())
    return np.unique(array, return_inverse=return_inverse, return_counts=return_counts)


@_serves("bincount")
def _bincount(x: Any, /, *, minlength: Any = 0) -> Array:
    array = _elements(x)
    take_only_if(array.dtype.kind in "iu" and array.item(array.argmax()) < _MOST_ELEMENTS)
    return np.bincount(array, minlength=_integer(minlength))


@_serves("nonzero where")
def _nonzero(a: Any, /) -> tuple[Array, ...]:
    return _elements(a).nonzero()


@_serves("flatnonzero")
def _flatnonzero(a: Any, /) -> Array:
    return _elements(a).ravel().nonzero()[0]


@_serves("isin")
def _isin(element: Any, test_elements: Any, /) -> Array:
    array, members = _parts((element, test_elements))
    take_only_if(array.ndim == 1)
    # The other method takes memory by the integers' range.
    return np.isin(array, members, kind="sort")


@_serves("array_equal")
def _array_equal(a1: Any, a2: Any, /) -> bool:
    first, second = _parts((a1, a2))
    return np.array_equal(first, second)
