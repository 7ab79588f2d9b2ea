"""Loops over ranges, arrays, lists and tuples, and over what `enumerate` and its like make."""

import ast
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from tensorwire.core.dtypes import BOOL
from tensorwire.frontend.loops import arrays, containers, lists
from tensorwire.frontend.loops.builder import RESTART
from tensorwire.frontend.loops.cursors import Cursor
from tensorwire.frontend.loops.numbers import as_integer, length_of, truth
from tensorwire.frontend.loops.slots import Slot
from tensorwire.frontend.loops.translator import Scope, Translator
from tensorwire.frontend.loops.types import NONE, PYTHON_INT, Static
from tensorwire.frontend.loops.values import (
    Array,
    Either,
    List,
    NotCompiledError,
    Number,
    Tuple,
    Value,
    constant,
    literal,
    options_of,
    tuple_of,
)
from tensorwire.frontend.python.compiler.scopes import Comprehension
from tensorwire.frontend.python.values.objects import BUILTINS
from tensorwire.ir.graph import Node

_ITERATORS = ("enumerate", "zip", "reversed")


class Rounds(NamedTuple):
    """Each function takes the number of a round, counted from 0."""

    has: Callable[[Node], Node]
    item: Callable[[Node], Value]

    @staticmethod
    def upto(t: Translator, count: Node) -> "Rounds":
        return Rounds(lambda k: t.plain("less", k, count), lambda k: Number(PYTHON_INT, k))


ENDLESS = Rounds(lambda _: constant(True, BOOL), lambda k: Number(PYTHON_INT, k))
Start = Callable[[Translator, ast.Call], Rounds]
Resume = Callable[[Translator, Sequence[Value], Node], Rounds]
# For the iterators of libraries: by the function that makes one, and by a cursor's kind.
_STARTS: dict[Any, Start] = {}
_RESUMES: dict[str, Resume] = {}


def starts(function: Any) -> Callable[[Start], Start]:
    return lambda rule: _STARTS.setdefault(function, rule)


def resumes(kind: str) -> Callable[[Resume], Resume]:
    return lambda rule: _RESUMES.setdefault(kind, rule)


def _checked(t: Translator, name: str, a: Node, b: Node) -> Node:
    if b.constant == 0 and name != "floor_divide":
        return a
    return t.apply(name, [a, b])


def range_length(t: Translator, bounds: Tuple) -> Node:
    """It may be negative."""
    start, stop, step = (as_integer(t, each) for each in bounds.items)
    if step.constant in (1, -1):
        return _checked(t, "subtract", *((stop, start) if step.constant == 1 else (start, stop)))
    steps = _checked(t, "floor_divide", _checked(t, "subtract", start, stop), step)
    return _checked(t, "subtract", constant(0), steps)


def item_at(t: Translator, items: Sequence[Value], position: Node, first: int = 0) -> Value:
    """The position is in range."""
    if not items:
        return t.fail()
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return t.branch(
        t.plain("less", position, first + half),
        lambda: item_at(t, items[:half], position, first),
        lambda: item_at(t, items[half:], position, first + half),
    )


def sequence(t: Translator, source: Value) -> tuple[Callable[[], Node], Callable[[Node], Value]]:
    """Its present length, and its item at a position."""
    t.pin(source)
    if isinstance(source, Either):

        def length() -> Node:
            return t.cases(source, lambda one: Number(PYTHON_INT, sequence(t, one)[0]())).node

        return length, lambda at: t.cases(source, lambda one: sequence(t, one)[1](at))
    if isinstance(source, List):
        return lambda: length_of(t, source), lambda at: lists.load(t, source, at)
    if isinstance(source, Array):
        return lambda: length_of(t, source), lambda at: arrays.view(t, source, [int], [at], None)
    if not isinstance(source, Tuple) or source.type.kind not in (tuple, range):
        raise NotCompiledError("it loops over what is no range, array, list or tuple")
    if source.type.kind is tuple:
        return lambda: constant(len(source.items)), lambda at: item_at(t, source.items, at)
    count, (start, _, step) = (
        range_length(t, source),
        (as_integer(t, each) for each in source.items),
    )

    def number(at: Node) -> Value:
        distance = at if step.constant == 1 else t.plain("multiply", at, step)
        return Number(
            PYTHON_INT, distance if start.constant == 0 else t.plain("add", start, distance)
        )

    return lambda: count, number


def forward(t: Translator, source: Value, first: Node | None = None) -> Rounds:
    if any(map(containers.behind, options_of(source))):
        cursor = Cursor(t, source, first or constant(0))
        return Rounds(cursor.has_more, cursor.take)
    length, item = sequence(t, source)

    def position(k: Node) -> Node:
        return k if first is None else t.plain("add", first, k)

    return Rounds(lambda k: t.plain("less", position(k), length()), lambda k: item(position(k)))


def backward(t: Translator, source: Value, first: Node | None = None) -> Rounds:
    length, item = sequence(t, source)
    last = first or t.plain("subtract", t.plain("maximum", length(), 0), 1)

    def has(k: Node) -> Node:
        return t.both(
            t.plain("less_equal", k, last), t.plain("less", t.plain("subtract", last, k), length())
        )

    return Rounds(has, lambda k: item(t.plain("subtract", last, k)))


def numbered(t: Translator, inner: Rounds, start: Node) -> Rounds:
    def item(k: Node) -> Value:
        return tuple_of([Number(PYTHON_INT, _checked(t, "add", k, start)), inner.item(k)])

    return Rounds(inner.has, item)


def zipped(t: Translator, parts: Sequence[Rounds], is_strict: bool) -> Rounds:
    def has(k: Node) -> Node:
        all_have, any_has = constant(bool(parts), BOOL), constant(False, BOOL)
        for each in [part.has(k) for part in parts]:
            all_have, any_has = t.both(all_have, each), t.either(any_has, each)
        if is_strict:
            t.fail_if(t.both(any_has, t.negation(all_have)), RESTART)
        return all_have

    return Rounds(has, lambda k: tuple_of(part.item(k) for part in parts))


def of_cursor(t: Translator, cursor: Any) -> Rounds:
    """For what `iterators.as_value` gives."""
    kind, source, position = cursor.items
    if kind.value in _RESUMES:
        return _RESUMES[kind.value](t, source.items, position.node)
    if kind.value == "enumerate":
        return numbered(t, of_cursor(t, source), position.node)
    if kind.value.endswith("zip"):
        return zipped(t, [of_cursor(t, each) for each in source.items], kind.value != "zip")
    if kind.value in containers.VIEWS:
        source = tuple_of([source], containers.VIEWS[kind.value])
    return (backward if kind.value == "reversed" else forward)(t, source, position.node)


def builtin_called(t: Translator, node: ast.expr) -> str | None:
    """The name of the builtin, if the node is a plain call of one."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in BUILTINS:
        function = t.translate(node.func)
        if isinstance(function, Static) and function.value is BUILTINS[node.func.id]:
            return node.func.id
    return None


def _start_for(t: Translator, node: ast.expr) -> Start | None:
    """The rule, if the node calls a library's function that has one, by a name or its module's."""
    match node:
        case ast.Call(func=ast.Name() as name):
            function = t.translate(name)
        case ast.Call(func=ast.Attribute(ast.Name() as module, member) as attribute) if any(
            each.name.endswith(member) for each in _STARTS
        ):
            function = t.translate(attribute) if isinstance(t.translate(module), Static) else NONE
        case _:
            return None
    value = function.value if isinstance(function, Static) else None
    return next((rule for each, rule in _STARTS.items() if each is value), None)


def is_iterator(t: Translator, node: ast.expr) -> bool:
    """Whether the node gives items, but no value that native code could hold."""
    is_builtin = isinstance(node, ast.GeneratorExp) or builtin_called(t, node) in _ITERATORS
    return is_builtin or _start_for(t, node) is not None


def of_expression(t: Translator, node: Any) -> Rounds:
    if start := _start_for(t, node):
        return start(t, node)
    name = builtin_called(t, node)
    if name not in _ITERATORS:
        return forward(t, t.value(node))
    given, keywords = node.args, {each.arg: each.value for each in node.keywords}
    if name == "reversed" and len(given) == 1 and not keywords:
        return backward(t, t.value(given[0]))
    if name == "zip" and keywords.keys() <= {"strict"}:
        strict = keywords.get("strict", ast.Constant(False))
        if isinstance(strict, ast.Constant):
            return zipped(t, [of_expression(t, each) for each in given], bool(strict.value))
    if name == "enumerate" and given and keywords.keys() <= {"start"}:
        inner, starts = of_expression(t, given[0]), [*given[1:], *keywords.values()]
        if len(starts) <= 1:
            return numbered(t, inner, as_integer(t, t.value(starts[0])) if starts else constant(0))
    raise NotCompiledError(f"it calls {name} in this way")


def repeat(
    t: Translator,
    key: Hashable,
    rounds: Rounds,
    body: Callable[[Value, str], Any],
    counter: Slot | None = None,
) -> None:
    """The body takes an item, and the label of the loop."""
    # One node may make a loop within another, as `sum` does when it joins lists.
    while t.own_slot(key, "round") in t.state:
        key = key, "inner"
    counter = counter or t.own_slot(key, "round")
    t.write(counter, literal(0))
    with t.loop(key) as label:
        k: Any = t.read(counter)
        t.branch(t.negation(rounds.has(k.node)), lambda: t.leave(label), lambda: None)
        t.write(counter, Number(PYTHON_INT, t.plain("add", k.node, 1)))
        body(rounds.item(k.node), label)
    t.state.pop(counter, None)


def each_item(t: Translator, items: Value, use: Callable[[Value], Any]) -> None:
    if isinstance(items, Tuple) and items.type.kind is tuple:
        for item in items.items:
            use(item)
    else:
        repeat(t, t.key(t.node), forward(t, t.settled(items)), lambda item, _: use(item))


def extend(t: Translator, items: List, more: Value) -> None:
    if isinstance(more, List | Either):
        # A list may be extended by itself.
        more = t.cases(
            more,
            lambda one: lists.copy_of(t, one) if getattr(one, "type", 0) == items.type else one,
        )
    each_item(t, more, lambda item: lists.append(t, items, item))


def search(
    t: Translator, visit: Callable[[Callable[[Value], Any]], None], test: Callable[[Value], Node]
) -> Node:
    """Whether an item passes the test. None after it is looked at."""
    found = t.own_slot(t.key(t.node), "found")
    t.write(found, literal(True))
    with t.block() as label:
        visit(lambda item: t.branch(test(item), lambda: t.leave(label), lambda: None))
        t.write(found, literal(False))
    result = truth(t, t.read(found))
    del t.state[found]
    return result


def comprehend(t: Translator, node: Comprehension, use: Callable[[Value], Any]) -> None:
    """A dict's gives pairs."""
    targets = (each for clause in node.generators for each in ast.walk(clause.target))
    names = [*dict.fromkeys(each.id for each in targets if isinstance(each, ast.Name))]

    def clause_at(at: int, rounds: Rounds) -> None:
        clause = node.generators[at]

        def passing(tests: Sequence[ast.expr]) -> None:
            if tests:
                t.branch(truth(t, t.translate(tests[0])), lambda: passing(tests[1:]), lambda: None)
            elif at + 1 < len(node.generators):
                clause_at(at + 1, of_expression(t, node.generators[at + 1].iter))
            elif isinstance(node, ast.DictComp):
                use(tuple_of(map(t.settled, t.operands([node.key, node.value]))))
            else:
                use(t.translate(node.elt))

        def body(item: Value, _: str) -> None:
            t.assign(clause.target, item)
            passing(clause.ifs)

        repeat(t, t.key(clause), rounds, body)

    first = of_expression(t, node.generators[0].iter)
    with t.within(Scope((*t.scope.path, node), t.scope.owner, names, t.scope)):
        clause_at(0, first)


def visit_expression(t: Translator, node: ast.expr, use: Callable[[Value], Any]) -> None:
    """Each item of what a builtin is given to consume."""
    if isinstance(node, ast.GeneratorExp):
        comprehend(t, node, use)
    else:
        repeat(t, t.key(node), of_expression(t, node), lambda item, _: use(item))
