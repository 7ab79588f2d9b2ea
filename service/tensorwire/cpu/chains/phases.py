"""A phase is one pass over memory. A chain is one, if a tile can hold all the terms of a result.

Otherwise it is split. Each round of folds gives a result for each chunk of terms, and another phase
combines those. A later phase computes again what it needs of the terms.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.axes import AxisMap
from tensorwire.core.dtypes import BOOL, INT64, DType
from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.chain import (
    FOLDS,
    ChainInput,
    Folded,
    Instruction,
    Recorder,
    TermCount,
    fold_depths,
    needed_for,
    operands_of,
    parts_of,
)
from tensorwire.cpu.codegen.folding import CHUNK_TERMS
from tensorwire.cpu.codegen.loops import Compute, Literal
from tensorwire.cpu.codegen.values import Elements

Arrays: TypeAlias = tuple[Array, ...]
Prepared = TypeVar("Prepared")


class Write(NamedTuple):
    value: int
    array: int


class Phase(NamedTuple):
    """It has no length and no stride: those come from the arrays that it is run on."""

    instructions: tuple[Instruction, ...]
    writes: tuple[Write, ...]
    checks: tuple[int, ...]
    # For each array. One that is neither read nor written only gives its lengths.
    maps: tuple[AxisMap, ...]
    # It runs over these axes, and stays at the start of any other. `reduced` is slowest first.
    kept: Shape
    reduced: Shape | None
    # If set, its folds give a result for each chunk, and it writes them along this axis.
    chunk_axis: int | None = None

    def needed(self) -> list[int]:
        return needed_for(self.instructions, [*(each.value for each in self.writes), *self.checks])

    def has_terms(self, array: int) -> bool:
        return any(axis in self.maps[array] for axis in self.reduced or ())

    def ends_with_folds(self) -> bool:
        """Whether it has one round of folds, after which it needs none of the terms."""
        depths, varies = fold_depths(self.instructions), _varies_by_term(self)
        comes_later = any(depths[v] > 1 or (depths[v] and varies[v]) for v in self.needed())
        return not comes_later and not any(self.has_terms(each.array) for each in self.writes)


class Witness(NamedTuple):
    """A phase whose check fails at a term that settles an `any` or an `all`, and so ends early."""

    phase: Phase
    # The result, if there is such a term.
    proves: bool


def witness_for(whole: Phase) -> Witness | None:
    """If the phase does no more than take `any` or `all` of all its terms."""
    if whole.kept or whole.checks or len(whole.writes) != 1:
        return None
    instructions = whole.instructions
    result = instructions[whole.writes[0].value]
    if not (isinstance(result, Compute) and result.name == "convert" and result.dtype == BOOL):
        return None
    folded = instructions[result.operands[0]]
    if not (isinstance(folded, Folded) and folded.fold[0] in ("any", "all")):
        return None
    (term,), proves = folded.operands, folded.fold[0] == "any"
    if fold_depths(instructions)[term]:
        return None
    if not proves:
        instructions += Literal(BOOL, b"\x01"), Compute(BOOL, "xor", (term, len(instructions)))
        term = len(instructions) - 1
    return Witness(Phase(instructions, (), (term,), whole.maps, whole.reduced or (), None), proves)


class _Round(NamedTuple, Generic[Prepared]):
    """Folds that do not wait for one another."""

    dtypes: list[DType]
    # Takes the arrays so far, and then the chunks' results.
    fold_chunks: Prepared
    # Takes the chunks' results, and then the folds' results.
    combine: Prepared


class Split(Generic[Prepared]):
    """Its phases take the whole's arrays, then the term count, and then earlier rounds' results."""

    def __init__(self, whole: Phase, prepare: Callable[[Phase], Prepared]) -> None:
        self._whole, self._prepare = whole, prepare
        count = ChainInput(INT64, len(whole.maps))
        self._maps = [*whole.maps, ()]
        self._instructions = [
            count if isinstance(each, TermCount) else each for each in whole.instructions
        ]
        depths, varies = fold_depths(whole.instructions), _varies_by_term(whole)
        folded = [each for each in whole.needed() if isinstance(whole.instructions[each], Folded)]
        # A check of terms runs in the first phase that has all it needs.
        unchecked = [each for each in whole.checks if varies[each]]
        self._rounds: list[_Round[Prepared]] = []
        for depth in sorted({depths[each] for each in folded}):
            checks = [each for each in unchecked if depths[each] < depth]
            unchecked = [each for each in unchecked if depths[each] >= depth]
            self._add_round([each for each in folded if depths[each] == depth], checks)

        of_results = self._phase(
            [each for each in whole.writes if not whole.has_terms(each.array)],
            [each for each in whole.checks if not varies[each]],
        )._replace(reduced=None)
        of_terms = self._phase([e for e in whole.writes if whole.has_terms(e.array)], unchecked)
        self._last = [
            prepare(each) for each in (of_results, of_terms) if each.writes or each.checks
        ]

    def _phase(self, writes: Sequence[Write], checks: Sequence[int]) -> Phase:
        return self._whole._replace(
            instructions=tuple(self._instructions),
            writes=tuple(writes),
            checks=tuple(checks),
            maps=tuple(self._maps),
        )

    def _add_round(self, folded: Sequence[int], checks: Sequence[int]) -> None:
        """From here on, the folds' results are inputs."""
        kept, instructions = self._whole.kept, self._instructions
        folds = list(dict.fromkeys(parts_of(instructions, value) for value in folded))
        parts = enumerate(itertools.chain(*folds), len(self._maps))
        writes = [Write(value, array) for array, value in parts]
        # A number that no other axis has, even where the whole itself combines chunks.
        chunk_axis = min((0, *(self._whole.reduced or ()))) - 1
        fold_chunks = self._phase(writes, checks)._replace(
            maps=(*self._maps, *[(chunk_axis, *kept)] * len(writes)), chunk_axis=chunk_axis
        )
        dtypes = [instructions[each.value].dtype for each in writes]
        combine = _combining(fold_chunks, folds, chunk_axis)
        self._rounds.append(_Round(dtypes, self._prepare(fold_chunks), self._prepare(combine)))
        for dtype, (value, array) in zip(dtypes, writes, strict=True):
            instructions[value] = ChainInput(dtype, array)
            self._maps.append(kept)

    def calls(
        self, arrays: Arrays, lengths: Sequence[int], empty: Callable[[Shape, DType], Array]
    ) -> Iterator[tuple[Prepared, Arrays]]:
        """Each phase in order, with its arrays. `empty` makes those that phases pass on.

        `lengths` are those of the kept axes, and then of the reduced ones.
        """
        kept = len(self._whole.kept)
        shape, terms = tuple(lengths[:kept]), math.prod(lengths[kept:])
        chunks = -(-terms // CHUNK_TERMS)
        arrays += (np.array(terms, INT64),)
        for dtypes, fold_chunks, combine in self._rounds:
            by_chunk = tuple([empty((chunks, *shape), dtype) for dtype in dtypes])
            yield fold_chunks, arrays + by_chunk
            if chunks == 1:
                arrays += tuple([each.reshape(shape) for each in by_chunk])
            else:
                results = tuple([empty(shape, dtype) for dtype in dtypes])
                yield combine, by_chunk + results
                arrays += results
        for phase in self._last:
            yield phase, arrays


def _varies_by_term(phase: Phase) -> list[bool]:
    varies: list[bool] = []
    for each in phase.instructions:
        if isinstance(each, ChainInput):
            varies.append(phase.has_terms(each.array))
        else:
            inherits = not isinstance(each, Folded)
            varies.append(inherits and any(varies[operand] for operand in operands_of(each)))
    return varies


def _combining(fold_chunks: Phase, folds: Sequence[range], chunk_axis: int) -> Phase:
    recorder, arrays, kept = Recorder(), itertools.count(), fold_chunks.kept
    results: list[Elements] = []
    for parts in folds:
        first = fold_chunks.instructions[parts[0]]
        assert isinstance(first, Folded)
        fold = FOLDS[first.fold]
        chunks = [recorder.record(ChainInput(dtype, next(arrays))) for dtype in fold.results]
        results += fold.combine(*chunks)
    writes = tuple(Write(each.handle, next(arrays)) for each in results)
    maps = ((chunk_axis, *kept),) * len(results) + (kept,) * len(results)
    return Phase(recorder.instructions, writes, (), maps, kept, (chunk_axis,))
