"""Discrete Fourier transforms, an axis at a time, with threads sharing the lines.

Vector code takes the commonest, whose lengths have only small factors, and pocketfft the rest.
"""

import itertools
import math
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorwire.core.arrays import Array, as_pairs
from tensorwire.core.casts import first_true
from tensorwire.core.dtypes import COMPLEX128, DType, complex_dtype, is_complex, real_dtype
from tensorwire.core.job import Job, tile_cuts
from tensorwire.core.overflow import refuse_overflow
from tensorwire.core.shapes import Box, Shape
from tensorwire.cpu.kernels import pocketfft
from tensorwire.cpu.kernels.fourier import factoring
from tensorwire.cpu.kernels.library_calls import PROCESS_BYTES
from tensorwire.cpu.kernels.pocketfft import FROM_REAL, TO_REAL

Norm = Literal["backward", "ortho", "forward"]
Function = Literal["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]

_INVERSES = ("ifft", "irfft", "ihfft")
_TASK_ELEMENTS = 1 << 17
# In complex128 copies: what pocketfft takes for one line, directly or as a convolution, and what a
# task holds of all its lines.
_SMOOTH_COPIES, _CONVOLVED_COPIES = 6, 16
_TASK_COPIES = 4
# In copies of a line's own precision: vector code may scale it, convert it, and give it a whole
# transform and a result to convert.
_VECTOR_COPIES = 4
# pocketfft takes several short lines at once, one to a SIMD lane.
_POCKETFFT_LANES, _MOST_LANE_BYTES = 4, 32 << 20
# A line of more work than this, some 0.4 s, is transformed in a helper process. The copies and the
# fresh pages can double its time, and its work bounds it well, so the bar is high.
_LONG_LINE = 2e9


class Pass(NamedTuple):
    """One of NumPy's transforms along one axis. `length` is its `n`."""

    function: Function
    axis: int
    length: int

    @property
    def terms_read(self) -> int:
        return self.length // 2 + 1 if self.function in TO_REAL else self.length

    def result_shape(self, shape: Shape) -> Shape:
        written = self.length // 2 + 1 if self.function in FROM_REAL else self.length
        return (*shape[: self.axis], written, *shape[self.axis + 1 :])

    @property
    def is_smooth(self) -> bool:
        """Otherwise pocketfft may turn it into a convolution of over twice the length."""
        return math.gcd(self.length, 2310**64) == self.length

    @property
    def line_work(self) -> float:
        return self.length * (math.log2(self.length) + 4) * (12 if self.is_smooth else 60)

    @property
    def is_long(self) -> bool:
        return self.line_work > _LONG_LINE

    def is_in_lanes(self, shape: Shape) -> bool:
        is_last_axis = self.axis == len(shape) - 1
        return factoring.takes(self.function, self.length, is_last_axis) and not self.is_long

    @property
    def line_bytes(self) -> int:
        """For a converted line, its result, and pocketfft's tables and buffers."""
        return self.copy_bytes * (_SMOOTH_COPIES if self.is_smooth else _CONVOLVED_COPIES)

    @property
    def copy_bytes(self) -> int:
        """The most that a line takes, or its result."""
        return COMPLEX128.itemsize * self.length

    def task_bytes(self, shape: Shape, dtype: DType, line_count: int) -> int:
        """What a task takes for the length of its lines, apart from their number."""
        if self.is_in_lanes(shape):
            return _VECTOR_COPIES * complex_dtype(dtype).itemsize * self.length
        in_process = self.is_long * (2 * self.copy_bytes + PROCESS_BYTES)
        side_by_side = min(_POCKETFFT_LANES * self.line_bytes, _MOST_LANE_BYTES)
        return self.line_bytes + in_process + (side_by_side if line_count > 1 else 0)


def _fill_with_pocketfft(job: Job, step: Pass, scale: float, out: Array, lines: Array) -> None:
    if not step.is_long:
        pocketfft.fill(out, lines, *step, scale)
        return
    options = step._asdict() | {"scale": scale, "shape": out.shape, "dtype": out.dtype.name}
    memory_bytes = step.line_bytes + step.copy_bytes
    job.copy(out, *job.call_library(pocketfft.transform, memory_bytes, lines, **options))


def _fill_lines(job: Job, step: Pass, norm: Norm, out: Array, lines: Array) -> bool:
    """False means that every result is finite."""
    divides = norm == ("backward" if step.function in _INVERSES else "forward")
    scale = step.length ** (-0.5 if norm == "ortho" else -1 if divides else 0)
    if not step.is_in_lanes(lines.shape):
        _fill_with_pocketfft(job, step, scale, out, lines)
        return True
    if not _is_ready(step, out, lines):
        lines = _converted(step, complex_dtype(out.dtype), lines)
    dtype = complex_dtype(out.dtype) if is_complex(out.dtype) else real_dtype(lines.dtype)
    target = out if out.flags.c_contiguous and out.dtype == dtype else np.empty(out.shape, dtype)
    outer = math.prod(out.shape[: step.axis])
    arrays = (each.reshape(outer, each.shape[step.axis], -1) for each in (target, lines))
    is_doubtful = factoring.transform(step.function, step.length, scale, job, *arrays)
    if target is not out:
        out[...] = target
    return is_doubtful or out.dtype != dtype


def _converted(step: Pass, dtype: DType, lines: Array) -> Array:
    """In the precision of a complex dtype, and with zeros for the terms that they lack."""
    is_real = step.function != "irfft" and not is_complex(lines.dtype)
    shape = (*lines.shape[: step.axis], step.terms_read, *lines.shape[step.axis + 1 :])
    padded = np.zeros(shape, real_dtype(dtype) if is_real else dtype)
    padded[tuple(map(slice, lines.shape))] = lines
    return padded


def _is_ready(step: Pass, out: Array, lines: Array) -> bool:
    """Whether vector code can read the lines as they are."""
    dtype = complex_dtype(out.dtype)
    dtypes = (dtype,) if step.function == "irfft" else (dtype, real_dtype(dtype))
    is_whole = lines.shape[step.axis] == step.terms_read
    return lines.dtype in dtypes and is_whole and lines.flags.c_contiguous


def _line_boxes(shape: Shape, step: Pass) -> list[Box]:
    others = (*shape[: step.axis], 1, *shape[step.axis + 1 :])
    cuts = tile_cuts(others, max(1, _TASK_ELEMENTS // step.length))
    cuts[step.axis] = [slice(None)]
    return list(itertools.product(*cuts))


class Transform(NamedTuple):
    """Passes over distinct axes, the first from reals or the last to reals if any is."""

    passes: tuple[Pass, ...]
    norm: Norm

    def result_shape(self, shape: Shape) -> Shape:
        for step in self.passes:
            shape = step.result_shape(shape)
        return shape

    def scratch_bytes(self, shape: Shape, dtype: DType) -> int:
        """No pass gives more than the complex array that the last one reads or writes."""
        last = self.passes[-1]
        shape = self.result_shape(shape)
        elements = math.prod(shape) // shape[last.axis] * min(shape[last.axis], last.terms_read)
        return min(2, len(self.passes) - 1) * elements * complex_dtype(dtype).itemsize

    def task_bytes(self, shape: Shape, dtype: DType) -> int:
        elements = min(2 * math.prod(self.result_shape(shape)), _TASK_ELEMENTS)
        counted = zip(self.passes, self.line_counts(shape), strict=True)
        longest = max(step.task_bytes(shape, dtype, count) for step, count in counted)
        return longest + _TASK_COPIES * COMPLEX128.itemsize * elements

    def line_counts(self, shape: Shape) -> list[int]:
        shape = self.result_shape(shape)
        return [math.prod(shape) // shape[step.axis] for step in self.passes]

    def fill(self, job: Job, out: Array, x: Array) -> None:
        read: list[Any] = [slice(None)] * x.ndim
        for step in self.passes:
            read[step.axis] = slice(step.terms_read)
        x = x[tuple(read)]
        if not x.size:
            out[...] = 0
        elif not self._run(job, out, x):
            self._redo_scaled(job, out, x)

    def _run(self, job: Job, out: Array, x: Array, scale: float = 1) -> bool:
        """Transform `x * scale`. Returns whether the result is finite."""
        dtype, source, finite = complex_dtype(out.dtype), x, True

        def task(number: int) -> None:
            nonlocal finite
            lines = source[boxes[number]]
            if scale != 1 and source is x:
                lines = lines * real_dtype(dtype).type(scale)
            part = target[boxes[number]]
            doubtful = _fill_lines(job, step, self.norm, part, lines)
            if doubtful and step is self.passes[-1] and not _is_finite(job, part):
                finite = False

        for step in self.passes:
            shape = step.result_shape(source.shape)
            if step is self.passes[-1] or (shape, dtype) == (out.shape, out.dtype):
                target = out
            else:
                target = (
                    source if source is not x and shape == source.shape else job.empty(shape, dtype)
                )
            # Vector code shares out the work itself, if it needs no copies.
            is_whole = scale == 1 and step.is_in_lanes(shape) and _is_ready(step, target, source)
            is_whole &= real_dtype(target.dtype) == real_dtype(source.dtype)
            is_whole &= factoring.is_short(step.function, step.length)
            boxes = [(slice(None),)] if is_whole else _line_boxes(shape, step)
            job.split(len(boxes), task)
            source = target
        return finite

    def _redo_scaled(self, job: Job, out: Array, x: Array) -> None:
        """Tell a result that does not fit from a sum that overflowed on the way, or from NaN."""
        dtype = out.dtype if is_complex(out.dtype) else real_dtype(complex_dtype(out.dtype))
        # No intermediate is more than about the square of the length times the largest input.
        scale = 2.0 ** -(2 * math.prod(step.length for step in self.passes).bit_length() + 4)
        if dtype == out.dtype and _largest_finite(job, x) < float(np.finfo(dtype).max) * scale:
            return
        job.reserve(out.size * dtype.itemsize)
        scaled = job.empty(out.shape, dtype)
        self._run(job, scaled, x, scale)

        def task(box: Box) -> None:
            lost, parts = ~np.isfinite(out[box]), as_pairs(scaled[box])
            has_finite_input = np.isfinite(scaled[box])
            parts /= scale
            np.copyto(out[box], scaled[box], where=lost, casting="unsafe")
            refuse_overflow(first_true(has_finite_input & ~np.isfinite(out[box])), out, box)

        job.split_tiles(out.shape, task)


def _is_finite(job: Job, x: Array) -> bool:
    found: list[bool] = []
    job.split_tiles(x.shape, lambda box: found.append(bool(np.isfinite(as_pairs(x[box])).all())))
    return all(found)


def _largest_finite(job: Job, x: Array) -> float:
    found: list[float] = []

    def task(box: Box) -> None:
        sizes = np.abs(as_pairs(x[box]))
        found.append(float(sizes.max(where=np.isfinite(sizes), initial=0)))

    job.split_tiles(x.shape, task)
    return max(found)
