"""`svd` and `eigh` of real 2×2 to 4×4 matrices by Jacobi's rotations, one matrix to a SIMD lane.

A lane that has converged is not rotated at all, so its bits do not depend on its neighbours.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, DType, is_complex
from tensorwire.core.shapes import Shape
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer, scratch
from tensorwire.cpu.codegen.native import VECTOR_BYTES
from tensorwire.cpu.codegen.primitives import square_root
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.codegen.variants import at_start
from tensorwire.cpu.codegen.vectors import any_lane, larger, multiply_add, smaller, unit_scale
from tensorwire.cpu.kernels.linalg.batches import Cost
from tensorwire.cpu.kernels.linalg.decompositions.batches import (
    SIGN_TIE,
    slowness,
    working_dtype,
)

# Asymmetry of up to this many epsilons of the largest entry is rounding, wherever it is.
ROUNDING_UNITS = 32
# Convergence is quadratic, and takes at most about 7. Beyond that, only rounding is rotated.
_MOST_SWEEPS = 16
# The copies of a matrix that the checks of a doubtful task hold.
_CHECK_COPIES = 8

Column: TypeAlias = list[Elements]
Columns: TypeAlias = list[Column]


def takes(shape: Shape, dtype: DType) -> bool:
    return 2 <= shape[-1] == shape[-2] <= 4 and not is_complex(dtype)


def cost(n: int, dtype: DType) -> Cost:
    """The memory is for the slower checks that a doubtful matrix brings on its task."""
    dtype = working_dtype(dtype)
    return Cost(_CHECK_COPIES * n * n * dtype.itemsize, 200 * n**3 * slowness(dtype))


class _Rotation(NamedTuple):
    cosine: Elements
    sine: Elements

    def rotate(self, first: Elements, second: Elements) -> tuple[Elements, Elements]:
        return (
            multiply_add(self.cosine, first, -(self.sine * second)),
            multiply_add(self.cosine, second, self.sine * first),
        )

    def rotate_columns(self, matrix: Columns, p: int, q: int) -> None:
        matrix[p], matrix[q] = map(list, zip(*map(self.rotate, matrix[p], matrix[q]), strict=True))


def _dot(first: Column, second: Column) -> Elements:
    total = first[0] * second[0]
    for a, b in zip(first[1:], second[1:], strict=True):
        total = multiply_add(a, b, total)
    return total


def _largest(values: Iterable[Elements]) -> Elements:
    return functools.reduce(larger, map(abs, values))


def _negated_where(mask: Elements, values: Column) -> Column:
    return [where(mask, -value, value) for value in values]


def _towards(adjacent: Elements, opposite: Elements) -> _Rotation:
    length = square_root(_dot([adjacent, opposite], [adjacent, opposite]))
    return _Rotation(adjacent / length, opposite / length)


def _diagonalising(
    first: Elements, second: Elements, coupling: Elements, epsilon: float
) -> tuple[_Rotation, Elements]:
    """The smaller rotation that makes a symmetric 2×2 diagonal, and the lanes that need it."""
    needed = coupling * coupling > abs(first * second) * epsilon**2 + epsilon**4
    gap, twice = second - first, coupling + coupling
    adjacent = abs(gap) + square_root(_dot([gap, twice], [gap, twice]))
    opposite = where(gap < 0, -twice, twice)
    return _towards(where(needed, adjacent, 1), where(needed, opposite, 0)), needed


def _sweep(code: Assembler, matrices: list[Columns], step: Callable[[int, int], Elements]) -> None:
    """Repeat `step` on each pair of columns, until it says that no lane needed it."""
    columns = [column for matrix in matrices for column in matrix]
    state = [[Variable(value) for value in column] for column in columns]
    sweeps_left = Variable(code.integer(_MOST_SWEEPS))

    def read_state() -> None:
        saved = iter(state)
        for matrix in matrices:
            matrix[:] = [[each.value for each in next(saved)] for _ in matrix]

    with code.repeat(while_=lambda: sweeps_left.value > 0):
        read_state()
        # Pairs that share no column come together, so that the processor overlaps them.
        pairs = itertools.combinations(range(len(matrices[0])), 2)
        needed = [step(p, q) for p, q in sorted(pairs, key=lambda pair: pair[0] ^ pair[1])]
        for saved, column in zip(state, itertools.chain(*matrices), strict=True):
            for variable, value in zip(saved, column, strict=True):
                variable.value = value
        is_needed = any_lane(functools.reduce(operator.or_, needed))
        sweeps_left.value = where(is_needed, sweeps_left.value - 1, 0)
    read_state()


def _sort(
    keys: Column, *matrices: Columns, before: Callable[[Elements, Elements], Elements]
) -> None:
    """Order `keys`, and the columns of the matrices with them. Ties keep their order."""
    for end in reversed(range(len(keys))):
        for p, q in itertools.pairwise(range(end + 1)):
            swap = before(keys[q], keys[p])
            keys[p], keys[q] = where(swap, keys[q], keys[p]), where(swap, keys[p], keys[q])
            for matrix in matrices:
                pairs = list(zip(matrix[p], matrix[q], strict=True))
                matrix[p] = [where(swap, second, first) for first, second in pairs]
                matrix[q] = [where(swap, first, second) for first, second in pairs]


def _fix_signs(vectors: Columns, *partners: Columns) -> None:
    for j, column in enumerate(vectors):
        least, leading = _largest(column) * (1 - SIGN_TIE), column[-1]
        for value in reversed(column[:-1]):
            leading = where(abs(value) >= least, value, leading)
        for matrix in vectors, *partners:
            matrix[j] = _negated_where(leading < 0, matrix[j])


class _Group:
    """As many matrices as a vector has lanes, each scaled to a largest entry near 1."""

    def __init__(self, code: Assembler, matrices: Buffer, first: Elements, n: int) -> None:
        self._code, self._first, self._dtype = code, first, matrices.dtype
        self._lanes = VECTOR_BYTES // matrices.dtype.itemsize
        self._last = matrices.shape[0] - 1
        self.limits = np.finfo(matrices.dtype)
        room = scratch(code, self._dtype, n * n, self._lanes)
        for lane, member in self._members():
            for entry in range(n * n):
                room.store(matrices.dense().at(member).load(entry), entry, lane)
        entries = [room.load(entry, lanes=self._lanes) for entry in range(n * n)]
        self.scale = unit_scale(smaller(_largest(entries), float(self.limits.max) / 4))
        self.columns = [[entry * self.scale for entry in entries[j::n]] for j in range(n)]
        self.finite = functools.reduce(operator.add, itertools.chain(*self.columns)) * 0 >= 0
        one = self.scale.like(1)
        self.identity = [[one.like(int(i == j)) for i in range(n)] for j in range(n)]

    def _members(self) -> Iterator[tuple[Elements, Elements]]:
        """Lanes past the end repeat the last matrix."""
        for lane in self._code.range(0, self._lanes):
            yield lane, smaller(self._first + lane, self._last)

    def write(self, out: Buffer, values: Iterable[Elements]) -> None:
        room = scratch(self._code, self._dtype, len(values := list(values)), self._lanes)
        for entry, value in enumerate(values):
            # Adding 0 clears the sign of a zero, which further idle sweeps may change.
            room.store(value + 0, entry)
        for lane, member in self._members():
            for entry in range(len(values)):
                out.dense().at(member).store(room.load(entry, lane), entry)

    def write_values(self, out: Buffer, scaled: Column) -> Elements:
        """Returns the lanes in which the matrix and its values are finite."""
        values = [value / self.scale for value in scaled]
        self.write(out, values)
        return self.finite & (_largest(values) <= float(self.limits.max))


def _rows_of(matrix: Columns) -> Iterator[Elements]:
    return itertools.chain(*zip(*matrix, strict=True))


def _triangulate(work: Columns, u: Columns) -> None:
    """QR by rotations. `u` is orthogonal even where columns of `work` are 0 or only rounding."""
    for p, q in itertools.combinations(range(len(work)), 2):
        pivot, below = work[p][p], work[p][q]
        scale, needed = unit_scale(_largest([pivot, below])), abs(below) > 0
        rotation = _towards(where(needed, pivot * scale, 1), -below * scale)
        for column in work[p:]:
            column[p], column[q] = rotation.rotate(column[p], column[q])
        rotation.rotate_columns(u, p, q)


def _svd_of(code: Assembler, group: _Group, s: Buffer, u_out: Buffer, vh_out: Buffer) -> Elements:
    """Rotate the columns until they are orthogonal. They are then `U` times `S`."""
    work, u, v = group.columns, list(group.identity), list(group.identity)

    def step(p: int, q: int) -> Elements:
        products = _dot(work[p], work[p]), _dot(work[q], work[q]), _dot(work[p], work[q])
        rotation, needed = _diagonalising(*products, 2 * float(group.limits.eps))
        for matrix in work, v:
            rotation.rotate_columns(matrix, p, q)
        return needed

    _sweep(code, [work, v], step)
    _sort([_dot(column, column) for column in work], work, v, before=operator.gt)
    _triangulate(work, u)
    diagonal = [column[j] for j, column in enumerate(work)]
    values = [abs(value) for value in diagonal]
    u = [_negated_where(value < 0, column) for value, column in zip(diagonal, u, strict=True)]
    _sort(values, u, v, before=operator.gt)
    _fix_signs(u, v)
    group.write(u_out, _rows_of(u))
    group.write(vh_out, itertools.chain(*v))
    return group.write_values(s, values)


def _eigh_of(code: Assembler, group: _Group, out: Buffer, vectors: Buffer) -> Elements:
    given, n, epsilon = group.columns, len(group.columns), float(group.limits.eps)
    skew = _largest(given[p][q] - given[q][p] for p, q in itertools.combinations(range(n), 2))
    # Only the upper triangle is kept: entry [i, j] is `upper[j][i]`.
    upper = [[(given[j][i] + given[i][j]) * 0.5 for i in range(j + 1)] for j in range(n)]
    basis = group.identity

    def step(p: int, q: int) -> Elements:
        coupling = upper[q][p]
        rotation, needed = _diagonalising(upper[p][p], upper[q][q], coupling, epsilon / 2)
        shift = rotation.sine / rotation.cosine * coupling
        upper[p][p], upper[q][q] = upper[p][p] - shift, upper[q][q] + shift
        upper[q][p] = where(~needed, coupling, 0)
        for other in sorted(set(range(n)) - {p, q}):
            (i, j), (k, m) = sorted((other, p)), sorted((other, q))
            upper[j][i], upper[m][k] = rotation.rotate(upper[j][i], upper[m][k])
        rotation.rotate_columns(basis, p, q)
        return needed

    _sweep(code, [upper, basis], step)
    values = [column[-1] for column in upper]
    _sort(values, basis, before=operator.lt)
    _fix_signs(basis)
    group.write(vectors, _rows_of(basis))
    symmetric = skew <= _largest(itertools.chain(*given)) * (ROUNDING_UNITS * epsilon)
    return group.write_values(out, values) & symmetric


def _decompose(
    code: Assembler, matrices: Buffer, *results: Buffer, n: int, symmetric: bool
) -> Elements:
    """Members are flat. Returns whether any is not finite, in range and, if need be, symmetric."""
    doubts = Variable(code.integer(0))
    for first in code.range(0, matrices.shape[0], VECTOR_BYTES // matrices.dtype.itemsize):
        group = _Group(code, matrices, first, n)
        sound = (_eigh_of if symmetric else _svd_of)(code, group, *results)
        doubts.value = where(any_lane(~sound), code.integer(1), doubts.value)
    return doubts.value > 0


# Whether the problem is symmetric decides how many matrices of vectors it has.
_BASES = {True: 1, False: 2}
# These take too long to compile for a request to wait, so a server does it as it starts.
_VARIANTS = {
    (n, dtype, symmetric): at_start(
        _decompose, *[(dtype, 2)] * (2 + bases), n=n, symmetric=symmetric
    )
    for n in (2, 3, 4)
    for dtype in (FLOAT32, FLOAT64)
    for symmetric, bases in _BASES.items()
}


def _run(matrices: Array, *results: Array, symmetric: bool) -> bool:
    """Fill the values, then any vectors. True means that the caller must look for a fault."""
    count, n, _ = matrices.shape
    dtype = working_dtype(matrices.dtype)
    flat = np.ascontiguousarray(matrices, dtype).reshape(count, -1)
    targets = [out.reshape(count, -1) for out in results]
    unrounded = [out if out.dtype == dtype else np.empty(out.shape, dtype) for out in targets]
    unwanted = [np.empty_like(flat) for _ in range(len(results), 1 + _BASES[symmetric])]
    doubtful = _VARIANTS[n, dtype, symmetric](flat, *unrounded, *unwanted)
    if results[0].dtype == dtype:
        return doubtful
    for out, values in zip(targets, unrounded, strict=True):
        out[...] = values
    return True


svd = functools.partial(_run, symmetric=False)
eigh = functools.partial(_run, symmetric=True)
