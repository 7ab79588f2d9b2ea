"""What a library says beside its results: its warnings, its errors and what it prints."""

import builtins
import io
import sys
import warnings
from typing import Any

import numpy as np

_MOST_WARNINGS = 100
_LONGEST_TEXT = 1 << 12
_MOST_PRINTED = 1 << 14
# On an exception that stands for one of the program's: the number under which that is kept.
_RAISED_BY_PROGRAM = "program_exception"


def _ancestry(kind: type) -> list[str]:
    return [cls.__name__ for cls in kind.__mro__]


def _plain(text: Any, longest: int = _LONGEST_TEXT) -> str:
    return str(text)[:longest].encode(errors="replace").decode()


def describe_error(error: BaseException) -> list[Any]:
    return [_ancestry(type(error)), _plain(error), getattr(error, _RAISED_BY_PROGRAM, None)]


def program_error(ancestry: list[str], message: str, number: int) -> BaseException:
    """The nearest to the program's own that the library could be catching."""
    known = (getattr(builtins, name, getattr(np.linalg, name, None)) for name in ancestry)
    kind = next(
        each for each in known if isinstance(each, type) and issubclass(each, BaseException)
    )
    error = kind.__new__(kind)
    error.args = (message,)
    setattr(error, _RAISED_BY_PROGRAM, number)
    return error


def reports_success(result: Any) -> bool:
    """Whether the result itself says how the search went."""
    parts = result if type(result) is tuple else (result,)
    return any(hasattr(each, "success") or hasattr(each, "converged") for each in parts)


class _Printed(io.StringIO):
    def write(self, text: str) -> int:
        return super().write(text) if self.tell() < _MOST_PRINTED else len(text)


class Remarks:
    def __init__(self) -> None:
        # Of the present call, each once.
        self.warnings: dict[tuple[type, str], None] = {}
        self._printed = _Printed()

    def listen(self) -> None:
        sys.stdout, warnings.showwarning = self._printed, self._note_warning
        warnings.simplefilter("always")

    def _note_warning(self, message: Any, category: type, *_: Any, **__: Any) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings[category, _plain(message)] = None

    def describe_warnings(self) -> list[Any]:
        return [(_ancestry(kind), text) for kind, text in self.warnings]

    def take_printed(self) -> str:
        if not self._printed.tell():
            return ""
        text = _plain(self._printed.getvalue(), _MOST_PRINTED)
        self._printed.seek(0)
        self._printed.truncate()
        return text
