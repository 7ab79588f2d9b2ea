"""Keeps the generators of random numbers that both ends have in step. Either end may draw."""

import json
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from tensorwire.core import random_states

# The number of the one behind `np.random`'s own functions.
GLOBAL = 0


def as_text(real: Any) -> str:
    """A state has integers of 128 bits, which a message's own JSON does not take."""
    return json.dumps(random_states.describe(real))


def _fingerprint(real: Any) -> Hashable:
    if isinstance(real, np.random.SeedSequence):
        return real.n_children_spawned
    state, seeds = random_states.state_of(real), random_states.bits_of(real).seed_seq
    parts = (*state.pop("state").values(), *state.values(), seeds and seeds.n_children_spawned)
    return tuple([each.tobytes() if type(each) is np.ndarray else each for each in parts])


class Generators:
    """`reals` holds the generators by their numbers, and may hold other values too."""

    def __init__(self, reals: dict[int, Any]) -> None:
        self._reals = reals
        self._seen: dict[int, Hashable] = {}

    def __bool__(self) -> bool:
        return bool(self._seen)

    def track(self, number: int, real: Any) -> None:
        self._seen[number] = _fingerprint(real)

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._seen.pop(number, None)

    def changes(self) -> list[tuple[int, str]]:
        found = []
        for number, seen in self._seen.items():
            if (now := _fingerprint(real := self._reals[number])) != seen:
                self._seen[number] = now
                found.append((number, as_text(real)))
        return found

    def follow(self, changes: Iterable[tuple[int, str]]) -> None:
        for number, text in changes:
            random_states.advance(real := self._reals[number], json.loads(text))
            self.track(number, real)
