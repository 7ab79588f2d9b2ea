"""A whole table, as one matrix or as a tensor for each column."""

import collections
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape
from tensorwire.core.text import encode_text, whole_words
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.elements import NumberList
from tensorwire.formats.json.text import Span
from tensorwire.formats.tables.bands import Band, Part, plain_cells
from tensorwire.formats.tables.cells import Notation, is_number
from tensorwire.formats.tables.columns import Chunk, Column, as_json, find_notation
from tensorwire.formats.tables.layout import find_layout
from tensorwire.formats.tables.rows import (
    Row,
    RowReader,
    cell_error,
    column_name,
    not_utf8,
    refusal,
)
from tensorwire.request.limits import MAX_TENSORS, check_count
from tensorwire.request.sources import ArraySource, Source, Unreadable

_SAMPLE_ROWS = 48
_BAND_CHARACTERS = 1 << 17
_CHUNK_BYTES = 200
# A copy of the file, its chunks, and its numbers as JSON in pieces, joined and encoded.
_COPIES = 6
_WORK_PER_BYTE = 1000
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_UNDECODED = "\ufffd"


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _listed(things: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(things[:-1]), *things[-1:]]))


def _parsed(job: Job, bands: Sequence[str]) -> Span:
    """JSON's reader then rounds each number just once, to the dtype that it meets."""
    span: Span = json_text.parse_string(job, f"[{','.join(bands)}]")
    return span


class _Matrix(NumberList):
    """It is read as one flat list, which takes less time than a list for each row."""

    def __init__(self, job: Job, bands: Sequence[str], shape: Shape, pointer: str) -> None:
        super().__init__(job, _parsed(job, bands), None, shape, pointer)
        self._bands = bands

    def as_json(self) -> bytes:
        row, pieces = re.compile(rf"(?:[^,]++,){{{self.shape[1] - 1}}}[^,]++"), []
        for band in self._bands:
            self._job.check()
            pieces.append("],[".join(row.findall(band)).encode())
        return b"[[%b]]" % b"],[".join(pieces)


class _NumberColumn(NumberList):
    """A file cannot mark digits as text, so they are that wherever a stored column is."""

    def __init__(self, job: Job, span: Span, pointer: str, as_text: Callable[[], Source]) -> None:
        super().__init__(job, span, None, None, pointer)
        self._as_text = as_text

    def as_text(self) -> Source:
        return self._as_text()


class Table:
    """`usual_delimiter` is the one that the file's name or media type suggests."""

    def __init__(self, job: Job, content: Array, usual_delimiter: str | None = None) -> None:
        job.expect(_WORK_PER_BYTE * content.size, 0)
        job.reserve(_COPIES * content.size)
        self._job = job
        reader = RowReader(job, content, usual_delimiter)
        self._delimiter = reader.delimiter
        sample = [Row(*each) for each in itertools.islice(reader, _SAMPLE_ROWS)]
        self._layout = layout = find_layout(sample, self._delimiter, reader.is_padded)
        headings = layout.header.cells if layout.header else []
        width = max(row.filled.stop for row in (layout.header, layout.data[0]) if row)
        self._columns = [
            Column(place, "".join(headings[place : place + 1]), []) for place in range(width)
        ]
        self._add_band(reader, layout.data)
        while self._add_band(reader):
            pass
        self._row_numbers = np.concatenate([each.band.rows for each in self._columns[0].chunks])
        self._has_index = self._drop_unused_columns()
        if len(self._columns) == 1 and not self._has_index:
            self._check_lone_column()

    def _fitted(self, row: Row) -> list[str]:
        """Its cells, without the empty ones that lie beyond the last column."""
        width, first = len(self._columns), self._layout.data[0]
        if len(row.cells) < width:
            problem = "; give each row a cell for each column, with NaN for a missing number"
            raise cell_error(row.number, len(row.cells), "", problem)
        if not "".join(row.cells[width:]).strip():
            return row.cells[:width]
        if len(first.cells) > width and not self._layout.header:
            problem = "; write a plain number there, or NaN for a missing one"
            raise cell_error(first.number, width, "", problem)
        raise refusal(
            f"has {len(row.cells)} cells in row {row.number}, but {width} in row {first.number}. "
            f"Give each row as many, and put quotes around a cell that holds "
            f"{quote(self._delimiter)}"
        )

    def _cells_of(
        self, reader: RowReader, rows: Iterable[tuple[int, list[str]]], due: int
    ) -> tuple[Array, Part]:
        """The rows' numbers, and their cells. It stops where a band that lacks `due` rows ends."""
        # One list for all the cells, since a list for each row would keep the collector busy.
        numbers, batch, width = [], list[str](), len(self._columns)
        for number, cells in rows:
            numbers.append(number)
            batch += cells if len(cells) == width else self._fitted(Row(number, cells))
            if reader.held > _BAND_CHARACTERS and len(numbers) >= due:
                break
        return np.array(numbers), batch

    def _next_part(self, reader: RowReader, due: int) -> tuple[Array, Part]:
        """As `_cells_of`, for about a block of text. It has no rows at the end."""
        text = reader.next_text()
        if reader.held > _BAND_CHARACTERS:
            *lines, rest = text.split("\n", max(due, 1))
            text = text.removesuffix(rest) if lines else text
        if plain := plain_cells(text, self._delimiter, len(self._columns)):
            return reader.pass_over(len(text), plain[0]), plain[1]
        return self._cells_of(reader, reader.next_rows(), due)

    def _add_band(self, reader: RowReader, sample: Sequence[Row] = ()) -> bool:
        """It ends once it has enough rows and enough text. Returns whether any were left."""
        numbers, parts, due = [], [], _SAMPLE_ROWS
        rows, part = self._cells_of(reader, sample, due) if sample else self._next_part(reader, due)
        while rows.size:
            numbers.append(rows)
            parts.append(part)
            if (due := due - rows.size) <= 0 and reader.held > _BAND_CHARACTERS:
                break
            rows, part = self._next_part(reader, due)
        if not parts:
            return False
        width, row_numbers = len(self._columns), np.concatenate(numbers)
        self._job.reserve(_CHUNK_BYTES * width + 16 * row_numbers.size)
        band = Band(self._job, row_numbers, parts, width)
        for column in self._columns:
            column.chunks.append(Chunk(band, column.place))
        reader.release()
        return True

    def _drop_unused_columns(self) -> bool:
        """Returns whether one of them was the index that pandas adds."""
        used = [column for column in self._columns if column.heading or not column.is_empty]
        if not self._layout.header:
            # With no heading to show it, an empty column between others is missing values.
            self._columns = self._columns[used[0].place if used else 0 :]
            return False
        has_index = len(used) > 1 and not used[0].heading and used[0].numbers_the_rows(self._job)
        self._columns = used[has_index:]
        return has_index

    def _check_lone_column(self) -> None:
        """No other cell tells a missing value from an empty row."""
        above = self._layout.header or (self._layout.titles or [Row(0, [])])[-1]
        numbers = np.concatenate([[above.number], self._row_numbers])
        if (gaps := np.flatnonzero(np.diff(numbers) > 1)).size:
            raise refusal(
                f"has nothing in row {numbers[gaps[0]] + 1} of its only column. Remove the row, "
                "or write NaN in it"
            )

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self._columns if column.heading]

    @property
    def summary(self) -> str:
        """Such as "3 rows, 2 columns; a header and one empty row skipped"."""
        titles, header = len(self._layout.titles), self._layout.header is not None
        rows = len(self._row_numbers)
        empty = int(self._row_numbers[-1]) - rows - titles - header
        skipped = [
            titles and ("a title" if titles == 1 else f"{titles} rows of titles"),
            header and "a header",
            self._has_index and "an index column",
            empty and ("one empty row" if empty == 1 else f"{empty:,} empty rows"),
        ]
        size = f"{_counted(rows, 'row')}, {_counted(len(self._columns), 'column')}"
        named = _listed([each for each in skipped if isinstance(each, str)])
        return f"{size}; {named} skipped" if named else size

    def _unnamed(self, column: Column) -> TensorwireError:
        if column is self._columns[0]:
            return refusal(
                f"has no heading for column {column_name(column.place)}, which may only label the "
                "rows. Remove it (in pandas, save with index=False), or give it a heading"
            )
        return refusal(
            f"has {_counted(len(self.headings), 'heading')}, but {len(self._columns)} columns "
            f"between {quote(self._delimiter)} signs. Give each column one heading"
        )

    def _check_skipped_header(self, header: Row) -> None:
        first, last = self._columns[0], self._columns[-1]
        for column in (first, last):
            if not column.heading:
                raise self._unnamed(column)
        if first is last and any(map(is_number, first.heading.split())) and not self._has_index:
            problem = ", which may be a heading or a value; take the number or the words out of it"
            raise cell_error(header.number, first.place, first.heading, problem)

    def _check_last_row(self) -> None:
        """A spreadsheet's row of totals would count everything twice."""
        chunks = (column.chunks[-1] for column in self._columns)
        first = next((chunk for chunk in chunks if chunk.cells[-1]), None)
        if first and len(self._columns) > 1 and _TOTAL.fullmatch(first.cells[-1]):
            problem = ", so its last row may be totals or data. Remove the row, or move it up"
            raise first.error_at(-1, problem)

    def _as_json(self, columns: Sequence[Column], notation: Notation | None) -> list[str]:
        bands = zip(*(column.each_chunk(self._job) for column in columns), strict=True)
        return [as_json(chunks, notation) for chunks in bands]

    def matrix(self, pointer: str) -> Source:
        """Or a vector, if it has one column."""
        notation = find_notation(self._job, self._columns, self._delimiter)
        bands = self._as_json(self._columns, notation)
        if self._layout.header:
            self._check_skipped_header(self._layout.header)
        if len(self._columns) == 1:
            return NumberList(self._job, _parsed(self._job, bands), None, None, pointer)
        return _Matrix(self._job, bands, (len(self._row_numbers), len(self._columns)), pointer)

    def _text(self, column: Column, pointer: str) -> Source:
        pieces, longest, reserved = [], 8, 0
        for chunk in column.each_chunk(self._job):
            if _UNDECODED in chunk.joined:
                raise not_utf8()
            cells = chunk.cells
            longest = max(longest, *map(len, map(str.encode, cells)))
            # The pieces, and the whole.
            needed = 2 * whole_words(longest) * len(self._row_numbers)
            self._job.reserve(max(0, needed - reserved))
            reserved = max(reserved, needed)
            pieces.append(encode_text(cells))
        return ArraySource(np.concatenate(pieces), pointer)

    def _numbers(self, column: Column, notation: Notation | None, pointer: str) -> Source:
        as_text = functools.partial(self._text, column, pointer)
        span = _parsed(self._job, self._as_json([column], notation))
        source = _NumberColumn(self._job, span, pointer, as_text)
        are_whole = (chunk.joined.replace("\0", "").isdigit() for chunk in column.chunks)
        # Such ids are past 64 bits, and float64 would round them.
        return as_text() if source.dtype == FLOAT64 and all(are_whole) else source

    def columns(self, pointer_of: Callable[[str], str]) -> dict[str, Source] | None:
        """By heading; None if it has no header. A column that cannot be read is `Unreadable`."""
        if not self._layout.header:
            return None
        if self._layout.doubt:
            raise self._layout.doubt
        if len(self._layout.header.cells) <= self._columns[-1].place:
            raise self._unnamed(self._columns[-1])
        self._check_last_row()
        check_count(len(self._columns), MAX_TENSORS, "tensors", "")
        texts = {
            column.place
            for column in self._columns
            if column.is_empty or any(chunk.has_text for chunk in column.each_chunk(self._job))
        }
        numeric = [column for column in self._columns if column.place not in texts]
        notation = find_notation(self._job, numeric, self._delimiter)
        counts = collections.Counter(column.heading for column in self._columns)

        def read(column: Column, pointer: str) -> Source:
            if not column.heading:
                raise self._unnamed(column)
            if counts[column.heading] > 1:
                raise refusal(f"has the heading {quote(column.heading)} twice; rename one")
            if _UNDECODED in column.heading:
                raise not_utf8()
            if column.place in texts:
                return self._text(column, pointer)
            return self._numbers(column, notation, pointer)

        sources: dict[str, Source] = {}
        for column in self._columns:
            name = column.heading or f"column {column_name(column.place)}"
            try:
                sources[name] = read(column, pointer_of(name))
            except TensorwireError as error:
                if error.code != "INVALID_TENSOR":
                    raise
                sources[name] = Unreadable(error, pointer_of(name))
        return sources
