"""`inspect` and `types`, as decorators use them on a program's own functions."""

import ast
from typing import Any

from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values.classes import is_class
from tensorwire.frontend.python.values.comparison import dicts_are_equal
from tensorwire.frontend.python.values.functions import Function
from tensorwire.frontend.python.values.instances import Instance, new_instance, shared_class
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import Builtin, Method, Missing, is_foreign
from tensorwire.frontend.python.values.text import joined, represent

_KINDS = (
    "POSITIONAL_ONLY",
    "POSITIONAL_OR_KEYWORD",
    "VAR_POSITIONAL",
    "KEYWORD_ONLY",
    "VAR_KEYWORD",
)
_EMPTY = shared_class("_empty")
_PARAMETER, _SIGNATURE = shared_class("Parameter"), shared_class("Signature")
_UNSERVED = Missing("A signature has only `parameters` here, with their names, kinds and defaults.")
_PARAMETER.merged |= {name: number for number, name in enumerate(_KINDS)}
_PARAMETER.merged |= {"empty": _EMPTY, "annotation": _UNSERVED, "replace": _UNSERVED}
_SIGNATURE.merged |= dict.fromkeys(
    ("bind", "bind_partial", "replace", "return_annotation"), _UNSERVED
)
_SIGNATURE.merged["empty"] = _EMPTY


def _signature(function: Any, /) -> Instance:
    is_bound = type(function) is Method
    function = function.function if is_bound else function
    while isinstance(function, Function) and "__wrapped__" in function.fields:
        current().spend()
        function = function.fields["__wrapped__"]
    if not isinstance(function, Function):
        raise invalid_program("Only a function of the program's own has a signature here.")
    listed: ast.arguments = function.node.args
    groups: Any = (
        listed.posonlyargs,
        listed.args,
        [listed.vararg],
        listed.kwonlyargs,
        [listed.kwarg],
    )
    found = [(each.arg, kind) for kind, group in enumerate(groups) for each in group if each]
    current().spend(len(found))
    skips_first = is_bound and bool(listed.posonlyargs or listed.args)
    parameters = {
        name: new_instance(
            _PARAMETER, name=name, kind=kind, default=function.defaults.get(name, _EMPTY)
        )
        for name, kind in found[skips_first:]
    }
    return new_instance(_SIGNATURE, parameters=parameters)


def _asked_of_own(test: Any) -> Any:
    def ask(value: Any, /) -> bool:
        # What is Python's own code in NumPy or the library may be something else here.
        if callable(value) and (is_foreign(value) or isinstance(value, Builtin | Missing)):
            raise invalid_program("Only a program's own values can be inspected here.")
        return bool(test(value))

    return ask


def _set_fields(namespace: Instance, /, **fields: Any) -> None:
    namespace.fields |= fields


def _have_same_fields(namespace: Instance, other: Any, /) -> Any:
    if not (isinstance(other, Instance) and _NAMESPACE in other.cls.mro):
        return NotImplemented
    return dicts_are_equal(namespace.fields, other.fields)


def _show_fields(namespace: Instance, /) -> str:
    fields = (f"{name}={represent(each)}" for name, each in polled(namespace.fields.items()))
    return f"namespace({joined(', ', fields)})"


_NAMESPACE = shared_class(
    "SimpleNamespace", __init__=_set_fields, __eq__=_have_same_fields, __repr__=_show_fields
)
define_module(
    "inspect",
    Parameter=_PARAMETER,
    Signature=_SIGNATURE,
    isclass=_asked_of_own(is_class),
    isfunction=_asked_of_own(lambda value: isinstance(value, Function)),
    ismethod=_asked_of_own(lambda value: type(value) is Method),
    signature=_signature,
)
define_module("types", SimpleNamespace=_NAMESPACE)
