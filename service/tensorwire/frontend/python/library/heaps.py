"""`heapq` and `bisect`. Python's own heaps would compare nested items with no bound."""

import bisect
import functools
import heapq
import operator
from collections.abc import Callable
from typing import Any

from tensorwire.frontend.python.exceptions import failure
from tensorwire.frontend.python.library.builtins import iterators_of
from tensorwire.frontend.python.library.modules import define_module
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.frontend.python.values.comparison import Ordered, equal, in_order, less
from tensorwire.frontend.python.values.instances import unwrap
from tensorwire.frontend.python.values.items import get_item, length
from tensorwire.frontend.python.values.iteration import Stream
from tensorwire.frontend.python.values.objects import call


def _as_heap(heap: Any) -> list[Any]:
    if type(heap := unwrap(heap)) is not list:
        raise failure(TypeError, "heap argument must be a list")
    current().spend()
    return heap


def _rise(heap: list[Any], place: int, top: int) -> None:
    while place > top and less(heap[place], heap[parent := (place - 1) // 2]):
        heap[place], heap[parent] = heap[parent], heap[place]
        place = parent


def _sink(heap: list[Any], top: int) -> None:
    """To a leaf and then back up, as Python does it, so that ties fall the same way."""
    place, size = top, len(heap)
    while (child := 2 * place + 1) < size:
        if child + 1 < size and not less(heap[child], heap[child + 1]):
            child += 1
        heap[place], heap[child] = heap[child], heap[place]
        place = child
    _rise(heap, place, top)


def _push(heap: Any, item: Any, /) -> None:
    (heap := _as_heap(heap)).append(item)
    _rise(heap, len(heap) - 1, 0)


def _replace(heap: Any, item: Any, /) -> Any:
    heap = _as_heap(heap)
    least, heap[0] = heap[0], item
    _sink(heap, 0)
    return least


def _pop(heap: Any, /) -> Any:
    last = (heap := _as_heap(heap)).pop()
    return _replace(heap, last) if heap else last


def _push_pop(heap: Any, item: Any, /) -> Any:
    heap = _as_heap(heap)
    return _replace(heap, item) if heap and less(heap[0], item) else item


def _heapify(heap: Any, /) -> None:
    for top in reversed(range(len(_as_heap(heap)) // 2)):
        _sink(_as_heap(heap), top)


def _first(reverse: bool) -> Callable[..., list[Any]]:
    def pick(n: Any, iterable: Any, key: Any = None) -> list[Any]:
        return in_order(iterable, key=key, reverse=reverse)[: max(0, operator.index(n))]

    return pick


class _Merged(Ordered):
    """`merge` puts its keys in lists, which ask about equality first."""

    __slots__ = ()

    def __eq__(self, other: Any) -> bool:
        return equal(self.value, other.value)


def _merge(*iterables: Any, key: Any = None, reverse: Any = False) -> Stream:
    def key_of(item: Any) -> _Merged:
        return _Merged(item if key is None else call(key, [item]))

    return Stream(iter(heapq.merge(*iterators_of(iterables), key=key_of, reverse=bool(reverse))))


def _bisect(
    native: Callable[..., int], a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None
) -> int:
    def key_at(place: int) -> Ordered:
        item = get_item(a, place)
        return Ordered(item if key is None else call(key, [item]))

    end = length(a) if hi is None else operator.index(hi)
    return native(range(end), Ordered(x), lo, end, key=key_at)


def _searching(native: Callable[..., int]) -> Callable[..., int]:
    search = functools.partial(_bisect, native)
    return lambda *args, **kwargs: search(*args, **kwargs)


def _inserting(native: Callable[..., int]) -> Callable[..., None]:
    def insert(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
        place = _bisect(native, a, x if key is None else call(key, [x]), lo, hi, key=key)
        call(get_attribute(a, "insert"), [place, x])

    return insert


define_module(
    "heapq",
    heapify=_heapify,
    heappop=_pop,
    heappush=_push,
    heappushpop=_push_pop,
    heapreplace=_replace,
    merge=_merge,
    nlargest=_first(reverse=True),
    nsmallest=_first(reverse=False),
)
define_module(
    "bisect",
    bisect=_searching(bisect.bisect_right),
    bisect_left=_searching(bisect.bisect_left),
    bisect_right=_searching(bisect.bisect_right),
    insort=_inserting(bisect.bisect_right),
    insort_left=_inserting(bisect.bisect_left),
    insort_right=_inserting(bisect.bisect_right),
)
