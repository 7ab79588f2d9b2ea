"""Decides the extent of each of a phase's values, and groups the values into loops, in order."""

import itertools
from collections.abc import Iterator

from tensorwire.cpu.chains.chain import ChainInput, Folded, fold_depths, operands_of, parts_of
from tensorwire.cpu.chains.frames import Pattern
from tensorwire.cpu.chains.phases import Phase
from tensorwire.cpu.chains.tables import Extent
from tensorwire.cpu.codegen.loops import Compute


class Dataflow:
    """It adds copies to the phase's instructions, so that these hold:

    - Each target and each checked value is made by a `Compute`, and has one of those two uses.
    - A target has the extent of its array.
    """

    def __init__(self, phase: Phase, pattern: Pattern) -> None:
        self._pattern = pattern
        self.instructions = list(phase.instructions)
        # Of each value that is needed, in order.
        self.extents: dict[int, Extent] = {}
        for value in phase.needed():
            self.extents[value] = self._extent_of(value)
        self.checked = {self._copy(value, self.extents[value]) for value in phase.checks}
        # The array that each of these values is written to.
        self.targets: dict[int, int] = {}
        for value, array in phase.writes:
            extent = self._extent_in(array)
            is_whole_tile = extent is self.extents[value] is Extent.TILE
            is_free = isinstance(self.instructions[value], Compute) and value not in self.targets
            self.targets[value if is_whole_tile and is_free else self._copy(value, extent)] = array

    def _extent_of(self, value: int) -> Extent:
        instruction = self.instructions[value]
        if isinstance(instruction, ChainInput):
            return self._extent_in(instruction.array)
        if isinstance(instruction, Compute):
            return max(self.extents[operand] for operand in instruction.operands)
        return Extent.RESULTS

    def _extent_in(self, array: int) -> Extent:
        return Extent.TILE if self._pattern.accesses[array].varies_by_term else Extent.RESULTS

    def _copy(self, value: int, extent: Extent) -> int:
        self.extents[copy := len(self.instructions)] = extent
        self.instructions.append(Compute(self.instructions[value].dtype, "copy", (value,)))
        return copy

    def _rounds(self) -> dict[int, int]:
        """After how many folds each value is computed: as late as can be, so that few are kept."""
        depths = fold_depths(self.instructions)
        rounds = dict.fromkeys(self.targets, max(depths[each] for each in self.extents))
        rounds |= {value: depths[value] for value in self.checked}
        for value in reversed(self.extents):
            instruction = self.instructions[value]
            if isinstance(instruction, Folded):
                rounds[value] = depths[value] - 1
            for operand in operands_of(instruction):
                rounds[operand] = min(rounds[value], rounds.get(operand, rounds[value]))
        return rounds

    def groups(self, fuse: bool) -> Iterator[list[int]]:
        """The values of each loop: one fold's, one operation's, or all that can `fuse`.

        In each round come the values of results, then those of the tile, and then the folds.
        """
        rounds = self._rounds()

        def order(value: int) -> tuple[int, bool, Extent]:
            return rounds[value], isinstance(self.instructions[value], Folded), self.extents[value]

        computed = [each for each in self.extents if operands_of(self.instructions[each])]
        for (_, are_folds, _), values in itertools.groupby(sorted(computed, key=order), order):
            if are_folds:
                yield from map(list, dict.fromkeys(parts_of(self.instructions, v) for v in values))
            elif fuse:
                yield list(values)
            else:
                yield from ([value] for value in values)
