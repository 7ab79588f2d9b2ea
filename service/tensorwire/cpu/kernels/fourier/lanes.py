"""Short transforms of a power-of-two length, with a line in each lane of the vectors.

This is Cooley and Tukey's method, in place, two levels to a pass. A real line is transformed as a
complex one of half its length, whose even and odd parts are then told apart.
"""

import functools
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, INT64, DType
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.codegen.variants import at_start
from tensorwire.cpu.codegen.vectors import any_lane, multiply_add, smaller, splat, transposed

# In complex points. The shortest fills a vector, and the longest stays in the second cache.
_FEWEST_POINTS, _MOST_POINTS = 8, 2048


class _Complex(NamedTuple):
    real: Elements
    imaginary: Elements

    def plus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real + other.real, self.imaginary + other.imaginary)

    def minus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real - other.real, self.imaginary - other.imaginary)

    def times(self, other: "_Complex") -> "_Complex":
        return _Complex(
            multiply_add(self.real, other.real, -(self.imaginary * other.imaginary)),
            multiply_add(self.real, other.imaginary, self.imaginary * other.real),
        )

    def conjugate(self) -> "_Complex":
        return _Complex(self.real, -self.imaginary)


def _butterfly(even: _Complex, odd: _Complex, root: _Complex) -> tuple[_Complex, _Complex]:
    rotated = odd.times(root)
    return even.plus(rotated), even.minus(rotated)


class _Lines:
    """Writes the phases for one group of lines. `roots` go half way round in `points` steps."""

    def __init__(self, code: Assembler, roots: Buffer) -> None:
        self._code, self._roots, self._points = code, roots.dense(), roots.shape[0]
        self.lanes = VECTOR_BYTES // roots.dtype.itemsize
        # A row for each real or imaginary part. A real line's spectrum has one more point.
        self._parts = scratch(code, roots.dtype, 2 * _MOST_POINTS + 2, self.lanes)
        self._zero = code.literal(0, roots.dtype, self.lanes)
        self.non_finite = Variable(self._zero)

    def _get(self, point: Elements) -> _Complex:
        return _Complex(*(self._parts.load(point * 2 + i, lanes=self.lanes) for i in (0, 1)))

    def _put(self, point: Elements, value: _Complex) -> None:
        for i, part in enumerate(value):
            self._parts.store(part, point * 2 + i)

    def _root(self, step: Elements | int) -> _Complex:
        return _Complex(*(splat(self._roots.load(step, i), self.lanes) for i in (0, 1)))

    def read(self, lines: list[Buffer], places: Buffer) -> None:
        """Each point goes to the place whose number is its own, with the bits reversed."""
        for first in self._code.range(0, self._points, self.lanes // 2):
            parts = transposed([line.load(first * 2, lanes=self.lanes) for line in lines])
            for i in range(self.lanes // 2):
                self._put(places.load(first + i), _Complex(*parts[2 * i : 2 * i + 2]))

    def transform(self) -> None:
        # The length of the transforms that are done so far.
        done = Variable(self._code.integer(1))
        is_power_of_four = (self._points & 0x5555_5555) > 0
        with self._code.if_(~is_power_of_four):
            for point in self._code.range(0, self._points, 2):
                even, odd = self._get(point), self._get(point + 1)
                self._put(point, even.plus(odd))
                self._put(point + 1, even.minus(odd))
            done.value *= 2
        with self._code.repeat(while_=lambda: done.value < self._points):
            self._join_fours(done.value)
            done.value *= 4

    def _join_fours(self, length: Elements) -> None:
        step = quotient(self._points, length * 2)
        for first in self._code.range(0, self._points, length * 4):
            for k in self._code.range(0, length):
                places = [first + k + length * i for i in range(4)]
                a, b, c, d = map(self._get, places)
                root = self._root(k * step * 2)
                (a, b), (c, d) = _butterfly(a, b, root), _butterfly(c, d, root)
                a, c = _butterfly(a, c, self._root(k * step))
                b, d = _butterfly(b, d, self._root((k + length) * step))
                for place, value in zip(places, (a, b, c, d), strict=True):
                    self._put(place, value)

    def split_real(self) -> None:
        """From the transform of a real line's pairs to twice that of the line."""
        self._put(self._points, self._get(self._code.integer(0)))
        for k in self._code.range(0, quotient(self._points, 2) + 1):
            low, high = self._get(k), self._get(self._points - k).conjugate()
            gap = low.minus(high)
            odd = _Complex(gap.imaginary, -gap.real)
            low, high = _butterfly(low.plus(high), odd, self._root(k))
            # Subtracting from 0 leaves the last point's imaginary part 0, and not -0.
            self._put(self._points - k, _Complex(high.real, self._zero - high.imaginary))
            self._put(k, low)

    def write(self, lines: list[Buffer], scale: Elements) -> None:
        """The last vector of parts may overlap the one before."""
        width, scale = lines[0].shape[0], splat(scale, self.lanes)
        for start in self._code.range(0, width, self.lanes):
            first = smaller(start, width - self.lanes)
            parts = [
                self._parts.load(first + i, lanes=self.lanes) * scale for i in range(self.lanes)
            ]
            total = sum(parts[1:], parts[0])
            self.non_finite.value += total - total
            for line, values in zip(lines, transposed(parts), strict=True):
                line.store(values, first)


def _transform(
    code: Assembler, out: Buffer, x: Buffer, roots: Buffer, places: Buffer, scale: Buffer
) -> Elements:
    """`out` and `x` have a row of parts for each line. `out`'s are longer if the lines are real."""
    group, count = _Lines(code, roots), x.shape[0]
    for first in code.range(0, count, group.lanes):
        numbers = [smaller(first + lane, count - 1) for lane in range(group.lanes)]
        group.read([x.dense().at(number) for number in numbers], places)
        group.transform()
        with code.if_(out.shape[1] > x.shape[1]):
            group.split_real()
        group.write([out.dense().at(number) for number in numbers], scale.load(0))
    return any_lane(~(group.non_finite.value <= 0))


_KERNELS = {
    dtype: at_start(_transform, *[(dtype, 2)] * 3, (INT64, 1), (dtype, 1))
    for dtype in (FLOAT32, FLOAT64)
}


@functools.cache
def _tables(points: int, dtype: DType, inverse: bool) -> tuple[Array, Array]:
    angles = np.arange(points) * (np.arccos(np.longdouble(-1)) / points)
    roots = np.column_stack([np.cos(angles), np.sin(angles) * (1 if inverse else -1)])
    roots[points // 2, 0] = 0
    # Reversing the axes of a 2 by 2 by ... tensor reverses the bits of each position.
    places = np.arange(points).reshape([2] * (points.bit_length() - 1)).T.reshape(-1)
    return roots.astype(dtype), places


def takes(function: str, length: int) -> bool:
    points = {"fft": length, "ifft": length, "rfft": length // 2}.get(function, 0)
    return length.bit_count() == 1 and _FEWEST_POINTS <= points <= _MOST_POINTS


def transform(function: str, scale: float, out: Array, lines: Array) -> bool:
    """For C-contiguous arrays of one precision, which may be the same one. The transform is along
    the last axis. False means that every result is finite."""
    dtype = out.real.dtype
    target, source = (each.reshape(-1, each.shape[-1]).view(dtype) for each in (out, lines))
    roots, places = _tables(source.shape[1] // 2, dtype, function == "ifft")
    factor = np.array([scale / 2 if function == "rfft" else scale], dtype)
    return _KERNELS[dtype](target, source, roots, places, factor)
