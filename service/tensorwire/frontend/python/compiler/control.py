"""Branches, loops and the statements that leave them."""

import ast
from collections.abc import Iterator
from typing import Any

from tensorwire.errors import TensorwireError, quote
from tensorwire.frontend.python.compiler.assignments import discarding, target, watched
from tensorwire.frontend.python.compiler.builder import (
    BREAK,
    CONTINUE,
    RETURN,
    Builder,
    Closure,
    Slots,
    compiles,
    nothing,
    refusing,
)
from tensorwire.frontend.python.compiler.comprehensions import MADE, appended_by
from tensorwire.frontend.python.compiler.frames import FrameView
from tensorwire.frontend.python.compiler.scopes import RESULT, RUN, Scope
from tensorwire.frontend.python.exceptions import Report, ask, with_report
from tensorwire.frontend.python.host import NEVER, Jump
from tensorwire.frontend.python.library.modules import standard_module
from tensorwire.frontend.python.run import Run
from tensorwire.frontend.python.values.iteration import Stream, iterate
from tensorwire.frontend.python.values.text import as_text

# A loop settles its accounts after this many rounds.
_BATCH = 16


@compiles(ast.Pass, ast.Global, ast.Nonlocal)
def _pass(builder: Builder, node: ast.stmt) -> Closure:
    return nothing


def _search_path_owner(node: ast.expr) -> ast.Name | None:
    """The `sys` of `sys.path.append(...)`. No import looks there, so its argument is not needed."""
    match node:
        case ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys") as owner, "path"), method)):
            return owner if method in ("append", "extend", "insert") else None
    return None


@compiles(ast.Expr)
def _expression(builder: Builder, node: ast.Expr) -> Closure:
    scope = builder.scope
    if scope.is_function and isinstance(node.value, ast.Constant):
        return nothing
    if owner := _search_path_owner(node.value):
        owner_of, whole = builder.compile(owner), builder.compile(node.value)
        return discarding(lambda frame: owner_of(frame) is standard_module("sys") or whole(frame))
    if element := appended_by(node):
        made, element_of = scope.slots[MADE], builder.compile(element)
        return lambda frame: frame[made].append(element_of(frame))
    value_of = watched(builder, node, builder.compile(node.value))
    if scope.is_function or scope.is_class:
        return discarding(value_of)

    def keep(frame: Slots) -> None:
        frame[RESULT] = value_of(frame)

    return keep


@compiles(ast.Return)
def _return(builder: Builder, node: ast.Return) -> Closure:
    if not builder.scope.is_function:
        return refusing(
            node, "`return` is for functions; end the program with the expression itself."
        )
    value_of = watched(builder, node, builder.compile(node.value) if node.value else nothing)

    def leave(frame: Slots) -> str:
        frame[RESULT] = value_of(frame)
        return RETURN

    return leave


@compiles(ast.Break, ast.Continue)
def _jump(builder: Builder, node: ast.stmt) -> Closure:
    if not builder.loop_depth:
        return refusing(node, "`break` and `continue` belong in a loop.")
    signal = BREAK if isinstance(node, ast.Break) else CONTINUE
    return lambda frame: signal


@compiles(ast.Assert)
def _assert(builder: Builder, node: ast.Assert) -> Closure:
    holds, message_of = builder.condition(node.test), node.msg and builder.compile(node.msg)

    def check(frame: Slots) -> None:
        if holds(frame):
            return
        args = [message_of(frame)] if message_of else []
        frame[RUN].node = node
        said = f": {quote(as_text(args[0]), 200)}" if args and isinstance(args[0], str) else ""
        refusal = TensorwireError("INVALID_REQUEST", f"The program's assertion failed{said}.")
        raise with_report(AssertionError(*args), Report(node, refusal=refusal))

    return check


def branches_of(node: ast.If) -> list[ast.If]:
    """An `if` and its `elif`s, which the tree nests."""
    chain = [node]
    while len(chain[-1].orelse) == 1 and isinstance(chain[-1].orelse[0], ast.If):
        chain.append(chain[-1].orelse[0])
    return chain


@compiles(ast.If)
def _if(builder: Builder, node: ast.If) -> Closure:
    chain = branches_of(node)
    branches = [(builder.condition(each.test), builder.block(each.body)) for each in chain]
    otherwise = builder.block(chain[-1].orelse)
    if len(branches) == 1:
        ((holds, then),) = branches
        if otherwise is nothing:
            return lambda frame: then(frame) if holds(frame) else None
        return lambda frame: then(frame) if holds(frame) else otherwise(frame)

    def choose(frame: Slots) -> Any:
        for test, body in branches:
            if test(frame):
                return body(frame)
        return otherwise(frame)

    return choose


class _Rounds:
    """One run's count of one loop's rounds."""

    __slots__ = ("batch", "left", "until_offer")

    def __init__(self, run: Run) -> None:
        self.until_offer = run.host.rounds_before_offer
        # The size of the present batch, and how much of it is still to come.
        self.batch = self.left = min(_BATCH, self.until_offer)

    def settle(
        self, node: ast.For | ast.While, scope: Scope, frame: Slots, items: Iterator[Any] | None
    ) -> Jump | None:
        """Start the next batch, unless the host finishes the loop."""
        run = frame[RUN]
        run.node = node
        run.spend(self.batch)
        self.until_offer -= self.batch
        answer = None
        if scope.is_class:
            # A lambda or a comprehension skips a class's names, which a `Frame` does not show.
            self.until_offer = NEVER
        elif self.until_offer <= 0:
            answer = ask(run.host.run_loop, node, FrameView(scope, frame), items)
            # A loop that the host has finished is offered again as soon as it starts again.
            self.until_offer = 0 if isinstance(answer, Jump) else max(1, answer)
        self.batch = self.left = min(_BATCH, self.until_offer)
        if isinstance(answer, Jump):
            run.spend()
            return answer
        return None


def _after(jump: Jump, frame: Slots, otherwise: Closure) -> Any:
    if jump.kind == RETURN:
        frame[RESULT] = jump.value
        return RETURN
    return None if jump.kind == BREAK else otherwise(frame)


def _bodies(builder: Builder, node: ast.For | ast.While) -> tuple[Closure, Closure]:
    builder.loop_depth += 1
    body = builder.block(node.body)
    builder.loop_depth -= 1
    return body, builder.block(node.orelse)


def _rounds_of(run: Run, node: ast.stmt) -> _Rounds:
    rounds = run.loops[node] = _Rounds(run)
    return rounds


def items_to_loop_over(builder: Builder, node: ast.For) -> Closure:
    source_of, place = builder.compile(node.iter), node.iter

    def start(frame: Slots) -> Iterator[Any]:
        source = source_of(frame)
        frame[RUN].node = place
        items = iterate(source)
        return items.iterator if type(items) is Stream and not items.item_bytes else items

    return start


@compiles(ast.For)
def _for(builder: Builder, node: ast.For) -> Closure:
    start, scope, place = items_to_loop_over(builder, node), builder.scope, node.iter
    slot, store = builder.local_slot(node.target), target(builder, node.target)
    body, otherwise = _bodies(builder, node)

    def loop(frame: Slots) -> Any:
        items, run = start(frame), frame[RUN]
        rounds = run.loops.get(node) or _rounds_of(run, node)
        while True:
            if rounds.left <= 0 and (jump := rounds.settle(node, scope, frame, items)):
                return _after(jump, frame, otherwise)
            for item in items:
                rounds.left -= 1
                if slot:
                    frame[slot] = item
                else:
                    store(frame, item)
                signal = body(frame)
                if signal is not None and signal is not CONTINUE:
                    return None if signal is BREAK else signal
                run.node = place
                if rounds.left <= 0:
                    break
            else:
                return otherwise(frame)

    return loop


@compiles(ast.While)
def _while(builder: Builder, node: ast.While) -> Closure:
    holds, scope = builder.condition(node.test), builder.scope
    body, otherwise = _bodies(builder, node)

    def loop(frame: Slots) -> Any:
        run = frame[RUN]
        rounds = run.loops.get(node) or _rounds_of(run, node)
        while True:
            if rounds.left <= 0 and (jump := rounds.settle(node, scope, frame, None)):
                return _after(jump, frame, otherwise)
            if not holds(frame):
                return otherwise(frame)
            rounds.left -= 1
            signal = body(frame)
            if signal is not None and signal is not CONTINUE:
                return None if signal is BREAK else signal

    return loop
