"""Which refusals a program may catch: those where NumPy would raise too, as what it would raise."""

import numpy as np

from tensorwire.errors import TensorwireError
from tensorwire.frontend import python

_BY_CODE: dict[str, type[BaseException]] = {
    "INDEX_OUT_OF_RANGE": IndexError,
    "INVALID_AXIS": np.exceptions.AxisError,
    "NOT_POSITIVE_DEFINITE": np.linalg.LinAlgError,
    "SHAPE_MISMATCH": ValueError,
    "SINGULAR_MATRIX": np.linalg.LinAlgError,
}
# Words of the refusals, under those codes, of what NumPy would accept.
_OURS_ALONE = ("both of its triangles", "could be vectors or matrices", "weights")


def as_numpy_raises(error: TensorwireError, is_subscript: bool = False) -> TensorwireError:
    kind = _BY_CODE.get(error.code)
    if kind is None or python.exception_of(error) or any(x in error.detail for x in _OURS_ALONE):
        return error
    if is_subscript and "cannot be assigned" not in error.detail:
        kind = IndexError
    elif kind is ValueError and "matrices, [" in error.detail:
        kind = np.linalg.LinAlgError
    return python.stands_for(error, kind)
