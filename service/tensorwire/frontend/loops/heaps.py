"""`heapq`'s push and pop, as Python that is written out in place like a program's own functions."""

import ast
import functools
from typing import Any

from tensorwire.frontend import python

# Each leaves the items just where `heapq` does. `len` is given, since a program may rebind it.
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
}


def name_of(function: Any) -> str | None:
    module: Any = python.standard_module("heapq")
    return next((name for name in _TEXTS if module.members[name] is function), None)


@functools.lru_cache(256)
def definition(name: str, call: ast.Call) -> ast.stmt:
    """It stands where the call does."""
    (node,) = ast.parse(_TEXTS[name]).body
    for part in ast.walk(node):
        ast.copy_location(part, call)
    return node
