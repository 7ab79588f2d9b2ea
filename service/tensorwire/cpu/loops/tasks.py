"""Shares a large step of native code among the pool's threads.

The step is a function of its own, which does a range of the step's rows. It finds its operands in
a frame on its caller's stack. No result depends on how the rows are cut.
"""

import ctypes
from collections.abc import Sequence

import numpy as np

from tensorwire.core.dtypes import INT64
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import smaller
from tensorwire.cpu.loops.code import Held, LoopCode, Strided
from tensorwire.cpu.loops.layout import WORD, word_count
from tensorwire.cpu.parallel.loop import ParallelLoop

TASK = "task"
# In additions. Less work than this does not repay a call of Python.
WORTH_SHARING = 1 << 17
# What Python answers when it is asked to share a step.
DONE, DECLINED = 1, 2
# A frame's words. The first is the function's address.
_FUNCTION, _ROWS, _ROWS_A_TASK, _TASK_WORK, _OPERANDS = range(5)
# Each thread gets as many tasks as the others, which have at least this much work if they can.
TASK_WORK = 1 << 16
# Where there are many rows, a task has a multiple of so many, which fills vectors and cache lines.
ROW_GROUP = 64
NO_FRAME = np.zeros(1, INT64)
_Header = ctypes.c_int64 * _OPERANDS


def _spec_of(value: Held) -> TensorSpec:
    return TensorSpec(value.dtype, (1,) * len(value.shape) if isinstance(value, Strided) else ())


class RowsCode(LoopCode):
    """A function that does a step's rows from `first` to `stop`."""

    first: Elements
    stop: Elements

    def own_rows(self, array: Strided) -> Strided:
        shape = self.stop - self.first, *array.shape[1:]
        return array._replace(start=array.at(self.first).start, shape=shape)


class Task(RowsCode):
    """The function that a `ParallelLoop` calls. It returns 1 if it declines."""

    def __init__(self, specs: Sequence[TensorSpec]) -> None:
        super().__init__(TASK, "ptr %unused, i64 %task, ptr %frame, ptr %scratch, i64 %is_first", 1)
        self.operands = self.read_values(self.word_at("%frame", _OPERANDS), specs)
        rows_a_task = self.field("%frame", _ROWS_A_TASK)
        self.first = self.integer("%task") * rows_a_task
        self.stop = smaller(self.first + rows_a_task, self.field("%frame", _ROWS))

    @classmethod
    def taking(cls, operands: Sequence[Held]) -> "Task":
        return cls([*map(_spec_of, operands)])


def write_frame(
    code: LoopCode,
    function: Elements,
    rows: Elements,
    task_work: Elements,
    operands: Sequence[Held],
) -> Elements:
    """Returns its address. As it is written, the first task has all the rows."""
    words = _OPERANDS + sum(word_count(_spec_of(each)) for each in operands)
    frame = code.on_stack(words * WORD)
    code.write_values(frame, [function, rows, rows, task_work, *operands])
    return code.pointer(frame)


def share(job: Job, frame: int, work: int) -> int:
    header = _Header.from_address(frame)
    rows = header[_ROWS]
    count = job.threads * max(1, work // (job.threads * header[_TASK_WORK]))
    rows_a_task = -(-rows // count)
    if rows_a_task > ROW_GROUP:
        rows_a_task += -rows_a_task % ROW_GROUP
    header[_ROWS_A_TASK] = rows_a_task
    loop = ParallelLoop(header[_FUNCTION], frame, -(-rows // rows_a_task), work)
    return DECLINED if loop.run(job, NO_FRAME) else DONE
