"""What decoders and kernels may ask of whoever runs them: threads, memory and a chance to stop."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Protocol

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import Box, Shape
from tensorwire.errors import TensorwireError

# Elements that one task hands to NumPy: long enough to hide the call, short enough for the cache.
TILE_ELEMENTS = 1 << 17
NO_TEAM: Array = np.zeros(0, np.int64)


class ProgramHelper(Protocol):
    """The process that makes one program's library calls. Each wait for it checks the job."""

    def send(self, message: bytes, file: int | None) -> None:
        """`file` is one that `write_file` gave."""

    def receive(self, most_bytes: int) -> bytes: ...

    def receive_into(self, buffer: memoryview) -> None:
        """Fill it."""

    def write_file(self, parts: Sequence[tuple[int, Array]], nbytes: int) -> int:
        """A file for the helper to map, with these arrays at these offsets and zeros between."""

    def free_file(self, file: int) -> None: ...

    def note_imports(self, modules: Iterable[str]) -> None:
        """Later helpers are to start with these."""

    def close(self) -> None: ...


class Job:
    """One request's work. This base runs it on the calling thread, with no limits."""

    threads = 1
    # Whether it may wait for other jobs, to share their work.
    may_wait = True
    # If set, it is told when each of a program's actions began and ended, and of which lines.
    note_lines: Callable[[tuple[int, ...], float, float], None] | None = None

    def split(self, count: int, task: Callable[[int], object]) -> None:
        """Run `task(0)` to `task(count - 1)`. If several fail, the first one's error is raised."""
        for index in range(count):
            task(index)

    def parallel_for(
        self, most_threads: int, lead: Callable[..., bool], *arguments: object
    ) -> bool:
        """`lead(team, seats, *arguments)`, a brief kernel that `seats` threads may share."""
        return lead(NO_TEAM, 1, *arguments)

    def borrow_team(self) -> tuple[Array, int]:
        """A team and its seats, for many brief kernels. `return_team` must precede all else."""
        return NO_TEAM, 1

    def return_team(self, seats: int) -> None:
        pass

    def empty(self, shape: Shape, dtype: DType) -> Array:
        """An array with stale contents, of which the caller must write every element."""
        return np.empty(shape, dtype)

    def copy(self, target: Array, source: Array) -> None:
        """Copy between views of one dtype and shape, in any layouts."""
        target[...] = source

    def call_library(
        self,
        function: Callable[..., tuple[Array, ...]],
        memory_bytes: int,
        /,
        *arrays: Array,
        **options: object,
    ) -> tuple[Array, ...]:
        """`function(*arrays, **options)`, for a long call that nothing can interrupt.

        An engine makes it in a helper process; `kernels/library_calls/` says what may run there.
        It may allocate `memory_bytes`, a second copy of its results included. The caller's plan
        must count that, a copy of `arrays`, and `library_calls.PROCESS_BYTES`.
        """
        return function(*arrays, **options)

    def start_helper(self, modules: Set[str], account: Callable[[int], None]) -> ProgramHelper:
        """A new helper that has imported `modules`. `account` is told each change in its memory."""
        raise TensorwireError("INVALID_PROGRAM", "This function needs Linux, and an engine.")

    def reserve(self, nbytes: int) -> None:
        """Claim memory that no plan foresaw, until the request ends."""

    def release(self, nbytes: int) -> None:
        """Be told that some of what was reserved is free for what it reserves next."""

    def give_way(self) -> None:
        """Let any jobs that wait for the CPU, and have had less of it, go first."""

    def without_turn(self) -> contextlib.AbstractContextManager[None]:
        """For a wait on another job, during which others may compute."""
        return contextlib.nullcontext()

    def expect(self, work: float, result_bytes: int) -> None:
        """Be told the size of a plan that is about to run."""

    def expect_search(self) -> None:
        """Be told, just before that, if most of the plan's work is a search."""

    def expect_tracing(self, is_eager: bool) -> None:
        """Be told that a recipe is about to be traced for a plan, or to be run without one."""

    def charge(self, work: float, purpose: str) -> None:
        """Take on work that no plan foresaw, or raise if it could not end by the deadline."""

    def begin_decoding(self) -> None:
        """Be told that the time from here goes to reading the inputs."""

    def begin_computing(self) -> None:
        """Be told that the time from here goes to planning, or to running a plan."""

    def check(self) -> None:
        """Raise if the deadline has passed or the caller has gone."""

    def split_range(self, length: int, step: int, task: Callable[[int, int], object]) -> None:
        """Run `task(start, stop)` over `range(length)` in pieces of `step`."""
        if length > step:
            self.split(
                -(-length // step),
                lambda index: task(index * step, min(length, (index + 1) * step)),
            )
        elif length:
            task(0, length)

    def split_tiles(self, shape: Shape, task: Callable[[Box], object]) -> None:
        """Run `task(index)` over boxes that cover `shape` in row-major order."""
        if math.prod(shape):
            boxes = list(itertools.product(*tile_cuts(shape)))
            self.split(len(boxes), lambda index: task(boxes[index]))


def tile_cuts(shape: Shape, elements: int = TILE_ELEMENTS) -> list[list[slice]]:
    """Each axis's slices, for boxes of at most `elements` that are whole on the last axes."""
    cuts = []
    for length in reversed(shape):
        step = max(1, min(length, elements))
        cuts.append([slice(start, start + step) for start in range(0, length, step)])
        elements //= step
    return cuts[::-1]
