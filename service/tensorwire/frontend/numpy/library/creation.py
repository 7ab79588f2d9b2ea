"""Functions that make tensors."""

import itertools
import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT64, INT64, INTEGERS, DType, is_text
from tensorwire.core.shapes import check_rank, check_shape
from tensorwire.frontend import python
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.conversions import (
    as_number,
    as_tensor,
    assignable,
    converted,
    own_array,
    parsed,
    typed,
)
from tensorwire.frontend.numpy.deferred import is_plain
from tensorwire.frontend.numpy.layouts import checked_order, in_order, with_order
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.elementwise import as_inexact, choose
from tensorwire.frontend.numpy.library.registry import Family, Ints, Lengths, serve
from tensorwire.frontend.numpy.library.shapes import (
    atleast_1d,
    broadcast_to,
    expand_dims,
    flatten,
    moveaxis,
    reshape,
)
from tensorwire.frontend.numpy.objects import Operand
from tensorwire.frontend.numpy.promotion import compute, make, result_type, step
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.scalars import goes_straight_into
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.ops.promotion.rules import kind_rank, promote_types
from tensorwire.ops.shapes.joining import Grid

family = Family("Creation")


@family.add("asarray asanyarray")
def asarray(
    a: Any, dtype: DType | None = None, order: str | None = None, *, copy: bool | None = None
) -> Tensor:
    made = _as_array(a := parsed(own_array(a), dtype), dtype, copy)
    if (order := checked_order(order, "KCFA")) == "K":
        return made
    if isinstance(a, Tensor) and not copy and made.dtype == a.dtype:
        if (arranged := with_order(made, order)) is not made and copy is False:
            raise invalid_program("This needs a copy; remove copy=False.")
        return arranged
    return in_order(made, order, a if isinstance(a, Tensor) else None)


def _as_array(a: Any, dtype: DType | None, copy: bool | None) -> Tensor:
    tensor = typed(as_tensor(a, dtype))
    same = tensor is a
    if not same and copy is False:
        raise invalid_program("This needs a copy; remove copy=False.")
    if same and not (copy or tensor.scalar):
        return tensor
    if isinstance(a, Tensor) and a.untyped and tensor.dtype == a.dtype and not (copy or a.scalar):
        # In NumPy it would be the same array.
        return a.view_or_copy(tensor.value)
    return new_array(tensor.value, tensor.in_c_order)


@family.add("array")
def array(
    object: Any,
    dtype: DType | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    ndmax: int = 0,
) -> Tensor:
    made = asarray(object, dtype, order, copy=copy)
    if 0 < ndmax < made.ndim:
        raise raises(ValueError, f"The list nests deeper than ndmax, which is {ndmax}.")
    check_rank(ndmin)
    return expand_dims(made, tuple(range(ndmin - made.ndim))) if ndmin > made.ndim else made


@family.add("fromiter")
def fromiter(iter: Any, dtype: DType, count: int = -1) -> Tensor:
    items = python.collect(iter if count < 0 else itertools.islice(python.iterate(iter), count))
    if len(items) < count:
        raise raises(ValueError, f"fromiter got {len(items)} items, not {count}.")
    return new_array(assignable(items, dtype).value)


@family.add("ascontiguousarray")
def ascontiguousarray(a: Tensor, dtype: DType | None = None) -> Tensor:
    return atleast_1d(asarray(a, dtype, "C"))


@family.add("asfortranarray")
def asfortranarray(a: Tensor, dtype: DType | None = None) -> Tensor:
    return atleast_1d(asarray(a, dtype, "F"))


@family.add("asarray_chkfinite")
def asarray_chkfinite(a: Any, dtype: DType | None = None, order: str | None = None) -> Tensor:
    if not compute("all", elementwise("isfinite", made := asarray(a, dtype, order))):
        raise raises(ValueError, "The array must hold no infinity or NaN.")
    return made


@family.add("from_dlpack")
def from_dlpack(x: Tensor, /, *, copy: bool | None = None) -> Tensor:
    return asarray(x, copy=copy)


@family.add("full")
def full(
    shape: Lengths, fill_value: Any, dtype: DType | None = None, order: str | None = "C"
) -> Tensor:
    if min(shape, default=0) < 0:
        raise wrong_shape("A shape's lengths must be 0 or more.")
    if dtype is not None and goes_straight_into(fill_value, dtype):
        fill = new_array(session().tracer.constant(np.array(fill_value, dtype)))
    elif dtype is not None and not isinstance(fill_value, int):
        fill = typed(as_tensor(assignable(fill_value, dtype), dtype))
    else:
        fill = typed(as_tensor(fill_value, dtype))
    made = new_array(fill.view(make("expand", shape=check_shape(shape))).value)
    return made if order == "C" else in_order(made, checked_order(order, "CF"))


@family.add("full_like")
def full_like(
    a: Tensor,
    fill_value: Any,
    dtype: DType | None = None,
    order: str | None = "K",
    *,
    shape: Ints | None = None,
) -> Tensor:
    widens = dtype is None and a.dtype != BOOL and (a.untyped or a.cell.widens)
    if widens and kind_rank(fill_dtype := as_tensor(fill_value).dtype) > kind_rank(a.dtype):
        dtype = promote_types([a.dtype, fill_dtype])
    made = full(a.shape if shape is None else shape, fill_value, dtype or a.dtype)
    like = new_array(made.value, a.in_c_order)
    like.cell.widens = widens
    return in_order(like, checked_order(order, "KCFA"), a)


def _add_filled(names: str, fill_value: int) -> None:
    def fill_for(dtype: DType) -> int | str:
        return str(fill_value or "") if is_text(dtype) else fill_value

    @family.add(names)
    def filled(shape: Lengths, dtype: DType | None = None, order: str | None = "C") -> Tensor:
        return full(shape, fill_for(dtype or FLOAT64), dtype or FLOAT64, order)

    @family.add(" ".join(f"{name}_like" for name in names.split()))
    def filled_like(
        a: Tensor, dtype: DType | None = None, order: str | None = "K", *, shape: Ints | None = None
    ) -> Tensor:
        return full_like(a, fill_for(dtype or a.dtype), dtype, order, shape=shape)


_add_filled("zeros empty", 0)
_add_filled("ones", 1)


def _new_array(shape: Ints, dtype: DType | None = None, *, order: str | None = None) -> Tensor:
    return full(shape, 0, dtype or FLOAT64, order)


# What a call of the class `ndarray` does.
NEW_ARRAY = serve("ndarray", _new_array)


@family.add("arange")
def arange(
    start: float | None = None,
    stop: float | None = None,
    step: float | None = 1,
    dtype: DType | None = None,
) -> Tensor:
    return compute("arange", start=start, stop=stop, step=step, dtype=dtype and dtype.name)


@family.add("linspace")
def linspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType | None = None,
    axis: int = 0,
) -> Any:
    start, stop = (as_number(x, "An end") if is_plain(x) else x for x in (start, stop))
    if isinstance(start, int | float) and isinstance(stop, int | float):
        spaced = compute("linspace", start=+start, stop=+stop, num=num, endpoint=endpoint)
    else:
        spaced = _spaced_between(start, stop, num, endpoint)
    result = elementwise("floor", spaced) if dtype in INTEGERS else spaced
    result = converted(result, dtype) if dtype else result
    result = moveaxis(result, (0,), (axis,)) if axis else result
    if not retstep:
        return result
    span = elementwise("subtract", *(as_tensor(x, spaced.dtype) for x in (stop, start)))
    return result, elementwise("divide", span, num - endpoint) if num > endpoint else math.nan


@family.add("logspace")
def logspace(
    start: Operand,
    stop: Operand,
    num: int = 50,
    endpoint: bool = True,
    base: Operand = 10.0,
    dtype: DType | None = None,
    axis: int = 0,
) -> Tensor:
    if isinstance(base, Tensor) and base.ndim:
        raise NotTakenError
    powers = elementwise("pow", base, linspace(start, stop, num, endpoint, axis=axis))
    return converted(powers, dtype) if dtype else powers


def _spaced_between(start: Operand, stop: Operand, num: int, endpoint: bool) -> Tensor:
    """For ends that are computed, complex or have axes."""
    if num < 0:
        raise wrong_shape("linspace's num must be 0 or more.")
    dtype = result_type([start, stop, 1.0])
    first, last = as_tensor(start, dtype), as_tensor(stop, dtype)
    span, gaps = elementwise("subtract", last, first), max(num - endpoint, 1)
    places = reshape(arange(num), (num, *[1] * span.ndim))
    distances = elementwise("multiply", converted(places, dtype), elementwise("divide", span, gaps))
    return choose(elementwise("equal", places, gaps), last, elementwise("add", distances, first))


@family.add("eye")
def eye(
    N: int,  # noqa: N803
    M: int | None = None,  # noqa: N803
    k: int = 0,
    dtype: DType | None = None,
    order: str | None = "C",
) -> Tensor:
    made = compute("eye", n_rows=N, n_cols=M, k=k, dtype=dtype and dtype.name)
    return in_order(new_array(made.value), checked_order(order, "CF"))


@family.add("identity")
def identity(n: int, dtype: DType | None = None) -> Tensor:
    return eye(n, dtype=dtype)


def _add_triangle(name: str) -> None:
    @family.add(name)
    def triangle(m: Tensor, k: int = 0) -> Tensor:
        rows = m.view(make("expand", shape=m.shape * 2)) if m.ndim == 1 else m
        return compute(name, rows, k=k)


_add_triangle("tril")
_add_triangle("triu")


@family.add("tri")
def tri(N: int, M: int | None = None, k: int = 0, dtype: DType | None = None) -> Tensor:  # noqa: N803
    shape = max(N, 0), max(N if M is None else M, 0)
    return compute("tril", full(shape, 1, dtype or FLOAT64), k=k)


@family.add("diagflat")
def diagflat(v: Tensor, k: int = 0) -> Tensor:
    return diag(flatten(v), k)


@family.add("diag")
def diag(v: Tensor, k: int = 0) -> Tensor:
    if v.ndim == 2:
        return v.view(make("diagonal", offset=k), locked=True)
    if v.ndim != 1:
        raise wrong_shape("diag takes a vector or a matrix; for a batch, use np.linalg.diagonal.")
    values = compute("pad", typed(v), before=(max(k, 0),), after=(max(-k, 0),), value=_zero(v))
    on_diagonal = eye(values.size, k=k, dtype=BOOL)
    return new_array(choose(on_diagonal, values, _zero(v)).value)


def _zero(like: Tensor) -> int:
    return False if like.dtype == BOOL else 0


@family.add("meshgrid")
def meshgrid(
    *xi: Tensor, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tensor, ...]:
    if indexing not in ("xy", "ij"):
        raise invalid_program("meshgrid's indexing must be 'xy' or 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple(xi[axis].size for axis in axes)
    grids = []
    for x, axis in zip(xi, axes, strict=True):
        line = reshape(typed(x), tuple(n if i == axis else 1 for i, n in enumerate(shape)))
        grid = line if sparse else broadcast_to(line, shape)
        grids.append(new_array(grid.value) if copy else grid)
    return tuple(grids)


def dense_grid(lines: list[Tensor]) -> Tensor:
    """`stack(meshgrid(*lines, indexing="ij"))`, in one step."""
    (grid,) = step(Grid(), *lines)
    return new_array(grid)


@family.add("indices")
def indices(dimensions: Ints, dtype: DType | None = None, sparse: bool = False) -> Any:
    lines = [converted(arange(length), dtype or INT64) for length in check_shape(dimensions)]
    if sparse:
        return meshgrid(*lines, sparse=True, indexing="ij")
    return dense_grid(lines) if lines else full((0,), 0, dtype or INT64)


def _add_window(name: str, level: float) -> None:
    @family.add(name)
    def window(M: float) -> Tensor:  # noqa: N803
        if not isinstance(M, int):
            raise NotTakenError
        if M <= 1:
            return full((max(M, 0),), 1.0)
        phases = elementwise("multiply", math.pi, as_inexact(arange(1 - M, M, 2)))
        waves = elementwise("cos", elementwise("divide", phases, M - 1))
        return elementwise("add", level, elementwise("multiply", round(1 - level, 2), waves))


_add_window("hanning", 0.5)
_add_window("hamming", 0.54)
