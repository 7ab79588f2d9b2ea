"""The ways in which a step is carried out. Each takes the job and its arguments last."""

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.lowering import Kernel
from tensorwire.ir.op import View


def look(op: View, spec: TensorSpec, _job: Job, x: Array) -> list[Array]:
    return [op.view(x, spec.shape)]


def copy_view(op: View, spec: TensorSpec, job: Job, x: Array) -> list[Array]:
    out = job.empty(spec.shape, spec.dtype)
    if out.size:
        job.copy(out, op.view(x, spec.shape))
    return [out]


def compute(kernel: Kernel, specs: list[TensorSpec], job: Job, *inputs: Array) -> list[Array]:
    results = [job.empty(shape, dtype) for dtype, shape in specs]
    kernel.fill(job, *results, *inputs)
    return results


def compute_one(kernel: Kernel, spec: TensorSpec, job: Job, *inputs: Array) -> list[Array]:
    """As `compute`, and quicker."""
    out = job.empty(spec.shape, spec.dtype)
    kernel.fill(job, out, *inputs)
    return [out]


def check_only(kernel: Kernel, specs: list[TensorSpec], job: Job, *inputs: Array) -> list[Array]:
    if kernel.check_if_empty:
        kernel.check_if_empty(job, *inputs)
    return [job.empty(shape, dtype) for dtype, shape in specs]


def overwrite(kernel: Kernel, job: Job, target: Array, *inputs: Array) -> list[Array]:
    kernel.fill(job, target, *inputs)
    return [target]


def overwrite_copy(kernel: Kernel, job: Job, original: Array, *inputs: Array) -> list[Array]:
    target = job.empty(original.shape, original.dtype)
    job.copy(target, original)
    return overwrite(kernel, job, target, *inputs)


def do_nothing(*_: object) -> None:
    pass
