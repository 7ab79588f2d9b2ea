"""From what an update's program gave to the entry's next version, which holds only what changed."""

from collections.abc import Mapping

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.frontend.numpy.stored_cells import RowChange
from tensorwire.frontend.update import PART
from tensorwire.store.commits import MOST_TENSOR_BYTES_IN_HEAD
from tensorwire.store.entry import Entry, MappedEntry
from tensorwire.store.layers import Layered
from tensorwire.store.sealed import SLAB_BYTES
from tensorwire.store.tables import check_table


def _as_words(rows: Array) -> Array:
    """So that rows are compared bit for bit, and quickly."""
    raw = np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)
    return raw if raw.shape[1] % 8 else raw.view(np.uint64)


def _changed_rows(old: Array, new: Array) -> Array | None:
    """None if more than half are."""
    shared, step = min(len(old), len(new)), max(1, SLAB_BYTES // old[0:1].nbytes)
    found, count = [np.arange(shared, len(new))], len(new) - shared
    for start in range(0, shared, step):
        if 2 * count > len(new):
            break
        part = slice(start, min(start + step, shared))
        differs = (_as_words(old[part]) != _as_words(new[part])).any(axis=1)
        found.append(start + np.flatnonzero(differs))
        count += len(found[-1])
    return None if 2 * count > len(new) else np.concatenate(found)


def _as_change(tensor: Layered, old: Array, new: Array) -> Layered:
    is_alike = (old.dtype, old.ndim, old.shape[1:]) == (new.dtype, new.ndim, new.shape[1:])
    is_large = min(old.nbytes, new.nbytes) > MOST_TENSOR_BYTES_IN_HEAD
    if is_alike and is_large and old.ndim and (rows := _changed_rows(old, new)) is not None:
        return tensor.patched(rows, new[rows], len(new))
    return Layered.of(new)


def _with_rows(tensor: Layered, rows: Array, values: Array, appended: Array) -> Layered:
    length = tensor.spec.shape[0]
    rows = np.concatenate([rows, np.arange(length, length + len(appended))])
    return tensor.patched(rows, np.concatenate([values, appended]), length + len(appended))


def updated(name: str, before: MappedEntry | None, written: Mapping[str, Array]) -> Entry:
    tensors: dict[str, Layered] = {}
    for result, array in written.items():
        each, is_part, _ = result.partition(PART)
        if before is None or each not in before.tensors:
            tensors[each] = Layered.of(array)
        elif not is_part:
            tensors[each] = _as_change(before.layered[each], before.tensors[each], array)
        elif each not in tensors:
            fields = (written[each + PART + field] for field in RowChange._fields)
            tensors[each] = _with_rows(before.layered[each], *fields)
    entry = before.revised(tensors) if before else Entry.of(name, tensors, {})
    check_table(entry, before)
    return entry
