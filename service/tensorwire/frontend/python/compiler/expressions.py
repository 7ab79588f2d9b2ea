"""Names, constants, displays, f-strings and calls.

A result that is half made is kept in a variable, where a census of memory finds it.
"""

import ast
from collections.abc import Sequence
from typing import Any

from tensorwire.frontend.python.compiler.builder import (
    Builder,
    Closure,
    Slots,
    compiles,
    is_small,
    refusing,
)
from tensorwire.frontend.python.compiler.scopes import CLASS_CELL, RUN
from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.host import Node
from tensorwire.frontend.python.run import POINTER_BYTES, SMALL_BYTES
from tensorwire.frontend.python.values import sets, text
from tensorwire.frontend.python.values.arithmetic import bounded
from tensorwire.frontend.python.values.attributes import Super, get_attribute
from tensorwire.frontend.python.values.functions import Function
from tensorwire.frontend.python.values.instances import Instance
from tensorwire.frontend.python.values.items import is_mapping, make_slice, pairs_of, set_item
from tensorwire.frontend.python.values.iteration import extend
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    METHODS,
    Builtin,
    NativeMethod,
    call,
    type_name,
)

_NO_METHODS: dict[str, Any] = {}


@compiles(ast.Name)
def _name(builder: Builder, node: ast.Name) -> Closure:
    return builder.load(node)


@compiles(ast.Constant)
def _constant(builder: Builder, node: ast.Constant) -> Closure:
    value = node.value
    if is_small(value):
        return lambda frame: value

    def large(frame: Slots) -> Any:
        frame[RUN].node = node
        return bounded(value)

    return large


@compiles(ast.NamedExpr)
def _named(builder: Builder, node: ast.NamedExpr) -> Closure:
    value_of, store = builder.compile(node.value), builder.store(node.target.id)

    def assign(frame: Slots) -> Any:
        store(frame, value := value_of(frame))
        return value

    return assign


@compiles(ast.Yield, ast.YieldFrom)
def _stray_yield(builder: Builder, node: ast.expr) -> Closure:
    return refusing(node, "`yield` cannot stand here; give it a line of its own in a function.")


def items_of(builder: Builder, nodes: Sequence[ast.expr]) -> Closure:
    """A closure that gives a new list of the values, with each `*` spread."""
    parts = [
        (node, builder.compile(node.value))
        if isinstance(node, ast.Starred)
        else (None, builder.compile(node))
        for node in nodes
    ]
    if len(parts) in (1, 2) and not any(starred for starred, _ in parts):
        first, last = parts[0][1], parts[-1][1]
        if len(parts) == 1:
            return lambda frame: [first(frame)]

        def pair(frame: Slots) -> list[Any]:
            kept = first(frame)
            return [kept, last(frame)]

        return pair
    nbytes = len(parts) * POINTER_BYTES

    def gather(frame: Slots) -> list[Any]:
        items: list[Any] = []
        if nbytes >= SMALL_BYTES:
            frame[RUN].charge(nbytes)
        for starred, value_of in parts:
            value = value_of(frame)
            if starred:
                frame[RUN].node = starred
                extend(items, value)
            else:
                items.append(value)
        return items

    return gather


@compiles(ast.List)
def _list(builder: Builder, node: ast.List) -> Closure:
    return items_of(builder, node.elts)


@compiles(ast.Tuple)
def _tuple(builder: Builder, node: ast.Tuple) -> Closure:
    gather = items_of(builder, node.elts)
    return lambda frame: tuple(gather(frame))


@compiles(ast.Set)
def _set(builder: Builder, node: ast.Set) -> Closure:
    gather = items_of(builder, node.elts)
    # Python keeps these as a frozenset, which shows in their order.
    is_constant = len(node.elts) > 2 and all(isinstance(each, ast.Constant) for each in node.elts)

    def make(frame: Slots) -> Any:
        items = gather(frame)
        frame[RUN].node = node
        return sets.make_set(sets.make_frozen(items) if is_constant else items)

    return make


def _pairs(frame: Slots, node: Node, mapping: Any) -> Any:
    frame[RUN].node = node
    if not is_mapping(mapping):
        raise failure(TypeError, f"'{type_name(mapping)}' object is not a mapping")
    return pairs_of(mapping)


@compiles(ast.Dict)
def _dict(builder: Builder, node: ast.Dict) -> Closure:
    entries = [
        (key and builder.compile(key), builder.compile(value))
        for key, value in zip(node.keys, node.values, strict=True)
    ]

    def make(frame: Slots) -> Any:
        made: dict[Any, Any] = {}
        for key_of, value_of in entries:
            if key_of:
                key = key_of(frame)
                pairs = [(key, value_of(frame))]
            else:
                pairs = _pairs(frame, node, value_of(frame))
            frame[RUN].node = node
            for key, value in pairs:
                set_item(made, key, value)
        return made

    return make


@compiles(ast.Slice)
def _slice(builder: Builder, node: ast.Slice) -> Closure:
    absent = ast.copy_location(ast.Constant(None), node)
    gather = items_of(builder, [part or absent for part in (node.lower, node.upper, node.step)])
    return lambda frame: make_slice(*gather(frame))


@compiles(ast.JoinedStr)
def _joined(builder: Builder, node: ast.JoinedStr) -> Closure:
    gather = items_of(builder, node.values)
    return lambda frame: text.joined("", gather(frame))


@compiles(ast.FormattedValue)
def _formatted(builder: Builder, node: ast.FormattedValue) -> Closure:
    value_of = builder.compile(node.value)
    spec_of = node.format_spec and builder.compile(node.format_spec)
    convert = text.CONVERSIONS[chr(node.conversion)] if node.conversion > 0 else None

    def show(frame: Slots) -> Any:
        value = value_of(frame)
        spec = spec_of(frame) if spec_of else ""
        frame[RUN].node = node
        return text.formatted(convert(value) if convert else value, spec)

    return show


def keywords_of(builder: Builder, node: ast.Call | ast.ClassDef) -> Closure:
    parts = [(each.arg, builder.compile(each.value)) for each in node.keywords]

    def gather(frame: Slots) -> dict[str, Any]:
        named: dict[str, Any] = {}
        for name, value_of in parts:
            given = value_of(frame)
            for key, value in [(name, given)] if name else _pairs(frame, node, given):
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
