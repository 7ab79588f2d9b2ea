"""Arranges a sweep's axes for the driver.

A tile is a rectangle of results by terms, and the remaining axes are looped over outside it. Where
nothing is reduced, the innermost axis stands in for the terms and the next for the results.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tensorwire.core.shapes import Shape
from tensorwire.cpu.chains.chain import Memory
from tensorwire.cpu.codegen.loops import MOST_LANES

# A tile that is smaller than this costs more to set up than to compute.
_SMALL_TILE = 256
# A tailored loop reads elements that are up to this many apart without copying them first.
LONGEST_STEP = 4


class Axis(NamedTuple):
    length: int
    # One for each of the sweep's tensors.
    strides: Shape

    @property
    def distance(self) -> int:
        return sum(map(abs, self.strides))


class Space(NamedTuple):
    outer: list[Axis]
    results: Axis
    # In the order in which they count the terms, slowest first.
    terms: list[Axis]
    # A tile's row holds a term of each of many results, not many terms of one.
    across: bool
    # The position of each tensor's stride in an axis.
    tensors: dict[Memory, int]

    @property
    def term_count(self) -> int:
        return math.prod(axis.length for axis in self.terms)

    @property
    def size(self) -> int:
        return math.prod(axis.length for axis in (*self.outer, self.results, *self.terms))

    @property
    def row_length(self) -> int:
        return self.results.length if self.across else self.term_count

    @property
    def flat(self) -> bool:
        """Rows are too short for a loop, so it takes a whole tile, without gaps, as one row."""
        return self.row_length < MOST_LANES

    def varies_by_term(self, memory: Memory) -> bool:
        return any(axis.strides[self.tensors[memory]] for axis in self.terms)

    def size_of(self, memory: Memory) -> int:
        """Its elements, not counting those that are broadcast."""
        axes = *self.outer, self.results, *self.terms
        return math.prod(axis.length for axis in axes if axis.strides[self.tensors[memory]])

    def is_linear(self, memory: Memory) -> bool:
        """Whether one stride leads from each term to the next."""
        own = [Axis(length, (strides[self.tensors[memory]],)) for length, strides in self.terms]
        return len(_coalesce(own)) == 1

    def tile_strides(self, memory: Memory) -> tuple[int, int]:
        """From one row to the next, and from one column to the next."""
        tensor = self.tensors[memory]
        by_result, by_term = self.results.strides[tensor], self.terms[-1].strides[tensor]
        return (by_term, by_result) if self.across else (by_result, by_term)


def _coalesce(axes: Sequence[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for axis in axes:
        if merged and merged[-1].strides == tuple(axis.length * each for each in axis.strides):
            merged[-1] = Axis(merged[-1].length * axis.length, axis.strides)
        else:
            merged.append(axis)
    return merged


def arrange(
    shape: Shape, reduced: Shape | None, memories: Sequence[Memory], only_folds: bool
) -> Space:
    tensors = {memory: position for position, memory in enumerate(dict.fromkeys(memories))}
    axes = {
        number: Axis(length, tuple(memory.strides[number] for memory in tensors))
        for number, length in enumerate(shape)
        if length > 1
    }
    unit = Axis(1, (0,) * len(tensors))
    terms = _coalesce([axes.pop(number) for number in reduced or () if number in axes])
    kept = _coalesce(sorted(axes.values(), key=lambda axis: -axis.distance))
    if reduced is None and kept:
        terms = [kept.pop()]
    terms, kept = terms or [unit], kept or [unit]

    across = reduced is not None and _lies_across(kept[-1], terms[-1])
    # So few results would leave most of a vector empty, and their terms can be picked out quickly.
    is_small = kept[-1].length * math.prod(axis.length for axis in terms) < _SMALL_TILE
    across &= not ((only_folds or is_small) and kept[-1].length <= LONGEST_STEP)
    if not across and is_small:
        kept.sort(key=lambda axis: axis.length)
    return Space(kept[:-1], kept[-1], terms, across, tensors)


def _lies_across(results: Axis, terms: Axis) -> bool:
    """Whether results are nearer to one another in memory than terms are."""
    if 1 in (results.length, terms.length):
        return results.length > 1
    pairs = zip(results.strides, terms.strides, strict=True)
    return sum(abs(by_result) for by_result, by_term in pairs if by_term) < terms.distance
