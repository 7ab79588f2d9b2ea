"""The methods of `deque`, `defaultdict`, `OrderedDict` and `Counter`."""

import ast
import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.arithmetic import total_of
from tensorwire.frontend.python.library.methods import shifting
from tensorwire.frontend.python.run import POINTER_BYTES, current
from tensorwire.frontend.python.values.classes import is_callable
from tensorwire.frontend.python.values.comparison import (
    compare_sequences,
    dicts_are_equal,
    in_order,
    less,
)
from tensorwire.frontend.python.values.containers import (
    DICTS,
    ITEM_VIEWS,
    KEY_VIEWS,
    VALUE_VIEWS,
    Counter,
    DefaultDict,
    Deque,
    OrderedDict,
)
from tensorwire.frontend.python.values.hashing import checked_key
from tensorwire.frontend.python.values.items import is_mapping, pairs_of, update_dict
from tensorwire.frontend.python.values.iteration import Stream, collect, polled, watched
from tensorwire.frontend.python.values.objects import (
    METHODS,
    Builtin,
    Property,
    add_methods,
    add_properties,
    allow,
    constructor,
)
from tensorwire.frontend.python.values.operators import COMPARISONS, UNARY_RULES, add_rule, binary
from tensorwire.frontend.python.values.text import (
    REPRESENTATIONS,
    listed,
    represent,
    represent_dict,
)

_COUNT = Builtin("count", operator.itemgetter(1))


def _pushing(push: Callable[[Any, Any], None]) -> Callable[[Any, Any], Any]:
    def push_all(queue: Deque, items: Any, /) -> None:
        for item in polled(collect(items) if items is queue else items):
            push(queue, item)
            current().charge(POINTER_BYTES)

    return push_all


_extend = _pushing(Deque.append)


@constructor(Deque)
def _make_deque(iterable: Any = (), maxlen: Any = None) -> Deque:
    queue = Deque((), None if maxlen is None else operator.index(maxlen))
    _extend(queue, iterable)
    return queue


def _extended(queue: Deque, items: Any) -> Deque:
    _extend(queue, items)
    return queue


def copy_deque(queue: Deque, /) -> Deque:
    return _make_deque(queue, queue.maxlen)


def _repeated(queue: Deque, count: int) -> Deque:
    return _make_deque(binary(ast.Mult, collect(queue), count), queue.maxlen)


def _represent_deque(queue: Deque) -> str:
    bound = "" if queue.maxlen is None else f", maxlen={queue.maxlen}"
    return f"deque([{listed(queue)}]{bound})"


allow(Deque, "appendleft pop popleft")
add_methods([Deque], extend=_extend, extendleft=_pushing(Deque.appendleft), copy=copy_deque)
add_methods([Deque], rotate=shifting(Deque.rotate))
add_properties([Deque], maxlen=operator.attrgetter("maxlen"))
add_rule(ast.Add, [Deque], [Deque], lambda left, right: _extended(copy_deque(left), right))
add_rule(ast.Mult, [Deque], [int], _repeated)
add_rule(ast.Mult, [int], [Deque], lambda count, queue: _repeated(queue, count))
add_rule(ast.Add, [Deque], [object], _extended, in_place=True)
for _op in COMPARISONS:
    add_rule(_op, [Deque], [Deque], functools.partial(compare_sequences, _op))


def _set_factory(mapping: DefaultDict, factory: Any) -> None:
    if factory is not None and not is_callable(factory):
        raise failure(TypeError, "first argument must be callable or None")
    mapping.default_factory = factory


@constructor(DefaultDict)
def _make_default_dict(factory: Any = None, /, *args: Any, **kwargs: Any) -> DefaultDict:
    made = DefaultDict()
    _set_factory(made, factory)
    update_dict(made, *args, **kwargs)
    return made


METHODS[DefaultDict]["default_factory"] = Property(
    Builtin("default_factory", operator.attrgetter("default_factory")),
    Builtin("default_factory", _set_factory),
)


@constructor(OrderedDict)
def _make_ordered_dict(*args: Any, **kwargs: Any) -> Any:
    made: Any = OrderedDict()
    update_dict(made, *args, **kwargs)
    return made


def _in_same_order(left: Any, right: Any) -> bool:
    return dicts_are_equal(left, right) and compare_sequences(ast.Eq, collect(left), collect(right))


add_methods(
    [OrderedDict],
    move_to_end=lambda mapping, /, key, last=True: mapping.move_to_end(checked_key(key), last),
)
add_rule(ast.Eq, [OrderedDict], [OrderedDict], _in_same_order)
add_rule(ast.NotEq, [OrderedDict], [OrderedDict], lambda *pair: not _in_same_order(*pair))


def _tally(op: type[ast.AST], counter: Counter, source: Any = None, /, **named: Any) -> None:
    if source is None:
        source = {}
    pairs = pairs_of(source) if is_mapping(source) else zip(polled(source), itertools.repeat(1))
    for key, count in itertools.chain(pairs, named.items()):
        counter[key] = binary(op, counter[checked_key(key)], count)


@constructor(Counter)
def _make_counter(source: Any = None, /, **named: Any) -> Counter:
    counter = Counter()
    _tally(ast.Add, counter, source, **named)
    return counter


def _most_common(counter: Counter, /, n: Any = None) -> list[Any]:
    ranked = in_order(counter.items(), key=_COUNT, reverse=True)
    return ranked if n is None else ranked[: max(0, operator.index(n))]


def _elements(counter: Counter, /) -> Stream:
    runs = itertools.starmap(itertools.repeat, watched(counter.items()))
    return Stream(itertools.chain.from_iterable(runs))


def _combined(combine: Callable[[Any, Any], Any], left: Counter, right: Counter) -> Counter:
    made = Counter()
    for key in polled(itertools.chain(left, (key for key in polled(right) if key not in left))):
        if less(0, count := combine(left[key], right[key])):
            made[key] = count
    return made


def _combined_in_place(combine: Callable[[Any, Any], Any], left: Counter, right: Counter) -> Any:
    made = _combined(combine, left, _make_counter(right))
    left.clear()
    update_dict(left, made)
    return left


def _compare_counts(op: type[ast.AST], left: Counter, right: Counter) -> bool:
    def everywhere(kind: type[ast.AST]) -> bool:
        keys = polled(itertools.chain(left, right))
        return all(binary(kind, left[key], right[key]) for key in keys)

    if op in (ast.Lt, ast.Gt):
        return everywhere(ast.LtE if op is ast.Lt else ast.GtE) and not everywhere(ast.Eq)
    return not everywhere(ast.Eq) if op is ast.NotEq else everywhere(op)


add_methods(
    [Counter],
    update=functools.partial(_tally, ast.Add),
    subtract=functools.partial(_tally, ast.Sub),
    most_common=_most_common,
    elements=_elements,
    total=lambda counter, /: total_of(counter.values()),
)
_COUNTS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: functools.partial(binary, ast.Add),
    ast.Sub: functools.partial(binary, ast.Sub),
    ast.BitOr: lambda left, right: right if less(left, right) else left,
    ast.BitAnd: lambda left, right: left if less(left, right) else right,
}
for _op, _combine in _COUNTS.items():
    add_rule(_op, [Counter], [Counter], functools.partial(_combined, _combine))
    add_rule(_op, [Counter], DICTS, functools.partial(_combined_in_place, _combine), True)
UNARY_RULES[ast.UAdd, Counter] = lambda counter: binary(ast.Add, Counter(), counter)
UNARY_RULES[ast.USub, Counter] = lambda counter: binary(ast.Sub, Counter(), counter)
for _op in COMPARISONS:
    add_rule(_op, [Counter], [Counter], functools.partial(_compare_counts, _op))


def _represent_ordered(mapping: Any) -> str:
    # Python 3.12 changed it.
    as_pairs = "[" in repr(OrderedDict(a=1))
    inner = f"[{listed(mapping.items())}]" if as_pairs else represent_dict(mapping)
    return f"OrderedDict({inner if mapping else ''})"


REPRESENTATIONS.update(
    {
        Deque: _represent_deque,
        OrderedDict: _represent_ordered,
        DefaultDict: lambda it: (
            f"defaultdict({represent(it.default_factory)}, {represent_dict(it)})"
        ),
        Counter: lambda it: f"Counter({represent_dict(dict(_most_common(it))) if it else ''})",
    }
)
for _kind in (*KEY_VIEWS, *VALUE_VIEWS, *ITEM_VIEWS):
    REPRESENTATIONS[_kind] = lambda view: f"{type(view).__name__}([{listed(view)}])"
