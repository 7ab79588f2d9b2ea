"""Tells a table's titles and header from its data, by its first rows."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tensorwire.errors import TensorwireError, quote
from tensorwire.formats.tables.cells import COMMA, is_label, is_missing, is_number
from tensorwire.formats.tables.rows import COMMENT, Row, cell_error, refusal

_YEAR = re.compile(r"(18|19|20)[0-9][0-9]|2100")
_FOUR_DIGITS = re.compile(r"[0-9]{4}")
_LONGEST_STEP_IN_YEARS = 10
_LONGEST_PREAMBLE = 8
# What pandas calls an index that it has read back as a column.
_UNNAMED = re.compile(r"Unnamed: [0-9]+")
# By delimiter, a whole row that could be one number with its thousands apart.
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9][0-9]{0,2}(,[0-9]{3}){0,3}(\.[0-9]+)?"),
    " ": re.compile(r"[+-]?[1-9][0-9]{0,2}( [0-9]{3}){0,3}([.,][0-9]+)?"),
}
# Indian grouping, as in 1,20,000.
_LAKHS = re.compile(r"[+-]?[1-9][0-9]?(,[0-9]{2})+,[0-9]{3}(\.[0-9]+)?")


class Layout(NamedTuple):
    titles: Sequence[Row]
    header: Row | None
    # The first rows of it.
    data: Sequence[Row]
    # Why the headings cannot serve as names, although the data is clear.
    doubt: TensorwireError | None = None


def _is_comment(row: Row, delimiter: str) -> bool:
    return delimiter.join(row.cells[:2]).startswith(COMMENT) or row.cells == ["#"]


def _has_only_words(row: Row) -> bool:
    return any(map(is_label, row.cells)) and not any(map(is_number, row.cells))


def _word_rows(rows: Sequence[Row], delimiter: str) -> int:
    """How many rows of words, or comments, lead."""
    is_words = (_has_only_words(row) or _is_comment(row, delimiter) for row in rows)
    return len([*itertools.takewhile(bool, is_words)])


def _preamble(rows: Sequence[Row], delimiter: str) -> int:
    """How many rows such as `Sales, 2024` lie above a header: they are narrower, or stand apart."""
    for count in range(_word_rows(rows, delimiter) + 1, min(_LONGEST_PREAMBLE, len(rows) - 1)):
        above, row = rows[:count], rows[count]
        if _has_only_words(row) and all(is_label(each.cells[0]) for each in above):
            wide = [each for each in above if each.filled.stop >= row.filled.stop]
            stands_apart = row.number > above[-1].number + 1 and not any(map(_has_only_words, wide))
            return count if stands_apart or not wide else 0
    return 0


def _counts(cells: Sequence[str]) -> bool:
    return list(cells) == [*map(str, range(len(cells)))]


def _is_pandas_header(row: Row, below: Sequence[Row]) -> bool:
    """That of a frame with no names: nothing above the index, and then 0, 1, 2 and so on."""
    is_indexed = bool(below) and all(each.cells[0] for each in below)
    return row.cells[0] == "" and len(row.cells) > 1 and _counts(row.cells[1:]) and is_indexed


def _may_be_indexed(data: Sequence[Row]) -> bool:
    """pandas numbers rows from 0, and R from 1."""
    labels = [row.cells[0] for row in data]
    return labels[0] == "0" or (len(labels) > 1 and _counts(["0", *labels]))


def _as_header(row: Row, data: Sequence[Row], delimiter: str) -> Row:
    first = data[0]
    cells = ["" if _UNNAMED.fullmatch(cell) else " ".join(cell.split()) for cell in row.cells]
    # np.savetxt writes its header as a comment.
    if delimiter == " " and cells[0] == "#" and row.filled.stop != first.filled.stop:
        cells = cells[1:] or [""]
    elif cells[0].startswith(COMMENT) and cells[0].count(" ") == 1:
        cells[0] = cells[0].removeprefix(COMMENT)
    # Between spaces, the empty heading of an index leaves no trace.
    elif delimiter == " " and row.filled.stop + 1 == first.filled.stop and _may_be_indexed(data):
        cells = ["", *cells]
    return Row(row.number, cells)


def _above_numbers(words: Sequence[Row], data: Sequence[Row], delimiter: str) -> Layout:
    """No row of words can be data, and the last is the header unless it is a title."""
    *titles, last = words
    header, columns = _as_header(last, data, delimiter), data[0].filled
    is_title = len(columns) > 1 and len(header.filled) == 1 and header.filled.start <= columns.start
    if delimiter == " " or _is_comment(last, delimiter):
        is_title = header.filled.stop != columns.stop or any(map(is_number, header.cells))
    if is_title:
        return Layout(words, None, data)
    doubt = None
    if titles and titles[-1].number + 1 == last.number and titles[-1].filled == last.filled:
        doubt = refusal(
            f"has words above its numbers in rows {titles[-1].number} and {last.number}, and "
            "either may hold the headings. Remove one, or put an empty row under the title"
        )
    return Layout(titles, header, data, doubt)


def _doubt_of_units(data: Sequence[Row]) -> TensorwireError | None:
    """A first row with gaps, and with words only above numbers, is more likely a row of units."""
    first, *others = data
    if not (others and _has_only_words(first) and "" in first.cells):
        return None
    below = zip(*(row.cells for row in others), strict=False)
    filled = [cells for cell, cells in zip(first.cells, below, strict=False) if cell]
    if not all(is_number(cell) for cells in filled for cell in cells):
        return None
    return refusal(
        f"has words above its numbers in row {first.number}, which may be units or data. Remove "
        "the row, or fill all its cells"
    )


def _above_text(rows: Sequence[Row], word_rows: int, delimiter: str) -> Layout:
    """Rows of words may be data, so the header is the first row that cannot be a title."""
    width = len(rows[min(word_rows, len(rows) - 1)].filled)

    def is_title(row: Row, following: Row) -> bool:
        is_lone = width > 1 and row.filled == range(1)
        is_narrow = word_rows < len(rows) and len(row.cells) < width
        # Of a lone column, an empty row is a missing value.
        stands_apart = word_rows < len(rows) and width > 1 and following.number > row.number + 1
        return is_lone or is_narrow or stands_apart

    count = 0
    while count + 1 < word_rows and is_title(rows[count], rows[count + 1]):
        count += 1
    titles, row, data = rows[:count], rows[count], rows[count + 1 :]
    if not data:
        raise refusal("has no row of numbers with commas, semicolons, tabs or spaces between them")
    if width > 1 and row.filled == range(1):
        return Layout(rows[: count + 1], None, data)
    pairs = zip(row.cells, data[0].cells, strict=False)
    if not any(is_label(heading) and is_number(cell) for heading, cell in pairs):
        for index, cell in enumerate(row.cells):
            if cell and is_missing(cell):
                problem = ", which may be a heading or a missing value; put a header above it"
                raise cell_error(row.number, index, cell, problem)
    return Layout(titles, _as_header(row, data, delimiter), data, _doubt_of_units(data))


def _check_one_number(layout: Layout, delimiter: str, is_padded: bool) -> None:
    """A comma or a space may lie within a number. Only a heading for each column settles it."""
    texts = [delimiter.join(row.cells).strip() for row in layout.data]
    split = (text for text, row in zip(texts, layout.data, strict=True) if len(row.filled) > 1)
    shown = next(split, None)
    if shown is None or delimiter not in _GROUPED or is_padded:
        return
    if layout.header and layout.header.filled.stop > 1:
        return
    # Such rows as `1,5` and `1,20,300` are usually cells, so they need a further sign.
    has_sign = layout.titles or layout.header or any(re.search(",0[0-9]", text) for text in texts)
    are_numbers = all(COMMA.to_json(text) or _LAKHS.fullmatch(text) for text in texts)
    if (has_sign and are_numbers) or all(map(_GROUPED[delimiter].fullmatch, texts)):
        raise refusal(
            f"has rows such as {quote(shown)}, which may be one number or two. Give each "
            "column a heading, or write numbers with decimal points and no thousands separators"
        )


def _check_one_line(layout: Layout, delimiter: str) -> None:
    """`1,2;3,4` is also how a matrix is typed on one line."""
    (first, *others), is_bare = layout.data, not (layout.header or layout.titles)
    if delimiter == ";" and is_bare and not others and all("," in cell for cell in first.cells):
        problem = ", which may be one number or two; put each row on a line, or write 1.5 for 1,5"
        raise cell_error(first.number, 0, first.cells[0], problem)


def _has_no_integer(row: Row) -> bool:
    return not any(cell.lstrip("-").isdigit() for cell in row.cells)


def _years_in(row: Row) -> list[int]:
    """None, unless all of its numbers could be years."""
    numbers = [*filter(is_number, row.cells)]
    return [*map(int, numbers)] if all(map(_YEAR.fullmatch, numbers)) else []


def _may_be_headings(years: Sequence[int], below: Sequence[Row], has_header: bool) -> bool:
    steps = {later - year for year, later in itertools.pairwise(years)}
    if has_header:
        is_series = len(steps) == 1 and 0 < abs(*steps) <= _LONGEST_STEP_IN_YEARS
        return is_series and not _years_in(below[0])
    are_in_order = bool(steps) and min(steps) * max(steps) > 0
    stand_out = not any(_FOUR_DIGITS.fullmatch(cell) for row in below for cell in row.cells)
    look_like_headings = are_in_order or stand_out or _has_no_integer(below[0])
    return look_like_headings and not all(map(_years_in, below))


def _check_first_row(layout: Layout) -> None:
    """Numbers may be headings too: years, and the 0, 1, 2 that pandas gives unnamed columns."""
    if len(layout.data) < 2:
        return
    first, *below = layout.data
    counts = len(first.cells) > 1 and _counts(first.cells)
    if not layout.header and counts and _has_no_integer(below[0]):
        raise refusal(
            f"has 0, 1, ... in row {first.number}, which may only number the columns. Remove it "
            "(in pandas, save with header=False), or write its first cell as 0.0"
        )
    if (years := _years_in(first)) and _may_be_headings(years, below, bool(layout.header)):
        raise refusal(
            f"has years in row {first.number}, which may be headings or data. Write headings as "
            f"y{years[0]}, and data as {years[0]}.0"
        )


def find_layout(sample: Sequence[Row], delimiter: str, is_padded: bool) -> Layout:
    """`is_padded` is whether spaces follow the delimiters, as they do not within a number."""
    rows = [row._replace(cells=[cell.strip() for cell in row.cells]) for row in sample]
    if not rows:
        raise refusal("is empty")
    start = _preamble(rows, delimiter)
    preamble, rows = rows[:start], rows[start:]
    words = rows[: _word_rows(rows, delimiter)]
    below = rows[len(words) :]
    if below and _is_pandas_header(below[0], below[1:]):
        layout = Layout(words, below[0], below[1:])
    elif not words:
        layout = Layout([], None, rows)
    elif below and not any(is_label(cell) for row in below for cell in row.cells):
        layout = _above_numbers(words, below, delimiter)
    else:
        layout = _above_text(rows, len(words), delimiter)
    layout = layout._replace(titles=[*preamble, *layout.titles])
    _check_one_number(layout, delimiter, is_padded)
    _check_one_line(layout, delimiter)
    _check_first_row(layout)
    return layout
