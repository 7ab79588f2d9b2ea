"""Making, seeding, spawning and restoring NumPy's generators."""

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorwire.core import random_states
from tensorwire.frontend import python
from tensorwire.frontend.numpy.conversions import as_dtype
from tensorwire.frontend.numpy.objects import describe
from tensorwire.frontend.numpy.refusals import invalid_program, too_large
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.iteration import Stream, polled
from tensorwire.frontend.python.values.objects import (
    CONSTRUCTORS,
    METHODS,
    Builtin,
    Property,
    add_methods,
    add_properties,
    constructor,
)
from tensorwire.frontend.random.arguments import as_result
from tensorwire.frontend.random.generators import (
    BIT_CLASSES,
    BitGenerator,
    Generator,
    RandomState,
    SeedSequence,
    Wrapper,
    serve,
    serves,
    wrap_generator,
)
from tensorwire.frontend.random.seeds import eager_tracer, fresh_words, next_seed

# NumPy mixes a seed's words in Python's own time, and those of a pool with one another.
_MOST_WORDS, _LARGEST_POOL = 1 << 14, 1 << 8
_WORD_BITS = 32
_BITS = [*BIT_CLASSES.values()]


def _within(count: int, most: int, what: str) -> int:
    if count > most:
        raise too_large(f"{what} may have {most:,} words.", most)
    current().spend(max(count, 0))
    return count


def _integers(value: Any) -> Any:
    """An integer, or a list of them."""
    value = python.unwrap(value)
    if isinstance(value, Tensor) and value.ndim > 1:
        raise invalid_program(
            f"A seed must be an integer or a list of them, not {describe(value)}."
        )
    if not (isinstance(value, list | tuple | range) or (isinstance(value, Tensor) and value.ndim)):
        return operator.index(value)
    _within(len(value), _MOST_WORDS, "A seed")
    if any(isinstance(each, list | tuple) for each in value):
        raise invalid_program("A seed must be an integer or a flat list of them.")
    numbers = [*map(operator.index, value)]
    _within(sum(each.bit_length() for each in numbers) // _WORD_BITS, _MOST_WORDS, "A seed")
    return numbers


def _seed(value: Any) -> Any:
    eager_tracer()
    if isinstance(value, SeedSequence):
        return value.real
    return next_seed() if value is None else _integers(value)


@constructor(SeedSequence)
def _seed_sequence(
    entropy: Any = None, *, spawn_key: Any = (), pool_size: Any = 4, n_children_spawned: Any = 0
) -> SeedSequence:
    if isinstance(entropy, SeedSequence):
        raise python.failure(TypeError, "SeedSequence expects int or sequence of ints for entropy")
    real = np.random.SeedSequence(
        _seed(entropy),
        spawn_key=_integers(spawn_key),
        pool_size=_within(operator.index(pool_size), _LARGEST_POOL, "A pool"),
        n_children_spawned=operator.index(n_children_spawned),
    )
    return SeedSequence(real)


def _bit_generator(name: str, seed: Any = None) -> Wrapper:
    return wrap_generator(random_states.BIT_GENERATORS[name](_seed(seed)))


def _philox(seed: Any = None, counter: Any = None, key: Any = None) -> Wrapper:
    counter, key = (None if each is None else _words(each) for each in (counter, key))
    seed = None if seed is None and key is not None else _seed(seed)
    eager_tracer()
    return wrap_generator(np.random.Philox(seed, counter, key))


def _words(value: Any) -> Any:
    return np.array(numbers, np.uint64) if type(numbers := _integers(value)) is list else numbers


for _name, _kind in BIT_CLASSES.items():
    CONSTRUCTORS[_kind] = _philox if _name == "Philox" else functools.partial(_bit_generator, _name)


def real_bits(value: Any) -> Any:
    if not isinstance(value, BitGenerator):
        raise invalid_program(f"Expected a bit generator, such as PCG64(1), not {describe(value)}.")
    return value.real


@constructor(Generator)
def _generator(bit_generator: Any) -> Generator:
    return Generator(np.random.Generator(real_bits(bit_generator)))


def default_rng(seed: Any = None) -> Generator:
    if isinstance(seed, Generator):
        return seed
    if isinstance(seed, BitGenerator | RandomState):
        return Generator(np.random.Generator(random_states.bits_of(seed.real)))
    return Generator(np.random.default_rng(_seed(seed)))


def _legacy_seed(seed: Any) -> Any:
    eager_tracer()
    return fresh_words() if seed is None else _integers(seed)


@constructor(RandomState)
def _random_state(seed: Any = None) -> RandomState:
    is_bits = isinstance(seed, BitGenerator)
    return RandomState(np.random.RandomState(seed.real if is_bits else _legacy_seed(seed)))


def _reseed(owner: RandomState, /, seed: Any = None) -> None:
    bits = random_states.bits_of(owner.real)
    if owner.is_global and not isinstance(bits, np.random.MT19937):
        bits.state = type(bits)(_seed(seed)).state
    else:
        owner.real.seed(_legacy_seed(seed))


add_methods([RandomState], seed=_reseed)


def _spawn(real: Any, /, n_children: Any) -> list[Any]:
    def child(_: int) -> Wrapper:
        current().refuel()
        return wrap_generator(real.spawn(1)[0])

    return python.collect(Stream(map(child, range(operator.index(n_children)))))


serve([SeedSequence, Generator, *_BITS], "spawn", _spawn)


@serves("generate_state", SeedSequence)
def _generate_state(real: Any, /, n_words: Any, dtype: Any = "uint32") -> Any:
    count = _within(operator.index(n_words), _MOST_WORDS, "A generated state")
    return as_result(real.generate_state(count, as_dtype(dtype, "dtype")))


@serves("jumped", *[each for each in _BITS if each.kind_name != "SFC64"])
def _jumped(real: Any, /, jumps: Any = 1) -> Wrapper:
    jumps, jumped = operator.index(jumps), real
    # Each jump of a Mersenne Twister takes milliseconds.
    for step in _steps(real, jumps):
        current().refuel()
        jumped = jumped.jumped(step)
    # NumPy gives it a seed sequence from the operating system.
    result = type(real)(next_seed())
    result.state = jumped.state
    return wrap_generator(result)


def _steps(real: Any, jumps: int) -> Any:
    return (1 for _ in range(jumps)) if isinstance(real, np.random.MT19937) else [jumps]


def _advance(owner: Wrapper, /, delta: Any) -> Wrapper:
    owner.real.advance(operator.index(delta))
    return owner


add_methods([BIT_CLASSES[name] for name in ("PCG64", "PCG64DXSM", "Philox")], advance=_advance)


def _as_state(value: Any, depth: int = 0) -> Any:
    if isinstance(value, Tensor) and value.size <= _MOST_WORDS:
        return value.as_python()
    if isinstance(value, dict | list | tuple) and depth < 3 and len(value) <= _MOST_WORDS:
        if isinstance(value, dict):
            items = polled(value.items())
            return {key: _as_state(each, depth + 1) for key, each in items if type(key) is str}
        return tuple([_as_state(each, depth + 1) for each in polled(value)])
    if not isinstance(value, int | float | str | np.generic):
        raise python.failure(TypeError, "this is not the state of a generator")
    return value


@serves("set_state", RandomState)
def _set_state(real: Any, /, state: Any) -> None:
    random_states.set_state(real, _as_state(state))


@serves("get_state", RandomState)
def _get_state(real: Any, /, legacy: Any = True) -> Any:
    is_twister = isinstance(random_states.bits_of(real), np.random.MT19937)
    return as_result(real.get_state(legacy=bool(legacy) and is_twister))


for _kind in _BITS:
    METHODS[_kind]["state"] = Property(
        Builtin("state", lambda owner: as_result(owner.real.state)),
        Builtin("state", lambda owner, state: _set_state(owner.real, state)),
    )


def _wrapped(name: str) -> Callable[[Wrapper], Any]:
    return lambda owner: (real := getattr(owner.real, name)) and wrap_generator(real)


def _copied(name: str) -> Callable[[Wrapper], Any]:
    return lambda owner: as_result(copy.deepcopy(getattr(owner.real, name)))


add_properties([Generator], bit_generator=_wrapped("bit_generator"))
add_properties([Generator, RandomState], _bit_generator=_wrapped("_bit_generator"))
add_properties(_BITS, seed_seq=_wrapped("seed_seq"), _seed_seq=_wrapped("seed_seq"))
_FACTS = ("entropy", "n_children_spawned", "pool", "pool_size", "spawn_key", "state")
add_properties([SeedSequence], **{name: _copied(name) for name in _FACTS})
