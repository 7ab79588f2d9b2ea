"""The reductions, a row each."""

import math

from tensorwire.core.dtypes import (
    ALL_DTYPES,
    COMPLEXES,
    INT64,
    NUMBERS,
    REALS,
)
from tensorwire.ir.op import Input, example_tensor
from tensorwire.ops.promotion.rules import (
    bool_result,
    float_result,
    real_result,
    same_dtype,
    sum_result,
)
from tensorwire.ops.reductions.rows import AlongAxis, Locating, OverAxes, Reducing, Row, Spread

_MATRIX = example_tensor("float32", [2, 3], [1, 2, 2, 4, 0, 3])
_OVERFLOW, _EMPTY = ("NUMERIC_OVERFLOW",), ("SHAPE_MISMATCH",)
_SPREAD = (
    "\n\nIntegers give `float64`. Nothing cancels, however far the data is from 0, and constant"
    "\ndata gives exactly 0."
)
_EXTREME = "\n\nNaN propagates. An empty axis is refused."
_POSITION = (
    "\n\nThe result is `int64`. The first of equal elements wins, and NaN beats any number. An"
    "\nempty axis is refused."
)


# fmt: off
_TABLE: dict[str, tuple[type[Reducing], Row]] = {
    "sum": (OverAxes, Row(
        "Add up elements along axes.\n\n"
        "Floats accumulate in `float64`. Integers and `bool` are summed exactly, as `int64` or,\n"
        "if unsigned, `uint64`. A sum of finite values that does not fit is refused.",
        ALL_DTYPES, sum_result, of_nothing=0, errors=_OVERFLOW, adds=True)),
    "nansum": (OverAxes, Row(
        "Add up the elements that are not NaN, as `sum` does.",
        ALL_DTYPES, sum_result, of_nothing=0, errors=_OVERFLOW, adds=True)),
    "mean": (OverAxes, Row(
        "Average elements along axes.\n\n"
        "Integers and `bool` give `float64`. The mean of no elements is NaN.",
        ALL_DTYPES, float_result, of_nothing=math.nan, adds=True)),
    "nanmean": (OverAxes, Row(
        "Average the elements that are not NaN, as `mean` does.",
        ALL_DTYPES, float_result, of_nothing=math.nan, adds=True)),
    "prod": (OverAxes, Row(
        "Multiply elements along axes.\n\n"
        "Integers and `bool` are multiplied exactly, as `int64` or, if unsigned, `uint64`.\n"
        "Nothing overflows or underflows on the way; a product of finite values that does not\n"
        "fit is refused.",
        ALL_DTYPES, sum_result, of_nothing=1, errors=_OVERFLOW, fuses_complex=False)),
    "var": (Spread, Row(
        "Take the variance along axes." + _SPREAD,
        ALL_DTYPES, real_result, of_nothing=math.nan, errors=_OVERFLOW)),
    "std": (Spread, Row(
        "Take the standard deviation along axes." + _SPREAD,
        ALL_DTYPES, real_result, of_nothing=math.nan, errors=_OVERFLOW)),
    "norm": (OverAxes, Row(
        "Take the Euclidean length along axes.\n\n"
        "Integers give `float64`. Squares neither overflow nor underflow; a length that does not\n"
        "fit the dtype is refused.",
        NUMBERS + COMPLEXES, real_result, of_nothing=0, errors=_OVERFLOW)),
    "logsumexp": (OverAxes, Row(
        "Take `log(sum(exp(x)))` along axes, with no overflow on the way.\n\n"
        "Integers give `float64`. No elements give -Infinity.",
        NUMBERS, float_result, of_nothing=-math.inf)),
    "min": (OverAxes, Row(
        "Take the least element along axes." + _EXTREME,
        REALS, same_dtype, errors=_EMPTY)),
    "max": (OverAxes, Row(
        "Take the greatest element along axes." + _EXTREME,
        REALS, same_dtype, errors=_EMPTY)),
    "any": (OverAxes, Row(
        "Tell whether any element along axes is true, as every number but 0 is.",
        ALL_DTYPES, bool_result, of_nothing=False)),
    "all": (OverAxes, Row(
        "Tell whether all elements along axes are true, as every number but 0 is.",
        ALL_DTYPES, bool_result, of_nothing=True)),
    "count_nonzero": (OverAxes, Row(
        "Count the elements along axes that are not 0.",
        ALL_DTYPES, lambda _: INT64, of_nothing=0)),
    "argmin": (Locating, Row(
        "Find the position of the least element along an axis." + _POSITION,
        REALS, lambda _: INT64, errors=_EMPTY)),
    "argmax": (Locating, Row(
        "Find the position of the greatest element along an axis." + _POSITION,
        REALS, lambda _: INT64, errors=_EMPTY)),
    "softmax": (AlongAxis, Row(
        "Turn scores along an axis into probabilities.\n\n"
        "Integers give `float64`. Large scores do not overflow, and -Infinity gives 0. A row\n"
        "whose greatest score is not finite is all NaN.",
        NUMBERS, float_result)),
    "log_softmax": (AlongAxis, Row(
        "Take the logarithm of `softmax`, accurately where that would round to 0 or 1.\n\n"
        "Integers give `float64`.",
        NUMBERS, float_result)),
    "normalize": (AlongAxis, Row(
        "Scale each vector along an axis to unit length.\n\n"
        "Integers give `float64`. A zero vector stays zero.",
        NUMBERS, float_result)),
}
# fmt: on


def _declare(name: str, kind: type[Reducing], row: Row) -> type[Reducing]:
    attributes = {
        "__module__": __name__,
        "__doc__": row.manual,
        "name": name,
        "row": row,
        "fuses_complex": row.fuses_complex,
        "inputs": (Input("x", "The tensor.", row.dtypes, strided=True),),
        "example": {"x": _MATRIX, "axes": [1]} if issubclass(kind, OverAxes) else {"x": _MATRIX},
        "errors": ("INVALID_AXIS", *row.errors),
    }
    return type(name.title().replace("_", ""), (kind,), attributes)


REDUCTIONS = {name: _declare(name, *entry) for name, entry in _TABLE.items()}


class ExtremeNumber(OverAxes):
    """As `max` or `min` of floats, passing over NaN. It has no route."""

    row = _TABLE["max"][1]
    inputs = REDUCTIONS["max"].inputs

    largest: bool
