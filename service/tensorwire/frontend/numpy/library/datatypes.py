"""Functions of dtypes."""

from typing import Any

import numpy as np

from tensorwire.core.dtypes import (
    ALL_DTYPES,
    COMPLEX128,
    DTYPE_NAMES,
    FLOAT64,
    INT64,
    INTEGERS,
    DType,
    float_info,
    is_complex,
    is_float,
    of_kinds,
    real_dtype,
)
from tensorwire.core.shapes import MAX_RANK
from tensorwire.frontend import python
from tensorwire.frontend.numpy import promotion
from tensorwire.frontend.numpy.classes import CLASSES, is_subclass
from tensorwire.frontend.numpy.conversions import as_dtype, as_tensor, converted, items_of, parsed
from tensorwire.frontend.numpy.library.registry import MODULES, Family, serve
from tensorwire.frontend.numpy.objects import Namespace, Number
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result

family = Family("Dtypes")
_KINDS = {
    "bool": of_kinds("bool"),
    "signed integer": of_kinds("signed"),
    "unsigned integer": of_kinds("unsigned"),
    "integral": INTEGERS,
    "real floating": of_kinds("float"),
    "complex floating": of_kinds("complex"),
    "numeric": of_kinds("signed", "unsigned", "float", "complex"),
}
MODULES["numpy"] |= CLASSES | {"str_": str}


def _dtype_of(value: Any) -> DType:
    return value.dtype if isinstance(value, Tensor) else as_dtype(value, "The argument")


@family.add("dtype")
def named_dtype(dtype: DType) -> DType:
    return dtype


@family.add("astype")
def astype(x: Tensor, /, dtype: DType, *, copy: bool = True) -> Tensor:
    if x.dtype == dtype and not (copy or x.untyped):
        return x
    result = converted(parsed(x, dtype), dtype)
    if x.dtype == dtype and not copy:
        return x.view_or_copy(result.value)
    if x.scalar:
        return result
    copied = x.copied_to(result.value, x.in_c_order)
    copied.cell.widens = False
    return copied


@family.add("result_type")
def result_type(*arrays_and_dtypes: Any) -> DType:
    if not arrays_and_dtypes:
        raise invalid_program("result_type needs one tensor or dtype, or more.")
    return promotion.result_type(
        [x if isinstance(x, Tensor | Number) else _dtype_of(x) for x in arrays_and_dtypes]
    )


@family.add("can_cast")
def can_cast(from_: Any, to: DType) -> bool:
    return bool(np.can_cast(_dtype_of(from_), to))


@family.add("isdtype")
def isdtype(dtype: DType, kind: Any) -> bool:
    kinds = items_of(kind) if isinstance(kind, tuple) else [kind]
    if any(isinstance(each, str) and each not in _KINDS for each in kinds):
        raise invalid_program(f"A kind is a dtype, or one of {', '.join(map(repr, _KINDS))}.")
    groups = [_KINDS[x] if isinstance(x, str) else (as_dtype(x, "A kind"),) for x in kinds]
    return any(dtype in group for group in groups)


@family.add("issubdtype")
def issubdtype(arg1: DType, arg2: Any) -> bool:
    base = arg2 if isinstance(arg2, Namespace) else as_dtype(arg2, "issubdtype's second argument")
    return is_subclass(arg1, base)


@family.add("finfo")
def finfo(dtype: Any, /) -> Namespace:
    given = _dtype_of(dtype)
    if not (is_float(given) or is_complex(given)):
        raise invalid_program(f"finfo takes a float dtype, not {given.name}; use iinfo.")
    info = float_info(part := real_dtype(given))
    limits = {
        name: new_result(session().tracer.constant(np.array(getattr(info, name), part)))
        for name in ("eps", "max", "min", "smallest_normal", "smallest_subnormal", "tiny")
    }
    return Namespace("finfo", limits | {"bits": 8 * part.itemsize, "dtype": part})


@family.add("iinfo")
def iinfo(dtype: Any, /) -> Namespace:
    if (given := _dtype_of(dtype)) not in INTEGERS:
        raise invalid_program(f"iinfo takes an integer dtype, not {given.name}; use finfo.")
    info = np.iinfo(given)
    return Namespace("iinfo", {"bits": info.bits, "max": info.max, "min": info.min, "dtype": given})


@family.add("__array_namespace_info__")
def namespace_info() -> Namespace:
    """Each table is a record, which takes `table["key"]`."""

    def capabilities() -> Namespace:
        able = dict.fromkeys(("boolean indexing", "data-dependent shapes"), True)
        return Namespace("capabilities", able | {"max dimensions": MAX_RANK})

    def default_dtypes() -> Namespace:
        inexact = {"real floating": FLOAT64, "complex floating": COMPLEX128}
        return Namespace("default dtypes", inexact | {"integral": INT64, "indexing": INT64})

    def dtypes(*, kind: Any = None) -> Namespace:
        chosen = [dtype for dtype in ALL_DTYPES if kind is None or isdtype(dtype, kind)]
        return Namespace("dtypes", {DTYPE_NAMES[dtype]: dtype for dtype in chosen})

    tables = capabilities, default_dtypes, dtypes
    return Namespace("the namespace's info", {t.__name__: serve(t.__name__, t) for t in tables})


def scalar_of(dtype: DType, value: Any = 0) -> Tensor:
    """A dtype called as NumPy's class of scalars."""
    if isinstance(value, str):
        kind = {"b": bool, "i": int, "u": int, "c": complex}.get(dtype.kind, float)
        value = python.call(kind, (value,), {})
    if isinstance(value, Tensor) and value.ndim and value.dtype == dtype:
        return astype(value, dtype, copy=False)
    made = as_tensor(value, dtype)
    return new_array(made.value, made.in_c_order) if made.ndim else new_result(made.value)


@family.add("isscalar")
def isscalar(element: Any) -> bool:
    if isinstance(element, Tensor):
        return element.scalar or element.rebinds
    return isinstance(element, Number | str | bytes)
