"""Functions that give indices, or assign to the positions that those name."""

import math
from typing import Any

from tensorwire.core.arrays import can_reshape
from tensorwire.core.dtypes import BOOL, INT64
from tensorwire.core.shapes import check_rank, resolve_axis
from tensorwire.frontend.numpy.arithmetic import as_mask
from tensorwire.frontend.numpy.conversions import (
    as_operand,
    as_tensor,
    check_casting,
    converted,
    typed,
)
from tensorwire.frontend.numpy.deferred import is_plain
from tensorwire.frontend.numpy.indexing import get_item, overwrite, set_item
from tensorwire.frontend.numpy.layouts import layout_of
from tensorwire.frontend.numpy.library.creation import arange, full
from tensorwire.frontend.numpy.library.joining import resize, within
from tensorwire.frontend.numpy.library.shapes import broadcast_to, flatten, reshape
from tensorwire.frontend.numpy.library.sorting import family, flatnonzero, nonzero, unravel_index
from tensorwire.frontend.numpy.promotion import compute, make, result_type
from tensorwire.frontend.numpy.refusals import raises, wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor


@family.add("ix_")
def open_mesh(*sequences: Tensor) -> tuple[Tensor, ...]:
    check_rank(rank := len(sequences))
    lines = []
    for axis, given in enumerate(sequences):
        if given.ndim != 1:
            raise wrong_shape("ix_ takes a vector of indices, or a mask, for each axis.")
        line = flatnonzero(given) if given.dtype == BOOL else typed(given)
        line = line if line.size else converted(line, INT64)
        lines.append(reshape(line, tuple(line.size if i == axis else 1 for i in range(rank))))
    return tuple(lines)


def _add_triangle(name: str) -> None:
    @family.add(f"{name}_indices")
    def indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
        return nonzero(compute(name, full((n, n if m is None else m), True), k=k))

    @family.add(f"{name}_indices_from")
    def indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, ...]:
        if arr.ndim != 2:
            raise wrong_shape(f"{name}_indices_from takes a matrix.")
        return indices(arr.shape[0], k, arr.shape[1])


_add_triangle("tril")
_add_triangle("triu")


@family.add("diag_indices")
def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    check_rank(ndim)
    return (arange(n),) * ndim


@family.add("diag_indices_from")
def diag_indices_from(arr: Tensor) -> tuple[Tensor, ...]:
    if arr.ndim < 2 or len(set(arr.shape)) > 1:
        raise wrong_shape("A diagonal needs two axes or more, all of one length.")
    return diag_indices(arr.shape[0], arr.ndim)


def _target(name: str, given: Any) -> Tensor:
    if not isinstance(given, Tensor) or given.scalar:
        raise raises(TypeError, f"{name} changes a tensor, which must be its first argument.")
    return given


def _repeated(values: Any, count: int) -> Any:
    """As many values as there are places, taken in turn. One number stays as it is."""
    if is_plain(values) or not (tensor := as_tensor(values)).ndim:
        return values
    return flatten(tensor) if tensor.size == count else resize(tensor, (count,))


def set_flat(x: Tensor, index: Any, values: Any) -> None:
    """`x.flat[index] = values`."""
    if not as_tensor(values).size:
        return
    if x.size and can_reshape(layout_of(x).array, (x.size,)):
        flat = x.view(make("reshape", shape=(x.size,)))
        if isinstance(values := as_operand(values), Tensor) and values.ndim:
            shape = get_item(flat, index).shape
            values = reshape(_repeated(values, math.prod(shape)), shape)
        set_item(flat, index, values)
    elif (positions := flatten(get_item(arange(x.size), index))).size:
        set_item(x, unravel_index(positions, x.shape), _repeated(values, positions.size))


@family.add("fill_diagonal")
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    a = _target("fill_diagonal", a)
    if a.ndim == 2 and wrap:
        set_flat(a, slice(None, None, a.shape[1] + 1), val)
    elif as_tensor(val).size:
        places = diag_indices(min(a.shape)) if a.ndim == 2 else diag_indices_from(a)
        set_item(a, places, _repeated(val, places[0].size))


@family.add("put")
def put(a: Any, ind: Tensor, v: Any, mode: str = "raise") -> None:
    set_flat(_target("put", a), flatten(within(ind, a.size, mode)), v)


def _mask_for(name: str, x: Tensor, mask: Tensor) -> Tensor:
    if mask.size != x.size:
        raise wrong_shape(f"{name}'s mask must have as many elements as the tensor.")
    return reshape(as_mask(mask), x.shape)


@family.add("place")
def place(arr: Any, mask: Tensor, vals: Any) -> None:
    mask = _mask_for("place", _target("place", arr), mask)
    if as_tensor(vals).ndim:
        if (count := flatnonzero(mask).size) and not as_tensor(vals).size:
            raise raises(ValueError, "place has no values to put.")
        vals = _repeated(vals, count)
    set_item(arr, mask, vals)


@family.add("putmask")
def putmask(a: Any, /, mask: Tensor, values: Any) -> None:
    mask = _mask_for("putmask", _target("putmask", a), mask)
    if not (given := as_tensor(values)).ndim:
        set_item(a, mask, values)
    elif given.size:
        _copy_where(a, reshape(_repeated(given, a.size), a.shape), mask)


def _copy_where(dst: Tensor, src: Tensor, mask: Tensor) -> None:
    if dst.dtype == src.dtype or result_type([dst, src]) == dst.dtype:
        overwrite(dst, compute("where", mask, src, dst))
    else:
        # What the mask leaves out need not fit.
        set_item(dst, mask, get_item(broadcast_to(src, dst.shape), mask))


@family.add("copyto")
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    dst, given = _target("copyto", dst), as_operand(src)
    if not (dst.untyped or dst.cell.widens):
        is_weak = not isinstance(given, Tensor) or given.untyped
        check_casting(result_type([dst, given] if is_weak else [given]), dst.dtype, casting)
    if where is not True:
        mask = broadcast_to(as_mask(as_tensor(where)), dst.shape)
    if casting == "unsafe":
        kept = given if where is True else compute("where", mask, given, False)
        given = converted(as_tensor(kept), dst.dtype)
    if where is True:
        overwrite(dst, given)
    elif isinstance(given, Tensor) and given.ndim:
        _copy_where(dst, given, mask)
    else:
        set_item(dst, mask, given)


@family.add("put_along_axis")
def put_along_axis(arr: Any, indices: Tensor, values: Any, axis: int | None) -> None:
    arr = _target("put_along_axis", arr)
    if indices.ndim != (1 if axis is None else arr.ndim) or indices.dtype == BOOL:
        raise wrong_shape("put_along_axis needs integer indices with as many axes as the tensor.")
    if axis is None:
        set_flat(arr, indices, broadcast_to(as_tensor(values), indices.shape))
        return
    places = list(open_mesh(*map(arange, arr.shape)))
    places[resolve_axis(axis, arr.ndim)] = indices
    set_item(arr, tuple(places), values)
