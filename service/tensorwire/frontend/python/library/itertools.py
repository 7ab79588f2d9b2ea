"""`itertools`: Python's own, drawing on iterators that read the clock."""

import ast
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.builtins import iterators_of
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.run import POINTER_BYTES, current
from tensorwire.frontend.python.values.comparison import equal
from tensorwire.frontend.python.values.grids import MOST_POOLS, Grid, Pairs
from tensorwire.frontend.python.values.iteration import (
    Stream,
    as_tuple,
    collect,
    iterate,
    polled,
    watched,
)
from tensorwire.frontend.python.values.objects import Builtin, Own, as_callable, call
from tensorwire.frontend.python.values.operators import binary

_TEE_BYTES = 16 * POINTER_BYTES


def _add(left: Any, right: Any) -> Any:
    return binary(ast.Add, left, right)


def _accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Stream:
    step = _add if func is None else as_callable(func)
    return Stream(itertools.accumulate(iterate(iterable), step, initial=initial))


def _count(start: Any = 0, step: Any = 1) -> Stream:
    if all(type(each) is int and each.bit_length() < 64 for each in (start, step)):
        return Stream(itertools.count(start, step))
    return Stream(itertools.accumulate(itertools.chain([start], itertools.repeat(step)), _add))


def _flattened(iterables: Any, /) -> Stream:
    return Stream(itertools.chain.from_iterable(map(iterate, watched(iterables))))


def _filtering(native: Callable[..., Iterator[Any]]) -> Callable[[Any, Any], Stream]:
    def start(predicate: Any, iterable: Any, /) -> Stream:
        return Stream(
            native(bool if predicate is None else as_callable(predicate), watched(iterable))
        )

    return start


def _as_pool(iterable: Any) -> Sequence[Any]:
    if type(iterable) is range and max(abs(iterable.start), abs(iterable.stop)) < 2**62:
        return iterable
    return as_tuple(iterable)


def _choosing(native: Callable[..., Iterator[Any]]) -> Callable[..., Stream]:
    def start(iterable: Any, r: Any = None) -> Stream:
        if native is itertools.combinations and type(r) is int and r == 2:
            return Stream(Pairs(_as_pool(iterable)))
        pool = as_tuple(iterable)
        size = len(pool) if r is None and native is itertools.permutations else operator.index(r)
        current().charge((max(size, 0) * 2 + len(pool)) * POINTER_BYTES)
        return Stream(native(pool, size), size * POINTER_BYTES)

    return start


def _product(*iterables: Any, repeat: Any = 1) -> Stream:
    if 0 < len(iterables) * (repeat := operator.index(repeat)) <= MOST_POOLS:
        return Stream(Grid(tuple(map(_as_pool, iterables)) * repeat))
    pools = collect(map(as_tuple, polled(iterables)))
    nbytes = len(pools) * max(repeat, 0) * POINTER_BYTES
    current().charge(3 * nbytes)
    return Stream(itertools.product(*pools, repeat=repeat), nbytes)


class _Group(Own):
    """A key that `groupby` compares by the interpreter's rules."""

    __slots__ = ("key",)

    def __init__(self, key: Any) -> None:
        self.key = key

    def __eq__(self, other: Any) -> bool:
        return equal(self.key, other.key)


def _group_by(iterable: Any, key: Any = None) -> Stream:
    def group_of(item: Any) -> _Group:
        return _Group(item if key is None else call(key, [item]))

    groups = itertools.groupby(watched(iterable), group_of)
    return Stream(itertools.starmap(lambda group, items: (group.key, Stream(items)), groups))


def _star_map(function: Any, iterable: Any, /) -> Stream:
    return Stream(map(lambda args: call(function, collect(args)), iterate(iterable)))  # noqa: C417


def _tee(iterable: Any, n: Any = 2, /) -> tuple[Stream, ...]:
    current().charge(max(0, n := operator.index(n)) * _TEE_BYTES)
    return as_tuple(map(Stream, itertools.tee(watched(iterable), n)))


def _zip_longest(*iterables: Any, fillvalue: Any = None) -> Stream:
    rows = itertools.zip_longest(*iterators_of(iterables), fillvalue=fillvalue)
    return Stream(rows, len(iterables) * POINTER_BYTES)


def _batched(iterable: Any, n: Any, *, strict: Any = False) -> Stream:
    items, size = iterate(iterable), operator.index(n)
    if size < 1:
        raise failure(ValueError, "n must be at least one")

    def next_batch() -> tuple[Any, ...]:
        batch = as_tuple(itertools.islice(items, size))
        if strict and 0 < len(batch) < size:
            raise failure(ValueError, "batched(): incomplete batch")
        return batch

    return Stream(iter(next_batch, ()))


def _repeat(object: Any, times: Any = None) -> Stream:
    return Stream(itertools.repeat(object) if times is None else itertools.repeat(object, times))


define_module(
    "itertools",
    accumulate=_accumulate,
    batched=_batched,
    chain=Builtin(
        "chain",
        lambda *iterables: _flattened(iterables),
        from_iterable=Builtin("from_iterable", _flattened),
    ),
    combinations=_choosing(itertools.combinations),
    combinations_with_replacement=_choosing(itertools.combinations_with_replacement),
    compress=lambda data, selectors: Stream(itertools.compress(iterate(data), watched(selectors))),
    count=_count,
    cycle=lambda iterable, /: Stream(itertools.cycle(iterate(iterable))),
    dropwhile=_filtering(itertools.dropwhile),
    filterfalse=_filtering(itertools.filterfalse),
    groupby=_group_by,
    islice=lambda iterable, /, *bounds: Stream(itertools.islice(watched(iterable), *bounds)),
    pairwise=lambda iterable, /: Stream(itertools.pairwise(iterate(iterable))),
    permutations=_choosing(itertools.permutations),
    product=_product,
    repeat=_repeat,
    starmap=_star_map,
    takewhile=_filtering(itertools.takewhile),
    tee=_tee,
    zip_longest=_zip_longest,
)
