"""Functions that reduce or accumulate along axes."""

import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    DType,
    is_float,
)
from tensorwire.core.shapes import resolve_axis
from tensorwire.frontend.numpy.arithmetic import as_mask, elementwise
from tensorwire.frontend.numpy.conversions import (
    as_operand,
    as_tensor,
    assignable,
    comparands,
    converted,
    typed,
)
from tensorwire.frontend.numpy.indexing import get_item
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.elementwise import choose, isclose
from tensorwire.frontend.numpy.library.joining import concatenate
from tensorwire.frontend.numpy.library.registry import Family, Ints
from tensorwire.frontend.numpy.library.shapes import (
    atleast_1d,
    broadcast_to,
    expand_dims,
    flatten,
    reshape,
)
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.promotion import compute, result_type, step
from tensorwire.frontend.numpy.refusals import raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_result, python_number
from tensorwire.ops.promotion.rules import float_result, kind_rank
from tensorwire.ops.reductions.table import ExtremeNumber

family = Family("Reductions and statistics")
# So many elements are sorted in about a tenth of a millisecond.
_FEW = 1 << 13


def reduce(
    op: str, a: Tensor, axis: Ints | None, keepdims: bool, *more: Tensor, **rest: Any
) -> Tensor:
    """To NumPy, an empty tuple of axes reduces none, and a scalar may stand for a vector."""
    if axis == ():
        return compute(op, expand_dims(a, (-1,)), *more, axes=(-1,), **rest)
    if not a.ndim and axis in ((0,), (-1,)):
        axis = None
    return compute(op, a, *more, axes=axis, keepdims=keepdims, **rest)


def reduce_in(
    dtype: DType | None, op: str, a: Tensor, axis: Ints | None, keepdims: bool, **rest: Any
) -> Tensor:
    if dtype is None:
        return reduce(op, a, axis, keepdims, **rest)
    if op not in ("sum", "prod", "nansum", "mean") and (dtype == BOOL or dtype in INTEGERS):
        raise NotTakenError
    return converted(reduce(op, converted(a, dtype), axis, keepdims, **rest), dtype)


def kept_by(where: Any, a: Tensor) -> Tensor | None:
    """A reduction's `where`, in the shape of its tensor. None keeps every element."""
    return None if where is True else broadcast_to(typed(as_mask(as_tensor(where))), a.shape)


def _filled(a: Tensor, where: Any, filler: Operand) -> Tensor:
    return a if (kept := kept_by(where, a)) is None else choose(kept, typed(a), filler)


def _initial(initial: Any, a: Tensor, dtype: DType) -> Tensor:
    """A list with no dtype may have been meant as floats."""
    if as_tensor(initial).ndim:
        raise wrong_shape("initial must be one number.")
    return assignable(initial, result_type([dtype, as_operand(initial)]) if a.untyped else dtype)


def _add_total(name: str, combine: str) -> None:
    identity = combine == "multiply"

    @family.add(name)
    def total(
        a: Tensor,
        axis: Ints | None = None,
        dtype: DType | None = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        terms = without_nan(a, identity) if name == "nanprod" else a
        op = "prod" if name == "nanprod" else name
        result = reduce_in(dtype, op, _filled(terms, where, identity), axis, keepdims)
        if initial is None:
            return result
        return elementwise(combine, _initial(initial, a, result.dtype), result)


def without_nan(a: Tensor, filler: Operand) -> Tensor:
    may_hold_nan = a.dtype != BOOL and a.dtype not in INTEGERS
    return choose(elementwise("isnan", a), filler, typed(a)) if may_hold_nan else a


def _extreme(op: str, a: Tensor, axis: Ints | None, keepdims: bool) -> Tensor:
    if not (op.startswith("nan") and is_float(a.dtype)):
        return reduce(op.removeprefix("nan"), a, axis, keepdims)
    if axis == () or not a.ndim or not a.size:
        # No element meets another.
        return reduce(op.removeprefix("nan"), typed(a), axis, keepdims)
    numbers = ExtremeNumber(largest=op == "nanmax", axes=axis and [*axis], keepdims=keepdims)
    return new_result(step(numbers, typed(a))[0], a.in_c_order)


def _add_extreme(names: str, combine: str) -> None:
    op = names.split()[0]

    @family.add(names)
    def extreme(
        a: Tensor,
        axis: Ints | None = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Tensor:
        if initial is None:
            if where is not True:
                raise raises(ValueError, f"With where, {op} needs an initial too.")
            return _extreme(op, a, axis, keepdims)
        start = _initial(initial, a, a.dtype)
        if not a.size:
            return new_result(broadcast_to(start, reduce("any", a, axis, keepdims).shape).value)
        return elementwise(combine, start, _extreme(op, _filled(a, where, start), axis, keepdims))


def _add_test(name: str) -> None:
    @family.add(name)
    def test(
        a: Tensor, axis: Ints | None = None, *, keepdims: bool = False, where: Any = True
    ) -> Tensor:
        return reduce(name, _filled(a, where, name == "all"), axis, keepdims)


def _add_plain(name: str) -> None:
    @family.add(name)
    def plain(a: Tensor, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        return reduce(name, a if name == "count_nonzero" else bool_as_integer(a), axis, keepdims)


def _add_position(name: str) -> None:
    @family.add(name)
    def position(a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        if axis is not None and (a.ndim or axis not in (0, -1)):
            return compute(name, a, axis=axis, keepdims=keepdims)
        found = compute(name, flatten(a))
        return reshape(found, (1,) * a.ndim) if keepdims else found

    @family.add(f"nan{name}")
    def among_numbers(a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        if is_float(a.dtype) and a.size:
            only_nan = reduce(
                "all", elementwise("isnan", a), None if axis is None else (axis,), False
            )
            if compute("any", only_nan):
                raise raises(ValueError, f"nan{name} met a slice that holds only NaN.")
        loser = -math.inf if name == "argmax" else math.inf
        return position(without_nan(a, loser), axis, keepdims=keepdims)


def _add_running(numpy_name: str, op: str) -> None:
    @family.add(op)
    def standard(
        x: Tensor,
        /,
        *,
        axis: int | None = None,
        dtype: DType | None = None,
        include_initial: bool = False,
    ) -> Tensor:
        terms = atleast_1d(converted(x, dtype) if dtype else x)
        totals = compute(op, terms, axis=axis, include_initial=include_initial)
        return converted(totals, dtype) if dtype else totals

    @family.add(numpy_name)
    def flattening(a: Tensor, axis: int | None = None, dtype: DType | None = None) -> Tensor:
        return standard(flatten(a) if axis is None else a, axis=axis, dtype=dtype)

    @family.add(f"nan{numpy_name}")
    def skipping_nan(a: Tensor, axis: int | None = None, dtype: DType | None = None) -> Tensor:
        return flattening(without_nan(a, numpy_name == "cumprod"), axis, dtype)


def _add_scaling(name: str) -> None:
    @family.add(name)
    def scaling(x: Tensor, axis: int = -1) -> Tensor:
        return compute(name, bool_as_integer(x), axis=axis)


def _add_segment_op(name: str) -> None:
    @family.add(name)
    def segments(
        x: Tensor, segment_ids: Tensor, num_segments: int | None = None, *, strict: bool = False
    ) -> Tensor:
        return compute(
            name, bool_as_integer(x), segment_ids, num_segments=num_segments, strict=strict
        )


def _add_quantile(name: str, whole: int) -> None:
    @family.add(name)
    def quantile(
        a: Tensor,
        q: Operand,
        axis: Ints | None = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Tensor:
        if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
            raise NotTakenError
        if whole == 1 and method == "linear" and kind_rank(result_type([q])) < 2:
            # For a whole q, NumPy picks an element, and so keeps the dtype.
            method = "lower"
        between = method in ("linear", "midpoint")
        values = converted(a, result_type([typed(a), q])) if between and is_float(a.dtype) else a
        fractions = elementwise(
            "divide", converted(q, FLOAT64) if isinstance(q, Tensor) else q, whole
        )
        return reduce("quantile", values, axis, keepdims, fractions, method=method)

    @family.add(f"nan{name}")
    def among_numbers(a: Tensor, q: Operand, *, method: str = "linear") -> Tensor:
        return quantile(_numbers_in(a), q, method=method)


def _numbers_in(a: Tensor) -> Tensor:
    if not (numbers := get_item(a, elementwise("equal", a, a))).size:
        raise NotTakenError
    return numbers


def _median_of_few(a: Tensor) -> Tensor | None:
    """The op's steps take many times as long as this sort. None leaves the case to them."""
    eager = session().eager
    is_usual = a.dtype in (FLOAT32, FLOAT64, *INTEGERS) and not a.untyped
    if not (eager and is_usual and 0 < a.size <= _FEW) or session().raises_float_errors:
        return None
    session().count_step()
    ordered = np.sort(a.array(), axis=None)
    low, high, last = (float(ordered[at]) for at in ((a.size - 1) // 2, a.size // 2, -1))
    # The op has rules for NaN, for sums that overflow or round, and for the sign of a zero.
    if math.isnan(last) or not (0 < abs(low) < 2**52 and 0 < abs(high) < 2**52):
        return None
    return new_result(eager.adopt(np.array((low + high) / 2, float_result(a.dtype))))


@family.add("median")
def median(a: Tensor, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    is_whole = not keepdims and (axis is None or (a.ndim == 1 and axis in ((0,), (-1,))))
    if is_whole and (found := _median_of_few(a)) is not None:
        return found
    return reduce("median", bool_as_integer(a), axis, keepdims)


@family.add("nanmedian")
def nanmedian(a: Tensor) -> Tensor:
    return median(_numbers_in(a))


for _name in ("sum", "nansum"):
    _add_total(_name, "add")
for _name in ("prod", "nanprod"):
    _add_total(_name, "multiply")
_add_extreme("max amax", "maximum")
_add_extreme("min amin", "minimum")
_add_extreme("nanmax", "fmax")
_add_extreme("nanmin", "fmin")
for _name in ("all", "any"):
    _add_test(_name)
for _name in ("count_nonzero", "logsumexp"):
    _add_plain(_name)
for _name in ("argmax", "argmin"):
    _add_position(_name)
for _name in ("softmax", "log_softmax", "normalize"):
    _add_scaling(_name)
for _name in ("segment_sum", "segment_mean", "segment_min", "segment_max"):
    _add_segment_op(_name)
_add_running("cumsum", "cumulative_sum")
_add_running("cumprod", "cumulative_prod")
_add_quantile("quantile", 1)
_add_quantile("percentile", 100)


def bool_as_integer(x: Tensor) -> Tensor:
    return converted(x, INT64) if x.dtype == BOOL else x


@family.add("ptp")
def ptp(a: Tensor, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    return elementwise("subtract", *(reduce(op, a, axis, keepdims) for op in ("max", "min")))


@family.add("allclose")
def allclose(
    a: Operand, b: Operand, rtol: Operand = 1e-05, atol: Operand = 1e-08, equal_nan: bool = False
) -> Any:
    return python_number(compute("all", isclose(a, b, rtol, atol, equal_nan)).value)


@family.add("array_equal")
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a1, a2 = map(as_tensor, comparands(a1, a2))
    if a1.shape != a2.shape:
        return False
    same = elementwise("equal", a1, a2)
    if equal_nan:
        both_nan = elementwise("logical_and", elementwise("isnan", a1), elementwise("isnan", a2))
        same = elementwise("logical_or", same, both_nan)
    return python_number(compute("all", same).value)


@family.add("array_equiv")
def array_equiv(a1: Any, a2: Any) -> Any:
    a1, a2 = map(as_tensor, comparands(a1, a2))
    pairs = zip(reversed(a1.shape), reversed(a2.shape), strict=False)
    broadcast = all(m == n or 1 in (m, n) for m, n in pairs)
    return broadcast and python_number(compute("all", elementwise("equal", a1, a2)).value)


@family.add("diff")
def diff(
    a: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
) -> Tensor:
    if n == 0:
        return a
    axis = resolve_axis(axis, a.ndim)
    edge = tuple(1 if i == axis else length for i, length in enumerate(a.shape))
    parts = [x if x.ndim else broadcast_to(x, edge) for x in (prepend, a, append) if x is not None]
    return compute("diff", concatenate(parts, axis) if len(parts) > 1 else a, n=n, axis=axis)
