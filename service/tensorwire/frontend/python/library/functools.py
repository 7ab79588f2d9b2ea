"""`functools`."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.collections import NAMED_TUPLE
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.run import POINTER_BYTES, allocate, current
from tensorwire.frontend.python.values.attributes import (
    assign_in,
    attribute_or,
    get_attribute,
    set_attribute,
    store_field,
)
from tensorwire.frontend.python.values.classes import is_callable
from tensorwire.frontend.python.values.containers import OrderedDict
from tensorwire.frontend.python.values.functions import Function
from tensorwire.frontend.python.values.hashing import checked_key
from tensorwire.frontend.python.values.instances import (
    Class,
    Instance,
    methods,
    new_instance,
    shared_class,
)
from tensorwire.frontend.python.values.iteration import polled
from tensorwire.frontend.python.values.objects import (
    ABSENT,
    CONSTRUCTORS,
    Args,
    Builtin,
    Invocable,
    Keywords,
    Method,
    Own,
    call,
    type_of,
)
from tensorwire.frontend.python.values.operators import COMPARISONS, binary


class Wrapper(Invocable):
    """A function that the library makes for one run, which has attributes as a program's has."""

    __slots__ = ("fields", "function")
    kind_name = "function"

    def __init__(self, function: Callable[..., Any], fields: dict[str, Any]) -> None:
        self.function = function
        self.fields = fields

    def invoke(self, args: Args, kwargs: Keywords) -> Any:
        current().spend()
        return self.function(*args, **kwargs) if kwargs else self.function(*args)

    def bind(self, instance: Any, owner: Any) -> Any:
        return self if instance is ABSENT else Method(self, instance)

    def attribute(self, name: str) -> Any:
        return self.fields.get(name, ABSENT)

    def assign(self, name: str, value: Any) -> None:
        assign_in(self.fields, name, value)


def wrapper(function: Callable[..., Any], /, **members: Callable[..., Any]) -> Wrapper:
    return Wrapper(function, {name: Builtin(name, each) for name, each in members.items()})


class Partial(Wrapper):
    __slots__ = ()
    kind_name = "partial"

    def bind(self, instance: Any, owner: Any) -> Any:
        return self


def _partial(function: Any, /, *first: Any, **named: Any) -> Partial:
    if not is_callable(function):
        raise failure(TypeError, "the first argument must be callable")

    def apply(*args: Any, **kwargs: Any) -> Any:
        every = allocate((len(first) + len(args)) * POINTER_BYTES, operator.add, first, args)
        return call(function, every, named | kwargs)

    return Partial(apply, {"func": function, "args": first, "keywords": dict(named)})


def update_wrapper(wrapper: Any, wrapped: Any) -> Any:
    names = ["__name__", "__qualname__"]
    if isinstance(wrapped, Function | Wrapper):
        names += [name for name in polled(wrapped.fields) if type(name) is str]
        names += ["__doc__"] * isinstance(wrapped, Function)
    for name in names:
        if (value := attribute_or(wrapped, name, ABSENT)) is not ABSENT:
            set_attribute(wrapper, name, value)
    set_attribute(wrapper, "__wrapped__", wrapped)
    return wrapper


def _reduce(function: Any, iterable: Any, /, initial: Any = ABSENT) -> Any:
    items = polled(iterable)
    if (result := next(items, ABSENT) if initial is ABSENT else initial) is ABSENT:
        raise failure(TypeError, "reduce() of empty iterable with no initial value")
    for item in items:
        result = call(function, [result, item])
    return result


def _cached(function: Any, most: int | None, is_typed: bool) -> Any:
    results: Any = OrderedDict()
    counts = {"hits": 0, "misses": 0}

    def look_up(*args: Any, **kwargs: Any) -> Any:
        # As in Python, a lone integer is not the same key as a float of its value.
        key = args[0] if len(args) == 1 and type(args[0]) in (int, str) else args
        if kwargs or is_typed:
            kinds = tuple(map(type_of, (*args, *kwargs.values()))) if is_typed else ()
            key = (ABSENT, args, tuple(kwargs.items()), kinds)
        if (result := results.get(checked_key(key), ABSENT)) is not ABSENT:
            counts["hits"] += 1
            if most is not None:
                results.move_to_end(key)
            return result
        counts["misses"] += 1
        result = results[key] = call(function, args, kwargs)
        if most is not None and len(results) > most:
            results.popitem(last=False)
        return result

    def clear() -> None:
        results.clear()
        counts.update(hits=0, misses=0)

    def describe() -> Any:
        facts = counts | {"maxsize": most, "currsize": len(results)}
        return call(call(NAMED_TUPLE, ["CacheInfo", facts]), (), facts)

    return update_wrapper(wrapper(look_up, cache_clear=clear, cache_info=describe), function)


def _lru_cache(maxsize: Any = 128, typed: Any = False) -> Any:
    if is_callable(maxsize):
        return _cached(maxsize, 128, bool(typed))
    most = None if maxsize is None else max(0, operator.index(maxsize))
    return Builtin("lru_cache", lambda function, /: _cached(function, most, bool(typed)))


class CachedProperty(Own):
    __slots__ = ("function", "name")
    kind_name = "cached_property"

    def __init__(self, function: Any) -> None:
        self.function = function
        self.name = ""

    def set_name(self, name: str) -> None:
        self.name = name

    def bind(self, instance: Any, owner: Any) -> Any:
        if instance is ABSENT:
            return self
        store_field(instance, self.name, value := call(self.function, [instance]))
        return value


def _by_comparison(op: type[ast.AST], left: Any, right: Any) -> Any:
    pair = [get_attribute(each, "obj") for each in (left, right)]
    return binary(op, call(get_attribute(left, "compare"), pair), 0)


_KEY = shared_class(
    "KeyWrapper",
    **{each.method: functools.partial(_by_comparison, op) for op, each in COMPARISONS.items()},
)


def _derived_order(known: type[ast.AST], wanted: type[ast.AST]) -> Callable[[Any, Any], Any]:
    rising, strict = (ast.Lt, ast.LtE), (ast.Lt, ast.Gt)
    same_way = (known in rising) == (wanted in rising)

    def compare(left: Instance, right: Any, /) -> Any:
        result = call(get_attribute(left, COMPARISONS[known].method), [right])
        if result is NotImplemented:
            return result
        holds = bool(result) == same_way
        # The opposite of a strict order admits equals, and the opposite of a weak one does not.
        admits_equals = (known not in strict) == same_way
        if admits_equals and wanted in strict:
            return holds and binary(ast.NotEq, left, right)
        if not admits_equals and wanted not in strict:
            return holds or binary(ast.Eq, left, right)
        return holds

    return compare


def _total_ordering(cls: Any, /) -> Any:
    orders = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
    given = [op for op in orders if isinstance(cls, Class) and COMPARISONS[op].method in cls.merged]
    if not given:
        raise failure(ValueError, "must define at least one ordering operation: < > <= >=")
    derived = {
        COMPARISONS[op].method: _derived_order(given[0], op) for op in orders if op not in given
    }
    for name, method in methods(**derived).items():
        cls.assign(name, method)
    return cls


CONSTRUCTORS.update({Partial: _partial, CachedProperty: CachedProperty})
define_module(
    "functools",
    cache=lambda function, /: _cached(function, None, False),
    cached_property=CachedProperty,
    cmp_to_key=lambda mycmp: Builtin("key", lambda obj: new_instance(_KEY, obj=obj, compare=mycmp)),
    lru_cache=_lru_cache,
    partial=Partial,
    reduce=_reduce,
    total_ordering=_total_ordering,
    update_wrapper=update_wrapper,
    wraps=lambda wrapped: Builtin("wraps", lambda wrapper, /: update_wrapper(wrapper, wrapped)),
)
