"""The matrices that a fast method rejects are retried a few at a time, which bounds the memory."""

from collections.abc import Iterator

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.square.stacks import float64_bytes

_GROUP_ELEMENTS = 1 << 16
# The fewest columns that refinement solves for at once.
LEAST_COLUMNS = 32
# The float64 arrays that the slow methods hold at their peak: as large as the matrices, and as
# large as a block of columns. tests/cpu/test_square_resources.py measures the sum.
_MATRIX_COPIES = 10
_BLOCK_COPIES = 16


def group_size(n: int) -> int:
    return max(1, _GROUP_ELEMENTS // (n + 2) ** 2)


def in_groups(job: Job, positions: Array, n: int) -> Iterator[Array]:
    """The positions of some n×n matrices, a group at a time."""
    step = group_size(n)
    for start in range(0, len(positions), step):
        job.check()
        yield positions[start : start + step]


def retry_bytes(count: int, n: int) -> int:
    """The most that the slow methods take, however many of `count` matrices need them."""
    matrices = min(count, group_size(n)) * float64_bytes(n, n + 2)
    largest_block = max(8 * _GROUP_ELEMENTS, float64_bytes(n, LEAST_COLUMNS))
    return _MATRIX_COPIES * matrices + _BLOCK_COPIES * min(matrices, largest_block)
