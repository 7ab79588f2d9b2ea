"""The reductions, a row each."""

import math
import operator

from tensorwire.core.dtypes import (
    ALL_DTYPES,
    BOOL,
    COMPLEXES,
    FLOAT64,
    INT64,
    NUMBERS,
    REALS,
    UINT64,
    DType,
    real_dtype,
)
from tensorwire.cpu.kernels.elementwise.floats import hypot
from tensorwire.cpu.kernels.reduce import formulas
from tensorwire.cpu.kernels.reduce.complex_numbers import (
    by_parts,
    by_parts_of_numbers,
    by_truth,
    joined,
)
from tensorwire.ir.op import Input
from tensorwire.ops.reductions.basic import (
    AlongAxis,
    Locating,
    Multiplying,
    OverAxes,
    Reducing,
    Row,
    Spread,
)
from tensorwire.ops.rules import example_tensor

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


def _same(dtype: DType) -> DType:
    return dtype


def _widest_whole(dtype: DType) -> DType:
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def _fractional(dtype: DType) -> DType:
    return FLOAT64 if dtype.kind in "biu" else dtype


def _real(dtype: DType) -> DType:
    return real_dtype(_fractional(dtype))


# fmt: off
_TABLE: dict[str, tuple[type[Reducing], Row]] = {
    "sum": (OverAxes, Row(
        "Add up elements along axes.\n\n"
        "Floats accumulate in `float64`. Integers and `bool` are summed exactly, as `int64` or,\n"
        "if unsigned, `uint64`. A sum of finite values that does not fit is refused.",
        ALL_DTYPES, _widest_whole, formulas.total, by_parts(formulas.total),
        of_nothing=0, errors=_OVERFLOW, adds=True)),
    "nansum": (OverAxes, Row(
        "Add up the elements that are not NaN, as `sum` does.",
        ALL_DTYPES, _widest_whole, formulas.total_of_numbers,
        by_parts_of_numbers(formulas.total_of_numbers),
        of_nothing=0, errors=_OVERFLOW, adds=True)),
    "mean": (OverAxes, Row(
        "Average elements along axes.\n\n"
        "Integers and `bool` give `float64`. The mean of no elements is NaN.",
        ALL_DTYPES, _fractional, formulas.mean, by_parts(formulas.mean),
        of_nothing=math.nan, adds=True)),
    "nanmean": (OverAxes, Row(
        "Average the elements that are not NaN, as `mean` does.",
        ALL_DTYPES, _fractional, formulas.mean_of_numbers,
        by_parts_of_numbers(formulas.mean_of_numbers),
        of_nothing=math.nan, adds=True)),
    "prod": (Multiplying, Row(
        "Multiply elements along axes.\n\n"
        "Integers and `bool` are multiplied exactly, as `int64` or, if unsigned, `uint64`.\n"
        "Nothing overflows or underflows on the way; a product of finite values that does not\n"
        "fit is refused.",
        ALL_DTYPES, _widest_whole, formulas.product, of_nothing=1, errors=_OVERFLOW)),
    "var": (Spread, Row(
        "Take the variance along axes." + _SPREAD,
        ALL_DTYPES, _real, formulas.variance, joined(formulas.variance, operator.add),
        of_nothing=math.nan, errors=_OVERFLOW)),
    "std": (Spread, Row(
        "Take the standard deviation along axes." + _SPREAD,
        ALL_DTYPES, _real, formulas.deviation, joined(formulas.deviation, hypot),
        of_nothing=math.nan, errors=_OVERFLOW)),
    "norm": (OverAxes, Row(
        "Take the Euclidean length along axes.\n\n"
        "Integers give `float64`. Squares neither overflow nor underflow; a length that does not\n"
        "fit the dtype is refused.",
        NUMBERS + COMPLEXES, _real, formulas.length, joined(formulas.length, hypot),
        of_nothing=0, errors=_OVERFLOW)),
    "logsumexp": (OverAxes, Row(
        "Take `log(sum(exp(x)))` along axes, with no overflow on the way.\n\n"
        "Integers give `float64`. No elements give -Infinity.",
        NUMBERS, _fractional, formulas.logsumexp, of_nothing=-math.inf)),
    "min": (OverAxes, Row(
        "Take the least element along axes." + _EXTREME,
        REALS, _same, formulas.extreme("least"), errors=_EMPTY)),
    "max": (OverAxes, Row(
        "Take the greatest element along axes." + _EXTREME,
        REALS, _same, formulas.extreme("greatest"), errors=_EMPTY)),
    "any": (OverAxes, Row(
        "Tell whether any element along axes is true, as every number but 0 is.",
        ALL_DTYPES, lambda _: BOOL, formulas.any_true, by_truth(formulas.any_true),
        of_nothing=False)),
    "all": (OverAxes, Row(
        "Tell whether all elements along axes are true, as every number but 0 is.",
        ALL_DTYPES, lambda _: BOOL, formulas.all_true, by_truth(formulas.all_true),
        of_nothing=True)),
    "count_nonzero": (OverAxes, Row(
        "Count the elements along axes that are not 0.",
        ALL_DTYPES, lambda _: INT64, formulas.count_true, by_truth(formulas.count_true),
        of_nothing=0)),
    "argmin": (Locating, Row(
        "Find the position of the least element along an axis." + _POSITION,
        REALS, lambda _: INT64, formulas.position_of("least"), errors=_EMPTY)),
    "argmax": (Locating, Row(
        "Find the position of the greatest element along an axis." + _POSITION,
        REALS, lambda _: INT64, formulas.position_of("greatest"), errors=_EMPTY)),
    "softmax": (AlongAxis, Row(
        "Turn scores along an axis into probabilities.\n\n"
        "Integers give `float64`. Large scores do not overflow, and -Infinity gives 0. A row\n"
        "whose greatest score is not finite is all NaN.",
        NUMBERS, _fractional, formulas.softmax)),
    "log_softmax": (AlongAxis, Row(
        "Take the logarithm of `softmax`, accurately where that would round to 0 or 1.\n\n"
        "Integers give `float64`.",
        NUMBERS, _fractional, formulas.log_softmax)),
    "normalize": (AlongAxis, Row(
        "Scale each vector along an axis to unit length.\n\n"
        "Integers give `float64`. A zero vector stays zero.",
        NUMBERS, _fractional, formulas.unit_vectors)),
}
# fmt: on


def _declare(name: str, kind: type[Reducing], row: Row) -> type[Reducing]:
    attributes = {
        "__module__": __name__,
        "__doc__": row.manual,
        "name": name,
        "row": row,
        "inputs": (Input("x", "The tensor.", row.dtypes, strided=True),),
        "example": {"x": _MATRIX, "axes": [1]} if issubclass(kind, OverAxes) else {"x": _MATRIX},
        "errors": ("INVALID_AXIS", *row.errors),
    }
    return type(name.title().replace("_", ""), (kind,), attributes)


REDUCTIONS = {name: _declare(name, *entry) for name, entry in _TABLE.items()}
