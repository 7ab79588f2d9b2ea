"""`np.vectorize`."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import Shape
from tensorwire.frontend import python
from tensorwire.frontend.numpy.boundary import outward
from tensorwire.frontend.numpy.conversions import (
    as_dtype,
    as_integer,
    as_tensor,
    assignable,
    items_of,
    typed,
)
from tensorwire.frontend.numpy.indexing import get_item, set_item
from tensorwire.frontend.numpy.library.applying import (
    NumberMapper,
    call_back,
    family,
    is_data,
    positions_in,
)
from tensorwire.frontend.numpy.library.creation import full
from tensorwire.frontend.numpy.library.registry import serve
from tensorwire.frontend.numpy.library.shapes import (
    broadcast_shapes,
    broadcast_to,
    reshape,
)
from tensorwire.frontend.numpy.objects import Function
from tensorwire.frontend.numpy.refusals import raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.frontend.python.values.attributes import get_attribute

_CORE = r"\(((?:\w+(?:,\w+)*)?)\)"
_CORES = rf"{_CORE}(?:,{_CORE})*"
# So many of a vectorized function's results are held as Python's objects at a time.
_BATCH = 1 << 16
# A Python number, and a list's reference to it.
_LISTED_BYTES = 40


class Vectorized(Function):
    def __init__(
        self, pyfunc: Any, otypes: Any, excluded: Any, caches: bool, signature: str | None
    ) -> None:
        super().__init__("vectorize", self._apply)
        excluded = [
            x if isinstance(x, str) else as_integer(x, "An excluded place")
            for x in items_of(excluded or ())
        ]
        members = {"pyfunc": pyfunc, "excluded": set(excluded)}
        for name in ("__name__", "__doc__") if isinstance(pyfunc, python.Function) else ():
            members[name] = get_attribute(pyfunc, name)
        self.members = members
        self._dtypes = otypes and [as_dtype(each, "An otype") for each in items_of(otypes)]
        self._caches, self._signature = caches, signature and re.sub(r"\s", "", signature)
        if self._signature and not re.fullmatch(f"{_CORES}->{_CORES}", self._signature):
            raise raises(ValueError, "A signature is written like '(n),(n)->()'.")

    def _apply(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        given: dict[Any, Any] = dict(enumerate(positional)) | dict(named)
        keys = [k for k, x in given.items() if k not in self.members["excluded"] and is_data(x)]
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
        mapper = NumberMapper(function, converts=bool(self._dtypes))
        for start in range(0, size, _BATCH):
            part = slice(start + len(made), min(start + _BATCH, size))
            columns = [get_item(each, part) for each in flats]
            if len(results) == 1 and mapper.can_fill(results[0], columns):
                mapper.fill(get_item(results[0], part), columns)
                session().locate()
                continue
            made += mapper.listed(columns) if columns else [call_back(function)] * (not made)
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
            made = call_back(function, *(get_item(each, position) for each in wholes))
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
