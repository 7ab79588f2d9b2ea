"""Partitions each row at one rank, with NumPy's own arrangement of the two sides."""

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.cpu.kernels.ordering.rows import split_blocks


def partition(rank: int, gives_positions: bool, job: Job, out: Array, x: Array) -> None:
    def task(rows: slice) -> None:
        # On this thread, whose cache then has the rows.
        out[rows] = x[rows].argpartition(rank) if gives_positions else x[rows]
        if not gives_positions:
            out[rows].partition(rank)

    split_blocks(job, x, task)


def argpartition_whole(rank: int, _job: Job, x: Array) -> list[Array]:
    """Of a tensor that is one row. NumPy has no `out` for this, so its own result is kept."""
    return [x.reshape(-1).argpartition(rank).reshape(x.shape)]
