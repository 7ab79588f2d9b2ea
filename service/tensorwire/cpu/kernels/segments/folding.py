"""Folds rows into segments over several threads.

Floats are added in an order that the shapes alone decide, so the thread count never shows.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, INT64, DType
from tensorwire.core.job import Job
from tensorwire.core.shapes import unravel
from tensorwire.cpu.kernels.segments import loops
from tensorwire.cpu.kernels.streams import StreamedRows
from tensorwire.cpu.parallel.loop import ParallelLoop

Rows: TypeAlias = Array | StreamedRows

_FOLDS = {loops.SUM: np.add, loops.MIN: np.minimum, loops.MAX: np.maximum}
_TASK_ELEMENTS = 1 << 20
_CONVERTED_ELEMENTS = 1 << 16
_TILE_COLUMNS = 1 << 10
_SURVEYED_IDS = 1 << 15
# Threads share sorted rows in blocks that are so many to a task.
_BLOCKS_TO_A_TASK = 8
# `Ids.changes` has a bit for each id, and a block of rows starts with a word of those.
_IDS_IN_A_WORD = 64
_TOTAL_BYTES = 8
# The most arrays of a block's size that converting it, or finishing its totals, holds at once.
_TEMPORARY_ARRAYS = 6


class Ids(NamedTuple):
    values: Array
    lowest: int
    highest: int
    sorted: bool
    changes: Array


class Terms(NamedTuple):
    """How a block of elements becomes the numbers that are folded: `parts` columns for each."""

    total_dtype: DType
    convert: Callable[[Array], Array] | None = None
    parts: int = 1


def survey_bytes(rows: int, dtype: DType) -> int:
    change_bits = INT64.itemsize * (rows // _IDS_IN_A_WORD + 1)
    widened_ids = 0 if dtype.itemsize == INT64.itemsize else INT64.itemsize * rows
    return change_bits + widened_ids


def survey(job: Job, ids: Array) -> Ids:
    """Read the ids once. Unsigned ones past the range of int64 show as negative."""
    narrow = ids.itemsize < 8
    values = job.empty(ids.shape, INT64) if narrow else ids.view(INT64)
    changes = job.empty((-(-ids.size // _IDS_IN_A_WORD),), INT64)
    if not ids.size:
        return Ids(values, 0, -1, True, changes)
    if narrow:
        job.split_tiles(ids.shape, lambda box: np.copyto(values[box], ids[box]))
    findings = np.empty((math.ceil(ids.size / _SURVEYED_IDS), 3), INT64)
    frame = loops.Survey(ids.size, *(each.ctypes.data for each in (values, changes, findings)))
    loop = ParallelLoop(loops.survey.address, _SURVEYED_IDS, len(findings), ids.size)
    loop.run(job, np.array(frame, INT64))
    lows, highs, descents = findings.T.tolist()
    return Ids(values, min(lows), max(highs), not any(descents), changes)


def _whole_words(rows: int) -> int:
    return max(1, rows // _IDS_IN_A_WORD) * _IDS_IN_A_WORD


def block_rows(width: int, converted: bool) -> int:
    elements = _CONVERTED_ELEMENTS if converted else _TASK_ELEMENTS
    return _whole_words(elements // min(width, _TILE_COLUMNS))


def _layers(rows: int, segments: int) -> int:
    """Unsorted rows are shared among this many sets of totals, where those are cheap to add up."""
    if rows >= max(256 * segments, 1 << 16):
        return 8
    return 2 if rows >= 8 * segments else 1


def scratch_bytes(rows: int, width: int, segments: int, parts: int) -> tuple[int, int]:
    """What `fold` allocates once, and in each thread."""
    heads = rows // block_rows(max(width, 1), True) + 1
    rows_of_totals = max(segments + heads, segments * _layers(rows, segments))
    block = min(_CONVERTED_ELEMENTS, max(rows, segments) * width)
    return _TOTAL_BYTES * rows_of_totals * width * parts, _TOTAL_BYTES * _TEMPORARY_ARRAYS * block


def _filled(job: Job, shape: tuple[int, ...], dtype: DType, mode: int) -> Array:
    ends = (np.inf, -np.inf) if dtype == FLOAT64 else (np.iinfo(dtype).max, np.iinfo(dtype).min)
    totals = job.empty(shape, dtype)
    flat, start_value = totals.reshape(-1), (0, *ends)[mode]
    job.split_range(
        flat.size, _TASK_ELEMENTS, lambda start, stop: flat[start:stop].fill(start_value)
    )
    return totals


def _fold_sorted(job: Job, mode: int, block: int, *arrays: Array) -> None:
    """The arrays are those of `SortedRows`."""
    x, totals = arrays[0], arrays[-1]
    pitches = (each.strides[0] // each.itemsize for each in (x, totals))
    addresses = (each.ctypes.data for each in arrays)
    frame = loops.SortedRows(mode, loops.TERM_DTYPES.index(x.dtype), *x.shape, *pitches, *addresses)
    loop = ParallelLoop(loops.fold_sorted.address, block, math.ceil(len(x) / block), x.size)
    loop.run(job, np.array(frame, INT64))


def fold(job: Job, mode: int, x: Rows, ids: Ids, segments: int, terms: Terms) -> Array:
    """The totals of the rows of a 2-D `x`, as `[segments, width * parts]`."""
    rows, width = x.shape
    step = block_rows(width, terms.convert is not None)
    # Even tiles, so that no last one has a single column, which the loops take as contiguous.
    tiles = -(-width // _TILE_COLUMNS)
    cuts = [width * tile // tiles for tile in range(tiles + 1)]

    # A stream's rows are computed at each reading, so one task takes all their tiles.
    streamed = isinstance(x, StreamedRows)
    shares = [range(tiles)] if streamed else [range(tile, tile + 1) for tile in range(tiles)]

    def tiles_of(start: int, stop: int, share: int) -> Iterator[tuple[Array, slice]]:
        block = x[start:stop]
        for tile in shares[share]:
            values = block[:, cuts[tile] : cuts[tile + 1]]
            columns = slice(cuts[tile] * terms.parts, cuts[tile + 1] * terms.parts)
            yield terms.convert(values) if terms.convert else values, columns

    if ids.sorted:
        # Those that are computed or converted on the way are shared by the task.
        is_at_hand = not (streamed or terms.convert)
        block = step if terms.convert else _whole_words(step // _BLOCKS_TO_A_TASK)
        taken = max(rows, 1) if is_at_hand else step // block * block
        shape = segments + math.ceil(rows / block), width * terms.parts
        both = _filled(job, shape, terms.total_dtype, mode)
        totals, heads = both[:segments], both[segments:]

        def fold_part(index: int) -> None:
            number, share = divmod(index, len(shares))
            start = number * taken
            for values, columns in tiles_of(start, start + taken, share):
                arrays = (
                    values,
                    ids.values[start:],
                    ids.changes[start // _IDS_IN_A_WORD :],
                    totals[:, columns],
                    heads[start // block :, columns],
                )
                _fold_sorted(job if is_at_hand else Job(), mode, block, *arrays)

        (Job() if is_at_hand else job).split(math.ceil(rows / taken) * len(shares), fold_part)
        loops.scatter(mode, heads, np.ascontiguousarray(ids.values[::block]), totals, 0)
        return totals

    layers = _layers(rows, segments)
    stack = _filled(job, (layers, segments, width * terms.parts), terms.total_dtype, mode)
    # Each segment still sees its rows in order, so this split alone may follow the thread count.
    worthwhile = terms.convert is None and width >= 8 and rows * width > _TASK_ELEMENTS
    bands = max(1, job.threads // (layers * tiles)) if worthwhile and not streamed else 1
    if isinstance(x, StreamedRows) and layers >= job.threads:
        step = min(step, x.stream.thickness)

    def scatter_part(index: int) -> None:
        layer, share, band = unravel(index, (layers, len(shares), bands))
        first, last = segments * band // bands, segments * (band + 1) // bands
        end = rows * (layer + 1) // layers
        for start in range(rows * layer // layers, end, step):
            job.check()
            for values, columns in tiles_of(start, min(end, start + step), share):
                part = stack[layer, first:last, columns]
                loops.scatter(mode, values, ids.values[start:], part, first)

    def merge(start: int, stop: int) -> None:
        first, *others = stack.reshape(layers, -1)[:, start:stop]
        for other in others:
            _FOLDS[mode](first, other, out=first)

    sharer = job if rows * width > _CONVERTED_ELEMENTS else Job()
    sharer.split(layers * len(shares) * bands, scatter_part)
    job.split_range(stack[0].size if layers > 1 else 0, _CONVERTED_ELEMENTS, merge)
    return np.asarray(stack[0])
