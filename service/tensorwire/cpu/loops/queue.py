"""Native code puts its large maps off, so that neighbouring statements and rounds run together.

A map waits in a queue until something else needs its memory, or `tiling` can take no more. Threads
then share the tiles. Each element is computed as it would have been at once, so no bit changes.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.addresses import start_address
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.codegen.native import LoadedCode
from tensorwire.cpu.loops import tiling
from tensorwire.cpu.loops.heap import Heap, UnrepresentableError
from tensorwire.cpu.loops.layout import WORD
from tensorwire.cpu.loops.tasks import NO_FRAME, ROW_GROUP
from tensorwire.cpu.parallel.loop import ParallelLoop
from tensorwire.ir.graph import Step

# In additions: what a map does before it is compiled for the queue, and between looks for that.
WORTH_COMPILING, _BETWEEN_LOOKS = 1 << 24, 1 << 21
# A lighter queue does not repay a call of Python.
WORTH_SHARING = 1 << 19
# A tile of more rows than this has whole groups of them.
_MANY_ROWS = 1024

_Queue: Any = np.ctypeslib.as_ctypes_type(tiling.QUEUE)
_Map: Any = np.ctypeslib.as_ctypes_type(tiling.MAP)
_ENTRIES_BYTES = tiling.MOST_ENTRIES * tiling.ENTRY.itemsize
_OWNERS_BYTES = tiling.MOST_OWNERS * tiling.OWNER.itemsize
_ROOM_BYTES = _ENTRIES_BYTES + _OWNERS_BYTES + tiling.MOST_FRAME_WORDS * WORD


class CompiledMaps(NamedTuple):
    code: LoadedCode
    # For each map, the fields of a `tiling.MAP`.
    fields: Sequence[tuple[int, ...]]

    @property
    def nbytes(self) -> int:
        return self.code.nbytes


class QueuedMaps:
    """The maps of one graph, by number. A loop's are compiled once one has done enough work."""

    def __init__(
        self,
        maps: Sequence[tuple[Step, Step]],
        compile_maps: Callable[[Sequence[Step]], CompiledMaps],
    ) -> None:
        self._maps, self._compile_maps = maps, compile_maps
        # Runs count these down without a lock, since a lost count only delays the compiler.
        self.credits = (ctypes.c_int64 * len(maps))(*[WORTH_COMPILING] * len(maps))
        self.table_type = _Map * len(maps)
        # The loops that have been asked for, with the numbers of their maps. It is replaced whole.
        self.wanted: dict[Step, list[int]] = {}

    def want(self, number: int) -> tuple[Step, list[int]]:
        """Returns the map's loop, which is the key in `COMPILER`, and the numbers of its maps."""
        _, loop = self._maps[number]
        numbers = [at for at, (_, each) in enumerate(self._maps) if each is loop]
        self.wanted = self.wanted | {loop: numbers}
        self.credits[number] = _BETWEEN_LOOKS
        COMPILER.submit(loop, lambda: self._compile_maps([self._maps[at][0] for at in numbers]))
        return loop, numbers


class Queue:
    """For one run."""

    def __init__(self, maps: QueuedMaps, job: Job, heap: Heap) -> None:
        self._maps, self._job, self._heap = maps, job, heap
        self._table = maps.table_type()
        self._state = _Queue(threads=job.threads, worth_sharing=WORTH_SHARING)
        self._state.maps, self._state.credits = map(ctypes.addressof, (self._table, maps.credits))
        self.address = ctypes.addressof(self._state)
        # The memory and the code that those point to.
        self._held: list[object] = []
        for loop, numbers in maps.wanted.items():
            self._attach(loop, numbers)

    def _attach(self, loop: Step, numbers: Sequence[int]) -> None:
        if compiled := COMPILER.get(loop):
            if not (state := self._state).entries:
                self._held.append(room := self._heap.take(_ROOM_BYTES))
                state.entries = start_address(room)
                state.owners = state.entries + _ENTRIES_BYTES
                state.frames = state.owners + _OWNERS_BYTES
            self._held.append(compiled)
            for number, fields in zip(numbers, compiled.fields, strict=True):
                self._table[number] = fields

    def compile(self, number: int) -> None:
        self._attach(*self._maps.want(number))

    def run(self) -> None:
        """The loop has gone on past a check that fails here, so only a new run finds its error."""
        state = self._state
        if state.count:
            tiling.run_if_light(self.address)
        if state.count:
            # A lone map leaves no gaps, whatever it touches.
            width = state.width if state.count > 1 else 0
            state.tile_rows = self._tile_rows(width)
            state.tiles = tiles = -(-state.rows // state.tile_rows)
            self._share(tiling.run_tile.address, tiles)
            if width and tiles > 1:
                self._share(tiling.run_gaps.address, tiles - 1)
            tiling.clear(self.address)
        if state.has_failed:
            raise UnrepresentableError

    def _tile_rows(self, width: int) -> int:
        """Each thread gets as many tiles as the others."""
        state = self._state
        rounds = max(state.rows // max(width, state.cached_rows, 1) // state.threads, 1)
        rows: int = -(-state.rows // (rounds * state.threads))
        return rows + -rows % ROW_GROUP if rows > _MANY_ROWS else rows

    def _share(self, function: int, tasks: int) -> None:
        ParallelLoop(function, self.address, tasks, self._state.work).run(self._job, NO_FRAME)
