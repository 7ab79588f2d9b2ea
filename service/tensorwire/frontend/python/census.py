"""Measures the memory that a program's values hold, by walking them."""

import functools
import gc
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

_PACKAGE = __name__.rpartition(".")[0]
# Its closures hold programs' values, where the compiler's hold only each other.
_LIBRARY = f"{_PACKAGE}.library"
_CONTAINERS_FROM = ("builtins", "itertools", "collections", "_collections")
_SHARED = (type, types.ModuleType, types.FunctionType, types.CodeType, types.FrameType)
_FIXED_SIZE = {float, bool, type(None)}
# The host accounts for what lies behind a foreign value.
_FOREIGN_BYTES = 128
_BATCH = 2048
_SAMPLE_STEP = 16
# The references to an object that is not shared: its owner's, the batch's and the counter's.
_UNSHARED = 3


class Counted:
    """An object of the interpreter's that may hold a program's values."""

    __slots__ = ()


@functools.lru_cache(maxsize=512)
def _is_walked(kind: type) -> bool:
    if issubclass(kind, Counted | BaseException):
        return True
    return kind.__module__ in _CONTAINERS_FROM and not issubclass(kind, _SHARED)


def _temporaries() -> Iterator[Any]:
    """What the interpreter's own calls hold: frames, operands, and results half made."""
    frame: types.FrameType | None = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_PACKAGE) and module != __name__:
            yield from frame.f_locals.values()
        frame = frame.f_back


def _are_small_numbers(batch: list[Any]) -> bool:
    kinds = set(map(type, batch))
    if kinds == {int}:
        return max(max(batch), -min(batch)).bit_length() <= 64  # type: ignore[no-any-return]
    return kinds <= _FIXED_SIZE


def _sampled_bytes(numbers: list[Any]) -> int:
    """Each reference to a number pays its share."""
    places = range(0, len(numbers), _SAMPLE_STEP)
    counts = list(map(sys.getrefcount, map(numbers.__getitem__, places)))
    shares = (
        sys.getsizeof(numbers[place]) / max(1, count - _UNSHARED + 1)
        for place, count in zip(places, counts, strict=True)
    )
    return int(sum(shares) * _SAMPLE_STEP)


def live_bytes(roots: list[Any], pause: Callable[[], object]) -> int:
    """Of all that the roots and this thread's temporaries reach. `pause` is called often."""
    roots = [*roots, *_temporaries()]
    pending, seen, total = roots.copy(), set(), 0
    # Over the large containers, whose items are taken a batch at a time.
    cursors: list[Iterator[Any]] = []
    while pending or cursors:
        pause()
        if not pending and not (pending := [*itertools.islice(cursors[-1], _BATCH)]):
            cursors.pop()
        batch = pending[-_BATCH:]
        del pending[-_BATCH:]
        if len(batch) == _BATCH and _are_small_numbers(batch):
            total += _sampled_bytes(batch)
            continue
        for count, value in zip(list(map(sys.getrefcount, batch)), batch, strict=True):
            # Only what is shared is remembered, or the census would double the memory.
            if count > _UNSHARED:
                if id(value) in seen:
                    continue
                seen.add(id(value))
            kind: type = type(value)
            if kind is types.FunctionType and str(value.__module__).startswith(_LIBRARY):
                pending += value.__closure__ or ()
            if not _is_walked(kind):
                total += _FOREIGN_BYTES
                continue
            total += sys.getsizeof(value)
            if kind in (list, tuple, set, dict) and len(value) > _BATCH:
                cursors += [iter(value), iter(value.values())] if kind is dict else [iter(value)]
            elif isinstance(value, dict):
                # The collector passes over keys that are text.
                pending += dict.keys(value)
                pending += dict.values(value)
            else:
                pending += gc.get_referents(value)
    return total
