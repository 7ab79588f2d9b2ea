"""The code of a transform with a line in each lane of the vectors.

This is Cooley and Tukey's method, in place, with a pass for each factor of the length. The points
must have been put in the order of their numbers' digits reversed.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.vectors import multiply_add, splat

# The longest stays in the second-level cache.
MOST_POINTS = 4096
# A factor's pass takes a time that grows with it.
LARGEST_FACTOR = 251
_UNROLLED_FACTORS = (2, 3, 4, 5)


class Complex(NamedTuple):
    real: Elements
    imaginary: Elements

    def plus(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imaginary + other.imaginary)

    def minus(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imaginary - other.imaginary)

    def times(self, other: "Complex") -> "Complex":
        return Complex(
            multiply_add(self.real, other.real, -(self.imaginary * other.imaginary)),
            multiply_add(self.real, other.imaginary, self.imaginary * other.real),
        )

    def times_minus_i(self) -> "Complex":
        return Complex(self.imaginary, -self.real)

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imaginary)

    def and_opposite(self, other: "Complex") -> tuple["Complex", "Complex"]:
        return self.plus(other), self.minus(other)


class Points:
    """Vectors of complex numbers on the stack, with a row of `parts` for each real number."""

    def __init__(self, code: Assembler, like: Buffer, count: int) -> None:
        self.lanes = VECTOR_BYTES // like.dtype.itemsize
        self.parts = scratch(code, like.dtype, 2 * count, self.lanes)

    def __getitem__(self, point: Elements | int) -> Complex:
        return Complex(*(self.parts.load(point * 2 + i, lanes=self.lanes) for i in (0, 1)))

    def __setitem__(self, point: Elements | int, value: Complex) -> None:
        for i, part in enumerate(value):
            self.parts.store(part, point * 2 + i)


def root_at(roots: Buffer, step: Elements | int, lanes: int) -> Complex:
    """From a table with a row for each, in every lane."""
    return Complex(*(splat(roots.dense().load(step, i), lanes) for i in (0, 1)))


class Lines:
    """`roots` go once round, clockwise, in twice as many steps as a line has points."""

    def __init__(self, code: Assembler, roots: Buffer) -> None:
        self._code, self._roots, self.count = code, roots, roots.shape[0] >> 1
        # A real line's spectrum has one more point, and another takes what is to be ignored.
        self.points = Points(code, roots, MOST_POINTS + 2)
        self.lanes = self.points.lanes
        self.zero = code.literal(0, roots.dtype, self.lanes)

    def _root(self, step: Elements | int) -> Complex:
        return root_at(self._roots, step, self.lanes)

    def transform(self, factors: Buffer) -> None:
        # The length of the transforms that are done so far.
        code, done = self._code, Variable(self._code.integer(1))
        for number in code.range(0, factors.shape[0]):
            factor = factors.load(number)
            for known in code.cases(factor, (*_UNROLLED_FACTORS, LARGEST_FACTOR)):
                self._join(known if known in _UNROLLED_FACTORS else factor, done.value)
            done.value *= factor

    def _range(self, start: int, stop: Elements | int) -> Iterable[Elements | int]:
        """Unrolled, if its end is known."""
        return range(start, stop) if isinstance(stop, int) else self._code.range(start, stop)

    def _join(self, factor: Elements | int, length: Elements) -> None:
        """Makes one transform of each `factor` of this length."""
        code, step = self._code, quotient(self.count * 2, length * factor)
        terms = Points(code, self._roots, factor if isinstance(factor, int) else LARGEST_FACTOR)
        for first in code.range(0, self.count, length * factor):
            for k in code.range(0, length):
                start = first + k
                terms[0] = self.points[start]
                for j in self._range(1, factor):
                    terms[j] = self.points[start + length * j].times(self._root(k * step * j))
                if factor == 2:
                    results = terms[0].and_opposite(terms[1])
                    self.points[start], self.points[start + length] = results
                elif factor == 4:
                    self._of_four(terms, start, length)
                else:
                    self._of_odd(terms, factor, start, length, step * length)

    def _of_four(self, terms: Points, start: Elements, length: Elements) -> None:
        (a, b), (c, d) = terms[0].and_opposite(terms[2]), terms[1].and_opposite(terms[3])
        (a, c), (b, d) = a.and_opposite(c), b.and_opposite(d.times_minus_i())
        for j, result in enumerate((a, b, c, d)):
            self.points[start + length * j] = result

    def _of_odd(
        self,
        terms: Points,
        factor: Elements | int,
        start: Elements,
        length: Elements,
        step: Elements,
    ) -> None:
        """Mirrored terms share a cosine and a sine, and so do mirrored results."""
        half, total = (factor + 1) >> 1, [*map(Variable, terms[0])]
        for j in self._range(1, half):
            terms[j], terms[factor - j] = terms[j].and_opposite(terms[factor - j])
            for part, added in zip(total, terms[j], strict=True):
                part.value += added
        self.points[start] = Complex(*(part.value for part in total))
        whole_turn = self.count * 2
        for q in self._range(1, half):
            sums = [*map(Variable, (*terms[0], self.zero, self.zero))]
            angle = Variable(self._code.integer(0))
            for j in self._range(1, half):
                later = angle.value + step * q
                angle.value = where(later < whole_turn, later, later - whole_turn)
                cosine, sine = self._root(angle.value)
                pairs = zip(
                    (*terms[j], *terms[factor - j]), (cosine, cosine, sine, sine), strict=True
                )
                for part, (term, weight) in zip(sums, pairs, strict=True):
                    part.value = multiply_add(term, weight, part.value)
            even, odd = (Complex(a.value, b.value) for a, b in (sums[:2], sums[2:]))
            mirrored, own = even.and_opposite(odd.times_minus_i())
            self.points[start + length * q] = own
            self.points[start + length * (factor - q)] = mirrored

    def split_real(self) -> None:
        """From the transform of a real line's pairs to twice that of the line."""
        self.points[self.count] = self.points[0]
        for k in self._code.range(0, (self.count >> 1) + 1):
            self._untwine(k, self.count - k, self._root(k))

    def join_real(self, places: Buffer) -> None:
        """The other way. `places` has where each point is."""
        for k in self._code.range(0, (self.count >> 1) + 1):
            self._untwine(places.load(k), places.load(self.count - k), self._root(self.count - k))

    def _untwine(self, low: Elements, high: Elements, root: Complex) -> None:
        even, odd = self.points[low].and_opposite(self.points[high].conjugate())
        first, second = even.and_opposite(odd.times_minus_i().times(root))
        # Subtracting from 0 leaves the last point's imaginary part 0, and not -0.
        self.points[high] = Complex(second.real, self.zero - second.imaginary)
        self.points[low] = first
