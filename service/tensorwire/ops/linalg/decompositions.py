"""Ops that factor matrices into orthogonal parts, or find their eigenvalues."""

import math
from collections.abc import Callable
from typing import ClassVar, Literal

from pydantic import Field

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import COMPLEXES, NUMBERS, DType, complex_dtype, real_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.cpu.kernels.linalg.decompositions import eigen, jacobi, qr, singular
from tensorwire.cpu.kernels.linalg.decompositions.batches import Cost, split_batch, working_dtype
from tensorwire.cpu.kernels.linalg.products.blocks import even_step
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Kernel, Primitive
from tensorwire.ops.linalg.inverse import square_side
from tensorwire.ops.rules import example_tensor, float_result, shape_mismatch

MATRICES = Input("x", "Matrices, of shape `[..., m, n]`.", NUMBERS + COMPLEXES)
_SQUARE = MATRICES._replace(description="Matrices, of shape `[..., n, n]`.")
ERRORS: tuple[str, ...] = ("SHAPE_MISMATCH", "NON_FINITE_INPUT", "NUMERIC_OVERFLOW")

_TASK_WORK = 1 << 26
_TASK_BYTES = 4 << 20
# For what LAPACK needs once in a task, however small its matrices.
_SPARE_BYTES = 1 << 18


def matrix_shape(op: str, x: TensorSpec, field: str = "x") -> tuple[Shape, int, int]:
    """The batch, rows and columns."""
    if len(x.shape) < 2:
        detail = (
            f"{op} needs matrices, [..., m, n], but {operand(field)} has shape {list(x.shape)}."
        )
        raise shape_mismatch(detail, f"/{field}", got=list(x.shape))
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def batch_kernel(batch: Shape, cost: Cost, task: Callable[..., None], field: str = "x") -> Kernel:
    """`task(job, *results, *inputs)` gets a stack of each, all of which start with `batch`."""
    count = math.prod(batch)
    step = even_step(
        count, int(min(_TASK_WORK // (cost.work + 1), _TASK_BYTES // (cost.nbytes + 1)))
    )
    tasks, own_bytes = -(-count // step), step * cost.nbytes + _SPARE_BYTES

    def fill(job: Job, *arrays: Array) -> None:
        split_batch(job, step, task, batch, field, *arrays)

    kernel = Kernel(fill, work=count * cost.work)
    if not cost.helper_bytes:
        return kernel._replace(task_bytes=own_bytes, tasks=tasks)
    # Every thread may help with one matrix.
    helpers = tasks * math.ceil(64 * cost.work / _TASK_WORK)
    if tasks == 1:
        return kernel._replace(scratch_bytes=own_bytes, task_bytes=cost.helper_bytes, tasks=helpers)
    return kernel._replace(task_bytes=own_bytes + cost.helper_bytes, tasks=helpers)


class _EachMatrix(Primitive):
    inputs = (MATRICES,)
    example = {"x": example_tensor("float32", [2, 2], [2, 0, 0, -3])}
    errors = ERRORS


def _in_lanes(x: TensorSpec, otherwise: Cost) -> Cost:
    return jacobi.cost(x.shape[-1], x.dtype) if jacobi.takes(x.shape, x.dtype) else otherwise


class Qr(_EachMatrix):
    """Factor matrices as `Q @ R`, with orthonormal columns in `Q` and `R` upper triangular.

    The signs are NumPy's. Floats and complex numbers keep their dtype, and integers give `float64`.
    """

    name = "qr"
    outputs = ("Q", "R")
    example = {"x": example_tensor("float64", [2, 2], [0, 2, 4, 3])}

    mode: Literal["reduced", "complete"] = Field(
        "reduced", description="`Q` has `min(m, n)` columns, or with `complete` all `m`."
    )

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        (batch, rows, columns), dtype = matrix_shape(self.name, x), float_result(x.dtype)
        width = rows if self.mode == "complete" else min(rows, columns)
        return TensorSpec(dtype, (*batch, rows, width)), TensorSpec(dtype, (*batch, width, columns))

    def lower(self, x: TensorSpec) -> Kernel:
        batch, rows, columns = matrix_shape(self.name, x)
        cost = qr.cost(rows, columns, self.infer(x)[0].shape[-1], working_dtype(x.dtype))
        return batch_kernel(batch, cost, qr.decompose)


class Svdvals(_EachMatrix):
    """Find the singular values of matrices, largest first."""

    name = "svdvals"

    def infer(self, x: TensorSpec) -> TensorSpec:
        batch, rows, columns = matrix_shape(self.name, x)
        return TensorSpec(real_dtype(float_result(x.dtype)), (*batch, min(rows, columns)))

    def lower(self, x: TensorSpec) -> Kernel:
        batch, rows, columns = matrix_shape(self.name, x)
        cost = singular.cost(rows, columns, working_dtype(x.dtype), vectors=False)
        return batch_kernel(batch, _in_lanes(x, cost), singular.decompose)


class Svd(_EachMatrix):
    """Factor matrices as `U @ diag(S) @ Vh`, with orthonormal `U` and `Vh`.

    `S` comes largest first. In each column of `U`, the first entry within a relative 1e-4 of the
    largest in size is real and positive. Integers give `float64`, and the rest keep their width.
    """

    name = "svd"
    outputs = ("U", "S", "Vh")

    full_matrices: bool = Field(
        True, description="`U` and `Vh` are square. If false, they have `min(m, n)` vectors."
    )

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        (batch, rows, columns), dtype = matrix_shape(self.name, x), float_result(x.dtype)
        left, right = (rows, columns) if self.full_matrices else (min(rows, columns),) * 2
        return (
            TensorSpec(dtype, (*batch, rows, left)),
            Svdvals().infer(x),
            TensorSpec(dtype, (*batch, right, columns)),
        )

    def lower(self, x: TensorSpec) -> Kernel:
        def task(job: Job, u: Array, s: Array, vh: Array, matrices: Array) -> None:
            singular.decompose(job, s, u, vh, matrices)

        batch, rows, columns = matrix_shape(self.name, x)
        cost = singular.cost(rows, columns, working_dtype(x.dtype), True, self.full_matrices)
        return batch_kernel(batch, _in_lanes(x, cost), task)


class _Eigenproblem(_EachMatrix):
    symmetric: ClassVar[bool]
    inputs = (_SQUARE,)

    def _dtypes(self, given: DType) -> tuple[DType, DType]:
        """Of the values and of the vectors."""
        if self.symmetric:
            return real_dtype(float_result(given)), float_result(given)
        return complex_dtype(given), complex_dtype(given)

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        square_side(self.name, x)
        specs = map(TensorSpec, self._dtypes(x.dtype), (x.shape[:-1], x.shape))
        return tuple(specs)[: len(self.outputs)]

    def lower(self, x: TensorSpec) -> Kernel:
        problem = x.shape[-1], working_dtype(x.dtype), len(self.outputs) > 1
        if not self.symmetric:
            return batch_kernel(x.shape[:-2], eigen.general_cost(*problem), eigen.decompose_general)
        cost = _in_lanes(x, eigen.symmetric_cost(*problem))
        return batch_kernel(x.shape[:-2], cost, eigen.decompose_symmetric)


class Eigh(_Eigenproblem):
    """Find the eigenvalues and eigenvectors of symmetric or Hermitian matrices.

    The values come smallest first, and the vectors are orthonormal columns with signs as in `svd`.
    Both triangles are read: asymmetry that rounding explains is averaged away, and more is refused.
    """

    name = "eigh"
    outputs = ("eigenvalues", "eigenvectors")
    errors = (*ERRORS, "NOT_SYMMETRIC")
    symmetric = True


class Eigvalsh(_Eigenproblem):
    """Find the eigenvalues of symmetric or Hermitian matrices, as `eigh` does."""

    name = "eigvalsh"
    errors = Eigh.errors
    symmetric = True


class Eig(_Eigenproblem):
    """Find the eigenvalues and eigenvectors of any square matrices.

    Both are always complex. The values come in no set order, and the vectors are columns of length
    1 with signs as in `svd`.
    """

    name = "eig"
    outputs = Eigh.outputs
    symmetric = False


class Eigvals(_Eigenproblem):
    """Find the eigenvalues of any square matrices, as complex numbers in no set order."""

    name = "eigvals"
    symmetric = False
