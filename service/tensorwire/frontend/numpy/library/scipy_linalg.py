"""The calls of `scipy.linalg` whose large arrays would take longer to reach a helper than to use.

Any that SciPy would refuse or warn of is left to it.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core.dtypes import FLOAT32, FLOAT64
from tensorwire.cpu.kernels.linalg.square.factoring import unjudged
from tensorwire.frontend.libraries.quick_calls import call_in_process, eager_tracer
from tensorwire.frontend.numpy.library import linalg
from tensorwire.frontend.numpy.library.overriding import override, take_if
from tensorwire.frontend.numpy.library.shapes import transpose
from tensorwire.frontend.numpy.tensors import Tensor

# Smaller arrays keep SciPy's own bits.
_FEWEST_ELEMENTS = 10_000
_MULTIPLY_ADDS_A_NANOSECOND = 10
# Of the arguments, with padding, masks and the result.
_COPIES = 4


def _is_real(x: Any, *ranks: int) -> bool:
    return type(x) is Tensor and x.dtype in (FLOAT32, FLOAT64) and x.ndim in ranks


def _check_system(matrix: Any, rhs: Any) -> None:
    take_if(_is_real(matrix, 2) and matrix.size >= _FEWEST_ELEMENTS and _is_real(rhs, 1, 2))
    take_if(matrix.shape == (rhs.shape[0],) * 2 and rhs.size and rhs.dtype == matrix.dtype)


def _call(function: Callable[..., Any], work: float, *tensors: Tensor, **options: bool) -> Any:
    eager = eager_tracer(f"scipy.linalg.{function.__name__}")
    nbytes = _COPIES * sum(each.size * each.dtype.itemsize for each in tensors)
    bound, nanoseconds = functools.partial(function, eager.job), work / _MULTIPLY_ADDS_A_NANOSECOND
    return call_in_process(eager, bound, tensors, options, nanoseconds, nbytes)


def _lu_factor(a: Any, *, check_finite: Any = True) -> Any:
    _check_system(a, a)
    return _call(unjudged.lu_factor, a.size * a.shape[0] / 3, a)


def _lu_solve(lu_and_piv: Any, b: Any, *, check_finite: Any = True) -> Any:
    take_if(type(lu_and_piv) is tuple and len(lu_and_piv) == 2)
    factors, swaps = lu_and_piv
    _check_system(factors, b)
    take_if(type(swaps) is Tensor and swaps.dtype.kind == "i" and swaps.shape == b.shape[:1])
    return _call(unjudged.lu_solve, b.size * b.shape[0], factors, swaps, b)


def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    *,
    check_finite: Any = True,
) -> Any:
    _check_system(a, b)
    take_if(type(trans) in (int, str) and trans in (0, 1, 2, "N", "T", "C"))
    take_if(type(lower) is type(unit_diagonal) is bool)
    if trans not in (0, "N"):
        a, lower = transpose(a), not lower
    work = b.size * b.shape[0] / 2
    return _call(unjudged.solve_triangular, work, a, b, lower=lower, unit=unit_diagonal)


def _norm(a: Any, *, axis: Any = None, keepdims: Any = False, check_finite: Any = True) -> Any:
    take_if(_is_real(a, 1, 2) and a.size >= _FEWEST_ELEMENTS and type(keepdims) is bool)
    take_if(axis is None or (type(axis) is int and -a.ndim <= axis < a.ndim))
    eager_tracer("scipy.linalg.norm")
    norms = linalg.norm(a, axis=None if axis is None else (axis,), keepdims=keepdims)
    take_if(np.isfinite(norms.as_python()).all())
    # That one comes from BLAS, as a Python number.
    return float(norms.as_python()) if a.ndim == 1 and axis is None and not keepdims else norms


for _function in _lu_factor, _lu_solve, _norm, _solve_triangular:
    override(f"scipy.linalg.{_function.__name__.removeprefix('_')}", _function)
