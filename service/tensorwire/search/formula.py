"""How a row's score follows from the row and a query, with no length and no data in it."""

from typing import NamedTuple

from tensorwire.core.dtypes import DType

# Terms that sum over a row. A divisor of the row's elements may be the argument of `DOT`.
DOT, SQUARES, NORM = "dot", "squares", "norm"
SQUARED_DISTANCE, DISTANCE = "squared distance", "distance"
# What `normalize` divides by: the norm, or 1 for a row of zeros.
UNIT = "unit"
# Terms that are read from the request's other tensors: one for each row, or one for all.
COLUMN, SCALAR = "column", "scalar"
CONSTANT = "constant"
# These terms are the ops of the same names.
ELEMENTWISE = frozenset(
    "add subtract multiply divide negative square sqrt maximum minimum where cast".split()  # noqa: SIM905
)


class Term(NamedTuple):
    name: str
    dtype: DType
    # The numbers of earlier terms.
    arguments: tuple[int, ...] = ()
    # For a sum over a row, the dtype of each step on the way from the matrix to the sum.
    roundings: tuple[DType, ...] = ()
    # A constant's value, or which of the request's operands a column or a scalar is.
    number: float = 0


class Formula(NamedTuple):
    """The last term is the score, of which the largest is best."""

    terms: tuple[Term, ...]
    # The term that says which rows may be taken, if not all may.
    mask: int | None
