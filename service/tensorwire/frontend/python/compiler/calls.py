"""Calls."""

import ast
from typing import Any

from tensorwire.frontend.python.compiler.builder import (
    Builder,
    Closure,
    Slots,
    compiles,
)
from tensorwire.frontend.python.compiler.expressions import items_of, pairs_to_spread
from tensorwire.frontend.python.compiler.scopes import CLASS_CELL, RUN
from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.modules import Module
from tensorwire.frontend.python.values.attributes import Super, get_attribute
from tensorwire.frontend.python.values.functions import Function
from tensorwire.frontend.python.values.instances import Instance
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    METHODS,
    Builtin,
    NativeMethod,
    call,
)

_NO_METHODS: dict[str, Any] = {}


def keywords_of(builder: Builder, node: ast.Call | ast.ClassDef) -> Closure:
    parts = [(each.arg, builder.compile(each.value)) for each in node.keywords]

    def gather(frame: Slots) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for name, value_of in parts:
            given = value_of(frame)
            for key, value in [(name, given)] if name else pairs_to_spread(frame, node, given):
                if type(key) is not str or key in named:
                    frame[RUN].node = node
                    raise failure(TypeError, "keywords must be strings, each given once")
                named[key] = value
        return named

    return gather


def _bare_super(builder: Builder, node: ast.Call) -> Closure:
    names = CLASS_CELL, builder.scope.first_parameter or ""
    cls_of, self_of = [builder.load(ast.copy_location(ast.Name(name), node)) for name in names]
    return lambda frame: Super(cls_of(frame), self_of(frame))


def _method_call(builder: Builder, node: ast.Call, method: ast.Attribute) -> Closure:
    """It makes no bound method where it can help it."""
    holder_of, name = builder.compile(method.value), builder.private(method.attr)
    args_of = items_of(builder, node.args)

    def call_method(frame: Slots) -> Any:
        holder = holder_of(frame)
        if type(holder) is Instance:
            member = ABSENT if name in holder.fields else holder.cls.merged.get(name)
            if type(member) is Function:
                args = args_of(frame)
                frame[RUN].node = node
                return member.invoke([holder, *args], None)
        elif type(member := METHODS.get(type(holder), _NO_METHODS).get(name)) is NativeMethod:
            args = args_of(frame)
            frame[RUN].node = node
            return member.function(holder, *args)
        if type(holder) is Module and name in holder.members:
            function = holder.members[name]
        else:
            frame[RUN].node = method
            function = get_attribute(holder, name)
        args = args_of(frame)
        frame[RUN].node = node
        return function.function(*args) if type(function) is Builtin else call(function, args)

    return call_method


@compiles(ast.Call)
def _call(builder: Builder, node: ast.Call) -> Closure:
    is_super = isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
    if is_super and CLASS_CELL in builder.scope.cells and builder.scope.first_parameter:
        return _bare_super(builder, node)
    if isinstance(node.func, ast.Attribute) and not node.keywords:
        return _method_call(builder, node, node.func)
    function_of, args_of = builder.compile(node.func), items_of(builder, node.args)
    kwargs_of = keywords_of(builder, node) if node.keywords else None

    def call_function(frame: Slots) -> Any:
        function = function_of(frame)
        args = args_of(frame)
        kwargs = kwargs_of and kwargs_of(frame)
        frame[RUN].node = node
        if type(function) is Function:
            return function.invoke(args, kwargs)
        if type(function) is Builtin and not kwargs:
            return function.function(*args)
        return call(function, args, kwargs)

    return call_function
