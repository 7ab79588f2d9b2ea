"""Functions that give indices, or assign to the positions that those name."""

from typing import Any

from tensorwire.core.dtypes import BOOL, INT64
from tensorwire.core.shapes import check_rank
from tensorwire.frontend.numpy.conversions import as_tensor, converted, typed
from tensorwire.frontend.numpy.indexing import set_item
from tensorwire.frontend.numpy.library.creation import arange, full
from tensorwire.frontend.numpy.library.shapes import reshape
from tensorwire.frontend.numpy.library.sorting import family, flatnonzero, nonzero
from tensorwire.frontend.numpy.promotion import compute
from tensorwire.frontend.numpy.refusals import wrong_shape
from tensorwire.frontend.numpy.tensors import Tensor


@family.add("ix_")
def open_mesh(*sequences: Tensor) -> tuple[Tensor, ...]:
    check_rank(rank := len(sequences))
    lines = []
    for axis, given in enumerate(sequences):
        if given.ndim != 1:
            raise wrong_shape("ix_ takes a vector of indices, or a mask, for each axis.")
        line = flatnonzero(given) if given.dtype == BOOL else typed(given)
        line = line if line.size else converted(line, INT64)
        lines.append(reshape(line, tuple(line.size if i == axis else 1 for i in range(rank))))
    return tuple(lines)


def _add_triangle(name: str) -> None:
    @family.add(f"{name}_indices")
    def indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
        return nonzero(compute(name, full((n, n if m is None else m), True), k=k))


_add_triangle("tril")
_add_triangle("triu")


@family.add("fill_diagonal")
def fill_diagonal(a: Tensor, val: Any) -> None:
    if a.ndim != 2 or as_tensor(val).shape not in ((), (min(a.shape),)):
        raise wrong_shape("fill_diagonal takes a matrix, and a number or one for each place.")
    places = arange(min(a.shape))
    set_item(a, (places, places), val)
