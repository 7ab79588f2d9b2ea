"""Heaps and sorting, as Python that is written out in place like a program's own functions."""

import ast
import functools
from typing import Any

from tensorwire.frontend import python

# Each leaves the items just where Python does. `len` is given, since a program may rebind it.
_RISE = """
    while place > 0:
        above = (place - 1) >> 1
        parent = heap[above]
        if not item < parent:
            break
        heap[place] = parent
        place = above
    heap[place] = item
"""
_TEXTS = {
    "heappush": f"""
def heappush(len, heap, item):
    place = len(heap)
    heap.append(item)
{_RISE}""",
    "heappop": f"""
def heappop(len, heap):
    item = heap.pop()
    if not heap:
        return item
    least, place, child, size = heap[0], 0, 1, len(heap)
    while child < size:
        if child + 1 < size and not heap[child] < heap[child + 1]:
            child += 1
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
{_RISE}
    return least""",
    # It merges ever longer runs. Any stable sort gives Python's order, unless there is a NaN.
    "sort": """
def sort(len, items):
    size, width = len(items), 1
    while width < size:
        runs, place = items.copy(), 0
        while place + width < size:
            left, right, middle = place, place + width, place + width
            stop = middle + width if middle + width < size else size
            while left < middle:
                if right < stop and runs[right] < runs[left]:
                    items[place], right = runs[right], right + 1
                else:
                    items[place], left = runs[left], left + 1
                place += 1
            place = stop
        width *= 2""",
}


def heap_function(function: Any) -> str | None:
    module: Any = python.standard_module("heapq")
    return next(
        (name for name in ("heappush", "heappop") if module.members[name] is function), None
    )


@functools.lru_cache(256)
def definition(name: str, call: ast.Call) -> ast.stmt:
    """It stands where the call does."""
    (node,) = ast.parse(_TEXTS[name]).body
    for part in ast.walk(node):
        ast.copy_location(part, call)
    return node
