"""A sweep as the tables that the driver reads, and the running of it across a job's threads."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8
from tensorwire.core.job import Job
from tensorwire.kernels.fused import driver, tiles
from tensorwire.kernels.fused.library import Loop
from tensorwire.kernels.fused.schedule import Extent, Place, Schedule, copy_loop_for
from tensorwire.kernels.fused.space import Space
from tensorwire.kernels.fused.sweeps import ABSOLUTE
from tensorwire.kernels.fused.tiles import TileSize
from tensorwire.kernels.vector.loops import Formula

# In cheap elements: what a thread claims at a time, and the least that is worth waking another for.
_BATCH = 1 << 15
_WORTH_SHARING = 1 << 18
# However costly the elements are, a thread claims at least this many.
SMALLEST_SHARED = 1 << 11
# In additions: what a thread does before it looks at the deadline.
_TASK_WORK = 1 << 24

_RUN_UNITS: Any = driver.run_units

AddressOf = Callable[[Loop], int]


class _Sharing(NamedTuple):
    """A task claims up to `quota` batches, each of `batch` units."""

    units: int
    batch: int
    quota: int
    tasks: int


def _share(space: Space, tile: TileSize, work: int) -> _Sharing:
    units = math.prod(axis.length for axis in space.outer)
    units *= -(-space.results.length // tile.results) * -(-space.term_count // tile.unit_terms)
    weight = min(max(1, work // space.size // 8), _BATCH // SMALLEST_SHARED)
    cheap_elements = space.size * weight
    if cheap_elements < _WORTH_SHARING:
        return _Sharing(units, units, 1, 1)
    batch = max(1, _BATCH * units // cheap_elements)
    batches = -(-units // batch)
    tasks = min(batches, -(-work // _TASK_WORK))
    return _Sharing(units, batch, -(-batches // tasks), tasks)


class Launch:
    def __init__(self, schedule: Schedule, by_chunks: bool, address_of: AddressOf) -> None:
        space, places = schedule.space, tiles.places_of(schedule)
        owners = tiles.share_rooms(schedule)
        rooms = list(dict.fromkeys(owners.values()))
        tile = tiles.choose_tile(schedule, rooms, by_chunks)
        offsets, end = {}, driver.header_bytes(len(places))
        for room in rooms:
            offsets[room], end = end, end + tiles.room_bytes(space, tile, room)
        self.scratch_bytes = end + driver.ALIGNMENT
        self.work = schedule.work
        self._sharing = units, batch, quota, _ = _share(space, tile, self.work)

        # A word for each place, which is its source if it is a literal.
        self._literals = np.array([place.literal or b"" for place in places], "S8")
        literals = range(start := self._literals.ctypes.data, start + self._literals.nbytes, 8)
        place_rows = [
            _place_row(
                space, tile, place, offsets[owners[place.repeats or place]], literal, address_of
            )
            for place, literal in zip(places, literals, strict=True)
        ]
        lengths = len(space.outer), space.results.length, space.term_count
        sweep_row = *lengths, *tile, space.across, space.flat, units, batch, quota
        self._tables = (
            np.array([sweep_row], driver.SWEEP),
            np.array(place_rows, driver.PLACE),
            *_call_tables(schedule, places, address_of),
            _axis_table(space, places),
        )
        self.nbytes = sum(table.nbytes for table in self._tables)

    def run(self, job: Job, arrays: Array) -> bool:
        """`arrays` has each one's `id`. Returns whether a check failed."""
        units, batch, _, tasks = self._sharing
        if batch >= units:
            return self._run_quota(arrays, np.zeros((1, driver.COUNTER_WORDS), INT64), 0)
        counters = np.zeros((job.threads, driver.COUNTER_WORDS), INT64)
        failures: list[bool] = []

        def task(number: int) -> None:
            if not failures and self._run_quota(arrays, counters, number):
                failures.append(True)

        # With the spare tasks, every thread has a part in the last quota.
        job.split(min(tasks + job.threads - 1, -(-units // batch)), task)
        return bool(failures)

    def _run_quota(self, arrays: Array, counters: Array, home: int) -> bool:
        scratch = np.empty(self.scratch_bytes, UINT8)
        return bool(_RUN_UNITS.unchecked(*self._tables, arrays, counters, home, scratch))


def _place_row(
    space: Space, tile: TileSize, place: Place, room: int, literal: int, address_of: AddressOf
) -> tuple[int, ...]:
    memory = place.memory
    if place.repeats:
        pitch = 0 if space.across else place.itemsize
    else:
        pitch = tiles.room_pitch(space, tile, place)
    if memory:
        source = memory.array, memory.offset, memory.chunk_stride
    else:
        source = (ABSOLUTE, literal, 0) if place.literal else (driver.NO_ARRAY, 0, 0)
    copy_loop = address_of(copy_loop_for(place.itemsize)) if memory or place.literal else 0
    linear = memory is None or space.is_linear(memory)
    kind = place.extent is Extent.RESULTS, place.written, linear, place.reach
    return *source, *kind, room, pitch, place.step * place.itemsize, copy_loop


def _call_tables(
    schedule: Schedule, places: Sequence[Place], address_of: AddressOf
) -> tuple[Array, Array]:
    """The calls, and the slots that they point into."""
    numbers = {place: number for number, place in enumerate(places)}
    slots, rows = list(driver.COPY_SLOTS), []
    for loop, extent, operands in schedule.calls:
        flat = schedule.space.flat and isinstance(loop, Formula)
        of_tile = driver.AS_ONE_ROW if flat else driver.BY_ROWS
        shape = driver.BY_RESULTS if extent is Extent.RESULTS else of_tile
        rows.append((address_of(loop), len(slots), shape))
        slots += [numbers[place] for place in operands]
    return np.array(rows, driver.CALL), np.array(slots, np.int64)


def _axis_table(space: Space, places: Sequence[Place]) -> Array:
    axes = [*space.outer, space.results, *space.terms]
    strides = [
        [axis.strides[space.tensors[place.memory]] if place.memory else 0 for axis in axes]
        for place in places
    ]
    return np.array([*strides, [axis.length for axis in axes]], np.int64)
