"""Runs a function on a batch of matrices: cuts it into tasks, plans their memory, and names the
matrix in an error. Every op on matrices but the products goes through here.

No result may depend on where the batch is cut.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, unravel
from tensorwire.cpu.kernels.linalg.products.blocks import even_step
from tensorwire.cpu.parallel.spans import ALONE
from tensorwire.errors import TensorwireError, operand

# A task of several matrices stays under these, so that it ends soon and its arrays stay in cache.
_MOST_TASK_WORK = 1 << 26
_MOST_TASK_BYTES = 4 << 20
# Threads finish together if there are this many tasks, but a smaller task would be mostly Python.
_ENOUGH_TASKS = 8
_LEAST_TASK_WORK = 1 << 24
# The least work on one matrix that is worth another thread.
_SHARED_WORK = 1 << 20
_LAPACK_WORKSPACE_BYTES = 1 << 18


class Cost(NamedTuple):
    """Of one matrix. Work is counted in float32 multiply-adds at full speed."""

    nbytes: int
    work: float
    # What each thread takes while several share this matrix.
    thread_bytes: int = 0
    # What a task takes besides, however many matrices it has.
    fixed_bytes: int = _LAPACK_WORKSPACE_BYTES
    # How many matrices the method takes at once, one to a SIMD lane.
    lanes: int = 1
    # Whether the method has the threads share a task's matrices, from native code.
    is_shared: bool = False


class BatchCost(NamedTuple):
    """The fields of a `Kernel` that have the same names."""

    scratch_bytes: int
    task_bytes: int
    tasks: int
    work: float


class MatrixError(Exception):
    """The matrix at `member` of a task's stack has no answer. `problem` goes on from its name."""

    def __init__(self, member: int, code: str, problem: str, field: str | None = None) -> None:
        self.member, self.code, self.problem, self.field = member, code, problem, field

    def in_batch(self, start: int, batch: Shape, field: str) -> TensorwireError:
        """For a stack that began at `start`. `field` is the input to name, if this names none."""
        index, name = unravel(start + self.member, batch), self.field or field
        detail = f"{operand(name)}{index or ''} {self.problem}."
        return TensorwireError(self.code, detail, f"/{name}", {"index": index})


def non_finite_error(member: int, field: str | None = None) -> MatrixError:
    return MatrixError(member, "NON_FINITE_INPUT", "holds NaN or infinity; remove them", field)


def _matrices_per_task(count: int, cost: Cost) -> int:
    if count <= cost.lanes:
        return max(1, count)
    least_tasks = max(1, min(_ENOUGH_TASKS, int(count * cost.work) // _LEAST_TASK_WORK))
    most = min(
        math.ceil(count / least_tasks),
        int(_MOST_TASK_WORK // (cost.work + 1)),
        _MOST_TASK_BYTES // (cost.nbytes + 1),
    )
    return even_step(count, most, multiple=cost.lanes)


def batch_cost(count: int, cost: Cost) -> BatchCost:
    """What `run_batch` takes for `count` matrices."""
    step = _matrices_per_task(count, cost)
    tasks, work = math.ceil(count / step), count * cost.work
    stack_bytes = step * cost.nbytes + cost.fixed_bytes
    if not cost.thread_bytes:
        return BatchCost(0, stack_bytes, tasks, work)
    shares = tasks * math.ceil(cost.work / _SHARED_WORK)
    if tasks == 1:
        return BatchCost(stack_bytes, cost.thread_bytes, shares, work)
    return BatchCost(0, stack_bytes + cost.thread_bytes, shares, work)


def run_batch(
    job: Job, cost: Cost, task: Callable[..., None], batch: Shape, field: str, *arrays: Array
) -> None:
    """Run `task(job, *stacks)` on parts of `arrays`, whose first axes are `batch`.

    Each stack has one axis in place of those. `field` is the input that a `MatrixError` names.
    """
    count, rank = math.prod(batch), len(batch)

    def stack_of(array: Array, start: int, stop: int) -> Array:
        if rank < 2:
            return array[start:stop] if rank else array[None]
        if array.flags.c_contiguous:
            return array.reshape(count, *array.shape[rank:])[start:stop]
        # Reshaping a broadcast input would copy all of it.
        return array[np.unravel_index(np.arange(start, stop), batch)]

    def run(start: int, stop: int) -> None:
        try:
            task(job, *[stack_of(array, start, stop) for array in arrays])
        except MatrixError as error:
            raise error.in_batch(start, batch, field) from None

    # Handing out Python's tasks would take longer than a brief batch does.
    is_brief = cost.is_shared and count * cost.work <= _MOST_TASK_WORK
    (ALONE if is_brief else job).split_range(count, _matrices_per_task(count, cost), run)
