"""A ufunc's `reduce`, `accumulate`, `reduceat` and `at`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, INT64, INTEGERS, DType, is_complex
from tensorwire.core.shapes import resolve_axis
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.conversions import as_operand, as_tensor, converted
from tensorwire.frontend.numpy.indexing import combine_at, get_item, set_item
from tensorwire.frontend.numpy.library import elementwise, products  # noqa: F401
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.creation import arange
from tensorwire.frontend.numpy.library.in_process import call_quickly
from tensorwire.frontend.numpy.library.registry import MODULES, serve_as_numpy
from tensorwire.frontend.numpy.library.sets import unique
from tensorwire.frontend.numpy.library.shapes import broadcast_to, flatten, moveaxis, reshape
from tensorwire.frontend.numpy.library.sorting import unravel_index
from tensorwire.frontend.numpy.library.ufuncs import DIVISIONS, FALLIBLE, SERVED_UFUNCS, Ufunc
from tensorwire.frontend.numpy.promotion import compute, step
from tensorwire.frontend.numpy.refusals import raises
from tensorwire.frontend.numpy.tensors import Tensor, new_result
from tensorwire.ops.promotion.rules import sum_result
from tensorwire.ops.reductions.cumulative import RunningExtremes

_REDUCTIONS = {
    "add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min", "fmax": "nanmax",
    "fmin": "nanmin", "logical_and": "all", "logical_or": "any",
}  # fmt: skip
_RUNNING_TOTALS = {"add": "cumsum", "multiply": "cumprod"}
# Those whose `at` has a kernel.
_SCATTERED = ("add", "subtract", "multiply", "maximum", "minimum", "fmax", "fmin")
_BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")


def _is_fallible(ufunc: Ufunc, dtype: DType) -> bool:
    return ufunc.real.__name__ in FALLIBLE and dtype in INTEGERS


def _running(ufunc: Ufunc, array: Tensor, axis: int) -> Tensor:
    """NumPy's running results. Ours then repeats every step at once, and so refuses the first
    that has wrapped or divided by 0."""
    name = f"{ufunc.real.__name__}.accumulate"
    results: Tensor = call_quickly(name, array.size, array, axis)
    if _is_fallible(ufunc, array.dtype):
        before, terms = (moveaxis(each, (axis,), (0,)) for each in (results, array))
        ufunc.formula(get_item(before, slice(-1)), get_item(terms, slice(1, None))).array()
    return results


def _refuse_zero_divisors(ufunc: Ufunc, array: Tensor, dtype: DType | None) -> None:
    """For what is left to NumPy, which would give 0. It cannot be told which elements divide."""
    name = ufunc.real.__name__
    divides = name in DIVISIONS and (dtype or array.dtype) in (BOOL, *INTEGERS)
    if divides and not compute("all", converted(array, dtype or array.dtype)):
        raise TensorwireError("DIVISION_BY_ZERO", f"With these options, {name} takes no integer 0.")


def _sums_fit(array: Tensor, terms: int, dtype: DType) -> bool:
    """Whether `dtype` holds any sum of so many of these integers, whatever their signs."""
    ends = (call_quickly(name, array.size, array) for name in ("min", "max"))
    largest = max(abs(end.array().item()) for end in ends)
    return bool(largest * terms <= np.iinfo(dtype).max)


def _reduce(
    ufunc: Ufunc, array: Tensor, /, axis: Any = 0, dtype: DType | None = None, **options: Any
) -> Any:
    if name := _REDUCTIONS.get(ufunc.real.__name__):
        if name in ("sum", "prod"):
            options["dtype"] = dtype
        elif dtype is not None:
            array = converted(array, dtype)
        if not (name in ("all", "any") and "initial" in options):
            return MODULES["numpy"][name].call([array, axis], options)
    name = ufunc.real.__name__
    if options or type(axis) is not int or not (array.ndim and array.size):
        _refuse_zero_divisors(ufunc, array, dtype)
        raise NotTakenError
    axis, array = resolve_axis(axis, array.ndim), converted(array, dtype or array.dtype)
    is_signed_difference = name == "subtract" and array.dtype.kind == "i"
    if not _is_fallible(ufunc, array.dtype) or (
        is_signed_difference and _sums_fit(array, array.shape[axis], array.dtype)
    ):
        return call_quickly(f"{name}.reduce", array.size, array, axis, dtype)
    return new_result(moveaxis(_running(ufunc, array, axis), (axis,), (0,)).row(-1).value)


def _accumulate(
    ufunc: Ufunc, array: Tensor, /, axis: int | None = 0, dtype: DType | None = None
) -> Any:
    if axis is None and array.ndim > 1:
        raise raises(ValueError, "accumulate works along one axis.")
    if not array.ndim:
        raise raises(TypeError, "accumulate needs a tensor with an axis.")
    name, axis = ufunc.real.__name__, resolve_axis(axis or 0, array.ndim)
    if name in _RUNNING_TOTALS:
        return MODULES["numpy"][_RUNNING_TOTALS[name]].call([array, axis, dtype], {})
    if name in ("maximum", "minimum"):
        op = RunningExtremes(largest=name == "maximum", axis=axis)
        return new_result(
            step(op, converted(array, dtype) if dtype else array)[0], array.in_c_order
        )
    return _running(ufunc, converted(array, dtype or array.dtype), axis)


def _may_wrap(name: str, array: Tensor, terms: int) -> bool:
    if array.dtype not in (BOOL, *INTEGERS) or not array.size:
        return False
    if name != "add":
        return name in FALLIBLE
    if array.dtype.itemsize <= 4 and terms < 2**31:
        return False
    return not _sums_fit(array, terms, sum_result(array.dtype))


def _reduceat(
    ufunc: Ufunc, array: Tensor, /, indices: Tensor, axis: int = 0, dtype: DType | None = None
) -> Any:
    _refuse_zero_divisors(ufunc, array, dtype)
    name, axis = ufunc.real.__name__, resolve_axis(axis, array.ndim)
    if dtype is not None or indices.ndim != 1 or indices.dtype not in INTEGERS:
        raise NotTakenError
    # Where the indices fall and rise again, elements are read more than once.
    starts = converted(indices, INT64).array().clip(0, array.shape[axis])
    lengths = np.diff(starts, append=array.shape[axis]).clip(1)
    if _may_wrap(name, array, int(lengths.max(initial=1))):
        raise NotTakenError
    reads = int(lengths.sum())
    across = math.prod(length for each, length in enumerate(array.shape) if each != axis)
    return call_quickly(f"{name}.reduceat", reads * across, array, indices, axis)


def _in_rounds(ufunc: Ufunc, a: Tensor, indices: Any, others: list[Any]) -> None:
    """Each round takes the first of the updates that are left for each element."""
    picked = get_item(reshape(arange(a.size), a.shape), indices)
    flat = flatten(picked)
    others = [flatten(broadcast_to(as_tensor(each), picked.shape)) for each in others]
    while flat.size:
        distinct, firsts = unique(flat, return_index=True)
        places = unravel_index(distinct, a.shape)
        operands = [get_item(a, places), *(get_item(each, firsts) for each in others)]
        set_item(a, places, ufunc.formula(*operands))
        rest = compute("isin", arange(flat.size), firsts, invert=True)
        flat, *others = (get_item(each, rest) for each in (flat, *others))


def _at(ufunc: Ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    if not isinstance(a, Tensor) or a.scalar:
        raise raises(TypeError, "at changes a tensor, which must be its first argument.")
    if (b is None) != (ufunc.real.nin == 1) or ufunc.real.nout > 1:
        raise raises(ValueError, "at takes a second operand just where the function has one.")
    name, others = ufunc.real.__name__, [] if b is None else [as_operand(b)]
    has_kernel = name in _SCATTERED and a.dtype != BOOL and not is_complex(a.dtype)
    has_kernel |= name in ("add", "subtract") and is_complex(a.dtype)
    has_kernel |= name in _BITWISE and a.dtype in INTEGERS and not (a.untyped or a.cell.widens)
    if has_kernel and combine_at(a, indices, others[0], name):
        return
    if has_kernel or not a.ndim:
        set_item(a, indices, ufunc.formula(get_item(a, indices), *others))
    else:
        _in_rounds(ufunc, a, indices, others)


_METHODS: dict[str, Callable[..., Any]] = {
    "reduce": _reduce,
    "accumulate": _accumulate,
    "reduceat": _reduceat,
    "at": _at,
}


def _add_methods(name: str, ufunc: Ufunc | None) -> None:
    """NumPy's own serves what we do not, and refuses what a ufunc of this kind cannot do."""
    members = dict(MODULES["numpy"][name].members)
    for key in {*_METHODS, "outer", "resolve_dtypes"} - members.keys():
        is_ours = (
            ufunc and key in _METHODS and (key == "at" or ufunc.real.nin == 2 * ufunc.real.nout)
        )
        ours = functools.partial(_METHODS[key], ufunc) if is_ours else None
        members[key] = serve_as_numpy(f"{name}.{key}", ours)
    MODULES["numpy"][name].members = members


for _name in list(MODULES["numpy"]):
    if isinstance(vars(np).get(_name), np.ufunc):
        _add_methods(_name, SERVED_UFUNCS.get(_name))
