"""NumPy's generators, as values of the interpreter."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tensorwire.core.random_states import BIT_GENERATORS
from tensorwire.errors import quote
from tensorwire.frontend import python
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.objects import ABSENT, Own, add_methods
from tensorwire.frontend.random.seeds import eager_tracer, request_seed

# Of the largest, a Mersenne Twister, with the objects around it.
_GENERATOR_BYTES = 6 << 10
_LEGACY_SEEDS = 1 << 32


class Wrapper(Own):
    """One that wraps nothing is shared, and stands for each run's own global generator."""

    __slots__ = ("_real",)

    def __init__(self, real: Any) -> None:
        self._real = real
        if real is not None:
            current().charge(self.__sizeof__())

    def __sizeof__(self) -> int:
        return _GENERATOR_BYTES

    @property
    def is_global(self) -> bool:
        return self._real is None

    @staticmethod
    def make_global() -> Any:
        raise NotImplementedError

    @property
    def real(self) -> Any:
        eager_tracer()
        return current().state(self.make_global) if self._real is None else self._real

    def attribute(self, name: str) -> Any:
        if hasattr(self.real, name):
            raise invalid_program(f"There is no {quote(name)} of a {self.kind_name} here.")
        return ABSENT

    def copied(self, deep: bool) -> Self:
        return type(self)((copy.deepcopy if deep else copy.copy)(self.real))


class SeedSequence(Wrapper):
    __slots__ = ()
    kind_name = "SeedSequence"

    def __sizeof__(self) -> int:
        parts = (self._real.entropy, self._real.spawn_key)
        return _GENERATOR_BYTES + sum(each.__sizeof__() for each in parts)


class BitGenerator(Wrapper):
    __slots__ = ()
    kind_name = "BitGenerator"


class Generator(Wrapper):
    __slots__ = ()
    kind_name = "Generator"

    def __repr__(self) -> str:
        return str(self.real)


class RandomState(Wrapper):
    __slots__ = ()
    kind_name = "RandomState"

    @staticmethod
    def make_global() -> Any:
        seed = request_seed()
        # Python's `random` seeds itself with the same words, but without the last.
        words = [*np.frombuffer(seed.to_bytes(16, "little"), "<u4"), 0]
        return np.random.RandomState(seed if seed < _LEGACY_SEEDS else words)

    def __repr__(self) -> str:
        return str(self.real)


GLOBAL_STATE = RandomState(None)
BIT_CLASSES: dict[str, type[Wrapper]] = {
    name: type(name, (BitGenerator,), {"__slots__": (), "kind_name": name})
    for name in BIT_GENERATORS
}
CLASSES = {each.kind_name: each for each in (SeedSequence, Generator, RandomState)} | BIT_CLASSES


def is_repeatable() -> bool:
    """Whether the request has a seed, or its program has touched the global state."""
    return session().seed is not None or current().has_state(RandomState.make_global)


def global_state() -> Any:
    return GLOBAL_STATE.real


def real_generator(value: Any) -> Any:
    """NumPy's own object behind a program's value, or None."""
    return value.real if type(value) in CLASSES.values() else None


def wrap_generator(real: Any) -> Wrapper:
    return CLASSES[type(real).__name__](real)


def in_numpy(action: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Its errors are those that the program would get from NumPy."""
    try:
        return action(*args, **kwargs)
    except (np.exceptions.AxisError, np.linalg.LinAlgError, NotImplementedError) as error:
        raise python.failure(type(error), str(error)) from None


def serve(kinds: list[Any], name: str, function: Callable[..., Any]) -> None:
    """A method, which gets the real generator in place of its wrapper."""

    @functools.wraps(function)
    def method(owner: Wrapper, /, *args: Any, **kwargs: Any) -> Any:
        current().spend(2)
        return in_numpy(function, owner.real, *args, **kwargs)

    add_methods(kinds, **{name: method})


def serves(name: str, *kinds: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        serve([*kinds], name, function)
        return function

    return register
