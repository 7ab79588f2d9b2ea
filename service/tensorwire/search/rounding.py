"""Rounds rows and queries to the codes and figures that `sketch.py` describes.

In NumPy this is some thirty calls, which for one query or one changed row take ten times as long.
"""

import enum
import math

import numpy as np
from numba import types

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import helper, kernel, reads, writes

CODES_TO_A_WORD = 4
# Rows are padded to whole groups of codes.
GROUP = 16
# Added to a row's codes, since x86 multiplies unsigned bytes with signed ones.
BIAS = 128
# Within these norms, no float32 that a pass computes overflows, and underflow is negligible.
LEAST_NORM, MOST_NORM = 2.0**-40, 2.0**40

_LARGEST_CODE = 127
_LEAST_SCALE = 2.0**-60
# Covers the rounding to float32 of the figures that make a bound, and of the bound itself.
_MARGIN = 1 + 2.0**-10
# Without VNNI, x86 adds up half of a group's products in 16 bits. That is exact if the query's
# positive codes in it add up to at most 128, and so do its negative ones. Rounding adds up to 4.
_MOST_IN_HALF_A_GROUP = 128 - 4


class RowFigure(enum.IntEnum):
    LEAN = 0
    SCALE = 1
    # These three are norms. `REST` is that of the row without its lean.
    RESIDUAL = 2
    REST = 3
    # NaN for a row that the sketch says nothing of, which is then always a candidate.
    NORM = 4


class QueryFigure(enum.IntEnum):
    LEAN = 0
    SCALE = 1
    # What a row's `RESIDUAL` and `REST` are multiplied by, to bound the error.
    PER_RESIDUAL = 2
    PER_REST = 3
    NORM = 4


_LEAN, _SCALE, _RESIDUAL, _REST, _NORM = map(int, RowFigure)
_PER_RESIDUAL, _PER_REST = int(QueryFigure.PER_RESIDUAL), int(QueryFigure.PER_REST)


@helper
def _peak_of_half_groups(rests: Array, row: int, width: int) -> float:
    """A half of a group is the first two codes of each of its words, or the last two."""
    peak = 0.0
    for group in range(0, width, GROUP):
        for half in range(0, CODES_TO_A_WORD, 2):
            positive = negative = 0.0
            for word in range(group, group + GROUP, CODES_TO_A_WORD):
                for column in range(word + half, min(word + half + 2, width)):
                    positive += max(rests[row, column], 0.0)
                    negative -= min(rests[row, column], 0.0)
            peak = max(peak, max(positive, negative))
    return peak


@helper
def _take_out_lean(
    vectors: Array, row: int, direction: Array, is_query: bool
) -> tuple[float, float]:
    """Gives the lean and the norm. A row with a norm out of range is left as zeros."""
    lean = squares = 0.0
    for column in range(len(direction)):
        lean += vectors[row, column] * direction[column]
        squares += vectors[row, column] * vectors[row, column]
    norm = math.sqrt(squares)
    if is_query or LEAST_NORM <= norm <= MOST_NORM:
        for column in range(len(direction)):
            vectors[row, column] -= lean * direction[column]
        return lean, norm
    norm = 0.0
    for column in range(len(direction)):
        if vectors[row, column] != 0:
            norm = math.nan
        vectors[row, column] = 0
    return 0.0, norm


@kernel(
    (
        *(writes(types.int8, 2), writes(types.int32), writes(types.float32, 2)),
        *(writes(types.float64, 2), reads(types.float64), types.boolean, types.boolean),
    )
)
def round_vectors(
    codes: Array,
    biases: Array,
    figures: Array,
    vectors: Array,
    direction: Array,
    are_queries: bool,
    sums_in_16_bits: bool,
) -> None:
    """All but `direction` have a row for each vector. `vectors` are overwritten."""
    width = len(direction)
    for row in range(len(vectors)):
        lean, norm = _take_out_lean(vectors, row, direction, are_queries)
        peak = rest_squares = residual_squares = total = 0.0
        for column in range(width):
            peak = max(peak, abs(vectors[row, column]))
            rest_squares += vectors[row, column] * vectors[row, column]
        wanted = peak / _LARGEST_CODE
        if sums_in_16_bits:
            wanted = _peak_of_half_groups(vectors, row, width) * (_MARGIN / _MOST_IN_HALF_A_GROUP)
        figures[row, _SCALE] = max(wanted, _LEAST_SCALE)
        # As float32 holds it.
        scale = np.float64(figures[row, _SCALE])
        for column in range(width):
            ratio = vectors[row, column] / scale
            codes[row, column] = code = np.rint(ratio)
            total += code
            residual_squares += (ratio - code) * (ratio - code)
        for column in range(width, codes.shape[1]):
            codes[row, column] = 0
        residual, rest = math.sqrt(residual_squares) * scale, math.sqrt(rest_squares)
        figures[row, _LEAN], figures[row, _NORM], biases[row] = lean, norm, BIAS * total
        if are_queries:
            figures[row, _PER_RESIDUAL] = (residual + rest) * _MARGIN
            figures[row, _PER_REST] = residual * _MARGIN
        else:
            figures[row, _RESIDUAL], figures[row, _REST] = residual, rest
