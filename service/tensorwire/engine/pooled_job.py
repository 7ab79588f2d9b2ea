"""A job that runs on the worker pool, with reused buffers."""

import contextlib
import math
from collections.abc import Callable, Iterator, Set
from types import TracebackType

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.job import NO_TEAM, Job, ProgramHelper
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels import library_calls
from tensorwire.cpu.kernels.copy import copying
from tensorwire.engine import helper_processes
from tensorwire.engine.buffers import BufferPool
from tensorwire.engine.pool import Pause, Pool
from tensorwire.engine.tenants import ANYONE

# How often a job looks at its deadline, its client and its turn while a helper process works.
_WATCH_S = 0.01


class PooledJob(Job):
    """Enter it, on the thread that runs it, to take a turn on the CPU."""

    tenant = ANYONE
    _has_turn = False

    def __init__(self, pool: Pool, buffers: BufferPool) -> None:
        self.threads = pool.threads
        self._pool = pool
        self._buffers = buffers

    def __enter__(self) -> None:
        self._pool.take_turn(self.tenant)
        self._has_turn = True

    def __exit__(
        self,
        kind: type[BaseException] | None = None,
        error: BaseException | None = None,
        traceback: TracebackType | None = None,
    ) -> None:
        if self._has_turn:
            self._has_turn = False
            self._pool.end_turn()

    def give_way(self) -> None:
        if self._pool.turns.waiting:
            self._pool.give_way(after_s=0)

    @contextlib.contextmanager
    def without_turn(self) -> Iterator[None]:
        """An error ends the job, which then needs no turn again."""
        had_turn = self._has_turn
        self.__exit__()
        yield
        if had_turn:
            self.__enter__()

    def check(self) -> None:
        if self._pool.turns.waiting:
            self._pool.give_way()

    def split(self, count: int, task: Callable[[int], object]) -> None:
        def checked(index: int) -> None:
            self.check()
            task(index)

        if count > 1 and self._has_turn:
            self._pool.split(count, checked)
        else:
            super().split(count, checked)

    def parallel_for(
        self, most_threads: int, lead: Callable[..., bool], *arguments: object
    ) -> bool:
        if most_threads > 1 and self._has_turn:
            return self._pool.parallel_for(most_threads, lead, arguments)
        return lead(NO_TEAM, 1, *arguments)

    def borrow_team(self) -> tuple[Array, int]:
        workers = self._pool.borrow_workers(self.threads - 1) if self._has_turn else 0
        return self._pool.team, 1 + workers

    def return_team(self, seats: int) -> None:
        self._pool.return_workers(seats - 1)

    def call_library(
        self,
        function: Callable[..., tuple[Array, ...]],
        memory_bytes: int,
        /,
        *arrays: Array,
        **options: object,
    ) -> tuple[Array, ...]:
        """The helper computes on this thread's turn, and is paused whenever that is given up."""
        if not helper_processes.AVAILABLE:
            return function(*arrays, **options)
        name, pool = library_calls.name_of(function), self._pool
        with (
            pool.processes.start(name, arrays, options, memory_bytes, self.copy) as helper,
            pool.lending_turn(helper.paused),
        ):
            while not helper.has_ended(_WATCH_S):
                self.check()
            return helper.results(memory_bytes)

    def start_helper(self, modules: Set[str], account: Callable[[int], None]) -> ProgramHelper:
        if not helper_processes.AVAILABLE:
            return super().start_helper(modules, account)
        # What a library will do is not known, so the job is not a small one.
        self.expect(math.inf, 0)
        helpers = self._pool.program_helpers
        return helpers.take(modules, self._buffers.limit, self._check_while_lending, account)

    def _check_while_lending(self, pause: Pause) -> None:
        with self._pool.lending_turn(pause):
            self.check()

    def empty(self, shape: Shape, dtype: DType) -> Array:
        return self._buffers.empty(shape, dtype)

    def copy(self, target: Array, source: Array) -> None:
        copying.copy(self, target, source)
