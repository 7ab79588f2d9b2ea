"""Why a matrix has no answer, and the errors that say so."""

import enum

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import DTYPE_NAMES, FLOAT64, DType, wide_dtype
from tensorwire.cpu.kernels.linalg.batches import MatrixError
from tensorwire.cpu.kernels.linalg.square.stacks import judging_dtype
from tensorwire.errors import for_ops


class MatrixFault(enum.IntEnum):
    """Kept in int8 arrays, with an element for each matrix."""

    NONE = 0
    SINGULAR = 1
    NON_FINITE = 2
    OVERFLOW = 3
    NOT_SYMMETRIC = 4
    NOT_POSITIVE = 5


def _error(member: int, fault: int, dtype: DType) -> MatrixError:
    precision = judging_dtype(dtype)
    send_as = for_ops("Send it as", "Convert it to")
    wider = f"{send_as} {DTYPE_NAMES[wide_dtype(dtype)]}, which may be enough"
    remedy = "Correct it" if precision == FLOAT64 else wider
    or_nan = for_ops(", or set on_singular to 'nan' to get NaN in its place")
    if fault == MatrixFault.NON_FINITE:
        return MatrixError(
            member, "NON_FINITE_INPUT", f"holds NaN or infinity. Remove them{or_nan}"
        )
    if fault == MatrixFault.SINGULAR:
        code, problem = "SINGULAR_MATRIX", f"is singular to {DTYPE_NAMES[precision]} precision"
    else:
        code, problem = "NUMERIC_OVERFLOW", f"gives a result too large for {DTYPE_NAMES[dtype]}"
    return MatrixError(member, code, f"{problem}. {remedy}{or_nan}")


def report_faults(out: Array, faults: Array, as_nan: bool) -> None:
    """As `on_singular` asks: raise for the first fault, or fill each faulty result with NaN."""
    faulty = faults != MatrixFault.NONE
    if as_nan:
        out[faulty] = complex(np.nan, np.nan) if out.dtype.kind == "c" else np.nan
    elif (first := first_true(faulty)) is not None:
        raise _error(first, faults.flat[first], out.dtype)
