"""A cache that drops what was least recently used."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class LruCache(Generic[Item]):
    """Safe to share among threads. Sizes are the caller's estimates."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._lock = threading.Lock()
        self._items: OrderedDict[Hashable, tuple[Item, int]] = OrderedDict()
        self.nbytes = 0

    def __len__(self) -> int:
        return len(self._items)

    def get(self, key: Hashable) -> Item | None:
        with self._lock:
            if (found := self._items.get(key)) is None:
                return None
            self._items.move_to_end(key)
            return found[0]

    def put(self, key: Hashable, item: Item, nbytes: int) -> None:
        if nbytes > self._most_bytes:
            return
        with self._lock:
            self.nbytes += nbytes - self._items.pop(key, (item, 0))[1]
            self._items[key] = item, nbytes
            while self.nbytes > self._most_bytes:
                self.nbytes -= self._items.popitem(last=False)[1][1]
