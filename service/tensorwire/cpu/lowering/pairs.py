"""Lowers two products that read one matrix."""

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.linalg.products import pairs
from tensorwire.cpu.lowering.table import lower, lowers
from tensorwire.errors import TensorwireError
from tensorwire.ir.nested import ProductPair
from tensorwire.ir.op import View


@lowers(ProductPair)
def _pair(op: ProductPair, matrix: TensorSpec, *_: TensorSpec) -> Kernel:
    body = op.body
    kernels = {s: lower(s.op, s.specs) for s in body.steps if not isinstance(s.op, View)}

    def fill_apart(job: Job, *given: Array) -> None:
        """A product by itself takes any layout, and mends or reports what overflows."""
        arrays = dict(zip((*body.outputs, *body.inputs), given, strict=True))
        for step in body.steps:
            (result,), arguments = step.results, [arrays[node] for node in step.arguments]
            if isinstance(step.op, View):
                arrays[result] = step.op.view(arguments[0], result.spec.shape)
                continue
            try:
                kernels[step].fill(job, arrays[result], *arguments)
            except TensorwireError as error:
                raise step.origin.blame(error) from None

    def fill(job: Job, by_rows: Array, by_columns: Array, m: Array, x: Array, *y: Array) -> None:
        if not pairs.fill(job, by_rows, by_columns, m, x, *(y or [by_rows])):
            fill_apart(job, by_rows, by_columns, m, x, *y)

    return Kernel(
        fill,
        scratch_bytes=pairs.scratch_bytes(matrix) + max(k.scratch_bytes for k in kernels.values()),
        task_bytes=max(each.task_bytes for each in kernels.values()),
        tasks=max(each.tasks for each in kernels.values()),
        work=sum(each.work for each in kernels.values()),
    )
