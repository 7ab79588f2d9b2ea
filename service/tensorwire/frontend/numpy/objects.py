"""What a program's names can stand for, besides tensors and Python's plain values.

A program reaches nothing but these: an attribute is looked up in a table, never on a real object.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.frontend import python
from tensorwire.frontend.numpy.refusals import invalid_program, raises
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor

Number: TypeAlias = bool | int | float | complex
# What an elementwise function takes: Python's numbers adapt to the other operand's dtype.
Operand: TypeAlias = Tensor | Number


class Function:
    # For a method that is also one of NumPy's functions: that function, and its first argument.
    bound: "tuple[Function, Tensor] | None" = None

    def __init__(self, name: str, call: Callable[[Sequence[Any], Mapping[str, Any]], Any]) -> None:
        self.name = name
        self.call = call
        # Such as `outer`, in `np.add.outer`.
        self.members: Mapping[str, Any] = {}

    def __repr__(self) -> str:
        return f"<function {self.name}>"

    # Python's own functions call it so, as `map` does.
    def __call__(self, *positional: Any, **named: Any) -> Any:
        return session().run.host.call(self, positional, named)


class Namespace:
    """A module, or a record such as `finfo` gives."""

    def __init__(self, name: str, members: Mapping[str, Any]) -> None:
        self.name = name
        self.members = members

    def item(self, name: Any) -> Any:
        if not (isinstance(name, str) and name in self.members):
            raise invalid_program(f"Cannot index {self.name} like this.")
        return self.members[name]

    def set_item(self, name: Any, value: Any) -> None:
        raise raises(TypeError, f"Cannot assign to an item of {self.name}.")

    def set_member(self, name: str, value: Any) -> bool:
        """Whether it took the value."""
        return False

    def __repr__(self) -> str:
        return f"<{self.name}>"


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
    _Kind(dict, "a dict"),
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
        return f"{article} {DTYPE_NAMES[value.dtype]} tensor of shape {list(value.shape)}"
    if isinstance(value, Function):
        return f"the function {value.name[:48]}"
    if isinstance(value, Namespace):
        return value.name
    known = (words for types, words in _KINDS if isinstance(value, types))
    return next(known, None) or f"an object of type {python.type_name(value)[:48]}"
