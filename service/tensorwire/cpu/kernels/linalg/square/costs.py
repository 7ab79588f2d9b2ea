"""How a batch is cut into tasks, and what they take."""

from typing import NamedTuple

from tensorwire.core.dtypes import DType

# The elements that are redone at a time, which bounds the slow paths' memory.
_REDO_ELEMENTS = 1 << 16
# What the slow paths hold at their peak for each element of a matrix, and for a block of columns.
_REDO_BYTES = 80
_COLUMN_BLOCK_BYTES = 128


class Costs(NamedTuple):
    """The fields of a `Kernel` that have the same names."""

    scratch_bytes: int
    task_bytes: int
    tasks: int
    work: float


def real_side(n: int, dtype: DType) -> int:
    """A complex matrix is inverted as a real one of twice the size."""
    return 2 * n if dtype.kind == "c" else n


def in_whole_groups(count: int) -> int:
    """A task's matrices, so that no SIMD lane is left empty."""
    if count > 16:
        return count - count % 16
    return next(group for group in (1, 2, 4, 8, 16) if group >= count)


def redone_at_once(n: int) -> int:
    return max(1, _REDO_ELEMENTS // (n + 2) ** 2)


def redo_bytes(count: int, n: int) -> int:
    """The most that the slow paths take, for any number of `count` matrices."""
    elements = min(count, redone_at_once(n)) * (n + 2) ** 2
    return _REDO_BYTES * elements + _COLUMN_BLOCK_BYTES * min(elements, max(_REDO_ELEMENTS, 32 * n))
