"""Why a matrix has no answer, and the errors that say so."""

import enum

from tensorwire.core.dtypes import DTYPE_NAMES, FLOAT64, DType, wide_dtype
from tensorwire.core.shapes import Shape, unravel
from tensorwire.cpu.kernels.linalg.square.stacks import judging_dtype
from tensorwire.errors import TensorwireError, for_ops, operand


class MatrixFault(enum.IntEnum):
    """Kept in int8 arrays, with an element for each matrix."""

    NONE = 0
    SINGULAR = 1
    NON_FINITE = 2
    OVERFLOW = 3
    NOT_SYMMETRIC = 4
    NOT_POSITIVE = 5


def matrix_error(
    code: str, problem: str, position: int, batch: Shape, field: str = "x"
) -> TensorwireError:
    """`problem` has `{matrix}` in place of the name of the matrix at `position` in the batch."""
    index = unravel(position, batch)
    detail = problem.format(matrix=f"{operand(field)}{index or ''}")
    return TensorwireError(code, detail, f"/{field}", {"index": index})


def non_finite_error(position: int, batch: Shape) -> TensorwireError:
    problem = "{matrix} holds NaN or infinity; remove them."
    return matrix_error("NON_FINITE_INPUT", problem, position, batch)


def solving_error(
    fault: int, position: int, batch: Shape, dtype: DType, field: str = "x"
) -> TensorwireError:
    """For the ops that have `on_singular`. `dtype` is the result's."""
    precision = judging_dtype(dtype)
    wider = (
        f"{for_ops('Send it as', 'Convert it to')} {DTYPE_NAMES[wide_dtype(dtype)]}, which may be "
        "enough"
    )
    remedy = "Correct it" if precision == FLOAT64 else wider
    or_nan = for_ops(", or set on_singular to 'nan' to get NaN in its place")
    advice = f"{remedy}{or_nan}."
    if fault == MatrixFault.SINGULAR:
        code = "SINGULAR_MATRIX"
        problem = f"{{matrix}} is singular to {DTYPE_NAMES[precision]} precision. {advice}"
    elif fault == MatrixFault.NON_FINITE:
        code = "NON_FINITE_INPUT"
        problem = f"{{matrix}} holds NaN or infinity. Remove them{or_nan}."
    else:
        code = "NUMERIC_OVERFLOW"
        problem = f"The result for {{matrix}} is too large for {DTYPE_NAMES[dtype]}. {advice}"
    return matrix_error(code, problem, position, batch, field)
