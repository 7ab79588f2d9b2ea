"""The containers of `collections`, as programs hold them.

They are subclasses because Python frees a deep nest of those in steps, and one of real deques or
defaultdicts by a recursion that overflows the C stack.
"""

import collections
from typing import Any

from tensorwire.frontend.python.census import Counted
from tensorwire.frontend.python.values.objects import OWN_TYPES, call


class Deque(collections.deque[Any], Counted):
    __slots__ = ()
    kind_name = "deque"


class DefaultDict(dict[Any, Any], Counted):
    __slots__ = ("default_factory",)
    kind_name = "defaultdict"
    default_factory: Any

    def __missing__(self, key: Any) -> Any:
        if self.default_factory is None:
            raise KeyError(key)
        value = self[key] = call(self.default_factory, ())
        return value


class Counter(dict[Any, Any], Counted):
    __slots__ = ()

    def __missing__(self, key: Any) -> int:
        return 0

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)


OrderedDict = collections.OrderedDict
DICTS: frozenset[Any] = frozenset({dict, DefaultDict, Counter, OrderedDict})
_ordered: OrderedDict[Any, Any] = OrderedDict()
KEY_VIEWS: tuple[type, ...] = (type({}.keys()), type(_ordered.keys()))
VALUE_VIEWS: tuple[type, ...] = (type({}.values()), type(_ordered.values()))
ITEM_VIEWS: tuple[type, ...] = (type({}.items()), type(_ordered.items()))
OWN_TYPES.update(DICTS, KEY_VIEWS, VALUE_VIEWS, ITEM_VIEWS, [Deque])
