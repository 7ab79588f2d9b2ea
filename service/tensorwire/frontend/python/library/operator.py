"""`operator`."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.arithmetic import absolute
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.values import items, operators
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.comparison import positions_of
from tensorwire.frontend.python.values.iteration import as_tuple, polled
from tensorwire.frontend.python.values.objects import Builtin, call


def _getter(get: Callable[[Any, Any], Any]) -> Callable[..., Builtin]:
    def make(first: Any, /, *others: Any) -> Builtin:
        def get_all(holder: Any, /) -> Any:
            if not others:
                return get(holder, first)
            return as_tuple(get(holder, each) for each in polled((first, *others)))

        return Builtin("getter", get_all)

    return make


def _dotted(holder: Any, path: Any) -> Any:
    if type(path) is not str:
        raise failure(TypeError, "attribute name must be a string")
    return functools.reduce(get_attribute, polled(path.split(".", 1000)), holder)


def _method_caller(name: Any, /, *args: Any, **kwargs: Any) -> Builtin:
    return Builtin("methodcaller", lambda holder, /: call(_dotted(holder, name), args, kwargs))


def _binary(apply: Callable[..., Any], op: type[ast.AST]) -> Callable[[Any, Any], Any]:
    return lambda left, right, /: apply(op, left, right)


def _unary(op: type[ast.AST]) -> Callable[[Any], Any]:
    return lambda value, /: operators.unary(op, value)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": absolute,
    "attrgetter": _getter(_dotted),
    "call": lambda function, /, *args, **kwargs: call(function, args, kwargs),
    "concat": _binary(operators.binary, ast.Add),
    "contains": items.contains,
    "countOf": lambda holder, item, /: sum(1 for _ in positions_of(item, holder)),
    "delitem": items.delete_item,
    "getitem": items.get_item,
    "index": operator.index,
    "inv": _unary(ast.Invert),
    "is_": operators.identical,
    "is_not": lambda left, right, /: not operators.identical(left, right),
    "itemgetter": _getter(items.get_item),
    "methodcaller": _method_caller,
    "not_": operator.not_,
    "setitem": items.set_item,
    "truth": operator.truth,
}
for _op, _spelling in operators.BINARY.items():
    _name = _spelling.method.strip("_")
    _function = _FUNCTIONS[_spelling.method] = _binary(operators.binary, _op)
    _FUNCTIONS[_name + "_" * (_name in ("and", "or"))] = _function
    if _op in operators.ARITHMETIC:
        _FUNCTIONS[f"i{_name}"] = _binary(operators.in_place, _op)
for _op, _spelling in operators.UNARY.items():
    _FUNCTIONS[_spelling.method.strip("_")] = _unary(_op)
define_module("operator", **_FUNCTIONS)
