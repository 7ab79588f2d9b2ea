"""Functions that reduce or accumulate along axes, and statistics."""

from typing import Any

from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, INTEGERS, UINT8, DType, is_float
from tensorwire.core.shapes import resolve_axis
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import (
    as_real,
    as_tensor,
    comparands,
    converted,
    items_of,
    typed,
)
from tensorwire.frontend.numpy.library.elementwise import as_inexact, isclose
from tensorwire.frontend.numpy.library.joining import concatenate
from tensorwire.frontend.numpy.library.registry import MODULES, Family, Ints, serve
from tensorwire.frontend.numpy.library.shapes import (
    atleast_1d,
    atleast_2d,
    broadcast_to,
    expand_dims,
    flatten,
    reshape,
    transpose,
)
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.promotion import compute, compute_all, result_type, step
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result, python_number
from tensorwire.ops.promotion.rules import kind_rank
from tensorwire.ops.reductions.cumulative import RunningExtremes

family = Family("Reductions and statistics")


def reduce(
    op: str, a: Tensor, axis: Ints | None, keepdims: bool, *more: Tensor, **rest: Any
) -> Tensor:
    """To NumPy, an empty tuple of axes reduces none, and a scalar may stand for a vector."""
    if axis == ():
        return compute(op, expand_dims(a, (-1,)), *more, axes=(-1,), **rest)
    if not a.ndim and axis in ((0,), (-1,)):
        axis = None
    return compute(op, a, *more, axes=axis, keepdims=keepdims, **rest)


def _reduce_in(
    dtype: DType | None, op: str, a: Tensor, axis: Ints | None, keepdims: bool, **rest: Any
) -> Tensor:
    if dtype is None:
        return reduce(op, a, axis, keepdims, **rest)
    if op not in ("sum", "prod", "nansum") and (dtype == BOOL or dtype in INTEGERS):
        raise invalid_program(f"{op}'s dtype must be a float; convert the result with .astype().")
    return converted(reduce(op, converted(a, dtype), axis, keepdims, **rest), dtype)


def _add_total(name: str) -> None:
    @family.add(name)
    def total(
        a: Tensor, axis: Ints | None = None, dtype: DType | None = None, *, keepdims: bool = False
    ) -> Tensor:
        return _reduce_in(dtype, name, a, axis, keepdims)


def _add_plain(names: str) -> None:
    @family.add(names)
    def plain(a: Tensor, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
        op = names.split()[0]
        return reduce(
            op, bool_as_integer(a) if op in ("logsumexp", "median") else a, axis, keepdims
        )


def _add_spread(name: str) -> None:
    @family.add(name)
    def spread(
        a: Tensor,
        axis: Ints | None = None,
        dtype: DType | None = None,
        *,
        ddof: float | None = None,
        correction: float | None = None,
        keepdims: bool = False,
    ) -> Tensor:
        if ddof is not None and correction is not None:
            raise invalid_program("ddof and correction are the same thing; keep one.")
        return _reduce_in(dtype, name, a, axis, keepdims, correction=ddof or correction)


def _add_position(name: str) -> None:
    @family.add(name)
    def position(a: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        if axis is not None and (a.ndim or axis not in (0, -1)):
            return compute(name, a, axis=axis, keepdims=keepdims)
        found = compute(name, flatten(a))
        return reshape(found, (1,) * a.ndim) if keepdims else found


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


def _add_accumulate(name: str, largest: bool) -> None:
    def accumulate(array: Tensor, axis: int = 0) -> Tensor:
        if not array.ndim:
            raise raises(TypeError, "accumulate needs a tensor with an axis.")
        op = RunningExtremes(largest=largest, axis=resolve_axis(axis, array.ndim))
        return new_result(step(op, array)[0], array.in_c_order)

    ufunc = MODULES["numpy"][name]
    ufunc.members = {**ufunc.members, "accumulate": serve("accumulate", accumulate)}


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
        if whole == 1 and method == "linear" and kind_rank(result_type([q])) < 2:
            # For a whole q, NumPy picks an element, and so keeps the dtype.
            method = "lower"
        between = method in ("linear", "midpoint")
        values = converted(a, result_type([typed(a), q])) if between and is_float(a.dtype) else a
        fractions = elementwise(
            "divide", converted(q, FLOAT64) if isinstance(q, Tensor) else q, whole
        )
        return reduce("quantile", values, axis, keepdims, fractions, method=method)


for _name in ("sum", "prod", "mean", "nansum", "nanmean"):
    _add_total(_name)
for _name in ("max amax", "min amin", "all", "any", "count_nonzero", "median", "logsumexp"):
    _add_plain(_name)
for _name in ("var", "std"):
    _add_spread(_name)
for _name in ("argmax", "argmin"):
    _add_position(_name)
for _name in ("softmax", "log_softmax", "normalize"):
    _add_scaling(_name)
for _name in ("segment_sum", "segment_mean", "segment_min", "segment_max"):
    _add_segment_op(_name)
_add_running("cumsum", "cumulative_sum")
_add_running("cumprod", "cumulative_prod")
_add_accumulate("maximum", largest=True)
_add_accumulate("minimum", largest=False)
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
def array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = map(as_tensor, comparands(a1, a2))
    return a1.shape == a2.shape and python_number(
        compute("all", elementwise("equal", a1, a2)).value
    )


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


def _variables(m: Tensor, y: Tensor | None, rowvar: bool) -> Tensor:
    """One to a row."""
    given = [x for x in (m, y) if x is not None]
    rows = [
        atleast_2d(x) if rowvar or x.ndim < 2 else transpose(x) for x in map(bool_as_integer, given)
    ]
    return concatenate(rows) if len(rows) > 1 else rows[0]


@family.add("cov")
def cov(
    m: Tensor,
    y: Tensor | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Tensor:
    correction = 1 - bias if ddof is None else ddof
    return new_array(compute("cov", _variables(m, y, rowvar), correction=correction).value, False)


@family.add("corrcoef")
def corrcoef(x: Tensor, y: Tensor | None = None, rowvar: bool = True) -> Tensor:
    return compute("corrcoef", _variables(x, y, rowvar))


@family.add("bincount")
def bincount(x: Tensor, /, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    ids = converted(x, UINT8) if x.dtype == BOOL or not x.size else x
    return compute("bincount", ids, *([] if weights is None else [weights]), minlength=minlength)


@family.add("histogram")
def histogram(
    a: Tensor,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: Tensor | None = None,
) -> tuple[Tensor, ...]:
    if isinstance(bins, str):
        raise invalid_program("histogram's bins must be a number, or a list of edges.")
    ends = [None] * 2 if range is None else [as_real(x, "A range's end") for x in items_of(range)]
    if len(ends) != 2:
        raise wrong_shape("histogram's range must be two numbers.")
    tensors = [bool_as_integer(a), as_tensor(bins), *([] if weights is None else [weights])]
    return tuple(compute_all("histogram", *tensors, min=ends[0], max=ends[1], density=density))


@family.add("interp")
def interp(
    x: Tensor, xp: Tensor, fp: Tensor, left: float | None = None, right: float | None = None
) -> Tensor:
    return compute(
        "interp", as_inexact(x), bool_as_integer(xp), bool_as_integer(fp), left=left, right=right
    )
