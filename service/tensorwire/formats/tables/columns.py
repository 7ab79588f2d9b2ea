"""A table's columns, and the numbers that their cells stand for."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.tables.bands import MARK, Band
from tensorwire.formats.tables.cells import COMMA, POINT, Notation, is_label, is_missing, is_number
from tensorwire.formats.tables.rows import cell_error

# Leading zeros, or more digits than 64 bits hold. As a number, either would lose something.
_CODE_DIGITS = 21
_CODE = re.compile(rf"\0[+-]?(?:0[0-9]|[0-9]{{{_CODE_DIGITS},}}+(?:\0|\Z))")
_THOUSANDS = re.compile(r"\0[+\u2212-]?[1-9][0-9]{0,2}[.,][0-9]{3}(?:\0|\Z)")


class Chunk(NamedTuple):
    """The cells of one column in a band."""

    band: Band
    column: int

    @property
    def joined(self) -> str:
        return self.band.column(self.column).joined

    @property
    def is_plain(self) -> bool:
        """Whether all are numbers as JSON writes them."""
        return bool(self.band.listed) or self.band.column(self.column).are_plain

    @property
    def is_empty(self) -> bool:
        return not self.is_plain and len(self.joined) == len(self.band.rows)

    @property
    def has_marks(self) -> bool:
        """Whether a cell has a point or a comma."""
        return self.band.may_have_marks and ("." in self.joined or "," in self.joined)

    def is_json(self, notation: Notation | None) -> bool:
        """Whether its cells are right as they stand."""
        return self.is_plain and (notation is POINT or not self.has_marks)

    @property
    def cells(self) -> list[str]:
        return self.joined[1:].split(MARK)

    @property
    def has_text(self) -> bool:
        """Whether a cell is neither a number nor a missing one."""
        if self.band.most_digits >= _CODE_DIGITS and _CODE.search(self.joined):
            return True
        return not (self.is_plain or all(is_number(c) or is_missing(c) for c in set(self.cells)))

    def error_at(self, index: int, problem: str) -> TensorwireError:
        return cell_error(int(self.band.rows[index]), self.column, self.cells[index], problem)

    def numbers(self, notation: Notation | None) -> list[str]:
        """As JSON. With no notation, a number that depends on it is refused."""
        if self.is_json(notation):
            return self.cells
        if notation is None and (doubtful := _THOUSANDS.search(self.joined)):
            cell = doubtful[0].strip(MARK)
            raise self.error_at(
                self.joined.count(MARK, 0, doubtful.start()),
                f", which may be {POINT.to_json(cell)} or {COMMA.to_json(cell)}. If the mark is a "
                f"decimal one, write {cell}0 there; otherwise save it without thousands separators",
            )
        notation = notation or POINT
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
        return all(chunk.is_empty for chunk in self.chunks)

    def numbers_the_rows(self, job: Job) -> bool:
        start = 0
        for chunk in self.each_chunk(job):
            if chunk.cells != [*map(str, range(start, start := start + len(chunk.band.rows)))]:
                return False
        return True


def find_notation(job: Job, columns: Sequence[Column], delimiter: str) -> Notation | None:
    """The first number that can be read in only one way decides for the whole file."""
    groups: Iterable[Iterable[Chunk]] = (column.each_chunk(job) for column in columns)
    if all(chunk.band.listed for column in columns[:1] for chunk in column.chunks):
        # No plain number speaks for a comma, so any order will do, and this one cuts fewest bands.
        groups = zip(*groups, strict=True)
    for chunk in itertools.chain.from_iterable(groups):
        for cell in chunk.cells if chunk.has_marks else ():
            if (by_point := POINT.to_json(cell)) == (by_comma := COMMA.to_json(cell)):
                continue
            # Between commas or spaces, a point is a decimal point.
            if not (by_point and by_comma) or (delimiter in ", " and "." in cell):
                return POINT if by_point else COMMA
    return None


def as_json(chunks: Sequence[Chunk], notation: Notation | None) -> str:
    """The numbers of some columns of one band, row after row, with commas between them."""
    first, band = chunks[0], chunks[0].band
    if all(chunk.is_json(notation) for chunk in chunks):
        if band.listed and band.width == len(chunks):
            return band.listed
        if len(chunks) == 1:
            return first.joined[1:].replace(MARK, ",")
    numbers = [""] * (len(band.rows) * len(chunks))
    for place, chunk in enumerate(chunks):
        numbers[place :: len(chunks)] = chunk.numbers(notation)
    return ",".join(numbers)
