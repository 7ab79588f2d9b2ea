"""A reduction of a stream, with the bits that it would have on the whole tensor.

A long reduction already folds each chunk of its terms alone, and then combines the chunks. Here the
sweeps that fold the chunks run on a piece of the terms at a time, and the others run as usual. So a
formula with two rounds of folds, such as a variance, reads the stream twice.
"""

import functools
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import BOOL, INT64, UINT8, DType
from tensorwire.core.job import Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.cpu.chains import library
from tensorwire.cpu.chains.chain import FOLDS, ChainInput, Folded, Memory, Recorder, Term
from tensorwire.cpu.chains.launch import Launch
from tensorwire.cpu.chains.schedule import Schedule
from tensorwire.cpu.chains.sweeps import FIRST_ARRAY, Cutter, Sweep, dense_strides
from tensorwire.cpu.codegen.fold_loops import CHUNK_TERMS
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.kernels.streams import Course, Stream
from tensorwire.cpu.parallel.errands import Errands
from tensorwire.ir.op import Kernel

# The numbered arrays. After these comes one for each result of the chunks of a piece.
_RESULT, _MARKS, _TERMS, _FIRST_OF_CHUNKS = range(FIRST_ARRAY, FIRST_ARRAY + 4)


def _launch(sweep: Sweep) -> Launch:
    return Launch(Schedule(sweep, False), sweep.by_chunks, library.address_of)


def _run(launch: Launch, job: Job, arrays: Sequence[Array]) -> None:
    Errands([launch.errand], launch.scratch_bytes).run(job, np.array([0, *map(id, arrays)], INT64))


def _is_position(term: Term) -> bool:
    return isinstance(term, Folded) and FOLDS[term.fold].locates and term.part == 1


class _Round:
    """A sweep that folds the chunks of the stream."""

    def __init__(self, sweep: Sweep, course: Course, piece: int) -> None:
        self._course, self._piece = course, piece
        self._written = [memory for _, memory in sweep.writes]
        self._positions = [
            memory for term, memory in sweep.writes if _is_position(sweep.terms[term])
        ]
        writes = [
            (term, memory._replace(array=_FIRST_OF_CHUNKS + number, offset=0))
            for number, (term, memory) in enumerate(sweep.writes)
        ]
        self.launches = {
            terms: _launch(
                sweep._replace(writes=writes, shape=(course.before, terms, course.after))
            )
            for terms in {piece, course.terms % piece} - {0}
        }

    def run(self, job: Job, arrays: Sequence[Array], stream: Stream) -> None:
        carried = arrays[0]

        def task(start: int, stop: int) -> None:
            terms = self._course.terms_from(stream, start)
            first, end = start // CHUNK_TERMS, -(-stop // CHUNK_TERMS)
            chunks = [_chunks(carried, each, first, end) for each in self._written]
            _run(self.launches[stop - start], job, [*arrays, terms, *chunks])
            for memory in self._positions:
                _chunks(carried, memory, first, end).view(INT64)[...] += start

        job.split_range(self._course.terms, self._piece, task)


def _chunks(carried: Array, memory: Memory, first: int, end: int) -> Array:
    return carried[memory.offset :][first * memory.chunk_stride : end * memory.chunk_stride]


class StreamedChain:
    """`result` is one reduction's formula. A piece is whole chunks, and one block holds it."""

    def __init__(
        self, recorder: Recorder, result: Elements, dtype: DType, course: Course, piece: int
    ) -> None:
        self._course = course
        # All that a reduction refuses is a result that does not fit.
        marks = [Elements(recorder, BOOL, check.term) for check in recorder.checks]
        self._has_marks = bool(marks)
        results = course.before, 1, course.after
        writes = [(result.handle, Memory(_RESULT, dense_strides(results, dtype.itemsize)))]
        if marks:
            lost = functools.reduce(operator.or_, marks)
            writes.append((lost.handle, Memory(_MARKS, dense_strides(results, 1))))
        block = course.before, course.thickness * course.inner, course.after
        source = Memory(_TERMS, dense_strides(block, course.dtype.itemsize))
        terms = [
            ChainInput(t.dtype, source) if isinstance(t, ChainInput) else t for t in recorder.terms
        ]
        cutter = Cutter()
        whole = Sweep(terms, writes, (), (course.before, course.terms, course.after), (1,))
        self._stages = [
            _Round(sweep, course, piece) if _reads(sweep, source) else _launch(sweep)
            for sweep in cutter.cut(whole)
        ]
        self._carried_bytes = cutter.carried_bytes

    def _launches(self) -> Iterator[Launch]:
        for stage in self._stages:
            yield from stage.launches.values() if isinstance(stage, _Round) else [stage]

    def kernel(self) -> Kernel:
        course = self._course
        return Kernel(
            self._fill,
            scratch_bytes=self._carried_bytes + course.before * course.after,
            task_bytes=max(launch.scratch_bytes for launch in self._launches()),
            work=course.before * course.terms * course.after,
        )

    def _fill(self, job: Job, out: Array, stream: Stream) -> None:
        carried, marks = job.empty((self._carried_bytes,), UINT8), job.empty(out.shape, BOOL)
        arrays = carried, out, marks
        for stage in self._stages:
            if isinstance(stage, _Round):
                stage.run(job, arrays, stream)
            else:
                _run(stage, job, arrays)
        if self._has_marks:
            refuse_overflow(first_true(marks), out)


def _reads(sweep: Sweep, source: Memory) -> bool:
    terms = [sweep.terms[position] for position in sweep.needed()]
    return any(isinstance(term, ChainInput) and term.source == source for term in terms)
