"""A table's columns, each held as long strings that a regular expression can check at once."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.tables.cells import COMMA, POINT, Notation, is_label, is_missing, is_number
from tensorwire.formats.tables.rows import cell_error

# It comes before each cell of a chunk. No table may hold it.
_MARK = "\0"
_PADDING = re.compile(r"\0\s|\s\0|\s\Z")
_NOT_PLAIN = re.compile(r"\0(?!-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?(?:\0|\Z))")
# Leading zeros, or more digits than 64 bits hold. As a number, either would lose something.
_CODE = re.compile(r"\0[+-]?(?:0[0-9]|[0-9]{21,}+(?:\0|\Z))")
_THOUSANDS = re.compile(r"\0[+\u2212-]?[1-9][0-9]{0,2}[.,][0-9]{3}(?:\0|\Z)")


class Chunk(NamedTuple):
    """Some cells of one column."""

    column: int
    # The number of each cell's row.
    rows: Array
    joined: str
    # Whether all are numbers as JSON writes them.
    is_plain: bool

    @classmethod
    def of(cls, column: int, rows: Array, cells: Iterable[str]) -> "Chunk":
        joined = _MARK + _MARK.join(cells)
        if (is_plain := not _NOT_PLAIN.search(joined)) or not _PADDING.search(joined):
            return cls(column, rows, joined, is_plain)
        joined = _MARK.join(map(str.strip, joined.split(_MARK)))
        return cls(column, rows, joined, not _NOT_PLAIN.search(joined))

    @property
    def cells(self) -> list[str]:
        return self.joined[1:].split(_MARK)

    @property
    def has_text(self) -> bool:
        """Whether a cell is neither a number nor a missing one."""
        if _CODE.search(self.joined):
            return True
        return not (self.is_plain or all(is_number(c) or is_missing(c) for c in set(self.cells)))

    def error_at(self, index: int, problem: str) -> TensorwireError:
        return cell_error(int(self.rows[index]), self.column, self.cells[index], problem)

    def numbers(self, notation: Notation | None) -> list[str]:
        """As JSON. With no notation, a number that depends on it is refused."""
        if notation is None and (doubtful := _THOUSANDS.search(self.joined)):
            cell = doubtful[0].strip(_MARK)
            raise self.error_at(
                self.joined.count(_MARK, 0, doubtful.start()),
                f", which may be {POINT.to_json(cell)} or {COMMA.to_json(cell)}. If the mark is a "
                f"decimal one, write {cell}0 there; otherwise save it without thousands separators",
            )
        notation = notation or POINT
        if self.is_plain and (notation is POINT or "." not in self.joined):
            return self.cells
        numbers = [*map(notation.to_json, self.cells)]
        if all(numbers):
            return [*filter(None, numbers)]
        index = numbers.index(None)
        if is_number(cell := self.cells[index]):
            problem = f", but other cells have {quote(notation.decimal_mark)} as their decimal mark"
        elif is_label(cell):
            problem = (
                ", which is not a number. A table with text needs a heading in words over each "
                "column, and is sent as `inputs` or stored"
            )
        else:
            problem = "; write a plain number there, or NaN for a missing one"
        raise self.error_at(index, problem)


class Column(NamedTuple):
    # From 0, among all of the file's columns.
    place: int
    heading: str
    chunks: list[Chunk]

    def each_chunk(self, job: Job) -> Iterator[Chunk]:
        for chunk in self.chunks:
            job.check()
            yield chunk

    @property
    def is_empty(self) -> bool:
        return all(len(chunk.joined) == len(chunk.rows) for chunk in self.chunks)

    def numbers_the_rows(self, job: Job) -> bool:
        start = 0
        for chunk in self.each_chunk(job):
            if chunk.cells != [*map(str, range(start, start := start + len(chunk.rows)))]:
                return False
        return True


def find_notation(job: Job, columns: Sequence[Column], delimiter: str) -> Notation | None:
    """The first number that can be read in only one way decides for the whole file."""
    for chunk in (chunk for column in columns for chunk in column.each_chunk(job)):
        for cell in chunk.cells if "." in chunk.joined or "," in chunk.joined else ():
            if (by_point := POINT.to_json(cell)) == (by_comma := COMMA.to_json(cell)):
                continue
            # Between commas or spaces, a point is a decimal point.
            if not (by_point and by_comma) or (delimiter in ", " and "." in cell):
                return POINT if by_point else COMMA
    return None
