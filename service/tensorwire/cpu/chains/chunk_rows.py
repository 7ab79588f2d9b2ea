"""Lets one tile hold several chunks of a long run of terms, as its rows.

A tile otherwise has one chunk of each result, and the driver's work on so small a tile would show.
"""

from tensorwire.cpu.chains.chain import FOLDS, ChainInput, Folded, Memory
from tensorwire.cpu.chains.space import Space
from tensorwire.cpu.chains.sweeps import Sweep
from tensorwire.cpu.codegen.fold_loops import CHUNK_TERMS

_FEWEST_CHUNKS = 32


def with_chunks_as_rows(sweep: Sweep) -> list[Sweep]:
    """Sweeps that together write what this one would."""
    space, needed = sweep.space(), [sweep.terms[each] for each in sweep.needed()]
    chunks, rest = divmod(space.term_count, CHUNK_TERMS)
    is_one_run = space.size == space.terms[-1].length
    # A position counts from the first term of the sweep.
    locates = any(isinstance(term, Folded) and FOLDS[term.fold].locates for term in needed)
    if not (sweep.by_chunks and is_one_run) or chunks < _FEWEST_CHUNKS or locates:
        return [sweep]
    whole_chunks = _rows(sweep, space, 0, (chunks, CHUNK_TERMS))
    return [whole_chunks, _rows(sweep, space, chunks, (1, rest))] if rest else [whole_chunks]


def _rows(sweep: Sweep, space: Space, first_chunk: int, shape: tuple[int, int]) -> Sweep:
    def in_rows(memory: Memory) -> Memory:
        by_term = space.terms[-1].strides[space.tensors[memory]]
        by_chunk = memory.chunk_stride or by_term * CHUNK_TERMS
        return Memory(memory.array, (by_chunk, by_term), memory.offset + first_chunk * by_chunk)

    terms = [
        term._replace(source=in_rows(term.source))
        if isinstance(term, ChainInput) and term.source in space.tensors
        else term
        for term in sweep.terms
    ]
    writes = [(term, in_rows(memory)) for term, memory in sweep.writes]
    return Sweep(terms, writes, sweep.checks, shape, (1,), by_chunks=True)
