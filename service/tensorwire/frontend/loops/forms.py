"""Looks over the items of many lists and containers at once, at the speed of C where it can."""

import functools
import itertools
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tensorwire.core.dtypes import DTYPES
from tensorwire.frontend.loops.types import Flavor, NumberType, TupleType
from tensorwire.frontend.loops.values import PYTHON_TYPES
from tensorwire.frontend.numpy.scalars import LOOSE_TYPES
from tensorwire.frontend.python.run import current
from tensorwire.frontend.python.values.iteration import polled

LONGEST_TUPLE = 16
MOST_ITEM_TYPES = 4
# The real type of a number, or those of a tuple's numbers.
Form = type | tuple[type, ...]

_REAL_DTYPES = [dtype for dtype in DTYPES if dtype.kind != "c"]
NUMBER_TYPES: dict[type, NumberType] = {
    **PYTHON_TYPES,
    **{dtype.type: NumberType(dtype, Flavor.NUMPY) for dtype in _REAL_DTYPES},
    **{
        kind: NumberType(np.dtype(kind.__base__), Flavor.LOOSE)
        for kind in LOOSE_TYPES
        if not issubclass(kind, complex)
    },
}


def joined(parts: Iterable[Iterable[Any]]) -> list[Any]:
    return [*itertools.chain.from_iterable(parts)]


def columns_of(objects: list[Any]) -> list[list[Any]]:
    """All the items of some lists, sets or deques, or else the keys and the values of dicts."""
    if isinstance(first := objects[0], dict):
        return [joined(objects), joined(map(dict.values, objects))]
    return [first if type(first) is list and len(objects) == 1 else joined(objects)]


def column_of(tuples: list[Any], at: int) -> list[Any]:
    current().poll_if_due()
    return [*map(operator.itemgetter(at), tuples)]


def not_in(known: Mapping[int, Any], objects: list[Any]) -> dict[int, Any]:
    """By their ids, those whose ids are no keys."""
    by_id = dict(zip(map(id, objects), objects, strict=True))
    for identity in by_id.keys() & known.keys():
        del by_id[identity]
    return by_id


def form_of(item: Any) -> Form:
    return tuple(map(type, item)) if type(item) is tuple else type(item)


def forms_in(items: list[Any]) -> frozenset[Form] | None:
    """None unless all the items are numbers, or all are short tuples of numbers."""
    if (kinds := frozenset(map(type, items))) <= NUMBER_TYPES.keys():
        return kinds
    if kinds != {tuple} or max(lengths := {*map(len, items)}) > LONGEST_TUPLE:
        return None
    columns = (column_of(items, at) for at in range(min(lengths)))
    are_alike = len(lengths) == 1 and all(len({*map(type, each)}) == 1 for each in columns)
    forms: set[tuple[type, ...]] = set()
    for row in items[:1] if are_alike else polled(items):
        forms.add(tuple(map(type, row)))
        if len(forms) > MOST_ITEM_TYPES:
            return None
    return frozenset(forms) if all(NUMBER_TYPES.keys() >= {*form} for form in forms) else None


@functools.lru_cache(256)
def type_of_form(form: Form) -> NumberType | TupleType:
    if isinstance(form, tuple):
        return TupleType(tuple((NUMBER_TYPES[kind],) for kind in form))
    return NUMBER_TYPES[form]
