import functools
import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, FLOAT32, FLOAT64, NUMBERS, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec, unravel
from tensorwire.errors import TensorwireError
from tensorwire.graph.op import Input, Kernel, Primitive
from tensorwire.kernels.linalg import inverse
from tensorwire.ops.rules import (
    example_tensor,
    float_result,
    shape_mismatch,
)

OnSingular = Annotated[
    Literal["error", "nan"],
    Field(description="`nan`: a singular, non-finite or overflowing member comes back all NaN."),
]


def square_side(op: str, x: TensorSpec, field: str = "x") -> int:
    if len(x.shape) < 2 or x.shape[-1] != x.shape[-2]:
        detail = f"{op} needs square matrices, [..., n, n], but {field} has shape {list(x.shape)}."
        raise shape_mismatch(detail, f"/{field}", got=list(x.shape))
    return x.shape[-1]


def working_dtype(dtype: DType) -> DType:
    """The precision in which a matrix is inverted and judged."""
    return FLOAT64 if float_result(dtype) == FLOAT64 else FLOAT32


def matrices_per_task(n: int) -> int:
    """About half a millisecond of work, in whole groups of lanes."""
    count = max(1, (1 << 23) // (n**3 + 32 * n * n + 64))
    return count - count % 16 if count > 16 else count


def fault_error(
    fault: int, position: int, batch: Shape, dtype: DType, field: str = "x"
) -> TensorwireError:
    index = unravel(position, batch)
    matrix, name = f"{field}{index or ''}", DTYPE_NAMES[dtype]
    wider = "" if dtype == FLOAT64 else "Send it as float64, which may be enough, or "
    advice = f"{wider or 'Correct it, or '}set on_singular to 'nan' to get NaN in its place."
    if fault == inverse.SINGULAR:
        precision = DTYPE_NAMES[working_dtype(dtype)]
        code, detail = "SINGULAR_MATRIX", f"{matrix} is singular to {precision} precision. {advice}"
    elif fault == inverse.NON_FINITE:
        code = "NON_FINITE_INPUT"
        detail = f"{matrix} holds NaN or infinity. Remove them, or set on_singular to 'nan'."
    else:
        code, detail = (
            "NUMERIC_OVERFLOW",
            f"The result for {matrix} is too large for {name}. {advice}",
        )
    return TensorwireError(code, detail, f"/{field}", {"index": index})


def _invert_as_given(job: Job, matrices: Array, out: Array) -> Array | None:
    if out.itemsize > 2:
        return inverse.invert(job, matrices.astype(out.dtype, copy=False), out)
    wide = np.empty(out.shape, FLOAT32)
    faults = inverse.invert(job, matrices.astype(FLOAT32), wide)
    out[...] = wide
    overflows = np.where(np.isinf(out).any(axis=(1, 2)), inverse.OVERFLOW, 0)
    all_faults = overflows if faults is None else np.where(faults, faults, overflows)
    return all_faults if all_faults.any() else None


class Inverse(Primitive):
    """Invert a matrix, or each matrix of a batch.

    Floats keep their dtype, and integers give `float64`. Half types are computed and judged as
    `float32`, then rounded once.

    A matrix is singular when it is so to working precision, however its rows and columns are
    scaled: the spectral radius of |A⁻¹||A| times the dtype's epsilon reaches 1. The error gives
    the first such position in the batch as `context.index`.

    The answer is checked too. With rows and columns scaled to like size, its error relative to its
    largest entry is a modest multiple of the condition number times epsilon, and in `float32`
    never above 1e-3. Where the fast method cannot promise that, the matrix is redone in `float64`
    or by a stabler method.
    """

    name = "inverse"
    inputs = (Input("x", "Matrices, of shape `[..., n, n]`.", NUMBERS),)
    example = {"x": example_tensor("float32", [2, 2], [4, 2, 2, 2])}
    errors = ("SHAPE_MISMATCH", "SINGULAR_MATRIX", "NON_FINITE_INPUT", "NUMERIC_OVERFLOW")

    on_singular: OnSingular = "error"

    def infer(self, x: TensorSpec) -> TensorSpec:
        square_side("inverse", x)
        return TensorSpec(float_result(x.dtype), x.shape)

    def lower(self, x: TensorSpec) -> Kernel:
        n = x.shape[-1]
        count, step = math.prod(x.shape[:-2]), matrices_per_task(n)
        dtype, at_once = float_result(x.dtype), min(count, step)
        converted = 0 if x.dtype in (FLOAT32, FLOAT64) else 9 * at_once * n * n
        return Kernel(
            functools.partial(self._fill, step),
            task_bytes=converted + inverse.scratch_bytes(at_once, n) if n else 0,
            tasks=-(-count // step),
            work=count * (n**3 + 128 * n * n) * (2 if dtype == FLOAT64 else 1),
        )

    def _fill(self, step: int, job: Job, out: Array, x: Array) -> None:
        n = x.shape[-1]
        matrices, inverses = x.reshape(-1, n, n), out.reshape(-1, n, n)

        def task(start: int, stop: int) -> None:
            faults = _invert_as_given(job, matrices[start:stop], inverses[start:stop])
            if faults is None:
                return
            if self.on_singular == "error":
                first = int(np.argmax(faults != 0))
                raise fault_error(faults[first], start + first, x.shape[:-2], out.dtype)
            inverses[start:stop][faults != 0] = np.nan

        job.split_range(len(matrices), step, task)
