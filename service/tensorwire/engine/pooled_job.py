"""A job that runs on the worker pool, with reused buffers."""

import threading
import time
from collections.abc import Callable
from types import TracebackType

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.job import NO_BOARD, Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels.copy import copying
from tensorwire.engine.buffers import BufferPool
from tensorwire.engine.pool import Pool

# How long a job keeps its turn while others wait for one.
_TIME_SLICE_S = 0.02


class PooledJob(Job):
    """Enter it, on the thread that runs it, to take a turn on the CPU."""

    _owner: int | None = None
    _turn_ends = 0.0

    def __init__(self, pool: Pool, buffers: BufferPool) -> None:
        self.threads = pool.threads
        self._pool = pool
        self._buffers = buffers

    def __enter__(self) -> None:
        self._pool.take_turn()
        self._owner = threading.get_ident()
        self._turn_ends = time.monotonic() + _TIME_SLICE_S

    def __exit__(
        self,
        kind: type[BaseException] | None = None,
        error: BaseException | None = None,
        traceback: TracebackType | None = None,
    ) -> None:
        if self._owner is not None:
            self._owner = None
            self._pool.end_turn()

    def check(self) -> None:
        # Only the owner gives way: it may be waiting for a helper, which must not wait in turn.
        if (
            self._pool.waiting
            and self._owner == threading.get_ident()
            and time.monotonic() > self._turn_ends
        ):
            self.__exit__()
            self.__enter__()

    def split(self, count: int, task: Callable[[int], object]) -> None:
        def checked(index: int) -> None:
            self.check()
            task(index)

        if count > 1 and self._owner is not None:
            self._pool.split(count, checked)
        else:
            super().split(count, checked)

    def with_crew(self, most_threads: int, lead: Callable[..., bool], *arguments: object) -> bool:
        if most_threads > 1 and self._owner is not None:
            return self._pool.with_crew(most_threads, lead, arguments)
        return lead(NO_BOARD, 1, *arguments)

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return self._buffers.empty(shape, dtype)

    def copy(self, target: Array, source: Array) -> None:
        copying.copy(self, target, source)
