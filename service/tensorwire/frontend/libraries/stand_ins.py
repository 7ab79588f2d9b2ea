"""Describes a program's own function or object, for the helper to make a stand-in of."""

import ast
from inspect import Parameter
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.python.library.functools import Partial
from tensorwire.frontend.python.values.classes import is_callable
from tensorwire.frontend.python.values.objects import Method


def _parameters(function: Any) -> list[tuple[str, int, bool]] | None:
    """Each one's name, kind, and whether it has a default. None if they are not known."""
    if isinstance(function, python.Instance):
        function = Method(function.cls.merged["__call__"], function)
    if type(function) is Method:
        found = _parameters(function.function)
        return found[1:] if found and found[0][1] != Parameter.VAR_POSITIONAL else found
    fields = getattr(function, "fields", {})
    if isinstance(wrapped := fields.get("__wrapped__"), python.Function):
        function = wrapped
    if type(function) is Partial:
        return _of_partial(**{key: function.attribute(key) for key in ("func", "args", "keywords")})
    if not isinstance(function, python.Function):
        return None
    listed: ast.arguments = function.node.args
    kinds = (
        (listed.posonlyargs, Parameter.POSITIONAL_ONLY),
        (listed.args, Parameter.POSITIONAL_OR_KEYWORD),
        ([listed.vararg], Parameter.VAR_POSITIONAL),
        (listed.kwonlyargs, Parameter.KEYWORD_ONLY),
        ([listed.kwarg], Parameter.VAR_KEYWORD),
    )
    return [
        (each.arg, int(kind), each.arg in function.defaults)
        for parameters, kind in kinds
        for each in parameters
        if each
    ]


def _of_partial(func: Any, args: Any, keywords: Any) -> list[tuple[str, int, bool]] | None:
    """As `inspect` has it: what follows a parameter that was named can only be named."""
    if not isinstance(func, python.Function | Method) or (found := _parameters(func)) is None:
        return None
    positional = sum(kind < Parameter.VAR_POSITIONAL for _, kind, _ in found)
    left, is_named = [], False
    for name, kind, has_default in found[min(len(args), positional) :]:
        is_named |= name in keywords
        if not (is_named and kind == Parameter.VAR_POSITIONAL):
            kind = max(kind, int(Parameter.KEYWORD_ONLY)) if is_named else kind
            left.append((name, kind, has_default or name in keywords))
    return left


def attributes_of(value: Any) -> list[str]:
    members = value.cls.merged if isinstance(value, python.Instance) else ()
    found = (*getattr(value, "fields", ()), *members)
    return [name for name in found if type(name) is str and not name.startswith("_")]


def signature_of(value: Any) -> tuple[str, list[tuple[str, int, bool]] | None] | None:
    """Its name and parameters. None if it cannot be called."""
    if not is_callable(value):
        return None
    return value.code.name if isinstance(value, python.Function) else "function", _parameters(value)
