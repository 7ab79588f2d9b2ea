"""Makes one call for a program, under the rules that hold for all."""

import re
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tensorwire.library_host import access, arguments, names, operations
from tensorwire.library_host.integers import check_stored, without_wrapping

_COMPARING = re.compile("maximum_|minimum_|grey_")


class Caller:
    """`held` is a view of all that the program has a handle on."""

    def __init__(self, held: Collection[Any]) -> None:
        self._held = held
        # Whether the program may have changed a sparse matrix's indices by hand.
        self.doubts_indices = False

    def call(self, how: str, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A method's object is the first argument. With no name, that object is itself called."""
        if how == "operation":
            return self._operate(name, args)
        self._check_sparse()
        if how == "name":
            title = ".".join(names.split(name)[1])
            return _call(title, [], lambda: access.find(name), args, kwargs)
        holder, *rest = args
        title = name or str(getattr(holder, "__name__", "a call"))
        return _call(
            title, [holder], lambda it: access.attribute_of(it, name) if name else it, rest, kwargs
        )

    def _operate(self, name: str, operands: list[Any]) -> Any:
        operation = operations.OPERATIONS[name]
        if name in ("set attribute", "setitem"):
            arguments.check_callbacks(operands[-1:])
        if name == "setitem":
            check_stored(operands[0], operands[-1])
        # The rows of a `lil` matrix are an array of lists, and are changed one at a time.
        is_of_rows = type(operands[0]) is np.ndarray and name in ("getitem", "setitem")
        if name == "set attribute" or (is_of_rows and name == "setitem"):
            self.doubts_indices = True
        elif name != "attribute" and not is_of_rows:
            self._check_sparse()
        if name in operations.ARITHMETIC:
            return without_wrapping(name, lambda given, _: operation(*given), operands, {})
        return operation(*operands)

    def _check_sparse(self) -> None:
        if self.doubts_indices:
            self.doubts_indices = False
            for matrix in filter(arguments.is_sparse, list(self._held)):
                arguments.check_indices(matrix)


def _call(
    title: str,
    holders: list[Any],
    find: Callable[..., Any],
    args: list[Any],
    kwargs: dict[str, Any],
) -> Any:
    """`find(*holders)` is the function. A run on wider integers has a copy of the holder too."""
    function, count = find(*holders), len(holders)
    if not access.may_be_called(function):
        raise access.not_here(f"Calling the class {title[:48]}")
    arguments.screen(str(getattr(function, "__name__", title)), function, args, kwargs)
    if holders and title in ("setdiag", "fill"):
        check_stored(holders[0], args[0] if args else kwargs.get("values"))

    def run(given: list[Any], named: dict[str, Any]) -> Any:
        return find(*given[:count])(*given[count:], **named)

    result = without_wrapping(title, run, holders + args, kwargs)
    border = kwargs.get("cval")
    # A filter that only compares may have an infinite border that never wins.
    if isinstance(border, float) and not np.isfinite(border) and not _COMPARING.match(title):
        check_stored(result, border)
    if isinstance(function, type) and arguments.is_sparse(result):
        parts = args[0] if args else kwargs.get("arg1")
        # Only `(data, indices, indptr)` is taken on trust.
        if isinstance(parts, tuple) and len(parts) == 3:
            arguments.check_indices(result)
    return result
