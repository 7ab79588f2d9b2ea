"""Reads what stands between a tensor's square brackets, by NumPy's rules."""

import math
from typing import Any, NamedTuple

from tensorwire.core.dtypes import BOOL, INT64, INTEGERS
from tensorwire.core.shapes import MAX_RANK, Shape
from tensorwire.cpu.kernels.copy.scattering import index_out_of_range
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy.conversions import SEQUENCES, as_integer, as_tensor
from tensorwire.frontend.numpy.objects import describe
from tensorwire.frontend.numpy.promotion import cast, make
from tensorwire.frontend.numpy.refusals import invalid_program, raises, too_large, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.ir.tracer import Value
from tensorwire.ops.indexing.subscripts import FlatIndex, Subscript

_WHOLE = slice(None)
# An integer and a None for each axis, and `...`.
_MOST_ITEMS = 2 * MAX_RANK + 1


class Picker(NamedTuple):
    """An index tensor or a mask, and the axes that it picks along."""

    tensor: Tensor
    # In the tensor that is indexed, and in the view that the other items leave of it.
    axis: int
    view_axes: range


class Index(NamedTuple):
    """A view by the plain items, and then the pickers."""

    view: Subscript
    pickers: list[Picker]
    # Where the picked axes go in the result.
    place: int
    # Whether NumPy gives a scalar, if no axis is left.
    gives_scalar: bool

    @property
    def picked_axes(self) -> list[int]:
        return [axis for picker in self.pickers for axis in picker.view_axes]


def _item(given: Any) -> Any:
    if given is None or given is ... or isinstance(given, slice) or type(given) is int:
        return given
    if session().eager and isinstance(given, Tensor) and given.scalar and given.dtype in INTEGERS:
        # To NumPy it is a plain integer, and gives a view.
        return int(given.array())
    if isinstance(given, (*SEQUENCES, Tensor, bool)):
        index = given if isinstance(given, Tensor) else as_tensor(given)
        if not index.size and (index.dtype != BOOL if index.untyped else index is not given):
            return as_tensor(index, INT64)
        if index.dtype in INTEGERS or index.dtype == BOOL:
            return index
    raise raises(
        IndexError,
        f"An index cannot be {describe(given)}; use integers, slices, `...`, None, an integer "
        "tensor or a mask.",
    )


def _axes_taken(item: Any) -> int:
    if isinstance(item, Tensor):
        return item.ndim if item.dtype == BOOL else 1
    return 0 if item is None or item is ... else 1


def _bound(bound: Any, length: int) -> int | None:
    if bound is None:
        return None
    computed = isinstance(bound, Tensor) and bound.size == 1 and not bound.is_readable
    if computed and bound.dtype in INTEGERS:
        return session().tracer.length(bound.value, length)
    return as_integer(bound, "A slice's bound")


def plain_slice(given: slice, length: int) -> slice:
    """With Python's integers, which are small enough for NumPy."""
    step = 1 if given.step is None else as_integer(given.step, "A slice's step")
    if step == 0:
        raise raises(ValueError, "A slice's step cannot be 0.")
    return in_range(range(length)[_bound(given.start, length) : _bound(given.stop, length) : step])


def in_range(taken: range) -> slice:
    """The slice that takes these positions."""
    if len(taken) <= 1:
        return slice(taken[0], taken[0] + 1) if taken else slice(0)
    return slice(taken.start, taken.stop if taken.stop >= 0 else None, taken.step)


def _check_mask(mask: Tensor, shape: Shape, axis: int) -> None:
    covered = shape[axis : axis + mask.ndim]
    if mask.shape != covered:
        raise wrong_shape(
            f"A mask of shape {list(mask.shape)} does not match the lengths {list(covered)} that "
            f"it indexes, from axis {axis} on."
        )


def read_index(given: Any, shape: Shape) -> Index:
    if isinstance(given, tuple) and len(given) > _MOST_ITEMS:
        raise too_large(f"An index may have {_MOST_ITEMS} items.", _MOST_ITEMS)
    items = [*map(_item, given if isinstance(given, tuple) else [given])]
    spare, ellipses = len(shape) - sum(map(_axes_taken, items)), sum(i is ... for i in items)
    if ellipses > 1:
        raise invalid_program("An index may hold `...` only once.")
    if spare < 0:
        detail = f"The index names {len(shape) - spare} axes, but the tensor has {len(shape)}."
        raise TensorwireError("INVALID_AXIS", detail, None, {"rank": len(shape)})
    plain: list[Any] = []
    pickers: list[Picker] = []
    advanced: list[int] = []
    axis = view_axis = place = 0
    for position, item in enumerate(items if ellipses else [*items, ...]):
        count = spare if item is ... else _axes_taken(item)
        if isinstance(item, int | Tensor):
            place = place if advanced else view_axis
            advanced.append(position)
        if isinstance(item, int):
            if not -shape[axis] <= item < shape[axis]:
                raise index_out_of_range(max(-(2**64), min(item, 2**64)), axis, shape[axis])
            plain.append(item)
        elif item is None or isinstance(item, slice):
            plain.append(item and plain_slice(item, shape[axis]))
            view_axis += 1
        elif isinstance(item, Tensor) and not count:
            # A mask with no axes adds one of length 1, and picks along that.
            mask = item.view(Subscript(items=(None,)))
            pickers.append(Picker(mask, axis, range(view_axis, view_axis + 1)))
            plain.append(None)
            view_axis += 1
        else:
            if isinstance(item, Tensor):
                if item.dtype == BOOL:
                    _check_mask(item, shape, axis)
                pickers.append(Picker(item, axis, range(view_axis, view_axis + count)))
            plain += [_WHOLE] * count
            view_axis += count
        axis += count
    # Beside index tensors, integers count as such. If anything parts them, their axes go first.
    together = not advanced or advanced[-1] - advanced[0] == len(advanced) - 1
    return Index(Subscript(items=tuple(plain)), pickers, place if together else 0, not ellipses)


def _positions_of(picker: Picker) -> Value:
    """Among the picker's own axes, taken as one."""
    index = cast(picker.tensor, picker.tensor.dtype)
    if index.dtype != BOOL:
        return index
    flat = session().apply(make("reshape", shape=[index.spec.size]), index)
    found = session().apply(make("nonzero"), flat)
    return session().apply(make("reshape", shape=[found.shape[1]]), found)


def flat_positions(index: Index, view_shape: Shape, checked: bool) -> Value:
    """Row-major positions among all the picked axes. Unless `checked`, one index is as given."""
    positions = [*map(_positions_of, index.pickers)]
    if len(positions) == 1 and (not checked or index.pickers[0].tensor.dtype == BOOL):
        return positions[0]
    axes = tuple(picker.axis for picker in index.pickers)
    lengths = tuple(math.prod(view_shape[a] for a in each.view_axes) for each in index.pickers)
    return session().apply(FlatIndex(axes=axes, lengths=lengths), *positions)
