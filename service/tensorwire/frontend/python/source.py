"""From a program's text to its syntax tree. Parsing runs nothing."""

import ast
import re
import warnings
from collections.abc import Callable

from tensorwire.errors import TensorwireError, quote
from tensorwire.frontend.python.host import Node

MAX_PROGRAM_BYTES = 256 << 10
_FILE_NAME = "<program>"
_LINE_BREAK = re.compile(r"\r\n?|\n")
_PASTED = re.compile(r"\s*(>>>|```|In \[)")

# Adds a line and a column to an error.
Blame = Callable[[TensorwireError, int, int], TensorwireError]

# Python would print them, with the user's text, on the server's standard error.
warnings.filterwarnings("ignore", module=_FILE_NAME)


def invalid_program(detail: str) -> TensorwireError:
    return TensorwireError("INVALID_PROGRAM", detail)


def too_large(detail: str, limit: int) -> TensorwireError:
    return TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": limit})


class Source:
    """A program's statements, and where in its text each part stands."""

    def __init__(self, text: str, blame: Blame) -> None:
        if len(text.encode(errors="replace")) > MAX_PROGRAM_BYTES:
            detail = f"A program may have {MAX_PROGRAM_BYTES:,} bytes; send its data as inputs."
            raise too_large(detail, MAX_PROGRAM_BYTES)
        lines = _LINE_BREAK.split(text.removeprefix("\ufeff"))
        # A program inside another language's string is often indented as a whole.
        code = next((line for line in lines if line.strip()[:1] not in ("", "#")), "")
        margin = code[: len(code) - len(code.lstrip(" \t"))]
        self.text, self._given = text, lines
        self._lines = [line.removeprefix(margin) for line in lines] if margin else lines
        self._labels: dict[ast.AST, str] = {}
        self.tree = self._parse(blame)

    def _place(self, line: int, column: int) -> tuple[int, int]:
        line = min(max(line, 1), len(self._lines))
        removed = len(self._given[line - 1]) - len(self._lines[line - 1])
        return line, max(column, 1) + removed

    def position(self, node: Node) -> tuple[int, int]:
        """The line and the column, counted from 1."""
        line = self._lines[min(node.lineno, len(self._lines)) - 1]
        # The tree counts UTF-8 bytes, and people count characters.
        before = node.col_offset
        if not line.isascii():
            before = len(line.encode()[:before].decode(errors="ignore"))
        return self._place(node.lineno, before + 1)

    def label(self, node: Node) -> str:
        """An expression as a message shows it."""
        if isinstance(node, ast.Name):
            return node.id[:48]
        if node not in self._labels:
            end = node.end_col_offset if node.end_lineno == node.lineno else None
            line = self._lines[min(node.lineno, len(self._lines)) - 1]
            text = line.encode()[node.col_offset : end][:200].decode(errors="ignore")
            self._labels[node] = quote(text + "..." * (end is None))
        return self._labels[node]

    def _parse(self, blame: Blame) -> ast.Module:
        place = 1, 1
        try:
            tree = ast.parse("\n".join(self._lines), _FILE_NAME)
        except SyntaxError as error:
            place = self._place(error.lineno or 1, error.offset or 1)
            pasted = _PASTED.match(self._lines[place[0] - 1])
            advice = f" Remove the `{pasted[1]}` that was pasted with it." if pasted else ""
            detail = f"This is not valid Python: {error.msg[:200].rstrip('.')}.{advice}"
        except (RecursionError, MemoryError):
            detail = "The program is nested too deeply; split its longest line."
        except ValueError:
            detail = "The program holds a NUL or half a character; send it as UTF-8 text."
        else:
            if tree.body:
                return tree
            detail = "The program is empty; write an expression, such as `x + 1`."
        raise blame(invalid_program(detail), *place)


def operands_of(node: Node) -> list[ast.expr]:
    """The expressions that an operation works on, in order. A method's first is its object."""
    match node:
        case ast.BinOp():
            return [node.left, node.right]
        case ast.Compare():
            return [node.left, *node.comparators]
        case ast.UnaryOp():
            return [node.operand]
        case ast.AugAssign():
            return [node.target, node.value]
        case ast.Subscript():
            return [node.value, node.slice]
        case ast.Attribute():
            return [node.value]
        case ast.Call():
            holder = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            return [*holder, *node.args, *(keyword.value for keyword in node.keywords)]
    return []
