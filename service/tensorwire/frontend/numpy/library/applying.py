"""Functions that call a program's own function."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorwire.core.dtypes import FLOAT64, DType
from tensorwire.core.shapes import Shape, resolve_axis
from tensorwire.frontend import python
from tensorwire.frontend.numpy.arithmetic import as_mask, elementwise
from tensorwire.frontend.numpy.boundary import inward, outward
from tensorwire.frontend.numpy.conversions import (
    SEQUENCES,
    as_dtype,
    as_tensor,
    assignable,
    items_of,
    typed,
)
from tensorwire.frontend.numpy.indexing import get_item, set_item
from tensorwire.frontend.numpy.library.creation import full, full_like, indices
from tensorwire.frontend.numpy.library.registry import MODULES, Family, Ints, serve
from tensorwire.frontend.numpy.library.shapes import (
    broadcast_shapes,
    broadcast_to,
    expand_dims,
    moveaxis,
    reshape,
)
from tensorwire.frontend.numpy.library.sorting import nonzero
from tensorwire.frontend.numpy.objects import Function
from tensorwire.frontend.numpy.promotion import compute
from tensorwire.frontend.numpy.refusals import raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.frontend.python.generated import function_of
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.objects import BUILTINS
from tensorwire.ir.tracer import NotTraceableError

family = Family("Applying functions")
_CORE = r"\(((?:\w+(?:,\w+)*)?)\)"
_CORES = rf"{_CORE}(?:,{_CORE})*"
# So many of a vectorized function's results are held as Python's objects at a time.
_BATCH = 1 << 16
# A Python number, and a list's reference to it.
_LISTED_BYTES = 40
_MOST_COMPILED_OPERANDS = 8
_ALONG_ANY_AXIS = """
    all any argmax argmin argsort count_nonzero cumprod cumsum diff max mean median min nanmax
    nanmean nanmin nanstd nansum prod ptp sort std sum var
"""


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    named = {key: outward(value) for key, value in kwargs.items()}
    result = python.as_callable(function)(*map(outward, args), **named)
    session().locate()
    return inward(result)


def positions_in(shape: Shape) -> Iterator[tuple[int, ...]]:
    """In row-major order, and lazily: `itertools.product` would first list each range."""
    for flat in range(math.prod(shape)):
        position, rest = [], flat
        for length in reversed(shape):
            rest, index = divmod(rest, length)
            position.append(index)
        yield tuple(reversed(position))


def _takes_an_axis(function: Any) -> bool:
    return any(function is MODULES["numpy"][name] for name in _ALONG_ANY_AXIS.split())


def _mapped(function: Any, columns: Sequence[Any]) -> list[Any]:
    """As a comprehension, which becomes native code with the function if it is hot."""
    if not isinstance(function, python.Function) or len(columns) > _MOST_COMPILED_OPERANDS:
        return [*map(python.as_callable(function), *columns)]
    lists, items = (", ".join(f"{name}{at}" for at in range(len(columns))) for name in "ax")
    text = f"lambda f, zip, {lists}: [f({items}) for {items}, in zip({lists})]"
    made: list[Any] = python.as_callable(function_of(text))(function, BUILTINS["zip"], *columns)
    return made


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
            first, done = as_tensor(_call(func1d, plane.row(0), *args, **kwargs)), 1
            results = full_like(first, 0, None, "C", shape=(*planes.shape[:-1], *first.shape))
            set_item(results, (*position, 0, ...), first)
        if first.ndim or args or kwargs:
            for at in range(done, plane.shape[0]):
                set_item(
                    results, (*position, at, ...), _call(func1d, plane.row(at), *args, **kwargs)
                )
        elif done < plane.shape[0]:
            numbers = _mapped(func1d, [get_item(plane, slice(done, None))])
            session().locate()
            set_item(results, (*position, slice(done, None)), numbers)
    assert results is not None
    results = results if arr.ndim > 1 else get_item(results, (0, ...))
    own_axes = range(arr.ndim - 1, results.ndim)
    return moveaxis(results, tuple(own_axes), tuple(range(axis, axis + len(own_axes))))


@family.add("apply_over_axes")
def apply_over_axes(func: Any, a: Tensor, axes: Ints) -> Tensor:
    for axis in (resolve_axis(each, a.ndim) for each in axes):
        made = as_tensor(_call(func, a, axis))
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
    return _call(function, *indices(shape, dtype or FLOAT64), **kwargs)


@family.add("mask_indices")
def mask_indices(n: int, mask_func: Any, k: Any = 0) -> tuple[Tensor, ...]:
    return nonzero(as_tensor(_call(mask_func, full((n, n), 1), k)))


def _is_data(value: Any) -> bool:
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
        if _is_data(piece):
            set_item(result, condition, piece)
        elif (values := get_item(x, condition)).size:
            set_item(result, condition, _call(piece, values, *args, **kw))
    return result


class Vectorized(Function):
    def __init__(
        self, pyfunc: Any, otypes: Any, excluded: Any, caches: bool, signature: str | None
    ) -> None:
        super().__init__("vectorize", self._apply)
        members = {"pyfunc": pyfunc, "excluded": set(items_of(excluded or ()))}
        for name in ("__name__", "__doc__") if isinstance(pyfunc, python.Function) else ():
            members[name] = get_attribute(pyfunc, name)
        self.members = members
        self._dtypes = otypes and [as_dtype(each, "An otype") for each in items_of(otypes)]
        self._caches, self._signature = caches, signature and re.sub(r"\s", "", signature)
        if self._signature and not re.fullmatch(f"{_CORES}->{_CORES}", self._signature):
            raise raises(ValueError, "A signature is written like '(n),(n)->()'.")

    def _apply(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        given: dict[Any, Any] = dict(enumerate(positional)) | dict(named)
        keys = [k for k, x in given.items() if k not in self.members["excluded"] and _is_data(x)]
        given = {key: outward(value) for key, value in given.items()}
        pyfunc = self.members["pyfunc"]
        callback = python.as_callable(pyfunc)

        def call(*values: Any) -> Any:
            filled = given | dict(zip(keys, values, strict=True))
            args = [filled.pop(at) for at in range(len(positional))]
            return callback(*args, **filled)

        function = pyfunc if keys == list(range(len(given))) else python.Builtin("call", call)
        operands = [typed(as_tensor(given[key])) for key in keys]
        results = (self._by_cores if self._signature else self._by_elements)(function, operands)
        return tuple(results) if len(results) > 1 else results[0]

    def _stored(self, values: Any, dtype: DType) -> Tensor:
        """Where the first result decided the dtype, a later fraction is not cut short."""
        return as_tensor(values, dtype) if self._dtypes else assignable(values, dtype)

    def _by_elements(self, function: Any, operands: list[Tensor]) -> list[Tensor]:
        shape = broadcast_shapes(*(each.shape for each in operands))
        size, dtypes = math.prod(shape), self._dtypes
        flats = [new_array(reshape(broadcast_to(each, shape), (size,)).value) for each in operands]
        made = []
        if not dtypes:
            if not size:
                raise raises(ValueError, "With no elements, vectorize needs otypes.")
            first = python.as_callable(function)(*(outward(each.row(0)) for each in flats))
            dtypes = [as_tensor(x).dtype for x in (first if type(first) is tuple else [first])]
            made = [first] * self._caches
        results = [full((size,), 0, dtype) for dtype in dtypes]
        if eager := session().eager:
            eager.runner.claim(_LISTED_BYTES * min(size, _BATCH) * (len(flats) + len(results)))
        for start in range(0, size, _BATCH):
            part = slice(start + len(made), min(start + _BATCH, size))
            columns = [get_item(each, part).as_python().tolist() for each in flats]
            made += _mapped(function, columns) if columns else [_call(function)] * (not made)
            session().locate()
            rows = [made] if len(results) == 1 else zip(*map(items_of, made), strict=False)
            for result, values in zip(results, rows, strict=False):
                set_item(result, slice(start, part.stop), self._stored(list(values), result.dtype))
            made = []
        return [new_array(reshape(each, shape).value) for each in results]

    def _by_cores(self, function: Any, operands: list[Tensor]) -> list[Tensor]:
        assert self._signature
        inputs, outputs = (
            [[*filter(None, names.split(","))] for names in re.findall(_CORE, side)]
            for side in self._signature.split("->")
        )
        if len(inputs) != len(operands):
            raise raises(TypeError, f"The signature has {len(inputs)} operands.")
        lengths: dict[str, int] = {}

        def split(x: Tensor, names: list[str]) -> tuple[Shape, Shape]:
            core = x.shape[x.ndim - len(names) :]
            pairs = zip(names, core, strict=False)
            if x.ndim < len(names) or any(lengths.setdefault(name, n) != n for name, n in pairs):
                raise wrong_shape(f"The shape {list(x.shape)} does not fit the signature.")
            return x.shape[: x.ndim - len(names)], core

        loops, cores = zip(*map(split, operands, inputs), strict=True)
        shape, results = broadcast_shapes(*loops), list[Tensor]()
        wholes = [broadcast_to(x, (*shape, *core)) for x, core in zip(operands, cores, strict=True)]
        for position in positions_in(shape):
            made = _call(function, *(get_item(each, position) for each in wholes))
            parts = [*map(as_tensor, made if type(made) is tuple else [made])]
            if len(parts) != len(outputs) or any(
                split(*x)[0] for x in zip(parts, outputs, strict=True)
            ):
                raise wrong_shape("The function's results do not fit the signature.")
            dtypes = self._dtypes or [each.dtype for each in parts]
            results = results or [
                full((*shape, *x.shape), 0, d) for x, d in zip(parts, dtypes, strict=False)
            ]
            for result, part in zip(results, parts, strict=False):
                set_item(result, position, self._stored(part, result.dtype))
        if results:
            return results
        if not (self._dtypes and lengths.keys() >= {*itertools.chain(*outputs)}):
            raise raises(ValueError, "With no elements, vectorize needs otypes and known lengths.")
        cores = tuple(tuple(map(lengths.__getitem__, names)) for names in outputs)
        return [full((*shape, *core), 0, d) for core, d in zip(cores, self._dtypes, strict=False)]


@family.add("vectorize")
def vectorize(
    pyfunc: Any = None,
    otypes: Any = None,
    doc: Any = None,
    excluded: Any = None,
    cache: bool = False,
    signature: str | None = None,
) -> Function:
    def wrap(function: Any) -> Function:
        made = Vectorized(function, otypes, excluded, cache, signature)
        made.members = made.members if doc is None else {**made.members, "__doc__": doc}
        return made

    return serve("vectorize", wrap) if pyfunc is None else wrap(pyfunc)
