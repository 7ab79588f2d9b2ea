"""What a lowering gives: the function that computes a step, with its costs."""

from collections.abc import Callable
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.job import TILE_ELEMENTS

# What NumPy's temporary arrays may take for each element of a tile.
_TEMPORARY_BYTES = 64


class Kernel(NamedTuple):
    """How a step is computed, and at what cost. It holds no data, since plans are reused.

    `fill(job, *results, *inputs)` must write every element of the results, which are C-contiguous.
    """

    fill: Callable[..., None]
    # Called as `(job, *inputs)` in place of `fill` where every result is empty.
    check_if_empty: Callable[..., object] | None = None
    # The most that `fill` allocates: once, and in each thread that works on one of its `tasks`.
    scratch_bytes: int = 0
    task_bytes: int = 0
    tasks: int = 1
    # float32 multiply-adds at full speed, beyond reading and writing each byte once.
    work: float = 0
    # It takes any byte of a `bool` input that is not 0 as true, and passes no such byte on.
    reads_truths: bool = False
    # `make(job, *inputs)` gives the results, where `fill` would only copy them from a library's.
    make: Callable[..., list[Array]] | None = None


def tiled_kernel(fill: Callable[..., None], elements: int) -> Kernel:
    """For NumPy code that works through `elements` a tile at a time."""
    return Kernel(
        fill,
        task_bytes=_TEMPORARY_BYTES * min(elements, TILE_ELEMENTS),
        tasks=2 * elements // TILE_ELEMENTS + 1,
        work=8 * elements,
    )
