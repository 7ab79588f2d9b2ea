"""Upserts and deletes of a table's rows, by their keys."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, INT64, DType, is_text, text_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError, pointer_to, quote, suggest
from tensorwire.request.fields import Fields, invalid_request
from tensorwire.request.sources import Source
from tensorwire.request.validation import validate_envelope
from tensorwire.store.entry import Entry
from tensorwire.store.fields import RowsFields
from tensorwire.store.layers import Layered
from tensorwire.store.tables import first_repeat, rows_of, shown_key

# The values, a patch of them, and that patch merged with the one before it.
_COPIES_OF_A_ROW = 4
# In the units of `Kernel.work`, for each segment of the entry, each byte that is copied or sorted,
# each row that is named, and each character of the program, which is parsed to describe it.
_SEGMENT_WORK, _BYTE_WORK, _ROW_WORK, _CHARACTER_WORK = 1e5, 20, 1e5, 2e3
_NO_ROWS: Array = np.empty(0, INT64)


class RowsRequest(NamedTuple):
    upsert: Mapping[str, Source]
    delete: Source | None


class ChangedRows(NamedTuple):
    # The version that was given, if nothing changed.
    entry: Entry
    inserted: int
    updated: int
    deleted: int


def rows_request(fields: Fields) -> RowsRequest:
    given = validate_envelope(RowsFields, fields)
    if not given.upsert and given.delete is None:
        raise invalid_request("Give `upsert`, `delete` or both.")
    return RowsRequest(given.upsert or {}, given.delete)


def _values_of(job: Job, source: Source, name: str, column: Layered) -> Array:
    if source.fault:
        raise source.fault
    dtype, (_, *row_shape) = column.spec
    if source.shape[:1] == (0,) and not source.typed:
        return np.empty((0, *row_shape), dtype)
    if not source.shape or list(source.shape[1:]) != row_shape:
        wanted = ", ".join(map(str, ["rows", *row_shape]))
        detail = (
            f"{source.label} has shape {list(source.shape)}, but the column {quote(name)} needs "
            f"[{wanted}]. One row is a list of one."
        )
        raise TensorwireError("SHAPE_MISMATCH", detail, source.pointer)
    source, dtype = _in_dtype_of_column(source, name, dtype)
    job.reserve(_COPIES_OF_A_ROW * TensorSpec(dtype, source.shape).nbytes)
    return source.load(job, dtype)


def _in_dtype_of_column(source: Source, name: str, dtype: DType) -> tuple[Source, DType]:
    if is_text(dtype):
        source = source.as_text()
        return source, source.spec.dtype
    if source.typed and source.dtype != dtype:
        assert source.dtype
        names = {"expected": DTYPE_NAMES[dtype], "got": DTYPE_NAMES[source.dtype]}
        detail = (
            f"{source.label} is {names['got']}, but the column {quote(name)} is "
            f"{names['expected']}. Convert it, or send it with no dtype."
        )
        raise TensorwireError("DTYPE_MISMATCH", detail, source.pointer, names)
    return source, dtype


def _upserted(job: Job, table: Entry, sources: Mapping[str, Source]) -> dict[str, Array]:
    assert table.key
    columns = table.columns or []
    for name in sources:
        if name not in columns:
            detail = f"The table has no column {quote(name)}.{suggest(name, columns)}"
            raise invalid_request(detail, pointer_to("upsert", name))
    if sources and table.key not in sources:
        raise invalid_request(f"upsert needs the key, {quote(table.key)}.", "/upsert")
    values = {n: _values_of(job, each, n, table.layered[n]) for n, each in sources.items()}
    for name, each in values.items():
        if len(each) != (count := len(values[table.key])):
            detail = f"{sources[name].label} has {len(each)} rows, but there are {count} keys."
            raise TensorwireError("SHAPE_MISMATCH", detail, sources[name].pointer)
    return values


class _Placement(NamedTuple):
    """Where rows go. New ones fill the gaps that deletes leave, and the last rows fill the rest."""

    length: int
    upserted: Array
    moved_from: Array
    moved_to: Array


def _place(length: int, found: Array, deleted: Array) -> _Placement:
    is_new = found < 0
    count = np.count_nonzero(is_new)
    new_length = length + int(count) - len(deleted)
    if not len(deleted):
        upserted = found.copy()
        upserted[is_new] = np.arange(length, new_length)
        return _Placement(new_length, upserted, _NO_ROWS, _NO_ROWS)
    gaps = np.concatenate([np.sort(deleted[deleted < new_length]), np.arange(length, new_length)])
    is_moved_out = np.ones(max(0, length - new_length), bool)
    is_moved_out[deleted[deleted >= new_length] - new_length] = False
    moved_from = new_length + is_moved_out.nonzero()[0]
    moved_to, upserted = gaps[count:], found.copy()
    upserted[is_new] = gaps[:count]
    is_moved = found >= new_length
    upserted[is_moved] = moved_to[np.searchsorted(moved_from, found[is_moved])]
    return _Placement(new_length, upserted, moved_from, moved_to)


def _wide_enough(job: Job, column: Layered, text: Array) -> Layered:
    """Longer text than a column has had makes it be written again, with room to spare."""
    if (longest := int(np.strings.str_len(text).max(initial=0))) <= column.spec.dtype.itemsize:
        return column
    dtype = text_dtype(8 * math.ceil(longest / 8))
    job.expect(_BYTE_WORK * column.spec.size * dtype.itemsize, 0)
    job.reserve(2 * (column.spec.size + text.size) * dtype.itemsize)
    return Layered.of(column.take(np.arange(column.length or 0)).astype(dtype))


def _changed(job: Job, column: Layered, values: Array | None, at: _Placement) -> Layered:
    if values is not None and is_text(values.dtype):
        column = _wide_enough(job, column, values)
        values = values.astype(column.spec.dtype)
    job.reserve(_COPIES_OF_A_ROW * len(at.moved_from) * column.row_bytes)
    rows, moved = at.moved_to, column.take(at.moved_from)
    if values is not None and not len(rows):
        rows, moved = at.upserted, values
    elif values is not None:
        stays = ~np.isin(at.moved_to, at.upserted)
        rows = np.concatenate([at.moved_to[stays], at.upserted])
        moved = np.concatenate([moved[stays], values])
    return (
        column.patched(rows, moved, at.length)
        if len(rows) or at.length != column.length
        else column
    )


def _work_of(table: Entry, keys: Layered, request: RowsRequest) -> float:
    """A row that moves may be read from the disk, and keys that are new to a process are sorted."""
    sources = [each for each in (*request.upsert.values(), request.delete) if each]
    rows = max(math.prod(each.shape[:1]) for each in sources) * 2
    tensors = table.layered.values()
    nbytes = rows * sum(each.row_bytes for each in tensors if each.length == keys.length)
    # Text may be far wider than its column, and than the compressed file that it came in.
    nbytes += sum(each.spec.nbytes for each in sources)
    nbytes += sum(p.values.nbytes for each in tensors for p in each.patches if not p.layer)
    nbytes += sum(each.values.nbytes for each in keys.segments if not each.is_ordered)
    segments = sum(len(each.segments) for each in tensors)
    parsing = _CHARACTER_WORK * len(table.program or "")
    return _SEGMENT_WORK * segments + _BYTE_WORK * nbytes + _ROW_WORK * rows + parsing


def change_rows(job: Job, table: Entry, request: RowsRequest) -> ChangedRows:
    if (key := table.key) is None or (columns := table.columns) is None:
        raise invalid_request(f"The entry {quote(table.name)} is no table; put it with a `key`.")
    job.expect(_work_of(table, keys := table.layered[key], request), 0)
    values = _upserted(job, table, request.upsert)
    no_keys = keys.take(_NO_ROWS)
    upserted = values.get(key, no_keys)
    unwanted = _values_of(job, request.delete, key, keys) if request.delete else no_keys
    if (repeat := first_repeat(np.concatenate([upserted, unwanted]))) is not None:
        raise invalid_request(f"The key {shown_key(repeat)} comes twice in this request.")
    found, deleted = rows_of(keys, upserted), rows_of(keys, unwanted)
    deleted, new = deleted[deleted >= 0], upserted[found < 0]
    if len(new) and (missing := [name for name in columns if name not in values]):
        detail = f"The key {shown_key(new[0])} is new, so its row needs {quote(missing[0])} too."
        raise invalid_request(detail, "/upsert")
    if not (len(found) or len(deleted)):
        return ChangedRows(table, 0, 0, 0)
    if not len(new):
        # Rows that exist have their keys already.
        values.pop(key, None)
    at = _place(keys.length or 0, found, deleted)
    changed = {name: _changed(job, table.layered[name], values.get(name), at) for name in columns}
    return ChangedRows(table.revised(changed), len(new), len(found) - len(new), len(deleted))
