"""Goes through a dict, a view of one, a set or a deque."""

from typing import Any

from tensorwire.core.dtypes import INT64
from tensorwire.frontend.loops import lists, numbers, tables
from tensorwire.frontend.loops.builder import RESTART
from tensorwire.frontend.loops.containers import ENTRIES, KEYS, VALUES, VIEWS, behind
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import PYTHON_BOOL, PYTHON_INT
from tensorwire.frontend.loops.values import NotCompiledError, Number, Value, options_of, tuple_of
from tensorwire.frontend.python.values.containers import Deque
from tensorwire.ir import control
from tensorwire.ir.graph import Node
from tensorwire.ir.tables import CountChanges, NextEntry


class Cursor:
    """Each round asks `has_more`, and then `take`. Neither needs the round's number."""

    def __init__(self, t: Translator, source: Value, first: Node) -> None:
        if not all(map(behind, options_of(source))):
            raise NotCompiledError("it loops over what may or may not be a dict, a set or a deque")
        t.pin(source)
        for each in options_of(source):
            if each.type.kind is set and t.types.items_of(each.items[KEYS].type):
                t.ordered_sets.add(each.items[ENTRIES].type)
        self._t, self._source = t, source
        self._position = control.Variable("position", INT64)
        self._move_to(first)
        self._changes_at_first = self._changes()

    def _move_to(self, position: Node) -> None:
        self._t.add(control.Write(variable=self._position), [position])

    def _here(self) -> Node:
        return self._t.make(control.Read(variable=self._position), [], INT64)

    def _changes(self) -> Node:
        def of_one(source: Value) -> Number:
            first = behind(source).items[0].node
            return Number(PYTHON_INT, self._t.make(CountChanges(), [first], INT64))

        return self._t.cases(self._source, of_one).node

    def has_more(self, _: Node) -> Node:
        t = self._t
        # What follows a change depends on how Python has laid the container out.
        t.fail_if(t.negation(t.plain("equal", self._changes(), self._changes_at_first)), RESTART)

        def of_one(source: Value) -> Number:
            container = behind(source)
            if container.type.kind is not Deque:
                op = NextEntry(width=tables.width_of(t, container))
                self._move_to(t.make(op, [container.items[ENTRIES].node, self._here()], INT64))
            length = numbers.length_of(t, container.items[0])
            return Number(PYTHON_BOOL, t.plain("less", self._here(), length))

        return t.cases(self._source, of_one).node

    def take(self, _: Node) -> Value:
        t, position = self._t, self._here()
        self._move_to(t.plain("add", position, 1))

        def of_one(source: Any) -> Value:
            parts, kind = behind(source).items, source.type.kind
            if kind is VIEWS["items"]:
                return tuple_of(lists.load(t, parts[at], position) for at in (KEYS, VALUES))
            column = 0 if kind is Deque else VALUES if kind is VIEWS["values"] else KEYS
            return lists.load(t, parts[column], position)

        return t.cases(self._source, of_one)
