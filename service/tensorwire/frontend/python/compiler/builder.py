"""The state of compiling one body, and the closures that read and write its variables."""

import ast
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tensorwire.errors import quote
from tensorwire.frontend.python.compiler.scopes import GLOBALS, MEMBERS, RUN, Scope
from tensorwire.frontend.python.exceptions import ask, failure
from tensorwire.frontend.python.host import Node
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import invalid_program
from tensorwire.frontend.python.values.arithmetic import LARGE
from tensorwire.frontend.python.values.classes import mangled
from tensorwire.frontend.python.values.objects import ABSENT, ATOMS, BUILTINS

Slots = list[Any]
# An expression gives its value. A statement gives None, or one of the three signals.
Closure = Callable[[Slots], Any]
Store = Callable[[Slots, Any], None]
Rule = TypeVar("Rule", bound=Callable[..., Closure])
BREAK, CONTINUE, RETURN = "break", "continue", "return"

_RULES: dict[type, Callable[["Builder", Any], Closure]] = {}
# For expressions that are quicker when only their truth is wanted.
CONDITIONS: dict[type, Callable[["Builder", Any], Closure]] = {}
# Text with no loop in it must read the clock too.
_NODES_PER_TICK = 64
_PLAIN_TRUTH = ATOMS | {list, tuple, dict, set}


def compiles(*kinds: type) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def refusing(node: Node, detail: str) -> Closure:
    """What is never reached is never refused."""

    def refuse(frame: Slots) -> Any:
        frame[RUN].node = node
        raise invalid_program(detail)

    return refuse


def nothing(frame: Slots) -> None:
    return None


def unbound(frame: Slots, node: Any) -> BaseException:
    frame[RUN].node = node
    name = quote(node.id)
    return failure(
        UnboundLocalError,
        f"{name} is assigned in a function, so it is the function's own, but it has no value yet",
    )


def is_small(constant: Any) -> bool:
    return type(constant) is not int or constant < LARGE


def truth(frame: Slots, node: Node, value: Any) -> Any:
    """Something that `if` can test with no further ado."""
    if type(value) in _PLAIN_TRUTH:
        return value
    frame[RUN].node = node
    return bool(value)


class Temporary(ast.expr):
    """Stands for a value that is already in the frame."""

    slot: int


class Builder:
    """`extras` are the values of the slots that follow the scope's. A frame that is already made
    has no room for more, so they are None where a part of its function is compiled again."""

    def __init__(self, scope: Scope, watched: bool, extras: list[Any] | None) -> None:
        self.scope = scope
        self.watched = watched
        self.extras = extras
        self.loop_depth = 0
        self._count = 0

    def compile(self, node: Node) -> Closure:
        current().spend()
        if not (rule := _RULES.get(type(node))):
            is_async = isinstance(node, ast.AsyncFor | ast.AsyncWith | ast.Await)
            detail = "Remove `async` and `await`." if is_async else "This is not supported here."
            return refusing(node, detail)
        return self._counted(rule(self, node))

    def _counted(self, closure: Closure) -> Closure:
        self._count += 1
        if self._count % _NODES_PER_TICK:
            return closure

        def ticking(frame: Slots) -> Any:
            frame[RUN].spend()
            return closure(frame)

        return ticking

    def new_slot(self, value: Any = None) -> int:
        assert self.extras is not None
        self.extras.append(value)
        return self.scope.size + len(self.extras) - 1

    def local_slot(self, node: ast.AST) -> int | None:
        """Where the value is, if this is a variable that no other function shares."""
        if isinstance(node, ast.Name) and node.id not in self.scope.cells:
            return self.scope.slots.get(node.id)
        return None

    def operand(self, node: ast.expr) -> tuple[int, Closure | None]:
        """A slot to read or else a closure to call. A slot saves the call, but may hold ABSENT."""
        if (slot := self.local_slot(node)) is not None:
            return slot, None
        if isinstance(node, ast.Constant) and self.extras is not None and is_small(node.value):
            return self.new_slot(node.value), None
        return 0, self.compile(node)

    def condition(self, node: ast.expr) -> Closure:
        """A closure whose result `if` can test."""
        if rule := CONDITIONS.get(type(node)):
            return self._counted(rule(self, node))
        value_of = self.compile(node)

        def holds(frame: Slots) -> Any:
            value = value_of(frame)
            if type(value) in _PLAIN_TRUTH:
                return value
            frame[RUN].node = node
            return bool(value)

        return holds

    def block(self, statements: Sequence[ast.stmt]) -> Closure:
        steps = [step for step in map(self.compile, statements) if step is not nothing]
        if len(steps) < 2:
            return steps[0] if steps else nothing
        if len(steps) == 2:
            first, second = steps
            return lambda frame: first(frame) or second(frame)

        def run_all(frame: Slots) -> Any:
            for step in steps:
                if signal := step(frame):
                    return signal
            return None

        return run_all

    def private(self, name: str) -> str:
        return mangled(name, self.scope.owner)

    def load(self, node: ast.Name) -> Closure:
        name, scope = node.id, self.scope
        slot = scope.slots.get(name)
        if slot is None or name in scope.members:
            outer = _load_global(node)
        elif name in scope.cells:
            outer = _load_cell(node, slot)
        else:
            outer = _load_local(node, slot)
        if name not in scope.members:
            return outer
        members, name = scope.slots[MEMBERS], self.private(name)
        return lambda frame: frame[members][name] if name in frame[members] else outer(frame)

    def store(self, name: str) -> Store:
        """Storing ABSENT unbinds."""
        scope = self.scope
        slot = scope.slots.get(name, 0)
        if name in scope.members or not slot:
            names = scope.slots[MEMBERS] if name in scope.members else GLOBALS
            key = self.private(name) if name in scope.members else name

            def store_by_name(frame: Slots, value: Any) -> None:
                if value is ABSENT:
                    frame[names].pop(key, None)
                else:
                    frame[names][key] = value

            return store_by_name

        def store_cell(frame: Slots, value: Any) -> None:
            frame[slot].value = value

        def store_local(frame: Slots, value: Any) -> None:
            frame[slot] = value

        return store_cell if name in scope.cells else store_local


def _load_local(node: ast.Name, slot: int) -> Closure:
    def load(frame: Slots) -> Any:
        if (value := frame[slot]) is ABSENT:
            raise unbound(frame, node)
        return value

    return load


def _load_cell(node: ast.Name, slot: int) -> Closure:
    def load(frame: Slots) -> Any:
        if (value := frame[slot].value) is ABSENT:
            raise unbound(frame, node)
        return value

    return load


def _load_global(node: ast.Name) -> Closure:
    name = node.id
    builtin = BUILTINS.get(name, ABSENT)

    def load(frame: Slots) -> Any:
        value = frame[GLOBALS].get(name, builtin)
        if value is ABSENT:
            run = frame[RUN]
            run.node = node
            return ask(run.host.look_up, name, (each for each in run.globals if each[0] != "_"))
        return value

    return load


@compiles(Temporary)
def _temporary(builder: Builder, node: Temporary) -> Closure:
    slot = node.slot
    return lambda frame: frame[slot]
