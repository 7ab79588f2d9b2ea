"""The statements and expressions that have a `yield` in them, as real generators."""

import ast
import copy
from collections.abc import Sequence
from typing import Any

from tensorwire.frontend.python.compiler.assignments import target
from tensorwire.frontend.python.compiler.builder import (
    BREAK,
    CONTINUE,
    Builder,
    Slots,
    Temporary,
    truth,
)
from tensorwire.frontend.python.compiler.control import branches_of, items_to_loop_over
from tensorwire.frontend.python.compiler.handlers import (
    Resumable,
    Steps,
    managing,
    never_yielding,
    trying,
)
from tensorwire.frontend.python.compiler.patterns import case_chooser
from tensorwire.frontend.python.compiler.scopes import RUN, children_here
from tensorwire.frontend.python.exceptions import Closing
from tensorwire.frontend.python.host import Node
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.functions import Generator
from tensorwire.frontend.python.values.iteration import iterate

# The parts of a statement that are evaluated once, before the rest of it.
_HEADS: dict[type, tuple[str, ...]] = {
    ast.AnnAssign: ("value",),
    ast.Assign: ("value",),
    ast.AugAssign: ("value",),
    ast.Expr: ("value",),
    ast.For: ("iter",),
    ast.Match: ("subject",),
    ast.Raise: ("exc", "cause"),
    ast.Return: ("value",),
}


def _yields(node: ast.AST) -> bool:
    pending = [node]
    while pending:
        current().spend()
        if isinstance(part := pending.pop(), ast.Yield | ast.YieldFrom):
            return True
        pending += children_here(part)
    return False


def _hoist(builder: Builder, node: Any, fields: Sequence[str]) -> tuple[Any, Resumable]:
    """A copy of the node that reads these parts from temporaries, and the steps that fill them."""
    filled: list[tuple[int, Resumable]] = []

    def hoisted(part: Any) -> Any:
        if isinstance(part, list):
            return [hoisted(each) for each in part]
        if isinstance(part, ast.Starred | ast.keyword):
            wrapper = copy.copy(part)
            wrapper.value = hoisted(part.value)
            return wrapper
        if not isinstance(part, ast.expr):
            return part
        temporary = ast.copy_location(Temporary(), part)
        temporary.slot = builder.new_slot()
        filled.append((temporary.slot, _expression(builder, part)))
        return temporary

    changed = copy.copy(node)
    for field in fields:
        setattr(changed, field, hoisted(getattr(node, field)))

    def fill(frame: Slots) -> Steps:
        for slot, steps in filled:
            frame[slot] = yield from steps(frame)

    return changed, fill


def _delegate(source: Any) -> Steps:
    """`yield from`. Python's own would close the source when the collector closes this."""
    items = iterate(source)
    if type(items) is not Generator:
        for item in items:
            yield item
        return None
    step, sent = items.send, None
    while True:
        try:
            item = step(sent)
        except StopIteration as end:
            return end.value
        try:
            step, sent = items.send, (yield item)
        except GeneratorExit:
            raise
        except BaseException as error:
            if isinstance(error, Closing):
                items.close()
                raise
            step, sent = items.throw, error


def _expression(builder: Builder, node: ast.expr) -> Resumable:
    if not _yields(node):
        return never_yielding(builder.compile(node))
    if isinstance(node, ast.BoolOp):
        return _either(builder, node)
    if isinstance(node, ast.IfExp):
        test, *options = [
            _expression(builder, part) for part in (node.test, node.body, node.orelse)
        ]

        def choose(frame: Slots) -> Steps:
            holds = truth(frame, node, (yield from test(frame)))
            return (yield from options[not holds](frame))

        return choose
    if isinstance(node, ast.Yield | ast.YieldFrom):
        return _yield(builder, node)
    if isinstance(node, ast.Compare) and len(node.ops) > 1:
        return never_yielding(builder.compile(node))
    fields = ("value",) if isinstance(node, ast.NamedExpr) else node._fields
    changed, fill = _hoist(builder, node, fields)
    return _then(fill, never_yielding(builder.compile(changed)))


def _yield(builder: Builder, node: ast.Yield | ast.YieldFrom) -> Resumable:
    operand = node.value or ast.copy_location(ast.Constant(None), node)
    if isinstance(node, ast.Yield) and not _yields(operand):
        plain = builder.compile(operand)

        def give(frame: Slots) -> Steps:
            return (yield plain(frame))

        return give
    value_of = _expression(builder, operand)

    def steps(frame: Slots) -> Steps:
        value = yield from value_of(frame)
        frame[RUN].node = node
        return (yield value) if isinstance(node, ast.Yield) else (yield from _delegate(value))

    return steps


def _either(builder: Builder, node: ast.BoolOp) -> Resumable:
    *leading, last = [_expression(builder, each) for each in node.values]

    def choose(frame: Slots) -> Steps:
        for value_of in leading:
            value = yield from value_of(frame)
            if bool(truth(frame, node, value)) is isinstance(node.op, ast.Or):
                return value
        return (yield from last(frame))

    return choose


def _then(first: Resumable, second: Resumable) -> Resumable:
    def steps(frame: Slots) -> Steps:
        yield from first(frame)
        return (yield from second(frame))

    return steps


def _test(builder: Builder, node: ast.expr) -> tuple[Any, bool]:
    """A condition, and whether it is resumable."""
    if not _yields(node):
        return builder.condition(node), False
    value_of = _expression(builder, node)

    def holds(frame: Slots) -> Steps:
        return truth(frame, node, (yield from value_of(frame)))

    return holds, True


def _if(builder: Builder, node: ast.If) -> Resumable:
    chain = branches_of(node)
    branches = [(*_test(builder, each.test), block(builder, each.body)) for each in chain]
    otherwise = block(builder, chain[-1].orelse) if chain[-1].orelse else None

    def steps(frame: Slots) -> Steps:
        for holds, resumes, body in branches:
            if (yield from holds(frame)) if resumes else holds(frame):
                return (yield from body(frame))
        return (yield from otherwise(frame)) if otherwise else None

    return steps


def _loop(builder: Builder, node: ast.For | ast.While) -> Resumable:
    builder.loop_depth += 1
    body = block(builder, node.body)
    builder.loop_depth -= 1
    otherwise = block(builder, node.orelse)
    if isinstance(node, ast.While):
        holds, resumes = _test(builder, node.test)

        def while_steps(frame: Slots) -> Steps:
            while (yield from holds(frame)) if resumes else holds(frame):
                frame[RUN].spend()
                if (signal := (yield from body(frame))) and signal is not CONTINUE:
                    return None if signal is BREAK else signal
            return (yield from otherwise(frame))

        return while_steps
    start, store, place = items_to_loop_over(builder, node), target(builder, node.target), node.iter

    def for_steps(frame: Slots) -> Steps:
        run = frame[RUN]
        for item in start(frame):
            run.spend()
            store(frame, item)
            if (signal := (yield from body(frame))) and signal is not CONTINUE:
                return None if signal is BREAK else signal
            run.node = place
        return (yield from otherwise(frame))

    return for_steps


def _match(builder: Builder, node: ast.Match) -> Resumable:
    choose = case_chooser(builder, node)
    bodies = [*(block(builder, each.body) for each in node.cases), block(builder, [])]

    def steps(frame: Slots) -> Steps:
        return (yield from bodies[choose(frame)](frame))

    return steps


def _statement(builder: Builder, node: Node) -> Resumable:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Yield):
        operand = node.value.value
        if operand and not _yields(operand):
            value_of = builder.compile(operand)

            def give(frame: Slots) -> Steps:
                yield value_of(frame)

            return give
    heads = _HEADS.get(type(node), ())
    if any((part := getattr(node, field)) and _yields(part) for field in heads):
        changed, fill = _hoist(builder, node, heads)
        return _then(fill, _statement(builder, changed))
    match node:
        case ast.If():
            return _if(builder, node)
        case ast.For() | ast.While():
            return _loop(builder, node)
        case ast.Try():
            return trying(builder, node, block)
        case ast.With():
            return managing(builder, node, block)
        case ast.Match():
            return _match(builder, node)
    return never_yielding(builder.compile(node))


def block(builder: Builder, statements: Sequence[ast.stmt]) -> Resumable:
    parts: list[tuple[Any, bool]] = [
        (_statement(builder, each), True) if _yields(each) else (builder.compile(each), False)
        for each in statements
    ]
    if len(parts) == 1 and parts[0][1]:
        return parts[0][0]  # type: ignore[no-any-return]

    def steps(frame: Slots) -> Steps:
        for part, resumes in parts:
            if signal := (yield from part(frame)) if resumes else part(frame):
                return signal
        return None

    return steps
