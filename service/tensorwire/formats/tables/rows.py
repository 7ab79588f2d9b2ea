"""A table's text as rows of cells, and the errors that name a cell."""

import collections
import csv
import io
import itertools
import operator
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.tables.cells import is_label, is_number

COMMENT = "# "
# Excel reads the delimiter from such a first line.
_DECLARED_DELIMITER = re.compile(r'"?sep=([^"\r\n\0])"?[\r\n]+', re.IGNORECASE)
_DELIMITERS = ";\t|,"
_SAMPLE_CHARACTERS = 1 << 16
_SAMPLE_LINES = 64
_BLOCK_CHARACTERS = 1 << 14
_LONGEST_ROW = 4 << 20
# What a character may take while its cell is a Python object.
_OBJECT_BYTES = 48


class Row(NamedTuple):
    # From 1, as a spreadsheet counts.
    number: int
    cells: list[str]

    @property
    def filled(self) -> range:
        """From the first cell that is not empty to the last."""
        places = [index for index, cell in enumerate(self.cells) if cell] or [0]
        return range(places[0], places[-1] + 1)


def refusal(problem: str, **context: object) -> TensorwireError:
    return TensorwireError("INVALID_TENSOR", f"The table {problem}.", None, context)


def not_utf8() -> TensorwireError:
    return refusal("is not UTF-8 text; save it as CSV UTF-8")


def column_name(index: int) -> str:
    before, letter = divmod(index, 26)
    return (column_name(before - 1) if before else "") + chr(ord("A") + letter)


def cell_error(row: int, column: int, cell: str, problem: str) -> TensorwireError:
    shown, place = quote(cell) if cell else "nothing", f"{column_name(column)}{row}"
    return refusal(f"has {shown} in cell {place}{problem}", cell=place)


def _rows_that_agree(lines: list[str], delimiter: str) -> int:
    """The most lines that it cuts into the same number of cells."""
    widths = collections.Counter(map(len, csv.reader(lines, delimiter=delimiter)))
    return max((count for width, count in widths.items() if width > 1), default=0)


def _has_only_numbers(line: str) -> bool:
    words = line.split()
    return len(words) > 1 and all(
        is_number(word) and "," not in word[0] + word[-1] for word in words
    )


def _has_spaced_columns(lines: list[str]) -> bool:
    """Whether all have as many words, with a column of numbers under a heading."""
    rows = list(csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True))[1:]
    has_one_width = len(set(map(len, rows))) == 1 and len(rows[0]) > 1
    return has_one_width and any(all(map(is_number, each)) for each in zip(*rows, strict=True))


def _delimiter(sample: str, usual: str | None) -> str:
    # A tab beside a comma is only padding.
    lines = [line for line in re.sub(r",\t|\t,", ",", sample).splitlines() if line.strip()]
    if len(sample) == _SAMPLE_CHARACTERS and len(lines) > 1:
        lines.pop()
    lines = [line[:2048] for line in lines[:_SAMPLE_LINES] if not line.startswith(COMMENT)]
    # Titles and text may hold any punctuation, so the lines with no words decide, if there are any.
    plain = [line for line in lines if not any(map(is_label, re.split(r"[\s;|,]+", line)))]
    for delimiter in _DELIMITERS[:-1]:
        if any(delimiter in line for line in plain):
            return delimiter
    if any(map(_has_only_numbers, plain)):
        return " "
    best = max(_DELIMITERS, key=lambda delimiter: _rows_that_agree(lines, delimiter))
    if not plain and _rows_that_agree(lines, best):
        return best
    if usual or _rows_that_agree(plain or lines, ","):
        return usual or ","
    return " " if _has_spaced_columns(lines) else ","


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


class RowReader:
    """Gives the rows that are not empty. `usual` is the delimiter that the file's name suggests."""

    def __init__(self, job: Job, content: Array, usual: str | None) -> None:
        self._job = job
        # Headings may be skipped, and then their encoding does not matter.
        self._file = io.TextIOWrapper(io.BytesIO(content.data), "utf-8-sig", "replace", newline="")
        sample = self._file.read(_SAMPLE_CHARACTERS)
        if "\0" in sample:
            raise not_utf8()
        declared = _DECLARED_DELIMITER.match(sample)
        self.delimiter = declared[1] if declared else _delimiter(sample, usual)
        self.is_padded = bool(re.search(rf"[0-9]{re.escape(self.delimiter)}[ \t]+[0-9]", sample))
        self._file.seek(0)
        self._file.read(declared.end() if declared else 0)
        lines = itertools.chain.from_iterable(self._blocks())
        self._reader = csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        # The lines that `csv` was given last, those of them that are left, and the text after them.
        self._block: list[str] = []
        self._unread = iter(self._block)
        self._uncut = ""
        # The last row's number, and how many lines `csv` has not seen.
        self._number = self._passed = 0
        # In characters: those whose cells may be held as objects, and those since a row ended.
        self.held = self._reserved = self._unfinished = 0

    @property
    def _position(self) -> int:
        return len(self._block) - operator.length_hint(self._unread)

    def _read_block(self) -> str:
        if not (text := self._file.read(_BLOCK_CHARACTERS)):
            return text
        text += self._file.readline(_LONGEST_ROW + 1)
        self._job.check()
        self.held += len(text)
        if self.held > self._reserved:
            self._job.reserve(_OBJECT_BYTES * (self.held - self._reserved))
            self._reserved = self.held
        last_line = _lines(text)[-1] if len(text) > _LONGEST_ROW else ""
        if max(self._unfinished, len(last_line)) > _LONGEST_ROW:
            detail = f"A table's row may have {_LONGEST_ROW:,} characters; send a .npy file."
            raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": _LONGEST_ROW})
        if "\0" in text:
            raise not_utf8()
        self._unfinished += len(text)
        return text

    def next_text(self) -> str:
        """Whole lines that follow the last row, or nothing at the end. They stay unread."""
        self._uncut = "".join(self._unread) + self._uncut or self._read_block()
        return self._uncut

    def pass_over(self, characters: int, lines: int) -> Array:
        """Take the start of `next_text` as read, a row to a line. Returns the rows' numbers."""
        self._uncut, self._unfinished = self._uncut[characters:], 0
        self._number += lines
        self._passed += lines
        return np.arange(self._number - lines, self._number) + 1

    def _cut_lines(self) -> int:
        """Make the next text ready for `csv`. Returns how many lines it has."""
        self._block, self._uncut = _lines(self.next_text()), ""
        self._unread = iter(self._block)
        return len(self._block)

    def _blocks(self) -> Iterator[Iterator[str]]:
        while operator.length_hint(self._unread) or self._cut_lines():
            yield self._unread

    def next_rows(self) -> Iterator[tuple[int, list[str]]]:
        """As many as `next_text` has lines."""
        return itertools.islice(self, self._cut_lines())

    def _is_skipped(self, cells: list[str]) -> bool:
        line = self._block[self._position - 1]
        # In a lone column, pandas writes a missing value as "".
        if "".join(cells).strip() or (len(cells) == 1 and '"' in line):
            return False
        self.held -= len(line)
        return True

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """The fields of each `Row`, which would take longer to make than to read."""
        try:
            for cells in self._reader:
                self._number += 1
                self._unfinished = 0
                if (cells and cells[0].strip()) or not self._is_skipped(cells):
                    yield self._number, cells
        except csv.Error as error:
            line = self._reader.line_num + self._passed
            raise refusal(f"cannot be read at line {line}: {error}") from None

    def release(self) -> None:
        """The cells that it has given are no longer held."""
        self.held = sum(map(len, self._block[self._position :])) + len(self._uncut)
