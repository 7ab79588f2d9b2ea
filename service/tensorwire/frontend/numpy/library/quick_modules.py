"""The calls of `emath` and `polynomial` that would take less time than their way to a helper."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensorwire.frontend import libraries
from tensorwire.frontend.numpy.conversions import as_tensor
from tensorwire.frontend.numpy.library.in_process import call_quickly
from tensorwire.frontend.numpy.tensors import Tensor

_SERIES = """
    polynomial.polyval chebyshev.chebval legendre.legval hermite.hermval hermite_e.hermeval
    laguerre.lagval
"""
# So many terms of a series take about as long as one element may.
_TERMS_PER_ELEMENT = 16


def _holds_floats(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype.kind in "fc" and not value.python_number


def _on_each_element(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if kwargs or len(args) != 1 or not _holds_floats(args[0]):
        return NotImplemented
    return call_quickly(name, 2 * args[0].size, *args)


def _series(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if kwargs or len(args) != 2 or not _holds_floats(x := args[0]):
        return NotImplemented
    is_plain = type(args[1]) is list and all(type(each) in (int, float) for each in args[1])
    if not (is_plain or _holds_floats(args[1])) or (terms := as_tensor(args[1])).ndim != 1:
        return NotImplemented
    # NumPy takes a step of Python for each term.
    return call_quickly(name, (2 * x.size + 1024) * -(-terms.size // _TERMS_PER_ELEMENT), x, terms)


for _name in ("arccos", "arcsin", "arctanh", "log", "log10", "log2", "sqrt"):
    _path = f"lib.scimath.{_name}"
    libraries.override(f"numpy.{_path}", functools.partial(_on_each_element, _path))
for _name in _SERIES.split():
    _path = f"polynomial.{_name}"
    libraries.override(f"numpy.{_path}", functools.partial(_series, _path))
