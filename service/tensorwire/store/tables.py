"""Tables: entries whose columns share their first length, and whose rows have distinct keys."""

from typing import Any

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES
from tensorwire.errors import TensorwireError, pointer_to, quote, suggest
from tensorwire.request.fields import invalid_request
from tensorwire.store.entry import Entry
from tensorwire.store.layers import Layered

# On the binary route, the tensor of this name has the keys to delete.
DELETE = "delete"


def shown_key(key: Any) -> str:
    return quote(key.decode() if isinstance(key, bytes) else int(key))


def first_repeat(keys: Array) -> Any:
    """None if they are distinct."""
    if len(keys) < 2:
        return None
    ordered = np.sort(keys)
    repeats = ordered[1:][ordered[1:] == ordered[:-1]]
    return repeats[0] if len(repeats) else None


def rows_of(keys: Layered, wanted: Array) -> Array:
    """The row of each key, or -1. Each segment is sorted once, and then searched by halves."""
    rows = np.full(len(wanted), -1)
    for segment in keys.segments if len(wanted) else ():
        if not len(values := segment.values):
            continue
        # Text that this cuts short is found out below.
        places = values.searchsorted(wanted.astype(values.dtype), sorter=segment.order)
        places = segment.order.take(places, mode="clip")
        if not len(hits := (values[places] == wanted).nonzero()[0]):
            continue
        found = places[hits] if segment.rows is None else segment.rows[places[hits]]
        # That row may have been cut off, or a later segment may have given it another key.
        is_current = (found < keys.spec.size) & (keys.take(found) == wanted[hits])
        rows[hits[is_current]] = found[is_current]
    return rows


def check_table(entry: Entry, before: Entry | None = None) -> None:
    """`before` is the same table's last version, whose keys are known to be distinct."""
    if (key := entry.key) is None or (columns := entry.columns) is None:
        return
    for name in columns:
        if name not in entry.layered:
            field = "key" if name == key else "columns"
            raise invalid_request(
                f"{field} names {quote(name)}, but the entry has no such tensor."
                f"{suggest(name, entry.layered)} A PUT keeps {field} unless it gives another, "
                "or null.",
                pointer_to(field),
            )
    if DELETE in columns:
        raise invalid_request(f"No column may be called {quote(DELETE)}; rename it.", "/columns")
    dtype, shape = entry.layered[key].spec
    if dtype.kind not in "iuS" or len(shape) != 1:
        detail = (
            f"The key {quote(key)} must be a vector of integers or strings, but is "
            f"{DTYPE_NAMES[dtype]} {list(shape)}."
        )
        raise TensorwireError("DTYPE_MISMATCH" if len(shape) == 1 else "SHAPE_MISMATCH", detail)
    for name in columns:
        if (tensor := entry.layered[name]).length != shape[0]:
            detail = (
                f"The column {quote(name)} would have shape {list(tensor.spec.shape)}, but the "
                f"key {quote(key)} has {shape[0]} rows. A table's columns share their first "
                "length; leave a tensor that is no column out of `columns`."
            )
            raise TensorwireError("SHAPE_MISMATCH", detail)
    repeat = _repeat_in(entry.layered[key], before.layered[key] if before else None)
    if repeat is not None:
        raise invalid_request(f"The key {shown_key(repeat)} would come twice in {quote(key)}.")


def _repeat_in(keys: Layered, before: Layered | None) -> Any:
    changed = keys.snapshot.rows_changed_since(before.snapshot) if before else None
    if before is None or changed is None:
        whole = keys.unpatched()
        return first_repeat(keys.take(np.arange(keys.length or 0)) if whole is None else whole)
    new_keys = keys.take(changed)
    old_rows = rows_of(before, new_keys)
    stayed = (old_rows >= 0) & (old_rows < keys.spec.size) & ~np.isin(old_rows, changed)
    return new_keys[stayed][0] if stayed.any() else first_repeat(new_keys)
