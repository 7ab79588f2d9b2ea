"""NumPy's vectorised quicksort, shared among threads and cut into calls that end soon."""

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job

# A shorter row is sorted before another thread has woken to help.
_SHORTEST_SHARED = 1 << 16
_LONGEST_PIECE = 1 << 22


def _halves(job: Job, pieces: list[Array]) -> list[Array]:
    job.split(len(pieces), lambda index: pieces[index].partition(len(pieces[index]) // 2))
    return [half for p in pieces for half in (p[: len(p) // 2], p[len(p) // 2 :])]


def sort_in_place(job: Job, block: Array) -> None:
    """Sort each row of a block from `rows.split_blocks`. Equal elements may change places."""
    if block.shape[1] <= _SHORTEST_SHARED:
        block.sort()
        return
    pieces = list(block)
    while len(pieces[0]) > (_SHORTEST_SHARED if len(pieces) < job.threads else _LONGEST_PIECE):
        pieces = _halves(job, pieces)
    job.split(len(pieces), lambda index: pieces[index].sort())
