"""What a program's names can stand for, besides tensors and Python's plain values.

A program reaches nothing but these: an attribute is looked up in a table, never on a real object.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from tensorwire.core.dtypes import DType
from tensorwire.frontend.numpy.tensors import Tensor

Number: TypeAlias = bool | int | float | complex
# What an elementwise function takes: Python's numbers adapt to the other operand's dtype.
Operand: TypeAlias = Tensor | Number


class Function:
    def __init__(
        self,
        name: str,
        call: Callable[[Sequence[Any], Mapping[str, Any]], Any],
        dtype: DType | None = None,
    ) -> None:
        self.name = name
        self.call = call
        # `float` and its like also stand for a dtype.
        self.dtype = dtype
        # Such as `outer`, in `np.add.outer`.
        self.members: Mapping[str, Any] = {}


class Namespace:
    """A module, or a record such as `finfo` gives."""

    def __init__(self, name: str, members: Mapping[str, Any]) -> None:
        self.name = name
        self.members = members


class NamedResults(tuple[Any, ...]):
    """A tuple whose items have names too, as in `svd(x).S`."""

    names: tuple[str, ...]

    def __new__(cls, names: Sequence[str], items: Sequence[Any]) -> Self:
        results = super().__new__(cls, items)
        results.names = tuple(names)
        return results


class _Kind(NamedTuple):
    types: Any
    words: str


_KINDS = (
    _Kind(bool, "a boolean"),
    _Kind(int, "an integer"),
    _Kind(float, "a float"),
    _Kind(complex, "a complex number"),
    _Kind(str, "a string"),
    _Kind(tuple, "a tuple"),
    _Kind(list, "a list"),
    _Kind(range, "a range"),
    _Kind(slice, "a slice"),
    _Kind(np.dtype, "a dtype"),
    _Kind(type(None), "None"),
    _Kind(type(...), "`...`"),
)


def describe(value: Any) -> str:
    """For messages. A value itself is never shown, since a nest of lists can be vast."""
    if isinstance(value, Tensor):
        article = "an" if value.dtype.kind == "i" else "a"
        return f"{article} {value.dtype.name} tensor of shape {list(value.shape)}"
    if isinstance(value, Function):
        return f"the function {value.name[:48]}"
    if isinstance(value, Namespace):
        return value.name
    return next((words for types, words in _KINDS if isinstance(value, types)), "an iterator")
