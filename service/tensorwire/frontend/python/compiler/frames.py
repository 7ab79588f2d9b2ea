"""A frame as the host sees it: by name."""

import ast
from typing import Any

from tensorwire.frontend.python.compiler.builder import Builder, Closure, Slots
from tensorwire.frontend.python.compiler.scopes import GLOBALS, MEMBERS, RESULT, Scope
from tensorwire.frontend.python.exceptions import for_host
from tensorwire.frontend.python.host import Jump, Node
from tensorwire.frontend.python.values.objects import ABSENT, BUILTINS


class FrameView:
    __slots__ = ("_scope", "_slots")

    def __init__(self, scope: Scope, slots: Slots) -> None:
        self._scope = scope
        self._slots = slots

    def _value(self, name: str) -> Any:
        scope = self._scope
        if name in scope.members:
            return self._slots[scope.slots[MEMBERS]].get(name, ABSENT)
        if name not in scope.slots:
            return self._slots[GLOBALS].get(name, ABSENT)
        held = self._slots[scope.slots[name]]
        return held.value if name in scope.cells else held

    def __contains__(self, name: str) -> bool:
        return self._value(name) is not ABSENT

    def __getitem__(self, name: str) -> Any:
        if (value := self._value(name)) is not ABSENT:
            return value
        if name in self._scope.slots:
            raise KeyError(name)
        return BUILTINS[name]

    def __setitem__(self, name: str, value: Any) -> None:
        Builder(self._scope, False, None).store(name)(self._slots, value)

    def is_local(self, name: str) -> bool:
        return name in self._scope.slots and name not in self._scope.cells

    def home(self, name: str) -> object:
        scope = self._scope
        if name in scope.members:
            return self._slots[scope.slots[MEMBERS]]
        if name not in scope.slots:
            return self._slots[GLOBALS]
        return self._slots[scope.slots[name]] if name in scope.cells else self._slots

    def _closure(self, node: Node) -> Closure:
        parts = self._scope.parts
        if node not in parts:
            builder = Builder(self._scope, False, None)
            builder.loop_depth = 1
            parts[node] = builder.compile(node)
        return parts[node]

    def evaluate(self, node: ast.expr) -> Any:
        return for_host(self._closure(node), self._slots)

    def execute(self, node: ast.stmt) -> Jump | None:
        signal = for_host(self._closure(node), self._slots)
        return signal and Jump(signal, self._slots[RESULT] if signal == "return" else None)
