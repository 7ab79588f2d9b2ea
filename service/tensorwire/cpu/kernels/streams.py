"""A tensor that is never held whole: a kernel asks for the blocks that it needs."""

from collections.abc import Callable
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DType
from tensorwire.core.job import Job


class Stream(NamedTuple):
    """The tensor is cut along one axis, whose positions are called rows here."""

    # From a row to the first row of a block and that block, which is C-contiguous. The block starts
    # at the row asked for, or earlier if it would pass the end. Any thread may call this.
    block_at: Callable[[int], tuple[int, Array]]
    thickness: int


class Course(NamedTuple):
    """A stream seen as `[before, terms, after]`, where each row gives `inner` of the terms."""

    dtype: DType
    before: int
    rows: int
    inner: int
    after: int
    thickness: int

    @property
    def terms(self) -> int:
        return self.rows * self.inner

    def terms_from(self, stream: Stream, start: int) -> Array:
        """Those from `start` on that one block holds."""
        first_row, block = stream.block_at(start // self.inner)
        return block.reshape(self.before, -1, self.after)[:, start - first_row * self.inner :]


class StreamedRows:
    """A stream that is cut along its first axis, as a matrix whose rows can be sliced."""

    def __init__(self, job: Job, stream: Stream, shape: tuple[int, int], dtype: DType) -> None:
        self._job, self.stream, self.shape, self.dtype = job, stream, shape, dtype

    def __getitem__(self, rows: slice) -> Array:
        first, end, _ = rows.indices(self.shape[0])
        if end - first <= self.stream.thickness:
            return self._from_one_block(first, end)
        joined = self._job.empty((end - first, self.shape[1]), self.dtype)

        def task(start: int, stop: int) -> None:
            joined[start:stop] = self._from_one_block(first + start, first + stop)

        self._job.split_range(len(joined), self.stream.thickness, task)
        return joined

    def _from_one_block(self, start: int, stop: int) -> Array:
        first, block = self.stream.block_at(start)
        return block.reshape(-1, self.shape[1])[start - first : stop - first]
