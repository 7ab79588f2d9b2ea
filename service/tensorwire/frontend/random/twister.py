"""Python's `random`. Its methods run on NumPy's Mersenne Twister, which native code can share."""

import ctypes
import functools
import math
import operator
import random
from collections import deque
from typing import Any, Self

import numpy as np

from tensorwire.core import random_states
from tensorwire.frontend import python
from tensorwire.frontend.numpy.objects import describe
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.tensors import Tensor
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.arithmetic import LARGE, bounded, check_bits, make_text
from tensorwire.frontend.python.values.items import length, set_item
from tensorwire.frontend.python.values.iteration import Stream, polled
from tensorwire.frontend.python.values.objects import METHODS, Method, constructor
from tensorwire.frontend.random.generators import Wrapper, serve, serves
from tensorwire.frontend.random.seeds import fresh_words, request_seed

_VARIATES = """betavariate binomialvariate expovariate gammavariate gauss lognormvariate
    normalvariate paretovariate random triangular uniform vonmisesvariate weibullvariate"""
_WORD_BITS = 32
# A list's reference to an integer, and the integer.
_POSITION_BYTES = 40
# `sample` lists a population of up to about this many times the sample.
_MOST_LISTED = 12


class Spare(ctypes.Structure):
    """The second of a pair of normal numbers, laid out as a `RandomState` keeps it."""

    _fields_ = (("is_kept", ctypes.c_int), ("value", ctypes.c_double))


class Twister(random.Random):
    """Each number that it draws is a tick, so no sampler of Python's outlasts the deadline."""

    def __init__(self, seed: Any) -> None:
        self.bits, self.spare = np.random.MT19937(0), Spare()
        self._uniform = np.random.Generator(self.bits).random
        self.seed(seed)

    @property
    def gauss_next(self) -> float | None:
        return self.spare.value if self.spare.is_kept else None

    @gauss_next.setter
    def gauss_next(self, value: float | None) -> None:
        self.spare.is_kept, self.spare.value = value is not None, value or 0

    def seed(self, a: Any = None, version: int = 2) -> None:
        seeded = random.Random(0)
        seeded.seed(int.from_bytes(np.array(fresh_words()).tobytes()) if a is None else a, version)
        self.setstate(seeded.getstate())

    def getstate(self) -> tuple[Any, ...]:
        core = self.bits.state["state"]
        return self.VERSION, (*core["key"].tolist(), core["pos"]), self.gauss_next

    def setstate(self, state: tuple[Any, ...]) -> None:
        (checked := random.Random(0)).setstate(state)
        _, (*key, position), spare = checked.getstate()
        if not (spare is None or (type(spare) is float and math.isfinite(spare))):
            raise ValueError("no generator can be in this state")
        core = {"key": key, "pos": position}
        random_states.set_state(self.bits, {"bit_generator": "MT19937", "state": core})
        self.gauss_next = spare

    def random(self) -> float:
        current().spend()
        return self._uniform()

    def getrandbits(self, k: int) -> int:
        if k < 0:
            raise ValueError("number of bits must be non-negative")
        current().spend(1 + k // _WORD_BITS)
        if k <= _WORD_BITS:
            return k and self.bits.random_raw() >> (_WORD_BITS - k)
        words = self.bits.random_raw(-(-k // _WORD_BITS))
        words[-1] >>= -k % _WORD_BITS
        return int.from_bytes(words.astype("<u4").tobytes(), "little")


class Random(Wrapper):
    __slots__ = ()
    kind_name = "Random"

    @staticmethod
    def make_global() -> Twister:
        return Twister(request_seed())

    def copied(self, deep: bool) -> Self:
        (twin := Twister(0)).setstate(self.real.getstate())
        return type(self)(twin)


GLOBAL_RANDOM = Random(None)


def _as_seed(value: Any) -> Any:
    value = python.unwrap(value)
    if isinstance(value, float):
        # NaN hashes by its address.
        return float(value) if value == value else None
    if isinstance(value, str | bytes | bytearray):
        check_bits(len(value) * 8)
    elif not (value is None or isinstance(value, int)):
        detail = "The only supported seed types are: None, int, float, str, bytes, and bytearray."
        raise python.failure(TypeError, detail)
    return value


@constructor(Random)
def _random(x: Any = None) -> Random:
    request_seed()
    return Random(Twister(_as_seed(x)))


@serves("seed", Random)
def _seed(real: Twister, /, a: Any = None, version: Any = 2) -> None:
    real.seed(_as_seed(a), operator.index(version))


@serves("setstate", Random)
def _setstate(real: Twister, /, state: Any) -> None:
    version, words, spare = python.collect(state)
    if type(words) is not tuple:
        raise python.failure(TypeError, "state vector must be a tuple")
    real.setstate((operator.index(version), tuple(map(operator.index, polled(words))), spare))


serve([Random], "getstate", Twister.getstate)


def _as_real(value: Any) -> Any:
    value = python.unwrap(value)
    if isinstance(value, Tensor) and not value.ndim:
        value = value.as_python()
    if not (value is None or isinstance(value, int | float | np.bool_ | np.number)):
        raise invalid_program(f"Python's random takes numbers here, not {describe(value)}.")
    if isinstance(value, int) and abs(value) >= LARGE:
        raise python.failure(OverflowError, "int too large to convert to float")
    # Arithmetic on NumPy's narrow integers would wrap.
    return int(value) if isinstance(value, np.integer) else value


def _as_whole(value: Any) -> Any:
    if isinstance(value, float) and not value.is_integer():
        raise python.failure(ValueError, "non-integer arg for randrange()")
    return (
        None if value is None else int(value) if isinstance(value, float) else operator.index(value)
    )


def _on_numbers(name: str, convert: Any, real: Twister, /, *args: Any, **kwargs: Any) -> Any:
    named = {key: convert(value) for key, value in kwargs.items()}
    return bounded(getattr(real, name)(*map(convert, args), **named))


for _name in _VARIATES.split():
    if hasattr(random, _name):
        serve([Random], _name, functools.partial(_on_numbers, _name, _as_real))
for _name in ("randint", "randrange"):
    serve([Random], _name, functools.partial(_on_numbers, _name, _as_whole))


@serves("getrandbits", Random)
def _getrandbits(real: Twister, k: Any, /) -> Any:
    check_bits(k := operator.index(k))
    return bounded(real.getrandbits(k))


@serves("randbytes", Random)
def _randbytes(real: Twister, /, n: Any) -> Any:
    return make_text(n := operator.index(n), real.randbytes, n)


@serves("choice", Random)
def _choice(real: Twister, /, seq: Any) -> Any:
    return python.get_item(seq, real.choice(range(length(seq))))


@serves("shuffle", Random)
def _shuffle(real: Twister, /, x: Any) -> None:
    for last in reversed(range(1, length(x))):
        other = real.randrange(last + 1)
        pair = python.get_item(x, other), python.get_item(x, last)
        set_item(x, last, pair[0])
        set_item(x, other, pair[1])


def _items_at(population: Any, positions: list[int]) -> list[Any]:
    return python.collect(Stream(python.get_item(population, each) for each in positions))


def _numbers(values: Any) -> Any:
    return None if values is None else python.collect(Stream(map(_as_real, polled(values))))


@serves("choices", Random)
def _choices(
    real: Twister, /, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1
) -> list[Any]:
    weights, totals = _numbers(weights), _numbers(cum_weights)
    current().charge((max(k := operator.index(k), 0) + len(weights or ())) * _POSITION_BYTES)
    positions = range(length(population))
    return _items_at(population, real.choices(positions, weights, cum_weights=totals, k=k))


@serves("sample", Random)
def _sample(real: Twister, /, population: Any, k: Any, *, counts: Any = None) -> list[Any]:
    if not isinstance(python.unwrap(population), list | tuple | range | str | bytes | deque):
        detail = "Population must be a sequence.  For dicts or sets, use sorted(d)."
        raise python.failure(TypeError, detail)
    size, counts, k = length(population), _numbers(counts), operator.index(k)
    listed = min(size if counts is None else sum(counts), _MOST_LISTED * k)
    current().charge(int(max(listed, 0) + len(counts or ())) * _POSITION_BYTES)
    return _items_at(population, real.sample(range(size), k, counts=counts))


define_module(
    "random",
    Random=Random,
    **{name: Method(method, GLOBAL_RANDOM) for name, method in METHODS[Random].items()},
)
