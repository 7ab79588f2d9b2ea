"""The rest of NumPy: what its own functions serve, in a helper process, and what is left out."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorwire.frontend import libraries
from tensorwire.frontend.numpy.conversions import as_operand, converted
from tensorwire.frontend.numpy.library.advice import advice_for
from tensorwire.frontend.numpy.library.registry import MODULES, serve_as_numpy
from tensorwire.frontend.numpy.objects import Function
from tensorwire.frontend.numpy.promotion import result_type
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor

# By what they are for. A name that starts with a dot is an array's.
LEFT_OUT = {
    "files": """
        fromfile fromregex genfromtxt load loadtxt memmap save savetxt savez savez_compressed .dump
        .dumps .tofile
    """,
    "dates": """
        busday_count busday_offset busdaycalendar datetime64 datetime_as_string datetime_data
        is_busday isnat timedelta64
    """,
    "records": "rec recarray record void .getfield .setfield",
    "objects": "frompyfunc object_",
    "masked arrays": "ma",
    "matrices": "asmatrix bmat",
    "other dtypes": "bytes_ char clongdouble complex256 dtypes float128 longdouble strings",
    "NumPy's own workings": """
        core ctypeslib f2py get_include getbufsize geterrcall info nested_iters sctypeDict
        setbufsize seterrcall ScalarType show_config show_runtime test testing
        flatiter .ctypes .data
    """,
}
REASONS = {name: reason for reason, names in LEFT_OUT.items() for name in names.split()}
# Their first two arguments share a dtype, so a list that has none takes the other's.
_PAIRED = ("polyadd", "polydiv", "polymul", "polysub")
_WHOLE_MODULES = """
    lib.array_utils lib.scimath exceptions polynomial polynomial.chebyshev polynomial.hermite
    polynomial.hermite_e polynomial.laguerre polynomial.legendre polynomial.polynomial
    polynomial.polyutils
"""
# NumPy's own, in a helper, by the names under which a program imports them.
LIBRARY_MODULES = {
    name: libraries.named(name) for name in (f"numpy.{each}" for each in _WHOLE_MODULES.split())
}


def left_out(name: str) -> str:
    """Sentences that say why, led by a space; empty if it is not."""
    reason = REASONS.get(name) or REASONS.get(name.partition(".")[0])
    return f" Names for {reason} are left out.{advice_for(name)}" if reason else ""


def new_matrix(positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """It stays in the helper, as those from sparse matrices do, so it can be no array's view."""
    if len(positional) > 2 or named.get("copy", True) is not True:
        raise invalid_program("A matrix always copies its elements here; remove copy.")
    return libraries.call("numpy.matrix", positional, named)


def _paired(function: Function, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    pair = positional[:2]
    if any(isinstance(each, Tensor) and each.untyped for each in pair):
        dtype = result_type([*map(as_operand, pair)])
        pair = [converted(x, dtype) if isinstance(x, Tensor) and x.untyped else x for x in pair]
    return function.call([*pair, *positional[2:]], named)


def _member(full_name: str) -> Any:
    real = functools.reduce(getattr, full_name.split("."), np)
    if isinstance(real, type) or not callable(real):
        return libraries.named(f"numpy.{full_name}")
    function = serve_as_numpy(full_name)
    if full_name in _PAIRED:
        return Function(full_name, functools.partial(_paired, function))
    return function


def add_long_tail() -> None:
    """Once our own functions are all there."""
    for module in ("numpy", "numpy.linalg", "numpy.fft"):
        for name in set(libraries.names_in(module)) - MODULES[module].keys() - REASONS.keys():
            MODULES[module][name] = _member(f"{module}.{name}".removeprefix("numpy."))
