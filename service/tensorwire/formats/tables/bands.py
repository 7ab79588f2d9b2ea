"""Some rows of a table, held as long strings that can be checked at once.

A cell is plain if it is a number as JSON writes it. Rows with no other cells are kept as they lie,
and are cut into columns only on demand.
"""

import csv
import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.formats.json.text import IN_NUMBERS, are_numbers

# It comes before each cell of a column. No table may hold it.
MARK = "\0"
_PADDING = re.compile(r"\0\s|\s\0|\s\Z")

# Plain cells with commas between them, or a list of any cells. Both go row after row.
Part: TypeAlias = str | list[str]


def plain_cells(text: str, delimiter: str, width: int) -> tuple[int, str] | None:
    """How many lines it has, and their cells, if `csv` would find `width` plain ones in each."""
    if len(text) > csv.field_size_limit():
        return None
    if " " in text:
        text = text.replace(delimiter + " ", delimiter)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    text = text.removesuffix("\n")
    between = text.encode().translate(None, IN_NUMBERS) + b"\n"
    of_one_line = delimiter.encode() * (width - 1) + b"\n"
    lines = len(between) // len(of_one_line)
    if between != of_one_line * lines:
        return None
    listed = text.replace(delimiter, ",").replace("\n", ",")
    return (lines, listed) if are_numbers(listed, lines * width) else None


def _listed(parts: Sequence[Part]) -> str | None:
    """All their cells, if those are plain."""
    texts = []
    for part in parts:
        texts.append(part if isinstance(part, str) else ",".join(part))
        if isinstance(part, list) and not are_numbers(texts[-1], len(part)):
            return None
    return ",".join(texts)


def _by_column(parts: Sequence[Part], width: int) -> Iterator[str]:
    cells = list[str]()
    for part in parts:
        cells += part.split(",") if isinstance(part, str) else part
    return (MARK + MARK.join(cells[place::width]) for place in range(width))


class Cells(NamedTuple):
    """Of one column."""

    joined: str
    are_plain: bool

    @classmethod
    def stripped(cls, joined: str, count: int) -> "Cells":
        def checked(joined: str) -> Cells:
            return cls(joined, are_numbers(joined[1:].replace(MARK, ","), count))

        if (cells := checked(joined)).are_plain or not _PADDING.search(joined):
            return cells
        return checked(MARK.join(map(str.strip, joined.split(MARK))))


class Band:
    def __init__(self, job: Job, rows: Array, parts: Sequence[Part], width: int) -> None:
        # The number of each row.
        self.rows, self.width = rows, width
        # All its cells, if they are plain.
        self.listed = _listed(parts)
        self.may_have_marks = not self.listed or "." in self.listed
        self._columns: list[Cells] = []
        for joined in () if self.listed else _by_column(parts, width):
            job.check()
            self._columns.append(Cells.stripped(joined, len(rows)))

    def column(self, place: int) -> Cells:
        if self.listed and not self._columns:
            self._columns = [Cells(each, True) for each in _by_column([self.listed], self.width)]
        return self._columns[place]

    @functools.cached_property
    def most_digits(self) -> float:
        """That follow one another, if it is plain."""
        if not self.listed:
            return math.inf
        text = np.frombuffer(f",{self.listed},".encode(), np.uint8)
        return int(np.diff(np.flatnonzero(text - ord("0") > 9)).max()) - 1
