"""The Python side of a phase's frames: the blank that each run copies, and the pattern in one."""

from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.cpu.chains.chain import FOLDS, ChainInput, Folded
from tensorwire.cpu.chains.nest import IGNORED_AXIS
from tensorwire.cpu.chains.phases import Phase
from tensorwire.cpu.chains.tables import Access, ArrayEntry, Axis, Layout, Nest
from tensorwire.cpu.parallel.records import Packer


class Pattern(NamedTuple):
    """How a phase's arrays lie. It has no lengths, so a program for it serves many shapes."""

    layout: Layout
    accesses: tuple[Access, ...]

    @classmethod
    def of(cls, words: Array) -> "Pattern":
        numbers, first, size = words.tolist(), len(Layout._fields), len(Access._fields)
        accesses = [Access(*numbers[at : at + size]) for at in range(first, len(numbers), size)]
        return cls(Layout(*numbers[:first]), tuple(accesses))

    def general(self) -> "Pattern":
        """Without what only specialized loops make use of."""
        accesses = tuple([Access(each.varies_by_term) for each in self.accesses])
        return Pattern(Layout(self.layout.across, self.layout.flat), accesses)


def _itemsizes(phase: Phase) -> list[int]:
    """For each array; 0 if it is neither read nor written."""
    sizes = [0] * len(phase.maps)
    for value in phase.needed():
        if isinstance(read := phase.instructions[value], ChainInput):
            sizes[read.array] = read.dtype.itemsize
    for value, array in phase.writes:
        sizes[array] = phase.instructions[value].dtype.itemsize
    return sizes


class BlankFrame(NamedTuple):
    words: Array
    # Where a frame has its `Pattern`, and the lengths of the phase's axes.
    pattern: slice
    lengths: slice


def blank_frame(phase: Phase) -> BlankFrame:
    count, written = len(phase.maps), {each.array for each in phase.writes}
    needed = [phase.instructions[value] for value in phase.needed()]
    folds = [FOLDS[each.fold] for each in needed if isinstance(each, Folded)]
    # The last is for what the maps call None.
    names = [*phase.kept, *(phase.reduced or ()), phase.chunk_axis, None]
    numbers = {name: number for number, name in enumerate(names)}
    axes = [Axis(length=1, strides=number * count) for number in range(len(names))]
    arrays, maps = [], list[int]()
    for array, (own, itemsize) in enumerate(zip(phase.maps, _itemsizes(phase), strict=True)):
        arrays.append(ArrayEntry(len(own), len(maps), itemsize, written=array in written))
        maps += [numbers.get(axis, IGNORED_AXIS) for axis in own]

    packer, rank = Packer(Nest), len(phase.kept) + len(phase.reduced or ())
    nest = Nest(
        array_count=count,
        kept_rank=len(phase.kept),
        reduced_rank=len(phase.reduced or ()),
        is_elementwise=phase.reduced is None,
        has_folds=bool(folds),
        ends_with_folds=bool(folds) and phase.ends_with_folds(),
        by_chunks=phase.chunk_axis is not None,
        locates=any(each.locates for each in folds),
        arrays=packer.add(arrays),
        maps=packer.add([maps]),
        phase_axes=packer.add(axes),
        lengths=packer.add([[1] * rank]),
        axes=packer.add([axes[-1]] * len(axes)),
        strides=packer.add([[0] * count] * len(axes)),
        layout=packer.add([Layout()]),
        accesses=packer.add([Access()] * count),
    )
    lengths = slice(nest.lengths, nest.lengths + rank)
    return BlankFrame(packer.finish(nest), slice(nest.layout, None), lengths)
