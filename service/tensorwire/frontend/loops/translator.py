"""Walks a loop's text, by a table with a rule for each kind of node."""

import ast
import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from tensorwire.frontend import python
from tensorwire.frontend.loops import elementwise
from tensorwire.frontend.loops.flow import Flow
from tensorwire.frontend.loops.places import Place
from tensorwire.frontend.loops.slots import Facts, Slot
from tensorwire.frontend.loops.types import UNBOUND, ArrayType, ListType, TupleType
from tensorwire.frontend.loops.values import (
    Array,
    Lazy,
    List,
    NotCompiledError,
    Value,
    closures_in,
    leaves_of,
)
from tensorwire.frontend.python.run import current

Rule = TypeVar("Rule", bound=Callable[..., Any])
_RULES: dict[type[ast.AST], Callable[..., Any]] = {}
_TARGETS: dict[type[ast.AST], Callable[..., Any]] = {}
# Each level takes a dozen of Python's own frames.
_DEEPEST = 120


def translates(*kinds: type[ast.AST]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def assigns(*kinds: type[ast.AST]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _TARGETS.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _is_in_a_class(name: str) -> bool:
    """Whether any class mentions it, and so may mean another variable by it."""
    classes = (each for each in ast.walk(current().source.tree) if isinstance(each, ast.ClassDef))
    return any(getattr(node, "id", None) == name for each in classes for node in ast.walk(each))


class Jumps(NamedTuple):
    """What the statements that leave a loop do."""

    on_break: Callable[[], Any]
    on_continue: Callable[[], Any]


@dataclass
class Scope:
    """The loop's own frame, a call that is written out in place, or a comprehension."""

    # The calls and comprehensions that lead here.
    path: tuple[ast.AST, ...] = ()
    # The number of the function whose frame has the names that are not local.
    owner: int | None = None
    names: Sequence[str] = ()
    # For a comprehension or a closure, the scope around it.
    outer: "Scope | None" = None
    on_return: Callable[[Value], Any] | None = None
    jumps: Jumps | None = None


class Translator(Flow):
    def __init__(self, facts: Facts, node: python.Node) -> None:
        super().__init__(facts, node)
        self.scope = Scope()
        # Expressions whose value is read at once, and never kept or changed.
        self.only_read: set[ast.expr] = set()
        self._depth = 0

    def translate(self, node: python.Node) -> Any:
        """An expression gives its value, which may be `Lazy`."""
        outer, self.node = self.node, node
        self._depth += 1
        try:
            current().spend()
            if self._depth > _DEEPEST:
                raise NotCompiledError("it is nested too deeply")
            if (rule := _RULES.get(type(node))) is None:
                raise NotCompiledError(f"it has syntax of the kind `{type(node).__name__}`")
            return rule(self, node)
        except NotCompiledError as refusal:
            refusal.node = refusal.node or node
            raise
        finally:
            self.node = outer
            self._depth -= 1

    def assign(self, target: ast.expr, value: Value) -> None:
        if (rule := _TARGETS.get(type(target))) is None:
            raise NotCompiledError("it assigns to a starred name")
        outer, self.node = self.node, target
        rule(self, target, value)
        self.node = outer

    def execute(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self.translate(statement)

    def value(self, node: ast.expr) -> Value:
        return self.settled(self.translate(node))

    def settled(self, value: Value) -> Value:
        return elementwise.computed(self, value) if isinstance(value, Lazy) else value

    def kept(self, node: ast.AST, value: Value) -> Value:
        """For a value that waits while more is evaluated. See `noting_stores`."""
        if self.key(node) in self.facts.eager:
            self.pin(value := self.settled(value))
        return value

    @contextlib.contextmanager
    def noting_stores(self, node: ast.AST, waiting: Value) -> Iterator[None]:
        """If what is translated within changes an array, the next pass secures what waits."""
        stores = self.stores
        yield
        holds_memory = any(isinstance(each, Array | Lazy | List) for each in leaves_of(waiting))
        if self.stores != stores and holds_memory and self.key(node) not in self.facts.eager:
            self.facts.eager.add(self.key(node))
            self.has_learnt = True

    def operands(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values: list[Value] = []
        with contextlib.ExitStack() as stack:
            for node in nodes:
                values.append(self.kept(node, self.translate(node)))
                stack.enter_context(self.noting_stores(node, values[-1]))
        return values

    def pin(self, value: Value) -> None:
        """Keep its memory from being reused until this point is reached again."""
        if any(isinstance(each, Array | List) for each in leaves_of(value)):
            self.write(slot := Slot("held"), value)
            del self.state[slot]

    def key(self, node: ast.AST) -> Hashable:
        return self.scope.path, node

    def slot_of(self, name: str) -> Slot:
        if name.startswith("__") and _is_in_a_class(name):
            raise NotCompiledError("it uses a private name")
        scope = self.scope
        while name not in scope.names and scope.outer:
            scope = scope.outer
        if name in scope.names:
            return self.own_slot(scope.path, name)
        return self.slot_at(Place("variable", scope.owner, name))

    def _own_slots(self) -> list[Slot]:
        return [*map(self.slot_of, self.scope.names)]

    def bind(self, slot: Slot, value: Value) -> None:
        value = self.settled(value)
        if slot not in self._own_slots():
            if any(each.scope.path for each in closures_in(value)):
                raise NotCompiledError("a function may outlive the call that defines it")
            # Whoever waits for this call or comprehension may need what the variable lets go of.
            old = self.state[slot].types if slot in self.state else ()
            self.stores += any(isinstance(kind, ArrayType | ListType | TupleType) for kind in old)
        self.write(slot, value)

    @contextlib.contextmanager
    def within(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        slots = self._own_slots()
        try:
            for slot in slots:
                self.write(slot, UNBOUND)
            yield
        finally:
            self.scope = outer
        for slot in slots:
            self.state.pop(slot, None)
