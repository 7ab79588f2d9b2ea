"""Common functions that have no ops, where NumPy's own take less time than the way to a helper.

Each cost is in the elements that `call_quickly` counts.
"""

import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import FLOAT64, INT64
from tensorwire.frontend.libraries.quick_calls import eager_tracer
from tensorwire.frontend.numpy.library.arguments import take_only_if
from tensorwire.frontend.numpy.library.in_process import call_quickly
from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.frontend.numpy.tensors import Tensor

family = Family("Spaced values, windows and polynomials")

# BLAS and LAPACK keep a matrix of so many elements on one thread, so its bits do not vary.
_MOST_FACTORED = 1 << 12
_MOST_COEFFICIENTS = 32
# Within this many bits of 1, a sum of squares neither overflows nor vanishes.
_MOST_EXPONENT = 480


def _are_doubles(*values: Any) -> bool:
    return all(type(each) is float or (type(each) is int and abs(each) < 2**53) for each in values)


def _is_vector(x: Tensor) -> bool:
    return x.ndim == 1 and x.dtype in (INT64, FLOAT64)


@family.add("geomspace")
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    take_only_if(_are_doubles(start, stop))
    return call_quickly("geomspace", 4 * abs(num), start, stop, num, endpoint)


def _add_window(name: str) -> None:
    @family.add(name)
    def window(M: Any, *beta: Any) -> Any:  # noqa: N803
        take_only_if(type(M) is int and _are_doubles(M, *beta))
        return call_quickly(name, 16 * abs(M), M, *beta)


for _name in ("bartlett", "blackman", "kaiser"):
    _add_window(_name)


def _has_finite_system(x: Tensor, y: Tensor, deg: int) -> bool:
    """NumPy divides each power of `x` by its norm. On infinity, LAPACK may never return."""
    eager_tracer("polyfit")
    largest = np.abs(x.array(), dtype=FLOAT64).max()
    has_norms = 0 < largest < math.inf and deg * abs(math.log2(largest)) <= _MOST_EXPONENT
    return bool(has_norms and np.isfinite(y.array()).all())


@family.add("polyfit")
def polyfit(x: Tensor, y: Tensor, deg: Any) -> Any:
    take_only_if(_is_vector(x) and _is_vector(y) and x.size == y.size and type(deg) is int)
    take_only_if(0 <= deg < _MOST_COEFFICIENTS and 0 < x.size * (deg + 1) <= _MOST_FACTORED)
    take_only_if(_has_finite_system(x, y, deg))
    return call_quickly("polyfit", y.size + _MOST_FACTORED * (deg + 1), x, y, deg)


@family.add("roots")
def roots(p: Tensor) -> Any:
    take_only_if(_is_vector(p) and p.size <= _MOST_COEFFICIENTS)
    return call_quickly("roots", 4 * p.size**3, p)
