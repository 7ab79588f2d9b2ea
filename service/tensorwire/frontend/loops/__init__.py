"""Turns a program's hot loops into native code."""

import ast
import sys
from collections.abc import Iterator
from typing import Any


class RestartError(Exception):
    """Native code met what it cannot represent. Run the request again from its start."""


class Loops:
    """One for each run. With `at_once`, every loop is compiled when it is first offered."""

    def __init__(self, host: Any, at_once: bool = False) -> None:
        self.ran = False

    def run(self, loop: ast.For | ast.While, frame: Any, iterator: Iterator[Any] | None) -> Any:
        return sys.maxsize

    def explain(self, loop: ast.For | ast.While, frame: Any, iterator: Iterator[Any] | None) -> str:
        return f"The loop at line {loop.lineno} is interpreted."
