"""What the decompositions share: their costs, and guards on what goes into and out of LAPACK."""

from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import (
    DTYPE_NAMES,
    FLOAT32,
    FLOAT64,
    DType,
    is_complex,
    is_float,
)
from tensorwire.core.overflow import overflow_advice
from tensorwire.cpu.kernels.exponents import times_power_of_two
from tensorwire.cpu.kernels.library_calls import PROCESS_BYTES
from tensorwire.cpu.kernels.linalg.batches import MatrixError, non_finite_error

# Entries whose sizes are this close count as equally large when a vector's sign is chosen.
SIGN_TIE = 1e-4
# A call to LAPACK of more work than this, some 40 ms, is made in a helper process.
LONG_CALL = 2e9


class CallCost(NamedTuple):
    """Of one call to LAPACK for one matrix, which threads cannot share."""

    work: float
    argument_bytes: int
    result_bytes: int
    # For the copy that it overwrites, and its work space.
    scratch_bytes: int

    @property
    def is_long(self) -> bool:
        return self.work > LONG_CALL

    @property
    def least_work(self) -> float:
        """A long call's time depends on the data: a triangular matrix takes a hundredth of it.

        So no request is refused for such a call's estimate. It runs until the deadline.
        """
        return min(self.work, LONG_CALL)

    @property
    def process_bytes(self) -> int:
        """What making it in a helper process adds."""
        return self.is_long * (self.argument_bytes + self.result_bytes + PROCESS_BYTES)


def working_dtype(dtype: DType) -> DType:
    if is_float(dtype) and dtype.itemsize <= 4:
        return FLOAT32
    return dtype if is_complex(dtype) else FLOAT64


def slowness(dtype: DType) -> int:
    """The time of a multiply-add, against one in float32."""
    return dtype.itemsize // (2 if is_complex(dtype) else 4)


def adjoint(matrices: Array) -> Array:
    return matrices.conj().mT if is_complex(matrices.dtype) else matrices.mT


def refuse_non_finite(stack: Array, field: str | None = None) -> None:
    if (bad := first_true(~np.isfinite(stack))) is not None:
        raise non_finite_error(bad // stack[0].size, field)


def largest_entries(
    values: Array, axes: tuple[int, ...] = (1, 2), field: str | None = None
) -> Array:
    """The largest real or imaginary part in size, along `axes` of a stack that must be finite."""
    parts = (values.real, values.imag) if is_complex(values.dtype) else (values,)
    ends = [end for part in parts for end in (part.max, part.min)]
    largest = np.abs([end(axes, keepdims=True, initial=0) for end in ends]).max(axis=0)
    refuse_non_finite(largest, field)
    return np.asarray(largest)


def in_safe_range(matrices: Array, dtype: DType) -> tuple[Array, Array]:
    """A finite stack in `dtype`, in which no norm overflows and no large entry is subnormal.

    Also returns the powers of two, `[count, 1, 1]`, that bring each matrix back to its size.
    """
    matrices, widest = matrices.astype(dtype, copy=False), np.finfo(dtype).maxexp
    exponents = np.frexp(largest_entries(matrices))[1]
    powers = exponents - exponents.clip(-widest // 2, widest - 24)
    return times_power_of_two(matrices, -powers) if powers.any() else matrices, powers


def deliver(out: Array, values: Array, what: str) -> None:
    """Round into a result that might not fit."""
    assign(out, values)
    refuse_overflowed(out, what)


def refuse_overflowed(out: Array, what: str) -> None:
    if (bad := first_true(~np.isfinite(out))) is not None:
        problem = (
            f"has {what} that does not fit {DTYPE_NAMES[out.dtype]}; {overflow_advice(out.dtype)}"
        )
        raise MatrixError(bad // out[0].size, "NUMERIC_OVERFLOW", problem)


def fix_signs(vectors: Array, partners: Array | None = None) -> None:
    """Make the first of each column's largest entries real and positive, in place.

    The rows of `partners` get the opposite phase, which keeps the product of the two.
    """
    if not vectors.size:
        return
    sizes = np.abs(vectors)
    leading = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - SIGN_TIE)).argmax(1, keepdims=True)
    leading_sizes = np.take_along_axis(sizes, leading, 1)
    phases = np.take_along_axis(vectors, leading, 1) / leading_sizes
    vectors *= phases.conj()
    np.put_along_axis(vectors, leading, leading_sizes, 1)
    if partners is not None:
        shared = min(vectors.shape[2], partners.shape[1])
        partners[:, :shared] *= phases.mT[:, :shared]
