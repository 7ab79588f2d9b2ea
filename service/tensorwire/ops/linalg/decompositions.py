"""Ops that factor matrices into orthogonal parts, or find their eigenvalues."""

from typing import ClassVar, Literal

from tensorwire.core.dtypes import COMPLEXES, NUMBERS, DType, complex_dtype
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.errors import operand
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ops.linalg.inverse import square_side
from tensorwire.ops.promotion.rules import float_result, real_result
from tensorwire.ops.shape_rules import shape_mismatch

MATRICES = Input("x", "Matrices, of shape `[..., m, n]`.", NUMBERS + COMPLEXES)
_SQUARE = MATRICES._replace(description="Matrices, of shape `[..., n, n]`.")
ERRORS: tuple[str, ...] = ("SHAPE_MISMATCH", "NON_FINITE_INPUT", "NUMERIC_OVERFLOW")


def matrix_shape(op: str, x: TensorSpec, field: str = "x") -> tuple[Shape, int, int]:
    """The batch, rows and columns."""
    if len(x.shape) < 2:
        detail = (
            f"{op} needs matrices, [..., m, n], but {operand(field)} has shape {list(x.shape)}."
        )
        raise shape_mismatch(detail, f"/{field}", got=list(x.shape))
    return x.shape[:-2], x.shape[-2], x.shape[-1]


class _EachMatrix(Primitive):
    inputs = (MATRICES,)
    example = {"x": example_tensor("float32", [2, 2], [2, 0, 0, -3])}
    errors = ERRORS


class Qr(_EachMatrix):
    """Factor matrices as `Q @ R`, with orthonormal columns in `Q` and `R` upper triangular.

    The signs are NumPy's. Floats and complex numbers keep their dtype, and integers give `float64`.
    """

    name = "qr"
    outputs = ("Q", "R")
    example = {"x": example_tensor("float64", [2, 2], [0, 2, 4, 3])}

    mode: Literal["reduced", "complete"] = parameter(
        "`Q` has `min(m, n)` columns, or with `complete` all `m`.", default="reduced"
    )

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        (batch, rows, columns), dtype = matrix_shape(self.name, x), float_result(x.dtype)
        width = rows if self.mode == "complete" else min(rows, columns)
        return TensorSpec(dtype, (*batch, rows, width)), TensorSpec(dtype, (*batch, width, columns))


class Svdvals(_EachMatrix):
    """Find the singular values of matrices, largest first."""

    name = "svdvals"

    def infer(self, x: TensorSpec) -> TensorSpec:
        batch, rows, columns = matrix_shape(self.name, x)
        return TensorSpec(real_result(x.dtype), (*batch, min(rows, columns)))


class Svd(_EachMatrix):
    """Factor matrices as `U @ diag(S) @ Vh`, with orthonormal `U` and `Vh`.

    `S` comes largest first. In each column of `U`, the first entry within a relative 1e-4 of the
    largest in size is real and positive. Integers give `float64`, and the rest keep their width.
    """

    name = "svd"
    outputs = ("U", "S", "Vh")

    full_matrices: bool = parameter(
        "`U` and `Vh` are square. If false, they have `min(m, n)` vectors.", default=True
    )

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        (batch, rows, columns), dtype = matrix_shape(self.name, x), float_result(x.dtype)
        left, right = (rows, columns) if self.full_matrices else (min(rows, columns),) * 2
        return (
            TensorSpec(dtype, (*batch, rows, left)),
            Svdvals().infer(x),
            TensorSpec(dtype, (*batch, right, columns)),
        )


class Eigenproblem(_EachMatrix):
    symmetric: ClassVar[bool]
    inputs = (_SQUARE,)

    def _dtypes(self, given: DType) -> tuple[DType, DType]:
        """Of the values and of the vectors."""
        if self.symmetric:
            return real_result(given), float_result(given)
        return complex_dtype(given), complex_dtype(given)

    def infer(self, x: TensorSpec) -> tuple[TensorSpec, ...]:
        square_side(self.name, x)
        specs = map(TensorSpec, self._dtypes(x.dtype), (x.shape[:-1], x.shape))
        return tuple(specs)[: len(self.outputs)]


class Eigh(Eigenproblem):
    """Find the eigenvalues and eigenvectors of symmetric or Hermitian matrices.

    The values come smallest first, and the vectors are orthonormal columns with signs as in `svd`.
    Both triangles are read: asymmetry that rounding explains is averaged away, and more is refused.
    """

    name = "eigh"
    outputs = ("eigenvalues", "eigenvectors")
    errors = (*ERRORS, "NOT_SYMMETRIC")
    symmetric = True


class Eigvalsh(Eigenproblem):
    """Find the eigenvalues of symmetric or Hermitian matrices, as `eigh` does."""

    name = "eigvalsh"
    errors = Eigh.errors
    symmetric = True


class Eig(Eigenproblem):
    """Find the eigenvalues and eigenvectors of any square matrices.

    Both are always complex. The values come in no set order, and the vectors are columns of length
    1 with signs as in `svd`.
    """

    name = "eig"
    outputs = Eigh.outputs
    symmetric = False


class Eigvals(Eigenproblem):
    """Find the eigenvalues of any square matrices, as complex numbers in no set order."""

    name = "eigvals"
    symmetric = False
