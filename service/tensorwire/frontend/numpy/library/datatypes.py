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
    STRING,
    DType,
    float_info,
    is_complex,
    is_float,
    is_text,
    of_kinds,
    real_dtype,
)
from tensorwire.core.shapes import MAX_RANK
from tensorwire.frontend import python
from tensorwire.frontend.numpy import promotion
from tensorwire.frontend.numpy.arithmetic import elementwise
from tensorwire.frontend.numpy.classes import CLASSES, is_subclass, scalar_class
from tensorwire.frontend.numpy.conversions import (
    as_dtype,
    as_tensor,
    check_casting,
    converted,
    items_of,
    parsed,
)
from tensorwire.frontend.numpy.layouts import checked_order, in_order, with_order
from tensorwire.frontend.numpy.library.arguments import check_device
from tensorwire.frontend.numpy.library.registry import MODULES, Family, serve
from tensorwire.frontend.numpy.objects import Namespace, Number
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array, new_result
from tensorwire.ops.promotion import rules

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
_FLOAT_LIMITS = "eps epsneg max min resolution smallest_normal smallest_subnormal tiny"
_FLOAT_COUNTS = "bits iexp machep maxexp minexp negep nexp nmant precision"
MODULES["numpy"] |= CLASSES | {"str_": str}


def _dtype_of(value: Any) -> DType:
    return value.dtype if isinstance(value, Tensor) else as_dtype(value, "The argument")


@family.add("dtype")
def named_dtype(dtype: DType | None, align: bool = False, copy: bool = False) -> DType:
    return dtype or FLOAT64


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


def astype_method(
    x: Tensor,
    /,
    dtype: DType,
    order: str | None = "K",
    casting: str = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Tensor:
    if casting != "same_value":
        check_casting(x.dtype, dtype, casting)
    made, order = astype(x, dtype, copy=copy), checked_order(order, "KCFA")
    if casting == "same_value":
        changed = elementwise(
            "logical_and", elementwise("not_equal", made, x), elementwise("equal", x, x)
        )
        if promotion.compute("any", changed):
            raise raises(ValueError, f"A value would change as {dtype.name}.")
    return with_order(x, order) if made is x else in_order(made, order, x)


@family.add("promote_types")
def promote_types(type1: DType, type2: DType, /) -> DType:
    return rules.promote_types([type1, type2])


@family.add("common_type")
def common_type(*arrays: Tensor) -> DType:
    dtypes = [rules.float_result(each.dtype) for each in arrays]
    return scalar_class(rules.promote_types(dtypes or [np.dtype("float16")]))


@family.add("iscomplexobj")
def iscomplexobj(x: Any) -> bool:
    return not isinstance(x, str | None) and is_complex(as_tensor(x).dtype)


@family.add("isrealobj")
def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


@family.add("iterable")
def iterable(y: Any) -> bool:
    if isinstance(y, Tensor):
        return bool(y.ndim)
    if isinstance(y, python.Instance):
        return y.has("__iter__") or y.has("__getitem__")
    return hasattr(type(y), "__iter__")


@family.add("result_type")
def result_type(*arrays_and_dtypes: Any) -> DType:
    if not arrays_and_dtypes:
        raise invalid_program("result_type needs one tensor or dtype, or more.")
    dtype = promotion.result_type(
        [x if isinstance(x, Tensor | Number) else _dtype_of(x) for x in arrays_and_dtypes]
    )
    return STRING if is_text(dtype) else dtype


@family.add("can_cast")
def can_cast(from_: Any, to: DType, casting: str = "safe") -> bool:
    check_casting(to, to, casting)
    return bool(np.can_cast(_dtype_of(from_), to, casting))  # type: ignore[arg-type]


@family.add("isdtype")
def isdtype(dtype: DType, kind: Any) -> bool:
    kinds = items_of(kind) if isinstance(kind, tuple) else [kind]
    if any(isinstance(each, str) and each not in _KINDS for each in kinds):
        raise invalid_program(f"A kind is a dtype, or one of {', '.join(map(repr, _KINDS))}.")
    groups = [_KINDS[x] if isinstance(x, str) else (as_dtype(x, "A kind"),) for x in kinds]
    return any(dtype in group for group in groups)


@family.add("issubdtype")
def issubdtype(arg1: Any, arg2: Any) -> bool:
    given = (x if isinstance(x, Namespace) else as_dtype(x, "An argument") for x in (arg1, arg2))
    return is_subclass(*given)


@family.add("finfo")
def finfo(dtype: Any, /) -> Namespace:
    given = _dtype_of(dtype)
    if not (is_float(given) or is_complex(given)):
        raise invalid_program(f"finfo takes a float dtype, not {given.name}; use iinfo.")
    info = float_info(part := real_dtype(given))
    limits = {
        name: new_result(session().tracer.constant(np.array(getattr(info, name), part)))
        for name in _FLOAT_LIMITS.split()
    }
    counts = {name: int(getattr(info, name)) for name in _FLOAT_COUNTS.split()}
    return Namespace("finfo", limits | counts | {"dtype": part})


@family.add("iinfo")
def iinfo(dtype: Any, /) -> Namespace:
    if (given := _dtype_of(dtype)) not in INTEGERS:
        raise invalid_program(f"iinfo takes an integer dtype, not {given.name}; use finfo.")
    info = np.iinfo(given)
    facts = {name: getattr(info, name) for name in ("bits", "kind", "max", "min")}
    return Namespace("iinfo", facts | {"dtype": given})


@family.add("__array_namespace_info__")
def namespace_info() -> Namespace:
    """Each table is a record, which takes `table["key"]`."""

    def capabilities() -> Namespace:
        able = dict.fromkeys(("boolean indexing", "data-dependent shapes"), True)
        return Namespace("capabilities", able | {"max dimensions": MAX_RANK})

    def default_device() -> str:
        return "cpu"

    def devices() -> tuple[str]:
        return ("cpu",)

    def default_dtypes(*, device: Any = None) -> Namespace:
        check_device(device)
        inexact = {"real floating": FLOAT64, "complex floating": COMPLEX128}
        return Namespace("default dtypes", inexact | {"integral": INT64, "indexing": INT64})

    def dtypes(*, device: Any = None, kind: Any = None) -> Namespace:
        check_device(device)
        chosen = [dtype for dtype in ALL_DTYPES if kind is None or isdtype(dtype, kind)]
        return Namespace("dtypes", {DTYPE_NAMES[dtype]: dtype for dtype in chosen})

    tables = capabilities, default_device, default_dtypes, devices, dtypes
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
