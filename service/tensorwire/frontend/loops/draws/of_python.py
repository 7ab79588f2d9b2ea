"""The methods of Python's `random`."""

from collections.abc import Sequence

from tensorwire.core.dtypes import FLOAT64, INT64
from tensorwire.frontend.loops import lists, numbers, rounds
from tensorwire.frontend.loops.draws.draw import Arguments, Draw
from tensorwire.frontend.loops.types import NONE, PYTHON_FLOAT, PYTHON_INT, Flavor, NumberType
from tensorwire.frontend.loops.values import Array, List, Number, Tuple, Value, known, literal

# For a larger sample, Python has another rule for when to list the population.
_LARGEST_SAMPLE = 5


def _plain(draw: Draw, value: Value) -> Number:
    """As the interpreter hands it to Python."""
    if not isinstance(value, Number) or value.type.dtype not in (INT64, FLOAT64):
        raise draw.refusal()
    if value.type.dtype == INT64:
        return Number(PYTHON_INT, value.node)
    is_python = value.type == PYTHON_FLOAT
    return value if is_python else Number(NumberType(FLOAT64, Flavor.NUMPY), value.node)


def _of_integers(draw: Draw, args: Sequence[Value]) -> Value:
    work, given = draw.work(*args), [_plain(draw, each) for each in args]
    if draw.name == "randrange" and len(given) == 1:
        given = [literal(0), *given]  # type: ignore[list-item]
    is_usual = len(given) == (1 if draw.name == "getrandbits" else 2)
    if not is_usual or any(each.type != PYTHON_INT for each in given):
        return draw.interpreted(work, PYTHON_INT)
    is_served = draw.can_serve(draw.name, *given)
    return draw.either_way(is_served, lambda: draw.sample(draw.name, *given), work, PYTHON_INT)


def _sequence(draw: Draw, value: Value) -> tuple[Number, rounds.Rounds]:
    t = draw.t
    if isinstance(value, Array | List):
        length = numbers.length_of(t, value)
    elif isinstance(value, Tuple) and value.type.kind is range:
        length = rounds.range_length(t, value)
    elif isinstance(value, Tuple) and value.type.kind is tuple:
        length = literal(len(value.items)).node  # type: ignore[union-attr]
    else:
        raise draw.refusal()
    return Number(PYTHON_INT, length), rounds.forward(t, value)


def _choice(draw: Draw, seq: Value) -> Value:
    t, (length, items) = draw.t, _sequence(draw, seq)
    t.fail_if(t.negation(draw.can_serve("randrange", literal(0), length)), draw.work(seq))
    return items.item(numbers.as_integer(t, draw.sample("below", length)))


def _sample(draw: Draw, population: Value, k: Value, counts: Value) -> Value:
    is_few = type(known(k)) is int and 0 < known(k) <= _LARGEST_SAMPLE
    if isinstance(population, Array) or counts != NONE or not is_few:
        raise draw.refusal()
    t, (length, items) = draw.t, _sequence(draw, population)
    is_served = draw.can_serve("randint", k, length)
    t.fail_if(t.negation(is_served), draw.work(population, k))
    positions, made = draw.sample("few_positions", length, k), lists.new_list(t, t.key(t.node))
    rounds.each_item(
        t, positions, lambda at: lists.append(t, made, items.item(numbers.as_integer(t, at)))
    )
    return made


def call(draw: Draw, args: Sequence[Value], kwargs: Arguments) -> Value:
    name, t = draw.name, draw.t
    if name in ("getrandbits", "randint", "randrange") and not kwargs:
        return _of_integers(draw, args)
    if name == "random" and not (args or kwargs):
        return draw.sample(name)
    given = draw.bound(args, kwargs)
    if name in ("choice", "sample"):
        return (_choice if name == "choice" else _sample)(draw, *given.values())
    if name == "shuffle" and isinstance(given["x"], Array | List):
        return draw.sample(name, given["x"])
    if not (name.endswith("variate") or name in ("gauss", "triangular", "uniform")):
        raise draw.refusal()
    work = draw.work(*args, **kwargs)
    reals = [_plain(draw, each) for each in given.values() if each != NONE]
    if draw.has_sampler(name):
        t.fail_if(t.negation(draw.can_serve(name, *reals)), work)
        return draw.sample(name, *reals)
    if name == "binomialvariate" or any(each.type.flavor is Flavor.NUMPY for each in reals):
        raise draw.refusal()
    return draw.interpreted(work, PYTHON_FLOAT)
