"""What the text of a spreadsheet's cell means."""

import re
from typing import NamedTuple

_WORDS = {"true": "true", "false": "false", "nan": '"NaN"'}
_WORDS |= {
    sign + word: f'"{sign.strip("+")}Infinity"'
    for sign in ("", "+", "-")
    for word in ("inf", "infinity")
}
# What people and programs write for a value that is missing or could not be computed.
_MISSING = re.compile(
    r"#?n[/.]?a\.?|null|none|nil|missing|#[a-z/0]+[!?]|<na>|\\n|[-\u2013\u2014?.]*", re.IGNORECASE
)
# Text with no digit, text that begins with a letter or has a word in it, and `1st` or `2D`.
_LABEL = re.compile(r"^\D*$|^\W*[^\W\d]|[^\W\d]{3}|^[0-9]+(st|nd|rd|th|d)\b", re.IGNORECASE)
# Spaces that do not break, and apostrophes. A plain space may as well separate two numbers.
_GROUP_MARKS = "\u00a0\u202f\u2009'\u2019"


class Notation(NamedTuple):
    """A way to write numbers."""

    decimal_mark: str
    pattern: re.Pattern[str]

    def to_json(self, cell: str) -> str | None:
        """The same number, digit for digit; None if the cell is not one."""
        if not (match := self.pattern.fullmatch(cell)):
            return _WORDS.get(cell.lower())
        sign, whole, fraction, exponent = match.groups()
        digits = whole if whole.isdigit() else "".join(filter(str.isdigit, whole))
        return (
            ("" if sign in "+" else "-")
            + (digits.lstrip("0") or "0")
            + ("" if fraction is None else "." + (fraction or "0"))
            + exponent
        )


def _notation(decimal_mark: str, group_mark: str) -> Notation:
    whole = rf"[0-9]*+|[1-9][0-9]{{0,2}}(?:[{group_mark}{_GROUP_MARKS}][0-9]{{3}})+"
    number = (
        rf"([+\u2212-]?)(?=[{decimal_mark}]?[0-9])({whole})"
        rf"(?:[{decimal_mark}]([0-9]*+))?((?:[eE][+-]?[0-9]++)?)"
    )
    return Notation(decimal_mark, re.compile(number))


POINT, COMMA = _notation(".", ","), _notation(",", ".")


def is_number(cell: str) -> bool:
    return bool(POINT.to_json(cell) or COMMA.to_json(cell))


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_label(cell: str) -> bool:
    """Words, as opposed to a number that is mistyped, has a unit or is missing."""
    # The first test settles most cells, in a tenth of the pattern's time.
    has_words = cell.strip("0123456789.-") and _LABEL.search(cell)
    return bool(has_words) and not (is_missing(cell) or is_number(cell))
