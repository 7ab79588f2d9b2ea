"""A loop's variables, and what the passes of its translation learn of them."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.frontend.loops.places import Place, Surroundings
from tensorwire.frontend.loops.types import (
    Key,
    Type,
    Types,
    Union,
    is_tag,
)
from tensorwire.frontend.loops.values import (
    Value,
)
from tensorwire.ir import control


@dataclass(eq=False)
class Slot:
    """A variable. One with a place outlives the loop."""

    name: str
    place: Place | None = None
    variables: dict[Key, control.Variable] = field(default_factory=dict)

    def variable(self, key: Key) -> control.Variable:
        if key not in self.variables:
            path, dtype, rank = key
            positions = "".join(f".{position}" for position in path[1::2])
            name = self.name + positions + ".type" * is_tag(key)
            if any(name == each.name for each in self.variables.values()):
                name += f".{DTYPE_NAMES.get(dtype, 'list')}" + f".{rank}d" * bool(rank)
            self.variables[key] = control.Variable(name, dtype, rank)
        return self.variables[key]


class Binding(NamedTuple):
    types: Union
    # Where it is at hand, and need not be read.
    value: Value | None
    # Bindings with one version hold the same.
    version: object


State = dict[Slot, Binding]


class Facts:
    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings
        self.types = Types()
        self.slots: dict[Hashable, Slot] = {}
        # Each place that was named, in order, with its slot.
        self.places: dict[Place, Slot] = {}
        # The slots whose values at the start may be read, in order, with their types.
        self.inputs: dict[Slot, Type] = {}
        # For each loop, the types at its top of the slots that it changes.
        self.headers: defaultdict[Hashable, dict[Slot, Union]] = defaultdict(dict)
        # The expressions whose elements must be computed before what follows changes an array.
        self.eager: set[Any] = set()
