"""Keys. Python hashes a tuple with no bound on its depth or size, so each is looked over first."""

import numbers
import zlib
from types import NoneType
from typing import Any

from tensorwire.frontend.python.exceptions import ask
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.source import too_large
from tensorwire.frontend.python.values.instances import Instance
from tensorwire.frontend.python.values.objects import ATOMS, COMPARABLES, NUMBERS, is_foreign

_NESTS = (tuple, frozenset)
_MAX_KEY_DEPTH = 200
_MAX_KEY_WEIGHT = 1 << 20
_SHORT_KEY = 8
# A tick's worth of comparing.
_BYTES_PER_WEIGHT = 256


def _weight(key: Any, depth: int) -> int:
    """Of hashing it, and of comparing it with its like."""
    kind = type(key)
    if kind is slice:
        kind, key = tuple, (key.start, key.stop, key.step)
    if kind not in _NESTS:
        size = key.bit_length() if kind is int else len(key) if kind in (str, bytes) else 0
        return 1 + size // _BYTES_PER_WEIGHT
    current().spend(1 + len(key) // _SHORT_KEY)
    total = 1
    for item in key:
        total += _weight(item, depth + 1) if depth < _MAX_KEY_DEPTH else _MAX_KEY_WEIGHT
        if total > _MAX_KEY_WEIGHT:
            detail = f"A key may have {_MAX_KEY_WEIGHT:,} parts, nested {_MAX_KEY_DEPTH} deep."
            raise too_large(detail, _MAX_KEY_WEIGHT)
    return total


def _are_light(items: tuple[Any, ...]) -> bool:
    return set(map(type, items)) - COMPARABLES <= {NoneType}


def checked_key(key: Any) -> Any:
    kind = type(key)
    if kind in ATOMS or kind in COMPARABLES:
        return key
    if not (kind is tuple and len(key) <= _SHORT_KEY and _are_light(key)):
        _weight(key, 0)
    return key


def has_stable_hash(key: Any) -> bool:
    """Whether a checked key hashes alike in every process."""
    kind = type(key)
    if kind in NUMBERS or kind in COMPARABLES:
        # NaN hashes by its address.
        return bool(key == key)
    if kind in _NESTS:
        return all(map(has_stable_hash, key))
    run = current()
    if isinstance(key, Instance):
        before, run.hash_varies = run.hash_varies, False
        hash(key)
        varies, run.hash_varies = run.hash_varies, before
        return not varies
    return is_foreign(key) and ask(run.host.is_instance, key, numbers.Number) and bool(key == key)


class _Identities(dict[int, tuple[int, Any]]):
    """By address: a serial number, and the object, so that the address is not used again."""


def identity(value: Any) -> int:
    """`id`, but the same on every run."""
    known = current().state(_Identities)
    return known.setdefault(id(value), (len(known) + 1, value))[0]


def _repeatable_hash(key: Any) -> int:
    if has_stable_hash(key):
        return hash(key)
    if isinstance(key, Instance):
        return hash(key.special("__hash__"))
    if isinstance(key, str):
        key = key.encode(errors="surrogatepass")
    if isinstance(key, bytes):
        return zlib.crc32(key)
    if type(key) in _NESTS:
        return hash(type(key)(map(_repeatable_hash, key)))
    # Equal values must hash alike, and nothing else is known about these.
    return 0


def hash_of(key: Any) -> int:
    """Python's own where a dict or a set is asking, and otherwise the same on every run."""
    real, run = hash(checked_key(key)), current()
    if has_stable_hash(key):
        return real
    run.hash_varies = True
    return real if run.hashing else _repeatable_hash(key)


def hash_by_identity(value: Any) -> int:
    run = current()
    run.hash_varies = True
    return object.__hash__(value) if run.hashing else identity(value)
