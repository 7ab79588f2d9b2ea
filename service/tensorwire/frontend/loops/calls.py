"""Calls. A function of the program's is written out in place."""

import ast
import functools
from collections.abc import Sequence
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.loops import (
    attributes,
    builtins,
    container_calls,
    containers,
    functions,
    lists,
    numbers,
    rounds,
    written_out,
)
from tensorwire.frontend.loops.builder import RESTART, Work
from tensorwire.frontend.loops.conditions import compare
from tensorwire.frontend.loops.draws import methods as draws
from tensorwire.frontend.loops.expressions import is_tuple
from tensorwire.frontend.loops.places import Place
from tensorwire.frontend.loops.translator import Scope, Translator, translates
from tensorwire.frontend.loops.types import NONE, Closure, Object, Static, static
from tensorwire.frontend.loops.values import (
    Array,
    Lazy,
    List,
    NotCompiledError,
    Number,
    Tuple,
    Value,
    closures_in,
    constant,
)
from tensorwire.frontend.python.compiler.scopes import Names
from tensorwire.frontend.python.values.objects import BUILTINS

_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
# The number of a function that the run does not have.
_NO_OBJECT = -1


def _arguments(
    t: Translator, node: ast.Call, lists_as_tuples: bool = False, callee: Object | None = None
) -> tuple[list[Value], dict[str, Value]]:
    names = [each.arg for each in node.keywords if each.arg]
    if len(names) < len(node.keywords):
        raise NotCompiledError("it passes keywords with `**`")
    nodes = [x.value if isinstance(x, ast.Starred) else x for x in node.args]
    nodes += [each.value for each in node.keywords]
    values = t.operands([*map(_as_tuple, nodes)] if lists_as_tuples else nodes)
    args: list[Value] = []
    for given, value in zip(node.args, values, strict=False):
        if not isinstance(given, ast.Starred):
            args.append(value)
        elif is_tuple(value):
            args += value.items
        elif callee and given is node.args[-1] and not names:
            args += _remaining_arguments(t, callee, len(args), t.settled(value))
        else:
            raise NotCompiledError("it unpacks what is no tuple with `*`")
    return args, dict(zip(names, values[len(node.args) :], strict=True))


def _remaining_arguments(t: Translator, function: Object, first: int, items: Value) -> list[Value]:
    """For `f(*items)`, whose count only the run knows. Defaults stand for those that it lacks."""
    if not isinstance(items, Array | List) or not isinstance(function.kind, _FUNCTIONS):
        raise NotCompiledError("it unpacks what is no tuple, list or array with `*`")
    signature = function.kind.args
    names = [each.arg for each in (*signature.posonlyargs, *signature.args)][first:]
    count, fewest = numbers.length_of(t, items), len(names) - len(signature.defaults)
    is_too_many = t.plain("less", constant(len(names)), count)
    t.fail_if(t.either(t.plain("less", count, fewest), is_too_many), RESTART)
    item_at = rounds.forward(t, items).item

    def argument(at: int, name: str) -> Value:
        if at < fewest:
            return item_at(constant(at))
        is_given = t.plain("less", constant(at), count)
        return t.branch(
            is_given, lambda: item_at(constant(at)), lambda: _default(t, function, name)
        )

    return [argument(*each) for each in enumerate(names)]


def _default(t: Translator, function: Object, name: str) -> Value:
    if function.number == _NO_OBJECT:
        t.fail()
    return t.read(t.slot_at(Place("default", function.number, name)))


def _as_tuple(node: ast.expr) -> ast.expr:
    """To NumPy's functions, a list that is spelt out is as good as a tuple."""
    if not isinstance(node, ast.List):
        return node
    if not hasattr(node, "as_tuple"):
        node.as_tuple = ast.copy_location(ast.Tuple([*map(_as_tuple, node.elts)], ast.Load()), node)  # type: ignore[attr-defined]
    return node.as_tuple  # type: ignore[attr-defined,no-any-return]


def _bound(
    t: Translator, function: Object, args: Sequence[Value], kwargs: dict[str, Value]
) -> dict[str, Value]:
    signature: ast.arguments = function.kind.args
    positional = [each.arg for each in (*signature.posonlyargs, *signature.args)]
    by_name = {each.arg for each in (*signature.args, *signature.kwonlyargs)}
    if signature.vararg or signature.kwarg:
        raise NotCompiledError("it calls a function that takes any number of arguments")
    bound = dict(zip(positional, args, strict=False))
    if len(args) > len(positional) or not kwargs.keys() <= by_name - bound.keys():
        t.fail()
    bound |= kwargs
    for name in (*positional, *(each.arg for each in signature.kwonlyargs)):
        if name not in bound:
            bound[name] = _default(t, function, name)
    return {name: t.settled(value) for name, value in bound.items()}


def inline(
    t: Translator,
    function: Object,
    args: Sequence[Value],
    kwargs: dict[str, Value],
    outer: Scope | None = None,
) -> Value:
    """`outer` is the scope that has defined it, if native code has."""
    node = function.kind
    if not isinstance(node, _FUNCTIONS):
        raise NotCompiledError("it makes an instance of a class")
    if node in t.scope.path:
        raise NotCompiledError("it calls a function that calls itself")
    if (names := Names(node)).yields:
        raise NotCompiledError("it calls a generator")
    bound, path = _bound(t, function, args, kwargs), (*t.scope.path, t.node, node)
    result = t.own_slot((path, "result"), getattr(node, "name", "lambda"))
    t.write(result, NONE)
    with t.block() as label:

        def leave(value: Value) -> None:
            if any(each.scope.path[: len(path)] == path for each in closures_in(value)):
                raise NotCompiledError("a function outlives the call that defines it")
            t.write(result, value)
            t.leave(label)

        owner = outer.owner if outer else function.number
        with t.within(Scope(path, owner, [*names.bound], outer, leave)):
            for name, value in bound.items():
                t.write(t.slot_of(name), value)
            if isinstance(node, ast.Lambda):
                leave(t.value(node.body))
            t.execute(node.body)  # type: ignore[arg-type]
    value = t.read(result)
    del t.state[result]
    return value


def _write_out(t: Translator, name: str, node: ast.Call, args: Sequence[Value]) -> Value:
    # It has no names but its own, so it needs no frame.
    function = Object(_NO_OBJECT, written_out.definition(name, node))
    return inline(t, function, [static(BUILTINS["len"]), *args], {})


def _sort(t: Translator, node: ast.Call, items: List) -> None:
    def check(item: Value) -> None:
        t.fail_if(numbers.truth(t, compare(t, ast.NotEq, item, item)), RESTART)

    rounds.each_item(t, items, check)
    _write_out(t, "sort", node, [items])


def _of_list(t: Translator, node: ast.Call, items: List, name: str, args: Sequence[Value]) -> Value:
    match name, args:
        case "append", [item]:
            lists.append(t, items, item)
        case "extend", [more]:
            rounds.extend(t, items, t.settled(more))
        case "insert", [index, item]:
            lists.insert(t, items, index, item)
        case "clear", []:
            lists.resize(t, items, constant(0))
        case "sort", []:
            _sort(t, node, items)
        case "copy", []:
            return lists.copy_of(t, items)
        case "pop", [] | [_]:
            return lists.pop(t, items, *args)
        case _:
            raise NotCompiledError(f"it calls a list's `{name[:48]}`")
    return NONE


def _on_heap(t: Translator, name: str, node: ast.Call, function: Any) -> Value:
    args, kwargs = _arguments(t, node)
    if kwargs or len(args) != 1 + (name == "heappush") or not isinstance(args[0], List):
        raise NotCompiledError(f"it calls `{name}` in this way")
    if name == "heappop":
        is_empty = t.negation(numbers.truth(t, args[0]))
        t.fail_if(is_empty, Work(lambda heap: python.call(function, [heap]), args[:1]))
    return _write_out(t, name, node, args)


def _sorted(t: Translator, node: ast.Call) -> Value:
    if node.keywords or len(node.args) != 1:
        raise NotCompiledError("it calls `sorted` in this way")
    items = lists.new_list(t, t.key(node))
    rounds.visit_expression(t, node.args[0], functools.partial(lists.append, t, items))
    _sort(t, node, items)
    return items


def _call_value(t: Translator, node: ast.Call, function: Value) -> Value:
    if drawn := draws.call(t, inline, function, None, functools.partial(_arguments, t, node)):
        return drawn
    if isinstance(function, Object):
        if attributes.is_instance(function):
            return _call_method(t, node, function, "__call__")
        return inline(t, function, *_arguments(t, node, callee=function))
    if not isinstance(function, Static):
        raise NotCompiledError("it calls what is not a function")
    if isinstance(closure := function.value, Closure):
        callee = Object(_NO_OBJECT, closure.node)
        return inline(t, callee, *_arguments(t, node, callee=callee), closure.scope)
    if name := written_out.heap_function(function.value):
        return _on_heap(t, name, node, function.value)
    if any(function.value is each for each in containers.CONTAINERS):
        return container_calls.construct(t, function.value, node)
    if function.value is BUILTINS["sorted"]:
        return _sorted(t, node)
    if name := builtins.name_of(function.value):
        return builtins.call(t, name, function.value, node, lambda: _arguments(t, node))
    return functions.call(t, function.value, *_arguments(t, node, lists_as_tuples=True))


def _call_method(t: Translator, node: ast.Call, holder: Value, name: str) -> Value:
    if drawn := draws.call(t, inline, holder, name, functools.partial(_arguments, t, node)):
        return drawn
    if isinstance(holder, Object) and (method := attributes.method_of(t, holder, name)):
        args, kwargs = _arguments(t, node)
        return inline(t, method, [holder, *args], kwargs)
    is_container = containers.is_a(holder, *containers.CONTAINERS)
    if not (is_container or isinstance(holder, Array | Lazy | Number | List)):
        function = attributes.get(t, holder, name)
        return t.cases(function, lambda one: _call_value(t, node, one))
    holder = t.kept(node.func, holder)
    with t.noting_stores(node.func, holder):
        args, kwargs = _arguments(t, node, lists_as_tuples=not isinstance(holder, List | Tuple))
    if kwargs and isinstance(holder, List | Tuple):
        raise NotCompiledError(f"it gives keywords to `{name[:48]}`")
    if isinstance(holder, Tuple):
        return container_calls.call_method(t, holder, name, args)
    if not isinstance(holder, List):
        return functions.call_method(t, holder, name, args, kwargs)
    return _of_list(t, node, holder, name, args)


@translates(ast.Call)
def _call(t: Translator, node: ast.Call) -> Any:
    if isinstance(function := node.func, ast.Attribute):
        holder = t.translate(function.value)
        return t.cases(holder, lambda one: _call_method(t, node, one, function.attr))
    return t.cases(t.value(function), lambda one: _call_value(t, node, one))
