"""Writes bounds on the very scores that a whole scan would compute for a tile of rows.

A sum over a row is bounded by the sketch's error, plus all that its kernel may lose to rounding.
Later steps need no such analysis: rounding never reverses an order, so the same operation in the
same dtype on the bounds gives bounds. A row is doubtful if a step may overflow or give NaN for it.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorwire.core.dtypes import BOOL, FLOAT32, FLOAT64, DType, float_info
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.primitives import square_root
from tensorwire.cpu.codegen.values import Elements, is_nan, where
from tensorwire.cpu.codegen.vectors import larger, multiply_add, smaller
from tensorwire.search import formula
from tensorwire.search.formula import Term
from tensorwire.search.rounding import QueryFigure, RowFigure
from tensorwire.search.sketch import TILE_ROWS

# Of the sum of the terms' sizes. A product may lose 1e-4 of it, and the square of a distance twice
# that. The rest covers this file's own float32 arithmetic.
_SUMMING_ERROR = 4e-4
# Of the product of two norms, or of the sum of their squares: 64 roundings of a float32.
_ESTIMATING_ERROR = 2.0**-18
_FLOAT32 = np.finfo(FLOAT32)


class Interval(NamedTuple):
    low: Elements
    high: Elements

    def map(self, rising: Callable[[Elements], Elements]) -> "Interval":
        return Interval(rising(self.low), rising(self.high))

    def widened(self, error: Elements) -> "Interval":
        return Interval(self.low - error, self.high + error)

    def widened_by(self, share: float, least: float) -> "Interval":
        low_error, high_error = (multiply_add(abs(x), x.like(share), x.like(least)) for x in self)
        return Interval(self.low - low_error, self.high + high_error)


class Tile(NamedTuple):
    """What is known of its rows and of one query. All but operands are float32."""

    dots: Elements
    rows: Sequence[Elements]
    query: Sequence[Elements]
    width: Elements
    read_operand: Callable[[Term], Elements]


class _Precision(NamedTuple):
    """Of some roundings, one after another."""

    relative: float
    # What an element may lose to underflow.
    absolute: float
    largest: float


def _precision(*dtypes: DType) -> _Precision:
    infos = [float_info(dtype) for dtype in dtypes]
    return _Precision(
        # Three times the error of one rounding: a square doubles that of its operand.
        sum(1.5 * float(info.eps) for info in infos),
        sum(max(float(info.smallest_subnormal), float(_FLOAT32.tiny)) for info in infos),
        min(float(info.max) for info in (*infos, _FLOAT32)),
    )


def _computed_in(dtype: DType) -> DType:
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


class Bounds:
    """`terms` has an interval for each of the formula's, which holds unless a row is `doubtful`."""

    def __init__(self, tile: Tile, terms: Sequence[Term]) -> None:
        self._tile = tile
        self._code: Assembler = tile.dots.builder
        self._norm, self._query_norm = tile.rows[RowFigure.NORM], tile.query[QueryFigure.NORM]
        self._sure = self._norm >= 0
        # What is already known to be finite in the rows that are not doubtful.
        self._finite: set[int] = set()
        # For each dtype, 0 until it meets a bound that is not finite. That is quicker than masks.
        self._poisons: dict[DType, Elements] = {}
        self.terms: list[Interval] = []
        for term in terms:
            self.terms.append(self._interval(term))

    @property
    def doubtful(self) -> Elements:
        poisons = [is_nan(each.convert(FLOAT32)) for each in self._poisons.values()]
        return functools.reduce(operator.or_, poisons, ~self._sure)

    def _require_finite(self, x: Interval) -> Interval:
        zero = x.low.like(0)
        for end in _distinct_ends(x):
            self._poisons[end.dtype] = multiply_add(end, zero, self._poisons.get(end.dtype, zero))
        return x

    def _require_within(self, x: Interval, largest: float) -> Interval:
        if largest >= float(np.finfo(x.low.dtype).max):
            return self._require_finite(x)
        self._sure &= (x.low >= -largest) & (x.high <= largest)
        return x

    def _interval(self, term: Term) -> Interval:
        if term.name in (formula.COLUMN, formula.SCALAR):
            value = self._tile.read_operand(term)
            return Interval(value, value)
        if term.name == formula.CONSTANT:
            value = self._code.literal(term.number, _computed_in(term.dtype), TILE_ROWS)
            return Interval(value, value)
        if term.name == "where":
            condition, chosen, other = (self.terms[number] for number in term.arguments)
            picks = condition.low.convert(BOOL)
            return Interval(*(where(picks, *ends) for ends in zip(chosen, other, strict=True)))
        if term.name == "negative":
            low, high = self.terms[term.arguments[0]]
            return Interval(-high, -low)
        arguments = [self._finite_term(number) for number in term.arguments]
        self._finite.add(len(self.terms))
        if term.name in formula.ELEMENTWISE:
            return self._rounded(self._elementwise(term, *arguments), term.dtype)
        return self._sum(term, *arguments).map(lambda end: end.convert(_computed_in(term.dtype)))

    def _finite_term(self, number: int) -> Interval:
        x = self.terms[number]
        if number not in self._finite:
            self._finite.add(number)
            self._require_finite(x)
        return x

    def _rounded(self, x: Interval, dtype: DType) -> Interval:
        if dtype.itemsize == 2:
            x = x.widened_by(*_precision(dtype)[:2])
        return self._require_within(x, float(float_info(dtype).max))

    def _elementwise(self, term: Term, a: Interval, b: Interval | None = None) -> Interval:
        b = b or a
        match term.name:
            case "add":
                return Interval(a.low + b.low, a.high + b.high)
            case "subtract":
                return Interval(a.low - b.high, a.high - b.low)
            case "multiply" | "square":
                corners = [x * y for x in _distinct_ends(a) for y in _distinct_ends(b)]
                return Interval(*(functools.reduce(end, corners) for end in (smaller, larger)))
            case "divide":
                return self._quotient(a, b)
            case "maximum":
                return Interval(larger(a.low, b.low), larger(a.high, b.high))
            case "minimum":
                return Interval(smaller(a.low, b.low), smaller(a.high, b.high))
            case "sqrt":
                return a.map(square_root)
        assert term.name == "cast"
        return a.map(lambda end: end.convert(_computed_in(term.dtype)))

    def _quotient(self, a: Interval, b: Interval) -> Interval:
        self._sure &= b.low > 0
        return Interval(
            a.low / where(a.low < 0, b.low, b.high), a.high / where(a.high < 0, b.high, b.low)
        )

    def _sum(self, term: Term, divisor: Interval | None = None) -> Interval:
        precision = _precision(*term.roundings)
        precision = precision._replace(relative=precision.relative + _SUMMING_ERROR)
        if term.name == formula.DOT:
            return self._computed_dot(precision, divisor)
        if term.name == formula.UNIT:
            norm = where(self._norm > 0, self._norm, 1)
            return Interval(norm, norm).widened_by(_ESTIMATING_ERROR, 0)
        if term.name == formula.NORM:
            norm = self._norm
            widened = Interval(norm, norm).widened_by(precision.relative, precision.absolute)
            return self._require_within(widened, precision.largest)
        row_squares = self._norm * self._norm
        squares = Interval(row_squares, row_squares)
        if term.name in (formula.SQUARED_DISTANCE, formula.DISTANCE):
            both = row_squares + self._query_norm * self._query_norm
            squares = Interval(both - self._dot.high * 2, both - self._dot.low * 2)
            squares = squares.widened(both * _ESTIMATING_ERROR)
        error = squares.high * precision.relative + self._tile.width * precision.absolute
        result = squares.widened(error).map(lambda end: larger(end, 0))
        if term.name == formula.DISTANCE:
            result = result.map(square_root).widened_by(precision.relative, precision.absolute)
        return self._require_within(result, precision.largest)

    @functools.cached_property
    def _dot(self) -> Interval:
        """The exact product of each row and the query."""
        dots, rows, query = self._tile[:3]
        estimate = (
            dots * rows[RowFigure.SCALE] * query[QueryFigure.SCALE]
            + rows[RowFigure.LEAN] * query[QueryFigure.LEAN]
        )
        error = (
            rows[RowFigure.RESIDUAL] * query[QueryFigure.PER_RESIDUAL]
            + rows[RowFigure.REST] * query[QueryFigure.PER_REST]
            + self._norm * self._query_norm * _ESTIMATING_ERROR
        )
        return Interval(estimate - error, estimate + error)

    def _computed_dot(self, precision: _Precision, divisor: Interval | None) -> Interval:
        dot = self._dot.widened(self._norm * self._query_norm * precision.relative)
        # Of any element, product or sum on the way.
        size = self._norm * larger(self._query_norm, 1) * (1 + precision.relative)
        most = size.like(precision.largest / 2)
        if divisor:
            narrowed = divisor.map(lambda end: end.convert(FLOAT32))
            divisor = narrowed.widened_by(*_precision(FLOAT32)[:2])
            self._require_finite(divisor)
            dot, most = self._quotient(dot, divisor), divisor.low * most
        self._sure &= size <= most
        return dot.widened(self._tile.width * precision.absolute * (self._query_norm + 1))


def _distinct_ends(x: Interval) -> Sequence[Elements]:
    return x[:1] if x.low is x.high else x
