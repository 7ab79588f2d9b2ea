"""Lists the loops that compute one tile of a phase, and the operands that they read and write.

A schedule sees the arrays only through a `Pattern`, so it holds for every length. A general one
must use only the library's loops: one operation each, on operands whose `step` is 1.

A "value" here is a position in the phase's instructions. `tables` explains tiles, extents and
sources, and `driver` carries a schedule out.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from tensorwire.cpu.chains.chain import FOLDS, ChainInput, Folded, operands_of
from tensorwire.cpu.chains.dataflow import Dataflow
from tensorwire.cpu.chains.frames import Pattern
from tensorwire.cpu.chains.library import FoldLoop, Loop, copy_loop_for
from tensorwire.cpu.chains.phases import Phase
from tensorwire.cpu.chains.tables import Extent, Source
from tensorwire.cpu.codegen.fold_loops import NARROW_ROWS
from tensorwire.cpu.codegen.folding import FOLD_LANES
from tensorwire.cpu.codegen.loops import MOST_LANES, Compute, Formula, Literal, Read

# A reach that no tile has, so that the operand always goes through scratch.
_NEVER_IN_PLACE = 2**62


@dataclasses.dataclass(eq=False)
class Operand:
    source: Source
    extent: Extent
    itemsize: int
    # The elements from one column to the next, as its loops expect them.
    step: int = 1
    # The most elements of a row that its loops touch, however short the row is. The driver copies
    # shorter rows to scratch, so too small a reach lets a loop run past the end of an array.
    reach: int = MOST_LANES
    # For an `ARRAY`: its number among the phase's, and whether it is an output.
    array: int = 0
    written: bool = False
    # For a `LITERAL`: its bytes.
    literal: bytes = b""
    # For a `REPEATED` one: the operand of results that it shows again for each term.
    repeats: "Operand | None" = None


class LoopCall(NamedTuple):
    loop: Loop
    extent: Extent
    # In the order that the loop takes them: those that it reads come first.
    operands: list[Operand]

    @property
    def cost(self) -> int:
        """Roughly, in additions for each element of its extent."""
        if isinstance(self.loop, FoldLoop):
            return 8 if FOLDS[self.loop.fold].locates else 2
        return self.loop.cost if isinstance(self.loop, Formula) else 1


class Schedule:
    """If `specialized`, a loop does all the operations that lie between two folds."""

    def __init__(self, phase: Phase, pattern: Pattern, specialized: bool) -> None:
        self.calls: list[LoopCall] = []
        self._pattern, self._specialized = pattern, specialized
        self._flow = Dataflow(phase, pattern)
        self._instructions = self._flow.instructions
        # What holds each value that a loop has made.
        self._made: dict[int, Operand] = {}
        # Operands that loops can share, by their value, extent, step and reach.
        self._readings: dict[tuple[int, Extent, int, int], Operand] = {}

        groups = list(self._flow.groups(fuse=specialized))
        # A value that never leaves its loop stays in a register.
        self._stored = set(self._flow.targets)
        for group in groups:
            read = {each for value in group for each in operands_of(self._instructions[value])}
            self._stored |= read.difference(group)
        for group in groups:
            if isinstance(first := self._instructions[group[0]], Folded):
                self._call_fold(first, group)
            else:
                self._call_formula(group)

    def _call_formula(self, group: Sequence[int]) -> None:
        extent = self._flow.extents[group[0]]
        body: list[Read | Literal | Compute] = []
        operands: list[Operand] = []
        # From the phase's values to the formula's.
        inside: dict[int, int] = {}

        def bring_in(value: int) -> int:
            # The library's loops read a value that is used twice as two operands.
            if value not in inside or not self._specialized:
                instruction = self._instructions[value]
                if self._specialized and isinstance(instruction, Literal):
                    body.append(instruction)
                else:
                    operands.append(self._read(value, extent, any_step=self._specialized))
                    body.append(Read(instruction.dtype, operands[-1].step))
                inside[value] = len(body) - 1
            return inside[value]

        for value in group:
            compute = self._instructions[value]
            assert isinstance(compute, Compute)
            body.append(compute._replace(operands=tuple(map(bring_in, compute.operands))))
            inside[value] = len(body) - 1
        stored = [value for value in group if value in self._stored]
        checked = tuple(inside[value] for value in group if value in self._flow.checked)
        formula = Formula(tuple(body), tuple(inside[value] for value in stored), checked)
        operands += [self._write(value, extent) for value in stored]
        self.calls.append(LoopCall(formula, extent, operands))

    def _call_fold(self, folded: Folded, parts: Sequence[int]) -> None:
        layout, fold = self._pattern.layout, FOLDS[folded.fold]
        # A row that fills a vector is quick to merge, unless positions must be merged too.
        is_narrow = self._specialized and (layout.width < FOLD_LANES or fold.locates)
        width = layout.width if is_narrow else 0
        reach = max(MOST_LANES, NARROW_ROWS * width)
        if layout.across and layout.flat:
            # The loop takes a whole vector from each of the short rows, even the last.
            reach = _NEVER_IN_PLACE
        terms, *parameters = folded.operands
        operands = [
            self._read_terms(terms, reach),
            *[self._read(value, Extent.RESULTS) for value in parameters],
            *[self._write(value, Extent.RESULTS) for value in parts],
            # Only a fold across keeps its lanes in scratch, from one tile to the next.
            Operand(Source.COMPUTED, Extent.LANES, fold.state_bytes if layout.across else 0),
        ]
        loop = FoldLoop(folded.fold, bool(layout.across), width)
        self.calls.append(LoopCall(loop, Extent.TILE, operands))

    def _read_terms(self, value: int, reach: int) -> Operand:
        """A fold needs its terms side by side. A loop picks out near ones faster than a copy."""
        read = self._instructions[value]
        step = self._pattern.accesses[read.array].step if isinstance(read, ChainInput) else 1
        if step < 2 or not self._specialized:
            return self._read(value, Extent.TILE, reach=reach)
        picking = Formula((Read(read.dtype, step), Compute(read.dtype, "copy", (0,))), written=(1,))
        return self._through(picking, self._read(value, Extent.TILE, any_step=True))

    def _through(self, loop: Loop, source: Operand) -> Operand:
        """Have `loop` copy an operand to a whole tile in scratch."""
        copy = Operand(Source.COMPUTED, Extent.TILE, source.itemsize)
        self.calls.append(LoopCall(loop, Extent.TILE, [source, copy]))
        return copy

    def _write(self, value: int, extent: Extent) -> Operand:
        operand = Operand(Source.COMPUTED, extent, self._instructions[value].dtype.itemsize)
        if value in self._flow.targets:
            operand.source, operand.written = Source.ARRAY, True
            operand.array = self._flow.targets[value]
        self._made[value] = operand
        return operand

    def _read(
        self, value: int, extent: Extent, any_step: bool = False, reach: int = MOST_LANES
    ) -> Operand:
        """With `any_step`, the loop is compiled for whatever `step` the operand has."""
        if made := self._made.get(value):
            if made.extent is not extent:
                return self._repeat(value, made, any_step)
            made.reach = max(made.reach, reach)
            return made
        instruction = self._instructions[value]
        operand = Operand(Source.TERM_COUNT, extent, instruction.dtype.itemsize)
        if isinstance(instruction, Literal):
            operand.source, operand.literal = Source.LITERAL, instruction.content
        elif isinstance(instruction, ChainInput):
            operand.source, operand.array, operand.reach = Source.ARRAY, instruction.array, reach
            if any_step:
                access = self._pattern.accesses[instruction.array]
                operand.step = access.step if extent is Extent.TILE else access.result_step
        return self._readings.setdefault((value, extent, operand.step, operand.reach), operand)

    def _repeat(self, value: int, results: Operand, any_step: bool) -> Operand:
        """A value of results, for a loop over the tile."""
        layout, size = self._pattern.layout, results.itemsize
        # Across, a row runs through the results. Otherwise it stays on one.
        step = 1 if layout.across else 0
        repeated = Operand(Source.REPEATED, Extent.TILE, size, step, repeats=results)
        if not layout.flat and (step == 1 or any_step):
            return repeated
        key = value, Extent.TILE, 1, MOST_LANES
        if key not in self._readings:
            self._readings[key] = self._through(copy_loop_for(size), repeated)
        return self._readings[key]
