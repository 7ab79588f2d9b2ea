"""The rules for statements."""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorwire.frontend.loops import (
    arrays,
    attributes,
    cold,
    containers,
    lists,
    masked,
    rounds,
    tables,
    views,
)
from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.conditions import condition
from tensorwire.frontend.loops.expressions import binary, get_part
from tensorwire.frontend.loops.numbers import length_of
from tensorwire.frontend.loops.translator import Jumps, Translator, assigns, translates
from tensorwire.frontend.loops.types import NONE
from tensorwire.frontend.loops.values import (
    Array,
    Either,
    Lazy,
    List,
    NotCompiledError,
    Tuple,
    Value,
    constant,
    options_of,
    tuple_of,
)
from tensorwire.frontend.python.values import operators
from tensorwire.frontend.python.values.iteration import unpack


@assigns(ast.Name)
def _to_name(t: Translator, target: ast.Name, value: Value) -> None:
    t.bind(t.slot_of(target.id), value)


@assigns(ast.Attribute)
def _to_attribute(t: Translator, target: ast.Attribute, value: Value) -> None:
    value, holder = t.settled(value), t.value(target.value)
    if isinstance(holder, Array) and target.attr == "shape":
        views.set_shape(t, target.value, holder, value)
    else:
        t.bind(attributes.field_to_write(t, holder, target.attr), value)


def _set_part(t: Translator, holder: Value, index: Value, value: Value) -> None:
    if isinstance(holder, Either):
        t.cases(holder, lambda one: _set_part(t, one, index, value))
    elif isinstance(holder, Array):
        arrays.set_part(t, holder, index, value)
    elif isinstance(holder, List):
        lists.put(t, holder, index, value)
    elif containers.is_a(holder, *containers.DICTS):
        tables.put(t, holder, index, value)
    else:
        raise NotCompiledError("it assigns to an item of what is no array, list or dict")


@assigns(ast.Subscript)
def _to_item(t: Translator, target: ast.Subscript, value: Value) -> None:
    value = t.kept(target, value)
    with t.noting_stores(target, value):
        holder, index = map(t.settled, t.operands([target.value, target.slice]))
    _set_part(t, holder, index, value)


@assigns(ast.Tuple, ast.List)
def _to_each(t: Translator, target: ast.Tuple | ast.List, value: Value) -> None:
    count, value = len(target.elts), t.settled(value)
    if isinstance(value, Either):
        t.cases(value, lambda one: _to_each(t, target, one))
        return
    if any(isinstance(each, ast.Starred) for each in target.elts):
        raise NotCompiledError("it assigns to a starred name")
    work = Work(functools.partial(unpack, count=count), [value])
    if isinstance(value, Array | List):
        t.fail_if(t.negation(t.plain("equal", length_of(t, value), count)), work)
        item_at = rounds.forward(t, value).item
        items: Sequence[Value] = [item_at(constant(position)) for position in range(count)]
    elif isinstance(value, Tuple) and value.type.kind is tuple:
        items = value.items if len(value.items) == count else t.fail(work)
    else:
        raise NotCompiledError("it unpacks what is no tuple, list or array")
    if any(isinstance(each, ast.Call) for each in ast.walk(target)):
        # The call may rebind the last name of an item that is yet to be assigned.
        t.pin(value)
    for part, item in zip(target.elts, items, strict=True):
        t.assign(part, item)


@translates(ast.Assign)
def _assignment(t: Translator, node: ast.Assign) -> None:
    first, *others = node.targets
    if others:
        value = t.value(node.value)
        for target in node.targets:
            t.assign(target, value)
    else:
        masked.assign(t, first, node.value, lambda: t.assign(first, t.translate(node.value)))


@translates(ast.AnnAssign)
def _annotated(t: Translator, node: ast.AnnAssign) -> None:
    if node.value:
        t.assign(node.target, t.translate(node.value))


def _updated(
    t: Translator,
    node: ast.AugAssign,
    old: Value,
    store: Callable[[Value], Any],
    is_view: bool = False,
    place: Value = NONE,
) -> None:
    """`store` puts the new value in its `place`. A view is changed where it is, and not stored."""
    old, place, op = t.kept(node, old), t.kept(node.target, place), type(node.op)
    with t.noting_stores(node, old), t.noting_stores(node.target, place):
        value = t.translate(node.value)

    def update(old: Value) -> None:
        work = Work(functools.partial(operators.in_place, op), [old, value])
        if isinstance(old, List):
            if op is not ast.Add or any(
                isinstance(each, Array | Lazy) for each in options_of(value)
            ):
                raise NotCompiledError("it updates a list in this way")
            rounds.extend(t, old, value)
            store(old)
        elif isinstance(old, Array):
            arrays.update(t, old, binary(t, op, old, value, work), work)
            if not is_view:
                store(old)
        else:
            store(binary(t, op, old, value, work))

    if any(isinstance(each, Array | List) for each in options_of(old)):
        t.cases(old, update)
    else:
        update(old)


def _update_part(t: Translator, node: ast.AugAssign, target: ast.Subscript) -> None:
    holder, index = map(t.settled, t.operands([target.value, target.slice]))
    part = get_part(t, holder, index)
    is_view = isinstance(holder, Array) and not arrays.is_fancy(index)
    store = functools.partial(_set_part, t, holder, index)
    _updated(t, node, part, store, is_view, tuple_of([holder, index]))


@translates(ast.AugAssign)
def _update(t: Translator, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Subscript):
        value = ast.copy_location(ast.BinOp(target, node.op, node.value), node)
        masked.assign(t, target, value, lambda: _update_part(t, node, target))
        return
    if isinstance(target, ast.Name):
        slot = t.slot_of(target.id)
    else:
        slot = attributes.field_to_write(t, t.value(target.value), target.attr)
    old, version = t.read(slot), t.binding(slot).version

    def store(new: Value) -> None:
        """What is changed in place is still there, unless a call has rebound the name."""
        is_in_place = new is old and isinstance(new, Array | List)
        if not is_in_place or t.binding(slot).version is not version:
            t.bind(slot, new)

    _updated(t, node, old, store)


@translates(ast.Expr)
def _expression(t: Translator, node: ast.Expr) -> None:
    if cold.only_writes_a_message(t, node.value):
        t.call("message", cold.work_of(t, node), (NONE,))
    elif not isinstance(node.value, ast.Constant):
        t.translate(node.value)


@translates(ast.Pass, ast.Global, ast.Nonlocal)
def _nothing(t: Translator, node: ast.stmt) -> None:
    return None


@translates(ast.Raise)
def _raise(t: Translator, node: ast.Raise) -> None:
    if t.in_try:
        raise NotCompiledError("it raises an exception that it may catch")
    cold.fail(t, node)


@translates(ast.Assert)
def _assert(t: Translator, node: ast.Assert) -> None:
    t.branch(t.negation(condition(t, node.test)), lambda: cold.fail(t, node), lambda: None)


@translates(ast.If)
def _if(t: Translator, node: ast.If) -> None:
    t.branch(condition(t, node.test), lambda: t.execute(node.body), lambda: t.execute(node.orelse))


@translates(ast.Try)
def _try(t: Translator, node: ast.Try) -> None:
    """The handlers are left to a new run in the interpreter, should they be needed."""
    if node.finalbody:
        raise NotCompiledError("it has a `finally`")
    was_in_try, t.in_try = t.in_try, True
    try:
        t.execute(node.body)
    finally:
        t.in_try = was_in_try
    t.execute(node.orelse)


@translates(ast.Return)
def _return(t: Translator, node: ast.Return) -> None:
    if t.scope.on_return is None:
        raise NotCompiledError("it returns from outside a function")
    t.scope.on_return(t.value(node.value) if node.value else NONE)


@translates(ast.Break, ast.Continue)
def _jump(t: Translator, node: ast.stmt) -> None:
    if (jumps := t.scope.jumps) is None:
        raise NotCompiledError("it jumps outside a loop")
    (jumps.on_break if isinstance(node, ast.Break) else jumps.on_continue)()


@contextlib.contextmanager
def _block_if(t: Translator, is_needed: bool) -> Iterator[str]:
    with t.block() if is_needed else contextlib.nullcontext("") as label:
        yield label


def _round(t: Translator, node: ast.For | ast.While, on_break: Callable[[], Any]) -> None:
    scope, outer = t.scope, t.scope.jumps
    with _block_if(t, any(isinstance(each, ast.Continue) for each in ast.walk(node))) as label:
        scope.jumps = Jumps(on_break, lambda: t.leave(label))
        try:
            t.execute(node.body)
        finally:
            scope.jumps = outer


def run_rounds(
    t: Translator,
    node: ast.For | ast.While,
    items: rounds.Rounds,
    on_break: Callable[[str], Any],
    counter: Any = None,
) -> None:
    """All but the `else`. `on_break` takes the loop's label."""

    def body(item: Value, label: str) -> None:
        if isinstance(node, ast.For):
            t.assign(node.target, item)
        else:
            t.branch(t.negation(condition(t, node.test)), lambda: t.leave(label), lambda: None)
        _round(t, node, lambda: on_break(label))

    rounds.repeat(t, t.key(node), items, body, counter)


@translates(ast.For, ast.While)
def _loop(t: Translator, node: ast.For | ast.While) -> None:
    items = rounds.of_expression(t, node.iter) if isinstance(node, ast.For) else rounds.ENDLESS
    with _block_if(t, bool(node.orelse)) as past_else:
        run_rounds(t, node, items, lambda label: t.leave(past_else or label))
        t.execute(node.orelse)
