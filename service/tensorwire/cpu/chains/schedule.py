"""Lists the loops that compute one tile of a sweep, and the places that they read and write."""

import dataclasses
import enum
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.cpu.chains.chain import FOLDS, ChainInput, Folded, Memory, fold_depths, operands_of
from tensorwire.cpu.chains.library import CopyLoop, FoldLoop, Loop
from tensorwire.cpu.chains.space import LONGEST_STEP
from tensorwire.cpu.chains.sweeps import Sweep, memory_of, parts_of
from tensorwire.cpu.codegen.fold_loops import FOLD_LANES, NARROW_ROWS
from tensorwire.cpu.codegen.loops import MOST_LANES, Compute, Formula, Literal, Read

_NEVER_DIRECT = 2**62


class Extent(enum.IntEnum):
    """What a value has an element for."""

    RESULTS = 0
    TILE = 1
    # Each lane of a fold across, of each result.
    LANES = 2


@dataclasses.dataclass(eq=False)
class Place:
    """An operand of loops: a room in the scratch space, or a tile of a tensor in memory.

    A tensor that does not lie as the loop needs is copied through a room.
    """

    extent: Extent
    itemsize: int
    memory: Memory | None = None
    literal: bytes | None = None
    written: bool = False
    # The elements from one column to the next, as the loop expects them.
    step: int = 1
    # The most elements of a row that the loop touches, however short the row is.
    reach: int = MOST_LANES
    # It has no room of its own, but is this room of results, repeated for each term.
    repeats: "Place | None" = None


class LoopCall(NamedTuple):
    loop: Loop
    extent: Extent
    places: list[Place]

    @property
    def cost(self) -> int:
        """Roughly, in additions for each element of its extent."""
        if isinstance(self.loop, FoldLoop):
            return 8 if FOLDS[self.loop.fold].locates else 2
        return self.loop.cost if isinstance(self.loop, Formula) else 1


class Schedule:
    """If `tailored`, a loop does all the operations that lie between two folds."""

    def __init__(self, sweep: Sweep, tailored: bool) -> None:
        self.space = sweep.space()
        self.calls: list[LoopCall] = []
        self._tailored = tailored
        self._terms = list(sweep.terms)
        self._extents: dict[int, Extent] = {}
        self._places: dict[tuple[int, Extent, int, int], Place] = {}
        self._computed: dict[int, Place] = {}
        self._targets: dict[int, Memory] = {}
        for position in sweep.needed():
            self._extents[position] = self._extent_of(position)
        self._checked = {self._copy(term, self._extents[term]) for term in sweep.checks}
        for term, memory in sweep.writes:
            self._direct_to(memory, term)

        groups = list(self._groups())
        group_of = {position: number for number, group in enumerate(groups) for position in group}
        self._shared = {
            operand
            for position, number in group_of.items()
            for operand in operands_of(self._terms[position])
            if group_of.get(operand) != number
        }
        for group in groups:
            if isinstance(term_ := self._terms[group[0]], Folded):
                self._call_fold(term_, group[0])
            else:
                self._call_formula(group)

    @property
    def work(self) -> int:
        """Roughly, in additions."""
        size, terms = self.space.size, self.space.term_count
        return sum(
            c.cost * (size if c.extent is Extent.TILE else size // terms) for c in self.calls
        )

    # What is computed, and in which order

    def _extent_of(self, position: int) -> Extent:
        term = self._terms[position]
        if isinstance(term, ChainInput):
            return self._extent_in(memory_of(term))
        if isinstance(term, Compute):
            return max(self._extents[operand] for operand in term.operands)
        return Extent.RESULTS

    def _extent_in(self, memory: Memory) -> Extent:
        return Extent.TILE if self.space.varies_by_term(memory) else Extent.RESULTS

    def _copy(self, position: int, extent: Extent) -> int:
        self._terms.append(Compute(self._terms[position].dtype, "copy", (position,)))
        self._extents[len(self._terms) - 1] = extent
        return len(self._terms) - 1

    def _direct_to(self, memory: Memory, position: int) -> None:
        """A whole tile is computed where it belongs. Anything else is copied there."""
        extent = self._extent_in(memory)
        in_place = (
            isinstance(self._terms[position], Compute)
            and extent is self._extents[position] is Extent.TILE
            and position not in self._targets
        )
        self._targets[position if in_place else self._copy(position, extent)] = memory

    def _rounds(self) -> dict[int, int]:
        """After how many folds each term is computed: as late as can be, so that few are kept."""
        depths = fold_depths(self._terms)
        rounds = dict.fromkeys(self._targets, max(depths[each] for each in self._extents))
        rounds |= {position: depths[position] for position in self._checked}
        for position in reversed(self._extents):
            term = self._terms[position]
            if isinstance(term, Folded):
                rounds[position] = depths[position] - 1
            for operand in operands_of(term):
                rounds[operand] = min(rounds[position], rounds.get(operand, rounds[position]))
        return rounds

    def _groups(self) -> Iterator[list[int]]:
        """The terms of each loop. In each round come the results, the tile, and then the folds."""
        rounds = self._rounds()

        def turn(position: int) -> tuple[int, int]:
            folded = isinstance(self._terms[position], Folded)
            return rounds[position], Extent.LANES if folded else self._extents[position]

        computed = [each for each in self._extents if operands_of(self._terms[each])]
        for (_, kind), together in itertools.groupby(sorted(computed, key=turn), turn):
            if kind == Extent.LANES:
                yield from map(list, dict.fromkeys(parts_of(self._terms, p) for p in together))
            elif self._tailored:
                yield list(together)
            else:
                yield from ([position] for position in together)

    # The loops

    def _call_formula(self, group: Sequence[int]) -> None:
        extent = self._extents[group[0]]
        terms: list[Read | Literal | Compute] = []
        places: list[Place] = []
        numbers: dict[int, int] = {}

        def number_of(position: int) -> int:
            # The library's loops read an operand that is used twice as two operands.
            if position not in numbers or not self._tailored:
                term = self._terms[position]
                if self._tailored and isinstance(term, Literal):
                    terms.append(term)
                else:
                    places.append(self._read(position, extent, any_step=self._tailored))
                    terms.append(Read(term.dtype, places[-1].step))
                numbers[position] = len(terms) - 1
            return numbers[position]

        for position in group:
            term = self._terms[position]
            assert isinstance(term, Compute)
            terms.append(term._replace(operands=tuple(map(number_of, term.operands))))
            numbers[position] = len(terms) - 1
        written = [each for each in group if each in self._shared or each in self._targets]
        checked = [each for each in group if each in self._checked]
        targets = [self._write(position, extent) for position in written]
        number = numbers.__getitem__
        formula = Formula(tuple(terms), tuple(map(number, written)), tuple(map(number, checked)))
        self.calls.append(LoopCall(formula, extent, places + targets))

    def _call_fold(self, term: Folded, position: int) -> None:
        space, fold = self.space, FOLDS[term.fold]
        # A row that fills a vector is quick to merge, unless positions must be merged too.
        widest = FOLD_LANES if fold.locates else FOLD_LANES - 1
        narrow = self._tailored and not space.across and space.term_count <= widest
        width = space.term_count if narrow else 0
        reach = (
            _NEVER_DIRECT if space.across and space.flat else max(MOST_LANES, NARROW_ROWS * width)
        )
        places = [self._read(self._gathered(term.operands[0]), Extent.TILE, reach=reach)]
        places += [self._read(parameter, Extent.RESULTS) for parameter in term.operands[1:]]
        places += [self._write(part, Extent.RESULTS) for part in parts_of(self._terms, position)]
        places.append(Place(Extent.LANES, fold.state_bytes if space.across else 0))
        self.calls.append(LoopCall(FoldLoop(term.fold, space.across, width), Extent.TILE, places))

    def _gathered(self, position: int) -> int:
        """A fold needs its terms side by side. A loop picks out near ones faster than a copy."""
        term = self._terms[position]
        if not (self._tailored and isinstance(term, ChainInput)):
            return position
        if self._step_in(memory_of(term), term.dtype.itemsize, Extent.TILE) < 2:
            return position
        copy = self._copy(position, Extent.TILE)
        self._shared.add(copy)
        self._call_formula([copy])
        return copy

    # Their operands

    def _write(self, position: int, extent: Extent) -> Place:
        memory = self._targets.get(position)
        place = Place(extent, self._terms[position].dtype.itemsize, memory, written=bool(memory))
        self._computed[position] = place
        return place

    def _read(
        self, position: int, extent: Extent, any_step: bool = False, reach: int = MOST_LANES
    ) -> Place:
        term, computed = self._terms[position], self._computed.get(position)
        if computed is not None and computed.extent is extent:
            computed.reach = max(computed.reach, reach)
            return computed
        size = term.dtype.itemsize
        if computed is not None:
            place = Place(extent, size, step=int(self.space.across), repeats=computed)
            if not self.space.flat and (self.space.across or any_step):
                return place
            return self._spread(position, place)
        if isinstance(term, ChainInput):
            step = self._step_in(memory_of(term), size, extent) if any_step else 1
            place = Place(extent, size, memory_of(term), step=step, reach=reach)
        else:
            assert isinstance(term, Literal)
            place = Place(extent, size, literal=term.content)
        return self._places.setdefault((position, extent, place.step, place.reach), place)

    def _spread(self, position: int, repeated: Place) -> Place:
        key = position, Extent.TILE, 1, MOST_LANES
        if key not in self._places:
            self._places[key] = Place(Extent.TILE, repeated.itemsize)
            loop = copy_loop_for(repeated.itemsize)
            self.calls.append(LoopCall(loop, Extent.TILE, [repeated, self._places[key]]))
        return self._places[key]

    def _step_in(self, memory: Memory, itemsize: int, extent: Extent) -> int:
        space = self.space
        pitch, stride = space.tile_strides(memory)
        if extent is Extent.RESULTS:
            stride = space.results.strides[space.tensors[memory]]
        elif not space.is_linear(memory) or (space.flat and pitch != stride * space.row_length):
            return 1
        return stride // itemsize if stride / itemsize in range(LONGEST_STEP + 1) else 1


def copy_loop_for(itemsize: int) -> CopyLoop:
    return CopyLoop(np.dtype(f"u{itemsize}"))
