"""Shows that the server keeps its bounds. `make stress` runs it."""

from typing import NamedTuple


class Finding(NamedTuple):
    what: str
    measured: str
    bound: str = ""
    held: bool = True
