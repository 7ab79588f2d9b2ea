"""`numpy.linalg`, apart from its products."""

import math
from typing import Any

import numpy as np

from tensorwire.core.dtypes import (
    BOOL,
    COMPLEX64,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    DType,
    float_info,
    is_complex,
    real_dtype,
)
from tensorwire.frontend.numpy.arithmetic import as_mask, elementwise
from tensorwire.frontend.numpy.conversions import as_real, as_tensor, converted
from tensorwire.frontend.numpy.deferred import refused_where
from tensorwire.frontend.numpy.indexing import get_item
from tensorwire.frontend.numpy.library.arguments import NotTakenError
from tensorwire.frontend.numpy.library.elementwise import as_inexact, isclose
from tensorwire.frontend.numpy.library.products import trace
from tensorwire.frontend.numpy.library.reductions import bool_as_integer, reduce
from tensorwire.frontend.numpy.library.registry import Family, Ints
from tensorwire.frontend.numpy.library.shapes import (
    atleast_1d,
    atleast_2d,
    diagonal,
    expand_dims,
    flatten,
    moveaxis,
    reshape,
)
from tensorwire.frontend.numpy.library.sorting import named_results
from tensorwire.frontend.numpy.objects import NamedResults, Operand
from tensorwire.frontend.numpy.promotion import compute, compute_all, step
from tensorwire.frontend.numpy.refusals import invalid_program, raises, wrong_shape
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_result
from tensorwire.ir.op import Op
from tensorwire.ops.linalg.least_squares import MatrixRankEach, PinvEach

family = Family("Linear algebra")
_NUMPY_PINV_RTOL = 1e-15


def _matrix(x: Tensor) -> Tensor:
    """In `linalg`, integers count as float64 even beside float32."""
    return x if x.untyped else as_inexact(x)


def _like(result: Tensor, x: Tensor) -> Tensor:
    """For the ops that answer in double precision whatever they are given."""
    if x.dtype not in (FLOAT32, COMPLEX64):
        return result
    return converted(result, x.dtype if is_complex(result.dtype) else real_dtype(x.dtype))


@family.add("linalg.inv linalg.inverse")
def inv(a: Tensor) -> Tensor:
    return compute("inverse", bool_as_integer(a))


@family.add("linalg.solve")
def solve(a: Tensor, b: Tensor) -> Tensor:
    # NumPy 2 reads anything but one vector as matrices, which the op wants spelt out.
    b = expand_dims(b, (0,)) if 2 <= b.ndim == a.ndim - 1 else b
    same = a.dtype == b.dtype
    return compute("solve", *map(bool_as_integer if same else _matrix, (a, b)))


def _as_square(a: Tensor, rows: int) -> Tensor:
    if rows * rows != a.size:
        raise raises(np.linalg.LinAlgError, "The tensor's axes do not make a square matrix.")
    return reshape(a, (rows, rows))


@family.add("linalg.tensorinv")
def tensorinv(a: Tensor, ind: int = 2) -> Tensor:
    if ind <= 0:
        raise wrong_shape("tensorinv's ind must be 1 or more.")
    return reshape(inv(_as_square(a, math.prod(a.shape[ind:]))), a.shape[ind:] + a.shape[:ind])


@family.add("linalg.tensorsolve")
def tensorsolve(a: Tensor, b: Tensor, axes: Ints | None = None) -> Tensor:
    a = moveaxis(a, axes, tuple(range(-len(axes), 0))) if axes else a
    shape = a.shape[b.ndim :]
    return reshape(solve(_as_square(a, math.prod(shape)), flatten(b)), shape)


@family.add("linalg.det")
def det(a: Tensor) -> Tensor:
    wide = compute("det", bool_as_integer(a))
    if (result := _like(wide, a)) is wide:
        return wide
    lost = elementwise("logical_not", isclose(result, wide, rtol=1e-6, atol=0))
    detail = f"The determinant is too small for {a.dtype.name}; use slogdet, or a wider dtype."
    return refused_where(lost, result, "NUMERIC_OVERFLOW", detail)


@family.add("linalg.slogdet")
def slogdet(a: Tensor) -> NamedResults:
    results = named_results("slogdet", bool_as_integer(a))
    return NamedResults(results.names, [_like(result, a) for result in results])


@family.add("linalg.cholesky")
def cholesky(a: Tensor, /, *, upper: bool = False) -> Tensor:
    return compute("cholesky", bool_as_integer(a), upper=upper)


@family.add("linalg.matrix_power")
def matrix_power(a: Tensor, n: int) -> Tensor:
    power = compute("matrix_power", bool_as_integer(a), n=n)
    if a.dtype == BOOL and n >= 0:
        power = as_mask(power)
    return a if n == 1 else power


def _check_triangle(uplo: str) -> None:
    """Both triangles are read, and must agree."""
    if uplo not in ("L", "U"):
        raise invalid_program("UPLO must be 'L' or 'U'.")


@family.add("linalg.eigh")
def eigh(a: Tensor, UPLO: str = "L") -> NamedResults:  # noqa: N803
    _check_triangle(UPLO)
    return named_results("eigh", bool_as_integer(a))


@family.add("linalg.eigvalsh")
def eigvalsh(a: Tensor, UPLO: str = "L") -> Tensor:  # noqa: N803
    _check_triangle(UPLO)
    return compute("eigvalsh", bool_as_integer(a))


@family.add("linalg.eig")
def eig(a: Tensor) -> NamedResults:
    return named_results("eig", bool_as_integer(a))


@family.add("linalg.eigvals")
def eigvals(a: Tensor) -> Tensor:
    return compute("eigvals", bool_as_integer(a))


@family.add("linalg.svdvals")
def svdvals(x: Tensor, /) -> Tensor:
    return compute("svdvals", bool_as_integer(x))


@family.add("linalg.svd")
def svd(a: Tensor, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    if not compute_uv:
        return svdvals(a)
    return named_results("svd", bool_as_integer(a), full_matrices=full_matrices)


@family.add("linalg.qr")
def qr(a: Tensor, mode: str = "reduced") -> Any:
    if mode == "raw":
        raise NotTakenError
    factors = named_results("qr", bool_as_integer(a), mode="reduced" if mode == "r" else mode)
    return factors[1] if mode == "r" else factors


def _each_with(op: Op, a: Tensor, tolerances: Operand) -> Tensor:
    return new_result(step(op, bool_as_integer(a), as_tensor(tolerances, FLOAT64))[0])


@family.add("linalg.pinv")
def pinv(
    a: Tensor, rcond: Operand | None = None, *, rtol: Operand | None = _NUMPY_PINV_RTOL
) -> Tensor:
    if rcond is not None and rtol is not _NUMPY_PINV_RTOL:
        raise invalid_program("rcond and rtol are the same thing; keep one.")
    if (cut := rtol if rcond is None else rcond) is None:
        return compute("pinv", bool_as_integer(a))
    return _each_with(PinvEach(), a, cut)


@family.add("linalg.matrix_rank")
def matrix_rank(A: Tensor, tol: Operand | None = None, *, rtol: Operand | None = None) -> Tensor:  # noqa: N803
    if tol is not None and rtol is not None:
        raise invalid_program("matrix_rank takes tol or rtol, not both.")
    if (cut := rtol if tol is None else tol) is None:
        return compute("matrix_rank", bool_as_integer(atleast_2d(A)))
    if A.ndim < 2:
        raise invalid_program("NumPy ignores the tolerance for a vector's rank; remove it.")
    return _each_with(MatrixRankEach(absolute=tol is not None), A, cut)


@family.add("linalg.lstsq")
def lstsq(a: Tensor, b: Tensor, rcond: float | None = None) -> tuple[Tensor, ...]:
    if a.ndim != 2 or b.ndim > 2:
        raise wrong_shape("lstsq takes one matrix, and a vector or a matrix.")
    # LAPACK takes any other for its own default.
    if rcond is not None and not 0 <= rcond < 1:
        rcond = float(float_info(real_dtype(as_inexact(a).dtype)).eps)
    solution, squares, rank, values = compute_all("lstsq", _matrix(a), _matrix(b), rtol=rcond)
    # NumPy gives residuals only for a tall matrix of full rank.
    rows, columns = a.shape
    is_full = converted(elementwise("equal", rank, columns), INT64)
    given = rows > columns and session().tracer.length(is_full.value, 1)
    residuals = get_item(atleast_1d(squares), slice(None if given else 0))
    return solution, residuals, converted(rank, INT32), values


@family.add("linalg.vector_norm")
def vector_norm(
    x: Tensor, /, *, axis: Ints | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    return reduce("vector_norm", bool_as_integer(x), axis, keepdims, ord=ord)


@family.add("linalg.matrix_norm")
def matrix_norm(x: Tensor, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    order = ord if isinstance(ord, str) else f"{float(as_real(ord, 'ord')):g}"
    return compute("matrix_norm", bool_as_integer(x), keepdims=keepdims, ord=order)


@family.add("linalg.norm")
def norm(x: Tensor, ord: Any = None, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
    axes = tuple(range(x.ndim)) if axis is None else axis
    if ord is None and (axis is None or len(axis) in (1, 2)):
        return vector_norm(x, axis=axis, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=as_real(ord, "A vector norm's ord"))
    if len(axes) != 2:
        raise wrong_shape("norm works on one axis or two; for more, use np.linalg.vector_norm.")
    norms = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(norms, axes) if keepdims else norms


@family.add("linalg.diagonal")
def last_diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    return diagonal(x, offset, -2, -1)


@family.add("linalg.trace")
def last_trace(x: Tensor, /, *, offset: int = 0, dtype: DType | None = None) -> Tensor:
    return trace(x, offset, -2, -1, dtype)
