"""Evenly spaced values."""

import math

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.casts import assign, convert
from tensorwire.core.dtypes import FLOAT64, UINT64, is_float
from tensorwire.core.job import TILE_ELEMENTS, Job
from tensorwire.core.overflow import refuse_overflow
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.values import NATIVE_FLOATS, NATIVE_NUMBERS
from tensorwire.cpu.codegen.vectors import splat
from tensorwire.cpu.kernels.appending import counting_from
from tensorwire.cpu.parallel.spans import Span, in_vectors, shared

_WORTH_COMPILING = 1 << 13


@shared
def _step_along(code: Assembler, span: Span, out: Buffer, line: Buffer) -> None:
    origin, distance = line.load(0), line.load(1)
    for first, lanes in in_vectors(code, span, VECTOR_BYTES // line.dtype.itemsize):
        steps = counting_from(first, lanes).convert(line.dtype)
        values = steps * splat(distance, lanes) + splat(origin, lanes)
        out.dense().store(values.convert(out.dtype), first)


def _fill_line(job: Job, out: Array, line: Array) -> None:
    """`line` has the first value and the distance to each next one."""

    def task(first: int, stop: int) -> None:
        values = np.arange(first, stop, dtype=line.dtype) * line[1] + line[0]
        if is_float(out.dtype):
            assign(out[first:stop], values)
        else:
            out[first:stop] = values

    if out.size >= _WORTH_COMPILING and out.dtype in NATIVE_NUMBERS:
        _step_along(job, out.size, 1, out, line)
    else:
        job.split_range(out.size, TILE_ELEMENTS, task)


def fill_range(start: float, step: float, job: Job, out: Array) -> None:
    """Every value must be known to fit `out`."""
    if is_float(out.dtype):
        # NumPy steps by the distance between its first two values, as they were rounded.
        distance = float(start + step) - float(start) if out.size > 1 else 0.0
        _fill_line(job, out, np.array([float(start), distance]))
    elif out.size < _WORTH_COMPILING and (start, step) == (0, 1):
        out[...] = np.arange(out.size)
    else:
        # Wrapping at 64 bits serves both signs, and the right value is what is left.
        _fill_line(job, out, np.array([int(number) % 2**64 for number in (start, step)], UINT64))


def fill_linspace(start: float, stop: float, endpoint: bool, job: Job, out: Array) -> None:
    """NumPy's values, rounded down in an integer dtype. Both ends must be known to fit `out`."""
    intervals = max(out.size - endpoint, 1)
    # Only ends so large that halving them is exact can be too far apart for float64.
    unit = 1 if math.isfinite(2 * (stop - start)) else 2
    origin, span = start / unit, stop / unit - start / unit
    if unit == 1 and span / intervals and out.dtype in NATIVE_FLOATS:
        _fill_line(job, out, np.array([origin, span / intervals]))
        out[0] = start
        if endpoint and out.size > 1:
            out[-1] = stop
        return

    def task(first: int, end: int) -> None:
        values, step = np.arange(first, end, dtype=FLOAT64), span / intervals
        if not step:
            values /= intervals
        values *= step or span
        values += origin
        if unit > 1:
            values *= unit
        if not first:
            values[0] = start
        if endpoint and end == out.size > 1:
            values[-1] = stop
        assign(out[first:end], np.floor(values) if out.dtype.kind in "iu" else values)

    job.split_range(out.size, TILE_ELEMENTS, task)


def fill_frequencies(n: int, spacing: float, first_negative: int, job: Job, out: Array) -> None:
    step = 1 / (n * spacing)

    def task(first: int, stop: int) -> None:
        cycles = np.arange(first, stop)
        cycles[max(first_negative - first, 0) :] -= n
        values = cycles * step if 0 < abs(step) < math.inf else cycles / n / spacing
        refuse_overflow(convert(out[first:stop], values), out, (slice(first, stop),))

    job.split_range(out.size, TILE_ELEMENTS, task)
