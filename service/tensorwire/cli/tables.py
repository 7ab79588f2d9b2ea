"""CSV and TSV as spreadsheets save them. Where a file could mean two things, it is refused."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import orjson

from tensorwire.cli.cells import COMMA, POINT, Notation, is_label, is_number
from tensorwire.cli.failure import CallError
from tensorwire.errors import quote

# Excel reads the delimiter from such a first line.
_DECLARED_DELIMITER = re.compile(r'"?sep=(.)"?[\r\n]+', re.IGNORECASE)
_SAMPLE_CHARACTERS = 1 << 16


class _Row(NamedTuple):
    # From 1, as a spreadsheet counts.
    number: int
    cells: list[str]


class _TableError(Exception):
    """The end of a sentence that begins with the file's name."""


def _column_name(index: int) -> str:
    before, letter = divmod(index, 26)
    return (_column_name(before - 1) if before else "") + chr(ord("A") + letter)


def _cell_error(row: _Row, index: int, problem: str) -> _TableError:
    shown = quote(row.cells[index]) if row.cells[index] else "nothing"
    return _TableError(f"has {shown} in cell {_column_name(index)}{row.number}{problem}.")


def _delimiter(text: str, default: str) -> str:
    """Titles may hold any punctuation, so the lines with no words decide."""
    lines = text[:_SAMPLE_CHARACTERS].splitlines()
    data = [line for line in lines if not any(map(is_label, re.split("[\t;,]", line)))] or lines
    for delimiter in ";\t":
        # A tab beside a comma is only padding.
        if any(delimiter in re.sub(r",\t|\t,", ",", line) for line in data):
            return delimiter
    return default


def _rows(text: str, delimiter: str) -> list[_Row]:
    """Without those that are empty."""
    file = io.StringIO(text, newline="")
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [_Row(n, [cell.strip() for cell in cells]) for n, cells in enumerate(reader, 1)]
    except csv.Error as error:
        raise _TableError(
            f"cannot be read as a table at line {reader.line_num}: {error}."
        ) from None
    return [row for row in rows if any(row.cells)]


def _is_heading(row: _Row) -> bool:
    return any(map(is_label, row.cells)) and not any(map(is_number, row.cells))


def _used_columns(rows: Sequence[_Row]) -> range:
    used = {index for row in rows for index, cell in enumerate(row.cells) if cell}
    return range(min(used), max(used) + 1)


def _check_header(header: _Row, rows: Sequence[_Row], columns: range, delimiter: str) -> None:
    """A lone cell at the left is a title, or the header of a lone column."""
    named = _used_columns([header])
    if len(named) == 1 and named.start <= columns.start:
        pairs = (delimiter.join(row.cells) for row in rows)
        if delimiter == "," and len(columns) == 2 and all(map(COMMA.to_json, pairs)):
            raise _TableError(
                f"has one heading above {quote(','.join(rows[0].cells))}, which may be one number "
                "or two. Give each column a heading, or write the numbers with decimal points."
            )
    elif named.start > columns.start:
        raise _TableError(
            f"has no heading for column {_column_name(columns.start)}, which may only number the "
            "rows. Remove it (in pandas, save with index=False), or give it a heading."
        )
    elif named != columns:
        raise _TableError(
            f"has {len(named)} headings in row {header.number}, but {len(columns)} columns of "
            f"numbers between {quote(delimiter)} signs. Give each column one heading."
        )


def _check_first_row(rows: Sequence[_Row]) -> None:
    """pandas calls columns that have no names 0, 1, 2 and so on."""
    first, *others = rows[:2]
    counts = first.cells == list(map(str, range(len(first.cells)))) and len(first.cells) > 1
    if counts and others and not any(cell.lstrip("-").isdigit() for cell in others[0].cells):
        raise _TableError(
            f"has 0, 1, ... in row {first.number}, which may only number the columns. Remove it "
            "(in pandas, save with header=False), or write its first cell as 0.0."
        )


def _check_lone_column(headings: Sequence[_Row], rows: Sequence[_Row], column: int) -> None:
    """No other cell tells a missing value from an empty row, or a mistyped one from a heading."""
    above = headings[-1] if headings else _Row(0, [])
    if any(map(is_number, "".join(above.cells[column : column + 1]).split())):
        problem = ", which may be a heading or a value; take the number or the words out of it"
        raise _cell_error(above, column, problem)
    for before, row in itertools.pairwise([above, *rows]):
        if row.number > before.number + 1:
            raise _TableError(
                f"has nothing in row {before.number + 1} of its only column. Remove the row, or "
                "write NaN in it."
            )


def _cells(rows: Sequence[_Row], columns: range) -> Iterator[tuple[_Row, int, str]]:
    return ((row, index, row.cells[index]) for row in rows for index in columns)


def _notation(rows: Sequence[_Row], columns: range, delimiter: str) -> Notation:
    """The first number that can be read in only one way decides for the whole file."""
    doubtful = None
    for row, index, cell in _cells(rows, columns):
        if (by_point := POINT.to_json(cell)) == (by_comma := COMMA.to_json(cell)):
            continue
        # Between commas, a point is a decimal point.
        if not (by_point and by_comma) or (delimiter == "," and "." in cell):
            return POINT if by_point else COMMA
        doubtful = doubtful or _cell_error(
            row,
            index,
            f", which may be {by_point} or {by_comma}. If the mark is a decimal one, write "
            f"{cell}0 there; otherwise save the file without thousands separators",
        )
    if doubtful:
        raise doubtful
    return POINT


def _json_row(row: _Row, columns: range, notation: Notation) -> str:
    numbers = [notation.to_json(row.cells[index]) for index in columns]
    if all(numbers):
        return ",".join(filter(None, numbers))
    index = columns[numbers.index(None)]
    if is_number(row.cells[index]):
        problem = f", but other cells have {quote(notation.decimal_mark)} as their decimal mark"
    elif is_label(row.cells[index]):
        problem = ", which is not a number; only rows above the first number may hold words"
    else:
        problem = "; write a plain number there, or NaN for a missing one"
    raise _cell_error(row, index, problem)


def _to_json(text: str, default_delimiter: str) -> str:
    if "\0" in text:
        raise _TableError("is not UTF-8 text; save it as CSV UTF-8.")
    if declared := _DECLARED_DELIMITER.match(text):
        delimiter, text = declared[1], text[declared.end() :]
    else:
        delimiter = _delimiter(text, default_delimiter)
    all_rows = _rows(text, delimiter)
    headings = list(itertools.takewhile(_is_heading, all_rows))
    if not (rows := all_rows[len(headings) :]):
        raise _TableError("has no row of numbers with commas, semicolons or tabs between them.")
    columns = _used_columns(rows)
    for row in rows:
        row.cells.extend([""] * (columns.stop - len(row.cells)))
    notation = _notation(rows, columns, delimiter)
    written = [_json_row(row, columns, notation) for row in rows]
    if headings:
        _check_header(headings[-1], rows, columns, delimiter)
    else:
        _check_first_row(rows)
    if len(columns) == 1:
        _check_lone_column(headings, rows, columns.start)
        return f"[{','.join(written)}]"
    return f"[[{'],['.join(written)}]]"


def read_table(content: bytes, origin: str) -> orjson.Fragment:
    """A matrix, or a vector for one column, as JSON: the server rounds each number just once."""
    # Headings are skipped, so their encoding does not matter.
    text = content.decode("utf-8-sig", errors="replace")
    try:
        return orjson.Fragment(_to_json(text, "\t" if origin.lower().endswith(".tsv") else ","))
    except _TableError as error:
        raise CallError(f"{origin} {error}") from None
