"""Kernels that the assembler writes for a span of items, and that threads share by spans."""

import functools
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.variants import ARGUMENT, FRAME, PIECE, load_now
from tensorwire.cpu.codegen.vectors import round_down, smaller
from tensorwire.cpu.parallel.loop import ParallelLoop

# In additions: a task, and the least that is worth waking another thread for.
_TASK, _WORTH_SHARING = 1 << 15, 1 << 17
# For a caller that is one task already. It takes the spans in order.
ALONE = Job()


class Span(NamedTuple):
    first: Elements
    stop: Elements


def in_vectors(code: Assembler, span: Span, lanes: int) -> Iterator[tuple[Elements, int]]:
    """Loops in the code, over where a span's vectors start and then over the items that are left.

    With each position comes its number of lanes.
    """
    whole = span.first + round_down(span.stop - span.first, lanes)
    for start in code.range(span.first, whole, lanes):
        yield start, lanes
    for start in code.range(whole, span.stop):
        yield start, 1


def shared(write: Callable[..., None]) -> Callable[..., bool]:
    """Makes `kernel(job, count, cost, *arrays, **constants)` of `write(code, span, *arrays, ...)`.

    `cost` is in additions for each of the `count` items. A span that leaves with 1 ends the others
    early, and the kernel then returns True.
    """

    @functools.wraps(write)
    def write_piece(code: Assembler, *arrays: Buffer, **constants: Hashable) -> None:
        count, step = code.integer(code.word(FRAME, len(arrays))), code.integer(ARGUMENT)
        first = code.integer(PIECE) * step
        write(code, Span(first, smaller(first + step, count)), *arrays, **constants)

    def run(job: Job, count: int, cost: int, *arrays: Array, **constants: Hashable) -> bool:
        loaded, work = load_now(write_piece, arrays, constants), count * cost
        frame = [*map(id, arrays), count]
        if work < _WORTH_SHARING:
            return count > 0 and loaded.run_only_piece(frame, count)
        step = max(1, _TASK // cost)
        loop = ParallelLoop(loaded.address, step, -(-count // step), work)
        return loop.run(job, np.array(frame, np.int64))

    return run
