"""Attributes and methods. Each is looked up in a table here, never on a real object."""

import ast
import functools
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import (
    BOOL,
    COMPLEX128,
    DTYPE_NAMES,
    FLOAT64,
    INT64,
    STRING,
    is_complex,
    is_text,
)
from tensorwire.core.text import decode_text
from tensorwire.errors import quote
from tensorwire.frontend import libraries, python
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.classes import NDARRAY, scalar_class
from tensorwire.frontend.numpy.conversions import as_dtype, as_integers, as_tensor
from tensorwire.frontend.numpy.deferred import in_python, plain_type
from tensorwire.frontend.numpy.indexing import get_item, overwrite
from tensorwire.frontend.numpy.library import memory, shapes
from tensorwire.frontend.numpy.library.advice import advice_for
from tensorwire.frontend.numpy.library.arguments import check_device
from tensorwire.frontend.numpy.library.builtins import one_number
from tensorwire.frontend.numpy.library.datatypes import astype_method
from tensorwire.frontend.numpy.library.elementwise import imag, real
from tensorwire.frontend.numpy.library.iterators import FlatIterator
from tensorwire.frontend.numpy.library.long_tail import left_out
from tensorwire.frontend.numpy.library.positions import set_flat
from tensorwire.frontend.numpy.library.registry import MODULES, Ints, namespace, serve
from tensorwire.frontend.numpy.named import NamePrefix
from tensorwire.frontend.numpy.objects import Function, NamedResults, Namespace, describe
from tensorwire.frontend.numpy.operators import BY_METHOD, binary, unary
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.ops.promotion.rules import kind_rank
from tensorwire.request.spelling import suggest_function

_PYTHON_DTYPES = (BOOL, INT64, FLOAT64, COMPLEX128)
# A Python number, and a list's reference to it.
_LISTED_BYTES = 40
_LISTED_AT_ONCE = 1 << 14
# Text is listed by way of NumPy's strings, which have four bytes to a character.
_TEXT_COPIES = 9
_LONGEST_NAME = 64
PROPERTIES: dict[str, Callable[[Tensor], Any]] = {
    "T": shapes.transpose,
    "mT": shapes.matrix_transpose,
    "shape": shapes.shape_of,
    "ndim": shapes.rank_of,
    "size": shapes.size_of,
    "dtype": lambda x: STRING if is_text(x.dtype) else x.dtype,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.spec.nbytes,
    "real": real,
    "imag": imag,
    "base": memory.base_of,
    "device": lambda x: "cpu",
    "flags": memory.Flags,
    "flat": FlatIterator,
    "strides": memory.strides_of,
}
# `x.sum(...)` is `np.sum(x, ...)`.
FUNCTION_METHODS = (
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "clip", "cumprod", "cumsum",
    "diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "put", "ravel", "repeat", "round",
    "searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var",
)  # fmt: skip


def _joined(parts: Sequence[Ints]) -> Ints:
    """`x.reshape(2, 3)` and `x.reshape((2, 3))` are the same."""
    if len(parts) > 1 and any(len(part) != 1 for part in parts):
        raise invalid_program("Give one tuple, or several integers.")
    return tuple(number for part in parts for number in part)


def _reshape(x: Tensor, *shape: Ints, order: str | None = "C", copy: bool | None = None) -> Tensor:
    return shapes.reshape(x, _joined(shape), order, copy=copy)


def _transpose(x: Tensor, *axes: Ints | None) -> Tensor:
    given = [each for each in axes if each is not None]
    return shapes.transpose(x, _joined(given) if given else None)


def _copy(x: Tensor, order: str | None = "C") -> Tensor:
    if x.scalar:
        return x
    return (
        x.copied_to(x.value, c_order=True)
        if order == "C"
        else shapes.copy_keeping_order(x, order or "C")
    )


def _conj(x: Tensor) -> Tensor:
    return elementwise("conj", x) if is_complex(x.dtype) else x


def _item(x: Tensor, *args: Ints) -> Any:
    if position := _joined(args):
        x = get_item(shapes.flatten(x) if len(position) == 1 else x, position)
    if x.size != 1:
        raise raises(ValueError, f"item needs one element, not {describe(x)}; give a position.")
    if is_text(x.dtype):
        return x.array().item().decode()
    return one_number(x, _PYTHON_DTYPES[kind_rank(x.dtype)])


def _tolist(x: Tensor) -> Any:
    session().run.charge(_LISTED_BYTES * max(x.size, math.prod(filter(None, x.shape))))
    if is_text(x.dtype):
        session().run.charge(_TEXT_COPIES * x.spec.nbytes)
        return decode_text(x.array()).tolist()
    return _listed(x.array())


def _listed(array: Array) -> Any:
    """A piece at a time, with a look at the clock between two."""
    if (weight := math.prod(max(length, 1) for length in array.shape)) <= _LISTED_AT_ONCE:
        return array.tolist()
    rows, count = list[Any](), _LISTED_AT_ONCE * len(array) // weight
    for first in range(0, len(array), max(count, 1)):
        session().run.refuel()
        rows += array[first : first + count].tolist() if count else [_listed(array[first])]
    return rows


def _fill(x: Tensor, value: Any) -> None:
    if as_tensor(value).ndim:
        raise wrong_shape("fill takes one number; for more, assign to x[...].")
    overwrite(x, value)


def _in_place(name: str) -> Callable[..., None]:
    def change(x: Tensor, /, *args: Any, **kwargs: Any) -> None:
        overwrite(x, MODULES["numpy"][name].call([x, *args], kwargs))

    return change


def _choose(x: Tensor, /, *choices: Any, **options: Any) -> Any:
    return MODULES["numpy"]["choose"].call(
        [x, choices[0] if len(choices) == 1 else choices], options
    )


def _compress(x: Tensor, /, condition: Any, *args: Any, **kwargs: Any) -> Any:
    return MODULES["numpy"]["compress"].call([condition, x, *args], kwargs)


def _resize(x: Tensor, /, *new_shape: Ints, refcheck: bool = True) -> None:
    memory.resize(x, _joined(new_shape))


def _to_device(x: Tensor, device: Any, /, *, stream: Any = None) -> Tensor:
    check_device(device)
    return x


def _namespace(*, api_version: str | None = None) -> Namespace:
    return namespace("numpy")


def _byteswap(x: Tensor, /, inplace: bool = False) -> Any:
    return libraries.call_method(x, "byteswap", (inplace,), {})


OWN_METHODS: dict[str, Callable[..., Any]] = {
    "reshape": _reshape,
    "transpose": _transpose,
    "flatten": shapes.flatten,
    "copy": _copy,
    "conj": _conj,
    "conjugate": _conj,
    "item": _item,
    "tolist": _tolist,
    "fill": _fill,
    "sort": _in_place("sort"),
    "partition": _in_place("partition"),
    "astype": astype_method,
    "byteswap": _byteswap,
    "choose": _choose,
    "compress": _compress,
    "resize": _resize,
    "setflags": memory.setflags,
    "to_device": _to_device,
    "tobytes": memory.tobytes,
    "view": memory.view,
}
# What a scalar has from Python's number of its kind.
_NUMBER_ATTRIBUTES = (
    "as_integer_ratio",
    "bit_count",
    "denominator",
    "fromhex",
    "hex",
    "is_integer",
    "numerator",
)
DTYPE_ATTRIBUTES = """
    alignment byteorder char descr fields flags hasobject isalignedstruct isbuiltin isnative kind
    metadata names ndim num shape str subdtype
""".split()  # noqa: SIM905

# Programs ask for these with `hasattr`, to tell an array from a number.
_SEQUENCE_METHODS: dict[str, Callable[..., Any]] = {
    "__len__": lambda x: shapes.shape_of(x)[0],
    "__iter__": python.iterate,
    "__getitem__": python.get_item,
    "__setitem__": lambda x, index, value: session().run.host.set_item(x, index, value),
    "__array__": lambda x: x,
}


def _operator(action: Callable[..., Any], kind: type[ast.AST]) -> Callable[..., Any]:
    def of_one(x: Any, /) -> Any:
        return action(kind, x)

    def of_two(x: Any, other: Any, /) -> Any:
        return action(kind, x, other)

    return of_one if action is unary else of_two


def _unbound(name: str) -> Function:
    """Such as `np.ndarray.sum`."""

    def call(positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
        if not (positional and isinstance(positional[0], Tensor)):
            raise raises(TypeError, f"ndarray.{name} needs an array as its first argument.")
        return attribute_of(positional[0], name).call(positional[1:], named)

    return Function(name, call)


def _method(
    holder: Any, name: str, call: Callable[[Sequence[Any], Mapping[str, Any]], Any]
) -> Function:
    return Function(name, lambda positional, named: call((holder, *positional), named))


def _members_of(holder: Any) -> Mapping[str, Any]:
    if isinstance(holder, Namespace | Function):
        return {"__name__": holder.name, **holder.members}
    if isinstance(holder, NamedResults):
        return dict(zip(holder.names, holder, strict=True))
    if isinstance(holder, np.dtype):
        dtype = as_dtype(holder, "A dtype")
        real = np.dtype(str) if is_text(dtype) else dtype
        facts = {name: getattr(real, name) for name in DTYPE_ATTRIBUTES}
        names = dict.fromkeys(("name", "__name__"), DTYPE_NAMES[dtype])
        return (
            facts
            | names
            | {"base": dtype, "itemsize": holder.itemsize, "type": scalar_class(dtype)}
        )
    return {}


def attribute_of(holder: Any, name: str) -> Any:
    own = OWN_METHODS if isinstance(holder, Tensor) else {}
    if name in own:
        return _method(holder, name, serve(name, own[name]).call)
    if isinstance(holder, Tensor):
        if holder.python_number and name in ("real", "imag"):
            return in_python(name, operator.attrgetter(name), holder)
        if name in PROPERTIES:
            return PROPERTIES[name](holder)
        if name in FUNCTION_METHODS:
            return _method(holder, name, MODULES["numpy"][name].call)
        if kind := BY_METHOD.get(name):
            action = unary if issubclass(kind, ast.unaryop) else binary
            return _method(holder, name, serve(name, _operator(action, kind)).call)
        if name in _SEQUENCE_METHODS and holder.ndim:
            return python.Builtin(name, functools.partial(_SEQUENCE_METHODS[name], holder))
        if name in _NUMBER_ATTRIBUTES and holder.scalar and _numpy_has(holder, name):
            return get_attribute(holder.array().item(), name)
        if name == "__array_namespace__":
            return serve(name, _namespace)
        known = [*PROPERTIES, *FUNCTION_METHODS, *own]
        advice = f" Write np.{name}(x, ...)." if name in MODULES["numpy"] else ""
    elif holder is NDARRAY and name in (*FUNCTION_METHODS, *OWN_METHODS):
        return _unbound(name)
    elif name in (members := _members_of(holder)):
        return members[name]
    else:
        known = [*members, *own]
        advice = f" It is np.linalg.{name}." if name in MODULES["numpy.linalg"] else ""
    if isinstance(holder, Tensor | Namespace):
        is_masked = getattr(holder, "name", "") == "numpy.ma"
        path = "ma" if is_masked else f".{name}" if isinstance(holder, Tensor) else name
        advice = left_out(path) or advice
    advice = advice or advice_for(name) or _suggestion(name[:_LONGEST_NAME], tuple(known))
    detail = f"There is no {quote(name)} in {describe(holder)} here.{advice}"
    # A program may ask whether NumPy has a name, so only a true "no" can be caught.
    raise invalid_program(detail) if _numpy_has(holder, name) else raises(AttributeError, detail)


@functools.cache
def _names_of(kind: type) -> frozenset[str]:
    return frozenset(dir(kind))


# `hasattr` comes this way too, and may do so in every round of a loop.
@functools.lru_cache(256)
def _suggestion(name: str, known: tuple[str, ...]) -> str:
    return suggest_function(name, known)


def _numpy_has(holder: Any, name: str) -> bool:
    if isinstance(holder, Tensor):
        real = plain_type(holder) if holder.python_number else np.ndarray
        return name in _names_of(
            holder.dtype.type if holder.scalar and real is np.ndarray else real
        )
    if isinstance(holder, Namespace) and holder.name in MODULES:
        return name in dir(sys.modules[holder.name])
    return not isinstance(holder, NamePrefix)


def set_attribute(holder: Any, name: str, value: Any) -> None:
    is_array = isinstance(holder, Tensor) and not holder.scalar
    if is_array and name == "shape":
        memory.set_shape(holder, as_integers(value, "A shape"))
    elif is_array and name in ("real", "imag"):
        memory.set_part(holder, name, value)
    elif is_array and name == "flat":
        set_flat(holder, slice(None), value)
    elif not (isinstance(holder, Namespace) and holder.set_member(name, value)):
        detail = f"Cannot assign to {quote(name)} of {describe(holder)}."
        # Code that may be given a pandas Series names its result within a `try`.
        is_unknown = isinstance(holder, Tensor) and not _numpy_has(holder, name)
        raise raises(AttributeError, detail) if is_unknown else invalid_program(detail)
