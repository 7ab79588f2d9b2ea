"""A sweep as the tables that the driver reads, and the running of it across a job's threads."""

import math
from collections.abc import Callable

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.kernels.fused import driver, tiles
from tensorwire.kernels.fused.library import Loop
from tensorwire.kernels.fused.schedule import Call, Extent, Place, Schedule, copy_loop_for
from tensorwire.kernels.fused.sweeps import ABSOLUTE
from tensorwire.kernels.vector.loops import Formula

# In elements: what a thread claims at a time, and the least that is worth waking another for.
_BATCH = 1 << 15
_WORTH_SHARING = 1 << 17
# However costly the elements are, a thread claims at least this many.
SMALLEST_SHARED = 1 << 11
# In operations on elements: what a thread does before it looks at the deadline.
_TASK_WORK = 1 << 24
_MOST_TASKS = 1 << 24


class Launch:
    def __init__(self, schedule: Schedule, by_chunks: bool, address_of: Callable[[Loop], int]):
        self._space = space = schedule.space
        self._address_of = address_of
        places, owners = tiles.places_of(schedule), tiles.share_rooms(schedule)
        rooms = list(dict.fromkeys(owners.values()))
        self._tile = tiles.choose_tile(schedule, rooms, by_chunks)

        offsets, end = {}, driver.header_bytes(len(places))
        for room in rooms:
            offsets[room], end = end, end + tiles.room_bytes(space, self._tile, room)
        # The driver aligns its start.
        self.scratch_bytes = end + 64
        literals = [place for place in places if place.literal]
        self._literals = np.array([place.literal for place in literals], "S8")
        first = self._literals.ctypes.data
        self._addresses = {place: first + 8 * number for number, place in enumerate(literals)}

        self.work = space.size * max(1, sum(call.cost for call in schedule.calls))
        rows = [self._describe(place, offsets[owners[place.repeats or place]]) for place in places]
        self._tables = (
            self._describe_sweep(),
            np.array(rows, driver.PLACE),
            *self._list_calls(schedule.calls, places),
            self._list_axes(places),
        )
        del self._addresses, self._address_of, self._space

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self._tables)

    def _describe_sweep(self) -> Array:
        space, tile = self._space, self._tile
        units = math.prod(axis.length for axis in space.outer)
        units *= -(-space.results.length // tile.results) * -(-space.term_count // tile.unit_terms)
        # Costly elements are shared in smaller batches.
        weight = min(max(1, self.work // space.size // 8), _BATCH // SMALLEST_SHARED)
        batch = max(1, _BATCH * units // (space.size * weight))
        self._batches = -(-units // batch) if space.size * weight >= _WORTH_SHARING else 1
        self._tasks = min(self._batches, -(-self.work // _TASK_WORK), _MOST_TASKS)
        quota = -(-units // (batch * self._tasks))
        lengths = len(space.outer), space.results.length, space.term_count
        row = *lengths, *tile, space.across, space.flat, units, batch, quota
        return np.array([row], driver.SWEEP)

    def _describe(self, place: Place, room: int) -> tuple[int, ...]:
        space, memory = self._space, place.memory
        if place.repeats:
            pitch = 0 if space.across else place.itemsize
        else:
            pitch = tiles.room_pitch(space, self._tile, place)
        if memory:
            source = memory.array, memory.offset, memory.chunk_stride
        else:
            source = (ABSOLUTE, self._addresses[place], 0) if place.literal else (-1, 0, 0)
        copy_loop = self._address_of(copy_loop_for(place.itemsize)) if source[0] >= 0 else 0
        linear = memory is None or space.is_linear(memory)
        kind = place.extent is Extent.RESULTS, place.written, linear, place.reach
        return *source, *kind, room, pitch, place.step * place.itemsize, copy_loop

    def _list_calls(self, calls: list[Call], places: list[Place]) -> tuple[Array, Array]:
        numbers = {place: number for number, place in enumerate(places)}
        slots, rows = list(driver.COPY_SLOTS), []
        for loop, extent, operands in calls:
            flat = self._space.flat and isinstance(loop, Formula)
            of_tile = driver.AS_ONE_ROW if flat else driver.BY_ROWS
            shape = driver.BY_RESULTS if extent is Extent.RESULTS else of_tile
            rows.append((self._address_of(loop), len(slots), shape))
            slots += [numbers[place] for place in operands]
        return np.array(rows, driver.CALL), np.array(slots, np.int64)

    def _list_axes(self, places: list[Place]) -> Array:
        space = self._space
        axes = [*space.outer, space.results, *space.terms]
        strides = [
            [axis.strides[space.tensors[place.memory]] if place.memory else 0 for axis in axes]
            for place in places
        ]
        return np.array([*strides, [axis.length for axis in axes]], np.int64)

    def run(self, job: Job, arrays: Array) -> bool:
        """`arrays` has each one's `id`, and room for a counter. Returns whether a check failed."""
        arrays[-1] = 0
        if self._batches == 1:
            return bool(driver.run_units(*self._tables, arrays, np.empty(self.scratch_bytes, "u1")))
        failures: list[bool] = []

        def task(_: int) -> None:
            if not failures and driver.run_units(
                *self._tables, arrays, np.empty(self.scratch_bytes, "u1")
            ):
                failures.append(True)

        job.split(max(self._tasks, min(job.threads, self._batches)), task)
        return bool(failures)
