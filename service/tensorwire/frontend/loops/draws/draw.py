"""One call of a generator's method, while it is translated."""

import functools
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorwire.frontend.loops.builder import Work
from tensorwire.frontend.loops.draws import inlining, owners
from tensorwire.frontend.loops.places import Place
from tensorwire.frontend.loops.translator import Translator
from tensorwire.frontend.loops.types import Object, Static, Type
from tensorwire.frontend.loops.values import NotCompiledError, Value, literal, tuple_of
from tensorwire.frontend.python.values.objects import METHODS
from tensorwire.frontend.random.arguments import signature_of
from tensorwire.frontend.random.twister import Random
from tensorwire.ir.graph import Node

Arguments = dict[str, Any]


def owner_of(value: Value) -> owners.Owner | None:
    if isinstance(value, Object):
        return value.kind if isinstance(value.kind, owners.Owner) else None
    return owners.kind_of(value.value) if isinstance(value, Static) else None


class Draw:
    def __init__(self, t: Translator, inline: inlining.Inline, holder: Value, name: str) -> None:
        owner = owner_of(holder)
        assert owner
        self.t, self.name, self.family = t, name, owner.family
        self._inline, self._holder = inline, holder
        if name not in METHODS[self.family]:
            raise self.refusal()

    def refusal(self) -> NotCompiledError:
        return NotCompiledError(f"it calls a generator's `{self.name[:48]}` in this way")

    def bound(self, args: Sequence[Value], kwargs: Arguments) -> Arguments:
        """By name, with the defaults."""
        is_python = self.family is Random
        real = random.Random if is_python else getattr(np.random, self.family.kind_name)
        try:
            signature = signature_of(real, self.name)
            given = signature.bind(*args, **kwargs).arguments
        except (TypeError, ValueError):
            raise self.refusal() from None
        return {
            name: given[name] if name in given else literal(each.default)
            for name, each in signature.parameters.items()
        }

    def _generator(self) -> Value:
        number = self._holder.number if isinstance(self._holder, Object) else None
        names = [f"{self.family.kind_name}.{part}" for part in owners.ADDRESSES]
        return tuple_of(self.t.read(self.t.slot_at(Place("stream", number, x))) for x in names)

    def has_sampler(self, name: str) -> bool:
        return inlining.has_sampler(self.family, name)

    def can_serve(self, name: str, *args: Value) -> Node:
        part = inlining.Part(self.family, name)
        return inlining.can_serve(self.t, self._inline, part, [self._generator(), *args])

    def sample(self, name: str, *args: Value) -> Value:
        part = inlining.Part(self.family, name)
        return inlining.call_part(self.t, self._inline, part, [self._generator(), *args])

    def work(self, *args: Value, **kwargs: Value) -> Work:
        """What the interpreter does for a call with these arguments."""
        action = functools.partial(owners.invoke, self.name, tuple(kwargs))
        return Work(action, [self._holder, *args, *kwargs.values()])

    def either_way(
        self, is_served: Node, natively: Callable[[], Value], work: Work, result: Type
    ) -> Value:
        return self.t.branch(is_served, natively, lambda: self.interpreted(work, result))

    def interpreted(self, work: Work, result: Type) -> Value:
        return self.t.call(self.name, work, (result,))
