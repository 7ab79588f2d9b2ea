"""What a plan may take, and the refusals of one that would take more."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.errors import TensorwireError
from tensorwire.ir.graph import Node
from tensorwire.passes.blocks.paths import Capacity

# Generous for one thread, so that only work which cannot finish in time is refused.
_WORK_PER_SECOND = 8e10


def memory_exceeded(needed: int, limit: int) -> TensorwireError:
    detail = (
        f"The request needs {needed:,} bytes of memory, more than the whole budget of {limit:,}. "
        "Send less at a time, or raise MEMORY_BUDGET_BYTES."
    )
    return TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": limit, "got": needed})


def check_work(per_thread: float, deadline_s: float, purpose: str) -> None:
    seconds = per_thread / _WORK_PER_SECOND
    if seconds > deadline_s:
        detail = (
            f"{purpose} would take at least {seconds:.3g} s, over the deadline of "
            f"{deadline_s:g} s. Send less at a time, or raise DEADLINE_S."
        )
        raise TensorwireError("LIMIT_EXCEEDED", detail)


def _go_on() -> None:
    pass


class Limits(NamedTuple):
    result_bytes: int
    memory_bytes: int
    threads: int = 1
    deadline_s: float = math.inf
    # Tests turn this off, to compare with steps that run one by one.
    fuses: bool = True
    # How often a program runs eagerly on the same dtypes and shapes before it gets a plan.
    runs_before_plan: float = 2
    # Called as planning goes on, so that a long plan can give way, or be given up.
    check_job: Callable[[], None] = _go_on

    @property
    def capacity(self) -> Capacity:
        return Capacity(self.threads, self.memory_bytes)

    def for_block(self) -> "Limits":
        """One thread runs a block, and its work is checked with that of all the others."""
        return self._replace(threads=1, deadline_s=math.inf, check_job=_go_on)

    def for_later(self) -> "Limits":
        """For what a plan will plan only when it runs. It must not keep this request's job."""
        return self._replace(check_job=_go_on)

    def check_results(self, results: Iterable[Node]) -> int:
        """Returns their size."""
        total = 0
        for node in results:
            dtype, shape = node.spec
            total += node.spec.nbytes
            if total > self.result_bytes:
                detail = (
                    f"A {DTYPE_NAMES[dtype]} result of shape {list(shape)} makes the reply "
                    f"{total:,} bytes, over the limit of {self.result_bytes:,}. "
                    "Ask for less at a time."
                )
                context = {"limit": self.result_bytes, "got": total}
                raise node.origin.blame(TensorwireError("LIMIT_EXCEEDED", detail, None, context))
        return total

    def check_memory(self, nbytes: int) -> None:
        if nbytes > self.memory_bytes:
            raise memory_exceeded(nbytes, self.memory_bytes)

    def check_work(self, work: float) -> None:
        check_work(work / self.threads, self.deadline_s, "The work")
