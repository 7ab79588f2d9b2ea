"""NumPy's vectorised quicksort, shared among threads and cut into calls that end soon."""

from tensorwire.core.arrays import Array
from tensorwire.core.job import TILE_ELEMENTS, Job

_LONGEST_PIECE = 1 << 22


def _halves(job: Job, pieces: list[Array]) -> list[Array]:
    job.split(len(pieces), lambda index: pieces[index].partition(len(pieces[index]) // 2))
    return [half for p in pieces for half in (p[: len(p) // 2], p[len(p) // 2 :])]


def sort_in_place(job: Job, block: Array) -> None:
    """Sort each row of a block from `rows.split_blocks`. Equal elements may change places."""
    if block.shape[1] <= TILE_ELEMENTS:
        block.sort()
        return
    sort_pieces(job, list(block))


def sort_pieces(job: Job, pieces: list[Array]) -> None:
    """Sort each of some vectors."""
    while max(map(len, pieces)) > (TILE_ELEMENTS if len(pieces) < job.threads else _LONGEST_PIECE):
        pieces = _halves(job, [piece for piece in pieces if len(piece)])
    job.split(len(pieces), lambda index: pieces[index].sort())
