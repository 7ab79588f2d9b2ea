"""A sweep as the tables that the driver reads, and as an errand for a job's threads."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.cpu.chains import driver, tiles
from tensorwire.cpu.chains.library import Loop
from tensorwire.cpu.chains.schedule import Extent, Place, Schedule, copy_loop_for
from tensorwire.cpu.chains.space import Space
from tensorwire.cpu.chains.sweeps import ABSOLUTE
from tensorwire.cpu.chains.tiles import TileSize
from tensorwire.cpu.codegen.loops import Formula
from tensorwire.cpu.parallel.errands import Errand

# In cheap elements: what a thread claims at a time, and the least that is worth waking another for.
_BATCH = 1 << 16
_WORTH_SHARING = 1 << 18
# However costly the elements are, a thread claims at least this many.
SMALLEST_SHARED = 1 << 11

AddressOf = Callable[[Loop], int]


def _units_and_batch(space: Space, tile: TileSize, work: int) -> tuple[int, int]:
    units = math.prod(axis.length for axis in space.outer)
    units *= -(-space.results.length // tile.results) * -(-space.term_count // tile.unit_terms)
    weight = min(max(1, work // space.size // 8), _BATCH // SMALLEST_SHARED)
    cheap_elements = space.size * weight
    if cheap_elements < _WORTH_SHARING:
        return units, units
    return units, max(1, _BATCH * units // cheap_elements)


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
        units, batch = _units_and_batch(space, tile, schedule.work)

        # A word for each place, which is its source if it is a literal.
        self._literals = np.array([place.literal or b"" for place in places], "S8")
        literals = range(start := self._literals.ctypes.data, start + self._literals.nbytes, 8)
        place_rows = [
            _place_row(
                space, tile, place, offsets[owners[place.repeats or place]], literal, address_of
            )
            for place, literal in zip(places, literals, strict=True)
        ]
        calls, slots = _call_tables(schedule, places, address_of)
        axes = _axis_table(space, places)
        tables = np.array(place_rows, driver.PLACE), calls, slots, axes
        lengths = len(space.outer), space.results.length, space.term_count
        counts = units, batch, axes.shape[1], len(places), len(calls)
        addresses = [table.ctypes.data for table in tables]
        row = *lengths, *tile, space.across, space.flat, *counts, *addresses
        sweep = np.array([row], driver.SWEEP)
        self._tables = sweep, *tables
        self.nbytes = sum(table.nbytes for table in self._tables)
        # Its frame has each array's `id`. It is valid for as long as this launch is referred to.
        self.errand = Errand(
            driver.run_batch.address, sweep.ctypes.data, -(-units // batch), schedule.work
        )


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
