"""Follows the types of variables through branches and loops.

A loop's types are those of a fixed point. The whole translation is repeated until a pass learns
nothing new, and `Facts` is what passes hand on.
"""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar, cast

from tensorwire.core.dtypes import BOOL
from tensorwire.frontend import python
from tensorwire.frontend.loops.builder import RESTART, Builder, UnreachableError, graph_of
from tensorwire.frontend.loops.places import Place
from tensorwire.frontend.loops.slots import Binding, Facts, Slot, State
from tensorwire.frontend.loops.types import (
    LOGGER,
    NONE,
    OPAQUE,
    UNBOUND,
    Key,
    Type,
    Union,
    key_of,
)
from tensorwire.frontend.loops.values import (
    Array,
    Either,
    Lazy,
    List,
    NotCompiledError,
    Value,
    assemble,
    constant,
    leaves_of,
    node_of,
    parts_of,
    union_of,
    unknown_shape,
)
from tensorwire.ir import control
from tensorwire.ir.graph import Node

_MOST_TYPES = 8
# What the arms of a branch give.
Given = TypeVar("Given", bound=Value | None)


class RetranslateError(Exception):
    """This pass assumed something that is not so."""


class Flow(Builder):
    def __init__(self, facts: Facts, node: python.Node) -> None:
        super().__init__(facts.types, node)
        self.facts = facts
        self.has_learnt = False
        self.state: State = {}
        self.initial: State = {}
        # All the types that each slot is given.
        self.assigned: dict[Slot, Union] = {}
        # For each `Array.source`, those whose arrays it may get; and those that are written to.
        self.sources: defaultdict[Hashable, set[Hashable]] = defaultdict(set)
        self.written: set[Hashable] = set()
        # The sources of the matrices that are reshaped.
        self.reshaped: set[Hashable] = set()
        self.changed_lists: set[Type] = set()
        # Those of the sets that are looped over. Only an unchanged set has a known order.
        self.ordered_sets: set[Type] = set()
        self._ends: dict[str, list[State]] = {}
        self._labels = itertools.count()

    def slot_at(self, place: Place) -> Slot:
        facts = self.facts
        if place not in facts.places:
            home = facts.surroundings.home(place)
            facts.places[place] = facts.slots.setdefault(home, Slot(place.name, place))
        return facts.places[place]

    def own_slot(self, key: Hashable, name: str) -> Slot:
        """It must be written where its scope begins, and forgotten where that ends."""
        return self.facts.slots.setdefault((key, name), Slot(name))

    def binding(self, slot: Slot, state: State | None = None) -> Binding:
        if found := (self.state if state is None else state).get(slot) or self.initial.get(slot):
            return found
        kind = self.facts.inputs.get(slot, UNBOUND)

        def part(key: Key) -> Node:
            node = node_of(key[1], unknown_shape(key[2]))
            node.input = f"{slot.variable(key).name}.in"
            return node

        self.initial[slot] = Binding((kind,), assemble(self.types, (kind,), part, slot), object())
        return self.initial[slot]

    def peek(self, slot: Slot) -> Binding:
        """From now on, the slot's value at the start counts, if it can get here."""
        may_be_first = slot not in self.state or UNBOUND in self.state[slot].types
        if slot.place and may_be_first and slot not in self.facts.inputs:
            surroundings = self.facts.surroundings
            self.facts.inputs[slot] = surroundings.type_of(surroundings[slot.place])
            if slot in self.initial or slot in self.state:
                raise RetranslateError
        return self.binding(slot)

    def load(self, slot: Slot, types: Union) -> Value:
        def part(key: Key) -> Node:
            read = control.Read(variable=slot.variable(key))
            return self.make(read, [], key[1], unknown_shape(key[2]))

        return assemble(self.types, types, part, slot)

    def read(self, slot: Slot) -> Value:
        types, value, version = self.peek(slot)
        if types in ((OPAQUE,), (LOGGER,)):
            raise NotCompiledError(f"`{slot.name[:48]}` holds what native code cannot")
        if not (usable := [kind for kind in types if kind not in (UNBOUND, OPAQUE)]):
            self.fail()
        if value is None:
            value = self.load(slot, types)
            if isinstance(value, Either) and len(usable) < len(types):
                self.fail_if(self.has_type(value, {UNBOUND, OPAQUE}), RESTART)
                value = self.narrowed(value, usable)
            self.state[slot] = Binding(types, value, version)
        return value

    def write(self, slot: Slot, value: Value) -> None:
        assert not isinstance(value, Lazy)
        types = union_of(value)
        self.assigned[slot] = self.types.union(self.assigned.get(slot, ()), types)
        if len(self.assigned[slot]) > _MOST_TYPES:
            raise NotCompiledError(f"`{slot.name[:48]}` has too many types")
        self.store(
            slot,
            value,
            lambda key, node: self.add(control.Write(variable=slot.variable(key)), [node]),
        )
        self.state[slot] = Binding(types, value, object())

    def store(self, holder: Hashable, value: Value, put: Callable[[Key, Node], None]) -> None:
        """Put each part of a value somewhere, but no array or list of an option that it is not."""

        def put_parts(option: Value, path: tuple[int, ...]) -> None:
            if not any(isinstance(each, Array | List) for each in leaves_of(option)):
                for key, node in parts_of(self.types, option, path).items():
                    put(key, node)
            elif isinstance(option, Either):
                self.cases(option, lambda each: put_parts(each, path), traps=False)
            else:
                if isinstance(option, Array):
                    if option.is_outdated:
                        raise NotCompiledError("it sets the shape of an array that has two names")
                    option.times_stored += 1
                    self.sources[holder, key_of(option.type, path)].add(option.source)
                for key, node in parts_of(self.types, option, path).items():
                    if len(key[0]) <= len(path) + 1:
                        put(key, node)
                for position, item in enumerate(getattr(option, "items", ())):
                    put_parts(item, (*path, self.types.tag(union_of(option)[0]), position))

        put_parts(value, ())

    def has_type(self, value: Value, wanted: Any) -> Node:
        kinds = [kind for kind in union_of(value) if kind in wanted]
        found = constant(len(kinds) == len(union_of(value)), BOOL)
        if isinstance(value, Either) and not found.constant:
            for kind in kinds:
                found = self.either(found, self.plain("equal", value.tag, self.types.tag(kind)))
        return found

    def narrowed(self, value: Either, kinds: Sequence[Type]) -> Value:
        options = tuple(each for each in value.options if union_of(each)[0] in kinds)
        return options[0] if len(options) == 1 else Either(value.tag, options)

    def cases(self, value: Value, use: Callable[[Any], Given], traps: bool = True) -> Given:
        """`use` for each type that the value may have. With `traps`, None is taken for an error."""
        if not isinstance(value, Either):
            return use(value)
        first, *rest = union_of(value)

        def use_one(option: Value) -> Given:
            if isinstance(option, Either):
                return self.cases(option, use, traps)
            return self.fail() if traps and option == NONE else use(option)

        return self.branch(
            self.has_type(value, [first]),
            lambda: use_one(value.options[0]),
            lambda: use_one(self.narrowed(value, rest)),
        )

    def all_cases(self, values: Sequence[Value], use: Callable[..., Given]) -> Given:
        for at, value in enumerate(values):
            if isinstance(value, Either):
                before, after = values[:at], values[at + 1 :]
                return self.cases(value, lambda one: self.all_cases([*before, one, *after], use))  # noqa: B023
        return use(*values)

    def settled(self, value: Value) -> Value:
        """With no elements left to compute."""
        raise NotImplementedError

    def _merge(self, ends: Sequence[State], before: State) -> None:
        if not ends:
            raise UnreachableError
        self.state = {}
        for slot in {slot: 0 for end in ends for slot in end if slot.place or slot in before}:
            first, *others = bindings = [self.binding(slot, end) for end in ends]
            if any(each is not first for each in others):
                is_same = all(each.version is first.version for each in others)
                types = self.types.union(*(each.types for each in bindings))
                first = Binding(types, None, first.version if is_same else object())
            self.state[slot] = first

    def branch(
        self, condition: Node, then: Callable[[], Given], otherwise: Callable[[], Given]
    ) -> Given:
        """Both give a value, or neither does."""
        if condition.constant is not None:
            return (then if condition.constant else otherwise)()
        before, result, ends, bodies = self.state, Slot("choice"), [], []
        for arm in (then, otherwise):
            self.state = dict(before)
            with self.nested() as steps:
                if (value := arm()) is not None:
                    self.write(result, self.settled(value))
                ends.append(self.state)
            bodies.append(graph_of(steps))
        self.add(control.Branch(then=bodies[0], otherwise=bodies[1]), [condition])
        self._merge(ends, {**before, result: self.binding(result)})
        chosen: Any = self.read(result) if result in self.state else None
        self.state.pop(result, None)
        return cast("Given", chosen)

    @contextlib.contextmanager
    def block(self, kind: type[control.Block] = control.Block) -> Iterator[str]:
        label, before = f"b{next(self._labels)}", dict(self.state)
        ends = self._ends[label] = []
        with self.nested() as steps:
            yield label
            if kind is not control.Loop:
                ends.append(self.state)
        self.add(kind(name_=label, body=graph_of(steps)), [])
        self._merge(ends, before)

    def leave(self, label: str) -> NoReturn:
        self._ends[label].append(self.state)
        self.add(control.Leave(block=label), [])
        raise UnreachableError

    @contextlib.contextmanager
    def loop(self, key: Hashable) -> Iterator[str]:
        header = self.facts.headers[key]
        for slot, types in header.items():
            self.state[slot] = Binding(
                self.types.union(self.binding(slot).types, types), None, object()
            )
        top = dict(self.state)
        with self.block(control.Loop) as label:
            yield label
            self._learn(header, top)

    def _learn(self, header: dict[Slot, Union], top: State) -> None:
        """At the end of a round: which slots differ from what they were at its top."""
        for slot, binding in self.state.items():
            if slot.place or slot in top:
                before = self.binding(slot, top)
                if binding.version is not before.version:
                    self.has_learnt |= slot not in header or not {*binding.types} <= {*before.types}
                    header[slot] = self.types.union(header.get(slot, ()), binding.types)
