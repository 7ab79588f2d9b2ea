"""Compares, joins and converts text. NumPy does it, but for the test of a filter."""

import itertools
from collections.abc import Callable

import numpy as np
from numba import boolean, uint8

from tensorwire.core.arrays import Array, window
from tensorwire.core.casts import convert
from tensorwire.core.dtypes import BFLOAT16, DTYPE_NAMES, FLOAT32, text_dtype, widest_of_kind
from tensorwire.core.job import Job, tile_cuts
from tensorwire.core.text import WORD_BYTES, text_bytes
from tensorwire.cpu.numba.compiler import inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import Pointer, load_bytes, start_of
from tensorwire.errors import TensorwireError, quote

TILE_BYTES = 1 << 20
# NumPy takes about a microsecond to write or read each number.
_NUMBER_BYTES = 256
_MARKING_BYTES = 8 << 20


def _by_tiles(
    job: Job, task: Callable[..., object], out: Array, *inputs: Array, width: int = 0
) -> None:
    """`task(out, *inputs)` on tiles, which have fewer elements the wider those are."""
    whole = [out, *(np.broadcast_to(each, out.shape) for each in inputs)]
    elements = max(1, TILE_BYTES // max(width, *(each.itemsize for each in whole)))
    boxes = list(itertools.product(*tile_cuts(out.shape, elements)))
    job.split(len(boxes), lambda index: task(*(window(each, boxes[index]) for each in whole)))


@inlined
def _differs(row: Pointer, key: Pointer, at: int) -> int:
    """Not 0 if the words at that byte do."""
    return int(load_bytes(row + at, 8) ^ load_bytes(key + at, 8))


@kernel((writes(boolean), reads(uint8, 2), reads(uint8)))
def _mark_rows(marks: Array, rows: Array, key: Array) -> None:
    """Which rows equal the key, which has a word or more. NumPy goes a byte at a time."""
    width, wanted = len(key), start_of(key)
    last = width - WORD_BYTES
    for number in range(len(marks)):
        row = start_of(rows) + number * width
        # A loop of unknown length takes longer to start than most rows take to compare.
        differs = _differs(row, wanted, 0) | _differs(row, wanted, last)
        differs |= _differs(row, wanted, min(WORD_BYTES, last))
        for at in range(2 * WORD_BYTES, last, WORD_BYTES):
            differs |= _differs(row, wanted, at)
        marks[number] = differs == 0


def _mark_equal(marks: Array, column: Array, key: Array) -> None:
    """`key` is one element, of the column's width."""
    width = column.itemsize
    if width > WORD_BYTES:
        _mark_rows(marks, text_bytes(column), text_bytes(key))
        return
    # Two integers that overlap cover any narrower width.
    size = 1 << (width.bit_length() - 1)

    def word(text: Array, at: int) -> Array:
        return np.ndarray(text.shape, f"u{size}", text, at, text.strides)

    np.equal(word(column, 0), word(key, 0), out=marks)
    if size < width:
        marks &= word(column, width - size) == word(key, width - size)


def _filter(job: Job, out: Array, column: Array, key: bytes, inverts: bool) -> None:
    if len(key) > column.itemsize:
        out[...] = inverts
        return
    marks, flat, padded = out.reshape(-1), column.reshape(-1), np.array(key, column.dtype)

    def task(start: int, stop: int) -> None:
        _mark_equal(these := marks[start:stop], flat[start:stop], padded)
        if inverts:
            np.logical_not(these, out=these)

    job.split_range(flat.size, max(1, _MARKING_BYTES // column.itemsize), task)


def compare(comparison: str, job: Job, out: Array, a: Array, b: Array) -> None:
    column, key = (b, a) if a.size == 1 else (a, b)
    if comparison in ("equal", "not_equal") and key.size == 1 and column.flags.c_contiguous:
        _filter(job, out, column, key.item(), comparison == "not_equal")
    else:
        function = getattr(np, comparison)
        _by_tiles(job, lambda to, *pair: function(*pair, out=to), out, a, b)


def add(job: Job, out: Array, a: Array, b: Array) -> None:
    _by_tiles(job, lambda to, *pair: np.copyto(to, np.strings.add(*pair)), out, a, b)


def choose(job: Job, out: Array, *inputs: Array) -> None:
    _by_tiles(job, lambda to, *tiles: np.copyto(to, np.where(*tiles)), out, *inputs)


def widen(job: Job, out: Array, x: Array) -> None:
    _by_tiles(job, np.copyto, out, x)


def sort_keys(job: Job, out: Array, x: Array) -> None:
    _by_tiles(job, np.copyto, out.view(text_dtype(out[0].nbytes))[:, 0], x.reshape(-1))
    job.split_tiles(out.shape, lambda box: out[box].byteswap(inplace=True))


def format_numbers(job: Job, out: Array, x: Array) -> None:
    def task(to: Array, numbers: Array) -> None:
        to[...] = numbers.astype(FLOAT32) if numbers.dtype == BFLOAT16 else numbers

    _by_tiles(job, task, out, x, width=_NUMBER_BYTES)


def parse_numbers(job: Job, out: Array, x: Array) -> None:
    wide = widest_of_kind(out.dtype)

    def reads_as_number(to: Array, texts: Array) -> bool:
        try:
            return convert(to, texts.astype(wide)) is None
        except (ValueError, OverflowError):
            return False

    def task(to: Array, texts: Array) -> None:
        if not reads_as_number(to, texts):
            one = np.empty(1, to.dtype)
            bad = next(each for each in texts.reshape(-1, 1) if not reads_as_number(one, each))
            detail = f"The text {quote(bad[0])} is no number that {DTYPE_NAMES[to.dtype]} holds."
            raise TensorwireError("INVALID_TENSOR", detail)

    _by_tiles(job, task, out, x, width=_NUMBER_BYTES)
