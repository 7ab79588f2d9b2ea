import math

import numpy as np

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import assign, first_true
from tensorwire.core.dtypes import FLOAT64, NUMBERS, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, TensorSpec
from tensorwire.graph.op import Input, Kernel, Primitive, Untyped
from tensorwire.kernels.linalg import inverse, products
from tensorwire.kernels.linalg.products import matmul
from tensorwire.ops.inverse import OnSingular, fault_error, square_side, working_dtype
from tensorwire.ops.rules import (
    broadcast,
    example_tensor,
    float_result,
    shape_mismatch,
)

_MOST_REFINEMENTS = 12
_TASK_ELEMENTS = 1 << 15
_HEADROOM = 2.0**128


def _refined(job: Job, matrices: Array, inverses: Array, targets: Array) -> Array:
    """Multiplying by an inverse leaves a larger residual than solving does, until it is refined."""
    solutions, before = matmul(inverses, targets), np.array(np.inf)
    for _ in range(_MOST_REFINEMENTS):
        job.check()
        residuals = targets - matmul(matrices, solutions)
        sizes = np.abs(residuals).max(axis=(-2, -1))
        if not (sizes < before / 4).any():
            break
        corrections, before = matmul(inverses, residuals), np.minimum(sizes, before)
        np.add(solutions, corrections, out=solutions, where=np.isfinite(corrections))
    return np.asarray(solutions)


def _solved(job: Job, matrices: Array, inverses: Array, targets: Array) -> Array:
    solutions = _refined(job, matrices, inverses, targets)
    # Terms that cancel may overflow although their sum does not.
    if (lost := ~np.isfinite(solutions)).any():
        smaller = _refined(job, matrices, inverses, targets / _HEADROOM)
        np.copyto(solutions, smaller * _HEADROOM, where=lost)
    return solutions


class Solve(Primitive):
    """Solve `a @ x = b` for `x`.

    Batch axes broadcast, and integers give `float64`. Singular matrices are judged as in `inverse`.
    With a batch of matrices, a `b` with one axis fewer than `a` could be vectors or matrices, and
    is refused: give each vector a last axis of length 1.
    """

    name = "solve"
    inputs = (
        Input("a", "Matrices, of shape `[..., n, n]`.", NUMBERS),
        Input("b", "One vector `[n]`, or right-hand sides `[..., n, k]`.", NUMBERS),
    )
    example = {
        "a": example_tensor("float64", [2, 2], [4, 2, 2, 2]),
        "b": example_tensor("float64", [2], [10, 6]),
    }
    errors = (
        "DTYPE_MISMATCH",
        "SHAPE_MISMATCH",
        "SINGULAR_MATRIX",
        "NON_FINITE_INPUT",
        "NUMERIC_OVERFLOW",
    )

    untyped = Untyped.FACTOR

    on_singular: OnSingular = "error"

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        n = square_side("solve", a, "a")
        shapes = f"solve: a has shape {list(a.shape)} and b has {list(b.shape)}"
        if 2 <= len(b.shape) == len(a.shape) - 1:
            detail = (
                f"{shapes}, which could be vectors or matrices. Reshape b to [..., {n}, 1] for "
                "vectors, or give it a leading axis of length 1 for matrices."
            )
            raise shape_mismatch(detail, "/b")
        rows, columns = b.shape[-2:] if len(b.shape) > 1 else (*b.shape, 1, 1)[:2]
        if not b.shape or rows != n:
            raise shape_mismatch(f"{shapes}; b must be [{n}] or [..., {n}, k].", "/b", expected=n)
        batch = broadcast("solve", a.shape[:-2], b.shape[:-2], "batch shapes")
        shape = (*batch, n, columns) if len(b.shape) > 1 else (*batch, n)
        return TensorSpec(float_result(a.dtype), shape)

    def lower(self, a: TensorSpec, b: TensorSpec) -> Kernel:
        n, columns = a.shape[-1], b.shape[-1] if len(b.shape) > 1 else 1
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        matrices, systems = math.prod(a.shape[:-2]), math.prod(batch)
        inverting = inverse.scratch_bytes(min(matrices, inverse.redone_at_once(n)), n) if n else 0
        return Kernel(
            lambda job, out, a, b: self._fill(job, out.reshape(*batch, n, columns), a, b),
            check_if_empty=lambda job, a, _: a.size and self._invert(job, a),
            scratch_bytes=(8 * n * n + 1) * matrices + 4 * systems,
            task_bytes=inverting
            + 64 * min(systems * n * (n + columns), max(_TASK_ELEMENTS, 64 * n)),
            tasks=systems * n * (n + columns) // (_TASK_ELEMENTS // 4) + 1,
            work=2 * matrices * (n**3 + 512 * n * n) + 10 * systems * n * n * columns,
        )

    def _invert(self, job: Job, a: Array) -> tuple[Array, Array]:
        n = a.shape[-1]
        matrices = a.reshape(-1, n, n)
        inverses, faults = job.empty(matrices.shape, FLOAT64), np.empty(len(matrices), np.int8)

        def task(start: int, stop: int) -> None:
            # Through the transpose: that makes A·X, and so each residual, as close as can be.
            given = matrices[start:stop].mT.astype(working_dtype(a.dtype), order="C")
            inverses[start:stop], faults[start:stop] = inverse.invert_wide(job, given)

        job.split_range(len(matrices), inverse.redone_at_once(n), task)
        self._refuse(faults.reshape(a.shape[:-2]), float_result(a.dtype), "a")
        return inverses.reshape(a.shape).mT, faults.reshape(a.shape[:-2])

    def _refuse(self, faults: Array, dtype: DType, field: str) -> None:
        if self.on_singular == "error" and (first := first_true(faults != 0)) is not None:
            raise fault_error(faults.flat[first], first, faults.shape, dtype, field)

    def _fill(self, job: Job, out: Array, a: Array, b: Array) -> None:
        inverses, faults = self._invert(job, a)
        batch: Shape = out.shape[:-2]
        n, columns = out.shape[-2:]
        a, inverses = (np.broadcast_to(stack, (*batch, n, n)) for stack in (a, inverses))
        b = np.broadcast_to(b if b.ndim > 1 else b[:, None], out.shape)
        bad_input, overflows = np.zeros(batch, bool), np.zeros(batch, bool)
        width = min(columns, max(64, _TASK_ELEMENTS // n))
        boxes = products.stack_boxes(batch, _TASK_ELEMENTS // (n * (n + width)), (columns, width))

        def task(index: int) -> None:
            *members, across = boxes[index]
            box = (*members, slice(None), across)
            matrix, target = window(a, members).astype(FLOAT64, copy=False), b[box].astype(FLOAT64)
            assign(out[box], _solved(job, matrix, window(inverses, members), target))
            for marks, values in ((bad_input, target), (overflows, out[box])):
                np.copyto(
                    window(marks, members), True, where=~np.isfinite(values).all(axis=(-2, -1))
                )

        job.split(len(boxes), task)
        self._refuse(
            np.where(bad_input, np.int8(inverse.NON_FINITE), overflows * np.int8(inverse.OVERFLOW)),
            out.dtype,
            "b",
        )
        np.copyto(
            out,
            np.array(np.nan, out.dtype),
            where=(bad_input | overflows | (faults != 0))[..., None, None],
        )
