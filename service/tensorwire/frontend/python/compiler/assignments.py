"""Assignment, augmented assignment and `del`."""

import ast
from typing import Any

from tensorwire.frontend.python.compiler.builder import (
    Builder,
    Closure,
    Slots,
    Store,
    compiles,
    nothing,
    unbound,
)
from tensorwire.frontend.python.compiler.frames import FrameView
from tensorwire.frontend.python.compiler.operations import arithmetic, is_short
from tensorwire.frontend.python.compiler.scopes import GLOBALS, MEMBERS, RUN
from tensorwire.frontend.python.exceptions import ask, failure, for_host
from tensorwire.frontend.python.values.attributes import (
    FIXED_ATTRIBUTES,
    get_attribute,
    set_attribute,
)
from tensorwire.frontend.python.values.instances import Instance
from tensorwire.frontend.python.values.items import delete_item, get_item, set_item
from tensorwire.frontend.python.values.iteration import collect, unpack
from tensorwire.frontend.python.values.objects import ABSENT, is_foreign
from tensorwire.frontend.python.values.operators import ARITHMETIC, in_place

_FLOAT_OPERATORS = (ast.Add, ast.Sub, ast.Mult)


def _store_item(builder: Builder, node: ast.Subscript) -> Store:
    holder_slot, holder_of = builder.operand(node.value)
    index_slot, index_of = builder.operand(node.slice)

    def store(frame: Slots, value: Any) -> None:
        holder = frame[holder_slot] if holder_of is None else holder_of(frame)
        index = frame[index_slot] if index_of is None else index_of(frame)
        if holder is ABSENT or index is ABSENT:
            raise unbound(frame, node.value if holder is ABSENT else node.slice)
        frame[RUN].node = node
        if type(index) is int and (type(holder) is list or type(holder) is dict):
            holder[index] = value
        else:
            set_item(holder, index, value)

    return store


def _put_attribute(holder: Any, name: str, value: Any) -> None:
    if (
        type(holder) is Instance
        and holder.cls.stores_plainly
        and (name not in holder.cls.merged and name not in FIXED_ATTRIBUTES)
    ):
        holder.fields[name] = value
    else:
        set_attribute(holder, name, value)


def _store_attribute(builder: Builder, node: ast.Attribute) -> Store:
    holder_of, name = builder.compile(node.value), builder.private(node.attr)

    def store(frame: Slots, value: Any) -> None:
        holder = holder_of(frame)
        frame[RUN].node = node
        _put_attribute(holder, name, value)

    return store


def _spread(value: Any, before: int, after: int) -> list[Any]:
    items = collect(value)
    if len(items) < before + after:
        counts = f"expected at least {before + after}, got {len(items)}"
        raise failure(ValueError, f"not enough values to unpack ({counts})")
    end = len(items) - after
    return [*items[:before], items[before:end], *items[end:]]


def _store_each(builder: Builder, node: ast.Tuple | ast.List) -> Store:
    stars = [place for place, each in enumerate(node.elts) if isinstance(each, ast.Starred)]
    parts = [each.value if isinstance(each, ast.Starred) else each for each in node.elts]
    stores, count = [target(builder, each) for each in parts], len(parts)
    slots = [builder.local_slot(each) for each in parts]
    first, second = slots if count == 2 else (None, None)

    def store(frame: Slots, value: Any) -> None:
        if stars or not ((type(value) is tuple or type(value) is list) and len(value) == count):
            frame[RUN].node = node
            if len(stars) > 1:
                raise failure(SyntaxError, "multiple starred expressions in assignment")
            value = (
                _spread(value, stars[0], count - stars[0] - 1) if stars else unpack(value, count)
            )
        if first and second:
            frame[first], frame[second] = value
        else:
            for store_one, item in zip(stores, tuple(value)):  # noqa: B905
                store_one(frame, item)

    return store


def target(builder: Builder, node: ast.expr) -> Store:
    if isinstance(node, ast.Name):
        return builder.store(node.id)
    if isinstance(node, ast.Subscript):
        return _store_item(builder, node)
    if isinstance(node, ast.Attribute):
        return _store_attribute(builder, node)
    if isinstance(node, ast.Tuple | ast.List):
        return _store_each(builder, node)
    refuse = builder.compile(node)
    return lambda frame, value: refuse(frame)


def watched(builder: Builder, node: ast.stmt, value_of: Closure) -> Closure:
    """Tell the host of the statement's value, if it watches."""
    if not builder.watched:
        return value_of
    scope = builder.scope

    def report(frame: Slots) -> Any:
        value, run = value_of(frame), frame[RUN]
        run.node = node
        ask(run.host.after_statement, node, FrameView(scope, frame), value)
        return value

    return report


def discarding(value_of: Closure) -> Closure:
    def run(frame: Slots) -> None:
        value_of(frame)

    return run


def _assigning(
    builder: Builder, node: ast.stmt, targets: list[ast.expr], value_of: Closure
) -> Closure:
    stores, only = [target(builder, each) for each in targets], targets[0]

    def assign_all(frame: Slots) -> Any:
        value = value_of(frame)
        for store in stores:
            store(frame, value)
        return value

    if builder.watched or len(targets) > 1:
        return discarding(watched(builder, node, assign_all))
    if slot := builder.local_slot(only):

        def assign_local(frame: Slots) -> None:
            frame[slot] = value_of(frame)

        return assign_local
    scope = builder.scope
    if isinstance(only, ast.Name) and only.id not in scope.slots and not scope.is_class:
        name = only.id

        def assign_global(frame: Slots) -> None:
            frame[GLOBALS][name] = value_of(frame)

        return assign_global
    (store_one,) = stores
    return lambda frame: store_one(frame, value_of(frame))


@compiles(ast.Assign)
def _assign(builder: Builder, node: ast.Assign) -> Closure:
    slot = builder.local_slot(node.targets[0])
    if slot and len(node.targets) == 1 and is_short(node.value) and not builder.watched:
        return arithmetic(builder, node.value, slot)
    return _assigning(builder, node, node.targets, builder.compile(node.value))


@compiles(ast.AnnAssign)
def _annotated(builder: Builder, node: ast.AnnAssign) -> Closure:
    assign: Closure = nothing
    if node.value:
        assign = _assigning(builder, node, [node.target], builder.compile(node.value))
    if not (builder.scope.is_class and isinstance(node.target, ast.Name)):
        return assign
    members, name = builder.scope.slots[MEMBERS], builder.private(node.target.id)
    annotation = ast.unparse(node.annotation)

    def annotate(frame: Slots) -> None:
        frame[RUN].node = node
        set_item(frame[members].setdefault("__annotations__", {}), name, annotation)
        assign(frame)

    return annotate


def _update_item(builder: Builder, node: ast.AugAssign, part: ast.Subscript) -> Closure:
    holder_of, index_of = builder.compile(part.value), builder.compile(part.slice)
    value_of, op = builder.compile(node.value), type(node.op)
    on_floats = ARITHMETIC[op].function if op in _FLOAT_OPERATORS else None

    def update(frame: Slots) -> None:
        holder, run = holder_of(frame), frame[RUN]
        index = index_of(frame)
        run.node = node
        is_plain = type(holder) is list and type(index) is int
        if not is_plain and is_foreign(holder):
            ask(run.host.update_item, holder, index, op, lambda: for_host(value_of, frame))
            return
        old = holder[index] if is_plain else get_item(holder, index)
        value = value_of(frame)
        run.node = node
        if on_floats and type(old) is float and type(value) is float:
            value = on_floats(old, value)
        else:
            value = in_place(op, old, value)
        if is_plain:
            holder[index] = value
        else:
            set_item(holder, index, value)

    return update


def _update_attribute(builder: Builder, node: ast.AugAssign, part: ast.Attribute) -> Closure:
    holder_of, name = builder.compile(part.value), builder.private(part.attr)
    value_of, op = builder.compile(node.value), type(node.op)

    def update(frame: Slots) -> None:
        holder, run = holder_of(frame), frame[RUN]
        run.node = node
        is_field = type(holder) is Instance and name not in holder.cls.merged
        old = (
            holder.fields[name]
            if is_field and name in holder.fields
            else get_attribute(holder, name)
        )
        value = value_of(frame)
        run.node = node
        _put_attribute(holder, name, in_place(op, old, value))

    return update


@compiles(ast.AugAssign)
def _update(builder: Builder, node: ast.AugAssign) -> Closure:
    part = node.target
    if isinstance(part, ast.Subscript):
        return watched(builder, node, _update_item(builder, node, part))
    if isinstance(part, ast.Attribute):
        return watched(builder, node, _update_attribute(builder, node, part))
    if (slot := builder.local_slot(part)) and not builder.watched:
        return arithmetic(builder, node, slot)
    return _assigning(builder, node, [part], arithmetic(builder, node))


def _deleting(builder: Builder, node: ast.expr) -> Closure:
    if isinstance(node, ast.Tuple | ast.List):
        return builder.block([ast.copy_location(ast.Delete([each]), node) for each in node.elts])
    if isinstance(node, ast.Subscript):
        holder_of, index_of = builder.compile(node.value), builder.compile(node.slice)

        def delete_part(frame: Slots) -> None:
            holder, index = holder_of(frame), index_of(frame)
            frame[RUN].node = node
            delete_item(holder, index)

        return delete_part
    if isinstance(node, ast.Attribute):
        owner_of, name = builder.compile(node.value), builder.private(node.attr)

        def delete_attribute(frame: Slots) -> None:
            owner = owner_of(frame)
            frame[RUN].node = node
            set_attribute(owner, name, ABSENT)

        return delete_attribute
    assert isinstance(node, ast.Name)
    store, scope = builder.store(node.id), builder.scope

    def delete_name(frame: Slots) -> None:
        if node.id not in FrameView(scope, frame):
            frame[RUN].node = node
            kind = UnboundLocalError if node.id in scope.slots else NameError
            raise failure(kind, f"name {node.id[:48]!r} is not defined")
        store(frame, ABSENT)

    return delete_name


@compiles(ast.Delete)
def _delete(builder: Builder, node: ast.Delete) -> Closure:
    steps = [_deleting(builder, each) for each in node.targets]

    def delete(frame: Slots) -> None:
        for step in steps:
            step(frame)

    return delete
