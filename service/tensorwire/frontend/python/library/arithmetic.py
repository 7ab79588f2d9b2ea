"""The builtins that compute with numbers. The host has first refusal on foreign ones."""

import ast
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tensorwire.frontend.python.exceptions import ask, failure
from tensorwire.frontend.python.host import Operator
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import too_large
from tensorwire.frontend.python.values.arithmetic import LARGE, bounded
from tensorwire.frontend.python.values.comparison import REALS, are_few_numbers
from tensorwire.frontend.python.values.instances import Instance, unwrap
from tensorwire.frontend.python.values.items import shift
from tensorwire.frontend.python.values.iteration import Stream, polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    BUILTINS,
    CONSTRUCTORS,
    NUMBERS,
    TEXTS,
    Args,
    Builtin,
    builtin,
    call,
    is_foreign,
)
from tensorwire.frontend.python.values.operators import binary

_MAX_INVERTED_BITS = 1 << 14


def offer(name: str, args: Args, kwargs: Mapping[str, Any]) -> Any:
    return ask(current().host.builtin, name, args, kwargs)


def _holds_foreign(value: Any) -> bool:
    return type(value) in (list, tuple) and any(map(is_foreign, polled(value)))


def offering(
    name: str, function: Callable[..., Any], *keywords: str, takes_items: bool = False
) -> Callable[..., Any]:
    """The function, unless the host takes the call. `keywords` are those that Python knows."""

    def offered(*args: Any, **kwargs: Any) -> Any:
        if not kwargs and NUMBERS.issuperset(map(type, args)):
            return function(*args)
        is_for_host = (
            any(key not in keywords or (key != "key" and is_foreign(kwargs[key])) for key in kwargs)
            or any(map(is_foreign, args))
            or (takes_items and any(map(_holds_foreign, args)))
        )
        if is_for_host and (result := offer(name, args, kwargs)) is not NotImplemented:
            return result
        return function(*args, **kwargs)

    function.__qualname__ = name
    return offered


def by_special(name: str, native: Callable[..., Any]) -> Callable[..., Any]:
    """A function that a class of the program's can define for its instances."""

    def dispatch(value: Any = ABSENT, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(value, Instance) and value.has(name):
            return value.special(name, *args, *kwargs.values())
        if type(value) in TEXTS:
            shift(value)
        return bounded(native() if value is ABSENT else native(unwrap(value), *args, **kwargs))

    return dispatch


def _round_natively(number: Any, ndigits: Any = None) -> Any:
    # Python would raise ten to that power.
    if isinstance(number, int) and ndigits is not None:
        ndigits = max(operator.index(ndigits), -number.bit_length() // 3 - 1)
    return round(number, ndigits)


def rounded(number: Any, ndigits: Any = None) -> Any:
    return _round(number) if ndigits is None else _round(number, ndigits)


def _divided(left: Any, right: Any, /) -> Any:
    for receiver, name, other in ((left, "__divmod__", right), (right, "__rdivmod__", left)):
        if isinstance(receiver, Instance) and receiver.has(name):
            return receiver.special(name, other)
    return binary(ast.FloorDiv, left, right), binary(ast.Mod, left, right)


def _modular_power(base: int, exponent: int, modulus: int) -> int:
    if max(abs(base), abs(exponent), abs(modulus)) < LARGE:
        current().spend(1 + exponent.bit_length() * modulus.bit_length() // 1024)
        return pow(base, exponent, modulus)
    if exponent < 0:
        if modulus.bit_length() > _MAX_INVERTED_BITS:
            detail = f"A modular inverse may have {_MAX_INVERTED_BITS:,} bits."
            raise too_large(detail, _MAX_INVERTED_BITS)
        base, exponent = pow(base % (modulus or 1), -1, modulus), -exponent
    result, base = pow(1, 0, modulus), base % modulus
    for bit in bin(exponent)[2:]:
        current().refuel()
        result = result * result % modulus
        if bit == "1":
            result = result * base % modulus
    return bounded(result)  # type: ignore[no-any-return]


@builtin("pow")
def power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return binary(ast.Pow, base, exp)
    if isinstance(base, Instance) and base.payload is ABSENT:
        return base.special("__pow__", exp, mod)
    return _modular_power(*map(operator.index, (base, exp, mod)))


def _rest_for_host(name: str, source: Any, rest: Iterator[Any], *more: Any) -> Any:
    """Offer what is left of an iterator. Anything else has been offered whole."""
    if type(source) in (list, tuple) or is_foreign(source):
        return NotImplemented
    return offer(name, [Stream(rest), *more], {})


def _sum(iterable: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str | bytes):
        raise failure(TypeError, "sum() can't sum strings [use ''.join(seq) instead]")
    items, stopped_at = polled(iterable), []

    def numbers() -> Iterator[Any]:
        for item in items:
            if type(item) not in NUMBERS:
                return stopped_at.append(item)
            yield item

    # Python's own, which in some versions makes up for rounding.
    total = bounded(sum(numbers(), start)) if type(start) in NUMBERS else start
    may_offer = True
    for item in itertools.chain(stopped_at, items):
        if may_offer and is_foreign(item):
            may_offer, rest = False, itertools.chain([item], items)
            if (result := _rest_for_host("sum", iterable, rest, total)) is not NotImplemented:
                return result
        total = binary(ast.Add, total, item)
    return total


def _extreme(name: str, beats: Operator, native: Callable[..., Any]) -> Callable[..., Any]:
    def choose(first: Any, /, *others: Any, key: Any = None, default: Any = ABSENT) -> Any:
        if others and default is not ABSENT:
            raise failure(
                TypeError, f"Cannot specify a default for {name}() with several arguments"
            )
        source = (first, *others) if others else first
        items, may_offer = polled(source), key is None
        best = best_key = ABSENT
        for item in items:
            if may_offer and type(item) not in REALS and is_foreign(item):
                may_offer = False
                rest = itertools.chain([item] if best is ABSENT else [best, item], items)
                if (result := _rest_for_host(name, source, rest)) is not NotImplemented:
                    return result
            item_key = item if key is None else call(key, [item])
            if best is ABSENT or binary(beats, item_key, best_key):
                best, best_key = item, item_key
        if best is ABSENT and default is ABSENT:
            raise failure(ValueError, f"{name}() arg is an empty sequence")
        return default if best is ABSENT else best

    general = offering(name, choose, "key", "default", takes_items=True)

    def extreme(*args: Any, **kwargs: Any) -> Any:
        items = args[0] if len(args) == 1 else args
        if not kwargs and type(items) in (list, tuple) and items and are_few_numbers(items):
            return native(items)
        return general(*args, **kwargs)

    return extreme


def _quantifier(name: str, stops_at: bool) -> Callable[..., Any]:
    def decide(iterable: Any, /) -> Any:
        items, may_offer = polled(iterable), True
        for item in items:
            if may_offer and type(item) is not bool and is_foreign(item):
                may_offer, rest = False, itertools.chain([item], items)
                if (result := _rest_for_host(name, iterable, rest)) is not NotImplemented:
                    return result
            if bool(item) is stops_at:
                return stops_at
        return not stops_at

    return offering(name, decide, takes_items=True)


def _with_shortcut(native: Callable[[Any], Any], general: Callable[..., Any]) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            value = args[0]
            if type(value) is float or (type(value) is int and -LARGE < value < LARGE):
                return native(value)
        return general(*args, **kwargs)

    return convert


_general_sum = offering("sum", _sum, "start", takes_items=True)


@builtin("sum")
def total_of(*args: Any, **kwargs: Any) -> Any:
    if (
        len(args) == 1
        and not kwargs
        and type(args[0]) in (list, tuple)
        and are_few_numbers(args[0])
    ):
        return bounded(sum(args[0]))
    return _general_sum(*args, **kwargs)


_round = by_special("__round__", _round_natively)
absolute = _with_shortcut(abs, offering("abs", by_special("__abs__", abs)))
BUILTINS.update(
    (name, Builtin(name, function))
    for name, function in {
        "abs": absolute,
        "round": offering("round", rounded, "number", "ndigits"),
        "divmod": offering("divmod", _divided),
        "min": _extreme("min", ast.Lt, min),
        "max": _extreme("max", ast.Gt, max),
        "any": _quantifier("any", True),
        "all": _quantifier("all", False),
    }.items()
)
CONSTRUCTORS.update(
    {
        int: _with_shortcut(int, offering("int", by_special("__int__", int), "base")),
        float: _with_shortcut(float, offering("float", by_special("__float__", float))),
        bool: offering("bool", lambda value=False, /: bool(value)),
        complex: offering(
            "complex", lambda *parts, **named: complex(*map(unwrap, parts), **named), "real", "imag"
        ),
    }
)
