"""Builds a shortcut for some dtypes and ranks, or loads it from the disk."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.codegen.cache import CacheEntry
from tensorwire.cpu.codegen.native import compile_functions
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.loops.allocator import allocator
from tensorwire.cpu.loops.code import PARAMETERS, Held, LoopCode, Strided, from_words
from tensorwire.cpu.loops.tasks import (
    DECLINED,
    TASK,
    TASK_WORK,
    WORTH_SHARING,
    Task,
    share,
    write_frame,
)
from tensorwire.cpu.lowering.table import Rules
from tensorwire.cpu.numba.compiler import CFunction
from tensorwire.ir.op import Primitive

SITES_PER_CALL = 5
_NAME = "shortcut"
_LEFT_TO_PYTHON = 0


class Shortcut(LoopCode):
    """It finds its operands in `%words` and leaves its result there. It returns its work."""

    def __init__(self) -> None:
        super().__init__(_NAME, f"{PARAMETERS}, ptr %loan, ptr %kernel", _LEFT_TO_PYTHON)
        # The function that `in_tasks` has written, with its text.
        self.task: tuple[Task, str] | None = None

    def in_tasks(
        self,
        rows: Elements,
        work: Elements,
        operands: Sequence[Held],
        write: Callable[..., None],
        task_work: Elements | int = TASK_WORK,
    ) -> None:
        """`write(task, *operands)` does the task's rows. Threads share them if the work is much."""
        task = Task.taking(operands)
        write(task, *task.operands)
        self.task = task, task.finish()
        frame = write_frame(self, self.pointer(f"@{TASK}"), rows, self.integer(task_work), operands)
        with self.if_(work < WORTH_SHARING):
            given: Any = [("ptr", "null"), ("i64", 0), frame, ("ptr", "null"), ("i64", 1)]
            self.decline_if(self.integer(self.call(TASK, "i64", *given)) > 0)
        with self.else_():
            self.decline_if(share(self, frame, work).equals(DECLINED))

    def give(self, result: Held | None, work: Elements) -> None:
        """End here."""
        self.write_values("%words", [] if result is None else [result])
        self.leave(work | 1)

    def dense(self, array: Strided) -> Strided:
        """The array, or else a copy, with no gaps. Its strides are not to be relied on."""

        def copied() -> Sequence[Elements]:
            copy = self.allocate(array.dtype, array.shape)
            self.copy(copy, array)
            return copy.words

        return from_words(array.dtype, self.when(self.has_gaps(array), copied, array.words))


# Each takes the code, the op and the operands, and gives the result, if any, and the work.
SHORTCUTS: Rules[tuple[Held | None, Elements]] = Rules("shortcut")
# Some shortcuts call a kernel. They are told its address, which no file can hold.
KERNELS: dict[type[Primitive], CFunction] = {}


class _Loaded:
    def __init__(self, op: Primitive, specs: Sequence[TensorSpec]) -> None:
        write: Any = SHORTCUTS.find(type(op))

        def build() -> bytes:
            code = Shortcut()
            code.give(*write(code, op, *code.read_values("%words", specs)))
            assert code.sites <= SITES_PER_CALL
            task = [code.task] if code.task else []
            return compile_functions([(code, code.finish()), allocator(), *task])

        self._code = CacheEntry((write.__module__,), _NAME, f"{op!r} {specs}").load(build)
        self.address, self.nbytes = self._code.address_of(_NAME), self._code.nbytes
        self.kernel = KERNELS[type(op)].address if type(op) in KERNELS else 0


def shortcut_for(op: Primitive, specs: Sequence[TensorSpec]) -> _Loaded:
    ranks = tuple(TensorSpec(spec.dtype, (1,) * len(spec.shape)) for spec in specs)
    return COMPILER.build_now((__name__, op, ranks), lambda: _Loaded(op, ranks))
