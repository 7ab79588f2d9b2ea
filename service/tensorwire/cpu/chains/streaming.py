"""A reduction of a stream, with the bits that it would have on the whole tensor.

A long reduction already folds each chunk of its terms alone, and then combines the chunks. Here the
phases that fold the chunks run on a piece of the terms at a time, and the others run as usual. So a
formula with two rounds of folds, such as a variance, reads the stream twice.
"""

import functools
import operator

from tensorwire.core.arrays import Array, phantom
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import BOOL, DType
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.cpu.chains.builder import carried_bytes, task_bytes
from tensorwire.cpu.chains.chain import FOLDS, Folded, Instruction, Recorder
from tensorwire.cpu.chains.phases import Arrays, Phase, Write
from tensorwire.cpu.chains.runner import Runner, runner_for
from tensorwire.cpu.codegen.folding import CHUNK_TERMS
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.kernels.streams import Course, Stream

_TERMS, _RESULT, _MARKS = range(3)


def _is_position(made: Instruction) -> bool:
    return isinstance(made, Folded) and FOLDS[made.fold].locates and made.part == 1


class StreamedChain:
    """`result` is one reduction's formula. A piece is whole chunks, and one block holds it."""

    def __init__(
        self, recorder: Recorder, result: Elements, dtype: DType, course: Course, piece: int
    ) -> None:
        self._course, self._piece = course, piece
        # All that a reduction refuses is a result that does not fit.
        marks = [Elements(recorder, BOOL, check.value) for check in recorder.checks]
        self._has_marks = bool(marks)
        writes = [Write(result.handle, _RESULT)]
        if marks:
            writes.append(Write(functools.reduce(operator.or_, marks).handle, _MARKS))
        maps = (0, 1, 2), (0, 2), (0, 2)
        whole = Phase(recorder.instructions, tuple(writes), (), maps, kept=(0, 2), reduced=(1,))
        self._runner = runner_for(whole)

    def kernel(self) -> Kernel:
        course, whole = self._course, self._runner.phase
        results = course.before * course.after
        return Kernel(
            self._fill,
            scratch_bytes=carried_bytes(whole, results, course.terms) + results,
            task_bytes=task_bytes(whole, results * self._piece),
            work=results * course.terms,
        )

    def _fill(self, job: Job, out: Array, stream: Stream) -> None:
        course = self._course
        # Only the phases that fold chunks read the terms, and they get a piece in place of this.
        terms = phantom(course.dtype, (course.before, course.terms, course.after))
        marks = job.empty((course.before, course.after), BOOL)
        whole = terms, out.reshape(marks.shape), marks
        lengths = course.before, course.after, course.terms
        for runner, arrays in self._runner.split.calls(whole, lengths, job.empty):
            if runner.phase.chunk_axis is None:
                runner.run(job, arrays)
            else:
                self._fold_pieces(job, runner, arrays, stream)
        if self._has_marks:
            refuse_overflow(first_true(marks), out)

    def _fold_pieces(self, job: Job, runner: Runner, arrays: Arrays, stream: Stream) -> None:
        def task(start: int, stop: int) -> None:
            own = list(arrays)
            own[_TERMS] = self._course.terms_from(stream, start)[:, : stop - start]
            for _, array in runner.phase.writes:
                own[array] = arrays[array][start // CHUNK_TERMS : -(-stop // CHUNK_TERMS)]
            runner.run(job, tuple(own))
            for value, array in runner.phase.writes:
                if _is_position(runner.phase.instructions[value]):
                    own[array] += start

        job.split_range(self._course.terms, self._piece, task)
