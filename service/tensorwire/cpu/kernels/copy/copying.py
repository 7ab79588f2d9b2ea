"""Threaded copies between any two layouts: merges axes, picks a method and splits the work."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.addresses import start_address
from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.cpu.kernels.copy import loops
from tensorwire.cpu.numba.compiler import CFunction
from tensorwire.cpu.numba.shuffles import WAYS, WIDTHS
from tensorwire.cpu.parallel.loop import ParallelLoop

# Under this many elements, NumPy's copy is over before ours is planned.
_FEW_ELEMENTS = 4096
_PIECE_BYTES = 256 << 10
_TILE_BYTES = 32 << 10
_FEW_ROWS_TILE_BYTES = 16 << 10
# A target this large would only push everything else out of the cache, so it is written past it.
_STREAM_BYTES = 12 << 20
_LONG_RUN_BYTES = 256
_TABLE_ELEMENTS = 256
# A transposed tile's least columns, by element width.
_TILE_COLUMNS = {1: 512, 2: 256, 4: 256, 8: 128}
_NO_TABLE = np.zeros(0, np.int64)


class _Axis(NamedTuple):
    length: int
    source: int
    target: int


_SINGLE = _Axis(1, 0, 0)


class _Method(NamedTuple):
    code: int
    axes: list[_Axis]
    tile_rows: int
    tile_columns: int
    table: Array = _NO_TABLE


def _merged_axes(given: list[_Axis], itemsize: int) -> list[_Axis]:
    """The axes in bytes, ending with the element's own and merged wherever they can be."""
    axes = [_Axis(itemsize, 1, 1)]
    for length, stride, to_stride in reversed(given):
        inner = axes[-1]
        if stride == inner.length * inner.source and to_stride == inner.length * inner.target:
            axes[-1] = _Axis(length * inner.length, inner.source, inner.target)
        elif length > 1:
            axes.append(_Axis(length, stride, to_stride))
    return axes[::-1]


def _take_rows(axes: list[_Axis]) -> tuple[list[_Axis], _Axis]:
    """Set apart the axis along which the source is most nearly contiguous."""
    if not axes:
        return [], _SINGLE
    index = min(range(len(axes)), key=lambda i: (abs(axes[i].source) or math.inf, -i))
    return axes[:index] + axes[index + 1 :], axes[index]


def _element_method(axes: list[_Axis], width: int) -> _Method | None:
    """The SIMD or table method for elements of a native width, if one applies."""
    *outer, columns = axes
    if columns.target != width:
        return None
    per_tile = _TILE_BYTES // width
    rest, rows = _take_rows(outer)
    plane = [*rest, rows, columns]
    transposed = rows.source == width
    if transposed and max(rows.length, columns.length) >= 32:
        if columns.length in WAYS and rows.target == columns.length * width:
            return _Method(loops.ZIP, plane, per_tile // 2, columns.length)
        if rows.length in WAYS and columns.source == rows.length * width:
            # Tiles are short, so that reading one overlaps with writing the one before.
            return _Method(loops.UNZIP, plane, rows.length, per_tile // 32)
    if columns.source == 0 and columns.length > 4:
        tile_columns = min(columns.length, per_tile)
        return _Method(loops.FILL, [_SINGLE, *axes], per_tile // tile_columns, tile_columns)
    if transposed and min(rows.length, columns.length) >= 4 and rows.length * columns.length >= 64:
        # The tiles of few rows are small, so that reading one overlaps with writing another.
        capacity = (_FEW_ROWS_TILE_BYTES if rows.length < 16 else loops.SCRATCH_BYTES) // width
        tile_columns = min(
            columns.length, max(_TILE_COLUMNS[width], capacity // rows.length // 64 * 64)
        )
        fit = capacity // tile_columns
        tile_rows = rows.length if rows.length <= fit else fit // 16 * 16
        return _Method(loops.TRANSPOSE, plane, tile_rows, tile_columns)
    return _table_method(axes, width) if columns.length <= 16 else None


def _table_method(axes: list[_Axis], width: int) -> _Method:
    """Gather the short inner axes, as far as the target is contiguous, by a table of offsets."""
    outer = [_SINGLE, *axes]
    table = np.zeros(1, np.int64)
    while (
        outer[-1].target == table.size * width and outer[-1].length * table.size <= _TABLE_ELEMENTS
    ):
        axis = outer.pop()
        table = (np.arange(axis.length)[:, None] * axis.source + table).ravel()
    plane = [*outer, _Axis(table.size, 0, width)]
    return _Method(loops.TABLE, plane, _TILE_BYTES // width // table.size, table.size, table)


def _byte_method(axes: list[_Axis], run: _Axis) -> _Method:
    if run.length >= _LONG_RUN_BYTES or not axes:
        tile_columns = min(run.length, _PIECE_BYTES)
        plane = [*(axes or [_SINGLE]), run]
        return _Method(loops.RUNS, plane, max(1, _TILE_BYTES // tile_columns), tile_columns)
    *outer, columns = axes
    rest, rows = _take_rows(outer)
    per_tile = _TILE_BYTES // run.length
    transposed = 0 < abs(rows.source) < abs(columns.source)
    tile_columns = min(columns.length, math.isqrt(per_tile) if transposed else per_tile)
    return _Method(loops.ITEMS, [*rest, rows, columns], per_tile // tile_columns, tile_columns)


def _piece_count(nbytes: int) -> int:
    return max(1, nbytes // _PIECE_BYTES)


def _parallel_loop(function: CFunction, step: int, pieces: int, nbytes: int) -> ParallelLoop:
    return ParallelLoop(function.address, step, pieces, work=nbytes // 2)


class _Prepared(NamedTuple):
    loop: ParallelLoop
    # The frame's fields before and after those of the target and the source.
    sizes: tuple[int, ...]
    addresses: tuple[int, ...]
    # Held for the sake of those addresses.
    tables: tuple[Array, Array]


@functools.lru_cache(64)
def _prepare(
    shape: Shape, strides: Shape, to_strides: Shape, itemsize: int, offset: int
) -> _Prepared:
    """`offset` is the target's distance from an aligned address."""
    *axes, run = _merged_axes([*map(_Axis, shape, strides, to_strides)], itemsize)
    aligned = all(each % run.length == 0 for each in (offset, *(axis.target for axis in axes)))
    method = (
        _element_method(axes, run.length) if axes and run.length in WIDTHS and aligned else None
    )
    code, plane, tile_rows, tile_columns, table = method or _byte_method(axes, run)
    width = 1 if code == loops.RUNS else run.length
    tiles = math.prod(axis.length for axis in plane[:-2])
    tiles *= -(-plane[-2].length // tile_rows) * -(-plane[-1].length // tile_columns)
    long_lines = tile_columns * width >= 512 or plane[-2].target == tile_columns * width
    nbytes = math.prod(shape) * itemsize
    # A source that is repeated leaves more of the cache to the target.
    read_bytes = itemsize * math.prod(n for n, step in zip(shape, strides, strict=True) if step)
    streaming = nbytes + read_bytes >= 2 * _STREAM_BYTES and long_lines
    step = -(-tiles // _piece_count(nbytes))
    tables = np.array(plane, np.int64), table
    return _Prepared(
        _parallel_loop(loops.copy_tiles, step, -(-tiles // step), nbytes),
        (code, width, tile_rows, tile_columns, tiles, len(plane), streaming),
        tuple(start_address(each) for each in tables),
        tables,
    )


def copy(job: Job, target: Array, source: Array) -> None:
    """Copy between views of one dtype and shape that do not overlap."""
    if target.size < _FEW_ELEMENTS:
        target[...] = source
        return
    to, origin = start_address(target), start_address(source)
    prepared = _prepare(
        target.shape, source.strides, target.strides, target.itemsize, to % max(WIDTHS)
    )
    prepared.loop.run(job, np.array([*prepared.sizes, to, origin, *prepared.addresses], np.int64))


def join(job: Job, target: Array, sources: Sequence[Array], axis: int) -> None:
    """Concatenate C-contiguous arrays."""
    if target.size < _FEW_ELEMENTS:
        np.concatenate(sources, axis, out=target)
        return
    sources = [source for source in sources if source.size]
    rows = math.prod(target.shape[:axis])
    sizes = [source.nbytes // rows for source in sources]
    starts = np.array([start_address(source) for source in sources], np.int64)
    addresses = start_address(target), start_address(starts)
    pitch, pieces = target.nbytes // rows, _piece_count(target.nbytes)
    large = target.nbytes >= _STREAM_BYTES

    if len(sizes) in WAYS and sizes[0] in WIDTHS and len(set(sizes)) == 1:
        step = -(-rows // (pieces * 64)) * 64
        loop = _parallel_loop(loops.join_columns, step, -(-rows // step), target.nbytes)
        loop.run(job, np.array([rows, len(sizes), sizes[0], large, *addresses], np.int64))
        return
    edges = np.array([0, *itertools.accumulate(sizes)], np.int64)
    streaming = large and pitch >= 1024 * len(sizes)
    step, span = -(-rows // pieces), -(-pitch // (max(1, pieces // rows) * 64)) * 64
    loop = _parallel_loop(
        loops.join_rows, step, -(-rows // step) * -(-pitch // span), target.nbytes
    )
    frame = [rows, len(sizes), span, streaming, *addresses, start_address(edges)]
    loop.run(job, np.array(frame, np.int64))
