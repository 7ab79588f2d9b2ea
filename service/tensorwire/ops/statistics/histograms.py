"""Ops that count elements in bins."""

import math

from tensorwire.core.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    NUMBERS,
    REALS,
    UINT8,
    UINT64,
)
from tensorwire.core.shapes import TensorSpec, check_shape
from tensorwire.errors import TensorwireError, operand, quote
from tensorwire.ir.op import Input, Primitive, example_tensor
from tensorwire.ir.parameters import parameter
from tensorwire.ir.tracer import Composite, Tracer, Value
from tensorwire.ops.composing import leading, length_from
from tensorwire.ops.promotion.rules import float_result
from tensorwire.ops.promotion.untyped import in_dtype
from tensorwire.ops.reductions.segments import SegmentSum
from tensorwire.ops.scalars import as_float, check_at_least
from tensorwire.ops.shape_rules import shape_mismatch
from tensorwire.request.fields import invalid_request
from tensorwire.request.validation import Int, Number

_X = Input("x", "The tensor.")
_IDS = Input("ids", "Each element's bin.", own_dtype=True)
_EDGES = Input("edges", "The edges of the bins.", own_dtype=True)
_WEIGHTS = "What each element of `x` counts for, in the same shape. Left out: 1."


class Largest(Primitive):
    inputs = (_X,)

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(UINT64, ())


class BinCounts(Primitive):
    """Only for ids that are known to be from 0 to `bins - 1`."""

    inputs = (_IDS,)

    bins: int

    def infer(self, ids: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, (self.bins,))


class WeightedCounts(Primitive):
    """The same, with a weight for each id."""

    inputs = (_IDS, Input("weights", "The weights."))

    bins: int

    def infer(self, ids: TensorSpec, weights: TensorSpec) -> TensorSpec:
        return TensorSpec(FLOAT64, (self.bins,))


def _check_weights(x: Value, weights: Value | None) -> None:
    if weights and weights.shape != x.shape:
        detail = (
            f"{operand('weights')} has the shape {list(weights.shape)}, but {operand('x')} has "
            f"{list(x.shape)}."
        )
        raise shape_mismatch(detail, "/weights", expected=x.shape, got=weights.shape)


class Bincount(Composite):
    """Count how often each whole number occurs, from 0 up to the largest.

    The result is `int64`, or with `weights` their `float64` sums.
    """

    name = "bincount"
    inputs = (
        Input("x", "The numbers, of rank 1. None is negative.", (BOOL, *INTEGERS), own_dtype=True),
        Input("weights", _WEIGHTS, REALS, own_dtype=True, optional=True),
    )
    example = {
        "x": example_tensor("int64", [4], [0, 3, 1, 3]),
        "weights": example_tensor("float64", [4], [1, 0.5, 2, 0.25]),
    }
    errors = ("SHAPE_MISMATCH", "NUMERIC_OVERFLOW")

    minlength: Int = parameter("The least length of the result.", default=0)

    def trace(self, tracer: Tracer, x: Value, weights: Value | None = None) -> Value:
        if len(x.shape) != 1:
            detail = (
                f"bincount needs {operand('x')} of rank 1, not of shape {list(x.shape)}; reshape "
                "it."
            )
            raise shape_mismatch(detail, "/x", expected=1, got=len(x.shape))
        check_at_least(0, self.minlength, "/minlength")
        _check_weights(x, weights)
        ids, bins = in_dtype(tracer, x, UINT8) if x.dtype == BOOL else x, self.minlength
        if x.spec.size:
            largest = length_from(tracer, tracer.apply(Largest(), ids), x, bins + x.spec.size)
            (bins,) = check_shape([max(bins, largest + 1)], "/x")
        if weights is None:
            return tracer.apply(BinCounts(bins=bins), ids)
        return tracer.apply(WeightedCounts(bins=bins), ids, weights)


class EvenEdges(Primitive):
    inputs = (_X,)

    bins: int
    span: tuple[float, float] | None

    def infer(self, x: TensorSpec) -> TensorSpec:
        dtype = FLOAT32 if x.dtype == BFLOAT16 else float_result(x.dtype)
        return TensorSpec(dtype, (self.bins + 1,))


class BinIds(Primitive):
    inputs = (_X, _EDGES)

    def infer(self, x: TensorSpec, edges: TensorSpec) -> TensorSpec:
        return TensorSpec(INT64, (x.size,))


class WeightsInside(Primitive):
    inputs = (Input("weights", "The weights."), _IDS)

    bins: int

    def infer(self, weights: TensorSpec, ids: TensorSpec) -> TensorSpec:
        return TensorSpec(weights.dtype, ids.shape)


class Density(Primitive):
    inputs = (Input("counts", "What is in each bin."), _EDGES)

    def infer(self, counts: TensorSpec, edges: TensorSpec) -> TensorSpec:
        return TensorSpec(FLOAT64, counts.shape)


class Histogram(Composite):
    """Count the elements that fall in each of a row of bins.

    A bin holds its lower edge, and the last bin its upper edge too. NaN, and whatever lies beyond
    the edges, is not counted. `counts` is `int64`, or has the dtype of `weights`.
    """

    name = "histogram"
    inputs = (
        Input("x", "The tensor, in any shape.", REALS),
        Input("bins", "How many equal bins, or a rising list of edges.", NUMBERS, own_dtype=True),
        Input("weights", _WEIGHTS, NUMBERS, own_dtype=True, optional=True),
    )
    outputs = ("counts", "edges")
    example = {
        "x": example_tensor("float32", [5], [0.5, 1, 1.5, 4, 9]),
        "bins": example_tensor("float32", [3], [0, 1, 4]),
        "weights": example_tensor("float32", [5], [1, 1, 2, 0.5, 1]),
    }
    errors = ("SHAPE_MISMATCH", "NON_FINITE_INPUT", "NUMERIC_OVERFLOW")

    min: Number | None = parameter(
        "The first edge of equal bins, given with `max`. Left out: the least of `x`.", default=None
    )
    max: Number | None = parameter(
        "The last edge of equal bins. Left out: the greatest of `x`.", default=None
    )
    density: bool = parameter(
        "Scale the counts, as `float64`, so that the histogram's area is 1.", default=False
    )

    def trace(
        self, tracer: Tracer, x: Value, bins: Value, weights: Value | None = None
    ) -> tuple[Value, ...]:
        _check_weights(x, weights)
        edges = self._given_edges(bins) if bins.shape else self._even_edges(tracer, x, bins)
        count = edges.spec.size - 1
        ids = tracer.apply(BinIds(), x, edges)
        # One more bin takes whatever is in none.
        if weights is None:
            counts = tracer.apply(BinCounts(bins=count + 1), ids)
        else:
            weights = in_dtype(tracer, weights, FLOAT64 if self.density else weights.dtype)
            inside = tracer.apply(WeightsInside(bins=count), weights, ids)
            counts = tracer.apply(SegmentSum(num_segments=count + 1), inside, ids)
        counts = leading(tracer, counts, count)
        return tracer.apply(Density(), counts, edges) if self.density else counts, edges

    def _given_edges(self, bins: Value) -> Value:
        if len(bins.shape) != 1 or bins.spec.size < 2:
            detail = (
                f"{operand('bins')} has the shape {list(bins.shape)}, but must be one number, or "
                "a list of two or more edges."
            )
            raise shape_mismatch(detail, "/bins", got=bins.shape)
        if self.min is not None or self.max is not None:
            detail = "bins lists the edges, so min and max have no use; leave them out."
            raise invalid_request(detail, "/max" if self.min is None else "/min")
        return bins

    def _even_edges(self, tracer: Tracer, x: Value, bins: Value) -> Value:
        count = length_from(tracer, bins, bins, 2) if bins.dtype in INTEGERS else 0
        if count < 1:
            detail = "bins must be an integer from 1 up, or a list of edges."
            raise TensorwireError("INVALID_TENSOR", detail, "/bins")
        return tracer.apply(EvenEdges(bins=count, span=self._span()), x)

    def _span(self) -> tuple[float, float] | None:
        if self.min is None and self.max is None:
            return None
        if self.min is None or self.max is None:
            missing = "min" if self.min is None else "max"
            raise invalid_request(f"min and max go together; add {missing}.", f"/{missing}")
        low, high = as_float(self.min), as_float(self.max)
        if not -math.inf < low <= high < math.inf:
            detail = f"min and max must be finite and in order, not {quote(low)} and {quote(high)}."
            raise invalid_request(detail, "/min")
        return low, high
