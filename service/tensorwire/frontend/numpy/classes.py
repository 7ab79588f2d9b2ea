"""What `type`, `isinstance` and `issubclass` make of NumPy's values.

A marked dtype stands for its class of scalars, and a `Namespace` for `ndarray` or a group of
dtypes. The answers come from NumPy's real classes, which a program never holds.
"""

from typing import Any

import numpy as np

from tensorwire.core.dtypes import BFLOAT16, DType
from tensorwire.frontend.numpy.deferred import plain_type
from tensorwire.frontend.numpy.objects import Function, NamedResults, Namespace
from tensorwire.frontend.numpy.tensors import Tensor

_NAMES = """
    ndarray generic number integer signedinteger unsignedinteger inexact floating complexfloating
    flexible character matrix ufunc
"""
# A program cannot make their values, but may make sure that it has none.
_LEFT_OUT = """
    bytes_ clongdouble complex256 datetime64 flatiter float128 longdouble memmap object_
    recarray record timedelta64 void
"""
CLASSES = {name: Namespace(name, {"__name__": name}) for name in (_NAMES + _LEFT_OUT).split()}
MASKED_ARRAY = Namespace("ma.MaskedArray", {"__name__": "MaskedArray"})
NDARRAY, MATRIX = CLASSES["ndarray"], CLASSES["matrix"]
_FUNCTION = Namespace("function", {"__name__": "function"})
_MODULE = Namespace("module", {"__name__": "module"})
_DTYPE = Namespace("dtype", {"__name__": "dtype"})


def scalar_class(dtype: DType) -> DType:
    """`np.float64` needs a mark, since it differs from `float` though its dtype does not."""
    return np.dtype(dtype, metadata={"class": True})


def is_scalar_class(value: Any) -> bool:
    return isinstance(value, np.dtype) and value.metadata is not None


def real_class(cls: Any) -> Any:
    if isinstance(cls, np.dtype):
        # NumPy does not count ml_dtypes' type among its floats.
        return np.floating if cls == BFLOAT16 else cls.type
    if isinstance(cls, Namespace | Function) and (cls.name in CLASSES or cls.name == "dtype"):
        return getattr(np, cls.name)
    if cls is MASKED_ARRAY:
        return np.ma.MaskedArray
    return cls if isinstance(cls, type) else None


def is_class(value: Any) -> bool:
    return isinstance(value, np.dtype | Namespace) and real_class(value) is not None


def is_generic(value: Any) -> bool:
    """Whether it takes parameters in a type expression, as in `np.floating[Any]`."""
    return isinstance(value, Namespace | Function) and hasattr(
        real_class(value), "__class_getitem__"
    )


def type_of(value: Any) -> Any:
    if isinstance(value, Tensor):
        if value.python_number:
            return plain_type(value)
        return scalar_class(value.dtype) if value.scalar else NDARRAY
    if isinstance(value, np.generic):
        return scalar_class(value.dtype)
    if isinstance(value, NamedResults):
        return tuple
    if isinstance(value, np.dtype):
        return type if is_scalar_class(value) else _DTYPE
    if isinstance(value, Function):
        return CLASSES["ufunc"] if "nin" in value.members else _FUNCTION
    return _MODULE


def is_subclass(cls: Any, base: Any) -> bool:
    if isinstance(base, np.dtype) and isinstance(cls, np.dtype):
        return bool(cls == base)
    real, real_base = real_class(cls), real_class(base)
    if real is None or real_base is None or (isinstance(base, np.dtype) and base == BFLOAT16):
        return cls is base or base is object
    return issubclass(real, real_base)


def is_instance(value: Any, cls: Any) -> bool:
    if not isinstance(value, Tensor | np.generic | NamedResults | Function | Namespace | np.dtype):
        # One of Python's own, and one of NumPy's classes.
        return False
    # It came with no axes, so it may be meant as a scalar.
    may_be_scalar = isinstance(value, Tensor) and value.rebinds and is_subclass(value.dtype, cls)
    return may_be_scalar or is_subclass(type_of(value), cls)
