"""`top_k` of a stream: the best of each block, and then the best of those."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.copy.gathering import take_along_axis
from tensorwire.cpu.kernels.ordering import selecting
from tensorwire.cpu.kernels.streams import Course, Stream


class StreamedTopK:
    """Equal candidates stay in the order of their positions, so ties fall as in the whole."""

    def __init__(self, largest: bool, k: int, course: Course) -> None:
        self._largest, self._k, self._course = largest, k, course
        self._piece = course.thickness * course.inner
        whole_pieces, rest = divmod(course.terms, self._piece)
        self._candidates = whole_pieces * k + min(k, rest)
        self.kept_bytes = sum(spec.nbytes for spec in self._specs(self._candidates))

    def _specs(self, length: int) -> tuple[TensorSpec, TensorSpec]:
        """Of values and of their positions."""
        shape = self._course.before, length, self._course.after
        return TensorSpec(self._course.dtype, shape), TensorSpec(INT64, shape)

    def _selector(self, length: int) -> Kernel:
        x, _ = self._specs(length)
        return selecting.choose_kernel(self._largest, 1, self._specs(self._k), x)

    def kernel(self) -> Kernel:
        each, last = self._selector(self._piece), self._selector(self._candidates)
        best = self._specs(self._k)
        # The last piece is copied out of its block.
        held = sum(spec.nbytes for spec in (self._specs(self._piece)[0], *best))
        pieces = -(-self._course.terms // self._piece)
        return Kernel(
            lambda job, *arrays: self._fill(each, job, *arrays),
            scratch_bytes=self.kept_bytes + last.scratch_bytes,
            task_bytes=max(held + each.scratch_bytes + each.task_bytes, last.task_bytes),
            tasks=pieces,
            work=pieces * each.work,
        )

    def _fill(self, select: Kernel, job: Job, values: Array, indices: Array, x: Stream) -> None:
        candidates, places = (
            job.empty(shape, dtype) for dtype, shape in self._specs(self._candidates)
        )

        def task(start: int, stop: int) -> None:
            count, first = min(self._k, stop - start), start // self._piece * self._k
            best, found = (np.empty(shape, dtype) for dtype, shape in self._specs(count))
            select.fill(job, best, found, np.ascontiguousarray(self._course.terms_from(x, start)))
            candidates[:, first : first + count] = best
            places[:, first : first + count] = found + start

        job.split_range(self._course.terms, self._piece, task)
        values, indices = (
            each.reshape(self._specs(self._k)[0].shape) for each in (values, indices)
        )
        select.fill(job, values, indices, candidates)
        take_along_axis(1, job, indices, places, indices)
