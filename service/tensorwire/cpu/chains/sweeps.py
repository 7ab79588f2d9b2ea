"""Cuts a chain into sweeps, which each make one pass over memory.

One is enough if a tile can hold all the terms of a result. Otherwise each round of folds is a sweep
of its own, and the next computes again what it needs of the terms.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorwire.core.dtypes import DType
from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.chain import (
    FOLDS,
    ChainInput,
    Folded,
    Memory,
    Recorder,
    Term,
    fold_depths,
    needed_for,
    operands_of,
)
from tensorwire.cpu.chains.space import Space, arrange
from tensorwire.cpu.codegen.fold_loops import CHUNK_TERMS

# The numbered arrays: one at address 0, one for what sweeps pass on, and then the caller's.
ABSOLUTE, CARRIED, FIRST_ARRAY = range(3)
# Across, a tile needs a vector of results for each term.
MOST_TERMS_ACROSS = 128


class Sweep(NamedTuple):
    terms: Sequence[Term]
    writes: Sequence[tuple[int, Memory]]
    checks: Sequence[int]
    shape: Shape
    reduced: Shape | None
    # Its folds give a result for each chunk of terms.
    by_chunks: bool = False

    def needed(self) -> list[int]:
        return needed_for(self.terms, [*(term for term, _ in self.writes), *self.checks])

    def space(self) -> Space:
        terms = [self.terms[position] for position in self.needed()]
        read = [
            t.source for t in terms if isinstance(t, ChainInput) and isinstance(t.source, Memory)
        ]
        written = [memory for _, memory in self.writes]
        return arrange(self.shape, self.reduced, read + written, self.by_chunks)


class Cutter:
    def __init__(self) -> None:
        self.carried_bytes = 0

    def cut(self, whole: Sweep) -> Iterator[Sweep]:
        if whole.reduced is None:
            yield whole
            return
        space = whole.space()
        if space.term_count <= (MOST_TERMS_ACROSS if space.across else CHUNK_TERMS):
            yield whole
            return
        terms, checks = list(whole.terms), list(whole.checks)
        depths, by_term = fold_depths(terms), _varies_by_term(terms, space)
        folded = [each for each in whole.needed() if isinstance(terms[each], Folded)]
        for depth in sorted({depths[each] for each in folded}):
            ready = [each for each in checks if by_term[each] and depths[each] < depth]
            checks = [each for each in checks if each not in ready]
            round_ = [each for each in folded if depths[each] == depth]
            yield from self._fold(whole._replace(checks=ready), terms, round_, space.term_count)

        for varies, shape in (False, _result_shape(whole)), (True, whole.shape):
            writes = [each for each in whole.writes if space.varies_by_term(each[1]) == varies]
            remaining = [each for each in checks if by_term[each] == varies]
            if writes or remaining:
                yield Sweep(terms, writes, remaining, shape, whole.reduced if varies else None)

    def _fold(
        self, whole: Sweep, terms: list[Term], round_: list[int], count: int
    ) -> Iterator[Sweep]:
        """Compute the folds of `round_`, and make their results inputs in `terms`."""
        shape, chunks = _result_shape(whole), -(-count // CHUNK_TERMS)
        parts = _all_parts(terms, round_)
        pieces = {p: self._carry(terms[p].dtype, shape, chunks) for each in parts for p in each}
        yield whole._replace(terms=tuple(terms), writes=list(pieces.items()), by_chunks=True)
        results = pieces
        if chunks > 1:
            results = {part: self._carry(terms[part].dtype, shape, 1) for part in pieces}
            yield from self.cut(_combining(terms, parts, pieces, results, (chunks, *shape)))
        for part, memory in results.items():
            terms[part] = ChainInput(terms[part].dtype, memory._replace(chunk_stride=0))

    def _carry(self, dtype: DType, shape: Shape, chunks: int) -> Memory:
        strides = dense_strides(shape, dtype.itemsize)
        memory = Memory(CARRIED, strides, self.carried_bytes, math.prod(shape) * dtype.itemsize)
        self.carried_bytes += -(-chunks * memory.chunk_stride // 8) * 8
        return memory


def dense_strides(shape: Shape, itemsize: int) -> Shape:
    """Of a C-contiguous array, with 0 on the axes that it may be broadcast along."""
    return tuple(
        itemsize * math.prod(shape[axis + 1 :]) if length > 1 else 0
        for axis, length in enumerate(shape)
    )


def _result_shape(sweep: Sweep) -> Shape:
    return tuple(1 if axis in (sweep.reduced or ()) else n for axis, n in enumerate(sweep.shape))


def _varies_by_term(terms: Sequence[Term], space: Space) -> list[bool]:
    varies: list[bool] = []
    for term in terms:
        if isinstance(term, ChainInput):
            varies.append(term.source in space.tensors and space.varies_by_term(memory_of(term)))
        else:
            inherits = not isinstance(term, Folded)
            varies.append(inherits and any(varies[each] for each in operands_of(term)))
    return varies


def memory_of(term: ChainInput) -> Memory:
    assert isinstance(term.source, Memory)
    return term.source


def _all_parts(terms: Sequence[Term], folded: Sequence[int]) -> list[range]:
    """The results of each fold of which some result is among `folded`."""
    return list(dict.fromkeys(parts_of(terms, position) for position in folded))


def parts_of(terms: Sequence[Term], position: int) -> range:
    """A fold's results are always recorded one after another."""
    term = terms[position]
    assert isinstance(term, Folded)
    return range(position - term.part, position - term.part + len(FOLDS[term.fold].results))


def _combining(
    terms: Sequence[Term],
    folds: Sequence[range],
    pieces: dict[int, Memory],
    results: dict[int, Memory],
    shape: Shape,
) -> Sweep:
    """From the results of chunks to those of all the terms. The chunks are the first axis."""
    recorder, writes = Recorder(), []

    def with_chunks(memory: Memory, stride: int) -> Memory:
        return Memory(memory.array, (stride, *memory.strides), memory.offset)

    for parts in folds:
        first = terms[parts[0]]
        assert isinstance(first, Folded)
        chunks = [
            recorder.record(
                ChainInput(terms[p].dtype, with_chunks(pieces[p], pieces[p].chunk_stride))
            )
            for p in parts
        ]
        for part, value in zip(parts, FOLDS[first.fold].combine(*chunks), strict=True):
            writes.append((value.handle, with_chunks(results[part], 0)))
    return Sweep(recorder.terms, writes, (), shape, (0,))
