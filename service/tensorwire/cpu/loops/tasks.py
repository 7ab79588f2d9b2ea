"""Shares a large step of native code among the pool's threads.

The step is a function of its own, which does a range of the step's rows. It finds its operands in
a frame on its caller's stack. No result depends on how the rows are cut.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from tensorwire.core.addresses import start_address
from tensorwire.core.dtypes import INT64
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.vectors import smaller
from tensorwire.cpu.loops.code import Held, LoopCode, Strided
from tensorwire.cpu.loops.layout import SHARE, WORD, word_count
from tensorwire.cpu.numba.compiler import c_function, helper, kernel
from tensorwire.cpu.parallel import team
from tensorwire.cpu.parallel.loop import SLICE_WORK, ParallelLoop
from tensorwire.cpu.parallel.primitives import load_atomically
from tensorwire.cpu.parallel.records import reader_of, record, words_at

TASK = "task"
# In additions. Less work than this does not repay the threads.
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
# `share` is `_share_natively`, whose address no file can hold. With no `seats`, nothing is lent.
# `work` is what has been shared since Python last looked at the deadline.
_LOAN = record("share team seats work")
_Loan: Any = np.ctypeslib.as_ctypes_type(_LOAN)
_loan_at = reader_of(_LOAN)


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


@helper
def _cut(frame: int, threads: int, work: int) -> int:
    """Sets how many rows a task has. Returns the number of tasks."""
    header = words_at(frame)
    rows = header[_ROWS]
    count = threads * max(1, work // (threads * header[_TASK_WORK]))
    rows_a_task = -(-rows // count)
    if rows_a_task > ROW_GROUP:
        rows_a_task += -rows_a_task % ROW_GROUP
    header[_ROWS_A_TASK] = rows_a_task
    return int(-(-rows // rows_a_task))


@kernel((types.int64,) * 3)
def _cut_for_python(frame: int, threads: int, work: int) -> int:
    return _cut(frame, threads, work)


@c_function
def _share_natively(address: int, frame: int, work: int) -> int:
    """Gives 0 if it needs Python: for the team, to wake a worker, or to look at the deadline."""
    loan = _loan_at(address, 0)
    words, seats = words_at(loan.team), loan.seats
    loan.work += work
    if not seats or loan.work > SLICE_WORK:
        return 0
    if seats > 1 and load_atomically(words + team.SPINNING) < seats - 1:
        return 0
    tasks, function = _cut(frame, seats, work), words_at(frame)[_FUNCTION]
    is_declined = team.share(words, min(seats, tasks), function, frame, 0, tasks, 0, 0)
    return DECLINED if is_declined else DONE


def share(code: LoopCode, frame: Elements, work: Elements) -> Elements:
    """Gives `DONE` or `DECLINED`. The function has `%loan`, the address of a `TeamLoan`."""
    given = code.pointer("%loan"), frame, work
    answer = code.integer(code.call(code.pointer(code.word("%loan", 0, "ptr")), "i64", *given))
    return code.when(
        answer.equals(0), lambda: [code.ask(SHARE, frame.convert(INT64), work)], [answer]
    )[0]


class TeamLoan:
    """For one run. Native code keeps the team from a shared step until it next calls Python.

    It does that every few milliseconds at least, and shares the steps in between by itself.
    """

    def __init__(self, job: Job) -> None:
        self._job, self._state = job, _Loan(share=_share_natively.address)
        self.address = ctypes.addressof(self._state)

    def share(self, frame: int, work: int) -> int:
        job, function = self._job, ctypes.c_int64.from_address(frame + _FUNCTION * WORD).value
        loop = ParallelLoop(function, frame, _cut_for_python(frame, job.threads, work), work)
        is_declined = loop.run(job, NO_FRAME)
        words, self._state.seats = job.borrow_team()
        self._state.team, self._state.work = start_address(words), 0
        return DECLINED if is_declined else DONE

    def end(self) -> None:
        if seats := self._state.seats:
            self._state.seats = 0
            self._job.return_team(seats)
